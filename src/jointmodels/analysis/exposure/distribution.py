"""Usual exposure over the cohort, beside single measurements and personal means."""

from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.exposure.population import Normals
from jointmodels.analysis.exposure.usual import DRAWS, Usual, moments
from jointmodels.analysis.summary import LOGIT, checked_numbers
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError
from jointmodels.inference.estimates import COLUMNS, LINEAR, LOG, Estimates, Scale

PERCENTILES = (5, 10, 25, 50, 75, 90, 95)
_GRID, _GRID_SPAN = 200, (0.0005, 0.995)  # the long tail is usually the upper one
_KERNEL_BINS = 2000
_CERTAIN = 1e-9  # a share closer than this to 0 or 1 has no interval


def _shares(percentiles: Any) -> Floats:
    percentiles = checked_numbers("percentiles", percentiles)
    if not ((percentiles > 0) & (percentiles < 100)).all():
        raise DataError("percentiles must lie between 0 and 100, as in [5, 50, 95].")
    return percentiles / 100


def _quantiles(values: Floats, weights: Floats, shares: Any) -> Floats:
    return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))


def mean_and_sd(values: Floats, weights: Floats) -> tuple[float, float]:
    mean = np.average(values, weights=weights)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))


def percentile_table(usual: Usual, estimates: Estimates, percentiles: Any, level: float) -> pd.DataFrame:
    shares = _shares(PERCENTILES if percentiles is None else percentiles)

    def statistics(thetas: Floats) -> Floats:
        _, law = usual.population.at(thetas)
        mean, variance, _ = moments(law, usual.scale)
        return np.column_stack([mean, np.sqrt(variance), *(usual.scale.back(law.quantile(share)) for share in shares)])

    values = estimates.thinned(DRAWS).summarise(statistics, [usual.scale, LOG, *[usual.scale] * len(shares)], level)
    labels = ["mean", "sd", *(f"{100 * share:g}%" for share in shares)]
    index = pd.MultiIndex.from_product([[usual.marker.name], labels], names=["outcome", "statistic"])
    observed = {name: [*mean_and_sd(*each), *_quantiles(*each, shares)] for name, each in usual.observed.items()}
    return pd.DataFrame(values, index, COLUMNS).assign(**observed)


def _density(law: Normals, scale: Scale, grid: Floats) -> Floats:
    with np.errstate(all="ignore"):
        density = np.column_stack([law.density(eta) for eta in scale.to(grid)]) * scale.slope(grid)
        return np.where(np.isfinite(density), density, 0.0)  # outside the outcome's range


def _cumulative(law: Normals, scale: Scale, grid: Floats) -> Floats:
    with np.errstate(all="ignore"):
        etas = scale.to(np.clip(grid, *scale.back(np.array([-np.inf, np.inf]))))
    shares = np.column_stack([law.below(eta) for eta in etas])
    return np.where(np.minimum(shares, 1 - shares) < _CERTAIN, shares.round(), shares)


def _kernel_density(usual: Usual, values: Floats, weights: Floats, grid: Floats) -> Floats:
    """With Silverman's bandwidth, and on the link scale where it can be, so that none leaks out of the range."""
    with np.errstate(divide="ignore"):
        scale = usual.scale if np.isfinite(usual.scale.to(values)).all() else LINEAR
    values = scale.to(values)
    weights = weights / weights.sum()
    sd = mean_and_sd(values, weights)[1]
    quartiles = np.ptp(_quantiles(values, weights, [0.25, 0.75]))
    bandwidth = 0.9 * min(sd, quartiles / 1.34 or sd) * (weights @ weights) ** 0.2
    masses, edges = np.histogram(values, _KERNEL_BINS, weights=weights)
    law = Normals(masses, (edges[None, 1:] + edges[:-1]) / 2, np.array([[max(bandwidth, edges[1] - edges[0])]]))
    return np.asarray(_density(law, scale, grid)[0])


def _share_below(values: Floats, weights: Floats, grid: Floats) -> Floats:
    order = np.argsort(values)
    return np.asarray(np.append(0.0, np.cumsum(weights[order]))[np.searchsorted(values[order], grid)] / weights.sum())


def density_table(usual: Usual, estimates: Estimates, values: Any, cumulative: bool, level: float) -> pd.DataFrame:
    if values is None:
        low, high = _quantiles(*usual.observed["single"], _GRID_SPAN)
        grid = np.linspace(low, high, _GRID)
    else:
        grid = checked_numbers("values", values)

    def curve(thetas: Floats) -> Floats:
        return (_cumulative if cumulative else _density)(usual.population.at(thetas)[1], usual.scale, grid)

    summary = estimates.thinned(DRAWS).summarise(curve, [LOGIT if cumulative else LOG] * len(grid), level)
    observed = {
        name: _share_below(*each, grid) if cumulative else _kernel_density(usual, *each, grid)
        for name, each in usual.observed.items()
    }
    columns = dict(zip(COLUMNS, summary.T, strict=True))
    return pd.DataFrame({"outcome": usual.marker.name, "value": grid, **columns, **observed})
