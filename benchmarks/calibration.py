"""Simulation-based calibration of method="mcmc".

python benchmarks/calibration.py [--replicates 300] [--first 0]

Each replicate draws parameters from the prior and a cohort from them, and ranks the true values among posterior
draws. The ranks are uniform if the posterior is right. The simulator shares no code with the library.
"""

import argparse
import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import jointmodels as jm
from jointmodels.priors import LKJ, Gamma, Normal

SUBJECTS, END = 40, 4.0
DRAWS, KEPT, BINS = 500, 99, 10  # draws in each of two chains; those kept are nearly independent
CORRELATION, LKJ_SHAPE = ("correlation", "y:Intercept, y:time"), 3.0
# The defaults are scaled to the data, so every parameter needs a prior of its own.
PRIORS = {
    ("y", "Intercept"): Normal(1.0, 0.5),
    ("y", "time"): Normal(-0.2, 0.2),
    ("y", "sigma"): Gamma(10.0, 20.0),
    ("y", "sd(Intercept)"): Gamma(8.0, 8.0),
    ("y", "sd(time)"): Gamma(4.0, 16.0),
    ("event", "Intercept"): Normal(-2.2, 0.4),
    ("event", "trt"): Normal(0.0, 0.5),
    ("event", "value(y)"): Normal(0.5, 0.4),
    ("event", "shape"): Gamma(20.0, 16.0),
}
MODEL = jm.Model(
    jm.Longitudinal("y ~ time + (1 + time | id)"),
    jm.Event("Surv(stop, event) ~ trt + value(y)", baseline="weibull"),
    id="id",
    time="time",
    priors=PRIORS | {"correlation": LKJ(LKJ_SHAPE)},
)


def draw_parameters(rng):
    truth = {
        key: rng.normal(prior.mean, prior.sd) if isinstance(prior, Normal) else rng.gamma(prior.shape, 1 / prior.rate)
        for key, prior in PRIORS.items()
    }
    return truth | {CORRELATION: 2 * rng.beta(LKJ_SHAPE, LKJ_SHAPE) - 1}


def simulate(truth, rng):
    z, rho, shape = rng.standard_normal((2, SUBJECTS)), truth[CORRELATION], truth["event", "shape"]
    level = truth["y", "Intercept"] + truth["y", "sd(Intercept)"] * z[0]
    slope = truth["y", "time"] + truth["y", "sd(time)"] * (rho * z[0] + np.sqrt(1 - rho**2) * z[1])
    trt = np.arange(SUBJECTS) % 2
    # On the clock u = t^shape the baseline is constant, so the midpoint rule meets no singularity.
    u = np.linspace(0, END**shape, 4001)
    marker = level[:, None] + slope[:, None] * ((u[1:] + u[:-1]) / 2) ** (1 / shape)
    eta = truth["event", "Intercept"] + truth["event", "trt"] * trt[:, None] + truth["event", "value(y)"] * marker
    cumulative = np.pad(np.cumsum(np.exp(eta), axis=1) * u[1], ((0, 0), (1, 0)))
    times = np.array([np.interp(rng.exponential(), row, u, right=np.inf) for row in cumulative]) ** (1 / shape)
    stop = np.minimum(times, END)
    ids, time = np.nonzero(np.arange(END) <= stop[:, None])
    y = rng.normal(level[ids] + slope[ids] * time, truth["y", "sigma"])
    subjects = pd.DataFrame({"id": range(SUBJECTS), "stop": stop, "event": times < END, "trt": trt})
    return pd.DataFrame({"id": ids, "time": time, "y": y}), subjects


def replicate(seed):
    """Each parameter's rank, its posterior SD and its true value; and whether the fit converged."""
    rng = np.random.default_rng([1, seed])
    while True:  # choosing cohorts by their data alone leaves the ranks uniform
        truth = draw_parameters(rng)
        visits, subjects = simulate(truth, rng)
        if subjects["event"].any() and visits["time"].any():
            break
    options = {"chains": 2, "draws": DRAWS, "seed": seed, "threads": 1, "progress": False, "check_units": False}
    with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
        fit = MODEL.fit(visits, subjects, method="mcmc", **options)
    if fit.priors()["prior"].str.startswith("default").any():
        raise RuntimeError("a parameter has kept its default prior")
    draws, true = fit.draws(KEPT, seed), pd.Series(truth)[fit.summary().index]
    return pd.DataFrame({"rank": (draws < true).sum(), "sd": draws.std(), "true": true}), fit.converged


def uniformity(table):
    """A chi-square test of the ranks' histogram, and z scores for a bias and for a wrong width."""
    counts = np.bincount(table["rank"] * BINS // (KEPT + 1), minlength=BINS)
    possible = np.arange(KEPT + 1) - KEPT / 2
    centred, root_n = table["rank"] - KEPT / 2, np.sqrt(len(table))
    return pd.Series(
        {
            "p_uniform": stats.chisquare(counts).pvalue,
            "z_bias": root_n * centred.mean() / possible.std(),
            "z_width": root_n * ((centred**2).mean() - possible.var()) / (possible**2).std(),
            "posterior_sd/prior_sd": table["sd"].mean() / table["true"].std(),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first replicate's seed")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.replicates)
    tables, converged = zip(*map(replicate, seeds), strict=True)
    report = pd.concat(tables).groupby(level=[0, 1], sort=False).apply(uniformity)
    print(report.round(3).to_string())
    p_values = np.append(report["p_uniform"], 2 * stats.norm.sf(report[["z_bias", "z_width"]].abs()))
    adjusted = min(1.0, p_values.min() * len(p_values))
    print(f"{len(tables)} replicates, all counted; {sum(converged)} converged.")
    print(f"The least of {len(p_values)} p-values, after Bonferroni's correction, is {adjusted:.3f}.")
    return int(adjusted < 0.01)


if __name__ == "__main__":
    sys.exit(main())
