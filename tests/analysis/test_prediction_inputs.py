"""New patients as they come: what must not matter, what is used, and what is refused."""

import warnings

import numpy as np
import pandas as pd
import pytest

import jointmodels as jm
from jointmodels import DataError, Event, Longitudinal, ModelError
from jointmodels.analysis.prediction.sampling import summarise

VISITS, SUBJECTS = jm.datasets.pbc()
VISITS, SUBJECTS = VISITS[VISITS.id <= 150], SUBJECTS[SUBJECTS.id <= 150]
VISITS = VISITS.assign(
    spiders=VISITS.spiders.map({0: "no", 1: "yes"}),
    dose=(VISITS.year // 1.5 + VISITS.id) % 3,
    site=np.where(VISITS.index % 2, "home", "clinic"),
)
FEW = [2, 7, 25]
COVARIATES = SUBJECTS[["id", "drug", "sex", "age"]]
TABLES = "events", "longitudinal", "hazards", "observed"


@pytest.fixture(scope="module")
def fit():
    return jm.Model(
        Longitudinal("log(bili) ~ ns(year, 2) + dose + site + (1 + year | id)", hold={"site": "home"}),
        Longitudinal("scale(albumin) ~ year + scale(age)"),
        Longitudinal("spiders ~ sex + (1 | id)", "binomial"),
        Longitudinal("stage ~ year", "ordinal"),
        Event("Surv(years, status == 'dead') ~ drug + age + value(bili) + mean(spiders)", name="death"),
        Event("Surv(years, status == 'transplant') ~ age + average(bili, window=2)", "weibull", "transplant"),
        id="id",
        time="year",
    ).fit(VISITS, SUBJECTS, "ml", threads=1)


def of(table, ids=FEW):
    return table[table.id.isin(ids)].reset_index(drop=True)


def assert_same(first, second, ids=FEW, tables=TABLES):
    for name in tables:
        pd.testing.assert_frame_equal(*(of(getattr(each, name), ids) for each in (first, second)), atol=1e-6, rtol=1e-6)


@pytest.fixture(scope="module")
def clean(fit):
    return fit.predict(of(VISITS), of(SUBJECTS), 3, [1, 5, 8])


def test_tables(clean):
    assert list(clean.events) == ["id", "landmark", "outcome", "time", "estimate", "sd", "lower", "median", "upper"]
    assert set(clean.events.time) == {5, 8} and set(clean.longitudinal.time) == {1, 5, 8} and clean.states.empty
    np.testing.assert_allclose(clean.events.groupby(["id", "time"]).estimate.sum(), 1, atol=1e-12)
    bili = clean.observed[clean.observed.outcome == "bili"].value.astype(float)
    np.testing.assert_allclose(bili, np.log(of(VISITS).query("year <= 3").bili))
    assert "3 subjects" in repr(clean) and "event_free" in repr(clean)


@pytest.mark.parametrize("id", FEW)
def test_one_subject_whose_factors_have_one_level_is_as_in_a_batch(fit, clean, id):
    assert_same(fit.predict(of(VISITS, [id]), of(SUBJECTS, [id]), 3, [1, 5, 8]), clean, [id])


def test_chunks_and_threads_change_nothing(fit, clean, monkeypatch):
    monkeypatch.setattr("jointmodels.analysis.prediction.forecast._CHUNK", 16)
    monkeypatch.setattr(fit._workers, "threads", 2)
    assert_same(fit.predict(VISITS, SUBJECTS, 3, [1, 5, 8], ids=range(1, 41)), clean, tables=["events"])


def test_other_times_change_only_the_quadrature(fit, clean):
    events = fit.predict(of(VISITS), SUBJECTS, 3, np.arange(3, 12, 0.25)).events.query("time in (5, 8)")
    np.testing.assert_allclose(events.estimate, clean.events.estimate, atol=1e-4)


def test_nothing_after_the_landmark_matters(fit, clean):
    visits, subjects = of(VISITS), of(SUBJECTS)
    late = visits.year > 3
    changed = visits.assign(
        bili=visits.bili.mask(late, 30), dose=visits.dose.mask(late), site=visits.site.mask(late, "?")
    )
    for tables in (
        (visits[~late], of(COVARIATES)),
        (changed, subjects.assign(years=3.01, status=["dead", "transplant", "alive"])),
        (visits, subjects.assign(years=[1, 3, None], status=["alive", "alive", None])),
    ):
        assert_same(fit.predict(*tables, 3, [1, 5, 8]), clean)


def test_forms_of_tables(fit, clean, tmp_path):
    visits, subjects = of(VISITS), of(SUBJECTS)
    before = visits.copy(), subjects.copy()
    visits.to_csv(path := tmp_path / "visits.csv", sep=";", decimal=",", index=False)
    for tables in (
        (visits.sample(frac=1, random_state=0), subjects[::-1]),
        (path, subjects),
        (visits.merge(subjects), None),
        (visits, SUBJECTS),
    ):
        assert_same(fit.predict(*tables, 3, [1, 5, 8]), clean, tables=["events"])
    assert visits.equals(before[0]) and subjects.equals(before[1])
    named = fit.predict(
        *(table.assign(id="p" + table.id.astype(str)) for table in (visits, subjects)), 3, [5, 8]
    ).events
    np.testing.assert_allclose(of(named, ["p7"]).estimate, of(clean.events, [7]).estimate, atol=1e-6)


def test_a_loaded_fit_predicts_alike(fit, clean, tmp_path):
    fit.save(tmp_path / "fit.jm")
    loaded = jm.load(tmp_path / "fit.jm")
    assert_same(loaded.predict(of(VISITS), SUBJECTS, 3, [1, 5, 8]), clean)
    with pytest.raises(ModelError, match="pass the tables"):
        loaded.random_effects()


def test_random_effects_and_fitted_values_of_given_tables(fit):
    for method in (fit.random_effects, fit.fitted):
        # The rule over three random effects is the same for every subject.
        pd.testing.assert_frame_equal(method(of(VISITS, [7]), of(SUBJECTS, [7])), of(method(), [7]), atol=1e-6)


def test_landmarks(fit, clean):
    visits, own = of(VISITS), {2: 3, 7: 2.0, 25: 3}
    several = fit.predict(visits, SUBJECTS, [3, 2], [5, 8]).events
    pd.testing.assert_frame_equal(several.query("landmark == 3").reset_index(drop=True), clean.events, atol=1e-6)
    expected = several[several.landmark == several.id.map(own)].reset_index(drop=True)
    for landmark in (own, pd.Series(own), "seen"):
        found = fit.predict(visits, SUBJECTS.assign(seen=SUBJECTS.id.map(own)), landmark, [5, 8]).events
        pd.testing.assert_frame_equal(found, expected, atol=1e-6)
    default = fit.predict(visits, SUBJECTS).events.groupby("id")
    np.testing.assert_array_equal(default.landmark.first(), visits.groupby("id").year.max())
    np.testing.assert_array_equal(default.time.min(), default.landmark.first())


def test_risk_from_before_the_landmark(fit, clean):
    events = fit.predict(of(VISITS), SUBJECTS, 3, [0, 3, 8], at_risk_from=0).events
    alive = events.query("outcome == 'event_free'").estimate.to_numpy().reshape(3, 3)
    np.testing.assert_allclose(alive[:, 0], 1)
    later = clean.events.query("outcome == 'event_free' and time == 8").estimate
    np.testing.assert_allclose(alive[:, 2] / alive[:, 1], later, atol=0.005)


def test_missing_markers_and_no_visits(fit):
    visits, people = of(VISITS, [2]), of(COVARIATES).assign(dose=1.0)
    without = fit.predict(visits.drop(columns=["albumin", "spiders"]), SUBJECTS, 3, 5)
    assert_same(without, fit.predict(visits.assign(albumin=np.nan, spiders=None), SUBJECTS, 3, 5))
    assert "albumin is not in the visits." in without.notes and "albumin" in set(without.longitudinal.outcome)
    unseen = fit.predict(None, people, times=5)
    assert set(unseen.events.id) == set(FEW) and not unseen.events.landmark.any()
    assert_same(unseen, fit.predict(VISITS[:0], people, times=5))
    assert_same(unseen, fit.predict(visits.drop(columns="dose"), people, times=5), [7, 25], ["events", "longitudinal"])


def test_whom_it_is_for(fit):
    def ids(*tables, **options):
        return list(fit.predict(*tables, times=9, **options).hazards.id.unique())

    visits, subjects = VISITS.drop(columns="dose"), of(SUBJECTS, range(1, 7)).assign(dose=1.0)
    new = pd.DataFrame({"id": [901, 902], "years": [np.nan, 0.0], "status": [None, "alive"]})
    new = subjects[:2].drop(columns=list(new)).assign(**new)
    with warnings.catch_warnings(action="error"):
        assert ids(of(visits, [2]), subjects) == [2]
        assert ids(of(visits, [2]), pd.concat([subjects, new])) == [2, 901, 902]
        assert ids(of(visits, [2]), subjects.drop(columns=["years", "status"])) == [1, 2, 3, 4, 5, 6]
        assert ids(of(visits, [2]), subjects, ids="all") == ids(None, subjects) == [1, 2, 3, 4, 5, 6]
        assert ids(of(visits, range(1, 7)), subjects, landmark=3) == [2, 4, 5, 6]  # 1 and 3 died before it
    with pytest.warns(UserWarning, match=r"Predicted for 1 subject with no visits \(id 6\)"):
        assert ids(of(visits, range(1, 6)), subjects) == [1, 2, 3, 4, 5, 6]
    with pytest.warns(UserWarning, match="Predicted for 29 subjects with no visits"):
        assert len(ids(of(visits, [2]), COVARIATES[:30].assign(dose=1.0))) == 30
    with pytest.warns(UserWarning, match=r"Left out 1 subject with no visits \(id 902\)"):
        assert ids(of(visits, [2]), pd.concat([subjects, new]), landmark={2: 3, 901: 0}) == [2, 901]


@pytest.mark.parametrize("n", [8, 2048])
def test_summaries_interpolate_the_weighted_draws_and_never_round_past_them(n):
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(n))
    values = np.vstack([rng.normal(size=(5, n)), np.minimum(rng.uniform(0, 1.5, (500, n)), 1), np.ones(n)])
    table = summarise(values, weights, 0.9)
    for row, found in zip(values[:5], table, strict=False):
        order = row.argsort()
        middles = weights[order].cumsum() - weights[order] / 2
        np.testing.assert_allclose(found[2:], np.interp([0.05, 0.5, 0.95], middles, row[order]), atol=1e-10)
    assert table[5:].max() == 1 and (np.diff(table[:, 2:]) >= 0).all()


def test_extrapolation_warns_once(fit):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len(fit.predict(of(VISITS), SUBJECTS, 3, SUBJECTS.years.max()).events) and not caught
        prediction = fit.predict(of(VISITS), SUBJECTS, [2, 3], [20, 200])
        assert np.isfinite(prediction.events.estimate).all() and np.isfinite(prediction.longitudinal.estimate).all()
    assert ["extrapolation" in str(each.message) for each in caught] == [True]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"subjects": SUBJECTS.assign(drug="aspirin")}, DataError, "death: drug is 'aspirin'.*ids 2, 7, 25"),
        ({"visits": of(VISITS).assign(stage=5)}, DataError, "stage is '5'"),
        ({"visits": of(VISITS).assign(spiders="maybe")}, DataError, "'maybe'"),
        ({"visits": of(VISITS).assign(bili=0)}, DataError, "log.bili. is not finite"),
        ({"visits": of(VISITS).rename(columns={"bili": "bili."})}, DataError, "Did you mean 'bili.'"),
        ({"visits": of(VISITS).assign(year=lambda v: v.year * 365)}, DataError, "different units"),
        ({"subjects": SUBJECTS.drop(columns="age")}, DataError, "no column 'age'"),
        (
            {"subjects": SUBJECTS.assign(age=SUBJECTS.age.mask(SUBJECTS.id == 7))},
            DataError,
            "'age' is missing for id 7",
        ),
        ({"subjects": SUBJECTS.assign(age="old")}, DataError, "must be numeric"),
        ({"subjects": SUBJECTS[SUBJECTS.id != 7]}, DataError, "id 7, which subjects lacks"),
        ({"subjects": SUBJECTS.assign(years=1, status="dead")}, DataError, "after a terminal event"),
        ({"visits": of(VISITS, [1])}, DataError, "Nobody is at risk.*terminal event by year 3: id 1"),
        ({"landmark": 50, "times": 60}, DataError, "Nobody was at risk at the landmark"),
        ({"times": 2}, DataError, "horizon, 2, is before the landmark"),
        ({"times": 1e6}, DataError, "different units"),
        ({"times": np.linspace(4, 5, 1001)}, DataError, "at most 1,000"),
        ({"landmark": {2: 3}}, DataError, "no finite time for ids 7, 25"),
        ({"landmark": SUBJECTS.years}, DataError, "index may be row numbers"),
        ({"landmark": np.nan}, DataError, "finite numbers"),
        ({"landmark": "yeers"}, DataError, "Did you mean 'years'"),
        ({"at_risk_from": -1}, DataError, "negative"),
        ({"ids": [999]}, DataError, "999"),
        ({"kind": "means"}, ModelError, "Did you mean 'mean'"),
        ({"landmarks": 3}, ModelError, "Did you mean 'landmark'"),
    ],
)
def test_refusals(fit, change, error, message):
    with pytest.raises(error, match=message):
        fit.predict(**{"visits": of(VISITS), "subjects": SUBJECTS, "landmark": 3, "times": 5} | change)
