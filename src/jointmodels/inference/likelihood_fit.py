"""Maximum marginal likelihood, with Wald intervals."""

import numpy as np

from jointmodels.design.design import Design
from jointmodels.design.priors import barrier, resolve_priors
from jointmodels.engine.lanes import Floats
from jointmodels.engine.workers import Workers
from jointmodels.inference.estimates import Wald
from jointmodels.inference.mode import find_mode, with_final_curvature
from jointmodels.inference.quadratic import Smooth
from jointmodels.inference.result import (
    Result,
    integral_account,
    is_singular,
    make_result,
    mode_diagnostics,
    mode_problems,
    name_worst,
)
from jointmodels.spec.priors import PriorChoices

_FLAT = 10.0  # an SD on the internal scale, where real effects are of order 1
_EDGE = 0.02


def maximise_likelihood(design: Design, workers: Workers, start: Floats | None = None) -> Result:
    smooths = [Smooth(places, None) for places in design.ledger.smooths.values()]
    mode = find_mode(design, resolve_priors(design, PriorChoices()).terms, barrier(design), smooths, workers, start)
    mode = with_final_curvature(mode)  # Nothing else checks Wald intervals.
    model = mode.model
    problems = mode_problems(design, mode)
    account = f"Maximum likelihood; {integral_account(mode)}"
    flatness = model.sd.copy()
    # A variance of zero, or a correlation of one, is a proper maximum although θ is flat there.
    if is_singular(design, model.theta):
        flatness[design.covariance.places[design.covariance.places >= 0]] = 0.0
    for row in design.reported:  # so is an infinite df, size or precision, or no extra zeros
        if (row.kind, row.term) == ("family", "sigma"):
            flatness[row.place] *= _FLAT  # any data pin its log to well within 1, unless a random effect mimics it
        elif row.kind in ("family", "probability") and model.theta[row.place] < np.log(_EDGE):
            flatness[row.place] = 0.0
            account += f". ({row.outcome}, {row.term}) is at the edge of its range, so a simpler family would do"
    if names := name_worst(design, flatness, _FLAT):
        problems.append(f"the likelihood is flat in {names}")
    return make_result("ml", mode, Wald(model.theta, model.covariance), account, problems, mode_diagnostics(mode))
