"""Priors, in the user's units, against scipy.stats and against posteriors with closed forms."""

import copy
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from internals import Problem
from scipy import integrate, special, stats

import jointmodels as jm
from jointmodels.design.priors import resolve_priors
from jointmodels.display.priors import used_priors
from jointmodels.engine.likelihood import evaluate_prior
from jointmodels.priors import LKJ, PC, Gamma, HalfT, InformativeWishart, Normal, Ridge, StudentT, Wishart
from jointmodels.spec.priors import PriorChoices

VISITS, SUBJECTS = jm.datasets.pbc()
BILI = jm.Longitudinal("log(bili) ~ year + (1 + year | id)")
DEATH = jm.Event("Surv(years, status == 'dead') ~ drug + age + value(bili)", name="death")


def pbc1(priors=None):
    return jm.Model(BILI, DEATH, id="id", time="year", priors=priors)


def three_effects(priors):
    # The kernels put binary markers last, so their order of effects is not the user's.
    return jm.Model(
        jm.Longitudinal("spiders ~ 1 + (1 | id)", family="binomial"),
        BILI,
        jm.Event("Surv(years, status == 'dead') ~ age + value(bili) + ranef(spiders)", "weibull", name="death"),
        id="id",
        time="year",
        priors=priors,
    )


def truncated(law):
    return lambda x: law.logpdf(x) - law.logsf(0)


def on_precision(law):
    return lambda sd: law.logpdf(sd**-2) + np.log(2 * sd**-3)


# Each prior, with its log density.
SINGLES = {
    ("spiders", "Intercept"): (Normal(-1, 3), stats.norm(-1, 3).logpdf),
    ("bili", "Intercept"): (StudentT(4, 1, 2), stats.t(4, 1, 2).logpdf),
    ("bili", "year"): (Normal(0.1, 0.2), stats.norm(0.1, 0.2).logpdf),
    ("bili", "sigma"): (Gamma(2, 0.5, on="precision"), on_precision(stats.gamma(2, scale=2))),
    ("death", "Intercept"): (Normal(-5, 4), stats.norm(-5, 4).logpdf),
    ("death", "age"): (StudentT(3, 0, 0.05), stats.t(3, 0, 0.05).logpdf),
    ("death", "value(bili)"): (Normal(1, 0.5), stats.norm(1, 0.5).logpdf),
    ("death", "ranef(spiders)[Intercept]"): (StudentT(7, -1, 2), stats.t(7, -1, 2).logpdf),
    ("death", "shape"): (Gamma(3, 2), stats.gamma(3, scale=0.5).logpdf),
}
POSITIVES = [
    (Normal(0.5, 2), truncated(stats.norm(0.5, 2))),
    (StudentT(5, -0.5, 2), truncated(stats.t(5, -0.5, 2))),
    (HalfT(1, 0.7), stats.halfcauchy(scale=0.7).logpdf),
    (Gamma(2.5, 3), stats.gamma(2.5, scale=1 / 3).logpdf),
    (Gamma(2.5, 3, on="precision"), on_precision(stats.gamma(2.5, scale=1 / 3))),
    (PC(2, 0.05), stats.expon(scale=2 / stats.expon.isf(0.05)).logpdf),
]
SDS = [("spiders", "sd(Intercept)"), ("bili", "sd(Intercept)"), ("bili", "sd(year)")]
PAIRS = np.triu_indices(3, 1)


def correlation_matrix(row):
    upper = np.zeros((3, 3))
    upper[PAIRS] = row["correlation"]
    return np.eye(3) + upper + upper.T


def covariance_matrix(row):
    return correlation_matrix(row) * np.outer(row[SDS], row[SDS])


def assert_density(model, log_density, coordinates=lambda row: row.to_numpy()):
    """The prior of θ must be `log_density`, which is one of `coordinates`, times their Jacobian."""
    problem, rng = Problem(model, VISITS, SUBJECTS), np.random.default_rng(0)
    for theta in problem.theta + rng.normal(0, 0.5, (3, len(problem.theta))):
        moves = 1e-5 * np.eye(len(theta))
        up, down = (
            np.array([coordinates(row) for _, row in problem.parameters(theta + sign * moves).iterrows()])
            for sign in (1, -1)
        )
        expected = log_density(problem.parameters(theta).iloc[0]) + np.linalg.slogdet((up - down) / 2e-5)[1]
        assert problem.log_prior(theta)[0][0] == pytest.approx(expected, abs=1e-6)


def laws(table):
    return {key: prior for key, (prior, _) in table.items()}


def summed(table, row):
    return sum(log_density(row[key]) for key, (_, log_density) in table.items())


def lkj(matrix, shape):
    """Lewandowski, Kurowicka and Joe's density, with their constant."""
    left = np.arange(1, len(matrix))
    beta = shape + (left - 1) / 2
    constant = ((2 * shape - 2 + left) * left * np.log(2) + left * special.betaln(beta, beta)).sum()
    return (shape - 1) * np.linalg.slogdet(matrix)[1] - constant


@pytest.mark.parametrize("positive", POSITIVES, ids=lambda pair: str(pair[0]))
@pytest.mark.parametrize("shape", [0.7, 3.0])
def test_single_priors_and_lkj(positive, shape):
    table = SINGLES | dict.fromkeys([*SDS, ("bili", "sigma")], positive)
    model = three_effects(laws(table) | {"correlation": LKJ(shape)})
    assert_density(model, lambda row: summed(table, row) + lkj(correlation_matrix(row), shape))


MATRIX = np.array([[4.0, 0.5, -0.1], [0.5, 1.0, 0.05], [-0.1, 0.05, 0.1]])


def with_covariance(row):
    return np.append(row.drop([*SDS, *row[["correlation"]].index]), covariance_matrix(row)[np.triu_indices(3)])


@pytest.mark.parametrize(
    ("prior", "df", "scale"),
    [
        (Wishart(), 4, np.eye(3)),
        (Wishart(2.5, [4, 1, 0.1]), 2.5, np.diag([4, 1, 0.1])),
        (Wishart(7, MATRIX), 7, MATRIX),
    ],
    ids=["number", "diagonal", "matrix"],
)
def test_wishart(prior, df, scale):
    model, law = three_effects(laws(SINGLES) | {"covariance": prior}), stats.invwishart(df, scale)
    assert_density(model, lambda row: summed(SINGLES, row) + law.logpdf(covariance_matrix(row)), with_covariance)


def test_inla_density():
    table = dict.fromkeys(SINGLES, (None, stats.norm(0, 10).logpdf)) | {
        ("bili", "sigma"): (None, on_precision(stats.gamma(1, scale=1 / 5e-5))),
        ("death", "ranef(spiders)[Intercept]"): (None, stats.norm(0, 1).logpdf),
        ("death", "shape"): (None, stats.lognorm(1).logpdf),
    }
    law = stats.invwishart(4, np.eye(3))
    assert_density(
        three_effects("inla"), lambda row: summed(table, row) + law.logpdf(covariance_matrix(row)), with_covariance
    )


@pytest.mark.parametrize("random", ["(1 | id)", "(1 + year || id)"])
def test_inla_gives_uncorrelated_effects_and_frailties_gamma_precisions(random):
    marker = jm.Longitudinal(f"log(bili) ~ 1 + {random}")
    event = jm.Event("Surv(years, status == 'dead') ~ 1 + (1 | id)", "exponential", name="death")

    def log_density(row):
        coefficients = [("bili", "Intercept"), ("death", "Intercept")]
        frailty = ("death", "sd(Intercept)")
        sds = row.drop([*coefficients, frailty])
        return (
            stats.norm(0, 10).logpdf(row[coefficients]).sum()
            + on_precision(stats.gamma(4))(row[frailty])
            + on_precision(stats.gamma(1, scale=1 / 5e-5))(sds).sum()
        )

    assert_density(jm.Model(marker, event, id="id", time="year", priors="inla"), log_density)


def test_inla_takes_every_wishart_s_df_from_the_largest_block():
    albumin = jm.Longitudinal("albumin ~ year + (1 + year + I(year^2) | id)")
    model = jm.Model(BILI, albumin, id="id", time="year", correlate=False, priors="inla")
    shown = model.fit(VISITS, method="laplace").priors()["prior"]
    assert shown["bili", "sd(year)"] == shown["albumin", "sd(year)"] == "Wishart(df=4.0, scale=1.0)"


def logit_normal(mean, precision):
    return lambda p: stats.norm(mean, precision**-0.5).logpdf(special.logit(p)) - np.log(p * (1 - p))


@pytest.mark.parametrize(
    ("marker", "term", "log_density"),
    [
        (jm.Longitudinal("I(stage - 1) ~ 1", "zipoisson", name="y"), "zero", logit_normal(-1, 0.2)),
        (
            jm.Longitudinal("stage ~ 1", "betabinomial", trials=10, name="y"),
            "precision",
            # INLA's parameter is the correlation between trials, 1 / (1 + precision).
            lambda precision: logit_normal(0, 0.4)(1 / (1 + precision)) - 2 * np.log1p(precision),
        ),
    ],
    ids=["zero", "betabinomial"],
)
def test_inla_s_logit_normal_laws(marker, term, log_density):
    model = jm.Model(marker, id="id", time="year", priors="inla")
    assert_density(model, lambda row: stats.norm(0, 10).logpdf(row["y", "Intercept"]) + log_density(row["y", term]))


def test_the_default_is_flat_in_a_correlation_of_random_effects():
    markers = [jm.Longitudinal(f"{name} ~ 1 + (1 | id)") for name in ("albumin", "bili")]
    problem = Problem(jm.Model(*markers, id="id", time="year", errors="independent"), VISITS)
    thetas = np.tile(problem.theta, (5, 1))
    thetas[:, problem._design.reported[-1].place] = np.linspace(-1, 2, 5)
    correlations = problem.parameters(thetas)["correlation"].to_numpy().ravel()
    assert np.ptp(correlations) > 1.5
    # The coordinate is the correlation's inverse hyperbolic tangent.
    assert np.ptp(problem.log_prior(thetas)[0] - np.log(1 - correlations**2)) < 1e-9
    assert LKJ().shape == 2


def test_a_row_that_follows_from_the_others_takes_no_prior():
    design = Problem(pbc1(), VISITS, SUBJECTS)._design
    before = {preset: resolve_priors(design, PriorChoices(preset)).terms for preset in ("default", "inla")}
    age = next(row for row in design.reported if row.term == "age")
    design.reported.append(age._replace(term="year", place=-1))
    for preset, terms in before.items():
        priors = resolve_priors(design, PriorChoices(preset))
        assert "follows from the other" in priors.descriptions["death", "year"]
        assert evaluate_prior(priors.terms, design.start[None])[0] == evaluate_prior(terms, design.start[None])[0]
        assert "follows" not in " ".join(used_priors(design, priors.descriptions))
    with pytest.raises(jm.ModelError, match="main effect of time that follows from the other"):
        resolve_priors(design, PriorChoices(overrides={("death", "year"): Normal()}))


@pytest.mark.parametrize(("family", "term"), [("gamma", "shape"), ("beta", "precision")])
def test_family_parameters_that_are_not_sds(family, term):
    table = {
        ("albumin", "Intercept"): (Normal(1, 2), stats.norm(1, 2).logpdf),
        ("albumin", term): (Gamma(2, 0.1), stats.gamma(2, scale=10).logpdf),
    }
    marker = jm.Longitudinal("albumin ~ 1", family=family, bounds=(0, 10) if family == "beta" else None)
    assert_density(jm.Model(marker, id="id", time="year", priors=laws(table)), lambda row: summed(table, row))


def test_defaults_are_scaled_to_the_data():
    y = VISITS["albumin"]
    table = {
        ("albumin", "Intercept"): (None, stats.norm(y.mean(), 2.5 * y.std(ddof=0)).logpdf),
        ("albumin", "sigma"): (None, truncated(stats.t(3, 0, 2.5 * y.std(ddof=0)))),
        ("albumin", "sd(Intercept)"): (None, truncated(stats.t(3, 0, 2.5 * y.std(ddof=0)))),
    }
    model = jm.Model(jm.Longitudinal("albumin ~ 1 + (1 | id)"), id="id", time="year")
    assert_density(model, lambda row: summed(table, row))
    half_t = f"default: half-t(3, {2.5 * y.std(ddof=0):.3g})"
    expected = [f"default: normal({y.mean():.3g}, {2.5 * y.std(ddof=0):.3g})", half_t, half_t]
    assert list(model.fit(VISITS).priors()["prior"]) == expected


@pytest.mark.parametrize(
    ("priors", "log_density"),
    [(None, stats.expon(scale=0.5).logpdf), ({"smoothing": HalfT(1, 0.7)}, stats.halfcauchy(scale=0.7).logpdf)],
)
def test_smoothing_sd(priors, log_density):
    problem, log_sds = Problem(pbc1(priors), VISITS, SUBJECTS), np.linspace(-4, 2, 5)
    thetas = np.tile(problem.theta, (5, 1))
    found = problem.log_prior_with_smoothing(thetas, log_sds) - problem.log_prior(thetas)[0]
    np.testing.assert_allclose(found, log_density(np.exp(log_sds)) + log_sds, atol=1e-9)


def test_a_normal_prior_on_a_log_rate():
    """The posterior is a one-dimensional integral."""
    visits = pd.DataFrame({"id": range(6), "time": 0.0, "y": [0, 2, 1, 0, 0, 1]})
    model = jm.Model(
        jm.Longitudinal("y ~ 1", family="poisson"), id="id", time="time", priors={("y", "Intercept"): Normal(1, 0.7)}
    )
    fit, grid = model.fit(visits, method="mcmc", draws=2000), np.linspace(-5, 4, 2001)
    mass = stats.norm.pdf(grid, 1, 0.7) * stats.poisson.pmf(visits[["y"]], np.exp(grid)).prod(axis=0)
    error = fit.diagnostics["parameters"]["mcse"].item()
    assert fit.summary()["estimate"].item() == pytest.approx(grid @ mass / mass.sum(), abs=4 * error)
    criteria = fit.criteria().loc["overall"]
    evidence = np.log(integrate.trapezoid(mass, grid))
    assert criteria["log_evidence"] == pytest.approx(evidence, abs=4 * criteria["log_evidence_error"])


def test_inla_inflates_the_slope_variance_as_inlajoint_does():
    inla, default = (pbc1(priors).fit(VISITS, SUBJECTS).summary(variances=True) for priors in ("inla", None))
    # INLAjoint gives 0.041, to two digits; maximum likelihood gives 0.032.
    row = inla.loc["bili", "var(year)"]
    assert row["estimate"] == pytest.approx(0.041, abs=0.0005 + 0.15 * row["sd"])
    assert default.loc[("bili", "var(year)"), "estimate"] < 0.036


def test_informative_wishart_is_scaled_by_the_likelihood_s_sds():
    sds = pbc1().fit(VISITS, SUBJECTS, method="ml").summary().query("kind == 'sd'")["estimate"]
    informative, written = (
        pbc1({"covariance": prior}).fit(VISITS, SUBJECTS).summary()["estimate"]
        for prior in (InformativeWishart(), Wishart(4, list(sds)))
    )
    np.testing.assert_allclose(informative, written, rtol=1e-5)


@pytest.mark.parametrize("method", ["laplace", "mcmc"])
def test_ridge_is_a_scale_mixture_of_normals(method):
    """Reweighting a fit under a wide normal prior gives the ridge's posterior and evidence."""
    key, scale, wide = ("death", "value(bili)"), 0.3, stats.norm(0, 2)
    event = jm.Event("Surv(years, status == 'transplant') ~ value(bili)", "exponential", name="death")
    plain, ridge = (
        jm.Model(BILI, event, id="id", time="year", priors=priors).fit(VISITS, SUBJECTS, method=method)
        for priors in ({key: Normal(0, 2)}, {"associations": Ridge(scale)})
    )
    draws, sds = plain.draws(4000)[key].to_numpy(), stats.expon(scale=scale).ppf((np.arange(2000) + 0.5) / 2000)
    sds /= np.log(VISITS["bili"]).std(ddof=0)
    weights = stats.norm.pdf(draws[:, None], 0, sds).mean(axis=1) / wide.pdf(draws)
    found = ridge.summary().loc[key]
    assert found["estimate"] == pytest.approx(np.average(draws, weights=weights), abs=0.15 * found["sd"])
    assert found["estimate"] < draws.mean() - 0.3 * found["sd"]
    compared = pd.concat([plain.criteria().iloc[:1], ridge.criteria().iloc[:1]])
    error = np.linalg.norm([*compared["log_evidence_error"], stats.variation(weights) / np.sqrt(1000)])
    assert compared["log_evidence"].diff().iloc[1] == pytest.approx(np.log(weights.mean()), abs=4 * error)


def test_priors_are_shown():
    model = pbc1({("death", "age"): Normal(0, 0.001), ("bili", "sigma"): PC(1), "covariance": Wishart()})
    fit = model.fit(VISITS, SUBJECTS)
    for text in map(str, (model, fit)):
        assert "Normal(mean=0, sd=0.001) for age in death" in text
        assert "Wishart(" in text and "LKJ" not in text
    shown = fit.priors()["prior"]
    assert list(shown.index) == [*fit.summary().index, ("death", "smoothing")]
    assert shown["bili", "sigma"] == "PC(upper=1, probability=0.01)"
    assert shown["bili", "sd(year)"] == "Wishart(df=3.0, scale=1.0)"
    assert shown["death", "drug[placebo]"].startswith("default: normal(0, ")
    assert fit.summary().loc[("death", "age"), "sd"] == pytest.approx(0.001, rel=0.02)  # the prior dominates


def test_a_preset_takes_overrides():
    shown = pbc1({"preset": "inla", ("death", "age"): Normal(0, 1)}).fit(VISITS, SUBJECTS).priors()["prior"]
    assert (shown["death", "age"], shown["bili", "year"]) == (str(Normal(0, 1)), str(Normal(0.0, 10.0)))


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (Normal, (0, 0)),
        (Normal, (0, np.inf)),
        (Normal, (np.nan, 1)),
        (Normal, (0, "1")),
        (StudentT, (0,)),
        (HalfT, (3, -1)),
        (Gamma, (0, 0)),
        (PC, (1, 1)),
        (LKJ, (0,)),
        (Wishart, (-1,)),
        (Wishart, (3, [[1, 2], [2, 1]])),
        (Wishart, (3, [[1, 0.5], [0, 1]])),
        (Wishart, (3, [1, np.inf])),
        (Wishart, (3, "big")),
        (InformativeWishart, (0,)),
        (Ridge, (0,)),
    ],
)
def test_improper_priors(kind, arguments):
    with pytest.raises(jm.ModelError, match="not a proper prior"):
        kind(*arguments)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ("inal", "Did you mean 'inla'"),
        ([Normal()], "a mapping"),
        ({"covarience": Wishart()}, "Did you mean 'covariance'"),
        ({"age": Normal()}, "(outcome, term)"),
        ({("deth", "age"): Normal()}, "Did you mean 'death'"),
        ({("death", "agee"): Normal()}, "Did you mean 'age'"),
        ({("death", "age"): "normal"}, "jm.priors.Normal(0, 1)"),
        ({("death", "age"): Normal}, "jm.priors.Normal(0, 1)"),
        ({("bili", "smoothing"): PC(1)}, "no parameter 'smoothing'"),
        ({("bili", "associations"): Ridge()}, "no parameter 'associations'"),
        ({("death", "covariance"): LKJ()}, "no parameter 'covariance'"),
        ({("death", "age"): HalfT()}, "can be negative"),
        ({("bili", "sigma"): LKJ()}, "cannot be the prior"),
        ({"covariance": Normal()}, "LKJ, Wishart"),
        ({"associations": Normal()}, "Use Ridge"),
        ({"smoothing": Ridge()}, "cannot be the prior"),
        ({"covariance": Wishart(1)}, "df above 1"),
        ({"covariance": Wishart(4, [1, 1, 1])}, "2 by 2"),
        ({"covariance": Wishart(), "correlation": LKJ()}, "not both"),
        ({"covariance": Wishart(), ("bili", "sd(year)"): HalfT()}, "two priors"),
        ({"associations": Ridge(), ("death", "value(bili)"): Normal()}, "two priors"),
        ({("correlation", "bili:Intercept, bili:year"): Normal()}, "share a prior"),
    ],
)
def test_misspelt_unused_or_wrong_kind(priors, message):
    with pytest.raises(jm.ModelError, match=re.escape(message)):
        pbc1(priors).fit(VISITS, SUBJECTS)


def test_lkj_needs_a_correlation():
    model = jm.Model(jm.Longitudinal("albumin ~ (1 | id)"), id="id", time="year", priors={"correlation": LKJ(1)})
    with pytest.raises(jm.ModelError, match="no correlation"):
        model.fit(VISITS)


def test_maximum_likelihood_has_no_priors():
    with pytest.raises(jm.ModelError, match="uses no priors"):
        pbc1("inla").fit(VISITS, SUBJECTS, method="ml")
    with pytest.raises(jm.ModelError, match="no priors"):
        pbc1().fit(VISITS, SUBJECTS, method="ml").priors()


def test_misspelt_classes_and_settings():
    with pytest.raises(jm.ModelError, match="Did you mean 'scale'"):
        HalfT(scael=1)
    with pytest.raises(jm.ModelError, match="Did you mean 'precision'"):
        Gamma(1, 1, on="precison")
    with pytest.raises(AttributeError, match="Did you mean 'Normal'"):
        jm.priors.normal(0, 1)


def test_priors_survive_copying():
    prior = Gamma(shape=2, rate=3, on="precision")
    assert pickle.loads(pickle.dumps(prior)) == copy.deepcopy(prior) == prior
