"""Bias and coverage of `fit.effect`, in trials from a simulator that shares no code with the library.

python benchmarks/effects.py [REPLICATES] [SUBJECTS]
"""

import sys

import numpy as np
import pandas as pd

import jointmodels as jm

TIME = 4.0
MODEL = jm.Model(
    jm.Longitudinal("y ~ t * trt + (1 + t | id)"),
    jm.Event("Surv(stop, death) ~ trt + x + value(y)", name="death"),
    id="id",
    time="t",
)


def patients(rng, own, through, x):
    """`own` is the treatment in the hazard, and `through` that in the marker. The hazard is Gompertz's."""
    level, slope = rng.normal(-0.4 * through, 0.8, len(x)), rng.normal(0.2 - 0.2 * through, 0.2, len(x))
    rate, growth = np.exp(-2.2 - 0.3 * own + 0.4 * x + 0.8 * level), 0.8 * slope
    inside = 1 + growth * rng.exponential(size=len(x)) / rate
    return level, slope, np.where(inside > 0, np.log(np.abs(inside)) / growth, np.inf)


def trial(rng, x):
    trt = rng.permutation(len(x)) % 2
    level, slope, death = patients(rng, trt, trt, x)
    stop = np.minimum(death, rng.uniform(3, 6, len(x)))
    who, time = np.nonzero(stop[:, None] > np.arange(6))
    visits = pd.DataFrame({"id": who, "t": time, "y": rng.normal(level[who] + slope[who] * time, 0.4)})
    return visits, pd.DataFrame({"id": np.arange(len(x)), "trt": trt, "x": x, "stop": stop, "death": death == stop})


def truth(x):
    many = np.resize(x, len(x) * (4_000_000 // len(x)))
    deaths = np.array([patients(np.random.default_rng(0), *world, many)[2] for world in ((0, 0), (1, 0), (1, 1))])
    worlds = {
        "log_hazard_ratio": [0, -0.3, -0.3 + 0.8 * (-0.4 - 0.2 * TIME)],
        "risk_difference": (deaths <= TIME).mean(axis=1),
        "rmst_difference": np.minimum(deaths, TIME).mean(axis=1),
    }
    pairs = {"direct": (0, 1), "indirect": (1, 2), "total": (0, 2)}
    return pd.Series({(name, key): each[b] - each[a] for name, each in worlds.items() for key, (a, b) in pairs.items()})


def main(replicates=200, n=400):
    rng = np.random.default_rng(1)
    x, tables = rng.normal(0.5, 1, n), []
    true = truth(x)
    for _ in range(replicates):
        effects = MODEL.fit(*trial(rng, x), method="laplace", threads=1).effect("trt", times=TIME)
        tables.append(effects.droplevel(["event", "time"]).loc[true.index, ["estimate", "sd", "lower", "upper"]])
    estimate, sd, lower, upper = np.transpose(tables, (2, 0, 1))
    columns = {
        "truth": true,
        "bias": estimate.mean(axis=0) - true,
        "bias_error": estimate.std(axis=0, ddof=1) / np.sqrt(replicates),
        "sd_ratio": sd.mean(axis=0) / estimate.std(axis=0, ddof=1),
        "coverage": ((lower < true.to_numpy()) & (true.to_numpy() < upper)).mean(axis=0),
    }
    print(pd.DataFrame(columns).round(4).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
