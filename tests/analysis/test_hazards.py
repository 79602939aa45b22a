"""The integral of the hazard over time, against closed forms and SciPy's quadrature."""

import numpy as np
import pandas as pd
import pytest
from internals import weibull_nodes
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.interpolate import BSpline

import jointmodels as jm

SHAPES = [0.3, 0.5, 3.0]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("level", "tolerance"), [(0, 1e-3), (1, 1e-6)])
def test_time_rule_gives_the_weibull_cumulative_hazard(shape, level, tolerance):
    ends = np.array([1e-4, 0.3, 1.0, 14.0, 5000.0])
    subject, time, weight = weibull_nodes(ends, level)
    assert_allclose(np.bincount(subject, weight * shape * time ** (shape - 1)), ends**shape, rtol=tolerance)


@pytest.mark.parametrize("shape", SHAPES)
def test_weibull_fit_agrees_with_the_closed_form(shape):
    rng, n = np.random.default_rng(4), 400
    x, censoring = rng.normal(size=n), rng.uniform(1, 4, n)
    time = (rng.exponential(size=n) / np.exp(-0.5 + 0.7 * x)) ** (1 / shape)
    stop, event = np.minimum(time, censoring), time < censoring
    subjects = pd.DataFrame({"id": np.arange(n), "stop": stop, "event": event, "x": x})

    def log_likelihood(intercept, slope, shape):
        law = stats.weibull_min(shape, scale=np.exp(-(intercept + slope * x) / shape))
        return np.where(event, law.logpdf(stop), law.logsf(stop)).sum()

    best = optimize.minimize(lambda p: -log_likelihood(*p[:2], np.exp(p[2])), [-0.5, 0.7, np.log(shape)])
    model = jm.Model(jm.Event("Surv(stop, event) ~ x", baseline="weibull"), id="id", time="t")
    fit = model.fit(None, subjects, method="ml")
    found = fit.summary().loc["event"].loc[["Intercept", "x", "shape"]]
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=0.03)
    assert (np.abs(found["estimate"] - [*best.x[:2], np.exp(best.x[2])]) < 0.02 * found["sd"]).all()

    intercept, _, fitted_shape = found["estimate"]
    times = np.array([0.01, 1.0, 3.0])
    cumulative = fit.baseline_hazard(times, cumulative=True)["estimate"]
    assert_allclose(cumulative, np.exp(intercept) * times**fitted_shape, rtol=1e-6)


END = 6.0
CUBICS = BSpline([0] * 4 + [2] + [END] * 4, np.eye(5)[:, 1:], 3)  # R's bs(t, knots=2, Boundary.knots=c(0, 6))
# R's ns() spans the combinations of these that have no curvature at the boundary.
NATURAL = BSpline(CUBICS.t, CUBICS.c @ np.linalg.qr(CUBICS([0, END], 2).T, mode="complete").Q[:, 2:], 3)
KNOTS = "t, knots=[2], Boundary.knots=[0, 6]"


def tangled_cohort(n=70):
    rng = np.random.default_rng(5)
    x, b = rng.normal(size=n), rng.normal(size=(n, 2)) * [0.8, 0.3]
    time = rng.weibull(1.5, n) * 5 * np.exp(-0.4 * b[:, 0] - b[:, 1])
    subjects = pd.DataFrame({"id": np.arange(n), "x": x, "stop": np.minimum(time, END), "event": time < END})
    t = np.column_stack([np.zeros(n), np.arange(1, 6) + rng.uniform(-0.4, 0.4, (n, 5))])
    dose = rng.integers(3, size=t.shape)
    y = np.sin(t / 2) + 0.4 * dose + 0.1 * x[:, None] * t + b[:, :1] + b[:, 1:] * t + rng.normal(0, 0.5, t.shape)
    visits = pd.DataFrame({"id": np.repeat(np.arange(n), 6), "t": t.ravel(), "dose": dose.ravel(), "y": y.ravel()})
    return visits[(t < time[:, None]).ravel()], subjects


def brute_force(estimates, rows, subject):
    """One subject's log-likelihood and mean random effects: adaptive in time, on a fine grid in the effects."""
    beta, alpha, correlation = estimates["y"], estimates["event"], estimates["correlation"].iloc[0]
    z = np.stack(np.meshgrid(*[np.linspace(-6, 6, 61)] * 2)).reshape(2, -1)
    b0 = beta["sd(Intercept)"] * z[0]
    b1 = beta["sd(t)"] * (correlation * z[0] + np.sqrt(1 - correlation**2) * z[1])
    curve = BSpline(CUBICS.t, CUBICS.c @ beta.filter(like="bs(").to_numpy(), 3)
    drift = BSpline(CUBICS.t, NATURAL.c @ alpha.filter(like="value(y):ns(").to_numpy(), 3)
    trend = BSpline(CUBICS.t, NATURAL.c @ alpha.filter(regex="^ns").to_numpy(), 3)
    beta, alpha, x = beta.to_dict(), alpha.to_dict(), subject.x
    times, doses = rows["t"].to_numpy(), rows["dose"].to_numpy()

    def value(t):
        dose = doses[np.searchsorted(times, t, side="right") - 1]
        return beta["Intercept"] + curve(t) + beta["dose"] * dose + beta["x:t"] * x * t + b0 + b1 * t

    def hazard(t):
        eta = alpha["Intercept"] + trend(t) + alpha["x"] * x + alpha["ranef(y)[Intercept]"] * b0
        eta += (alpha["value(y)"] + alpha["value(y):x"] * x + drift(t)) * value(t)
        eta += alpha["slope(y)"] * (curve(t, 1) + beta["x:t"] * x + b1)
        return alpha["shape"] * t ** (alpha["shape"] - 1) * np.exp(eta)

    # In the square root of time, where the hazard's start is smoother.
    breaks = np.sqrt([t for t in (*times[1:], 2.0) if t < subject.stop])
    cumulative, _ = integrate.quad_vec(
        lambda u: 2 * u * hazard(u * u), 0, subject.stop**0.5, points=breaks, epsrel=1e-9
    )
    log_joint = stats.norm.logpdf(z).sum(axis=0) - cumulative + subject.event * np.log(hazard(subject.stop))
    log_joint += stats.norm.logpdf(rows[["y"]].to_numpy(), [value(t) for t in times], beta["sigma"]).sum(axis=0)
    mass = np.exp(log_joint)
    return np.log(mass.sum() * 0.2**2), *(np.average(b, weights=mass) for b in (b0, b1))


def test_joint_likelihood_agrees_with_brute_force():
    visits, subjects = tangled_cohort()
    terms = f"x + value(y) + value(y):x + value(y):ns({KNOTS}) + slope(y) + ranef(y, 'Intercept')"
    model = jm.Model(
        jm.Longitudinal(f"y ~ bs({KNOTS}) + dose + x:t + (1 + t | id)"),
        jm.Event(f"Surv(stop, event) ~ {terms}", baseline="weibull"),
        id="id",
        time="t",
    )
    fit = model.fit(visits, subjects, method="ml")
    estimates = fit.summary()["estimate"]
    expected = np.array([brute_force(estimates, visits[visits["id"] == s.id], s) for s in subjects.itertuples()])
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(expected[:, 0].sum(), abs=0.02)
    effects = fit.random_effects()
    assert (np.abs(effects["estimate"] - expected[:, 1:].ravel()) < 0.01 * effects["sd"]).all()


def test_follow_up_is_cut_where_a_covariate_changes():
    """The hazard is then constant on each piece, so its integral should be exact."""
    visits, subjects = tangled_cohort()
    event = jm.Event("Surv(stop, event) ~ value(y)", baseline="exponential")
    fit = jm.Model(jm.Longitudinal("y ~ dose"), event, id="id", time="t").fit(visits, subjects, method="ml")
    estimates, rows = fit.summary()["estimate"], visits.merge(subjects, on="id")
    value = estimates["y", "Intercept"] + estimates["y", "dose"] * rows["dose"]
    eta = estimates["event", "Intercept"] + estimates["event", "value(y)"] * value
    following = rows.groupby("id")["t"].shift(-1)
    expected = eta[following.isna() & rows["event"]].sum() - np.exp(eta) @ (following.fillna(rows["stop"]) - rows["t"])
    expected += stats.norm.logpdf(rows["y"], value, estimates["y", "sigma"]).sum()
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-8)
