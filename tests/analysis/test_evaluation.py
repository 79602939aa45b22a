"""Accuracy, against scikit-survival, pairwise sums, refitted jackknives and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import mannwhitneyu
from sksurv.metrics import brier_score, cumulative_dynamic_auc
from sksurv.nonparametric import cumulative_incidence_competing_risks
from sksurv.util import Surv

import jointmodels as jm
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
    """It would count the censoring tied with an event in that event's weight, so events are put just before."""
    y = Surv.from_arrays(happened, time - 1e-9 * happened)
    return cumulative_dynamic_auc(y, y, risk, [horizon])[0][0], brier_score(y, y, 1 - risk, [horizon])[1][0]


def by_loops(time, cause, risk, horizon):
    """AUC and Brier score from their definitions, with everyone who is no case as a control."""
    weight = np.zeros(len(time))
    for i in np.flatnonzero((cause > 0) | (time > horizon)):
        lost = np.unique(time[(cause == 0) & (time < time[i]) & (time <= horizon)])
        staying = [(time > u).sum() / ((time > u) | ((time == u) & (cause == 0))).sum() for u in lost]
        weight[i] = 1 / np.prod(staying)
    case = (cause == 1) & (time <= horizon)
    pairs = np.outer(weight[case], weight[~case])
    wins = (np.sign(risk[case, None] - risk[~case]) + 1) / 2
    return (pairs * wins).sum() / pairs.sum(), np.mean(weight * (case - risk) ** 2)


def test_times_in_whole_years_leave_the_scores_unbiased():
    time, cause, risk = sample(100_000, rival=0.1, step=1.0)
    rng = np.random.default_rng(0)  # the same subjects, with no censoring
    rate = 0.25 * np.exp(rng.normal(size=len(time)))
    _, own, rival = np.ceil(rng.exponential(size=(3, len(time))) / [rate * 0 + 1, rate, rate * 0 + 0.1])
    case = (own < rival) & (own <= HORIZON)
    area = mannwhitneyu(risk[case], risk[~case]).statistic / case.sum() / (~case).sum()
    found = scored(time, cause, risk).loc[["auc", "brier"]]
    assert (abs(found["estimate"] - [area, np.mean((case - risk) ** 2)]) < 3 * found["sd"]).all()
    assert (found["sd"] < 0.01 * found["estimate"]).all()


def test_one_event_without_ties_agrees_with_scikit_survival():
    time, cause, risk = sample(400)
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
    weights = risk_set(time, cause, risk).weights

    def loss(line):
        eta = line[0] + line[1] * logit(risk)
        return weights.values @ (np.logaddexp(0, eta) - weights.outcome * eta)

    slope = scored(time, cause, risk).loc["calibration_slope", "estimate"]
    assert slope == pytest.approx(minimize(loss, [0, 1]).x[1], abs=1e-5)


@pytest.mark.parametrize("name", METRICS)
def test_influences_are_derivatives_in_each_subjects_weight(name):
    time, cause, risk = sample(50, rival=0.3, step=0.25)
    mass = np.random.default_rng(1).uniform(0.5, 2, len(time))

    def at(change):
        fates = Fates(time, cause == 1, cause == 0, mass * np.exp(change))
        return METRICS[name].compute(Weights(fates, HORIZON), risk)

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


VISITS, SUBJECTS = jm.datasets.pbc()
BILI = jm.Longitudinal("log(bili) ~ year + (1 + year | id)")
DEATH = jm.Event("Surv(years, status == 'dead') ~ age + value(bili)", "weibull", "death")
TRANSPLANT = jm.Event("Surv(years, status == 'transplant') ~ age + value(bili)", "weibull", "transplant")


@pytest.fixture(scope="module")
def single():
    return jm.Model(BILI, DEATH, id="id", time="year").fit(VISITS, SUBJECTS, method="ml", threads=1)


@pytest.fixture(scope="module")
def competing():
    return jm.Model(BILI, DEATH, TRANSPLANT, id="id", time="year").fit(VISITS, SUBJECTS, method="laplace", threads=1)


def with_risks(fit, name, landmark=3, horizon=7):
    """Those at risk, with risks predicted from tables that hold nothing later than the landmark."""
    alive = SUBJECTS[SUBJECTS.years > landmark]
    known = VISITS[VISITS.id.isin(alive.id) & (VISITS.year <= landmark)]
    events = fit.predict(known, alive[["id", "age"]], landmark=landmark, times=horizon).events
    return alive.merge(events[events.outcome == name], on="id")


def test_a_fit_is_scored_as_scikit_survival_scores_its_predictions(single):
    table, alive = single.evaluate(VISITS, SUBJECTS, landmark=3, horizon=7), with_risks(single, "death")
    expected = by_scikit_survival(alive.years, alive.status == "dead", alive.estimate.to_numpy(), 7)
    np.testing.assert_allclose(table.loc["death"].loc[["auc", "brier"], "estimate"], expected, rtol=1e-9)
    assert table.index.names == ["event", "metric"]
    assert (table["at_risk"] == len(alive)).all()
    assert (table["cases"] == ((alive.status == "dead") & (alive.years <= 7)).sum()).all()


def test_each_cause_is_scored_against_everyone_else(competing):
    table = competing.evaluate(VISITS, SUBJECTS, landmark=3, horizon=7)
    for name, status in (("death", "dead"), ("transplant", "transplant")):
        alive = with_risks(competing, name)
        cause = np.select([alive.status == status, alive.status.isin(["dead", "transplant"])], [1, 2])
        expected = by_loops(alive.years.to_numpy(), cause, alive.estimate.to_numpy(), 7)
        np.testing.assert_allclose(table.loc[name].loc[["auc", "brier"], "estimate"], expected, rtol=1e-9)


def test_several_windows_are_each_as_alone_in_any_row_order(single):
    table = single.evaluate(VISITS[::-1], SUBJECTS[::-1], landmark=[5, 3], horizon=[9, 7])
    pd.testing.assert_frame_equal(table.loc[3, 7], single.evaluate(VISITS, SUBJECTS, 3, 7), check_exact=True)


def test_outside_scores_add_rows(single):
    alive = with_risks(single, "death").set_index("id")
    scores = {"age": "age", "same": alive.estimate[::-1], "halved": alive.estimate.set_axis(alive.index * 1.0) / 2}
    table = single.evaluate(VISITS, SUBJECTS, 3, 7, scores=scores).loc["death"]
    pd.testing.assert_frame_equal(table[:6], single.evaluate(VISITS, SUBJECTS, 3, 7).loc["death"])
    found, dead = table["estimate"], alive.status == "dead"
    assert [name for name in found.index if "age" in name] == ["auc[age]", "auc - auc[age]"]
    assert found["auc[age]"] == pytest.approx(by_scikit_survival(alive.years, dead, alive.age.to_numpy() / 100, 7)[0])
    halved = by_scikit_survival(alive.years, dead, alive.estimate.to_numpy() / 2, 7)[1]
    assert found["brier - brier[halved]"] == pytest.approx(found["brier"] - halved)
    np.testing.assert_allclose(table.loc["brier - brier[same]"][:5], 0, atol=1e-12)
    assert set(single.roc(VISITS, SUBJECTS, 3, 7, scores=scores).score) == {"model", *scores}
    assert set(single.calibration(VISITS, SUBJECTS, 3, 7, scores=scores).score) == {"model", "same", "halved"}


def test_survey_weights_count_as_copies_and_clusters_as_one(single):
    few = SUBJECTS[:120].assign(weight=lambda table: table.id % 3, family=lambda table: table.id)
    visits = VISITS[VISITS.id.isin(few.id)]
    weighted = single.evaluate(visits, few, 3, 7, design=jm.Survey("weight"))
    twice = few.id[few.weight == 2]
    copied = [pd.concat([each, each[each.id.isin(twice)].assign(id=lambda t: -t.id)]) for each in (visits, few)]
    copied[1]["weight"] = copied[1].weight > 0
    clustered = single.evaluate(*copied, 3, 7, design=jm.Survey("weight", cluster="family"))
    pd.testing.assert_frame_equal(weighted.iloc[:5, :5], clustered.iloc[:5, :5])


def stated(events, subjects, rate=-1.5):
    parameters = {(each.name, term): value for each in events for term, value in (("Intercept", rate), ("x", 0.7))}
    return jm.Model(*events, id="id", time="t").at(parameters, None, subjects, 5)


def exponential(left, name, **options):
    return jm.Event(f"{left} ~ x", "exponential", name, **options)


def test_late_entrants_wait_and_a_gap_censors():
    rows = [
        (1, 0, 2, 1),  # a case
        (2, 1, 5, 0),  # enters at the landmark
        (3, 1.5, 2, 1),  # enters after it
        (4, 0, 1, 0),  # leaves at it
        (5, 0, 1.5, 0),  # is censored by a gap
        (5, 2, 2.5, 1),
        (6, 0, 1.2, 0),  # is a case in an unbroken second row
        (6, 1.2, 2.5, 1),
        (7, 0, 0.5, 0),  # is in a gap at the landmark
        (7, 1.5, 5, 0),
        (8, 0, 0.5, 0),  # is back from one
        (8, 0.8, 5, 1),
    ]
    subjects = pd.DataFrame(rows, columns=["id", "begin", "end", "died"]).assign(x=lambda table: np.sin(table.id))
    truth = stated([exponential("Surv(begin, end, died)", "death")], subjects[["id", "x"]].drop_duplicates())
    table = truth.evaluate(None, subjects, landmark=1, horizon=3).loc["death"]
    risk = -np.expm1(-2 * np.exp(-1.5 + 0.7 * np.sin([1, 2, 5, 6, 8])))
    expected = by_loops(np.array([2, 5, 1.5, 2.5, 5]), np.array([1, 0, 0, 1, 1]), risk, 3)
    np.testing.assert_allclose(table.loc[["auc", "brier"], "estimate"], expected, rtol=1e-6)
    assert table.loc["auc", ["at_risk", "cases", "controls"]].tolist() == [5, 2, 2]


@pytest.fixture(scope="module")
def illness():
    """Times of illness and death, whose hazards are all equal, and of censoring."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    ill, dead = rng.exponential(size=(2, len(x))) / np.exp(-1.5 + 0.7 * x)
    end = np.minimum(dead, rng.uniform(0.5, 8, len(x)))
    columns = {"x": x, "onset": np.minimum(ill, end), "ill": ill < end, "end": end, "dead": dead == end}
    return pd.DataFrame({"id": np.arange(len(x)), **columns})


def assert_scored(table, people, time, cause, risk):
    expected = by_loops(*(np.asarray(each)[people] for each in (time, cause, risk)), 3)
    np.testing.assert_allclose(table.loc[["auc", "brier"], "estimate"], expected, rtol=2e-4)
    assert table.loc["auc", "at_risk"] == people.sum()


def test_death_competes_with_a_nonterminal_event(illness):
    events = [exponential("Surv(onset, ill)", "illness", kind="nonterminal"), exponential("Surv(end, dead)", "death")]
    table = stated(events, illness[["id", "x"]]).evaluate(None, illness, landmark=1, horizon=3)
    either = -np.expm1(-2 * np.exp(-1.5 + 0.7 * illness.x))
    cause = np.select([illness.ill, illness.dead], [1, 2])
    assert_scored(table.loc["illness"], illness.onset > 1, illness.onset, cause, either - either**2 / 2)
    assert_scored(table.loc["death"], illness.end > 1, illness.end, illness.dead * 1, either)


def test_a_transition_is_scored_among_all_who_can_still_make_it(illness):
    moves = {"onset": ("well", "ill"), "early": ("well", "dead"), "late": ("ill", "dead")}
    truth = stated([exponential(f"Transition{pair}", name) for name, pair in moves.items()], illness[["id", "x"]])
    last = np.select([illness.dead, illness.ill], ["dead", "ill"], "well")
    rows = [illness.assign(t=0, state="well"), illness.assign(t=illness.onset, state="ill")[illness.ill]]
    states = pd.concat([*rows, illness.assign(t=illness.end, state=last)])[["id", "t", "state"]]
    table = truth.evaluate(None, illness[["id", "x"]], landmark=1, horizon=3, states=states)
    either = -np.expm1(-2 * np.exp(-1.5 + 0.7 * illness.x))
    cause = np.select([illness.ill, illness.dead], [1, 2])
    assert_scored(table.loc["onset"], illness.onset > 1, illness.onset, cause, either - either**2 / 2)
    cause = np.select([illness.ill & illness.dead, illness.dead], [1, 2])
    risk = np.where(illness.onset > 1, either**2 / 2, either)
    assert_scored(table.loc["late"], illness.end > 1, illness.end, cause, risk)


def test_recurrent_and_interval_censored_events_are_refused(illness):
    people = illness[["id", "x"]]
    flare, death = (
        exponential("Surv(begin, end, ill)", "flare", kind="recurrent"),
        exponential("Surv(end, dead)", "death"),
    )
    truth, subjects = stated([flare, death], people), illness.assign(begin=0.0)
    assert set(truth.evaluate(None, subjects, 1, 3).index.get_level_values("event")) == {"death"}
    with pytest.raises(jm.ModelError, match="flare can happen more than once"):
        truth.evaluate(None, subjects, 1, 3, event="flare")
    seen = illness.assign(low=illness.end - 0.01 * illness.end, high=illness.end.where(illness.dead))
    fit = jm.Model(exponential("Interval(low, high)", "death"), id="id", time="t").fit(None, seen, "ml", threads=1)
    with pytest.raises(jm.DataError, match="interval-censored for ids"):
        fit.evaluate(None, seen, 1, 3)


def test_a_window_without_cases_warns_and_has_no_auc(competing):
    with pytest.warns(UserWarning, match="transplant: nobody has the event between 0 and 1"):
        table = competing.evaluate(VISITS, SUBJECTS, 0, 1)["estimate"]
    assert np.isnan(table["transplant", "auc"])
    assert table[[("transplant", "brier"), ("death", "auc")]].gt(0).all()


def test_the_last_follow_up_can_be_the_horizon(single):
    table = single.evaluate(VISITS, SUBJECTS, 8, SUBJECTS.years.max()).loc["death"]
    assert table.loc[["auc", "brier"], "estimate"].notna().all()
    assert (table["controls"] == 1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"landmark": 15, "horizon": 16}, "nobody is at risk at the landmark, year 15: all follow-up has ended"),
        ({"landmark": -1}, "nobody is at risk at the landmark, year -1: those followed later enter later"),
        ({"horizon": 2}, "The horizon, 2, must be after the landmark, 3"),
        ({"horizon": 3}, "must be after the landmark"),
        ({"horizon": 20}, "nobody at risk at 3 is followed to the horizon, 20"),
        ({"horizon": None}, "horizon= needs a time"),
        ({"landmark": np.nan}, "finite numbers"),
        ({"landmark": [1, 2], "horizon": [4, 5, 6]}, "one horizon, or one each"),
        ({"horizons": 7}, "Did you mean 'horizon'"),
        ({"event": "dead"}, "Did you mean 'death'"),
        ({"level": 95}, "between 0 and 1"),
        ({"subjects": SUBJECTS.drop(columns="status")}, "no column 'status'"),
        ({"visits": None, "subjects": None}, "Pass the tables"),
        ({"scores": "age"}, "must map names"),
        ({"scores": {"a": "age"}}, "Say which event"),
        ({"scores": {"model": "age"}}, "other than 'model'"),
        ({"scores": {"a": {"dead": "age"}}}, "Did you mean 'death'"),
        ({"scores": {"a": {"death": "agee"}}}, "Did you mean 'age'"),
        ({"scores": {"a": {"death": "drug"}}}, "must be numbers"),
        ({"scores": {"a": {"death": SUBJECTS.age}}}, "must be indexed by 'id'"),
        ({"scores": {"a": {"death": SUBJECTS.age.to_numpy()}}}, "a pandas Series indexed by 'id'"),
        ({"scores": {"a": {"death": SUBJECTS.set_index("id").age.drop(2)}}}, "no finite value for id 2,"),
        ({"scores": {"a": {"death": VISITS.set_index("id").bili}}}, "more than one value for ids 1, 2"),
        ({"scores": {"a": {"death": "age"}}, "horizon": [5, 7]}, "one landmark and one horizon"),
    ],
)
def test_bad_requests_name_their_cause(competing, arguments, message):
    arguments = {"visits": VISITS, "subjects": SUBJECTS, "landmark": 3, "horizon": 7} | arguments
    with pytest.raises((jm.DataError, jm.ModelError), match=message):
        competing.evaluate(**arguments)


def test_the_curves_check_their_arguments(single):
    with pytest.raises(jm.ModelError, match="Did you mean 'scores'"):
        single.roc(VISITS, SUBJECTS, 3, 7, score={})
    with pytest.raises(jm.ModelError, match="100 at most"):
        single.calibration(VISITS, SUBJECTS, 3, 7, groups=1000)
