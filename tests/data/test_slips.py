"""Data that can be read but were not meant, and formulas as R's users write them."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import jointmodels as jm
from jointmodels import Event, Longitudinal

VISITS, SUBJECTS = jm.datasets.pbc()
DEATH = "Surv(years, status == 'dead') ~ "
BILI = Longitudinal("log(bili) ~ year + (1 + year | id)")


def model(*outcomes):
    return jm.Model(*outcomes, id="id", time="year")


@pytest.fixture(scope="module")
def fit():
    return model(Longitudinal("albumin ~ year + age + (1 | id)"), Event(DEATH + "age + value(albumin)")).fit(
        VISITS, SUBJECTS, "ml"
    )


@pytest.mark.parametrize("marker", [BILI, Longitudinal("spiders ~ year + (1 | id)", "binomial")])
@pytest.mark.parametrize("again", [VISITS, VISITS[VISITS.year > 8]], ids=["all", "last batch"])
def test_doubled_visits_are_refused_or_dropped(marker, again):
    doubled = pd.concat([VISITS, again]).assign(source=lambda d: np.arange(len(d)))
    with pytest.raises(jm.DataError, match=r"repeat another exactly.*duplicates='drop'"):
        model(marker).fit(doubled)
    once, dropped = model(marker).fit(VISITS, method="ml"), model(marker).fit(doubled, method="ml", duplicates="drop")
    assert_frame_equal(dropped.summary(), once.summary())
    assert model(marker).fit(doubled, method="ml", duplicates="keep").log_likelihood < once.log_likelihood


def test_a_new_patients_doubled_visits_are_refused(fit):
    visits = VISITS[VISITS.id == 2]
    with pytest.raises(jm.DataError, match="repeat another exactly"):
        fit.predict(pd.concat([visits, visits]), SUBJECTS, ids=[2])


def test_replicates_that_tie_by_chance_are_kept():
    rng = np.random.default_rng(0)
    visits = pd.DataFrame({"id": np.repeat(range(200), 6), "year": np.tile([0, 0, 1, 1, 2, 2], 200)})
    pressure = rng.normal(130, 12, 200)[visits.id] + rng.normal(0, 6, 600).repeat(2) + rng.normal(0, 1.5, 1200)
    visits = visits.assign(pressure=2 * np.round(pressure / 2), high=pressure > 140)
    assert visits.duplicated(["id", "year", "pressure"]).mean() > 0.1
    for marker in (Longitudinal("pressure ~ year + (1 | id)"), Longitudinal("high ~ year + (1 | id)", "binomial")):
        assert "1,200 measurements" in str(model(marker).fit(visits, method="ml"))
    assert model(BILI).fit(pd.concat([VISITS, VISITS[:3]]), method="ml").converged


def test_a_new_value_in_other_units_is_refused(fit, tmp_path):
    fit.save(tmp_path / "fit.jm")
    in_days, in_milligrams = SUBJECTS.assign(age=365.25 * SUBJECTS.age), VISITS.assign(albumin=1000 * VISITS.albumin)
    for each in (fit, jm.load(tmp_path / "fit.jm")):
        with pytest.raises(jm.DataError, match=r"age is .* Is it in other units"):
            each.predict(VISITS, in_days, 3, 8, ids=[2])
        with pytest.raises(jm.DataError, match=r"albumin is .* Is it in other units"):
            each.random_effects(in_milligrams, SUBJECTS)
        with pytest.raises(jm.DataError, match=r"age is .* Is it in other units"):
            each.effect("age", subjects=in_days)
    assert len(fit.predict(VISITS, SUBJECTS.assign(age=100), 3, 8, ids=[2]).events)


@pytest.mark.parametrize("limits", [(0.5, None), (None, 20)])
def test_limits_in_raw_units_beside_a_log_are_refused(limits):
    with pytest.raises(jm.DataError, match=r"limits= is on the scale of log.bili."):
        model(Longitudinal("log(bili) ~ year + (1 | id)", limits=limits)).fit(VISITS)


def test_limits_on_the_log_scale_censor_what_was_meant():
    fit = model(Longitudinal("log(bili) ~ year + (1 | id)", limits=(np.log(0.5), None))).fit(VISITS, method="ml")
    assert f"{(VISITS.bili <= 0.5).sum()} values censored" in str(fit)


def test_the_printed_fit_counts_each_label_taken_as_censoring(fit):
    counts = SUBJECTS.status.value_counts()
    assert f"censoring: 'alive' ({counts['alive']}), 'transplant' ({counts['transplant']})." in str(fit)


@pytest.mark.parametrize("terms", ["period", "ns(year, 2)", "0 + period"])
def test_a_double_bar_estimates_no_correlation(terms):
    visits = VISITS.assign(period=pd.cut(VISITS.year, [-1, 1, 3, 99], labels=list("abc")))
    table = model(Longitudinal(f"log(bili) ~ {terms} + ({terms} || id)")).fit(visits, method="ml").summary()
    assert (table.kind == "sd").sum() == 3 and not (table.kind == "correlation").any()


@pytest.mark.parametrize(
    ("written", "in_full"),
    [
        ("drug:sex", "drug * sex"),
        ("age + age:drug:sex", "age + age:drug + age:sex + age:drug:sex"),
        ("drug:sex + drug:I(age > 50)", "drug * sex + drug * I(age > 50)"),
        ("age:strata(sex)", "age:strata(sex) + strata(sex)"),
    ],
)
def test_interactions_without_their_margins_span_what_they_do_in_r(written, in_full):
    first, second = (model(Event(DEATH + right, "weibull")).fit(None, SUBJECTS, "ml") for right in (written, in_full))
    assert len(first.summary()) == len(second.summary())
    assert first.log_likelihood == pytest.approx(second.log_likelihood, abs=1e-6)


@pytest.mark.parametrize("left", ["cbind(hits, misses)", "cbind(hits, n - hits)"])
def test_cbind_counts_successes_and_failures(left, tmp_path):
    rng = np.random.default_rng(0)
    visits = VISITS[["id", "year"]].assign(n=rng.integers(3, 12, len(VISITS)))
    visits["hits"] = rng.binomial(visits.n, rng.beta(3, 4, 313)[visits.id])
    visits["misses"] = visits.n - visits.hits
    paired = model(Longitudinal(f"{left} ~ year + (1 | id)", "binomial")).fit(visits, method="ml")
    counted = model(Longitudinal("hits ~ year + (1 | id)", "binomial", trials="n")).fit(visits, method="ml")
    assert_frame_equal(paired.summary(), counted.summary())
    paired.save(tmp_path / "fit.jm")
    loaded = jm.load(tmp_path / "fit.jm")
    assert_frame_equal(*(fit.predict(visits, ids=[2], times=5).longitudinal for fit in (loaded, counted)))
    drawn, expected = paired.simulate()[0], counted.simulate()[0]
    assert drawn.hits.equals(expected.hits)
    assert (drawn.hits + drawn.misses if "misses" in left else drawn.n).tolist() == expected.n.tolist()
