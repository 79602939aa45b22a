"""The kernels against NumPy, SciPy, closed forms and finite differences."""

import shutil

import numpy as np
import pandas as pd
import pytest
from internals import ENGINE, KERNEL, Problem, smoothing_log_prior, source_digest, special_functions
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support.derivatives import differences

import jointmodels as jm
from jointmodels import Event, Longitudinal

EPSILON = np.finfo(float).eps


def model_of(*outcomes, **options):
    return jm.Model(*outcomes, id="id", time="year", errors="independent", **options)


def test_exp():
    x = np.concatenate([np.linspace(-700, 300, 20_001), np.linspace(-1, 1, 2001), [1e-300, -1e-300]])
    assert_allclose(special_functions(x)["exp"], np.exp(x), rtol=4 * EPSILON)


def test_exp_saturates_instead_of_overflowing():
    found = special_functions([-np.inf, -1e5, 1e5, np.inf])["exp"]
    assert_allclose(found, np.exp([-700, -700, 300, 300]), rtol=4 * EPSILON)


def test_log():
    near_one = 1 + np.outer([-1, 1], np.geomspace(1e-15, 0.9, 500)).ravel()
    x = np.concatenate([np.geomspace(1e-300, 1e300, 20_001), near_one, [1.0]])
    assert_allclose(special_functions(x)["log"], np.log(x), rtol=4 * EPSILON)


def test_special_functions_keep_nan():
    assert special_functions([np.nan])[["exp", "log", "log_gamma", "digamma"]].isna().all(axis=None)


def test_log_gamma_and_digamma():
    x = np.concatenate([np.geomspace(1e-12, 1e12, 5001), np.linspace(0.5, 10, 2001)])
    found = special_functions(x)
    assert_allclose(found["log_gamma"], special.gammaln(x), rtol=8 * EPSILON, atol=2e-14)
    assert_allclose(found["digamma"], special.digamma(x), rtol=8 * EPSILON, atol=2e-14)


def test_beta_series_and_its_derivatives():
    grid = np.meshgrid([1e-6, 0.01, 0.2, 0.5], [0.02, 0.7, 5.0, 60.0], [0.02, 1.0, 30.0, 400.0, 3000.0])
    x, a, b = (each.ravel() for each in grid)

    def log_series(a, b):
        return special_functions(series=(x, a, b))["log_series"]

    found = special_functions(series=(x, a, b))
    log_factor = a * np.log(x) + b * np.log1p(-x) - np.log(a) - special.betaln(a, b)
    expected = np.log(special.betainc(a, b, x), where=log_factor > -700, out=np.full(len(x), np.nan))
    known = np.isfinite(expected)
    assert found["log_series"].max() > np.log(1e200)  # the rescaling is exercised
    assert_allclose((found["log_series"] + log_factor)[known], expected[known], rtol=1e-13, atol=2e-11)
    h = 1e-4
    for name, (da, db) in {"series_by_a": (h, 0), "series_by_b": (0, h)}.items():
        slope = (log_series(a + da, b + db) - log_series(a - da, b - db)) / (2 * h)
        assert_allclose(found[name], slope, rtol=1e-6, atol=1e-7)


def beta_log_density(y, eta, precision, low=0.0, high=1.0):
    """A score at a bound is censored half-way to the nearest score inside."""
    law = stats.beta(special.expit(eta) * precision, special.expit(-eta) * precision, low, high - low)
    inside = y[(y > low) & (y < high)]
    tails = [law.logcdf((low + inside.min()) / 2), law.logsf((high + inside.max()) / 2)]
    return np.select([y == low, y == high], tails, law.logpdf(np.clip(y, inside.min(), inside.max())))


def draw_scores(rng, n):
    return np.concatenate([[0, 0, 0, 1, 1, 1], rng.uniform(0.02, 0.95, n - 6)])


# The family's options, a way to draw responses, its parameter, and SciPy's log density.
DENSITIES = {
    "gaussian": ({}, lambda rng, n: rng.normal(50, 9, n), "sigma", stats.norm.logpdf),
    "lognormal": (
        {"family": "lognormal"},
        lambda rng, n: rng.lognormal(2, 1, n),
        "sigma",
        lambda y, eta, sigma: stats.lognorm.logpdf(y, sigma, scale=np.exp(eta)),
    ),
    "gamma": (
        {"family": "gamma"},
        lambda rng, n: rng.gamma(2, 30, n),
        "shape",
        lambda y, eta, shape: stats.gamma.logpdf(y, shape, scale=np.exp(eta) / shape),
    ),
    "beta": ({"family": "beta"}, lambda rng, n: rng.beta(2, 3, n), "precision", beta_log_density),
    "beta at its bounds": ({"family": "beta"}, draw_scores, "precision", beta_log_density),
    "beta on other bounds": (
        {"family": "beta", "bounds": (2, 42)},
        lambda rng, n: 2 + 40 * draw_scores(rng, n),
        "precision",
        lambda y, eta, precision: beta_log_density(y, eta, precision, 2, 42),
    ),
    "binomial": (
        {"family": "binomial"},
        lambda rng, n: rng.binomial(1, 0.3, n),
        None,
        lambda y, eta, _: stats.bernoulli.logpmf(y, special.expit(eta)),
    ),
    "poisson": (
        {"family": "poisson"},
        lambda rng, n: rng.poisson(rng.gamma(1, 8, n)),
        None,
        lambda y, eta, _: stats.poisson.logpmf(y, np.exp(eta)),
    ),
}


@pytest.mark.parametrize("name", DENSITIES)
@pytest.mark.parametrize("shift", [-0.8, 0.0, 0.6])
def test_density_and_its_derivatives_agree_with_scipy(name, shift):
    (options, draw, parameter, log_density), rng, n = DENSITIES[name], np.random.default_rng(1), 50
    y, year = draw(rng, n), rng.uniform(0, 5, n)
    visits = pd.DataFrame({"id": np.arange(n), "year": year, "y": y})
    problem = Problem(model_of(Longitudinal("y ~ year", **options)), visits)

    def expected(thetas):
        rows = problem.parameters(thetas)["y"].to_dict("records")
        return np.array([log_density(y, row["Intercept"] + row["year"] * year, row.get(parameter)) for row in rows])

    theta = problem.theta + shift
    values, scores = problem.by_subject(theta)
    assert_allclose(values, expected(theta)[0], rtol=1e-11, atol=1e-11)
    assert_allclose(scores, differences(expected, theta).T, rtol=1e-7, atol=1e-7)


@pytest.fixture(scope="module")
def cohort():
    """Part of PBC, not a whole number of blocks, with a score that reaches both its bounds."""
    visits, subjects = jm.datasets.pbc()
    visits = visits.assign(score=((visits["albumin"] - 2.5) / 1.7).clip(0, 1))
    return visits[visits["id"] % 3 == 0], subjects[subjects["id"] % 3 == 0]


def death(terms, baseline="weibull"):
    return Event(f"Surv(years, status == 'dead') ~ {terms}", baseline=baseline, name="death")


BILI = Longitudinal("log(bili) ~ year + (1 + year | id)")
LEVEL = Longitudinal("log(bili) ~ year + (1 | id)")
ALBUMIN = Longitudinal("albumin ~ year * drug + (1 + year | id)")
SPIDERS = Longitudinal("spiders ~ year + (1 | id)", family="binomial")
RESPONSES = {
    "gaussian": "albumin",
    "lognormal": "bili",
    "gamma": "ast",
    "beta": "score",
    "binomial": "spiders",
    "poisson": "platelet",
}
MODELS = {
    **{
        family: model_of(Longitudinal(f"{y} ~ year + sex + (1 + year | id)", family=family), death(f"value({y})"))
        for family, y in RESPONSES.items()
    },
    **{
        f"{baseline}, {term}": model_of(BILI, death(f"age + {term}", baseline))
        for baseline in ("spline", "weibull", "exponential")
        for term in ("value(bili)", "slope(bili)", "ranef(bili)")
    },
    "value of a random intercept": model_of(LEVEL, death("age + value(bili)", "spline")),
    "interactions": model_of(BILI, death("value(bili) * drug + value(bili):ns(year, 2) + slope(bili):age")),
    "uncorrelated": model_of(Longitudinal("log(bili) ~ year + (1 + year || id)"), death("value(bili)")),
    "one block of five": model_of(BILI, ALBUMIN, SPIDERS, death("value(bili) + slope(albumin) + ranef(spiders)")),
    "three blocks": model_of(BILI, ALBUMIN, SPIDERS, death("value(bili) + value(spiders)"), correlate=False),
    "two blocks": model_of(BILI, ALBUMIN, SPIDERS, correlate=[["bili", "spiders"], ["albumin"]]),
    "chain": model_of(
        BILI,
        Longitudinal("score ~ year + value(bili) + slope(bili) + (1 | id)", family="beta"),
        death("value(score)"),
    ),
    "shared effect": model_of(LEVEL, Longitudinal("platelet ~ year + ranef(bili)", family="poisson")),
    "competing": model_of(
        BILI, death("value(bili)", "spline"), Event("Surv(years, status == 'transplant') ~ age + ranef(bili)")
    ),
    "no marker": model_of(death("age + drug", "spline")),
}


def problem_of(name, cohort):
    return Problem(MODELS[name], None if name == "no marker" else cohort[0], cohort[1])


@pytest.mark.parametrize("name", MODELS)
def test_gradient_and_scores_of_the_marginal_likelihood(name, cohort):
    problem = problem_of(name, cohort)
    # Away from where the frames were found, so that the nodes' own movement counts.
    theta = problem.theta + np.random.default_rng(2).normal(0, 0.03, len(problem.theta))
    (value,), (gradient,) = problem.log_likelihood(theta)
    expected = differences(lambda thetas: problem.log_likelihood(thetas)[0], theta)
    assert np.isfinite(gradient).all()
    assert_allclose(gradient, expected, rtol=1e-7, atol=1e-6)

    values, scores = problem.by_subject(theta)
    assert len(values) == len(cohort[1])
    assert_allclose(values.sum(), value, rtol=1e-12)
    assert_allclose(scores.sum(axis=0), gradient, rtol=1e-9, atol=1e-8)


def test_the_models_above_include_pooled_and_unpooled_hazards(cohort):
    assert problem_of("spline, ranef(bili)", cohort).is_pooled
    assert problem_of("value of a random intercept", cohort).is_pooled
    assert not problem_of("spline, value(bili)", cohort).is_pooled


@pytest.mark.parametrize("name", ["gamma", "beta", "uncorrelated", "one block of five", "two blocks", "competing"])
def test_gradient_of_the_prior(name, cohort):
    problem = problem_of(name, cohort)
    theta = np.random.default_rng(3).normal(size=len(problem.theta))
    expected = differences(lambda thetas: problem.log_prior(thetas)[0], theta)
    assert_allclose(problem.log_prior(theta)[1][0], expected, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("name", ["gamma", "uncorrelated", "one block of five", "two blocks"])
def test_prior_integrates_to_one(name, cohort):
    """Its coordinates are independent, so the integral is a product of integrals along the axes."""
    problem, grid = problem_of(name, cohort), np.linspace(-35, 35, 1401)
    axes = np.eye(len(problem.theta))
    at_zero = problem.log_prior(0 * problem.theta)[0][0]
    masses = [integrate.trapezoid(np.exp(problem.log_prior(np.outer(grid, axis))[0] - at_zero), grid) for axis in axes]
    assert at_zero + np.log(masses).sum() == pytest.approx(0, abs=1e-9)
    along_axes = problem.log_prior(problem.theta * axes)[0] - at_zero
    assert problem.log_prior(problem.theta)[0][0] == pytest.approx(at_zero + along_axes.sum())


def test_prior_of_a_smoothing_sd_integrates_to_one():
    assert integrate.quad(lambda x: np.exp(smoothing_log_prior(np.array([x]))[0]), -40, 10)[0] == pytest.approx(1)


def gaussian_closed_form(visits, parameters):
    """Each subject's log-likelihood, and the means and SDs of their random effects."""
    own, correlation = parameters["bili"], parameters["correlation"].iloc[0]
    sds = own[["sd(Intercept)", "sd(year)"]].to_numpy()
    covariance = np.outer(sds, sds) * np.array([[1, correlation], [correlation, 1]])
    values, means, spreads = [], [], []
    for _, rows in visits.groupby("id"):
        z = np.column_stack([np.ones(len(rows)), rows["year"]])
        residual = np.log(rows["bili"].to_numpy()) - z @ own[["Intercept", "year"]].to_numpy()
        marginal = z @ covariance @ z.T + own["sigma"] ** 2 * np.eye(len(z))
        gain = np.linalg.solve(marginal, z @ covariance).T
        values.append(stats.multivariate_normal(cov=marginal).logpdf(residual))
        means.append(gain @ residual)
        spreads.append(np.sqrt(np.diag(covariance - gain @ z @ covariance)))
    return np.array(values), np.ravel(means), np.ravel(spreads)


def test_gaussian_likelihood_agrees_with_the_closed_form(cohort):
    problem = Problem(model_of(BILI), cohort[0])
    expected, _, _ = gaussian_closed_form(cohort[0], problem.parameters(problem.theta).iloc[0])
    assert_allclose(problem.by_subject(problem.theta)[0], expected, rtol=1e-10, atol=1e-10)


def test_gaussian_random_effects_agree_with_the_closed_form(cohort):
    fit = model_of(BILI).fit(cohort[0], method="ml")
    values, means, sds = gaussian_closed_form(cohort[0], fit.summary()["estimate"])
    assert fit.log_likelihood == pytest.approx(values.sum(), abs=1e-7)
    assert_allclose(fit.random_effects()["estimate"], means, atol=1e-8)
    assert_allclose(fit.random_effects()["sd"], sds, rtol=1e-7)


def test_an_edit_to_any_engine_file_retires_the_cached_kernels(tmp_path):
    folder = shutil.copytree(ENGINE, tmp_path / "engine", ignore=shutil.ignore_patterns("__pycache__"))
    digests, files = [source_digest(folder)], sorted(folder.rglob("*.py"))
    assert digests[0] in KERNEL.py_func.__qualname__  # which names Numba's cache files
    for path in files:
        path.write_bytes(path.read_bytes() + b"\n")
        digests.append(source_digest(folder))
    assert len(set(digests)) == len(files) + 1 > 2
