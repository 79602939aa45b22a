"""Marginal associations of fitted models: uncertainty, options, saved fits and refusals."""

import numpy as np
import pandas as pd
import pytest

import jointmodels as jm
from jointmodels.analysis.marginal import averaging

VISITS, SUBJECTS = jm.datasets.pbc()
VISITS = VISITS.assign(
    grade=pd.cut(VISITS.albumin, [0, 3, 3.6, 10], labels=["low", "mid", "high"]),
    late=(VISITS.year > 1 + VISITS.id % 3).astype(float),
    spots=VISITS.spiders.map({0: "no", 1: "yes"}),
)
BILI = jm.Longitudinal("log(bili) ~ year + (1 + year | id)")
ALBUMIN = jm.Longitudinal("albumin ~ year + (1 | id)")
COLUMNS = ["estimate", "sd", "lower", "median", "upper"]


def fitted(*outcomes, method="laplace", **options):
    model = jm.Model(*outcomes, id="id", time="year", errors="independent")
    return model.fit(VISITS, SUBJECTS, method, threads=1, **options)


@pytest.fixture(scope="module")
def plain():
    return fitted(BILI, ALBUMIN)


@pytest.fixture(scope="module")
def adjusted():
    bili = jm.Longitudinal("log(bili) ~ year + age + (1 | id)")
    return fitted(bili, jm.Longitudinal("spots ~ year + age + sex + value(bili) + (1 | id)", "binomial"))


def closed_form(p, s, t):
    """The mean albumin at time t, given a log bilirubin of 1 and then 2 at time s."""
    a, b, c = p["bili", "sd(Intercept)"], p["bili", "sd(year)"] * s, p["albumin", "sd(Intercept)"]
    shared = c * a * p["correlation", "bili:Intercept, albumin:Intercept"]
    shared += c * b * p["correlation", "bili:year, albumin:Intercept"]
    variance = a * a + b * b + 2 * a * b * p["correlation", "bili:Intercept, bili:year"] + p["bili", "sigma"] ** 2
    bili, albumin = (p[name, "Intercept"] + p[name, "year"] * time for name, time in (("bili", s), ("albumin", t)))
    return albumin + shared / variance * (1 - bili), albumin + shared / variance * (2 - bili), shared / variance


@pytest.mark.parametrize("method", ["laplace", "mcmc"])
def test_a_posterior_carries_every_parameter(method):
    fit = fitted(BILI, ALBUMIN, method=method, **({"chains": 2, "draws": 1000} if method == "mcmc" else {}))
    table = fit.marginal_association("albumin", "bili", 1, 6, 2, means=True, level=0.8)
    assert list(table.quantity) == ["mean_at", "mean_to", "difference"]
    for row, draws in zip(table[COLUMNS].to_numpy(), closed_form(fit.draws(8000), 2, 6), strict=True):
        expected = [draws.mean(), draws.std(), *draws.quantile([0.1, 0.5, 0.9])]
        assert row == pytest.approx(expected, abs=0.15 * draws.std())  # 3 Monte Carlo errors of a quantile


def test_maximum_likelihood_is_the_closed_form_at_the_estimate():
    fit = fitted(BILI, ALBUMIN, method="ml")
    table = fit.marginal_association("albumin", "bili", 1, 6, 2, means=True)
    assert list(table.estimate) == pytest.approx(closed_form(fit.summary().estimate, 2, 6), abs=1e-10)
    assert list(table.sd) == pytest.approx([each.std() for each in closed_form(fit.draws(20_000), 2, 6)], rel=0.03)


def test_the_table_s_layout(plain):
    grid = plain.marginal_association("albumin", on="bili", at=[0, 1], times=[4, 2], covariate_times=[1, 2])
    assert list(grid.columns) == ["covariate_time", "time", "at", *COLUMNS]
    assert grid.iloc[:, :3].to_numpy().tolist() == [[s, t, a] for s in (1, 2) for t in (4, 2) for a in (0, 1)]
    now = plain.marginal_association("albumin", on="bili", at=1, times=2)
    assert now.to_numpy() == pytest.approx(grid.to_numpy()[-1:], abs=1e-12)
    default = plain.marginal_association("albumin", on="bili", at=1)
    # The last visit is one patient's, so the fit keeps a rounded time.
    assert 1 <= default.time.max() / VISITS.year.max() < 1.01
    assert list(default.time) == pytest.approx(np.linspace(0, default.time.max(), 21))


def test_the_average_over_time_is_taken_within_each_draw(plain):
    draws = plain.draws(8000)
    expected = (closed_form(draws, 0, 0)[2] + closed_form(draws, 12, 12)[2]) / 2
    table = plain.marginal_association("albumin", "bili", 1, [0, 12], average=True)
    assert list(table.columns) == ["at", *COLUMNS]
    assert [*table.estimate, *table.sd] == pytest.approx([expected.mean(), expected.std()], rel=0.04)
    grid, lagged = (
        plain.marginal_association("albumin", "bili", 1, [3, 5, 9], [0, 1], means=True, average=each)
        for each in (False, True)
    )
    by_hand = grid.groupby(["covariate_time", "quantity"], sort=False).estimate.mean()
    assert lagged.set_index(["covariate_time", "quantity"]).estimate.to_dict() == pytest.approx(by_hand.to_dict())


@pytest.mark.parametrize(("outcome", "on", "at"), [("spots", "bili", 1), ("bili", "spots", "no")])
def test_few_subjects_and_a_rough_rule_stand_for_all(adjusted, monkeypatch, outcome, on, at):
    options = {"times": [1, 8], "means": True, "draws": 256, "subjects": SUBJECTS[:60]}
    quick = adjusted.marginal_association(outcome, on, at, **options)
    monkeypatch.setattr(averaging, "_FEW_SUBJECTS", 1000)
    monkeypatch.setattr(averaging, "ROUGH", averaging.MIDDLING)
    full = adjusted.marginal_association(outcome, on, at, **options)
    assert 0 < (quick[COLUMNS] - full[COLUMNS]).abs().div(full.sd, axis=0).max(axis=None) < 0.03


def test_a_binary_covariate_needs_no_values(adjusted):
    tables = [adjusted.marginal_association("bili", "spots", at, 2, draws=20) for at in (None, 0, "no")]
    assert list(tables[0]["at"]) == ["no"]
    assert all(table.equals(tables[0]) for table in tables)
    assert tables[0].lower[0] > 0


def test_an_ordinal_outcome_has_a_row_for_each_category():
    fit = fitted(
        jm.Longitudinal("log(bili) ~ year + (1 | id)"),
        jm.Longitudinal("grade ~ year + (1 | id)", "ordinal"),
        method="ml",
    )
    table = fit.marginal_association("grade", "bili", 3, 12, means=True).set_index(["quantity", "level"])
    assert list(table.loc["mean_at"].index) == ["low", "mid", "high"]
    assert list(table.estimate.groupby("quantity", sort=False).sum()) == pytest.approx([1, 1, 0])
    assert table.lower["difference", "low"] > 0
    assert 0 < table.lower["mean_to"].min() < table.upper["mean_to"].max() < 1
    steps = fit.marginal_association("bili", "grade", ["low", "mid"], 2).estimate
    assert steps.sum() == pytest.approx(fit.marginal_association("bili", "grade", "low", 2, delta=2).estimate[0])
    for at, message in (("high", r"at \+ delta is outside the support of grade"), ("lo", "Did you mean 'low'")):
        with pytest.raises(jm.DataError, match=message):
            fit.marginal_association("bili", "grade", at, 2)


def test_a_spline_association():
    fit = fitted(jm.Longitudinal("log(bili) ~ 1 + (1 | id)"), jm.Longitudinal("albumin ~ s(value(bili))"), method="ml")
    table = fit.marginal_association("albumin", "bili", 0, 1, to=2, means=True)
    visits, _ = fit.simulate([1], 200_000)
    for at, mean in zip((0, 2), table.estimate, strict=False):
        near = visits.albumin[np.abs(np.log(visits.bili) - at) < 0.1]
        assert mean == pytest.approx(near.mean(), abs=4 * near.sem())


@pytest.mark.parametrize("hold", [None, {"late": 1}])
def test_a_covariate_that_changes_between_visits(hold):
    fit = fitted(BILI, jm.Longitudinal("albumin ~ late + (1 | id)", hold=hold), method="ml")

    def mean(**options):
        return fit.marginal_association("albumin", "bili", 1, 2.5, means=True, **options).estimate[0]

    share = 1 if hold else VISITS[VISITS.year <= 2.5].groupby("id").late.last().mean()
    assert mean() - mean(profile={"late": 0}) == pytest.approx(share * fit.summary().estimate["albumin", "late"])


def test_survey_weights_count_in_the_average():
    subjects = SUBJECTS.assign(w=1 + SUBJECTS.age)
    model = jm.Model(BILI, jm.Longitudinal("albumin ~ age + (1 | id)"), id="id", time="year")
    fit = model.fit(VISITS, subjects, "ml", threads=1, design=jm.Survey(weights="w"))
    profiles = None, {"age": np.average(subjects.age, weights=subjects.w)}
    first, second = (fit.marginal_association("albumin", "bili", 1, 2, means=True, profile=each) for each in profiles)
    assert first[COLUMNS].to_numpy() == pytest.approx(second[COLUMNS].to_numpy(), abs=1e-6)


def test_saved_fits(plain, adjusted, tmp_path):
    plain.save(tmp_path / "plain.jm")
    adjusted.save(tmp_path / "adjusted.jm")
    question = "albumin", "bili", 1
    assert jm.load(tmp_path / "plain.jm").marginal_association(*question).equals(plain.marginal_association(*question))
    loaded, question, profile = jm.load(tmp_path / "adjusted.jm"), ("spots", "bili", 1, 2), {"age": 50, "sex": "female"}
    for options, original in (({"subjects": SUBJECTS}, {}), ({"profile": profile}, {"profile": profile})):
        expected = adjusted.marginal_association(*question, **original)
        pd.testing.assert_frame_equal(loaded.marginal_association(*question, **options), expected, rtol=1e-3)
    with pytest.raises(jm.ModelError, match=r"Give sex in profile=, or a table of subjects="):
        loaded.marginal_association(*question, profile={"age": 50})


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"outcome": "spot"}, jm.ModelError, "Unknown longitudinal outcome 'spot'. Did you mean 'spots'"),
        ({"on": "billi"}, jm.ModelError, "Did you mean 'bili'"),
        ({"on": None}, jm.ModelError, "needs on="),
        ({"on": "spots"}, jm.ModelError, "must differ"),
        ({"at": None}, jm.ModelError, "needs at="),
        ({"at": np.inf}, jm.DataError, "at must be"),
        ({"at": "high"}, jm.DataError, "at must be numbers"),
        ({"delta": 0}, jm.ModelError, "other than zero"),
        ({"delta": 2, "to": 3}, jm.ModelError, "takes the place of delta"),
        ({"times": []}, jm.DataError, "times must be"),
        ({"covariate_times": [np.nan]}, jm.DataError, "covariate_times must be"),
        ({"times": range(5000), "covariate_times": range(5000)}, jm.DataError, "at most 12,500"),
        ({"level": 95}, jm.ModelError, "level"),
        ({"average": "yes"}, jm.ModelError, "True or False"),
        ({"averge": True}, jm.ModelError, "Did you mean 'average'"),
        ({"profile": {"agee": 3}}, jm.ModelError, "Did you mean 'age'"),
        ({"profile": {"age": "old"}}, jm.DataError, "'age' must be a number"),
        ({"profile": {"age": [1, 2]}}, jm.DataError, "one number or label"),
        ({"profile": {"sex": "x"}}, jm.DataError, "sex is 'x'"),
        ({"subjects": SUBJECTS[["id", "age"]]}, jm.DataError, "no column 'sex'"),
        ({"subjects": SUBJECTS.assign(age=SUBJECTS.age.where(SUBJECTS.id != 7))}, jm.DataError, "missing for id 7"),
    ],
)
def test_bad_questions(adjusted, change, error, message):
    with pytest.raises(error, match=message):
        adjusted.marginal_association(**{"outcome": "spots", "on": "bili", "at": 1, "times": 2} | change)


@pytest.mark.parametrize(
    ("options", "parameters", "at", "message"),
    [
        ({"family": "lognormal"}, {"sigma": 1}, 0, "at = 0 is outside the support of v, .*above zero"),
        ({"family": "gamma"}, {"shape": 1}, [1, -2], "at = -2 .*above zero"),
        ({"family": "beta"}, {"precision": 9}, 0.5, r"at \+ delta = 1.5 .*from 0 to 1"),
        ({"family": "beta", "bounds": (0, 42)}, {"precision": 9}, 43, "at = 43 .*from 0 to 42"),
        ({"family": "binomial"}, {}, 1, r"at \+ delta = 2 .*from 0 to 1"),
        ({"family": "poisson"}, {}, 1.5, "at = 1.5 .*whole number"),
        ({"limits": (0, None)}, {"sigma": 1}, -1, "detection limits"),
        ({"family": "binomial", "trials": "n"}, {}, 1, "profile={'n': 10}"),
    ],
)
def test_values_outside_the_support(options, parameters, at, message):
    outcomes = jm.Longitudinal("v ~ 1 + (1 | id)", **options), jm.Longitudinal("y ~ value(v)", "poisson")
    truth = {("v", term): value for term, value in (parameters | {"Intercept": 0, "sd(Intercept)": 1}).items()}
    truth |= {("y", "Intercept"): 0, ("y", "value(v)"): 1}
    fit = jm.Model(*outcomes, id="id", time="t").at(truth, [0, 1], pd.DataFrame({"id": range(9), "n": 5}))
    with pytest.raises(ValueError, match=message):
        fit.marginal_association("y", "v", at, 1)


def test_an_event_is_no_outcome_here():
    death = jm.Event("Surv(years, status == 'dead') ~ value(bili)", baseline="weibull", name="death")
    fit = fitted(BILI, ALBUMIN, death, method="ml")
    assert fit.marginal_association("albumin", "bili", 1, 2).upper[0] < 0
    with pytest.raises(jm.ModelError, match="'death' is an event"):
        fit.marginal_association("death", "bili", 1, 2)
