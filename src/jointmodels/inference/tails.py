"""Whether a coefficient's posterior reaches much further than the normal approximation says.

Draws from the approximation cannot show this, since they do not go where it has no mass. So each coefficient is
held 3 SDs from the mode, and the log posterior is maximised over all else. A normal one falls by 3² / 2 there.
"""

import numpy as np

from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.inference.mode import Mode

_DISTANCE = 3.0  # in SDs
_SUSPECT = 1.1  # a width past which the first estimate is checked by a full search
_MOST_SEARCHES = 8
_SEARCH = {"gtol": 0.03, "maxfun": 30}


def _log_posterior(mode: Mode, thetas: Floats) -> tuple[Floats, Floats]:
    """Values and gradients, with each smoothing SD held at its estimate."""
    values, gradients = mode.target.many(thetas)
    penalty = mode.model.penalty
    return values - 0.5 * thetas**2 @ penalty, gradients - penalty * thetas


def _width(fall: Floats) -> Floats:
    """The SD of a normal density that falls this much, as a multiple of the approximation's SD."""
    return _DISTANCE / np.sqrt(2 * np.maximum(fall, 1e-6))


def _profile(mode: Mode, place: int, start: Floats) -> float:
    """The greatest log posterior with one coordinate held as it is at `start`."""
    from scipy.optimize import minimize  # slow to import

    covariance = mode.model.covariance
    given = covariance - np.outer(covariance[place], covariance[place]) / covariance[place, place]
    variances, axes = np.linalg.eigh(given)
    root = axes * np.sqrt(variances.clip(0.0))

    def loss(z: Floats) -> tuple[float, Floats]:
        values, gradients = _log_posterior(mode, (start + root @ z)[None])
        return -values[0], -gradients[0] @ root

    with np.errstate(invalid="ignore"):  # the posterior may be zero at a trial point
        found = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=_SEARCH)  # type: ignore[call-overload]
    return -float(found.fun)


def tail_widths(design: Design, mode: Mode) -> Floats:
    """For each coordinate, the SD that its longer tail implies, over the approximation's. It is 1 if that is exact.

    Only the summary's coefficients and associations are examined. A log SD often has a long lower tail, which
    is short on the scale that is reported.
    """
    model = mode.model
    widths = np.ones(len(mode.model.theta))
    reported = [row.place for row in design.reported if row.kind in ("coefficient", "association")]
    if not reported:
        return widths
    places = np.repeat(reported, 2)
    sides = np.tile([-_DISTANCE, _DISTANCE], len(reported))
    one_sd = model.covariance[places] / model.sd[places, None]  # the others follow by their regression on it
    starts = model.theta + sides[:, None] * one_sd
    peak = _log_posterior(mode, model.theta[None])[0][0]
    values, gradients = _log_posterior(mode, starts)

    # One Newton step in the other coordinates is enough to clear most coefficients.
    gains = 0.5 * (((gradients @ model.covariance) * gradients).sum(axis=1) - (gradients * one_sd).sum(axis=1) ** 2)
    falls = peak - values - gains
    found = np.minimum(_width(falls), _SUSPECT)
    for point in np.argsort(falls)[:_MOST_SEARCHES]:
        if found[point] == _SUSPECT:
            found[point] = _width(np.asarray(peak - _profile(mode, places[point], starts[point])))
    np.maximum.at(widths, places, found)
    return widths
