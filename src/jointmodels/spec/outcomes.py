"""The two kinds of outcome."""

from jointmodels.spec.event import Event
from jointmodels.spec.longitudinal import Longitudinal, Submodel

__all__ = ["Event", "Longitudinal", "Outcome", "Submodel"]

Outcome = Longitudinal | Event
