"""Joint mixed and joint scaled models: every family, separate schedules, and what is identified."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jointmodels as jm

N = 300


def _beta(rng, eta):
    return rng.beta(20 * expit(eta), 20 * expit(-eta))


def _negbinomial(rng, eta):
    return rng.poisson(rng.gamma(4, np.exp(eta) / 4))


def _categorical(rng, eta):
    """The second level follows the predictor, and the third has only a random intercept."""
    etas = np.array([0 * eta, eta, 0 * eta + rng.normal(size=(N, 1))])
    return (etas + rng.gumbel(size=etas.shape)).argmax(axis=0)


DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta, 0.5),
    "lognormal": lambda rng, eta: rng.lognormal(eta, 0.5),
    "student": lambda rng, eta: eta + 0.5 * rng.standard_t(4, eta.shape),
    "gamma": lambda rng, eta: rng.gamma(4, np.exp(eta) / 4),
    "beta": _beta,
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta)),
    "betabinomial": lambda rng, eta: rng.binomial(15, _beta(rng, eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negbinomial": _negbinomial,
    "zipoisson": lambda rng, eta: rng.poisson(np.exp(eta)) * (rng.random(eta.shape) > 0.2),
    "zinegbinomial": lambda rng, eta: _negbinomial(rng, eta) * (rng.random(eta.shape) > 0.2),
    "ordinal": lambda rng, eta: np.digitize(eta + rng.logistic(size=eta.shape), [-1, 0.5, 2]),
    "categorical": _categorical,
}


def schedule(rng, name, draw):
    """A table of its own, at its own times, in which a quarter of the values are missing."""
    t = rng.uniform(0, 4, (N, 8))
    values = np.where(rng.random(t.shape) < 0.25, np.nan, draw(t))
    return pd.DataFrame({"id": np.repeat(range(N), 8), "t": t.ravel(), name: values.ravel()})


def fitted(outcomes, tables, **options):
    return jm.Model(*outcomes, id="id", time="t", **options).fit(tables, method="ml", threads=1)


def assert_recovered(fit, truth):
    rows = fit.summary().loc[list(truth)]
    assert fit.converged
    assert (np.abs(rows.estimate - list(truth.values())) < 3.5 * rows.sd).all(), rows
    assert (np.abs(rows.estimate) > 2.5 * rows.sd).all(), rows


@pytest.mark.parametrize("kind", ["mixed", "scaled"])
@pytest.mark.parametrize("family", DRAWS)
def test_every_family_on_separate_schedules(family, kind):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, N, 1))
    v = schedule(rng, "v", lambda t: rng.normal(1 - 0.3 * t + a, 0.4))
    shared = (lambda t: 0.6 * a) if kind == "mixed" else (lambda t: 0.6 * (1 - 0.3 * t + a))
    y = schedule(rng, "y", lambda t: DRAWS[family](rng, 0.3 * t + shared(t) + 0.8 * b))
    formula = "y ~ t" + " + value(v)" * (kind == "scaled") + " + (1 | id)"
    outcome = jm.Longitudinal(formula, family, trials=15 if family == "betabinomial" else None)
    fit = fitted([jm.Longitudinal("v ~ t + (1 | id)"), outcome], [v, y])
    level = "y[1]" if family == "categorical" else ""
    link = ("correlation", f"v:Intercept, y:{level or 'Intercept'}")
    if kind == "scaled":
        link = ("y", next(term for term in fit.summary().loc["y"].index if "value(v)" in term and level in term))
    assert_recovered(fit, {link: 0.6, ("v", "t"): -0.3})
    table = fit.marginal_association("y", on="v", at=0, times=2)
    assert table.lower.iloc[1 if level else -1] > 0


@pytest.mark.parametrize(
    ("terms", "truth"),
    [
        ("ranef(v)", {"ranef(v)[Intercept]": 0.7, "ranef(v)[t]": -1.5}),
        ("ranef(v, 't')", {"ranef(v)[t]": -1.5}),
        ("deviation(v, 'Intercept') + deviation(v, 't')", {"Intercept')": 0.7, "t')": -0.5}),
        ("value(v) + value(w)", {"value(v)": 0.7, "value(w)": -0.5}),
    ],
)
def test_components_and_several_covariates(terms, truth):
    rng = np.random.default_rng(1)
    a, slope, c, b = rng.normal(size=(4, N, 1)) * np.array([1, 0.4, 1, 0.5])[:, None, None]
    c += 0.5 * a
    v = schedule(rng, "v", lambda t: rng.normal(a + slope * t, 0.4))
    w = schedule(rng, "w", lambda t: rng.poisson(np.exp(1 + c + 0 * t)))
    shared = {
        "ranef(v)": lambda t: 0.7 * a - 1.5 * slope,
        "ranef(v, 't')": lambda t: -1.5 * slope,
        "value(v) + value(w)": lambda t: 0.7 * (a + slope * t) - 0.5 * (1 + c),
    }.get(terms, lambda t: 0.7 * a - 0.5 * slope * t)
    y = schedule(rng, "y", lambda t: _beta(rng, 0.1 * t + shared(t) + b))
    outcomes = [jm.Longitudinal("v ~ t + (1 + t | id)"), jm.Longitudinal("w ~ 1 + (1 | id)", "poisson")]
    fit = fitted([*outcomes, jm.Longitudinal(f"y ~ t + {terms} + (1 | id)", "beta")], [v, w, y])
    labels = fit.summary().query("kind == 'association'").index
    assert_recovered(fit, dict(zip(labels, truth.values(), strict=True)))


def _information(source, own, term):
    """Whether the means and covariances of two Gaussian outcomes determine a scaling beside free correlations."""
    t = np.linspace(0, 4, 7)
    bases = {"1": np.ones((7, 1)), "t": np.column_stack([t**0, t]), "t + I(t^2)": np.column_stack([t**0, t, t * t])}
    (x_v, z_v), (x_y, z_y) = ([bases[each] for each in pair] for pair in (source, own))
    sizes = [1, x_v.shape[1], x_y.shape[1], (q := z_v.shape[1] + z_y.shape[1]) * q]

    def moments(p):
        gamma, beta_v, beta_y, root = np.split(p, np.cumsum(sizes)[:-1])
        taken = {"value(v)": z_v, "deviation(v)": z_v, "ranef(v, 'Intercept')": z_v * (np.arange(z_v.shape[1]) == 0)}
        z = np.block([[z_v, 0 * z_y], [gamma * taken[term], z_y]]) @ root.reshape(q, q)
        return np.concatenate([x_v @ beta_v, x_y @ beta_y + gamma * (term == "value(v)") * (x_v @ beta_v), *(z @ z.T)])

    p = np.random.default_rng(0).normal(size=sum(sizes))
    jacobian = np.array([moments(p + 1e-20j * step).imag * 1e20 for step in np.eye(len(p))])
    return np.linalg.matrix_rank(jacobian) > np.linalg.matrix_rank(jacobian[1:])


SHAPES = [("1", "1"), ("t", "1"), ("t", "t"), ("t + I(t^2)", "t")]  # fixed and random


@pytest.mark.parametrize("term", ["value(v)", "deviation(v)", "ranef(v, 'Intercept')"])
@pytest.mark.parametrize("own", SHAPES)
@pytest.mark.parametrize("source", SHAPES)
def test_scaling_with_correlation_is_refused_exactly_where_it_is_not_identified(source, own, term):
    outcomes = [
        jm.Longitudinal(f"v ~ {source[0]} + ({source[1]} | id)"),
        jm.Longitudinal(f"y ~ {own[0]} + {term} + ({own[1]} | id)"),
    ]
    model = jm.Model(*outcomes, id="id", time="t", correlate=True)
    # Parameters are checked after the design is, so a complaint about them means that it was accepted.
    message = "parameters lacks" if _information(source, own, term) else "cannot be identified.*correlate="
    with pytest.raises(jm.ModelError, match=message):
        model.at({}, np.linspace(0, 4, 7), 20)


def test_scaling_with_correlation_is_recovered_where_it_is_identified():
    rng = np.random.default_rng(2)
    a, slope, b = rng.normal(size=(3, N, 1))
    v = schedule(rng, "v", lambda t: rng.normal(a + 0.4 * slope * t, 0.4))
    y = schedule(rng, "y", lambda t: _beta(rng, 0.7 * (a + 0.4 * slope * t) - 0.6 * a + 0.8 * b))
    outcomes = [jm.Longitudinal("v ~ t + (1 + t | id)"), jm.Longitudinal("y ~ t + value(v) + (1 | id)", "beta")]
    fit = fitted(outcomes, [v, y], correlate=True)
    assert_recovered(fit, {("y", "value(v)"): 0.7, ("correlation", "v:Intercept, y:Intercept"): -0.6})
