"""Usual exposure and reliability, against closed forms and against simulation from each family."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, polygamma

import jointmodels as jm
from jointmodels import DataError, Longitudinal, ModelError

N, ML = 400, {"method": "ml", "threads": 1}
ID, DAY = np.indices((N, 3)).reshape(2, -1)
_RNG = np.random.default_rng(0)
X = _RNG.exponential(size=N)
ETA = 0.4 * X[ID] + 0.2 * DAY + _RNG.normal(0, 0.5, N)[ID]
VISITS = pd.DataFrame({"id": ID, "t": 0.0, "day": DAY, "x": X[ID], "y": _RNG.gamma(4, np.exp(ETA) / 4)})


def fit_of(formula, family="gaussian", visits=VISITS, options=ML, **settings):
    return jm.Model(Longitudinal(formula, family, **settings), id="id", time="t").fit(visits, **options)


def parameters(fit):
    return fit.summary().loc["y", "estimate"]


@pytest.fixture(scope="module")
def gamma():
    return fit_of("y ~ x + day + (1 | id)", "gamma", hold={"day": 1})


def log_means(fit, day=1):
    at = parameters(fit)
    return at["Intercept"] + at["x"] * X + at["day"] * day


@pytest.mark.parametrize("method", ["ml", "laplace", "mcmc"])
def test_lognormal_percentiles_and_reliability_have_closed_forms(method):
    fit = fit_of("y ~ (1 | id)", "lognormal", options={"method": method, "threads": 1})
    draws = fit.draws(20_000)["y"]
    mu, sd, sigma = draws["Intercept"], draws["sd(Intercept)"], draws["sigma"]
    mean, between = np.exp(mu + (sd**2 + sigma**2) / 2), np.expm1(sd**2)
    expected = [mean, mean * between**0.5, *(np.exp(mu + sigma**2 / 2 + sd * stats.norm.ppf(p)) for p in (0.025, 0.9))]
    expected += [between / (between + np.exp(sd**2) * np.expm1(sigma**2) / 3), sd**2 / (sd**2 + sigma**2)]
    tables = fit.usual_exposure("y", [2.5, 90]), fit.reliability(repeats=3), fit.reliability(repeats=1, scale="link")
    found, expected = pd.concat([table.reset_index() for table in tables]), np.array(expected)
    assert found["statistic"].tolist()[:4] == ["mean", "sd", "2.5%", "90%"]
    assert (np.abs(found["estimate"] - expected.mean(axis=1)) < 0.15 * found["sd"]).all()
    assert np.allclose(found["sd"], expected.std(axis=1), rtol=0.1)
    assert (np.abs(found["upper"] - np.quantile(expected, 0.975, axis=1)) < 0.3 * found["sd"]).all()


def test_the_distribution_mixes_over_covariates_with_the_held_one_fixed(gamma):
    law = stats.lognorm(parameters(gamma)["sd(Intercept)"], scale=np.exp(log_means(gamma))[:, None])
    table = gamma.usual_exposure(percentiles=[1, 50, 99])["estimate"].to_numpy()
    assert table[:2] == pytest.approx([law.mean().mean(), (law.var().mean() + law.mean().var()) ** 0.5], rel=1e-4)
    assert law.cdf(table[2:]).mean(axis=0) == pytest.approx([0.01, 0.5, 0.99], abs=1e-5)
    values = [-1, 0, 0.5, 2, 6, 1e6]
    assert np.allclose(gamma.exposure_density("y", values)["estimate"], law.pdf(values).mean(axis=0), rtol=1e-3)
    below = gamma.exposure_density("y", values, cumulative=True)
    assert np.allclose(below["estimate"], law.cdf(values).mean(axis=0), atol=1e-5)
    assert np.allclose(below["single"], [(VISITS["y"] < value).mean() for value in values])
    assert below.notna().all(axis=None)


def test_without_hold_the_last_value_of_a_covariate_counts():
    fit = fit_of("y ~ x + day + (1 | id)")
    assert fit.usual_exposure().loc[("y", "mean"), "estimate"] == pytest.approx(log_means(fit, day=2).mean())


def test_observed_distributions_are_wider(gamma):
    table, means = gamma.usual_exposure().loc["y"], VISITS.groupby("id")["y"].mean()
    for column, values in (("single", VISITS["y"]), ("personal_mean", means)):
        assert table.loc[["mean", "sd"], column].tolist() == pytest.approx([values.mean(), values.std(ddof=0)])
        assert (values <= table.loc["25%", column]).mean() == pytest.approx(0.25, abs=1.01 / len(values))
    assert table.loc["5%", "single"] < table.loc["5%", "personal_mean"] < table.loc["5%", "estimate"]
    density = gamma.exposure_density()
    for column in ("estimate", "single", "personal_mean"):
        assert np.trapezoid(density[column], density["value"]) == pytest.approx(1, abs=0.015)
    logs = np.log(means)
    bandwidth = 0.9 * min(logs.std(ddof=0), stats.iqr(logs) / 1.34) * N**-0.2
    kernel = stats.lognorm.pdf(density["value"].to_numpy(), bandwidth, scale=means.to_numpy()[:, None]).mean(axis=0)
    assert np.allclose(density["personal_mean"], kernel, atol=0.003)


def test_adjusted_reliability_leaves_out_the_covariates(gamma):
    at = parameters(gamma)
    own, noise = at["sd(Intercept)"] ** 2, polygamma(1, at["shape"])
    for adjusted, signal in ((True, own), (False, own + log_means(gamma).var())):
        found = gamma.reliability(repeats=[1, 7], scale="link", adjusted=adjusted)["estimate"]
        assert found.tolist() == pytest.approx([signal / (signal + noise / k) for k in (1, 7)])
    found = gamma.reliability(repeats=1, adjusted=True)["estimate"].item()
    assert found == pytest.approx(np.expm1(own) / (np.expm1(own) + np.exp(own) / at["shape"]))


def _beta(rng, mean, precision):
    return rng.beta(mean * precision, (1 - mean) * precision)


def _negbinomial(rng, eta, at):
    return rng.poisson(rng.gamma(at["size"], np.exp(eta) / at["size"]))


FAMILIES = {
    "student": ({}, lambda rng, eta, at: eta + at["sigma"] * rng.standard_t(at["df"], eta.shape)),
    "gamma": ({}, lambda rng, eta, at: rng.gamma(at["shape"], np.exp(eta) / at["shape"])),
    "beta": ({"bounds": (2, 12)}, lambda rng, eta, at: 2 + 10 * _beta(rng, expit(eta), at["precision"])),
    "binomial": ({"trials": 6}, lambda rng, eta, at: rng.binomial(6, expit(eta))),
    "betabinomial": ({"trials": 6}, lambda rng, eta, at: rng.binomial(6, _beta(rng, expit(eta), at["precision"]))),
    "poisson": ({}, lambda rng, eta, at: rng.poisson(np.exp(eta))),
    "negbinomial": ({}, _negbinomial),
    "zinegbinomial": ({}, lambda rng, eta, at: _negbinomial(rng, eta, at) * (rng.random(eta.shape) > at["zero"])),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_reliability_is_the_correlation_of_two_simulated_measurements(family):
    (settings, draw), rng = FAMILIES[family], np.random.default_rng(1)
    truth = {"sigma": 0.5, "df": 6, "shape": 4, "precision": 10, "size": 3, "zero": 0.25}
    visits = VISITS.assign(y=draw(rng, rng.normal(0.8, 0.5, N)[ID], truth))
    fit = fit_of("y ~ (1 | id)", family, visits, **settings)
    at = parameters(fit)
    pairs = draw(rng, np.tile(rng.normal(at["Intercept"], at["sd(Intercept)"], 400_000), (2, 1)), at)
    assert fit.reliability(repeats=1)["estimate"].item() == pytest.approx(np.corrcoef(pairs)[0, 1], abs=0.01)
    moments = fit.usual_exposure()["estimate"].tolist()[:2]
    assert moments == pytest.approx([pairs.mean(), np.cov(pairs)[0, 1] ** 0.5], rel=0.02)
    grid = np.linspace(*fit.usual_exposure("y", [10, 90])["estimate"].iloc[2:], 400)
    assert np.trapezoid(fit.exposure_density("y", grid)["estimate"], grid) == pytest.approx(0.8, abs=1e-4)


def test_slopes_spread_the_cohort_over_time():
    visits = jm.datasets.pbc()[0].rename(columns={"year": "t", "albumin": "y"})
    fit = fit_of("y ~ t + (1 + t | id)", visits=visits)
    at, correlation = parameters(fit), fit.summary().loc["correlation", "estimate"].item()
    level, slope = at["sd(Intercept)"], 4 * at["sd(t)"]
    sd = np.sqrt(level**2 + slope**2 + 2 * correlation * level * slope)
    assert fit.usual_exposure(time=4)["estimate"].tolist()[:2] == pytest.approx([at["Intercept"] + 4 * at["t"], sd])
    first = fit.fitted().query("time == 0")
    assert np.allclose(fit.usual_exposure(by="subject")[["estimate", "sd"]], first[["estimate", "sd"]])


def test_each_subjects_estimate_shrinks_their_mean():
    visits = VISITS[(ID % 3) >= DAY].assign(id=lambda table: "p" + table["id"].astype(str))
    fit = fit_of("y ~ (1 | id)", "lognormal", visits)
    at, table = parameters(fit), fit.usual_exposure(by="subject").set_index("id")
    logs = np.log(visits["y"]).groupby(visits["id"]).agg(["mean", "size"]).loc[table.index]
    share = 1 / (1 + at["sigma"] ** 2 / logs["size"] / at["sd(Intercept)"] ** 2)
    centre = at["Intercept"] + share * (logs["mean"] - at["Intercept"]) + at["sigma"] ** 2 / 2
    law = stats.lognorm(at["sd(Intercept)"] * np.sqrt(1 - share), scale=np.exp(centre))
    assert np.allclose(table[["estimate", "sd", "upper"]].T, [law.mean(), law.std(), law.ppf(0.975)], rtol=1e-4)
    assert np.allclose(table["personal_mean"], visits.groupby("id")["y"].mean().loc[table.index])
    assert table["measurements"].tolist() == logs["size"].tolist()


def test_survey_weights_count_as_repeated_subjects():
    visits = VISITS.assign(w=1 + (X[ID] > 1))
    repeated = pd.concat([visits, visits[visits["w"] == 2].assign(id=lambda table: table["id"] + N)])
    weighted = fit_of("y ~ x + (1 | id)", "gamma", visits, ML | {"design": jm.Survey("w")})
    expected, columns = fit_of("y ~ x + (1 | id)", "gamma", repeated), ["estimate", "single", "personal_mean"]
    assert np.allclose(weighted.usual_exposure()[columns], expected.usual_exposure()[columns], rtol=5e-3)
    assert np.allclose(weighted.reliability()["estimate"], expected.reliability()["estimate"], rtol=1e-3)


def test_a_saved_fit_takes_the_tables(gamma, tmp_path):
    gamma.save(tmp_path / "fit.jm")
    loaded = jm.load(tmp_path / "fit.jm")
    pd.testing.assert_frame_equal(loaded.usual_exposure(visits=VISITS), gamma.usual_exposure())
    alone = loaded.usual_exposure(by="subject", visits=VISITS[ID == 0])
    pd.testing.assert_frame_equal(alone, gamma.usual_exposure(by="subject").head(1), rtol=1e-4)
    with pytest.raises(ModelError, match="pass the tables"):
        loaded.reliability()


def test_refusals(gamma):
    counts = fit_of("y ~ (1 | id)", "poisson", VISITS.assign(y=VISITS["y"].round()))
    for call, error, message in [
        (lambda: gamma.usual_exposure("yy"), ModelError, "Did you mean 'y'"),
        (lambda: gamma.usual_exposure(percentile=5), ModelError, "Did you mean 'percentiles'"),
        (lambda: gamma.usual_exposure(percentiles=[0, 50]), DataError, "between 0 and 100"),
        (lambda: gamma.usual_exposure(time=[0, 1]), ModelError, "one number"),
        (lambda: gamma.reliability(repeats=1.5), DataError, "whole numbers"),
        (lambda: counts.reliability(scale="link"), ModelError, "not poisson"),
        (lambda: fit_of("y ~ x").reliability(), ModelError, "no random effect"),
    ]:
        with pytest.raises(error, match=message):
            call()
