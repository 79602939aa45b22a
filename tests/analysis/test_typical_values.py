"""Hazard ratios, curves and baselines at typical values, and the point estimate of a ratio."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointmodels as jm
from jointmodels.spec.term_names import listed_term, rekeyed

VISITS, SUBJECTS = jm.datasets.pbc()
VISITS = VISITS[["id", "year"]].assign(y=np.log(VISITS["bili"]))
SUBJECTS = SUBJECTS.assign(male=(SUBJECTS["sex"] == "male") * 1.0)
MEAN_AGE = SUBJECTS["age"].mean()
MIDDLE_TIME = (SUBJECTS["years"] ** 2).sum() / (2 * SUBJECTS["years"].sum())


def model_of(terms, baseline="weibull"):
    marker = jm.Longitudinal("y ~ year + (1 | id)")
    event = jm.Event(f"Surv(years, status == 'dead') ~ {terms}", baseline=baseline)
    return jm.Model(*[marker] * ("(y)" in terms), event, id="id", time="year")


@cache
def fitted(terms, shift=0.0, method="ml", baseline="weibull"):
    visits = VISITS.assign(y=VISITS["y"] + shift) if "(y)" in terms else None
    subjects = SUBJECTS.assign(age=SUBJECTS["age"] - 4 * shift, male=SUBJECTS["male"] + shift)
    return model_of(terms, baseline).fit(visits, subjects, method=method)


def coefficients(fit):
    return fit.summary().loc["event", "estimate"]


def mean_marker(fit):
    line = fit.summary().loc["y", "estimate"]
    return line["Intercept"] + line["year"] * SUBJECTS["years"].mean() / 2


def assert_same_estimates(found, expected):
    for column in ("estimate", "lower", "upper"):
        assert_allclose(found[column], expected[column], rtol=2e-3)


@pytest.mark.parametrize(
    "terms",
    [
        "value(y) * male",
        "value(y) * age * sex",
        "drug * ns(age, 2)",
        "drug * (age + I(age^2))",
        "drug + drug:age",
        "poly(value(y), 2) * age",
    ],
)
def test_nothing_depends_on_where_a_covariate_or_marker_is_centred(terms):
    original, shifted = fitted(terms), fitted(terms, 5.0)
    ratios = original.hazard_ratios()
    # The powers of a polynomial are parameters, and have no meaning apart.
    rows = [row for row in ratios.index if "I(age^2)" not in terms or "age" not in row[1]]
    assert_same_estimates(shifted.hazard_ratios().loc[rows], ratios.loc[rows])
    assert_same_estimates(*(fit.baseline_hazard([1, 6], typical=True) for fit in (shifted, original)))
    if "poly" in terms:
        assert_same_estimates(shifted.hazard_curve(values=7, reference=5), original.hazard_curve(values=2, reference=0))


def test_a_main_effect_is_that_of_the_centred_model():
    ratios = fitted("drug * age").hazard_ratios().loc["event"]
    centred = fitted(f"drug * I(age - {MEAN_AGE})").summary().loc["event"]
    assert_same_estimates(ratios.loc["drug[placebo]"], np.exp(centred.loc["drug[placebo]"].drop("kind").astype(float)))
    assert ratios["per"].tolist() == [
        "drug: placebo against penicillamine, with age at 50.02",
        "1 unit of age, where drug is penicillamine",
        "drug: placebo against penicillamine × 1 unit of age",
    ]


def test_a_ratio_beside_an_association_is_at_its_mean():
    fit = fitted("value(y) * male")
    beta, ratios = coefficients(fit), fit.hazard_ratios().loc["event"]
    expected = [beta["male"] + mean_marker(fit) * beta["value(y):male"], beta["value(y)"], beta["value(y):male"]]
    assert_allclose(np.log(ratios["estimate"]), expected)
    assert ratios["per"].tolist()[:2] == [
        f"1 unit of male, with value(y) at {mean_marker(fit):.4g}",
        "1 unit of y, with male at 0",
    ]


def test_a_ratio_that_varies_is_at_the_middle_of_the_time_at_risk():
    fit = fitted("age * sqrt(year)")
    beta, ratios = coefficients(fit), fit.hazard_ratios().loc["event"]
    assert list(ratios.index) == ["age", "age:sqrt(year)"]
    assert np.log(ratios.loc["age", "estimate"]) == pytest.approx(
        beta["age"] + beta["age:sqrt(year)"] * MIDDLE_TIME**0.5
    )
    assert ratios.loc["age", "per"] == f"1 unit of age, with year at {MIDDLE_TIME:.4g}"


def test_a_baseline_has_the_functions_of_time():
    fit = fitted("age * I(year > 3)", baseline="exponential")
    beta = coefficients(fit)
    for typical, age in ((False, 0.0), (True, MEAN_AGE)):
        early = np.exp(beta["Intercept"] + beta["age"] * age)
        late = early * np.exp(beta.get("I(year > 3)[True]", 0.0) + beta["age:I(year > 3)[True]"] * age)
        assert_allclose(fit.baseline_hazard([1, 5], typical=typical)["estimate"], [early, late])
        assert_allclose(fit.baseline_hazard(5, cumulative=True, typical=typical)["estimate"], 3 * early + 2 * late)
    assert fit.hazard_ratios()["per"].iloc[0] == "1 unit of age, where I(year > 3) is False"


def test_a_loaded_baseline_bends_at_a_typical_subjects_own_time(tmp_path):
    fit = fitted("pmax(year - age / 10, 0)", baseline="exponential")
    fit.save(tmp_path / "fit.jm")
    intercept, slope = coefficients(fit)
    bend = MEAN_AGE / 10
    found = jm.load(tmp_path / "fit.jm").baseline_hazard(9, cumulative=True, typical=True)["estimate"]
    assert_allclose(found, np.exp(intercept) * (bend + np.expm1(slope * (9 - bend)) / slope))


def test_a_curve_is_at_the_mean_of_what_it_interacts_with():
    fit = fitted("poly(value(y), 2) * age")
    beta, curve = coefficients(fit), fit.hazard_curve("poly(value(y), 2)", values=2, reference=0)
    powers = [beta[f"poly(value(y), 2)[{k}]"] + MEAN_AGE * beta[f"poly(value(y), 2)[{k}]:age"] for k in (1, 2)]
    assert np.log(curve["estimate"].item()) == pytest.approx(2 * powers[0] + 4 * powers[1])
    assert curve["given"].item() == "with age at 50.02"


def test_the_baseline_plot_is_of_a_typical_subject():
    fit = fitted("value(y) * male", baseline="exponential")
    beta, (ax,) = coefficients(fit), fit.plot.baseline_hazard().axes
    assert_allclose(ax.lines[0].get_ydata(), np.exp(beta["Intercept"] + beta["value(y)"] * mean_marker(fit)))
    assert f"with male at 0 and value(y) at {mean_marker(fit):.4g}" in ax.get_title().replace("\n", " ")


def test_splitting_follow_up_keeps_the_typical_values():
    whole = SUBJECTS[["id", "age", "status", "years"]].assign(start=0.0)
    old = whole[whole["age"] > 55]
    halves = [old.assign(years=old["years"] / 3, status="alive"), old.assign(start=old["years"] / 3)]
    model = jm.Model(jm.Event("Surv(start, years, status == 'dead') ~ age * year"), id="id", time="year")
    fit = model.fit(None, pd.concat([whole.drop(old.index), *halves]), method="ml")
    assert fit.baseline_hazard(1, typical=True)["given"].item() == "with age at 50.02"
    assert fit.hazard_ratios()["per"].iloc[0] == f"1 unit of age, with year at {MIDDLE_TIME:.4g}"


def test_a_value_that_few_share_is_not_kept():
    subjects = SUBJECTS.assign(dose=np.where(SUBJECTS["id"] == 1, 1.234, 7.0))
    fit = model_of("age + dose").fit(None, subjects, method="ml")
    assert fit.baseline_hazard(1, typical=True)["given"].item().endswith(f"dose at {subjects['dose'].mean():.4g}")


def test_a_saved_fit_keeps_its_typical_values(tmp_path):
    fit = fitted("value(y) * age * sex")
    fit.save(tmp_path / "fit.jm")
    loaded = jm.load(tmp_path / "fit.jm")
    pd.testing.assert_frame_equal(loaded.hazard_ratios(), fit.hazard_ratios())
    pd.testing.assert_frame_equal(*(each.baseline_hazard(2, True, typical=True) for each in (loaded, fit)))
    # A file of format 1 has none.
    loaded._design.predictors["event"].typical = {}
    ratios = loaded.hazard_ratios().loc["event"]
    assert_allclose(np.log(ratios["estimate"]), coefficients(fit)[ratios.index])
    assert ratios.loc["sex[male]", "per"] == "sex: male against female, with age at 0 and value(y) at 0"


def test_stated_parameters_have_typical_values():
    parameters = {("y", "Intercept"): 3, ("y", "year"): 0.5, ("y", "sigma"): 1, ("y", "sd(Intercept)"): 1}
    parameters |= {("event", "Intercept"): -4, ("event", "age"): 0.01, ("event", "value(y)"): 0.2}
    parameters |= {("event", "value(y):age"): 0.005}
    truth = model_of("value(y) * age", "exponential").at(parameters, [0, 1], SUBJECTS[["id", "age"]], 4)
    assert_allclose(np.log(truth.hazard_ratios()["estimate"]), [0.01 + 4 * 0.005, 0.2 + MEAN_AGE * 0.005, 0.005])


def test_attenuation_compares_fits_at_the_same_values():
    joint = fitted("value(y) * age")
    naive = jm.naive(model_of("value(y) * age"), VISITS, SUBJECTS, using="first", method="ml")
    table = jm.attenuation(joint, {"first": naive}).loc["event"]
    for method, beta in (("joint", coefficients(joint)), ("first", coefficients(naive))):
        expected = beta["age"] + mean_marker(joint) * beta["value(y):age"]
        assert table.loc[("age", method), "estimate"] == pytest.approx(expected)


def test_a_ratio_is_the_exponential_of_its_coefficient():
    fit = fitted("sex + value(y)", method="laplace")
    ratios = fit.hazard_ratios()
    assert_allclose(ratios["estimate"], np.exp(fit.summary().loc[ratios.index, "estimate"]), rtol=1e-10)
    naive = jm.naive(model_of("sex + value(y)"), VISITS, SUBJECTS, method="laplace")
    table = jm.attenuation(fit, {"mean": naive})
    assert_allclose(table["ratio"], np.exp(table["estimate"]), rtol=1e-10)

    curved = fitted("poly(value(y), 2)", method="laplace")
    expected = coefficients(curved).filter(like="poly") @ [3, 9]
    assert np.log(curved.hazard_curve(values=3, reference=0)["estimate"].item()) == pytest.approx(expected)


def test_a_contrast_takes_factors_in_any_order():
    fit = fitted("value(y) * age * sex")
    found = fit.contrast(("event", "sex[male]:age"), {("event", "age:sex[male]:value(y)"): 2})["estimate"]
    assert_allclose(found, coefficients(fit)[["age:sex[male]", "value(y):age:sex[male]"]] * [1, 2])


@pytest.mark.parametrize(
    ("written", "listed"),
    [
        ("dose[1:2]:ns(t, 2)[1]", "ns(t, 2)[1]:dose[1:2]"),
        ("sd(b:a)", "sd(a:b)"),
        ("y:t, y:Intercept", "y:Intercept, y:t"),
        ("b:log(a)", "b:log(a)"),
        ("dose[2:1]:ns(t, 2)[1]", "dose[2:1]:ns(t, 2)[1]"),
    ],
)
def test_only_the_order_of_factors_is_free(written, listed):
    assert listed_term(written, ["ns(t, 2)[1]:dose[1:2]", "a:b", "sd(a:b)", "y:Intercept, y:t", "a:log(b)"]) == listed


def test_one_parameter_cannot_have_two_values():
    with pytest.raises(jm.ModelError, match="same parameter"):
        rekeyed({("y", "a:b"): 1, ("y", "b:a"): 2}, [("y", "a:b")])


def test_priors_parameters_and_plots_take_factors_in_any_order():
    event = jm.Event("Surv(years, status == 'dead') ~ age * sex", baseline="exponential")
    priors = {("event", "sex[male]:age"): jm.priors.Normal(0.02, 1e-4)}
    model = jm.Model(event, id="id", time="year", priors=priors)
    fit = model.fit(None, SUBJECTS, method="laplace")
    assert coefficients(fit)["age:sex[male]"] == pytest.approx(0.02, abs=1e-4)
    assert len(fit.plot.posteriors(term="sex[male]:age").axes) == 1
    parameters = fit.summary()["estimate"].rename({"age:sex[male]": "sex[male]:age"})
    truth = model.at(parameters, None, SUBJECTS[["id", "age", "sex"]], 5)
    assert_allclose(coefficients(truth), coefficients(fit))
