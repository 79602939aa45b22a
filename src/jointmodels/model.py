"""A model, and fitting it."""

import warnings
from numbers import Integral
from typing import Any

from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.design.design import make_design
from jointmodels.display.equations import describe_model
from jointmodels.display.progress import reporting
from jointmodels.engine.workers import Progress, Workers, available_cores
from jointmodels.errors import ConvergenceWarning, ModelError, require_choice
from jointmodels.fit import Fit
from jointmodels.inference.laplace import approximate
from jointmodels.inference.likelihood_fit import maximise_likelihood
from jointmodels.spec.outcomes import Event, Longitudinal, refuse_unknown
from jointmodels.spec.structure import make_structure

_METHODS = {"auto": approximate, "laplace": approximate, "ml": maximise_likelihood}


def _whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


class Model:
    """Longitudinal outcomes and events, joined by random effects and association terms.

    `id` and `time` name columns. `correlate` says whose random effects share a covariance: "auto", True
    (all), False (each outcome alone), or lists of outcome names.
    """

    def __init__(
        self,
        *outcomes: Longitudinal | Event,
        id: str | None = None,
        time: str | None = None,
        correlate: str | bool | list[list[str]] = "auto",
        errors: str = "auto",
        **unknown: Any,
    ) -> None:
        refuse_unknown(Model, "Model", unknown)
        require_choice("setting of errors=:", errors, ("auto", "independent"))
        self._structure = make_structure(outcomes, id, time, correlate)

    def fit(
        self,
        visits: Any = None,
        subjects: Any = None,
        method: str = "auto",
        seed: int = 0,
        threads: int | None = None,
        progress: bool | None = None,
        *,
        missing: str = "error",
        after_event: str = "error",
        check_units: bool = True,
        **unknown: Any,
    ) -> Fit:
        """Fit to pandas or polars frames, or to CSV files. No table is modified.

        `method` is "auto", "laplace" or "ml". `missing="drop"` leaves out rows that lack a covariate, time
        or status. `after_event` is "drop" or "keep", for measurements after a terminal event.
        `check_units=False` allows visits and follow-up whose spans differ greatly.
        """
        refuse_unknown(self.fit, "fit()", unknown)
        require_choice("method", method, _METHODS)
        _whole_number("seed", seed, 0)
        threads = available_cores() if threads is None else _whole_number("threads", threads, 1)
        if not isinstance(progress, bool | None):
            raise ModelError(f"progress must be True, False or None, not {progress!r}.")
        rules, workers = DataRules(missing, after_event, check_units), Workers(threads)
        with workers.running(), reporting(progress) as workers.progress:
            design = make_design(self._structure, assemble_cohort(self._structure, visits, subjects, rules))
            result = _METHODS[method](design, workers)
        workers.progress = Progress()
        if result.problems:
            message = f"The fit did not converge: {'; '.join(result.problems)}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return Fit(design, result)

    def __repr__(self) -> str:
        return describe_model(self._structure)
