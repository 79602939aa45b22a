"""Errors that are correlated at a visit, against SciPy and cohorts simulated without the library."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from internals import JointDensity, Problem
from pandas.testing import assert_frame_equal
from scipy import integrate, special, stats

import jointmodels as jm

FAMILIES = {"a": "gamma", "b": "gaussian", "c": "gamma", "d": "lognormal"}
CORRELATIONS = np.array([[1, 0.6, -0.3, 0.2], [0.6, 1, 0.1, 0.4], [-0.3, 0.1, 1, 0.5], [0.2, 0.4, 0.5, 1]])
SCALES = {("a", "shape"): 3.0, ("b", "sigma"): 0.7, ("c", "shape"): 0.8, ("d", "sigma"): 0.5}


def pair(first, second):
    return "correlation", f"{first}:error, {second}:error"


def stated(correlations=CORRELATIONS, names="abcd"):
    return {pair(names[i], names[j]): correlations[i, j] for i, j in combinations(range(len(names)), 2)}


def cohort(n, visits=3, effect_sd=0.0, missing=0.0, correlations=CORRELATIONS, seed=0):
    """All intercepts are 0. `a` and `b` have random intercepts, and the log hazard is -2 + 0.8 times that of `a`."""
    rng, id = np.random.default_rng(seed), np.repeat(np.arange(n), visits)
    z, effects = rng.multivariate_normal(np.zeros(4), correlations, len(id)), rng.normal(0, effect_sd, (2, n))
    values = pd.DataFrame(
        {
            "a": np.exp(effects[0, id]) * stats.gamma.ppf(special.ndtr(z[:, 0]), 3.0) / 3.0,
            "b": effects[1, id] + 0.7 * z[:, 1],
            "c": stats.gamma.ppf(special.ndtr(z[:, 2]), 0.8) / 0.8,
            "d": np.exp(0.5 * z[:, 3]),
        }
    )
    values = values.mask(rng.random(values.shape) < missing)
    death = rng.exponential(np.exp(2 - 0.8 * effects[0]))
    subjects = pd.DataFrame({"id": np.arange(n), "end": np.minimum(death, 8), "dead": death < 8})
    return values.assign(id=id, t=0.0), subjects


def model(names="abcd", random="", *events, **options):
    markers = [jm.Longitudinal(f"{y} ~ 1{' + (1 | id)' * (y in random)}", family=FAMILIES[y]) for y in names]
    return jm.Model(*markers, *events, id="id", time="t", **options)


def error_rows(fit):
    return [key for key in fit.summary().index if key[1].endswith(":error")]


def assert_near(fit, truth):
    rows = fit.summary().loc[list(truth)]
    assert fit.converged and ((rows["estimate"] - list(truth.values())).abs() < 3.5 * rows["sd"]).all(), rows


@np.vectorize
def gamma_score(x, shape):
    """From the log of the nearer tail, which is summed or integrated here where SciPy's underflows."""
    if np.isnan(x):
        return np.nan
    side, tail = (1, special.gammainc(shape, x)) if x < shape else (-1, special.gammaincc(shape, x))
    if tail > 1e-300:
        return side * special.ndtri(tail)
    if side == 1:
        rest = x / shape * (1 + np.cumprod(x / (shape + np.arange(1, 5000))).sum())
    else:
        rest = integrate.quad(lambda t: np.exp((shape - 1) * np.log1p(t / x) - t), 0, np.inf, epsrel=1e-12)[0]
    return side * special.ndtri_exp(stats.gamma.logpdf(x, shape) + np.log(rest))


def densities_and_scores(values, visits, name):
    y, intercept = visits[name].to_numpy(), values[name, "Intercept"]
    if FAMILIES[name] == "gamma":
        shape = values[name, "shape"]
        scale = np.exp(intercept) / shape
        return stats.gamma.logpdf(y, shape, scale=scale), gamma_score(y / scale, shape)
    sigma = values[name, "sigma"]
    if FAMILIES[name] == "lognormal":
        return stats.lognorm.logpdf(y, sigma, scale=np.exp(intercept)), (np.log(y) - intercept) / sigma
    return stats.norm.logpdf(y, intercept, sigma), (y - intercept) / sigma


def visit_log_densities(values, visits, names):
    """Each outcome's own density, times the Gaussian copula of those present."""
    own, scores = np.stack([densities_and_scores(values, visits, name) for name in names], axis=2)
    matrix, totals = np.eye(len(names)), np.nansum(own, axis=1)
    for i, j in combinations(range(len(names)), 2):
        matrix[i, j] = matrix[j, i] = values[pair(names[i], names[j])]
    for row, z in enumerate(scores):
        if (seen := ~np.isnan(z)).any():
            joint = stats.multivariate_normal.logpdf(z[seen], cov=matrix[np.ix_(seen, seen)])
            totals[row] += joint - stats.norm.logpdf(z[seen]).sum()
    return totals


def assert_gradient(function, point, directions, tolerance=2e-6):
    slopes = [(function(point + 1e-5 * each)[0] - function(point - 1e-5 * each)[0]) / 2e-5 for each in directions]
    exact = directions @ np.ravel(function(point)[1])
    np.testing.assert_allclose(np.ravel(slopes), exact, rtol=tolerance, atol=tolerance * np.abs(exact).mean())


def assert_matches_scipy(problem, visits, shape):
    """A gamma's normal score is a polynomial, whose error grows as the root of the shape."""
    problem.theta[-6:] = [0.7, -0.4, 0.3, 0.5, -0.2, 0.6]
    rows = visit_log_densities(problem.parameters(problem.theta).iloc[0], visits, "abcd")
    expected = np.bincount(visits["id"], rows)
    np.testing.assert_allclose(
        problem.by_subject(problem.theta)[0], expected, rtol=1e-6, atol=1e-6 * max(1, shape**0.5)
    )
    assert_gradient(problem.log_likelihood, problem.theta, np.eye(len(problem.theta)))


@pytest.mark.parametrize("shape", [0.05, 0.3, 1, 7, 200, 10_000])
def test_likelihood_with_every_pattern_of_missing_cells(shape):
    visits, _ = cohort(40, visits=4)
    visits["a"] = np.random.default_rng(1).gamma(shape, 1 / shape, len(visits))
    patterns = np.random.default_rng(2).permutation(len(visits)) % 16
    visits[list("abcd")] = visits[list("abcd")].mask(patterns[:, None] >> np.arange(4) & 1 == 1)
    problem = Problem(model(), visits)
    problem.move(("a", "shape"), shape)
    assert_matches_scipy(problem, visits, shape)


@pytest.mark.parametrize("shape", [0.05, 1, 30, 10_000])
def test_likelihood_far_in_both_tails(shape):
    visits, _ = cohort(60, visits=1)
    problem = Problem(model(), visits)
    problem.move(("a", "shape"), shape)
    visits["a"] = np.exp(np.linspace(-35, 9, len(visits)))
    problem.read(visits)
    assert_matches_scipy(problem, visits, shape)


def test_two_gaussian_outcomes_with_random_effects_are_multivariate_normal():
    visits, _ = cohort(40, effect_sd=0.8, missing=0.25)
    visits["d"] = np.log(visits["d"] * visits["c"].fillna(1))
    visits = visits.dropna(subset=["b", "d"], how="all")
    markers = jm.Longitudinal("b ~ 1 + (1 | id)"), jm.Longitudinal("d ~ 1 + (1 | id)")
    problem = Problem(jm.Model(*markers, id="id", time="t"), visits, level=2)
    values = problem.parameters(problem.theta).iloc[0]

    def covariance(sd, term):
        sds, r = np.array([values["b", sd], values["d", sd]]), values["correlation", f"b:{term}, d:{term}"]
        return np.outer(sds, sds) * [[1, r], [r, 1]]

    expected = []
    for _, rows in visits.groupby("id"):
        y, n = (rows[["b", "d"]] - [values["b", "Intercept"], values["d", "Intercept"]]).to_numpy().ravel(), len(rows)
        matrix = np.kron(np.ones((n, n)), covariance("sd(Intercept)", "Intercept"))
        matrix += np.kron(np.eye(n), covariance("sigma", "error"))
        seen = ~np.isnan(y)
        expected.append(stats.multivariate_normal.logpdf(y[seen], cov=matrix[np.ix_(seen, seen)]))
    np.testing.assert_allclose(problem.by_subject(problem.theta)[0], expected, atol=1e-8)


def intricate(name):
    visits, subjects = cohort(50, effect_sd=0.6, missing=0.15)
    visits["t"] = np.tile([0.0, 0.3, 0.6], 50) * np.repeat(subjects["end"], 3).to_numpy()
    if name == "two groups":
        event, visits = "Surv(end, dead) ~ value(a)", [visits.drop(columns=list(pair)) for pair in ("cd", "ab")]
    elif name == "delayed entry":
        event, subjects = "Surv(entry, end, dead) ~ mean(a)", subjects.assign(entry=subjects["end"] * 0.3)
    else:
        markers = [
            jm.Longitudinal("a ~ t + (1 | id)", family="gamma"),
            jm.Longitudinal("b ~ t + poly(value(a), 2) + (1 | id)"),
            jm.Longitudinal("c ~ mean(a):t", family="gamma"),
        ]
        return jm.Model(*markers, jm.Event("Surv(end, dead) ~ value(c)"), id="id", time="t"), visits, subjects
    return model("abcd", "ab", jm.Event(event, baseline="weibull"), origin=0), visits, subjects


# The cohorts are tiny, and the fit only supplies a point at which to check gradients.
@pytest.mark.filterwarnings("ignore:.*too far from normal:jointmodels.ConvergenceWarning")
@pytest.mark.parametrize("name", ["two groups", "delayed entry", "curves"])
def test_gradients_of_the_likelihood_the_prior_and_the_samplers_density(name):
    joint, *tables = intricate(name)
    problem, rng = Problem(joint, *tables), np.random.default_rng(0)
    for function in (problem.log_likelihood, problem.log_prior):
        assert_gradient(function, problem.theta, np.eye(len(problem.theta)))
    fit = joint.fit(*tables, method="laplace", threads=1)
    assert len(error_rows(fit)) == {"two groups": 2, "delayed entry": 6, "curves": 3}[name]
    density = JointDensity(fit)
    directions = np.vstack([np.eye(density.n_global, density.size), rng.normal(size=(5, density.size))])
    assert_gradient(density, rng.normal(0, 0.5, density.size), directions, 1e-5)


@cache
def recovered(method):
    event = jm.Event("Surv(end, dead) ~ value(a)", baseline="exponential")
    options = {"chains": 2, "draws": 200} if method == "mcmc" else {}
    tables = cohort(400, effect_sd=0.6, missing=0.15)
    return model("abcd", "ab", event).fit(*tables, method=method, threads=1, **options)


@pytest.mark.parametrize("method", ["laplace", "mcmc", "ml"])
def test_recovery(method):
    effects = {("a", "sd(Intercept)"): 0.6, ("correlation", "a:Intercept, b:Intercept"): 0, ("event", "value(a)"): 0.8}
    assert_near(recovered(method), stated() | SCALES | effects)
    ratios = recovered(method).summary()["sd"] / recovered("ml").summary()["sd"]
    assert ratios.between(0.8, 1.25).all()


def assert_correlated_as(values, visits):
    scores = pd.DataFrame({name: densities_and_scores(values, visits, name)[1] for name in "abcd"})
    assert all(stats.kstest(scores[name].dropna(), "norm").pvalue > 1e-3 for name in "abcd")
    for first, second in combinations("abcd", 2):
        both = scores[[first, second]].dropna()
        error = np.arctanh(both[first].corr(both[second])) - np.arctanh(values[pair(first, second)])
        assert abs(error) < 3.5 / len(both) ** 0.5


def test_a_model_simulates_the_stated_correlations():
    values = stated() | SCALES | {(name, "Intercept"): 0.3 for name in "abcd"}
    assert_correlated_as(values, model().simulate(values, visits=[0, 1], subjects=2000)[0])


def test_a_fit_simulates_its_correlations_and_keeps_its_empty_cells():
    visits, _ = cohort(1500, missing=0.2)
    fit = model().fit(visits, method="ml", threads=1)
    simulated = fit.simulate()[0]
    assert simulated[list("abcd")].count().equals(visits[list("abcd")].count())
    assert_correlated_as(fit.summary()["estimate"], simulated)


def test_each_outcomes_criteria_are_given_the_outcomes_declared_before_it():
    visits, _ = cohort(50, missing=0.2)
    fit, names = model("cba").fit(visits, method="laplace", threads=1), "cba"
    draws, table = fit.draws(600), fit.criteria()
    values = {key: column.to_numpy()[:, None] for key, column in draws.items()}
    own, scores = np.transpose([densities_and_scores(values, visits, name) for name in names], (1, 3, 0, 2))
    matrices = np.tile(np.eye(3), (len(draws), 1, 1))
    for i, j in combinations(range(3), 2):
        matrices[:, i, j] = matrices[:, j, i] = draws[pair(names[i], names[j])]
    cells = np.full(own.shape, np.nan)
    for row, z in enumerate(scores):
        seen = ~np.isnan(z[:, 0])
        roots = np.linalg.cholesky(matrices[:, seen][:, :, seen])
        fresh = np.linalg.solve(roots, z[seen].T[..., None])[..., 0].T
        cells[row, seen] = own[row, seen] + (z[seen] ** 2 - fresh**2) / 2 - np.log(roots.diagonal(0, 1, 2)).T
    centre = draws.mean()
    at_centre = np.diff([0, *(visit_log_densities(centre, visits, names[: k + 1]).sum() for k in range(3))])
    waic = -2 * np.nansum(np.log(np.exp(cells).mean(axis=2)) - cells.var(axis=2), axis=0)
    dic = -4 * np.nansum(cells.mean(axis=2), axis=0) + 2 * at_centre
    # An outcome's deviance has an SD of about 3 over the draws, so their mean is good to about 0.15.
    np.testing.assert_allclose(table.loc[list(names), ["waic", "dic"]], np.column_stack([waic, dic]), atol=1)


def test_row_order_changes_no_bit_with_repeated_times_and_tied_values():
    visits, _ = cohort(60, effect_sd=0.6, missing=0.2)
    visits["a"] = np.ceil(visits["a"])
    first, second = (
        model("abcd", "ab").fit(rows, method="laplace", threads=threads)
        for rows, threads in ((visits, 1), (visits.sample(frac=1, random_state=1), 3))
    )
    for table in ("summary", "fitted", "residuals"):
        assert_frame_equal(getattr(first, table)(), getattr(second, table)(), check_exact=True)
    assert_frame_equal(first.simulate()[0], second.simulate()[0], check_exact=True)


def test_which_outcomes_share_errors():
    visits, _ = cohort(40)
    apart = [visits[["id", "t", "a"]], visits[["id", "t", "b", "c"]]]
    assert error_rows(model("abc").fit(apart, method="ml")) == [pair("b", "c")]
    assert error_rows(model("abc", errors="independent").fit(visits, method="ml")) == []
    for odd in (jm.Longitudinal("d ~ 1", limits=(0.7, None)), jm.Longitudinal("d ~ 1", family="student")):
        mixed = jm.Model(jm.Longitudinal("a ~ 1"), odd, jm.Longitudinal("b ~ 1"), id="id", time="t")
        assert error_rows(mixed.fit(visits, method="laplace")) == [pair("a", "b")]


def test_a_wide_table_gives_the_same_bits():
    visits, subjects = cohort(80, effect_sd=0.6, missing=0.1)
    joint = model("abc", "a", jm.Event("Surv(end, dead) ~ value(a)"))
    wide, long = joint.fit(visits.merge(subjects), method="laplace"), joint.fit(visits, subjects, method="laplace")
    assert_frame_equal(wide.summary(), long.summary(), check_exact=True)


@pytest.mark.parametrize("shared", [9, 10])
def test_a_pair_needs_ten_shared_visits(shared):
    visits, _ = cohort(100, visits=1)
    visits.loc[50:, "a"], visits.loc[: 49 - shared, "b"] = np.nan, np.nan
    fit = model("ab").fit(visits, method="ml")
    assert len(error_rows(fit)) == (shared == 10)
    assert ("a and b share 9 visits" in str(fit)) == (shared == 9)


@pytest.mark.parametrize("method", ["laplace", "ml"])
@pytest.mark.parametrize("names", ["abd", "bad", "adb"])
def test_a_pair_seen_only_through_a_third_does_not_bend_the_others(names, method):
    """Here the unseen correlation cannot be below 0.62, so holding it at zero would."""
    matrix = np.array([[1, 0.9, 0, 0.8], [0.9, 1, 0, 0.9], [0, 0, 1, 0], [0.8, 0.9, 0, 1]])
    visits, _ = cohort(300, visits=1, correlations=matrix)
    visits.loc[150:, "a"], visits.loc[:149, "d"] = np.nan, np.nan
    fit, seen = model(names).fit(visits, method=method), [pair(*sorted(each, key=names.index)) for each in ("ab", "bd")]
    assert set(error_rows(fit)) == set(seen) and "a and d share 0 visits" in str(fit)
    assert_near(fit, dict.fromkeys(seen, 0.9))


@pytest.mark.parametrize("method", ["laplace", "ml"])
@pytest.mark.parametrize("correlation", [0.999, -0.99])
def test_nearly_perfect_correlation(correlation, method):
    matrix = np.eye(4)
    matrix[0, 1] = matrix[1, 0] = correlation
    visits, _ = cohort(100, effect_sd=0.6, correlations=matrix)
    assert_near(model("ab", "ab").fit(visits, method=method, threads=1), {pair("a", "b"): correlation})


def test_one_visit_for_each_subject_gives_the_sample_correlation():
    visits, _ = cohort(200, visits=1)
    row = model("bd").fit(visits, method="ml").summary().loc[pair("b", "d")]
    r = visits["b"].corr(np.log(visits["d"]))
    assert (row["estimate"], row["sd"]) == pytest.approx((r, (1 - r * r) / 200**0.5), rel=1e-3)


def test_the_prior_is_lkj():
    """Under LKJ(s) in three dimensions, each correlation has a variance of 1 / (2s + 2)."""
    visits, _ = cohort(12, visits=1)
    fit = model("abd", priors={"errors": jm.priors.LKJ(2000)}).fit(visits, method="laplace")
    np.testing.assert_allclose(fit.summary().loc["correlation", "sd"], 4002**-0.5, rtol=0.03)
    with pytest.raises(jm.ModelError, match="Use LKJ"):
        model("ab", priors={"errors": jm.priors.Normal()}).fit(visits)
    with pytest.raises(jm.ModelError, match="no parameter 'errors'"):
        model("ab", errors="independent", priors={"errors": jm.priors.LKJ(1)}).fit(visits)
