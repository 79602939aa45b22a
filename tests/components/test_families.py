"""What must hold of every registered family. A new one needs only an entry in LAWS, its distribution in SciPy."""

import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jointmodels as jm
from jointmodels.components.families import CODES, FAMILIES
from jointmodels.components.families.base import CopulaErrors, Family, Given
from jointmodels.components.links import INVERSE_LINKS
from jointmodels.engine.densities import add_log_density, add_log_normaliser
from jointmodels.engine.jit import kernel, link_externals
from jointmodels.engine.lanes import lane_zeros, strip
from jointmodels.engine.links import Link

VALUES = {"sigma": 0.6, "df": 9.0, "shape": 4.0, "precision": 7.0, "size": 3.0, "zero": 0.3}
CUTS = {"cut(0|1)": -0.7, "cut(1|2)": 0.9}
TRIALS = 6
every_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


def log_density(law, y):
    return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)


class WithZeros(NamedTuple):
    plain: object
    logit_zero: np.ndarray

    def logpmf(self, y):
        zero = special.expit(self.logit_zero)
        return np.log(zero * (y == 0) + (1 - zero) * np.exp(log_density(self.plain, y)))


class Chances(NamedTuple):
    chances: np.ndarray

    def logpmf(self, y):
        return np.log(sum(chance * (y == level) for level, chance in enumerate(self.chances)))


def ordinal(given, *cuts):
    return Chances(np.diff([given.inverse_link(cut - given.etas[0]) for cut in cuts], axis=0, prepend=0, append=1))


def with_zeros(plain):
    return lambda given, *values: WithZeros(LAWS[plain](given, *values[:-1]), values[-1])


LAWS = {
    "gaussian": lambda g, sigma: stats.norm(g.location, sigma),
    "lognormal": lambda g, sigma: stats.lognorm(sigma, scale=g.location),
    "student": lambda g, sigma, df: stats.t(df, g.location, sigma),
    "gamma": lambda g, shape: stats.gamma(shape, scale=g.location / shape),
    "inverse_gaussian": lambda g, shape: stats.invgauss(g.location / shape, scale=shape),
    "hurdle_lognormal": with_zeros("lognormal"),
    "hurdle_gamma": with_zeros("gamma"),
    "beta": lambda g, precision: stats.beta(g.location * precision, (1 - g.location) * precision),
    "binomial": lambda g: stats.binom(TRIALS, g.location),
    "betabinomial": lambda g, precision: stats.betabinom(TRIALS, g.location * precision, (1 - g.location) * precision),
    "poisson": lambda g: stats.poisson(g.location),
    "negbinomial": lambda g, size: stats.nbinom(size, size / (size + g.location)),
    "zipoisson": with_zeros("poisson"),
    "zinegbinomial": with_zeros("negbinomial"),
    "ordinal": ordinal,
    "categorical": lambda g: Chances(special.softmax([0 * g.etas[0], *g.etas], axis=0)),
}


def given_at(family, eta, link=None, change=0.0):
    """`change` moves each parameter, and may be an array."""
    values = [special.logit(VALUES[p.name]) if p.is_chance else VALUES[p.name] for p in family.parameters]
    values = CUTS.values() if family.has_cuts else values
    etas = [eta, 0.5 - eta] if family.predicts_each_level else [eta]
    trials = np.array(float(TRIALS if family.takes_trials else 1))
    return Given(INVERSE_LINKS[link or family.links[0]], etas, [np.asarray(v + change) for v in values], trials)


@kernel
def call_kernel(code, link, n_predictors, n_parameters, n, columns, etas, parameters, slopes, value):
    response, own, d_own, total = strip(columns), strip(parameters), strip(slopes), strip(value)
    add_log_density(code, link, n_predictors, n_parameters, n, response, strip(etas), own, d_own, total)
    add_log_normaliser(code, n, response, own, d_own, total)


def run(own_kernel, link, columns, given):
    """The summed log density, and its derivatives in each predictor of each row and then in each parameter."""
    link_externals()
    arrays = []
    for values in (np.ravel(columns), np.ravel(given.etas), [*given.parameters, 0], [0] * 3, [0]):
        arrays.append(lane_zeros(len(values)))
        arrays[-1][:] = np.array(values, dtype=float)[:, None]
    sizes = len(given.etas), len(given.parameters), len(columns[0])
    call_kernel(CODES[own_kernel], int(Link[link.upper()]), *sizes, *arrays)
    _, etas, _, slopes, value = (array[:, 0] for array in arrays)
    return value[0], np.append(etas, slopes[: len(given.parameters)])


def differences(function, given):
    n_etas = np.size(given.etas)
    point = np.append(given.etas, given.parameters)

    def at(x):
        return function(given._replace(etas=list(x[:n_etas].reshape(len(given.etas), -1)), parameters=list(x[n_etas:])))

    return [(at(point + step) - at(point - step)) / 2e-5 for step in 1e-5 * np.eye(len(point))]


@pytest.mark.parametrize(("name", "link"), [(name, link) for name in FAMILIES for link in FAMILIES[name].links])
def test_the_kernel_and_its_derivatives_agree_with_scipy(name, link):
    family, rng = FAMILIES[name], np.random.default_rng(1)
    given = given_at(family, rng.uniform(-1, 0.7, 25), link)
    y = family.draw(rng, given).astype(float)
    trials = np.full(len(y), given.trials)
    columns = np.array(family.columns(y, trials))

    def expected(given):
        return log_density(LAWS[name](given, *given.parameters), y)

    value, slopes = run(family.kernel, link, columns, given)
    constants = family.constant(y, trials) + np.zeros(len(y))
    assert value + constants.sum() == pytest.approx(expected(given).sum(), abs=1e-9)
    assert_allclose(slopes, differences(lambda given: expected(given).sum(), given), atol=1e-6)

    rows = np.arange(len(y))[:, None]
    singly = [run(family.kernel, link, columns[:, i], given._replace(etas=[e[i] for e in given.etas]))[0] for i in rows]
    assert_allclose(singly + constants, expected(given), atol=1e-10)

    padded = given._replace(etas=[np.append(eta, 0.3) for eta in given.etas])
    assert run(family.kernel, link, np.pad(columns, ((0, 0), (0, 1))), padded)[0] == pytest.approx(value, abs=1e-10)


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.tail])
def test_the_censored_kernel_agrees_with_scipy(name):
    family, rng = FAMILIES[name], np.random.default_rng(2)
    given = given_at(family, rng.uniform(-1, 1, 12))
    limit, side = family.draw(rng, given), np.tile([1.0, -1.0], 6)

    def expected(given):
        law = LAWS[name](given, *given.parameters)
        return np.where(side > 0, law.logcdf(limit), law.logsf(limit)).sum()

    value, slopes = run(family.tail, family.links[0], family.tail_columns(limit, np.ones(12), side), given)
    assert value == pytest.approx(expected(given), abs=1e-9)
    assert_allclose(slopes, differences(expected, given), atol=1e-6)


@every_family
def test_the_mean_variance_and_tails_describe_the_draws(family):
    """The predictor varies along one axis and the parameters along another."""
    n, eta, change = 40_000, np.array([[-0.5], [0.6]]), np.array([0.0, 0.1, 0.2])
    given = given_at(family, eta, change=change)
    y = family.draw(np.random.default_rng(3), given_at(family, eta + np.zeros((n, 1, 1)), change=change))
    assert y.shape == (n, *given.shape)
    assert family.allows(y, given.trials).all()

    def assert_mean(values, expected):
        assert (np.abs(values.mean(axis=0) - expected) <= 4.5 * values.std(axis=0) / np.sqrt(n) + 1e-12).all()

    assert_mean(y, family.mean(given))
    assert_mean((y - family.mean(given)) ** 2, family.variance(given))
    for point in np.quantile(y, [0.1, 0.5, 0.9], axis=0, method="inverted_cdf"):
        below, above = family.tails(point, given)
        assert_mean(y < point, below)
        assert_mean(y > point, above)
        assert ((below + above < 1 - 1e-9) == family.has_mass(point)).all()


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if isinstance(family, CopulaErrors)])
@pytest.mark.parametrize("change", [0.0, np.array([[0.0], [0.3]])])
def test_normal_scores_are_those_of_the_quantiles(name, change):
    family, scores = FAMILIES[name], np.linspace(-4, 4, 10)
    given = given_at(family, np.linspace(-1, 1, 10), change=change)
    y = LAWS[name](given, *given.parameters).ppf(special.ndtr(scores))
    assert_allclose(family.at_score(scores, given), y, rtol=1e-9)
    assert_allclose(family.near_score(scores, given), y, rtol=1e-4)
    assert_allclose(family.score(y, given), scores + 0 * y, atol=1e-9)


def test_a_family_that_lacks_a_piece_cannot_be_made():
    with pytest.raises(TypeError, match=r"abstract.*draw"):
        type("Empty", (Family,), {})()
    with pytest.raises(TypeError, match="lacks name, title, links, support, parameters, kernel"):
        type("Nameless", (Family,), dict.fromkeys(Family.__abstractmethods__, print))()


@every_family
def test_a_pickled_family_is_the_registered_one(family):
    assert pickle.loads(pickle.dumps(family)) is family


class Study(NamedTuple):
    family: Family
    truth: dict
    visits: pd.DataFrame
    fit: object


@pytest.fixture(scope="module", params=FAMILIES)
def study(request):
    family = FAMILIES[request.param]
    options = {"trials": TRIALS} if family.takes_trials else {"levels": [0, 1, 2]} if family.has_levels else {}
    truth = {"Intercept": 0.6, "t": -0.15, "sd(Intercept)": 0.5} | {p.name: VALUES[p.name] for p in family.parameters}
    formula = "y ~ t + (1 | id)"
    if family.has_cuts:
        truth = {"t": -0.15, "sd(Intercept)": 1.0} | CUTS
    if family.predicts_each_level:
        formula = "y ~ t + (1 || id)"
        truth = {"y[1]": 0.3, "y[2]": -0.2, "y[1]:t": -0.15, "y[2]:t": 0.1, "sd(y[1])": 1.0, "sd(y[2])": 1.0}
    model = jm.Model(jm.Longitudinal(formula, family=family.name, **options), id="id", time="t")
    truth = {("y", term): value for term, value in truth.items()}
    visits, _ = model.simulate(truth, visits=[0, 1, 2, 3, 4, 5], subjects=300, seed=4)
    return Study(family, truth, visits, model.fit(visits, method="ml"))


def test_a_fit_recovers_the_simulated_truth(study):
    summary = study.fit.summary().loc[list(study.truth)]
    assert (np.abs(summary["estimate"] - list(study.truth.values())) < 3.5 * summary["sd"]).all()
    assert (summary["sd"] < 0.5 * np.maximum(np.abs(summary["estimate"]), 0.5)).all()


def test_quantile_residuals_are_standard_normal(study):
    assert stats.kstest(study.fit.residuals(kind="quantile")["residual"], "norm").pvalue > 0.001


def test_predictions_and_simulations_have_the_mean_of_the_data(study):
    def mean_and_error(visits):
        means = visits["y"].astype(float).groupby(visits["id"]).mean()
        return means.mean(), means.sem()

    observed, error = mean_and_error(study.visits)
    assert mean_and_error(study.fit.simulate(seed=5)[0])[0] == pytest.approx(observed, abs=5 * error)
    # Of someone with no measurements, the prediction is the population's mean.
    newcomer = pd.DataFrame({"id": [0], "t": [0.0], "y": [np.nan]})
    table = study.fit.predict(newcomer, landmark=0, times=[0, 1, 2, 3, 4, 5]).longitudinal
    values = table["estimate"] * (table["level"].astype(float) if study.family.has_levels else 1)
    assert values.sum() / 6 == pytest.approx(observed, abs=2 * error)


def test_the_shift_that_mean_terms_use_gives_the_family_its_mean(study):
    design = study.fit._design
    predictor, naturals = design.predictors["y"], design.ledger.starting_naturals()
    parameters = [] if study.family.has_cuts else list(naturals[predictor.parameters])
    shift = sum(piece.coefficient(naturals) for piece in predictor.mean_shift)
    assert shift == pytest.approx(study.family.mean_shift(parameters))


def test_a_saved_fit_gives_the_same_answers(study, tmp_path):
    study.fit.save(tmp_path / "fit.jm")
    loaded, first = jm.load(tmp_path / "fit.jm"), study.visits[study.visits["id"] == study.visits["id"].iloc[0]]
    pd.testing.assert_frame_equal(loaded.summary(), study.fit.summary())
    pd.testing.assert_frame_equal(*(f.predict(first, landmark=4, times=5).longitudinal for f in (loaded, study.fit)))


def test_the_report_names_the_family(study, tmp_path):
    study.fit.report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8").replace("&#39;", "'")
    assert f"modelled as {study.family.title}" in text
    assert study.family.remark in text


def test_reliability_is_the_correlation_between_repeats(study):
    if study.family.has_levels:
        with pytest.raises(jm.ModelError, match="its levels have no mean"):
            study.fit.reliability()
        return
    visits, _ = study.fit.simulate(visits=[0, 1e-6], subjects=20_000, seed=6)
    first, second = visits.pivot(index="id", columns="t", values="y").to_numpy(dtype=float).T
    products = stats.zscore(first) * stats.zscore(second)
    reliability = study.fit.reliability(repeats=1, time=0)["estimate"].item()
    assert reliability == pytest.approx(products.mean(), abs=4 * stats.sem(products))
