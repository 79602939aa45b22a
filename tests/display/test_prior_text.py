"""What is said of the priors, against the densities that a fit evaluates."""

import re
from pathlib import Path

import numpy as np
import pytest
from internals import Problem
from scipy import stats

import jointmodels as jm
from jointmodels.design.priors import resolve_priors, restore_priors
from jointmodels.display.priors import describe_fit_priors
from jointmodels.engine.likelihood import evaluate_prior
from jointmodels.priors import LKJ, PC, InformativeWishart, Normal, Ridge, Wishart

VISITS, SUBJECTS = jm.datasets.pbc()
SAVED = Path(__file__).parents[1] / "fixtures" / "version1"
DEAD = "Surv(years, status == 'dead')"
BILI = jm.Longitudinal("log(bili) ~ year + (1 + year | id)")
DEATH = jm.Event(f"{DEAD} ~ age + value(bili)", name="death")
OUTCOMES = {
    "usual": [BILI, DEATH],
    "uncorrelated": [
        jm.Longitudinal("log(bili) ~ year + (1 + year || id)"),
        jm.Event(f"{DEAD} ~ age + ranef(bili) + (1 | id)", "weibull", name="death"),
    ],
    "families": [
        BILI,
        jm.Longitudinal("albumin ~ 1 + (1 | id)", "gamma"),
        jm.Longitudinal("stage ~ 1", "ordinal"),
        jm.Longitudinal("I(stage * (bili > 1)) ~ 1", "zinegbinomial", name="count"),
        jm.Event(f"{DEAD} ~ s(value(bili))", "rw1", name="death"),
    ],
}


def model(outcomes, priors=None):
    return jm.Model(*outcomes, id="id", time="year", priors=priors)


def stated(text, name):
    """The law that the text gives for these parameters, as its name and its numbers."""
    phrases = re.split("Priors:|The priors were", text)[1].split(";")
    (phrase,) = (phrase for phrase in phrases if name in phrase.partition(" for ")[2])
    law, settings = re.search(r"([\w-]+)\((.*?)\)", phrase).groups()
    return law, [float(number) for number in re.findall(r"[\d.]+", settings)]


def log_density(law, numbers, x):
    """Of a coordinate: a coefficient, the log of an SD, or the inverse hyperbolic tangent of a pair's correlation."""
    if law == "normal":
        return stats.norm(*numbers).logpdf(x)
    if law == "half-t":
        return stats.t(numbers[0], 0, numbers[1]).logpdf(np.exp(x)) + x
    assert law == "LKJ"
    return stats.beta(numbers[0], numbers[0]).logpdf((1 + np.tanh(x)) / 2) + np.log(1 - np.tanh(x) ** 2)


def test_each_text_gives_the_laws_of_the_prior_terms(tmp_path):
    joint = model([BILI, jm.Longitudinal("albumin ~ 1"), DEATH])
    fit = joint.fit(VISITS, SUBJECTS, method="laplace")
    fit.report(tmp_path / "fit.html", plots=False)
    paragraph = re.search(r"The priors were.*?We report", (tmp_path / "fit.html").read_text("utf-8"))[0]
    problem = Problem(joint, VISITS, SUBJECTS)
    places = {(each.outcome, each.term): place for place, each in enumerate(problem._design.ledger.coordinates)}
    x = np.linspace(-1.5, 1.5, 7)

    def assert_stated(key, name, per_unit=1.0):
        thetas = np.tile(problem.theta, (len(x), 1))
        thetas[:, places[key]] = x
        for text in (str(joint), str(fit), paragraph):
            assert np.ptp(problem.log_prior(thetas)[0] - log_density(*stated(text, name), per_unit * x)) < 1e-9, name

    def slope(key, spread):
        """How far a unit of the coordinate moves the standardised coefficient."""
        moved = problem.theta + np.eye(len(problem.theta))[places[key]]
        return np.diff(problem.parameters([problem.theta, moved])[key])[0] * spread

    log_bili = np.log(VISITS["bili"]).std(ddof=0)
    year = slope(("bili", "year"), VISITS["year"].std(ddof=0) / log_bili)
    assert_stated(("bili", "year"), "coefficients of markers", year)
    age = slope(("death", "age"), SUBJECTS["age"].std(ddof=0))
    assert_stated(("death", "age"), "coefficients of hazards", age)
    assert_stated(("death", "Intercept"), "levels of log baseline", age)
    assert_stated(("death", "value(bili)"), "association", slope(("death", "value(bili)"), log_bili))
    assert_stated(("death", "baseline trend"), "trends of log baseline")
    assert_stated(("bili", "sigma"), "residual SDs")
    assert_stated(("bili", "sd(Intercept)"), "SDs of correlated")
    assert_stated(("correlation", "bili:Intercept, bili:year"), "random-effect correlations")
    assert_stated(("correlation", "bili:error, albumin:error"), "error correlations")


@pytest.mark.parametrize(
    "priors",
    [None, "inla", {"covariance": Wishart(9), "associations": Ridge()}, {"preset": "inla", "covariance": Wishart(9)}],
    ids=str,
)
@pytest.mark.parametrize("name", OUTCOMES)
def test_a_model_announces_the_priors_that_its_fit_has(name, priors):
    planned = model(OUTCOMES[name], priors)
    design = Problem(planned, VISITS, SUBJECTS)._design
    used = describe_fit_priors(design, resolve_priors(design, planned._priors).descriptions)
    announced = str(planned).replace("the largest q + 1", str(len(design.covariance.names) + 1))
    assert announced[announced.index("Priors:") :].splitlines() == used


@pytest.mark.parametrize(
    "priors",
    [
        None,
        "inla",
        {"covariance": InformativeWishart(), ("death", "age"): Normal(0, np.float64(0.1))},
        {"preset": "inla", ("bili", "sd(year)"): PC(1)},
        {"correlation": LKJ(3)},
    ],
    ids=str,
)
def test_the_record_restores_the_priors(priors):
    planned = model([BILI, jm.Longitudinal("I(stage - 1) ~ 1", "zipoisson", name="count"), DEATH], priors)
    problem = Problem(planned, VISITS, SUBJECTS)
    resolved = resolve_priors(problem._design, planned._priors, np.array([1.0, 0.2]))
    restored = restore_priors(problem._design, planned._priors, resolved.descriptions)
    assert restored.descriptions == resolved.descriptions
    assert (
        evaluate_prior(restored.terms, problem.theta[None])[0] == evaluate_prior(resolved.terms, problem.theta[None])[0]
    )


def test_a_saved_fit_keeps_the_default_that_it_was_fitted_with(monkeypatch, tmp_path):
    with monkeypatch.context() as earlier:
        earlier.setattr("jointmodels.design.priors.CORRELATION", LKJ(2.0))
        fit = model([BILI]).fit(VISITS, method="laplace")
    fit.save(tmp_path / "fit.jm")
    loaded = jm.load(tmp_path / "fit.jm")
    assert stated(str(model([BILI])), "random-effect correlations") == ("LKJ", [1])
    assert stated(str(loaded), "random-effect correlations") == ("LKJ", [2])
    np.testing.assert_array_equal(loaded.plot._priors().terms.settings, fit.plot._priors().terms.settings)


def test_format_1_fits_keep_the_priors_that_they_had():
    with pytest.warns(jm.ConvergenceWarning, match="effective draws"):
        sampled = jm.load(SAVED / "sampled" / "fit.jm")
    assert stated(str(sampled), "coefficients of hazards") == ("normal", [0, 5])
    assert stated(str(sampled), "error correlations") == ("LKJ", [1])
    inla = jm.load(SAVED / "laplace" / "fit.jm")
    assert stated(str(inla), "SDs of uncorrelated") == ("Wishart", [2, 1])
    assert inla.plot._priors().descriptions == inla.priors()["prior"].to_dict()
