"""Formulas for a family's parameters, against other packages, quadrature and simulated truth."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support.recovery import assert_recovered, event_times, long_table, visit_times

import jointmodels as jm
from jointmodels import Event, Longitudinal
from jointmodels.components.families import FAMILIES

VISITS, SUBJECTS = jm.datasets.pbc()
SUBJECTS = SUBJECTS.assign(age10=(SUBJECTS["age"] - 50) / 10, male=(SUBJECTS["sex"] == "male").astype(int))
LINE = "log(bili) ~ year + (1 + year | id)"
DEATH = Event("Surv(years, status == 'dead') ~ age10 + value(bili) + mean(bili.sigma)", "weibull")


def model(*outcomes, **options):
    return jm.Model(*outcomes, id="id", time="year", **options)


@cache
def variability(method="ml"):
    return model(Longitudinal(LINE, parameters={"sigma": "1 + (1 | id)"}), DEATH).fit(VISITS, SUBJECTS, method=method)


def assert_matches(fit, log_likelihood, expected):
    """Each expected row is an estimate and its standard error."""
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=0.1)
    for key, (estimate, error) in expected.items():
        assert fit.summary().loc[key, "estimate"] == pytest.approx(estimate, abs=0.1 * error), key
        assert fit.summary().loc[key, "sd"] == pytest.approx(error, rel=0.05), key


def test_covariates_of_sigma_match_glmmtmb():
    fit = model(Longitudinal(LINE, parameters={"sigma": "year + male"})).fit(VISITS, SUBJECTS, method="ml")
    expected = {"Intercept": (-1.0087, 0.031), "year": (-0.0124, 0.0068), "male": (-0.023, 0.058)}
    assert_matches(fit, -1524.16, {("bili.sigma", term): row for term, row in expected.items()})
    assert ("bili", "sigma") not in fit.summary().index


def test_an_independent_random_sigma_matches_quadrature():
    fit = model(Longitudinal(LINE, parameters={"sigma": "1 + (1 | id)"}), correlate=False).fit(VISITS, method="ml")
    expected = {("bili.sigma", "Intercept"): (-1.206, 0.036), ("bili.sigma", "sd(Intercept)"): (0.437, 0.031)}
    assert_matches(fit, -1387.12, expected)


def test_variability_in_a_hazard_matches_quadrature():
    expected = {
        ("event", "value(bili)"): (1.284, 0.120),
        ("event", "mean(bili.sigma)"): (1.85, 1.11),
        ("bili.sigma", "Intercept"): (-1.149, 0.039),
        ("bili.sigma", "sd(Intercept)"): (0.457, 0.032),
    }
    assert_matches(variability(), -1726.61, expected)
    correlations = variability().summary().loc["correlation", "estimate"]
    found = [correlations[f"bili:{term}, bili.sigma:Intercept"] for term in ("Intercept", "year")]
    assert_allclose(found, [0.436, 0.652], atol=0.01)


CONSTANT = {"sigma": 0.3, "shape": 8.0, "precision": 12.0, "size": 4.0, "zero": 0.25, "df": 3.0}
EVERY_PARAMETER = [(family.name, each.name) for family in FAMILIES.values() for each in family.parameters]


@pytest.mark.parametrize(("family", "parameter"), EVERY_PARAMETER)
@pytest.mark.parametrize("right", ["x", "year"])
def test_every_parameter_takes_a_formula(family, parameter, right):
    """The data are drawn with constant parameters, one group at a time, so the truth owes nothing to the formula."""
    options = {"family": family} | ({"trials": 12} if FAMILIES[family].takes_trials else {})
    formula, link = "y ~ 1 + (1 | id)", special.logit if parameter == "zero" else np.log
    values = CONSTANT[parameter], CONSTANT[parameter] * 2.5
    truth = {("y", each.name): CONSTANT[each.name] for each in FAMILIES[family].parameters}
    truth |= {("y", "Intercept"): 2.0 if FAMILIES[family].links == ("log",) else 1.0, ("y", "sd(Intercept)"): 0.3}
    subjects = pd.DataFrame({"id": range(600), "x": np.arange(600) % 2})
    plain = model(Longitudinal(formula, **options))
    # One seed gives both draws the same random effects.
    drawn = [plain.simulate(truth | {("y", parameter): value}, range(8), subjects, seed=1)[0] for value in values]
    visits = drawn[0].assign(year=drawn[0]["year"] // 4, x=drawn[0]["id"] % 2)
    visits["y"] = np.where(visits[right] == 1, drawn[1]["y"], drawn[0]["y"])
    fit = model(Longitudinal(formula, parameters={parameter: right}, **options)).fit(
        visits, method="ml", duplicates="keep"
    )
    del truth["y", parameter]
    truth |= {(f"y.{parameter}", "Intercept"): link(values[0]), (f"y.{parameter}", right): np.diff(link(values))[0]}
    assert_recovered(fit, truth)


def test_censored_rows_and_each_observation_s_likelihood():
    limit, marker = 3.0, Longitudinal("albumin ~ year", limits=(3.0, None), parameters={"sigma": "year"})
    fit = model(marker).fit(VISITS, method="ml")
    estimate = fit.summary()["estimate"]
    mean = estimate["albumin", "Intercept"] + estimate["albumin", "year"] * VISITS["year"]
    law = stats.norm(
        mean, np.exp(estimate["albumin.sigma", "Intercept"] + estimate["albumin.sigma", "year"] * VISITS["year"])
    )
    expected = np.where(VISITS["albumin"] <= limit, law.logcdf(limit), law.logpdf(VISITS["albumin"]))
    assert fit.log_likelihood == pytest.approx(expected.sum(), abs=1e-6)


@cache
def two_part():
    """An intake with true zeros, whose chance and amount both differ between subjects. Death follows its mean."""
    rng, n = np.random.default_rng(3), 1200
    t, z = visit_times(rng, n), rng.normal(size=(2, n, 1))
    log_amount, logit_zero = 1 + 0.5 * z[0], lambda t: -0.5 + 0.1 * t + 1.0 * (-0.6 * z[0] + 0.8 * z[1])
    y = rng.lognormal(log_amount + 0 * t, 0.4) * (rng.random(t.shape) > special.expit(logit_zero(t)))
    death = event_times(rng, lambda s: 0.1 * np.exp(0.3 * np.exp(log_amount + 0.08) * special.expit(-logit_zero(s))))
    subjects = pd.DataFrame({"id": range(n), "stop": np.minimum(death, 5), "dead": death < 5})
    visits = long_table(t, y=y).rename(columns={"t": "year"})
    visits = visits[visits["year"] < subjects["stop"].to_numpy()[visits["id"]]]
    marker = Longitudinal("y ~ 1 + (1 | id)", family="hurdle_lognormal", parameters={"zero": "year + (1 | id)"})
    return model(marker, Event("Surv(stop, dead) ~ mean(y)", "exponential")).fit(visits, subjects, method="ml")


def test_a_two_part_marker_recovers_the_truth():
    truth = {("y", "Intercept"): 1, ("y", "sd(Intercept)"): 0.5, ("y", "sigma"): 0.4, ("event", "mean(y)"): 0.3}
    truth |= {("y.zero", "Intercept"): -0.5, ("y.zero", "year"): 0.1, ("y.zero", "sd(Intercept)"): 1.0}
    truth |= {("correlation", "y:Intercept, y.zero:Intercept"): -0.6, ("event", "Intercept"): np.log(0.1)}
    assert_recovered(two_part(), truth)


def test_the_mean_of_a_two_part_marker_allows_for_its_zeros():
    fitted = two_part().fitted()
    assert fitted["estimate"].mean() == pytest.approx(fitted["observed"].mean(), rel=0.03)
    with pytest.raises(jm.ModelError, match="depends on the formula for zero"):
        two_part().usual_exposure()


def test_the_mean_of_a_lognormal_marker_follows_its_sigma():
    marker = Longitudinal("y ~ 1", family="lognormal", parameters={"sigma": "year"})
    truth = {("y", "Intercept"): 1.0, ("y.sigma", "Intercept"): -1.0, ("y.sigma", "year"): 0.5}
    truth |= {("event", "Intercept"): -3.0, ("event", "mean(y):x"): 0.2}
    subjects = pd.DataFrame({"id": [0, 1], "x": [0.0, 1.0]})
    stated = model(marker, Event("Surv(stop, dead) ~ mean(y):x", "exponential")).at(truth, [0, 1, 2], subjects, 3)
    times = np.linspace(0, 2, 2001)
    means = np.exp(1 + np.exp(2 * (0.5 * times - 1)) / 2)
    predicted = stated.predict(pd.DataFrame({"id": [1], "year": 0.0, "y": 2.0}), subjects[1:], times=[2.0])
    assert predicted.longitudinal["estimate"].iloc[-1] == pytest.approx(means[-1], rel=1e-6)
    risk = -np.expm1(-np.trapezoid(np.exp(-3 + 0.2 * means), times))
    assert predicted.events.query("outcome == 'event'")["estimate"].iloc[-1] == pytest.approx(risk, rel=1e-3)


def test_an_erratic_patient_gets_wider_limits():
    year, wobble = np.arange(8) / 2, (-1.0) ** np.arange(8)
    visits = pd.DataFrame({"id": np.repeat([1, 2], 8), "year": np.tile(year, 2)})
    visits["bili"] = np.exp(0.5 + np.concatenate([0.05 * wobble, 0.8 * wobble]))
    subjects = pd.DataFrame({"id": [1, 2], "age10": 0.0})
    predicted = variability().predict(visits, subjects, times=[3.5], kind="observation").longitudinal
    calm, erratic = predicted["upper"] - predicted["lower"]
    assert erratic > 3 * calm


def test_simulated_data_give_back_their_parameters():
    fit = variability()
    subjects = pd.DataFrame({"id": range(1500), "age10": np.linspace(-2, 2, 1500)})
    visits, subjects = fit.simulate(np.arange(10.0), subjects, censoring=10, seed=2)
    refit = model(Longitudinal(LINE, parameters={"sigma": "1 + (1 | id)"}), DEATH).fit(visits, subjects, method="ml")
    assert_recovered(refit, fit.summary()["estimate"].to_dict())


def test_residuals_allow_for_each_subject_s_sigma():
    constant = model(Longitudinal(LINE)).fit(VISITS, method="ml")
    tails = [
        stats.kurtosis(fit.residuals(kind="quantile").query("outcome == 'bili'")["residual"])
        for fit in (constant, variability())
    ]
    assert abs(tails[1]) < 0.7 < tails[0] / 2


def test_a_model_can_go_to_another_process():
    marker = pickle.loads(pickle.dumps(Longitudinal("y ~ 1", family="hurdle_gamma", parameters={"shape": "year"})))
    assert [parameter.name for parameter in marker.constant_parameters] == ["zero"]


def test_the_model_is_described(tmp_path):
    fit = variability("laplace")
    assert "log(sigma) = beta0 + b0_i" in str(model(Longitudinal(LINE, parameters={"sigma": "1 + (1 | id)"})))
    assert "bili.sigma: the log of sigma" in str(fit)
    assert fit.hazard_ratios().loc[("event", "mean(bili.sigma)"), "per"].startswith("1 unit of bili.sigma")
    fit.report(tmp_path / "report.html")
    assert "Its sigma had its own predictor (log link), with a random intercept" in (
        tmp_path / "report.html"
    ).read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"parameters": {"sigam": "year"}}, "sigam.*sigma"),
        ({"parameters": {"sigma": "year"}, "family": "poisson"}, "has no parameter 'sigma'"),
        ({"parameters": ["sigma"]}, "must map names to right sides"),
        ({"parameters": {"sigma": "y ~ year"}}, "only a right side"),
        ({"parameters": {"sigma": "bili"}}, "on its own right side"),
        ({"parameters": {"sigma": "(1 | centre)"}}, "grouped by the model's id"),
        ({"parameters": {"sigma": "mean(bili)"}, "family": "lognormal"}, "cycle"),
    ],
)
def test_bad_formulas_are_refused(options, cause):
    with pytest.raises(jm.ModelError, match=cause):
        model(Longitudinal("bili ~ year + (1 | id)", **options))


def test_a_name_that_is_also_a_column_or_an_outcome_is_refused():
    marker = Longitudinal(LINE, parameters={"sigma": "year"})
    with pytest.raises(jm.DataError, match="also of a column"):
        model(marker).fit(VISITS.assign(**{"bili.sigma": 1.0}))
    with pytest.raises(jm.ModelError, match=r"2 outcomes are named 'bili\.sigma'"):
        model(marker, Longitudinal("albumin ~ year", name="bili.sigma"))


def test_a_random_sigma_needs_repeated_visits():
    with pytest.raises(jm.DataError, match="no subject has more than one measurement"):
        model(Longitudinal("albumin ~ 1", parameters={"sigma": "1 + (1 | id)"})).fit(VISITS.drop_duplicates("id"))
