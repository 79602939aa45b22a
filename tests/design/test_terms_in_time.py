"""Terms that change with time: in hazards, at each subject's own times, and as columns that were computed from it."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.optimize import minimize

import jointmodels as jm
from jointmodels import Event, Longitudinal

VISITS, SUBJECTS = jm.datasets.pbc()
DEATH = "Surv(years, status == 'dead') ~ "
BILI = Longitudinal("log(bili) ~ year + (1 + year | id)")


def model(*outcomes, **options):
    return jm.Model(*outcomes, id="id", time="year", **options)


def interactions(fit):
    table = fit.summary().loc["event"]
    return table[[(":" in term or "*" in term) for term in table.index]]


@pytest.mark.parametrize("method", ["ml", "laplace"])
@pytest.mark.parametrize(
    ("right", "baseline"),
    [
        ("age * I(year > 4)", "spline"),
        ("age + age:year", "rw2"),
        ("age * ns(year, 2)", "weibull"),
        ("age * log(year)", "weibull"),
        ("age + I(age * log(year))", "exponential"),
        ("value(albumin) + value(albumin):I(year > 3)", "weibull"),
        ("value(albumin) * ns(year, 2)", "spline"),
    ],
)
def test_a_shift_changes_no_interaction_with_time(right, baseline, method):
    markers = [Longitudinal("albumin ~ year + (1 | id)")] * ("value" in right)
    first, second = (
        model(*markers, Event(DEATH + right, baseline)).fit(
            VISITS.assign(albumin=VISITS.albumin - shift), SUBJECTS.assign(age=SUBJECTS.age - 15 * shift), method
        )
        for shift in (0, 3.4)
    )
    assert_frame_equal(interactions(first), interactions(second), rtol=2e-3, atol=1e-5)
    assert not any(term in ("year", "log(year)") for term in first.hazard_ratios().index.get_level_values("term"))


def test_a_step_in_time_matches_a_poisson_regression():
    fit = model(Event(DEATH + "age + age:I(year > 4)", "exponential")).fit(None, SUBJECTS, "ml")
    age, dead = SUBJECTS.age.to_numpy() - 50, (SUBJECTS.status == "dead").to_numpy()
    slopes = []
    for low, high in ((0, 4), (4, 99)):
        exposure, count = SUBJECTS.years.clip(low, high) - low, dead & SUBJECTS.years.between(low, high)
        found = minimize(
            lambda b, e=exposure, c=count: e @ np.exp(b[0] + b[1] * age / 10) - c @ (b[0] + b[1] * age / 10), [-3, 0]
        )
        slopes.append(found.x[1] / 10)
    estimate = fit.summary().estimate["event"]
    assert [estimate["age"], estimate["age"] + estimate["age:I(year > 4)[True]"]] == pytest.approx(slopes, abs=1e-5)


@pytest.mark.parametrize(
    "step", ["I(year > switch)", "I(year - switch > 0)", "I(switch < year)", "I(12 * year > 12 * switch)"]
)
def test_a_step_at_each_subjects_own_time(step):
    people = pd.DataFrame({"id": range(40), "switch": np.linspace(0.1, 2.9, 40)})
    stated = model(Event(f"Surv(years, dead) ~ {step}", "exponential"))
    truth = {("event", "Intercept"): np.log(0.05), ("event", f"{step}[True]"): np.log(30)}
    risks = stated.at(truth, subjects=people, censoring=5).predict(None, people, times=3).events
    expected = -np.expm1(-0.05 * people.switch - 1.5 * (3 - people.switch))
    np.testing.assert_allclose(risks.query("outcome == 'event'").estimate, expected, rtol=1e-6)


def test_a_bend_in_a_marker_at_each_subjects_own_time():
    subjects = SUBJECTS.assign(onset=np.random.default_rng(0).uniform(0, 6, len(SUBJECTS)))
    marker = Longitudinal("log(bili) ~ pmax(year - onset, 0) + (1 | id)")
    fit = model(marker, Event(DEATH + "slope(bili) + value(bili)", "exponential")).fit(VISITS, subjects, "ml")
    assert fit.diagnostics["time_integration_error"] < 1e-3


COPIES = {
    "12 * year": r"I\(12 \* year\)",
    "(year - 5) / 10": r"I\(0.1 \* year - 0.5\)",
    "age + year": r"I\(start \+ year\)",
    "(age + year) // 1": r"I\(start \+ .*year\)",
    "year ** 2": r"I\(year\^2\)",
    "year * (sex == 'male')": r"I\(year \* \(sex == 'male'\)\)",
    "year * age ** 2": r"I\(rate \* year\)",
    "(year - id % 3) * (year > id % 3)": r"pmax\(year - onset, 0\)|I\(start",
    "year > 2": r"I\(year > 2\)",
}


def with_copy(expression):
    return VISITS[["id", "year", "bili"]].assign(
        copy=VISITS[["id", "year"]].merge(SUBJECTS[["id", "age", "sex"]]).eval(expression, engine="python").to_numpy()
    )


@pytest.mark.parametrize(("expression", "advice"), COPIES.items())
def test_a_column_computed_from_time_is_refused_with_its_expression(expression, advice):
    marker = Longitudinal("log(bili) ~ copy + sex + (1 | id)")
    with pytest.raises(jm.DataError, match=advice):
        model(marker, Event(DEATH + "value(bili)")).fit(with_copy(expression), SUBJECTS)


def test_a_copy_of_time_is_fitted_where_only_visits_need_it(tmp_path):
    visits, marker = with_copy("12 * year"), Longitudinal("log(bili) ~ copy + (1 | id)")
    model(marker, Event(DEATH + "ranef(bili)")).fit(visits, SUBJECTS, "ml").save(tmp_path / "fit.jm")
    written = model(Longitudinal("log(bili) ~ year + (1 | id)"), Event(DEATH + "ranef(bili)")).fit(
        visits, SUBJECTS, "ml"
    )
    got, expected = (fit.predict(visits, SUBJECTS, 3, 8, ids=[2]) for fit in (jm.load(tmp_path / "fit.jm"), written))
    assert_frame_equal(got.events, expected.events, rtol=1e-4)
    assert got.longitudinal.empty and "I(12 * year)" in got.notes[0]
    with pytest.raises(jm.ModelError, match=r"I\(12 \* year\)"):
        model(marker).fit(visits, method="ml").predict(visits, ids=[2], times=8)


@pytest.mark.parametrize("column", ["albumin", "stage", "ascites"])
def test_a_measured_covariate_is_no_copy_of_time(column):
    marker = Longitudinal(f"log(bili) ~ year + {column} + (1 | id)")
    assert model(marker, Event(DEATH + "value(bili)", "weibull")).fit(VISITS, SUBJECTS, "ml", missing="drop").converged


def test_time_as_a_factor_keeps_each_level_until_the_next():
    visits = VISITS[VISITS.year < 3.5].assign(year=lambda d: d.year.round()).drop_duplicates(["id", "year"])
    visits = visits[visits.year < SUBJECTS.set_index("id").years[visits.id].to_numpy()]
    noisy = visits.assign(year=visits.year * (1 + 1e-12 * (visits.id % 3 - 1)))
    fits = [
        model(Longitudinal(f"log(bili) ~ {terms} + (1 | id)"), Event(DEATH + "value(bili)", "weibull")).fit(
            table, SUBJECTS, "ml"
        )
        for terms, table in (("C(year)", noisy), ("I(year >= 1) + I(year >= 2) + I(year >= 3)", visits))
    ]
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood, abs=1e-4)
    assert_frame_equal(*(fit.predict(visits, SUBJECTS, 1.5, 6, ids=[2]).events for fit in fits), rtol=0.01)


def treated_cohort(n=1500):
    """A treatment that starts at each subject's own time lowers the marker by 1. The log hazard is 0.3 treated + y."""
    rng = np.random.default_rng(4)
    switch, level, total = rng.uniform(0, 8, n), rng.normal(0, 0.6, n), rng.exponential(size=n)
    before, after = 0.15 * np.exp(level), 0.15 * np.exp(level - 0.7)
    death = np.where(total < before * switch, total / before, switch + (total - before * switch) / after)
    end = np.minimum(death, 6)
    rows = pd.DataFrame(
        {"id": np.tile(range(n), 2), "start": np.append(0 * end, switch), "treated": np.repeat([0, 1], n)}
    )
    rows = rows.assign(stop=np.append(np.minimum(switch, end), end)).query("start < stop")
    visits = pd.DataFrame({"id": np.repeat(range(n), 6), "year": np.tile(np.arange(6.0), n)})
    visits = visits[visits.year < end[visits.id]].assign(treated=lambda d: 1 * (d.year > switch[d.id]))
    visits["y"] = level[visits.id] - visits.treated + rng.normal(0, 0.3, len(visits))
    return visits, rows.assign(dead=rows.stop == death[rows.id], switch=switch[rows.id])


def test_one_column_of_treatment_serves_a_marker_and_a_hazard():
    visits, rows = treated_cohort()

    def fitted(marker, hazard, table):
        event = Event(f"Surv(start, stop, dead) ~ {hazard} + value(y)", "exponential")
        return model(Longitudinal(f"y ~ {marker} + (1 | id)"), event).fit(table, rows, "ml")

    exact = fitted("I(year > switch)", "I(year > switch)", visits).summary()
    for table in (visits, visits.drop(columns="treated")):
        fit = fitted("treated", "treated", table)
        np.testing.assert_allclose(fit.summary().estimate, exact.estimate, rtol=1e-4, atol=1e-5)
    total = fit.effect("treated", times=3).loc[("event", "log_hazard_ratio", "total", 3)]
    assert abs(total.estimate + 0.7) < 3 * total.sd < 0.3
    assert fit.simulate()[1].treated.nunique() == 2
    assert len(fit.predict(visits, rows, 2, 5, ids=rows.id[rows.stop > 5][:3]).events) == 6
    with pytest.raises(jm.DataError, match="copies differ"):
        fitted("treated", "treated", visits.assign(treated=1 - visits.treated))
    rows["on_drug"] = rows.treated
    with pytest.raises(jm.ModelError, match="'on_drug' is a copy or a recoding of 'treated'"):
        fitted("on_drug", "treated", visits).effect("treated")


def test_rounding_moves_no_visit_across_a_landmark():
    fit = model(BILI, Event(DEATH + "value(bili)", "weibull")).fit(VISITS, SUBJECTS, "ml")
    seen = pd.DataFrame({"id": 1, "year": 0.1 * np.arange(4), "bili": [1, 1, 1, 12.0]})
    assert seen.year[3] > 0.3
    got, exact = (fit.predict(table, landmark=0.3, times=3).events for table in (seen, seen.round(6)))
    assert_frame_equal(got, exact, rtol=1e-6)
    assert fit.predict(seen, landmark=0.1 * 3, times=0.3).events.estimate.tolist() == pytest.approx([0, 1])
    died = pd.DataFrame({"id": [1], "years": 0.1 * 3, "status": "dead"})
    with pytest.raises(jm.DataError, match=r"terminal event by year 0.3"):
        fit.predict(seen, died, landmark=0.3, times=3)


def test_rounding_opens_no_gap_between_rows():
    middle = SUBJECTS.years / 3
    halves = [SUBJECTS.assign(start=0.0, years=middle, status="alive"), SUBJECTS.assign(start=middle * (1 + 1e-9))]
    stated = model(Event("Surv(start, years, status == 'dead') ~ ns(age, 2)"))
    split, whole = (
        stated.fit(None, table, "laplace").summary() for table in (pd.concat(halves), SUBJECTS.assign(start=0))
    )
    assert_frame_equal(split, whole, rtol=1e-8)


@pytest.mark.parametrize("baseline", ["weibull", "rw1"])
@pytest.mark.parametrize("term", ["area(y)", "area(y, window=2, lag=0.5)"])
@pytest.mark.parametrize("response", ["Surv(years, status == 'dead')", "Surv(start, years, status == 'dead')"])
def test_an_area_does_not_depend_on_the_marker_s_zero(baseline, term, response):
    visits, subjects = jm.datasets.pbc()
    subjects = subjects.assign(start=np.minimum(subjects["id"] % 3 / 2, subjects["years"] / 2))
    outcomes = jm.Longitudinal("y ~ year + (1 + year | id)"), jm.Event(f"{response} ~ age + {term}", baseline)
    model = jm.Model(*outcomes, id="id", time="year")
    centred, far = (
        model.fit(visits.assign(y=visits["albumin"] + shift), subjects, method="ml").summary().loc["event", term]
        for shift in (-3.5, 100)
    )
    assert centred["estimate"] < -3 * centred["sd"]
    assert far[["estimate", "sd"]].tolist() == pytest.approx(centred[["estimate", "sd"]].tolist(), rel=1e-3)


@pytest.mark.parametrize("family", ["poisson", "zinegbinomial", "ordinal"])
def test_calendar_years_give_the_fit_of_study_years(family):
    rng = np.random.default_rng(0)
    subject, year = np.repeat(np.arange(300), 6), np.tile(np.arange(6.0), 300)
    level = rng.normal(0, 0.5, 300)
    count = rng.poisson(np.exp(0.2 * year + level[subject]) * rng.gamma(4, 0.25, 1800)) * (rng.random(1800) > 0.2)
    end = np.minimum(0.01 + rng.weibull(0.7, 300) * 6 * np.exp(-level), 6)
    outcomes = (
        jm.Longitudinal("y ~ year + (1 | id)", family=family),
        jm.Event("Surv(start, stop, dead) ~ value(y)", "rw1"),
    )

    def fitted(zero):
        visits = pd.DataFrame(
            {"id": subject, "year": zero + year, "y": count.clip(0, 3 if family == "ordinal" else 99)}
        )
        subjects = pd.DataFrame({"id": range(300), "start": zero, "stop": zero + end, "dead": end < 6})
        return jm.Model(*outcomes, id="id", time="year").fit(visits[year < end[subject]], subjects, method="ml")

    study, calendar = fitted(0), fitted(2005)
    rows, columns = [("y", "year"), ("y", "sd(Intercept)"), ("event", "value(y)")], ["estimate", "sd"]
    np.testing.assert_allclose(calendar.summary().loc[rows, columns], study.summary().loc[rows, columns], rtol=2e-3)
    assert calendar.log_likelihood == pytest.approx(study.log_likelihood, abs=0.01)


def test_a_patient_with_one_visit_is_predicted_alike_in_calendar_years():
    def predicted(zero):
        truth = {("y", "Intercept"): 1 - 0.4 * zero, ("y", "year"): 0.4, ("y", "sd(Intercept)"): 0.5}
        model = jm.Model(jm.Longitudinal("y ~ year + (1 | id)", family="poisson"), id="id", time="year")
        stated = model.at(truth, zero + np.arange(4.0), 20)
        visit = pd.DataFrame({"id": [1], "year": zero + 1.0, "y": 12})
        return stated.predict(visit, times=[zero + 2.0]).longitudinal["estimate"].item()

    assert predicted(2005) == pytest.approx(predicted(0), rel=1e-4)
