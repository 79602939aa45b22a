"""Which of a fit's subjects a report reads, and keeping their ids out of it."""

from copy import copy
from typing import Any

import numpy as np

from jointmodels.analysis.checks.terms import regressors
from jointmodels.analysis.checks.transforms import transformed_times
from jointmodels.design.design import Design
from jointmodels.errors import ModelError
from jointmodels.spec.syntax import column_names

_FEWEST = 1_000  # subjects in a sample


def refuse_ids(design: Design) -> None:
    encoders = {name: predictor.encoder for name, predictor in design.predictors.items()}
    for name, encoder in encoders.items():
        if named := [
            f for f, levels in encoder.levels.items() if design.structure.id in column_names(f) and levels[2:]
        ]:
            raise ModelError(f"{name}: the levels of {named[0]} would name subjects, and a report holds nobody's id.")


def sampled(fit: Any, work: int) -> Any:
    """The fit, with as many subjects as the work allows: always the same random ones.

    A subject costs about the square of their number of random effects.
    """
    design = fit._design
    most = max(_FEWEST, work // max(len(design.covariance.names), 2) ** 2)
    if (n := len(design.cohort.ids)) <= most:
        return fit
    fewer = copy(fit)
    fewer._design = design.on(design.cohort.among(np.sort(np.random.default_rng(0).choice(n, most, replace=False))))
    return fewer


def testable_events(design: Design) -> list[str]:
    """Those with a hazard ratio, and events at two or more times."""
    return [
        name
        for name, event in design.structure.events.items()
        if regressors(design, event) and transformed_times(design.cohort.events[name], "km")[1].any()
    ]
