"""How estimates fall about the truth, with Monte Carlo errors."""

import numpy as np
import pandas as pd

MEASURED = ["truth", "estimate", "sd", "lower", "upper"]


def performance(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A row for each value of the keys. The truth may differ between replicates, so spread is that of the errors."""
    error = rows.estimate - rows.truth
    is_judged = rows[["truth", "lower", "upper"]].notna().all(axis="columns")
    groups = pd.DataFrame(
        {
            "truth": rows.truth.where(rows.estimate.notna()),
            "estimate": rows.estimate,
            "error": error,
            "square": error**2,
            "sd": rows.sd,
            "covered": rows.truth.between(rows.lower, rows.upper).astype(float).where(is_judged),
            "width": rows.upper - rows.lower,
        }
    ).groupby([rows[key] for key in keys], sort=False, dropna=False)
    mean = groups.mean()
    spread = groups.std()
    n = groups.count()
    mcse = spread / np.sqrt(n)
    rmse = np.sqrt(mean.square)
    empirical = spread.error.fillna(spread.estimate)
    relative = 1 / np.sqrt(2 * (n.estimate - 1).where(n.estimate > 1))  # the error of an SD, as a share of it
    return pd.DataFrame(
        {
            "truth": mean.truth,
            "mean": mean.estimate,
            "bias": mean.error,
            "bias_mcse": mcse.error,
            "rmse": rmse,
            "rmse_mcse": mcse.square / (2 * rmse),
            "coverage": mean.covered,
            "coverage_mcse": np.sqrt(mean.covered * (1 - mean.covered) / n.covered),
            "empirical_sd": empirical,
            "empirical_sd_mcse": empirical * relative,
            "mean_sd": mean.sd,
            "mean_sd_mcse": mcse.sd,
            "width": mean.width,
            "width_mcse": mcse.width,
            "replicates": n.estimate,
        }
    )
