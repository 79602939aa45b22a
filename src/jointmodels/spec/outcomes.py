"""The two kinds of outcome."""

from jointmodels.spec.event import Event
from jointmodels.spec.longitudinal import Longitudinal

__all__ = ["Event", "Longitudinal", "Outcome"]

Outcome = Longitudinal | Event
