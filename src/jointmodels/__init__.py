"""Fast joint models of longitudinal and time-to-event data."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"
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

# A name is imported when it is first used, so that `jointmodels --help` does not wait for pandas and Numba.
_HOMES = {
    "ConvergenceWarning": "errors",
    "DataError": "errors",
    "Event": "spec.outcomes",
    "Fit": "fit",
    "Longitudinal": "spec.outcomes",
    "Model": "model",
    "ModelError": "errors",
    "Survey": "spec.survey",
    "attenuation": "uncorrected.attenuation",
    "compare": "fit",
    "cross_validate": "batch.validation",
    "load": "fit",
    "naive": "uncorrected.fitting",
    "screen": "batch.screens",
    "study": "batch.studies",
}

if TYPE_CHECKING:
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
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
        return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)

    def __dir__() -> list[str]:
        return [*__all__, *(name for name in globals() if name.startswith("__"))]
