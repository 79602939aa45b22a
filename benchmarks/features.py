"""Time a default fit of each association term, family and baseline: 500 subjects, one marker and one event.

python benchmarks/features.py [text that the names must contain ...]
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit

import jointmodels as jm

N_SUBJECTS, END, TRIALS = 500, 5.0, 10
BUDGET = 2.0
TERMS = [
    *("value(y)", "mean(y)", "slope(y)", "acceleration(y)", "area(y)", "area(y, window=2)", "average(y)"),
    *("deviation(y)", "deviation(y, 'time')", "ranef(y)", "ranef(y, 'time')", "baseline(y)", "intercept(y)"),
    *("intercept(y, scale='response')", "value(y, lag=1)", "value(y) * trt", "value(y) * ns(time, 2)"),
    *("poly(value(y), 2)", "s(value(y))"),
]


def _negative_binomial(rng, eta):
    return rng.poisson(np.exp(1 + eta) * rng.gamma(4, 1 / 4, len(eta)))


def _beta(rng, eta, precision):
    return rng.beta(precision * expit(eta), precision * expit(-eta))


# How to draw each family's responses, and its options.
FAMILIES = {
    "gaussian": (lambda rng, eta: rng.normal(eta, 0.5), {}),
    "gaussian with limits": (lambda rng, eta: rng.normal(eta, 0.5), {"limits": (-1.5, 2)}),
    "lognormal": (lambda rng, eta: rng.lognormal(eta, 0.5), {}),
    "student": (lambda rng, eta: eta + 0.5 * rng.standard_t(4, len(eta)), {}),
    "gamma": (lambda rng, eta: rng.gamma(4, np.exp(eta) / 4), {}),
    "beta": (lambda rng, eta: _beta(rng, eta, 20), {}),
    "binomial": (lambda rng, eta: rng.binomial(1, expit(2 * eta)), {}),
    "binomial probit": (lambda rng, eta: rng.normal(eta) > 0, {"link": "probit"}),
    "binomial cloglog": (lambda rng, eta: rng.exponential(size=len(eta)) < np.exp(eta), {"link": "cloglog"}),
    "binomial with trials": (lambda rng, eta: rng.binomial(TRIALS, expit(eta)), {"trials": TRIALS}),
    "betabinomial": (lambda rng, eta: rng.binomial(TRIALS, _beta(rng, eta, 10)), {"trials": TRIALS}),
    "poisson": (lambda rng, eta: rng.poisson(np.exp(1 + eta)), {}),
    "negbinomial": (_negative_binomial, {}),
    "zipoisson": (lambda rng, eta: rng.poisson(np.exp(1 + eta)) * (rng.random(len(eta)) > 0.2), {}),
    "zinegbinomial": (lambda rng, eta: _negative_binomial(rng, eta) * (rng.random(len(eta)) > 0.2), {}),
    "ordinal": (lambda rng, eta: np.digitize(rng.logistic(2 * eta), [-2, 0, 2]), {}),
    "categorical": (lambda rng, eta: (np.outer(eta, [0, 1, 2]) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1), {}),
}


def cohort(draw, bend):
    """A marker seen every half year, and a hazard of 0.1 exp(0.5 marker)."""
    rng, grid = np.random.default_rng(0), np.linspace(0, END, 501)
    effects = rng.normal([0, -0.1, 0], [1.0, 0.3, bend], (N_SUBJECTS, 3))
    cumulative = np.cumsum(0.1 * np.exp(0.5 * effects @ grid ** np.arange(3)[:, None]), axis=1) * grid[1]
    times = np.array([np.interp(rng.exponential(), row, grid + grid[1], right=np.inf) for row in cumulative])
    subjects = pd.DataFrame({"id": range(N_SUBJECTS), "stop": np.minimum(times, END), "event": times < END})
    ids, visit = np.nonzero(np.arange(0, END, 0.5) <= subjects["stop"].to_numpy()[:, None])
    eta = (effects[ids] * (visit[:, None] / 2) ** np.arange(3)).sum(axis=1)
    return pd.DataFrame({"id": ids, "time": visit / 2, "y": draw(rng, eta)}), subjects.assign(trt=subjects["id"] % 2)


def case(term="value(y)", family="gaussian", baseline="spline"):
    (draw, options), bends = FAMILIES[family], "acceleration" in term
    trend = "time + I(time^2)" if bends else "time"
    random, term = ("1", "ranef(y)") if family == "categorical" else (trend, term)
    marker = jm.Longitudinal(f"y ~ {trend} + ({random} | id)", family=family.split()[0], **options)
    event = jm.Event(f"Surv(stop, event) ~ trt + {term}", baseline=baseline)
    return jm.Model(marker, event, id="id", time="time"), cohort(draw, 0.1 * bends)


def main():
    cases = {term: {"term": term} for term in TERMS} | {family: {"family": family} for family in FAMILIES}
    cases |= {baseline: {"baseline": baseline} for baseline in ("rw1", "rw2", "weibull", "exponential")}
    model, tables = case()
    model.fit(*tables, method="mcmc", draws=200, progress=False)  # loads every kernel and library
    for name, settings in cases.items():
        if sys.argv[1:] and not any(text in name for text in sys.argv[1:]):
            continue
        model, tables = case(**settings)
        started = time.perf_counter()
        fit = model.fit(*tables, progress=False)
        seconds = time.perf_counter() - started
        verdict = "" if fit.converged and seconds < BUDGET else "  OVER BUDGET" if fit.converged else "  NOT CONVERGED"
        print(f"{name:<32}{fit.method:<9}{seconds:>6.2f} s{verdict}", flush=True)


if __name__ == "__main__":
    main()
