"""The links, for modules that have yet to import them from `components.links`."""

from jointmodels.components.links import INVERSE_LINKS, LINKS

__all__ = ["INVERSE_LINKS", "LINKS"]
