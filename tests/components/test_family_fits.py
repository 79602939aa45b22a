"""Families, links, detection limits and offsets, against SciPy and simulated truth."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from internals import Problem
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support.derivatives import differences
from support.recovery import assert_recovered

import jointmodels as jm

CDFS = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda x: -np.expm1(-np.exp(x))}
CUTS = {"cut(0|1)": -1.2, "cut(1|2)": 0.6, "cut(2|3)": 1.4}


def model_of(formula, **options):
    return jm.Model(jm.Longitudinal(formula, **options), id="id", time="t")


class Inflated(NamedTuple):
    counts: object
    zero: float

    def logpmf(self, y):
        return np.log(self.zero * (y == 0) + (1 - self.zero) * self.counts.pmf(y))

    def mean(self):
        return (1 - self.zero) * self.counts.mean()

    def rvs(self, random_state):
        y = self.counts.rvs(random_state=random_state)
        return y * (random_state.random(y.shape) > self.zero)


class Levels(NamedTuple):
    chances: np.ndarray  # levels, from 0, along the first axis

    def logpmf(self, y):
        with np.errstate(divide="ignore"):  # far out on a grid of random effects
            return np.log(sum(chance * (y == k) for k, chance in enumerate(self.chances)))

    def mean(self):
        return sum(rank * chance for rank, chance in enumerate(self.chances, 1))

    def rvs(self, random_state):
        return (random_state.random(self.chances.shape[1:]) > self.chances.cumsum(axis=0)).sum(axis=0)


class Case(NamedTuple):
    options: dict
    law: Callable  # of the predictor, the parameters and the trials
    truth: dict
    offset: bool = False

    def model(self, random=""):
        return model_of("y ~ t" + " + offset(o)" * self.offset + random, **self.options)

    def at(self, p, rows, b=0.0):
        eta = p.get("Intercept", 0.0) + p["t"] * rows["t"] + self.offset * rows["o"] + b
        return self.law(eta, p, rows["n"])

    def log_density(self, p, rows, b=0.0):
        law, y = self.at(p, rows, b), rows["y"]
        if hasattr(getattr(law, "dist", law), "logpmf"):
            return law.logpmf(y)
        low, high = self.options.get("limits", (None, None))
        value = law.logpdf(y)
        value = value if low is None else np.where(y <= low, law.logcdf(low), value)
        return value if high is None else np.where(y >= high, law.logsf(high), value)


def negbinomial(eta, p, n):
    return stats.nbinom(p["size"], p["size"] / (p["size"] + np.exp(eta)))


def with_link(link):
    cdf, options = CDFS[link], {"link": link, "trials": "n"}

    def shapes(eta, p):
        return cdf(eta) * p["precision"], (1 - cdf(eta)) * p["precision"] + 1e-300

    def ordinal(eta, p, n):
        return Levels(np.diff([0 * eta, *(cdf(p[cut] - eta) for cut in CUTS), 0 * eta + 1], axis=0))

    low = {"Intercept": -1.0}
    return {
        f"binomial {link}": Case({"family": "binomial", **options}, lambda eta, p, n: stats.binom(n, cdf(eta)), low),
        f"betabinomial {link}": Case(
            {"family": "betabinomial", **options},
            lambda eta, p, n: stats.betabinom(n, *shapes(eta, p)),
            low | {"precision": 6.0},
        ),
        f"ordinal {link}": Case({"family": "ordinal", "link": link}, ordinal, CUTS),
    }


CONTINUOUS = {
    "gaussian": (lambda eta, p, n: stats.norm(eta, p["sigma"]), {"sigma": 0.6}, (0.7, 2.3)),
    "lognormal": (lambda eta, p, n: stats.lognorm(p["sigma"], scale=np.exp(eta)), {"sigma": 0.6}, (2.0, 10.0)),
    "student": (lambda eta, p, n: stats.t(p["df"], eta, p["sigma"]), {"sigma": 0.4, "df": 3.0}, (0.2, 2.8)),
    "gamma": (lambda eta, p, n: stats.gamma(p["shape"], scale=np.exp(eta) / p["shape"]), {"shape": 3.0}, (2.0, 10.0)),
}
ONE = {"Intercept": 1.0}
CASES = {
    "student": Case({"family": "student"}, CONTINUOUS["student"][0], ONE | CONTINUOUS["student"][1]),
    **with_link("logit"),
    **with_link("probit"),
    **with_link("cloglog"),
    "binomial of 7": Case(
        {"family": "binomial", "trials": 7}, lambda eta, p, n: stats.binom(7, special.expit(eta)), ONE
    ),
    "beta probit": Case(
        {"family": "beta", "link": "probit"},
        lambda eta, p, n: stats.beta(special.ndtr(eta) * p["precision"], special.ndtr(-eta) * p["precision"]),
        {"Intercept": -0.5, "precision": 60.0},
    ),
    "negbinomial": Case({"family": "negbinomial"}, negbinomial, ONE | {"size": 2.5}),
    "zipoisson": Case(
        {"family": "zipoisson"}, lambda eta, p, n: Inflated(stats.poisson(np.exp(eta)), p["zero"]), ONE | {"zero": 0.25}
    ),
    "zinegbinomial": Case(
        {"family": "zinegbinomial"},
        lambda eta, p, n: Inflated(negbinomial(eta, p, n), p["zero"]),
        ONE | {"size": 2.5, "zero": 0.25},
    ),
    **{
        f"{family} {side}": Case({"family": family, "limits": limits}, law, ONE | truth)
        for family, (law, truth, (low, high)) in CONTINUOUS.items()
        for side, limits in {"below": (low, None), "above": (None, high), "both": (low, high)}.items()
    },
}
CASES |= {
    f"{name} with an offset": CASES[name]._replace(offset=True)
    for name in ("negbinomial", "binomial cloglog", "ordinal logit", "gaussian both")
}


def simulate(case, n, each, sd):
    """Columns as arrays with a row for each subject."""
    rng, shape = np.random.default_rng(1), (n, each)
    rows = {"t": rng.uniform(0, 4, shape), "o": rng.normal(0, 0.4, shape), "n": rng.integers(1, 12, shape)}
    rows["y"] = case.at(case.truth | {"t": 0.25}, rows, rng.normal(0, sd, (n, 1))).rvs(random_state=rng)
    return rows


def table(rows):
    ids = np.indices(rows["y"].shape)[0]
    return pd.DataFrame({name: values.ravel() for name, values in (rows | {"id": ids}).items()})


def assert_density(problem, log_density, shift=0.0):
    def expected(thetas):
        return np.array([log_density(p).ravel() for p in problem.parameters(thetas)["y"].to_dict("records")])

    values, scores = problem.by_subject(problem.theta + shift)
    assert_allclose(values, expected(problem.theta + shift)[0], rtol=1e-8, atol=1e-9)
    assert_allclose(scores, differences(expected, problem.theta + shift, 1e-3).T, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_density_and_its_derivatives_agree_with_scipy(name):
    case, rows = CASES[name], simulate(CASES[name], 61, 1, 0.5)
    problem = Problem(case.model(), table(rows))
    for shift in (-0.3, 0.2):
        assert_density(problem, lambda p: case.log_density(p, rows), shift)


@pytest.mark.parametrize("family", CONTINUOUS)
@pytest.mark.parametrize("beyond", [0, 1])
def test_limits_with_hardly_any_value_beyond(family, beyond):
    case = CASES[f"{family} both"]
    rows = simulate(case, 30, 1, 0.5)
    y = np.sort(rows["y"].ravel())
    # A value exactly at a limit is censored.
    limits = (y[0], y[-1]) if beyond else (y[0] - 0.01, y[-1] + 0.01)
    case = case._replace(options={"family": family, "limits": limits})
    assert_density(Problem(case.model(), table(rows)), lambda p: case.log_density(p, rows))


@pytest.mark.parametrize("family", CONTINUOUS)
def test_far_tails(family):
    """The offset puts the predictor far from the limit. SciPy's tails underflow, so its density is integrated."""
    case = CASES[f"{family} both"]._replace(offset=True)
    (low, high), rows = case.options["limits"], simulate(case, 4000, 1, 0.1)
    far = 6.0 if family == "gamma" else 40.0
    rows["y"][:4, 0], rows["o"][:4, 0] = [low, high, low, high], [far, -far, -far, far]
    problem = Problem(case.model(), table(rows))
    p = problem.parameters(problem.theta)["y"].iloc[0]
    values, scores = problem.by_subject(problem.theta)
    for row, limit, end in [(0, low, 0 if family in ("gamma", "lognormal") else -np.inf), (1, high, np.inf)]:
        law = case.at(p, {name: column[row, 0] for name, column in rows.items()})
        peak = law.logpdf(limit)
        mass = integrate.quad(lambda y, law=law, peak=peak: np.exp(law.logpdf(y) - peak), limit, end)[0]
        assert values[row] < -5
        assert values[row] == pytest.approx(peak + np.log(abs(mass)), rel=1e-7)
    assert ((values[2:4] <= 0) & (values[2:4] > -0.01)).all()
    expected = differences(lambda thetas: np.array([problem.by_subject(x)[0][:4] for x in thetas]), problem.theta)
    assert_allclose(scores[:4], expected.T, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith(("below", "above"))])
def test_recovery_likelihood_and_fitted_values(name):
    case, rows = CASES[name], simulate(CASES[name], 300, 6, 0.5)
    fit = case.model(" + (1 | id)").fit(table(rows), method="ml")
    truth = case.truth | {"t": 0.25, "sd(Intercept)": 0.5}
    assert_recovered(fit, {("y", term): value for term, value in truth.items()})

    p, some = fit.summary().loc["y", "estimate"], {name: values[:20] for name, values in rows.items()}
    b = np.linspace(-5, 5, 101)[:, None, None] * p["sd(Intercept)"]
    joint = case.log_density(p, some, b).sum(axis=2, keepdims=True) + stats.norm.logpdf(b, 0, p["sd(Intercept)"])
    by_subject = special.logsumexp(joint, axis=0) + np.log(b[1] - b[0])
    assert_allclose(fit.criteria(by="subject")["log_likelihood"][:20], by_subject.ravel(), atol=0.01)
    assert fit.criteria().loc["overall", "aic"] == pytest.approx(-2 * fit.log_likelihood + 2 * len(truth))

    means = (special.softmax(joint, axis=0) * case.at(p, some, b).mean()).sum(axis=0)
    expected = table(some | {"mean": means}).sort_values(["id", "t"])
    assert_allclose(fit.fitted().sort_values(["id", "time"])["estimate"][: means.size], expected["mean"], 0.01, 0.002)


@pytest.mark.parametrize("name", ["gamma both", "betabinomial probit", "zinegbinomial", "ordinal logit"])
def test_waic_of_each_observation(name):
    case, rows = CASES[name], simulate(CASES[name], 400, 1, 0.3)
    fit = case.model().fit(table(rows), method="laplace")
    values = np.array([case.log_density(p, rows).ravel() for p in fit.draws(300)["y"].to_dict("records")])
    expected = -2 * (np.log(np.exp(values).mean(axis=0)) - values.var(axis=0))
    assert_allclose(fit.criteria(by="observation")["waic"], expected, rtol=0.02, atol=0.02)


def categorical_law(p, t, effects=(0.0, 0.0)):
    etas = [p[f"y[{k}]"] + p[f"y[{k}]:t"] * t + b for k, b in zip("bc", effects, strict=True)]
    return Levels(special.softmax([0 * etas[0], *etas], axis=0))


def simulate_categories(n, each, sds):
    rng, truth = np.random.default_rng(2), {"y[b]": 0.8, "y[c]": -1.0, "y[b]:t": -0.4, "y[c]:t": 0.5}
    t = rng.uniform(0, 4, (n, each))
    level = categorical_law(truth, t, [rng.normal(0, sd, (n, 1)) for sd in sds]).rvs(rng)
    return truth, t, level, table({"t": t, "y": np.array(list("abc"))[level]})


def test_categorical_density_and_fitted_chances():
    _, t, level, visits = simulate_categories(61, 1, (0, 0))
    model = model_of("y ~ t", family="categorical")
    assert_density(Problem(model, visits), lambda p: categorical_law(p, t).logpmf(level))
    fit = model.fit(visits, method="ml")
    chances = np.exp(categorical_law(fit.summary().loc["y", "estimate"], t).logpmf(level))
    assert_allclose(fit.fitted()["estimate"], chances.ravel(), rtol=1e-9)
    assert list(fit.fitted()["observed"]) == list(visits["y"])


def test_categorical_recovery():
    truth, _, _, visits = simulate_categories(400, 8, (0.9, 1.4))
    fit = model_of("y ~ t + (1 | id)", family="categorical").fit(visits, method="ml")
    assert_recovered(fit, {("y", term): x for term, x in (truth | {"sd(y[b])": 0.9, "sd(y[c])": 1.4}).items()})


@pytest.mark.parametrize(
    ("y", "family", "log_likelihood", "tolerance", "with_errors", "others"),
    [
        (  # from glmmTMB, whose likelihood is a Laplace approximation
            *("platelet", "negbinomial", -10417.2, 0.5),
            {"Intercept": (5.4770, 0.0228), "year": (-0.04336, 0.00214)},
            {"sd(Intercept)": 0.3741, "size": 19.71},
        ),
        (  # from ordinal, with 25 nodes
            *("stage", "ordinal", -1458.96, 0.1),
            {"year": (0.5789, 0.0303)},
            {"cut(1|2)": -6.113, "cut(2|3)": -2.755, "cut(3|4)": 1.049, "sd(Intercept)": 3.930},
        ),
    ],
)
def test_pbc_agrees_with_r(y, family, log_likelihood, tolerance, with_errors, others):
    model = jm.Model(jm.Longitudinal(f"{y} ~ year + (1 | id)", family=family), id="id", time="year")
    fit = model.fit(jm.datasets.pbc()[0], method="ml")
    found = fit.summary().loc[y]
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=tolerance)
    for term, value in (others | {term: pair[0] for term, pair in with_errors.items()}).items():
        assert found.loc[term, "estimate"] == pytest.approx(value, abs=0.1 * found.loc[term, "sd"]), term
    for term, (_, error) in with_errors.items():
        assert found.loc[term, "sd"] == pytest.approx(error, rel=0.05), term


def test_ordinal_labels_follow_their_stated_order():
    visits, labels = table(simulate(CASES["ordinal logit"], 100, 1, 0)), ["none", "mild", "bad", "awful"]
    ordered = pd.Categorical.from_codes(visits["y"], labels, ordered=True)
    expected = model_of("y ~ t", family="ordinal").fit(visits, method="ml").summary()["estimate"]
    for y, levels in [(ordered, None), (ordered.astype(str), labels), (ordered.astype(str), ["unseen", *labels])]:
        found = model_of("y ~ t", family="ordinal", levels=levels).fit(visits.assign(y=y), method="ml").summary()
        assert_allclose(found["estimate"], expected, rtol=1e-9)
        assert ("y", "cut(none|mild)") in found.index


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ t", {"family": "betabinomial"}, "needs trials="),
        ("y ~ t", {"family": "poisson", "trials": 3}, "trials= is for"),
        ("y ~ t", {"family": "binomial", "trials": 0}, "whole number above zero"),
        ("y ~ t", {"family": "binomial", "trials": 2.5}, "whole number above zero"),
        ("y ~ t", {"family": "binomial", "trials": "y"}, "its own number of trials"),
        ("y ~ t", {"family": "negbinomial", "link": "probit"}, "takes the 'log' link"),
        ("y ~ t", {"family": "poisson", "limits": (1, 5)}, "limits= is for"),
        ("y ~ t", {"limits": (5, 1)}, r"limits must be \(low, high\)"),
        ("y ~ t", {"limits": (np.nan, 1)}, r"limits must be \(low, high\)"),
        ("y ~ t", {"family": "gamma", "limits": (None, 0)}, "upper limit must be above zero"),
        ("y ~ t", {"levels": [1, 2]}, "levels= is for"),
        ("y ~ t", {"family": "ordinal", "levels": ["a", "a"]}, "different labels"),
        ("y ~ t", {"family": "ordinal", "levels": [1, "1", 2]}, "different labels"),
        ("y ~ t - 1", {"family": "ordinal"}, "cuts stand for its intercept"),
        ("y ~ offset(t)", {"family": "categorical"}, "no offset"),
    ],
)
def test_bad_specifications(formula, options, cause):
    with pytest.raises(jm.ModelError, match=cause):
        model_of(formula, **options).fit(pd.DataFrame({"id": range(9), "t": range(9), "y": [1, 2, 3] * 3}))


@pytest.mark.parametrize(
    ("y", "n", "options", "cause"),
    [
        ([0, 1, 4], [3, 3, 3], {"family": "binomial", "trials": "n"}, "from 0 to the trials"),
        ([0, 1, 2], [3, 2.5, 3], {"family": "binomial", "trials": "n"}, "must be whole numbers"),
        ([0, 1, 2], [3, np.nan, 3], {"family": "binomial", "trials": "n"}, "missing"),
        ([0, 1, 2], [3, 3, 3], {"family": "binomial", "trials": "m"}, "'m'"),
        ([1, 2, 3], [1, 2, 3], {"family": "binomial", "trials": "n"}, "every trial"),
        ([0, 1, 1], [1, 1, 1], {"family": "betabinomial", "trials": "n"}, "single trials"),
        ([0, 1.5, 2], None, {"family": "negbinomial"}, "whole number"),
        ([0, -1, 2], None, {"family": "zipoisson"}, "whole number"),
        ([1, 2, 3], None, {"family": "zinegbinomial"}, "never zero.*'negbinomial'"),
        (["low", "mid", "high"], None, {"family": "ordinal"}, "order of .* is not known"),
        (["low", "mid", "high"], None, {"family": "ordinal", "levels": ["low", "high"]}, "'mid'.*levels= lacks"),
        (["a", "b", "b"], None, {"family": "categorical"}, "only two levels"),
        (["a", "b", "B"], None, {"family": "categorical"}, "differ only in case"),
        (["a", "a", "a"], None, {"family": "categorical"}, "constant"),
        ([2, 2, 2], None, {"family": "ordinal"}, "constant"),
        ([0, 1, 9], None, {"limits": (1, 5)}, "every value"),
    ],
)
def test_bad_data(y, n, options, cause):
    visits = pd.DataFrame({"id": np.arange(12) // 2, "t": np.arange(12) % 2, "y": y * 4, "n": (n or y) * 4})
    with pytest.raises(jm.DataError, match=cause):
        model_of("y ~ t", **options).fit(visits, method="ml")


def test_constant_successes_in_varying_trials_are_data():
    visits = pd.DataFrame({"id": range(12), "t": 0, "y": 1, "n": [2, 3, 7] * 4})
    fit = model_of("y ~ 1", family="binomial", trials="n").fit(visits, method="ml")
    assert fit.summary().loc[("y", "Intercept"), "estimate"] == pytest.approx(special.logit(0.25), abs=1e-3)
