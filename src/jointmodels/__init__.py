"""Fast joint models of longitudinal and time-to-event data."""

from jointmodels import datasets, priors
from jointmodels.batch.screens import screen
from jointmodels.batch.studies import study
from jointmodels.batch.validation import cross_validate
from jointmodels.errors import ConvergenceWarning, DataError, ModelError
from jointmodels.fit import Fit, compare, load
from jointmodels.model import Model
from jointmodels.spec.outcomes import Event, Longitudinal
from jointmodels.spec.survey import Survey
from jointmodels.uncorrected.attenuation import attenuation
from jointmodels.uncorrected.fitting import naive

__version__ = "0.2.0"
__all__ = [
    "ConvergenceWarning",
    "DataError",
    "Event",
    "Fit",
    "Longitudinal",
    "Model",
    "ModelError",
    "Survey",
    "attenuation",
    "compare",
    "cross_validate",
    "datasets",
    "load",
    "naive",
    "priors",
    "screen",
    "study",
]
