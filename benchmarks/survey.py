"""Coverage of weighted and unweighted intervals when sampling is informative.

python benchmarks/survey.py [replicates]
"""

import sys

import numpy as np
import pandas as pd

import jointmodels as jm

DESIGN = jm.Survey(weights="weight", strata="stratum", cluster="psu")
MODEL = jm.Model(
    jm.Longitudinal("y ~ t + (1 | id)"),
    jm.Event("Surv(end, dead) ~ x + value(y)", baseline="weibull", name="death"),
    id="id",
    time="t",
)
TRUTH = pd.Series(
    {
        ("y", "Intercept"): 0.0,
        ("y", "t"): 0.0,
        ("y", "sigma"): 0.6,
        ("y", "sd(Intercept)"): 1.0,
        ("death", "Intercept"): -3.0,
        ("death", "x"): 0.5,
        ("death", "value(y)"): 0.7,
        ("death", "shape"): 1.3,
    }
)


def sample(seed, strata=15, size=60):
    """Two clusters in each stratum share a tenth of the marker's variance. Deaths and high markers are oversampled."""
    rng, n = np.random.default_rng(seed), 2 * strata * size
    cluster = np.arange(n) // size
    level = rng.normal(0, 0.1**0.5, 2 * strata)[cluster] + rng.normal(0, 0.9**0.5, n)
    x = rng.integers(2, size=n)
    death = (rng.exponential(size=n) * np.exp(3 - 0.5 * x - 0.7 * level)) ** (1 / 1.3)
    end, dead = np.minimum(death, 4), death < 4
    visits = pd.DataFrame({"id": np.repeat(np.arange(n), 3), "t": np.tile([0.0, 1.0, 2.0], n)})
    visits["y"] = rng.normal(level[visits["id"]], 0.6)
    chance = np.where(dead & (x == 1), 0.9, np.where(visits["y"][::3] > 0, 0.45, 0.2))
    columns = {"x": x, "end": end, "dead": dead, "weight": 1 / chance, "stratum": cluster // 2, "psu": cluster % 2}
    subjects = pd.DataFrame({"id": np.arange(n)} | columns)[rng.random(n) < chance]
    return visits[visits["id"].isin(subjects["id"]) & (visits["t"] < end[visits["id"]])], subjects


def study(replicates, methods=("ml", "auto"), **sizes):
    """For each fit and parameter: the bias, the mean SD over the SD of the estimates, and the coverage."""
    fits = {f"weighted {method}": {"method": method, "design": DESIGN} for method in methods}
    fits["unweighted ml"] = {"method": "ml"}
    rows = {}
    for seed in range(replicates):
        tables = sample(seed, **sizes)
        for name, options in fits.items():
            table = MODEL.fit(*tables, threads=1, progress=False, **options).summary().loc[TRUTH.index]
            covers = (table["lower"] < TRUTH) & (table["upper"] > TRUTH)
            rows[name, seed] = table.assign(error=table["estimate"] - TRUTH, covers=covers)
    groups = pd.concat(rows).groupby(level=[0, 2, 3])
    ratios = groups["sd"].mean() / groups["error"].std()
    return pd.DataFrame({"bias": groups["error"].mean(), "sd_ratio": ratios, "coverage": groups["covers"].mean()})


if __name__ == "__main__":
    result = study(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
    print(result.round(3).to_string(), result["coverage"].groupby(level=0).mean().round(3).to_string(), sep="\n\n")
