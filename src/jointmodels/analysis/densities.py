"""Each parameter's marginal density beside its prior's, in the data's own units."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jointmodels.analysis.draws import drawn_thetas
from jointmodels.analysis.prior_draws import prior_draws
from jointmodels.analysis.summary import SCALES, check_level
from jointmodels.design.design import Design
from jointmodels.design.parameters import Reported
from jointmodels.design.priors import Priors
from jointmodels.design.reporting import reported_values
from jointmodels.engine.lanes import Floats
from jointmodels.inference.estimates import LINEAR, Wald
from jointmodels.inference.result import Findings

_DRAWS = 20_000
_CHUNK = 1000
_GRID = 200
_BINS = 2048
_TAIL = 0.0005
_KERNEL_REACH = 4  # in bandwidths
_COMPARABLE = 3  # a prior within this many times the posterior's range is shown whole
_SUPPORTS = {"family": (0.0, np.inf), "sd": (0.0, np.inf), "probability": (0.0, 1.0), "correlation": (-1.0, 1.0)}


def _support(row: Reported) -> tuple[float, float]:
    return _SUPPORTS.get(row.kind, (-np.inf, np.inf))


def values_by_row(design: Design, rows: list[Reported], thetas: Floats) -> Floats:
    with np.errstate(all="ignore"):  # the tails of a vague prior overflow
        chunks = [reported_values(design, rows, thetas[at : at + _CHUNK]) for at in range(0, len(thetas), _CHUNK)]
    return np.ascontiguousarray(np.vstack(chunks).T)


def _smoothed(draws: Floats, grid: Floats, support: tuple[float, float]) -> Floats:
    """A kernel density, reflected at the ends of the support. Draws that overflowed count as far away."""
    from scipy.ndimage import gaussian_filter1d

    finite = draws[np.isfinite(draws)]
    bandwidth = np.ptp(np.quantile(finite, [0.25, 0.75])) / 1.34 * len(draws) ** -0.2
    reflected = np.concatenate([finite, *(2 * end - finite for end in support if np.isfinite(end))])
    reach = _KERNEL_REACH * bandwidth + 1e-9 * np.ptp(grid)
    counts, edges = np.histogram(reflected, _BINS, (grid[0] - reach, grid[-1] + reach))
    width = edges[1] - edges[0]
    density = gaussian_filter1d(counts / (len(draws) * width), max(bandwidth / width, 0.5), mode="constant")
    return np.asarray(np.interp(grid, edges[1:] - width / 2, density))


def _grid(ends: Floats, marked: Floats) -> Floats:
    return np.union1d(np.linspace(ends[0], ends[1], _GRID), marked[(marked >= ends[0]) & (marked <= ends[1])])


def _window(posterior: Floats, prior: Floats | None, support: tuple[float, float]) -> Floats:
    ends = np.quantile(posterior, [_TAIL, 1 - _TAIL])
    ends = np.clip(ends + np.array([-0.1, 0.1]) * np.ptp(ends), *support)
    if prior is None:
        return ends
    both = np.sort([*ends, *np.quantile(prior[np.isfinite(prior)], [0.01, 0.99])])[[0, -1]]
    return both if np.ptp(both) < _COMPARABLE * np.ptp(ends) else ends


def _of_draws(
    design: Design, findings: Findings, rows: list[Reported], priors: Priors | None, intervals: Floats
) -> Iterator[dict[str, Floats]]:
    estimates = findings.estimates
    assert not isinstance(estimates, Wald)
    thetas = {"density": drawn_thetas(findings, _DRAWS, 0) if estimates.records is None else estimates.draws}
    if priors is not None:
        thetas["prior"] = prior_draws(design, priors, _DRAWS, np.random.default_rng(0))
    values = {name: values_by_row(design, rows, each) for name, each in thetas.items()}
    for place, row in enumerate(rows):
        draws = {name: each[place] for name, each in values.items()}
        support = _support(row)
        grid = _grid(_window(draws["density"], draws.get("prior"), support), intervals[place])
        yield {"value": grid} | {name: _smoothed(each, grid, support) for name, each in draws.items()}


def _of_wald(rows: list[Reported], summary: Floats, df: float) -> Iterator[dict[str, Floats]]:
    """The law behind each Wald interval: normal, or a survey's t, on the scale where the interval is symmetric."""
    from scipy.stats import norm, t

    law = norm if np.isinf(df) else t(df)
    for row, (estimate, sd, lower, _, upper) in zip(rows, summary, strict=True):
        scale = SCALES.get(row.kind, LINEAR)
        with np.errstate(all="ignore"):
            centre = scale.to(estimate)
            spread = sd * scale.slope(estimate)
            reach = law.ppf(1 - _TAIL) * spread
            # At a boundary the SD on the symmetric scale is all but endless.
            reach = reach if scale is LINEAR else min(reach, 3.0)
            grid = _grid(scale.back(centre + np.array([-reach, reach])), np.array([lower, estimate, upper]))
            density = law.pdf((scale.to(grid) - centre) / spread) / spread * scale.slope(grid)
        yield {"value": grid, "density": np.where(np.isfinite(density), density, np.nan)}


def marginal_table(
    design: Design, findings: Findings, rows: list[Reported], priors: Priors | None, level: float
) -> pd.DataFrame:
    """The `density` and any `prior` at each `value`, and whether that is `inside` the summary's interval."""
    check_level(level)
    estimates = findings.estimates
    scales = [SCALES.get(row.kind, LINEAR) for row in rows]
    summary = estimates.summarise(lambda thetas: reported_values(design, rows, thetas), scales, level)
    if isinstance(estimates, Wald):
        curves = _of_wald(rows, summary, estimates.df)
    else:
        curves = _of_draws(design, findings, rows, priors, summary[:, [2, 4]])
    tables = []
    for row, own, (_, _, lower, _, upper) in zip(rows, curves, summary, strict=True):
        inside = (own["value"] >= lower) & (own["value"] <= upper)
        tables.append(pd.DataFrame({"outcome": row.outcome, "term": row.term, **own, "inside": inside}))
    return pd.concat(tables, ignore_index=True)
