"""Simulated data against closed forms, and fits that recover the truth."""

import numpy as np
import pytest
from scipy import stats

import jointmodels as jm


def model(*outcomes):
    return jm.Model(*outcomes, id="id", time="t")


@pytest.mark.parametrize("shape", [0.2, 1.0, 3.0])
def test_weibull_times(shape):
    truth = {("event", "Intercept"): 0.0, ("event", "shape"): shape}
    _, s = model(jm.Event("Surv(T, d) ~ 1", "weibull")).simulate(truth, None, 4000, 2)
    law = stats.weibull_min(shape)
    assert stats.binomtest(int(s.d.sum()), 4000, law.cdf(2)).pvalue > 1e-3
    assert stats.kstest(law.cdf(s["T"][s.d == 1]) / law.cdf(2), "uniform").pvalue > 1e-3


def test_step_baseline_is_inverted_exactly():
    m = model(jm.Event("Surv(T, d) ~ 1", "rw1"))
    unit, step = (
        m.simulate({}, None, 300, 30, baselines={"event": h})[1]["T"]
        for h in (lambda t: 1.0, lambda t: np.where(t < 0.7, 1.0, 4.0))
    )
    np.testing.assert_allclose(step + 3 * np.maximum(step - 0.7, 0), unit, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "own", "law", "zero"),
    [
        ("gaussian", {"sigma": 2}, stats.norm(1, 2), 0),
        ("lognormal", {"sigma": 0.5}, stats.lognorm(0.5, scale=np.e), 0),
        ("student", {"sigma": 2, "df": 3}, stats.t(3, 1, 2), 0),
        ("gamma", {"shape": 3}, stats.gamma(3, scale=np.e / 3), 0),
        ("beta", {"precision": 1 + np.e}, stats.beta(np.e, 1), 0),
        ("poisson", {}, stats.poisson(np.e), 0),
        ("zinegbinomial", {"size": 2, "zero": 0.3}, stats.nbinom(2, 2 / (2 + np.e)), 0.3),
    ],
)
def test_family_draws(family, own, law, zero):
    truth = {("y", term): value for term, value in ({"Intercept": 1} | own).items()}
    y = model(jm.Longitudinal("y ~ 1", family)).simulate(truth, range(10), 2000)[0].y
    for at in law.ppf([0.1, 0.5, 0.9]):
        assert stats.binomtest(int((y <= at).sum()), len(y), zero + (1 - zero) * law.cdf(at)).pvalue > 1e-4


def test_round_trip():
    m = model(jm.Longitudinal("log(y) ~ t + (1 | id)"), jm.Event("Surv(T, s == 'dead') ~ value(y)", "weibull"))
    truth = {("y", k): v for k, v in {"Intercept": 0, "t": 0.2, "sigma": 0.5, "sd(Intercept)": 1}.items()}
    truth |= {("event", "Intercept"): -2, ("event", "shape"): 0.7, ("event", "value(y)"): 0.8}
    fit = m.fit(*m.simulate(truth, range(6), 800, 6), method="ml")
    for table in (fit.summary(), m.fit(*fit.simulate(seed=1), method="ml").summary()):
        assert all(abs(table.estimate[key] - value) < 4 * table.sd[key] for key, value in truth.items())
    with pytest.raises(jm.ModelError, match="Did you mean 'sigma'"):
        m.simulate(truth | {("y", "sigm"): 1}, range(6), 50, 6)
