"""Accuracy, against scikit-survival, pairwise sums, refitted jackknives and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from sksurv.metrics import brier_score, cumulative_dynamic_auc
from sksurv.nonparametric import cumulative_incidence_competing_risks
from sksurv.util import Surv

from jointmodels.analysis.accuracy.censoring import Fates, Weights
from jointmodels.analysis.accuracy.tables import METRICS, RiskSet, calibration_table, metric_table, roc_table

HORIZON = 2.0


def sample(n, seed=0, rival=0.0, step=None):
    """Times, causes (0 censored, 1 of interest, 2 competing) and true risks. `step` makes ties in all of them."""
    rng = np.random.default_rng(seed)
    rate = 0.25 * np.exp(rng.normal(size=n))
    times = rng.exponential(size=(3, n)) / [np.full(n, 0.2), rate, np.full(n, rival or 1e-300)]
    risk = rate / (rate + rival) * -np.expm1(-(rate + rival) * HORIZON)
    if step:
        times, risk = np.ceil(times / step) * step, risk.round(1).clip(0.05, 0.95)
    return times.min(axis=0), 2 - times[::-1].argmin(axis=0), risk


def risk_set(time, cause, risk, mass=None, **others):
    fates = Fates(time, cause == 1, cause == 0, np.ones(len(time)) if mass is None else mass)
    return RiskSet("event", 0.0, HORIZON, np.arange(len(time)), fates, None, {"model": risk, **others})


def scored(*arguments, **others):
    return metric_table([risk_set(*arguments, **others)], False, 0.95).loc["event"]


def by_scikit_survival(time, happened, risk, horizon):
    y = Surv.from_arrays(happened, time)
    return cumulative_dynamic_auc(y, y, risk, [horizon])[0][0], brier_score(y, y, 1 - risk, [horizon])[1][0]


def by_loops(time, cause, risk, horizon):
    """AUC and Brier score from their definitions, with everyone who is no case as a control."""
    weight = np.zeros(len(time))
    for i in np.flatnonzero((cause > 0) | (time > horizon)):
        lost = np.unique(time[(cause == 0) & (time <= min(time[i], horizon))])
        staying = [(time > u).sum() / ((time > u) | ((time == u) & (cause == 0))).sum() for u in lost]
        weight[i] = 1 / np.prod(staying)
    case = (cause == 1) & (time <= horizon)
    pairs = np.outer(weight[case], weight[~case])
    wins = (np.sign(risk[case, None] - risk[~case]) + 1) / 2
    return (pairs * wins).sum() / pairs.sum(), np.mean(weight * (case - risk) ** 2)


@pytest.mark.parametrize("step", [None, 0.25])
def test_one_event_agrees_with_scikit_survival(step):
    time, cause, risk = sample(400, step=step)
    found = scored(time, cause, risk).loc[["auc", "brier"], "estimate"]
    np.testing.assert_allclose(found, by_scikit_survival(time, cause == 1, risk, HORIZON), rtol=1e-12)


@pytest.mark.parametrize("step", [None, 0.25])
def test_competing_risks_agree_with_pairwise_sums_and_aalen_johansen(step):
    time, cause, risk = sample(200, rival=0.3, step=step)
    found = scored(time, cause, risk)["estimate"]
    np.testing.assert_allclose(found[["auc", "brier"]], by_loops(time, cause, risk, HORIZON), rtol=1e-12)
    at, incidence = cumulative_incidence_competing_risks(cause, time)
    assert found["calibration_ratio"] * risk.mean() == pytest.approx(incidence[1, at <= HORIZON][-1], rel=1e-12)


def test_a_study_that_closes_at_the_horizon_keeps_its_controls():
    time, cause, risk = sample(300)
    closed = scored(np.minimum(time, HORIZON), np.where(time > HORIZON, 0, cause), risk)
    pd.testing.assert_frame_equal(closed, scored(time, cause, risk))


def test_the_calibration_slope_is_a_weighted_logistic_regression():
    time, cause, risk = sample(300, rival=0.3)
    weights = risk_set(time, cause, risk).calibration_weights

    def loss(line):
        eta = line[0] + line[1] * logit(risk)
        return weights.values @ (np.logaddexp(0, eta) - weights.outcome * eta)

    slope = scored(time, cause, risk).loc["calibration_slope", "estimate"]
    assert slope == pytest.approx(minimize(loss, [0, 1]).x[1], abs=1e-5)


@pytest.mark.parametrize("through_ties", [True, False])
@pytest.mark.parametrize("name", METRICS)
def test_influences_are_derivatives_in_each_subjects_weight(name, through_ties):
    time, cause, risk = sample(50, rival=0.3, step=0.25)
    mass = np.random.default_rng(1).uniform(0.5, 2, len(time))

    def at(change):
        fates = Fates(time, cause == 1, cause == 0, mass * np.exp(change))
        return METRICS[name].compute(Weights(fates, HORIZON, through_ties), risk)

    slopes = [(at(step).value - at(-step).value) / 2e-5 for step in 1e-5 * np.eye(len(time))]
    np.testing.assert_allclose(at(0.0).influence, slopes, atol=1e-7, equal_nan=False)


def test_intervals_cover_the_values_of_an_uncensored_population():
    def both(time, cause, risk, seed):
        noise = np.random.default_rng([seed, 1]).normal(size=len(risk))
        return scored(time, cause, risk, noisy=expit(logit(risk) + noise))

    rng = np.random.default_rng(99)
    risk = sample(200_000, seed=99, rival=0.3)[2]
    truth = both(np.ones(len(risk)), np.where(rng.random(len(risk)) < risk, 1, 2), risk, 99)["estimate"]
    truth[["calibration_ratio", "calibration_slope"]] = 1.0
    tables = [both(*sample(400, seed, rival=0.3), seed) for seed in range(200)]
    coverage = np.mean([(table["lower"] < truth) & (truth < table["upper"]) for table in tables], axis=0)
    coverage = pd.Series(coverage, truth.index).drop("calibration_error")  # whose truth is at its bound
    assert (abs(coverage - 0.95) < 3.5 * np.sqrt(0.95 * 0.05 / len(tables))).all(), coverage


def test_calibration_finds_a_known_distortion():
    time, cause, risk = sample(40_000, rival=0.3)
    stretched = expit(2 * logit(risk))
    table = scored(time, cause, stretched)
    truth = {
        "calibration_slope": 0.5,
        "calibration_ratio": risk.mean() / stretched.mean(),
        "calibration_error": np.abs(risk - stretched).mean(),
    }
    for name, value in truth.items():
        assert abs(table.loc[name, "estimate"] - value) < 3.5 * table.loc[name, "sd"] < 0.1 * value
    for groups in (50, None):
        curve = calibration_table([risk_set(time, cause, stretched)], groups, 0.95)
        assert (abs(curve["estimate"] - expit(logit(curve["predicted"]) / 2)) < 4 * curve["sd"]).all()


def test_the_roc_curve_encloses_the_auc():
    time, cause, risk = sample(300, rival=0.3, step=0.25)
    curve = roc_table([risk_set(time, cause, risk)])
    area = np.trapezoid(curve["sensitivity"], 1 - curve["specificity"])
    assert area == pytest.approx(scored(time, cause, risk).loc["auc", "estimate"], rel=1e-12)


def test_the_roc_curve_of_uncensored_data_counts_subjects():
    risk, case = np.array([0.1, 0.2, 0.3, 0.4, 0.5]), np.array([0, 1, 0, 0, 1])
    curve = roc_table([risk_set(np.where(case, 1.0, 3.0), case, risk)]).set_index("threshold")
    assert curve.loc[0.3].tolist()[4:] == pytest.approx([1 / 2, 1 / 3, 1 / 3, 1 / 2])


def test_a_group_without_cases_has_wilsons_interval():
    risk = np.repeat([0.1, 0.6], 20)
    curve = calibration_table([risk_set(np.where(np.arange(40) < 30, 3.0, 1.0), np.ones(40), risk)], 2, 0.95)
    # R: prop.test(0, 20, correct = FALSE); prop.test(10, 20, correct = FALSE)
    np.testing.assert_allclose(curve[["lower", "upper"]], [[0, 0.1611252], [0.299298, 0.700702]], atol=1e-6)


def test_scores_that_separate_or_never_vary_give_no_slope():
    time, cause = np.repeat([3.0, 1.0], 10), np.ones(20)
    table = scored(time, cause, np.linspace(0.1, 0.9, 20), flat=np.full(20, 0.3))["estimate"]
    assert table[["auc", "auc[flat]"]].tolist() == pytest.approx([1, 0.5])
    assert table[["calibration_slope", "calibration_slope[flat]"]].isna().all()
