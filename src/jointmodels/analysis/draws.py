"""The posterior as draws, and the prior as a table."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.design.design import Design
from jointmodels.design.reporting import reported_values, row_index
from jointmodels.engine import nuts
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.inference.estimates import Wald
from jointmodels.inference.marginal import subject_log_likelihoods
from jointmodels.inference.mode import Mode
from jointmodels.inference.result import Findings
from jointmodels.spec.arguments import whole_number

MOST_DRAWS = 1_000_000
_INDEPENDENT_CHAINS = (4, 1000)  # how draws that need no chains are laid out for ArviZ


def prior_table(design: Design, result: Findings) -> pd.DataFrame:
    if (described := result.prior_descriptions) is None:
        raise ModelError("A maximum-likelihood fit has no priors.")
    keys = list(dict.fromkeys([*row_index(design.reported), *described]))
    index = pd.MultiIndex.from_tuples(keys, names=["outcome", "term"])
    return pd.DataFrame({"prior": [described[key] for key in keys]}, index)


def drawn_thetas(result: Findings, n: int, seed: int) -> Floats:
    rng = np.random.default_rng(seed)
    estimates = result.estimates
    if isinstance(estimates, Wald):
        return rng.multivariate_normal(estimates.centre, estimates.covariance, n, check_valid="ignore")
    if estimates.records is not None:
        return estimates.draws[np.resize(rng.permutation(len(estimates.draws)), n)]
    assert result.mixture is not None
    return result.mixture.transform(rng.standard_normal((n, len(estimates.centre))), result.mixture.log_sds(rng, n))


def draw_table(design: Design, result: Findings, n: int, seed: int) -> pd.DataFrame:
    if not isinstance(n, Integral) or not 1 <= n <= MOST_DRAWS:
        raise ModelError(f"The number of draws must be a whole number from 1 to {MOST_DRAWS:,}, not {n!r}.")
    values = reported_values(design, design.reported, drawn_thetas(result, n, whole_number("seed", seed, 0)))
    return pd.DataFrame(values, pd.RangeIndex(n, name="draw"), row_index(design.reported))


def datatree(design: Design, result: Findings, mode: Mode | None) -> Any:
    """A variable for each outcome, with a dimension for its terms. With a mode, each subject's log-likelihood too."""
    try:
        import xarray as xr
    except ImportError:
        raise ModelError("to_datatree needs xarray: install jointmodels with the extra [arviz].") from None
    if isinstance(posterior := result.estimates, Wald):
        raise ModelError(
            "A maximum-likelihood or survey fit has no posterior. Use draws() for its normal approximation."
        )
    records = posterior.records
    dimensions = ("chain", "draw")
    shape = _INDEPENDENT_CHAINS if records is None else records.shape[:2]
    thetas = drawn_thetas(result, shape[0] * shape[1], 0) if records is None else posterior.draws
    coordinates = dict(zip(dimensions, map(np.arange, shape), strict=True))
    groups = {"posterior": xr.Dataset(coords=coordinates)}
    for outcome in dict.fromkeys(row.outcome for row in design.reported):
        rows = [row for row in design.reported if row.outcome == outcome]
        name = outcome.replace("/", "_") + "_" * (outcome in dimensions)  # a slash would start a group
        values = reported_values(design, rows, thetas).reshape(*shape, len(rows))
        groups["posterior"][name] = xr.DataArray(values, coordinates | {f"{name}_term": [row.term for row in rows]})
    if records is not None:
        statistics = {
            "diverging": records[..., nuts.DIVERGED] > 0,
            "energy": records[..., nuts.ENERGY],
            "lp": records[..., nuts.LOG_DENSITY],
            "n_steps": records[..., nuts.STEPS].astype(int),
            "acceptance_rate": records[..., nuts.ACCEPTANCE] / records[..., nuts.STEPS],
        }
        groups["sample_stats"] = xr.Dataset(
            {key: (dimensions, value) for key, value in statistics.items()}, coordinates
        )
    if mode is not None:
        values = np.empty((len(thetas), len(design.cohort.ids)))
        for subjects, some in subject_log_likelihoods(mode, thetas):
            values[:, subjects] = some.T
        by_subject = xr.DataArray(values.reshape(*shape, -1), coordinates | {"id": design.cohort.ids})
        groups["log_likelihood"] = by_subject.to_dataset(name="subject")
    return xr.DataTree.from_dict(groups)
