"""What must not change the answer."""

from functools import cache

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import jointmodels as jm

pytestmark = pytest.mark.parametrize("method", ["laplace", "ml"])
VISITS, SUBJECTS = jm.datasets.pbc()
VISITS = VISITS.assign(y=np.log(VISITS["bili"]))


def fit_many(visits, subjects, method, threads):
    """Five random effects, so that each subject has nodes of their own."""
    model = jm.Model(
        jm.Longitudinal("y ~ year + (1 + year | id)"),
        jm.Longitudinal("albumin ~ year + (1 + year | id)"),
        jm.Longitudinal("spiders ~ year + (1 | id)", family="binomial"),
        jm.Event("Surv(years, status == 'dead') ~ drug + value(y) + value(albumin) + value(spiders)"),
        id="id",
        time="year",
        errors="independent",
    )
    return model.fit(visits, subjects, method=method, threads=threads)


@cache
def in_order_on_one_thread(method):
    return fit_many(VISITS, SUBJECTS, method, 1)


def assert_same_bits(fit, other):
    assert_frame_equal(fit.summary(), other.summary(), check_exact=True)
    assert_frame_equal(fit.random_effects(), other.random_effects(), check_exact=True)
    assert fit.log_likelihood == other.log_likelihood


def test_row_order_changes_no_bit(method):
    shuffled = VISITS.sample(frac=1, random_state=1), SUBJECTS.sample(frac=1, random_state=2)
    assert_same_bits(fit_many(*shuffled, method, 1), in_order_on_one_thread(method))


def test_thread_count_changes_no_bit(method):
    assert_same_bits(fit_many(VISITS, SUBJECTS, method, 3), in_order_on_one_thread(method))


def fit_one(method, baseline, visits=VISITS, subjects=SUBJECTS, marker="year + age", event=None):
    model = jm.Model(
        jm.Longitudinal(f"y ~ {marker} + (1 + year | id)"),
        jm.Event(f"Surv(years, status == 'dead') ~ {event or 'drug + age + value(y) + slope(y)'}", baseline=baseline),
        id="id",
        time="year",
    )
    return model.fit(visits, subjects, method=method)


@cache
def plain(method, baseline):
    return fit_one(method, baseline)


def assert_transformed(fit, original, factors, moved=()):
    """Each row is the original's times its factor, within 0.02 SD. Rows in `moved` are left to the caller."""
    found, expected = fit.summary(), original.summary()
    assert set(found.index) == set(expected.index) >= set(factors)
    for row in (row for row in expected.index if row not in moved):
        factor, sd = factors.get(row, 1.0), expected.loc[row, "sd"]
        for column in ("estimate", "sd"):
            assert found.loc[row, column] / factor == pytest.approx(expected.loc[row, column], abs=0.02 * sd), row


@pytest.mark.parametrize("baseline", ["spline", "weibull"])
def test_unit_of_time(method, baseline):
    days, original = 365.25, plain(method, baseline)
    visits, subjects = VISITS.assign(year=VISITS["year"] * days), SUBJECTS.assign(years=SUBJECTS["years"] * days)
    fit = fit_one(method, baseline, visits, subjects)
    factors = {("y", "year"): 1 / days, ("y", "sd(year)"): 1 / days, ("event", "slope(y)"): days}
    assert_transformed(fit, original, factors, moved=[("event", "Intercept")])
    n_events = (SUBJECTS["status"] == "dead").sum()
    assert fit.log_likelihood + n_events * np.log(days) == pytest.approx(original.log_likelihood, abs=0.02)
    found, expected = fit.baseline_hazard([5 * days], cumulative=True), original.baseline_hazard([5], cumulative=True)
    assert found["estimate"][0] == pytest.approx(expected["estimate"][0], abs=0.02 * expected["sd"][0])


@pytest.mark.parametrize("unit", [1e-5, 1e6])
def test_unit_of_the_marker(method, unit):
    original, fit = plain(method, "spline"), fit_one(method, "spline", VISITS.assign(y=VISITS["y"] * unit))
    factors = {("y", term): unit for term in original.summary().loc["y"].index}
    assert_transformed(fit, original, factors | {("event", "value(y)"): 1 / unit, ("event", "slope(y)"): 1 / unit})
    assert fit.log_likelihood + len(VISITS) * np.log(unit) == pytest.approx(original.log_likelihood, abs=0.02)


@pytest.mark.parametrize("baseline", ["spline", "weibull"])
def test_uncentred_covariate_and_marker(method, baseline):
    original = plain(method, baseline)
    fit = fit_one(method, baseline, VISITS.assign(y=VISITS["y"] + 300), SUBJECTS.assign(age=SUBJECTS["age"] + 2000))
    assert_transformed(fit, original, {}, moved=[("y", "Intercept"), ("event", "Intercept")])
    found, expected = fit.summary().loc["y", "estimate"], original.summary().loc["y", "Intercept"]
    intercept = found["Intercept"] + 2000 * found["age"] - 300
    assert intercept == pytest.approx(expected["estimate"], abs=0.02 * expected["sd"])
    assert fit.log_likelihood == pytest.approx(original.log_likelihood, abs=0.02)


@pytest.mark.parametrize("baseline", ["spline", "weibull"])
def test_order_of_terms(method, baseline):
    fit = fit_one(method, baseline, marker="age + year", event="slope(y) + age + value(y) + drug")
    assert_transformed(fit, plain(method, baseline), {})
