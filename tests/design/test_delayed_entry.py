"""Where each subject's model starts: at their own entry by default, or at a common origin."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import jointmodels as jm
from jointmodels import Event, Longitudinal

ON_AGE = Longitudinal("y ~ I(now - age) + age + (1 + I(now - age) | id)")
ON_STUDY = Longitudinal("y ~ year + age + (1 + year | id)")
LEVEL = Longitudinal("y ~ now + (1 | id)")


def recruited_at_many_ages(n, seed=0):
    """Survivors aged 40 to 80, whose log hazard is -4 + 0.08 (age - 60) - 1.4 (y - 4)."""
    rng = np.random.default_rng(seed)
    age, level, slope = rng.uniform(40, 80, n), rng.normal(0, 0.4, n), rng.normal(0, 0.03, n)
    rate, growth = np.exp(-4 + 0.08 * (age - 60) - 1.4 * level), 0.08 - 1.4 * slope
    death = np.log(np.maximum(1 + growth * rng.exponential(size=n) / rate, 1e-300)) / growth
    years = np.minimum(death, rng.uniform(4, 12, n))
    subjects = pd.DataFrame({"id": range(n), "age": age, "years": years, "exit": age + years, "dead": death == years})
    subjects["male"] = rng.integers(0, 2, n)
    visits = pd.DataFrame({"id": np.repeat(range(n), 5), "year": np.tile(2.0 * np.arange(5), n)})
    visits = visits[visits.year < years[visits.id]]
    y = 4 + level[visits.id] + slope[visits.id] * visits.year + rng.normal(0, 0.15, len(visits))
    return visits.assign(y=y, now=age[visits.id] + visits.year), subjects


def selected_since_zero(n, seed=0):
    """A constant marker with hazard 0.1 exp(y), of those who are alive at an entry between 0 and 5."""
    rng = np.random.default_rng(seed)
    level, entry = rng.normal(size=n), np.maximum(rng.uniform(-0.2, 5, n), 0.0)
    death = rng.exponential(size=n) / (0.1 * np.exp(level))
    subjects = pd.DataFrame({"id": range(n), "start": entry, "stop": np.minimum(death, 10), "dead": death < 10})
    subjects = subjects[death > entry]
    visits = subjects.loc[subjects.index.repeat(4)].assign(now=lambda d: d.start + d.groupby("id").cumcount())
    visits = visits[visits.now < visits.stop]
    return visits[["id", "now"]].assign(y=level[visits.id] + rng.normal(0, 0.5, len(visits))), subjects


VISITS, SUBJECTS = recruited_at_many_ages(3000)


def on_age(right="value(y)", marker=ON_AGE, **options):
    model = jm.Model(marker, Event(f"Surv(age, exit, dead) ~ {right}"), id="id", time="now", **options)
    return model.fit(VISITS, SUBJECTS, "ml")


def on_study_time(right="value(y)", **options):
    model = jm.Model(ON_STUDY, Event(f"Surv(years, dead) ~ {right}", timescale="age", **options), id="id", time="year")
    return model.fit(VISITS, SUBJECTS, "ml")


@pytest.fixture(scope="module")
def pair():
    """One model, written on two clocks."""
    right = "male + value(y) + baseline(y) + area(y, lag=1)"
    return on_age(right), on_study_time(right)


def test_survivors_recruited_at_many_ages_give_the_true_association():
    row = on_age().summary().loc[("event", "value(y)")]
    assert abs(row.estimate + 1.4) < 2.5 * row.sd < 0.35


def test_the_age_scale_and_a_timescale_are_one_model(pair):
    by_age, by_study = pair
    assert by_age.log_likelihood == pytest.approx(by_study.log_likelihood, abs=0.01)
    # The time that the area has run for is written on each model's own clock.
    first, second = (fit.summary().loc["event"].rename(lambda term: term.split("(")[0]).sort_index() for fit in pair)
    assert (np.abs(first.estimate - second.estimate) < 0.01 * first.sd).all()
    ages = [50, 65, 80]
    assert_frame_equal(by_age.baseline_hazard(ages), by_study.baseline_hazard(ages), rtol=0.01)


def test_predictions_agree_on_both_clocks(pair):
    person = SUBJECTS[SUBJECTS.years > 5].iloc[[0]][["id", "age", "male"]]
    visits, age = VISITS[VISITS.id.isin(person.id)], person.age.iloc[0]
    by_age = pair[0].predict(visits, person, landmark=age + 3, times=age + 9).events
    by_study = pair[1].predict(visits, person, landmark=3, times=9).events
    assert 0.01 < by_age.estimate[0] == pytest.approx(by_study.estimate[0], rel=0.01)


def test_default_summaries_count_from_each_entry(pair):
    by_age, by_study = pair
    assert_frame_equal(by_age.usual_exposure(), by_study.usual_exposure(), rtol=0.01)
    first, second = by_age.effect("male", horizons=[3, 8]), by_study.effect("male", times=[3, 8])
    assert (np.abs(first.estimate - second.estimate) <= 0.1 * second.sd + 1e-9).all()
    assert by_age.effect("male").index.get_level_values("time").max() < 12.5


def test_a_risk_by_some_age_is_over_those_who_entered_before_it():
    fit = jm.Model(Event("Surv(age, exit, dead) ~ male", "exponential"), id="id", time="now").fit(None, SUBJECTS, "ml")
    rate, table = np.exp(fit.summary().estimate.iloc[0]), fit.effect("male", times=[50, 70]).estimate
    for age in (50, 70):
        risks = -np.expm1(-rate * (age - SUBJECTS.age[SUBJECTS.age < age]))
        assert table["event", "risk", "reference", age] == pytest.approx(risks.mean(), rel=0.005)
        assert table["event", "rmst", "reference", age] == pytest.approx(risks.mean() / rate, rel=0.005)
    assert_frame_equal(fit.effect("male", times=70, subjects=SUBJECTS), fit.effect("male", times=70))
    with pytest.raises(jm.DataError, match="give horizons="):
        fit.effect("male", times=5)


def test_the_term_in_entry_is_that_column_in_the_formula():
    default, written = on_age(marker=LEVEL), on_age(marker=Longitudinal("y ~ now + age + (1 | id)"), origin="entry")
    assert_frame_equal(default.summary().rename({"entry": "age"}), written.summary(), rtol=1e-6)
    assert "has the term entry" in str(default)
    assert ("y", "entry") not in on_age(marker=LEVEL, origin="entry").summary().index


@pytest.mark.parametrize("terms", ["now + age", "I(now - age) + ns(age, 2)", "now + I(now - age)"])
def test_a_formula_that_spans_entry_gets_no_such_term(terms):
    assert ("y", "entry") not in on_age(marker=Longitudinal(f"y ~ {terms} + (1 | id)")).summary().index


def test_a_new_patient_without_an_entry_enters_at_their_first_visit(tmp_path):
    on_age(marker=LEVEL).save(tmp_path / "fit.jm")
    fit, visits = jm.load(tmp_path / "fit.jm"), pd.DataFrame({"id": 1, "now": [62.0, 64.0], "y": [3.6, 3.5]})
    risks = [
        fit.predict(visits, subjects, times=72).events.estimate[0]
        for subjects in (None, pd.DataFrame({"id": [1], "age": 62.0}), pd.DataFrame({"id": [1], "age": 45.0}))
    ]
    assert risks[0] == risks[1] != risks[2]
    assert fit.predict(visits).longitudinal.time.min() >= 62


@pytest.mark.parametrize(("origin", "tolerance"), [(None, 0.05), ("earliest", 0.025)])
def test_selection_since_a_common_start(origin, tolerance):
    event = Event("Surv(start, stop, dead) ~ value(y)", "exponential" if origin else "spline")
    fit = jm.Model(LEVEL, event, id="id", time="now", origin=origin).fit(*selected_since_zero(40_000), "ml")
    assert fit.summary().estimate["event", "value(y)"] == pytest.approx(1.0, abs=tolerance)


def illness(origin):
    moves = [("well", "ill"), ("well", "dead"), ("ill", "dead")]
    events = [Event(f"Transition('{a}', '{b}') ~ value(y)", "exponential", f"{a}_{b}") for a, b in moves]
    return jm.Model(LEVEL, *events, id="id", time="now", origin=origin)


def illness_cohort(n, states_at_entry):
    """Each hazard is a multiple of exp(y), from time 0. Subjects enter between 0 and 5, if in these states."""
    rng = np.random.default_rng(3)
    level, entry = rng.normal(size=n), np.maximum(rng.uniform(-0.2, 5, n), 0.0)
    onset, early, late = rng.exponential(size=(3, n)) / (np.array([[0.08], [0.03], [0.15]]) * np.exp(level))
    onset, death = np.where(onset < early, onset, np.inf), np.where(onset < early, onset + late, early)
    end = np.minimum(death, 10)
    rows = pd.DataFrame({"id": np.tile(range(n), 3), "now": np.concatenate([entry, onset, end])})
    rows["state"] = np.select([rows.now >= death[rows.id], rows.now >= onset[rows.id]], ["dead", "ill"], "well")
    entered = rows.state[:n].isin(states_at_entry).to_numpy()
    states = rows[entered[rows.id] & (rows.now >= entry[rows.id]) & (rows.now <= end[rows.id])]
    visits = pd.DataFrame({"id": np.repeat(range(n), 4), "now": (entry[:, None] + np.arange(4)).ravel()})
    visits = visits[entered[visits.id] & (visits.now < end[visits.id])]
    return {"visits": visits.assign(y=level[visits.id] + rng.normal(0, 0.5, len(visits))), "states": states}


def test_the_correction_is_unbiased_in_a_multi_state_model():
    table = illness("earliest").fit(**illness_cohort(20_000, ["well"]), method="ml").summary()
    truth = {("y", "Intercept"): 0, ("y", "now"): 0, ("y", "sd(Intercept)"): 1}
    truth |= {(name, "value(y)"): 1 for name in ("well_ill", "well_dead", "ill_dead")}
    for key, value in truth.items():
        assert abs(table.estimate[key] - value) < 3 * table.sd[key], key


def test_entering_ill_has_a_term_by_default_and_cannot_be_corrected():
    tables = illness_cohort(8_000, ["well", "ill"])
    fit = illness(None).fit(**tables, method="ml")
    table = fit.summary()
    assert table.upper["y", "entry_state[well]"] < -0.4
    assert table.estimate["ill_dead", "value(y)"] == pytest.approx(1, abs=0.1)
    assert len(fit.predict(**tables, ids=tables["states"].id[:5], landmark=5, times=8).events)
    with pytest.raises(jm.DataError, match="enter late in the state 'ill'"):
        illness("earliest").fit(**tables)


def test_a_correction_that_nobody_could_have_survived_is_not_converged():
    rng = np.random.default_rng(0)
    visits, subjects = selected_since_zero(1500)
    shift = pd.Series(rng.uniform(300, 400, len(subjects)), subjects.id)
    subjects = subjects.assign(start=subjects.start + shift.array, stop=subjects.stop + shift.array)
    visits = visits.assign(now=visits.now + shift[visits.id].array)
    event = Event("Surv(start, stop, dead) ~ ranef(y)", "exponential")
    with pytest.warns(jm.ConvergenceWarning, match="of living to enter"):
        jm.Model(LEVEL, event, id="id", time="now", origin=0).fit(visits, subjects, "ml")


@pytest.mark.parametrize(
    "tables", [(VISITS, SUBJECTS), (VISITS.assign(now=VISITS.year + 1990), SUBJECTS.assign(exit=SUBJECTS.years + 1990))]
)
def test_age_or_calendar_time_needs_an_entry(tables):
    with pytest.raises(jm.DataError, match=r"Surv\(entry, exit, dead\)"):
        jm.Model(LEVEL, Event("Surv(exit, dead) ~ value(y)"), id="id", time="now").fit(*tables)


def test_calendar_years_need_an_entry_without_markers_too():
    model, subjects = (
        jm.Model(Event("Surv(exit, dead) ~ male"), id="id", time="now"),
        SUBJECTS.assign(exit=SUBJECTS.years + 1990),
    )
    with pytest.raises(jm.DataError, match="nobody's follow-up ends before"):
        model.fit(None, subjects)


def test_without_events_a_model_on_age_starts_at_each_first_visit():
    by_age = jm.Model(Longitudinal("y ~ now + age + (1 | id)"), id="id", time="now").fit(VISITS, SUBJECTS, "ml")
    by_study = jm.Model(Longitudinal("y ~ year + age + (1 | id)"), id="id", time="year").fit(VISITS, SUBJECTS, "ml")
    assert_frame_equal(by_age.usual_exposure(), by_study.usual_exposure(), rtol=1e-3)


def test_a_timescale_is_simulated_and_recovered():
    model = jm.Model(Event("Surv(years, dead) ~ male", "weibull", timescale="age"), id="id", time="year")
    truth = {("event", "Intercept"): -18.0, ("event", "male"): 0.5, ("event", "shape"): 4.0}
    people = SUBJECTS[["id", "age", "male"]]
    _, subjects = model.simulate(truth, subjects=people, censoring=10)
    risks = -np.expm1(-np.exp(-18 + 0.5 * people.male) * ((people.age + 10) ** 4 - people.age**4))
    assert abs(subjects.dead.sum() - risks.sum()) < 3 * np.sqrt(risks @ (1 - risks))
    fit = model.fit(None, subjects, "ml")
    assert (np.abs(fit.summary().estimate - pd.Series(truth)) < 3 * fit.summary().sd).all()
    predicted = model.at(truth, subjects=people, censoring=10).predict(None, people[:20], times=10).events
    np.testing.assert_allclose(predicted.query("outcome == 'event'").estimate, risks[:20], rtol=1e-4)
    check = fit.predictive_check()
    assert ((check.lower < check.observed) & (check.observed < check.upper)).all()


def test_a_timescale_in_other_units_is_refused():
    model = jm.Model(Event("Surv(months, dead) ~ male", timescale="age"), id="id", time="month")
    with pytest.raises(jm.DataError, match=r"age \+ month reaches"):
        model.fit(None, SUBJECTS.assign(months=12 * SUBJECTS.years))


def test_the_users_cuts_give_a_piecewise_exponential_model():
    cuts = [0, 2, 5, 9]
    model = jm.Model(
        Event("Surv(years, dead) ~ 1", "rw1", knots=cuts),
        id="id",
        time="year",
        priors={"smoothing": jm.priors.Normal(5, 0.1)},
    )
    hazard = (
        model.fit(None, SUBJECTS, "laplace").baseline_hazard([0.1, 2, 2.1, 5, 5.1, 9, 9.1, 11])["median"].to_numpy()
    )
    for k, (low, high) in enumerate(zip(cuts, [*cuts[1:], 99], strict=True)):
        rate = (SUBJECTS.dead & SUBJECTS.years.between(low, high)).sum() / (SUBJECTS.years.clip(low, high) - low).sum()
        assert hazard[2 * k] == hazard[2 * k + 1] == pytest.approx(rate, rel=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"knots": [1, 300]}, "knot 300 is past the end"),
        ({"knots": [1, 1]}, "more than once"),
        ({"knots": "a"}, "must list"),
        ({"knots": [1], "baseline": "weibull"}, "not weibull"),
        ({"knots": [1], "baseline": "rw2"}, "at least 2"),
        ({"knots": [1], "baseline": "rw1", "intervals": 4}, "not both"),
        ({"timescale": "years"}, "value at year 0"),
    ],
)
def test_bad_knots_and_timescales(options, cause):
    with pytest.raises((jm.DataError, jm.ModelError), match=cause):
        jm.Model(Event("Surv(years, dead) ~ male", **options), id="id", time="year").fit(None, SUBJECTS)


def test_a_saved_fit_holds_no_single_subjects_value(tmp_path):
    marker = Longitudinal("y ~ ns(now, 3) + ns(age, 3) + (1 | id)")
    on_age("ns(age, 2) + value(y)", marker).save(tmp_path / "fit.jm")
    numbers = []
    json.loads((tmp_path / "fit.jm").read_bytes().split(b"\n")[2], parse_float=lambda text: numbers.append(float(text)))
    own = pd.concat([SUBJECTS.age, SUBJECTS.exit, SUBJECTS.years, VISITS.now, VISITS.y])
    assert len(numbers) > 50 and not np.isin(np.round(numbers, 9), own.round(9)).any()
    for column in (SUBJECTS.age, SUBJECTS.exit):
        assert np.abs(np.subtract.outer(numbers, [column.min(), column.max()])).min() > 0.001


def test_a_level_for_each_patient_is_not_saved(tmp_path):
    subjects = SUBJECTS[:30].assign(name=lambda d: "name " + d.id.astype(str))
    model = jm.Model(Longitudinal("y ~ year + name"), id="id", time="year")
    fit = model.fit(VISITS[VISITS.id < 30], subjects, "ml")
    with pytest.raises(jm.ModelError, match="most levels of name belong to one or two subjects"):
        fit.save(tmp_path / "fit.jm")


@pytest.mark.parametrize(
    ("origin", "words"), [(None, "own entry"), ("entry", "own entry"), ("earliest", "earliest entry")]
)
def test_the_report_says_where_the_model_starts(origin, words, tmp_path):
    model = jm.Model(LEVEL, Event("Surv(start, stop, dead) ~ value(y)"), id="id", time="now", origin=origin)
    model.fit(*selected_since_zero(400), "ml").report(tmp_path / "report.html", plots=False)
    assert words in (tmp_path / "report.html").read_text(encoding="utf-8")
