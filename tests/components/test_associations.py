"""Every association term, against simulated truth and brute-force quadrature that share no code with the library."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support.recovery import END, assert_recovered, event_times, long_table, visit_times

import jointmodels as jm
from jointmodels import Event, Longitudinal

MARKER = {"Intercept": 0.5, "x": 0.4, "t": 0.2, "I(t^2)": -0.03, "sigma": 0.3}
EFFECTS = {"Intercept": 0.7, "t": 0.25, "I(t^2)": 0.06}  # SDs


class Path(NamedTuple):
    """The log median of a lognormal marker, which is quadratic in time."""

    p: dict
    x: np.ndarray
    b: list

    def coefficient(self, k):
        return [self.p["Intercept"] + self.p["x"] * self.x, self.p["t"], self.p["I(t^2)"]][k] + self.b[k]

    def value(self, t):
        return sum(self.coefficient(k) * t**k for k in range(3))

    def slope(self, t):
        return self.coefficient(1) + 2 * self.coefficient(2) * t

    def area(self, t, window=np.inf):
        return sum(self.coefficient(k) * (t ** (k + 1) - ago(t, window) ** (k + 1)) / (k + 1) for k in range(3))

    def average(self, t, window=np.inf):
        t = np.maximum(t, 1e-9)
        return self.area(t, window) / np.minimum(t, window)

    def faded(self, t, half_life, of_one=False):
        """The area with weights that halve, in closed form."""
        rate, t = np.log(2) / half_life, np.maximum(t, 1e-4)
        # The marker is a polynomial in the time u back from t, and each power of u has an incomplete gamma function.
        powers = [1] if of_one else [self.value(t), -self.slope(t), self.coefficient(2)]
        moments = [special.gammainc(k + 1, rate * t) * special.gamma(k + 1) / rate ** (k + 1) for k in range(3)]
        return sum(power * moment for power, moment in zip(powers, moments, strict=False))

    def mean(self, value):
        return np.exp(value + self.p["sigma"] ** 2 / 2)


def ago(t, lag):
    return np.maximum(t - lag, 0.0)


def single(term, coefficient, function):
    return {term: {term: (coefficient, function)}}


# By formula, then by row of the summary: the true coefficient, and what it multiplies.
TERMS = {
    **single("mean(y)", 0.1, lambda m, t: m.mean(m.value(t))),
    **single("acceleration(y)", 5.0, lambda m, t: 2 * m.coefficient(2)),
    **single("area(y)", 0.2, Path.area),
    **single("area(y, window=2)", 0.4, lambda m, t: m.area(t, 2)),
    **single("area(y, window=2, lag=1)", 0.4, lambda m, t: m.area(ago(t, 1), 2)),
    **single("average(y)", 0.7, Path.average),
    **single("average(y, window=2)", 0.7, lambda m, t: m.average(t, 2)),
    **single("average(y, lag=1)", 0.7, lambda m, t: m.average(ago(t, 1))),
    **single("deviation(y)", 0.7, lambda m, t: m.b[0] + m.b[1] * t),
    **single("deviation(y, 't')", 0.9, lambda m, t: m.b[1] * t),
    **single("deviation(y, lag=2)", 0.7, lambda m, t: m.b[0] + m.b[1] * ago(t, 2)),
    "ranef(y, 't')": {"ranef(y)[t]": (2.5, lambda m, t: m.b[1])},
    **single("baseline(y)", 0.8, lambda m, t: m.value(0)),
    **single("baseline(y, scale='response')", 0.25, lambda m, t: m.mean(m.value(0))),
    **single("intercept(y)", 0.8, lambda m, t: m.p["Intercept"] + m.b[0]),
    **single("intercept(y, scale='response')", 0.3, lambda m, t: m.mean(m.p["Intercept"] + m.b[0])),
    **single("value(y, lag=2)", 0.7, lambda m, t: m.value(ago(t, 2))),
    **single("slope(y, lag=1)", 2.5, lambda m, t: m.slope(ago(t, 1))),
    **single("mean(y, lag=1)", 0.1, lambda m, t: m.mean(m.value(ago(t, 1)))),
    "value(y) + value(y):x": {
        "value(y)": (0.9, Path.value),
        "value(y):x": (-0.6, lambda m, t: m.value(t) * m.x),
    },
    "value(y) + value(y):t": {
        "value(y)": (1.0, Path.value),
        "value(y):t": (-0.25, lambda m, t: m.value(t) * t),
    },
    **single("mean(y):x", 0.1, lambda m, t: m.mean(m.value(t)) * m.x),
    "poly(value(y), 2)": {
        "poly(value(y), 2)[1]": (-0.8, Path.value),
        "poly(value(y), 2)[2]": (0.4, lambda m, t: m.value(t) ** 2),
    },
    "poly(slope(y), 2)": {
        "poly(slope(y), 2)[1]": (-1.5, Path.slope),
        "poly(slope(y), 2)[2]": (4.0, lambda m, t: m.slope(t) ** 2),
    },
    **single("area(y, half_life=0.5)", 1.0, lambda m, t: m.faded(t, 0.5)),
    **single("average(y, half_life=2)", 0.7, lambda m, t: m.faded(t, 2) / m.faded(t, 2, of_one=True)),
    **single("abs(slope(y))", 3.0, lambda m, t: np.abs(m.slope(t))),
    **single("pmax(value(y) - 1, 0)", 1.0, lambda m, t: np.maximum(m.value(t) - 1, 0)),
    **single("pmin(value(y), x)", 1.0, lambda m, t: np.minimum(m.value(t), m.x)),
    **single("I(value(y) - value(y, lag=2))", 1.5, lambda m, t: m.value(t) - m.value(ago(t, 2))),
    **single("I(value(y) / (1 + x))", 0.7, lambda m, t: m.value(t) / (1 + m.x)),
    **single("log1p(mean(y))", 1.0, lambda m, t: np.log1p(m.mean(m.value(t)))),
    **single("sqrt(mean(y))", 0.5, lambda m, t: m.mean(m.value(t)) ** 0.5),
    **single("I(mean(y) / (2 + mean(y)))", 3.0, lambda m, t: 1 - 2 / (2 + m.mean(m.value(t)))),
    **single("I(exp(value(y))^0.3)", 1.0, lambda m, t: np.exp(0.3 * m.value(t))),
    "value(y) * slope(y)": {
        "value(y)": (0.6, Path.value),
        "slope(y)": (1.5, Path.slope),
        "value(y):slope(y)": (-1.0, lambda m, t: m.value(t) * m.slope(t)),
    },
}


# The main effects of time that the library adds.
MAIN_EFFECTS = {
    "value(y) + value(y):t": {"t": lambda m, t: t},
    "area(y)": {"t": lambda m, t: t},
    "area(y, half_life=0.5)": {"I(1 - 0.5^(t / 0.5))": lambda m, t: 1 - 0.25**t},
    "area(y, window=2)": {"pmin(t, 2)": lambda m, t: np.minimum(t, 2)},
    "area(y, window=2, lag=1)": {"pmin(pmax(t - 1, 0), 2)": lambda m, t: np.clip(t - 1, 0, 2)},
}


def effect_names(formula):
    return list(EFFECTS)[: 3 if "acceleration" in formula else 2]


def marker(formula):
    random = " + ".join(["1", *effect_names(formula)[1:]])
    return Longitudinal(f"y ~ x + t + I(t^2) + ({random} || id)", family="lognormal")


def true_effect(formula, path, t):
    return sum(coefficient * function(path, t) for coefficient, function in TERMS[formula].values()) + 0 * t


def simulate_marker(formula, n):
    rng = np.random.default_rng(1)
    b = [rng.normal(0, sd, (n, 1)) * (name in effect_names(formula)) for name, sd in EFFECTS.items()]
    path, t = Path(MARKER, rng.integers(0, 2, (n, 1)), b), visit_times(rng, n)
    return rng, path, t, long_table(t, y=rng.lognormal(path.value(t), MARKER["sigma"]), x=path.x + 0 * t)


def followed_up(visits, time, end=END, **covariates):
    stop = np.minimum(time, end)
    subjects = pd.DataFrame({"id": np.arange(len(time)), "stop": stop, "event": time < end, **covariates})
    return visits[visits["t"] < stop[visits["id"]]], subjects


@cache
def cohort(formula, n=600):
    rng, path, _, visits = simulate_marker(formula, n)
    time = event_times(rng, lambda t: np.exp(-2.5 + true_effect(formula, path, t)))
    return followed_up(visits.drop(columns="x"), time, x=path.x[:, 0])


def joint_model(formula):
    return jm.Model(marker(formula), Event(f"Surv(stop, event) ~ {formula}", "exponential"), id="id", time="t")


@cache
def fitted(formula):
    return joint_model(formula).fit(*cohort(formula), method="ml")


def brute_force(formula, estimates, visits, subject):
    """The marker's density in closed form, times the event's averaged over the effects given the marker."""
    p, names, log_y = estimates["y"], effect_names(formula), np.log(visits["y"].to_numpy())
    t, prior = visits["t"].to_numpy(), np.diag([p[f"sd({name})"] ** 2 for name in names])
    z, residual = np.vander(t, len(names), increasing=True), log_y - Path(p, subject.x, [0, 0, 0]).value(t)
    marginal = z @ prior @ z.T + p["sigma"] ** 2 * np.eye(len(t))
    gain = np.linalg.solve(marginal, z @ prior).T
    nodes, weights = (np.array(list(product(a, repeat=len(names)))) for a in special.roots_hermitenorm(15))
    b = gain @ residual + nodes @ np.linalg.cholesky(prior - gain @ z @ prior).T
    path = Path(p, subject.x, [*b.T[:, :, None], 0])

    def log_hazard(t):
        functions = {row: function for row, (_, function) in TERMS[formula].items()} | MAIN_EFFECTS.get(formula, {})
        terms = (estimates["event", row] * function(path, t) for row, function in functions.items())
        return estimates["event", "Intercept"] + sum(terms) + 0 * t

    edges, (points, shares) = np.minimum(np.arange(END + 1), subject.stop), special.roots_sh_legendre(6)
    times, widths = edges[:-1, None] + np.outer(np.diff(edges), points), np.outer(np.diff(edges), shares)
    event = subject.event * log_hazard(np.array([subject.stop]))[:, 0]
    event = event - np.exp(log_hazard(times.ravel())) @ widths.ravel()
    averaged = np.log(np.average(np.exp(event), weights=weights.prod(axis=1)))
    return stats.multivariate_normal(cov=marginal).logpdf(residual) - log_y.sum() + averaged


@pytest.mark.parametrize("formula", TERMS)
def test_recovery_in_an_event(formula):
    truth = {("event", row): value for row, (value, _) in TERMS[formula].items()} | {("event", "Intercept"): -2.5}
    assert_recovered(fitted(formula), truth | {("y", term): value for term, value in MARKER.items()})


@pytest.mark.parametrize("formula", TERMS)
def test_likelihood_agrees_with_brute_force(formula):
    fit, (visits, subjects) = fitted(formula), cohort(formula)
    estimates = fit.summary()["estimate"].sort_index()
    expected = [brute_force(formula, estimates, visits[visits["id"] == s.id], s) for s in subjects[:20].itertuples()]
    assert_allclose(fit.criteria(by="subject")["log_likelihood"][:20], expected, atol=0.005)


@pytest.mark.parametrize(
    "formula",
    [
        "mean(y)",
        "area(y, window=2)",
        "average(y)",
        "deviation(y, 't')",
        "value(y, lag=2)",
        "poly(value(y), 2)",
        "value(y) * slope(y)",
        "log1p(mean(y))",
    ],
)
def test_recovery_in_another_marker(formula):
    rng, path, t, visits = simulate_marker(formula, 300)
    w = rng.normal(2 - 0.3 * t + rng.normal(0, 0.5, (len(t), 1)) + true_effect(formula, path, t), 0.4)
    outcomes = marker(formula), Longitudinal(f"w ~ t + {formula} + (1 | id)")
    model = jm.Model(*outcomes, id="id", time="t", errors="independent")
    truth = {row: value for row, (value, _) in TERMS[formula].items()} | {"Intercept": 2, "t": -0.3, "sigma": 0.4}
    assert_recovered(model.fit(visits.assign(w=w.ravel()), method="ml"), {("w", k): x for k, x in truth.items()})


@pytest.mark.parametrize(
    ("options", "draw", "mean", "coefficient"),
    [
        ({"family": "binomial", "trials": 9, "link": "probit"}, lambda r, m: r.binomial(9, m / 9), None, 0.3),
        ({"family": "binomial", "trials": "n"}, lambda r, m: r.binomial(9, m), special.expit, 3.0),
        (
            {"family": "beta", "bounds": (10, 50)},
            lambda r, m: 10 + 40 * r.beta(m - 10, 50 - m),
            lambda eta: 10 + 40 * special.expit(eta),
            0.08,
        ),
        (
            {"family": "zipoisson"},
            lambda r, m: r.poisson(2 * m) * r.integers(0, 2, m.shape),
            lambda eta: np.exp(eta) / 2,
            0.9,
        ),
    ],
)
def test_mean_is_in_the_units_of_each_family(options, draw, mean, coefficient):
    rng, n, mean = np.random.default_rng(2), 800, mean or (lambda eta: 9 * special.ndtr(eta))
    t, b = visit_times(rng, n), rng.normal(0, 0.8, (n, 1))
    time = event_times(rng, lambda s: 0.15 * np.exp(coefficient * (mean(0.5 + b - 0.1 * s) - mean(0.5))))
    visits = long_table(t, y=draw(rng, mean(0.5 + b - 0.1 * t))).assign(n=9)
    outcomes = Longitudinal("y ~ t + (1 | id)", **options), Event("Surv(stop, event) ~ mean(y)", "exponential")
    fit = jm.Model(*outcomes, id="id", time="t").fit(*followed_up(visits, time), method="ml")
    intercept = np.log(0.15) - coefficient * mean(0.5)
    assert_recovered(fit, {("event", "mean(y)"): coefficient, ("event", "Intercept"): intercept})
    assert fit.hazard_ratios()["per"].item() == "1 unit of mean y" + " / n" * (options.get("trials") == "n")


def test_hazard_curve_of_a_polynomial():
    fit, x = fitted("poly(value(y), 2)"), np.array([-1.0, 0.5, 3.0])
    curve, rows = fit.hazard_curve(values=x, reference=0.5, level=0.9), list(TERMS["poly(value(y), 2)"])
    for k in (0, 2):
        weights = {("event", row): x[k] ** power - 0.5**power for power, row in enumerate(rows, 1)}
        expected = np.exp(fit.contrast(weights, level=0.9)[["estimate", "lower", "upper"]].iloc[0])
        assert_allclose(curve[expected.index].iloc[k], expected, rtol=1e-5)
    assert_allclose(curve.loc[1, ["estimate", "lower", "upper", "sd"]].astype(float), [1, 1, 1, 0], atol=1e-12)
    default = fit.hazard_curve()
    assert default["value"].min() < default["reference"][0] < default["value"].max()
    assert fit.hazard_ratios().empty


@pytest.mark.parametrize(
    ("formula", "arguments", "cause"),
    [
        ("area(y)", {}, "no non-linear association"),
        ("mean(y)", {"term": "mean(z)"}, r"mean\(y\)"),
        ("mean(y)", {"reference": "low"}, "reference must be a number"),
        ("mean(y)", {"values": [1, np.nan]}, "values"),
    ],
)
def test_hazard_curve_refusals(formula, arguments, cause):
    with pytest.raises((jm.ModelError, jm.DataError), match=cause):
        fitted(formula).hazard_curve(**arguments)


@pytest.mark.parametrize(
    ("term", "factor"),
    [
        ("area(y, window={two}, lag={one})", 1 / (1000 * 365)),
        ("average(y)", 1 / 1000),
        ("acceleration(y)", 365**2 / 1000),
        ("deviation(y, 't')", 1 / 1000),
        ("baseline(y, scale='response')", 1 / 1000),
        ("poly(value(y), 3)", 1000.0 ** -np.arange(1, 4)),
        ("s(average(y))", 1 / 1000),
    ],
)
def test_units_do_not_change_answers(term, factor):
    (visits, subjects), found = cohort("acceleration(y)", 150), []
    for per_year, per_gram in [(1, 1), (365, 1000)]:
        model = jm.Model(
            Longitudinal(f"y ~ t + I(t^2) + (1 + t{' + I(t^2)' * ('acceleration' in term)} || id)"),
            Event("Surv(stop, event) ~ " + term.format(one=per_year, two=2 * per_year), "exponential"),
            id="id",
            time="t",
        )
        scaled = visits.assign(t=per_year * visits["t"], y=per_gram * np.log(visits["y"]))
        fit = model.fit(scaled, subjects.assign(stop=per_year * subjects["stop"]), method="ml")
        found.append(fit.summary().query("kind == 'association'")[["estimate", "sd"]].to_numpy().T)
    assert_allclose(found[1], found[0] * factor, rtol=1e-3)


LINE, LEVEL = "y ~ t + (1 + t | id)", "y ~ t + (1 | id)"


@pytest.mark.parametrize(
    ("source", "options", "terms", "cause"),
    [
        (LINE, {}, "acceleration(y)", "cannot be identified: no random effect"),
        ("y ~ poly(t, 2) + (1 + t | id)", {}, "acceleration(y)", "cannot be identified: no random effect"),
        ("y ~ x * poly(t, 2) + (1 + t | id)", {}, "x + acceleration(y)", "cannot be identified"),
        ("y ~ t + (1 + ns(t, 1) | id)", {}, "acceleration(y)", "cannot be identified"),
        ("y ~ t + (1 + bs(t, degree=1) | id)", {}, "acceleration(y)", "cannot be identified"),
        (LINE, {}, "s(acceleration(y))", "cannot be identified"),
        (LEVEL, {}, "poly(slope(y), 2)", "cannot be identified"),
        (LEVEL, {}, "s(slope(y))", "cannot be identified"),
        (LEVEL, {}, "value(y) + average(y)", "cannot be told apart from value"),
        (LEVEL, {}, "value(y) + value(y, lag=1)", "cannot be told apart from value"),
        (LINE, {}, "value(y) + deviation(y)", "cannot be told apart from value"),
        (LINE, {}, "value(y) + mean(y)", "cannot be told apart from value"),
        (LINE, {}, "value(y) + s(value(y))", "cannot be told apart from value"),
        (LINE, {}, "value(y) + poly(value(y), 2)", "cannot be told apart from value"),
        (LINE, {}, "baseline(y) + intercept(y)", "cannot be told apart from baseline"),
        (LINE, {}, "value(y) + baseline(y) + average(y)", "cannot be told apart"),
        (LINE, {}, "area(y) + area(y, window=99)", "cannot be told apart from area"),
        (LINE, {}, "area(y, lag=99)", "always zero"),
        ("y ~ t + (0 + t | id)", {}, "intercept(y)", "cannot be identified"),
        ("y ~ t + (0 + t | id)", {}, "baseline(y)", "cannot be identified"),
        ("y ~ t", {"family": "lognormal"}, "mean(y)", "cannot be identified"),
        ("y ~ t", {}, "deviation(y)", "needs random effects"),
        ("y ~ 0 + t + (1 | id)", {}, "intercept(y)", "has no intercept"),
        (LINE, {}, "deviation(y, 'time')", "no random effect 'time'"),
        (LINE, {"family": "ordinal"}, "mean(y)", "has no mean"),
        (LINE, {"family": "categorical"}, "value(y)", "several predictors"),
        (LINE, {}, "area(y, window=0)", "window must be a number above zero"),
        (LINE, {}, "value(y, lag=-1)", "lag must be a number"),
        (LINE, {}, "value(y, window=1)", "window"),
        (LINE, {}, "baseline(y, scale='respons')", "response"),
        (LINE, {}, "poly(value(y), 9)", "degree from 2 to 5"),
        (LINE, {}, "s(x)", "must wrap one association"),
        (LINE, {}, "area(y, half_life=0)", "half_life must be a number above zero"),
        (LINE, {}, "I(value(y) > 2)", "cannot be compared"),
        (LINE, {}, "ns(value(y), 2)", r"ns\(\) cannot be applied"),
        (LINE, {}, "log(slope(y))", "can fall below zero"),
        (LINE, {}, "I(value(y) / slope(y))", "can fall below zero"),
        (LINE, {}, "pmax(value(y) - 1000, 0)", "it is constant"),
        (LEVEL, {}, "abs(slope(y))", "it is constant"),
        (LINE, {}, "value(y) + slope(y) + I(value(y) - slope(y))", "sum of other terms"),
        (LINE, {}, "poly(value(y), 2) + I(value(y)^2)", "sum of other terms"),
        (LINE, {}, "abs(ranef(y))", "is several random effects"),
        (LINE, {}, "pmax(0, " * 9 + "value(y)" + ")" * 9, "at most 64 functions"),
    ],
)
def test_refusals_name_the_cause(source, options, terms, cause):
    with pytest.raises(jm.ModelError, match=cause):
        model = jm.Model(Longitudinal(source, **options), Event(f"Surv(stop, event) ~ {terms}"), id="id", time="t")
        model.fit(*cohort("area(y)"), method="ml")


def test_an_offset_fixes_an_association():
    free, data = fitted("value(y, lag=2)"), cohort("value(y, lag=2)")
    estimate = free.summary().loc[("event", "value(y, lag=2)"), "estimate"]
    fixed = joint_model(f"offset({estimate:.6f} * value(y, lag=2))").fit(*data, method="ml")
    assert fixed.log_likelihood == pytest.approx(free.log_likelihood, abs=0.01)
    assert "association" not in set(fixed.summary()["kind"])


def test_a_product_does_not_depend_on_the_marker_s_zero():
    """The default priors included."""
    (visits, subjects), found = cohort("value(y) * slope(y)"), []
    outcomes = Longitudinal(LINE), Event("Surv(stop, event) ~ value(y) * slope(y)")
    for shift in (0, 500):
        shifted = visits.assign(y=np.log(visits["y"]) + shift)
        fit = jm.Model(*outcomes, id="id", time="t").fit(shifted, subjects, method="laplace")
        product = fit.summary().loc[("event", "value(y):slope(y)"), ["estimate", "sd"]].tolist()
        found.append([*product, *fit.hazard_ratios()["estimate"]])
    assert_allclose(found[1], found[0], rtol=0.02)


def test_a_cycle_is_refused():
    formulas = "a ~ area(b) + (1 | id)", "b ~ s(value(c)) + (1 | id)", "c ~ mean(a, lag=1) + (1 | id)"
    with pytest.raises(jm.ModelError, match=r"cycle: . -> . -> . -> ."):
        jm.Model(*map(Longitudinal, formulas), id="id", time="t")


def trial(log_hazard, rate, sds, n):
    """The two-arm trial of the INLAjoint authors' chapter. `log_hazard` takes the value and the random intercept."""
    rng = np.random.default_rng(1)
    t, trt, z = np.tile(np.arange(6.0), (n, 1)), rng.integers(0, 2, (n, 1)), rng.normal(size=(2, n, 1))
    b0, b1 = sds[0] * z[0], sds[1] * (0.6 * z[0] + 0.8 * z[1])

    def value(t):
        return 1 + trt + b0 + (0.5 * trt - 1 + b1) * t

    time = event_times(rng, lambda s: rate * np.exp(log_hazard(value(s), b0) + 0 * s))
    return followed_up(long_table(t, y=rng.normal(value(t), 0.5)), time, 5, trt=trt[:, 0])


def trial_fit(random, term, data, method):
    outcomes = Longitudinal(f"y ~ t * trt + ({random} | id)"), Event(f"Surv(stop, event) ~ {term}", "exponential")
    return jm.Model(*outcomes, id="id", time="t").fit(*data, method=method)


def assert_curve(fit, x, truth, largest_error):
    curve = fit.hazard_curve(values=x, reference=0, level=0.99)
    assert ((curve["lower"] < np.exp(truth)) & (np.exp(truth) < curve["upper"])).all()
    assert_allclose(np.log(curve["estimate"]), truth, atol=largest_error)


def test_u_shape_is_missed_by_a_line_and_found_by_curves():
    data, x = trial(lambda value, _: value**2 / 30, 0.2, (1.0, 0.7), 1500), np.array([-6.0, -3.0, 3.0, 6.0])
    terms = {"linear": "value(y)", "quadratic": "poly(value(y), 2)", "spline": "s(value(y))"}
    fits = {name: trial_fit("1 + t", term, data, "ml") for name, term in terms.items()}
    # The true log ratio is 1.2 at both ends; a line cannot rise toward both.
    assert abs(6 * fits["linear"].summary().loc[("event", "value(y)"), "estimate"]) < 0.6
    assert_recovered(fits["quadratic"], {("event", "poly(value(y), 2)[2]"): 1 / 30})
    for name in ("quadratic", "spline"):
        assert_curve(fits[name], x, x**2 / 30, 0.45)
    aic = jm.compare(fits)["aic"]
    assert aic["linear"] > max(aic["quadratic"], aic["spline"]) + 10


def test_spline_follows_x_log_x_squared_plus_one():
    def effect(x):
        return x * np.log(x**2 + 1)

    data, x = trial(lambda _, b0: effect(b0), 0.1, (0.5, 0.0), 20_000), np.array([-1.2, -0.8, -0.4, 0.4, 0.8, 1.2])
    linear, spline = (trial_fit("1", term, data, "ml") for term in ("ranef(y)", "s(ranef(y))"))
    assert_curve(spline, x, effect(x), 0.3)
    line = linear.summary().loc[("event", "ranef(y)[Intercept]"), "estimate"] * x
    found = np.log(spline.hazard_curve(values=x, reference=0)["estimate"])
    assert np.linalg.norm(found - effect(x)) < np.linalg.norm(line - effect(x)) / 1.5


def test_spline_shrinks_to_a_line_when_the_effect_is_one():
    data, x = trial(lambda value, _: 0.5 * value, 0.1, (1.0, 0.7), 500), np.array([-1.0, 1.0, 3.0])
    linear, spline = (trial_fit("1 + t", term, data, "ml") for term in ("value(y)", "s(value(y))"))
    assert_curve(spline, x, 0.5 * x, 0.3)
    assert spline.criteria()["df"].item() < linear.criteria()["df"].item() + 1.5


def test_hazard_curve_has_a_curve_for_each_interaction():
    event = jm.Event("Surv(years, status == 'dead') ~ poly(value(bili), 2) * drug", baseline="weibull")
    model = jm.Model(jm.Longitudinal("log(bili) ~ year + (1 + year | id)"), event, id="id", time="year")
    fit = model.fit(*jm.datasets.pbc(), method="ml")
    estimates, curves = fit.summary().loc["event", "estimate"], fit.hazard_curve(values=[2.0], reference=1.0)
    for suffix, ratio in zip(("", ":drug[placebo]"), curves["estimate"], strict=True):
        linear, square = (estimates[f"poly(value(bili), 2)[{power}]{suffix}"] for power in (1, 2))
        assert np.log(ratio) == pytest.approx(linear + 3 * square)


@pytest.mark.parametrize("family", ["gamma", "lognormal"])
def test_a_hazard_that_follows_a_skewed_mean_does_not_overflow(family):
    """Its log is an exponential of the random effects, so it is immense at far nodes."""
    marker = jm.Longitudinal("bili ~ year + (1 + year | id)", family=family)
    model = jm.Model(marker, jm.Event("Surv(years, status == 'dead') ~ age + mean(bili)"), id="id", time="year")
    found = model.fit(*jm.datasets.pbc()).summary()
    exact = model.fit(*jm.datasets.pbc(), method="mcmc", chains=2, draws=300).summary()
    assert ((found["estimate"] - exact["estimate"]).abs() < 0.25 * exact["sd"]).all()


def test_a_score_a_rounding_error_inside_its_bound_leaves_room_to_censor():
    visits = jm.datasets.pbc()[0].assign(score=lambda table: table["albumin"].clip(upper=4.5) / 4.5)
    visits.loc[0, "score"] = np.nextafter(1, 0)
    model = jm.Model(jm.Longitudinal("score ~ year + (1 | id)", family="beta"), id="id", time="year")
    assert model.fit(visits, method="ml").converged


def test_a_zero_under_a_gamma_model_is_named_by_its_row():
    visits = jm.datasets.pbc()[0]
    visits.loc[7, "ast"] = 0
    with pytest.raises(jm.DataError, match=r"ast is 0, for id 2 \(row 7 of visits\)"):
        jm.Model(jm.Longitudinal("ast ~ year", family="gamma"), id="id", time="year").fit(visits)
