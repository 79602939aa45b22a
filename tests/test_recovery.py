"""Fits to simulated cohorts recover the truth. The simulators share no code with the library."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support.recovery import END, assert_recovered, event_times, long_table, visit_times

import jointmodels as jm

METHODS = pytest.mark.parametrize("method", ["laplace", "ml"])


def effects(rng, n, sds, correlation):
    """Intercepts and slopes, each a column."""
    b = rng.multivariate_normal([0, 0], np.outer(sds, sds) * [[1, correlation], [correlation, 1]], n)
    return b[:, :1], b[:, 1:]


def marker_truth(name, intercept, slope, sds, correlation, **others):
    own = {"Intercept": intercept, "t": slope, "sd(Intercept)": sds[0], "sd(t)": sds[1], **others}
    return {(name, term): value for term, value in own.items()} | {
        ("correlation", f"{name}:Intercept, {name}:t"): correlation
    }


@METHODS
def test_lognormal(method):
    rng, n = np.random.default_rng(1), 400
    t, (b0, b1) = visit_times(rng, n), effects(rng, n, (0.7, 0.2), 0.4)
    visits = long_table(t, y=rng.lognormal(3 + b0 + (b1 - 0.25) * t, 0.4))
    model = jm.Model(jm.Longitudinal("y ~ t + (1 + t | id)", family="lognormal"), id="id", time="t")
    assert_recovered(model.fit(visits, method=method), marker_truth("y", 3, -0.25, (0.7, 0.2), 0.4, sigma=0.4))


@METHODS
def test_beta_with_scores_at_both_bounds(method):
    rng, n = np.random.default_rng(2), 400
    t = visit_times(rng, n)
    mean = expit(2.5 - t + rng.normal(0, 1.2, (n, 1)))
    score = rng.beta(8 * mean, 8 * (1 - mean))
    # Rounding sends to a bound all that is within half a step of it.
    rounded = np.round(100 * score)
    assert min((rounded == 0).mean(), (rounded == 100).mean()) > 0.04
    model = jm.Model(jm.Longitudinal("y ~ t + (1 | id)", family="beta", bounds=(0, 100)), id="id", time="t")
    truth = {("y", "Intercept"): 2.5, ("y", "t"): -1, ("y", "sd(Intercept)"): 1.2, ("y", "precision"): 8}
    assert_recovered(model.fit(long_table(t, y=rounded), method=method), truth)


@METHODS
def test_joint_scaled_model(method):
    rng, n = np.random.default_rng(3), 250
    t, (a0, a1), (b0, b1) = visit_times(rng, n), effects(rng, n, (0.5, 0.15), -0.5), effects(rng, n, (0.8, 0.2), -0.5)
    protein = 2 + a0 + (a1 - 0.15) * t
    mean = expit(-2 + b0 + (b1 - 0.2) * t + 1.5 * protein)
    visits = long_table(t, protein=rng.normal(protein, 0.22), score=rng.beta(30 * mean, 30 * (1 - mean)))
    visits.loc[rng.random(len(visits)) < 0.25, "protein"] = np.nan
    visits.loc[rng.random(len(visits)) < 0.25, "score"] = np.nan
    model = jm.Model(
        jm.Longitudinal("protein ~ t + (1 + t | id)"),
        jm.Longitudinal("score ~ t + value(protein) + (1 + t | id)", family="beta"),
        id="id",
        time="t",
    )
    truth = marker_truth("protein", 2, -0.15, (0.5, 0.15), -0.5, sigma=0.22)
    truth |= marker_truth("score", -2, -0.2, (0.8, 0.2), -0.5, precision=30) | {("score", "value(protein)"): 1.5}
    assert_recovered(model.fit(visits, method=method), truth)


@METHODS
def test_competing_events_with_slope_and_ranef(method):
    rng, n = np.random.default_rng(4), 1200
    t, (b0, b1), x = visit_times(rng, n), effects(rng, n, (1.0, 0.4), 0.3), rng.normal(size=(n, 1))
    death = event_times(
        rng, lambda s: 1.4 * s**0.4 * np.exp(-3.5 + 0.5 * x + 0.3 * (1 + b0 + (0.3 + b1) * s) + 0.3 + b1)
    )
    dropout = event_times(rng, lambda s: np.exp(-2.5 - 0.6 * b0 + 1.2 * b1 + 0 * s))
    stop = np.minimum(np.minimum(death, dropout), END)
    cause = np.select([death == stop, dropout == stop], ["death", "dropout"], "none")
    visits = long_table(t, y=rng.normal(1 + b0 + (0.3 + b1) * t, 0.4))[(t < stop[:, None]).ravel()]
    model = jm.Model(
        jm.Longitudinal("y ~ t + (1 + t | id)"),
        jm.Event("Surv(stop, cause == 'death') ~ x + value(y) + slope(y)", baseline="weibull", name="death"),
        jm.Event("Surv(stop, cause == 'dropout') ~ ranef(y)", baseline="exponential", name="dropout"),
        id="id",
        time="t",
    )
    subjects = pd.DataFrame({"id": np.arange(n), "x": x[:, 0], "stop": stop, "cause": cause})
    truth = marker_truth("y", 1, 0.3, (1.0, 0.4), 0.3, sigma=0.4) | {
        ("death", "Intercept"): -3.5,
        ("death", "x"): 0.5,
        ("death", "value(y)"): 0.3,
        ("death", "slope(y)"): 1.0,
        ("death", "shape"): 1.4,
        ("dropout", "Intercept"): -2.5,
        ("dropout", "ranef(y)[Intercept]"): -0.6,
        ("dropout", "ranef(y)[t]"): 1.2,
    }
    assert_recovered(model.fit(visits, subjects, method=method), truth)


@METHODS
def test_spline_baseline_follows_a_hump(method):
    def baseline(s):
        return 0.05 * np.exp(1.5 * np.exp(-0.5 * (s - 2.5) ** 2))

    rng, n = np.random.default_rng(5), 1500
    t, (b0, b1) = visit_times(rng, n), effects(rng, n, (1.0, 0.3), 0.4)
    time = event_times(rng, lambda s: baseline(s) * np.exp(0.6 * (0.5 + b0 + (b1 - 0.2) * s)))
    visits = long_table(t, y=rng.normal(0.5 + b0 + (b1 - 0.2) * t, 0.5))[(t < time[:, None]).ravel()]
    subjects = pd.DataFrame({"id": np.arange(n), "stop": np.minimum(time, END), "event": time < END})
    model = jm.Model(
        jm.Longitudinal("y ~ t + (1 + t | id)"), jm.Event("Surv(stop, event) ~ value(y)"), id="id", time="t"
    )
    fit = model.fit(visits, subjects, method=method)
    assert_recovered(fit, marker_truth("y", 0.5, -0.2, (1.0, 0.3), 0.4, sigma=0.5) | {("event", "value(y)"): 0.6})
    found = fit.baseline_hazard([0.5, 1.5, 2.5, 3.5, 4.5, 5.5])
    assert (np.abs(found["estimate"] - baseline(found["time"])) < 3.5 * found["sd"]).all()
    assert (found["sd"] < 0.2 * found["estimate"]).all()


def test_24_random_effects_in_one_block():
    rng, n, names = np.random.default_rng(6), 300, [f"y{k}" for k in range(12)]
    t, sds = visit_times(rng, n), np.tile([1.0, 0.4], 12)
    correlation = 0.6 ** np.abs(np.subtract.outer(np.arange(24), np.arange(24)))
    b = rng.multivariate_normal(np.zeros(24), np.outer(sds, sds) * correlation, n, method="cholesky")
    markers = {y: rng.normal(1 + b[:, [2 * k]] + (b[:, [2 * k + 1]] - 0.5) * t, 0.3) for k, y in enumerate(names)}
    outcomes = [jm.Longitudinal(f"{y} ~ t + (1 + t | id)") for y in names]
    fit = jm.Model(*outcomes, id="id", time="t", errors="independent").fit(long_table(t, **markers), method="laplace")
    truth = {}
    for y in names:
        truth |= marker_truth(y, 1, -0.5, (1.0, 0.4), 0.6, sigma=0.3)
    assert_recovered(fit, truth, limit=4)
    found = fit.summary().loc["correlation"]
    errors = (found["estimate"] - correlation[np.triu_indices(24, 1)]) / found["sd"]
    assert np.abs(errors).max() < 4.5  # the worst of 276
    assert 0.6 < np.sqrt((errors**2).mean()) < 1.4
