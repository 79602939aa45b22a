"""Times in twelfths of a year, with rounding error, give what whole months give in scores, checks and formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jointmodels as jm
from jointmodels.analysis.checks.statistics import Fates, mean_count
from jointmodels.data.expressions import Evaluator
from jointmodels.data.times import with_exact_ties
from jointmodels.display.plots.marks import period_means
from jointmodels.spec.syntax import parse_formula

N = 600
RNG = np.random.default_rng(0)
X = RNG.normal(size=N)
DEATH, LOSS = np.ceil(RNG.exponential(size=(2, N)) * [40 * np.exp(-0.5 * X), np.full(N, 60)])
MONTHS = pd.DataFrame({"id": range(N), "x": X, "end": np.minimum(DEATH, LOSS), "dead": DEATH <= LOSS})
EXACT = MONTHS.assign(end=MONTHS.end / 12)
MODEL = jm.Model(jm.Event("Surv(end, dead) ~ x", baseline="exponential"), id="id", time="year")


def blurred(times, error=1e-7):
    return times * (1 + error * np.random.default_rng(1).uniform(-1, 1, len(times)))


def evaluator(x):
    rows = np.arange(len(x))
    return Evaluator("y", {"x": np.array(x, dtype=float)}, rows, rows, {})


def expression(text):
    return parse_formula(f"{text} ~ 1")[0]


@pytest.mark.parametrize("error", [0, 1e-15, 1e-7])
def test_scores_are_those_of_exact_arithmetic(error):
    years = EXACT.assign(end=blurred(EXACT.end, error))
    found = MODEL.fit(None, EXACT, method="ml").evaluate(None, years, landmark=19 / 12, horizon=19 / 12 + 1)
    assert (found["at_risk"] == (MONTHS.end > 19).sum()).all()
    assert (found["cases"] == (MONTHS.dead & MONTHS.end.between(20, 31)).sum()).all()
    expected = MODEL.fit(None, MONTHS, method="ml").evaluate(None, MONTHS, landmark=19, horizon=31)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)


def test_a_study_may_close_at_the_horizon_within_rounding():
    closed = EXACT.assign(end=blurred(EXACT.end.clip(upper=2)), dead=EXACT.dead & (EXACT.end <= 2))
    found = jm.cross_validate(MODEL, None, closed, landmark=1, horizon=2, folds=2, method="ml", workers=1).metrics
    assert (found["controls"] == ((MONTHS.end > 24) | ((MONTHS.end == 24) & ~MONTHS.dead)).sum()).all()


def test_a_horizon_within_rounding_of_the_landmark_is_refused():
    with pytest.raises(jm.DataError, match="must be after the landmark"):
        MODEL.fit(None, EXACT, method="ml").evaluate(None, EXACT, landmark=0.3, horizon=3 * 0.1)


@pytest.mark.parametrize("transform", ["km", "rank"])
def test_the_test_of_proportional_hazards_keeps_its_ties(transform):
    tables = EXACT.assign(end=blurred(EXACT.end)), MONTHS
    found, expected = (MODEL.fit(None, each, method="ml").proportional_hazards(transform=transform) for each in tables)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


def test_the_incidence_in_checks_is_one_minus_kaplan_meier():
    end, dead = blurred(EXACT.end.to_numpy()), EXACT.dead.to_numpy()
    fates = Fates(np.zeros(N), end, dead, np.flatnonzero(dead), end[dead])
    months = np.arange(1, 37)
    hazards = [(dead & (MONTHS.end == month)).sum() / (MONTHS.end >= month).sum() for month in months]
    assert_allclose(mean_count(fates, np.ones(N), months / 12), 1 - np.cumprod(1 - np.array(hazards)))


def test_a_plotted_mean_covers_one_visit():
    visit = np.repeat([1.0, 2.0, 3.0], [500, 60, 40])
    assert_allclose(period_means(blurred(visit), visit, np.ones(N))["estimate"], [1, 2, 3])


def test_many_close_times_do_not_chain_into_one():
    times = 2020 + np.arange(10_000) / 1000
    assert_allclose(with_exact_ties(times), times, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("x > 0.3", [3 * 0.1, 0.3001], [False, True]),
        ("x >= 0.8", [0.7 + 0.1, 0.7999], [True, False]),
        ("x - 0.3 > 0", [3 * 0.1, 0.3001], [False, True]),
        ("x %in% c(0.3, 1)", [3 * 0.1, 0.3001], [True, False]),
        ("x == 1234567", [1234567, 1234568], [True, False]),
        ("x < 1e-15", [1e-20, 1e-14], [True, False]),
    ],
)
def test_comparisons_in_formulas(text, x, expected):
    assert_array_equal(evaluator(x).value(expression(text)), expected)


def test_a_factor_of_times_has_one_level_for_each():
    assert list(evaluator([3 * 0.1, 0.3, 0.7 + 0.1, 0.8, 10]).value(expression("C(x)"))) == [
        "0.3",
        "0.3",
        "0.8",
        "0.8",
        "10",
    ]
    assert_array_equal(evaluator([0.8, 3 * 0.1]).codes(expression("C(x)"), ["0.3", "0.8"]), [1, 0])
