"""The association terms, by the name that a formula calls each by."""

from jointmodels.components.associations.base import AssociationTerm
from jointmodels.components.associations.derivatives import Acceleration, Slope
from jointmodels.components.associations.effects import Deviation, RandomEffect
from jointmodels.components.associations.integrals import Area, Average
from jointmodels.components.associations.levels import Baseline, Intercept, Mean, Value

_TERMS = (
    Value(),
    Mean(),
    Slope(),
    Acceleration(),
    Area(),
    Average(),
    Deviation(),
    RandomEffect(),
    Baseline(),
    Intercept(),
)
ASSOCIATIONS: dict[str, AssociationTerm] = {term.name: term for term in _TERMS}
