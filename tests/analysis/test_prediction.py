"""Predictions against published figures, closed forms, direct quadrature and plain simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

import jointmodels as jm
from jointmodels import Event, Longitudinal

ONE = pd.DataFrame({"id": [1]})
LINE = {("y", k): v for k, v in {"Intercept": 0, "t": 0.2, "sigma": 0.5, "sd(Intercept)": 0.8, "sd(t)": 0.2}.items()}
MARKER = Longitudinal("y ~ t + (1 + t | id)")
VISITS = pd.DataFrame({"id": 1, "t": [0.0, 1.0, 2.0], "y": [0.3, 1.1, 0.7]})


def model(*outcomes, **options):
    return jm.Model(*outcomes, id="id", time="t", **options)


def estimates(table, outcome):
    return table.estimate[table.outcome == outcome].to_numpy()


def weibull(name, intercept, shape):
    return {(name, "Intercept"): intercept, (name, "shape"): shape}


def test_reference_predictions():
    # Direct quadrature with the parameters held at the estimate; their uncertainty moves these by under 0.02.
    visits, subjects = jm.datasets.pbc()
    death = Event("Surv(years, status == 'dead') ~ drug + age + value(bili)", "weibull", "death")
    pbc1 = jm.Model(Longitudinal("log(bili) ~ year + (1 + year | id)"), death, id="id", time="year")
    expected, some = [0.905, 0.650, 0.955, 0.851, 0.991, 0.970], visits[visits.id.isin([2, 7, 25])]
    ml = pbc1.fit(visits, subjects, "ml", threads=1)
    held = pbc1.at(ml.summary(), [0, 1], subjects, 14)
    for fit, tolerance in ((held, 0.001), (ml, 0.02), (pbc1.fit(visits, subjects, "laplace", threads=1), 0.02)):
        events = fit.predict(some, subjects, landmark=3, times=[5, 8]).events
        np.testing.assert_allclose(estimates(events, "event_free"), expected, atol=tolerance)


@pytest.mark.parametrize(("landmark", "at_risk_from"), [(2, None), (2, 0), (2, 3)])
def test_competing_risks_match_direct_quadrature(landmark, at_risk_from):
    truth = LINE | weibull("a", -2.5, 0.7) | weibull("b", -4, 1.8) | {("a", "value(y)"): 0.8, ("b", "slope(y)"): -2}
    events = Event("Surv(T, s == 1) ~ value(y)", "weibull", "a"), Event("Surv(T, s == 2) ~ slope(y)", "weibull", "b")
    prediction = (
        model(MARKER, *events)
        .at(truth, range(5), 20, 8)
        .predict(VISITS, None, landmark, [7], at_risk_from=at_risk_from)
    )

    axis, start = np.linspace(-5, 5, 41), landmark if at_risk_from is None else at_risk_from
    z0, z1 = (each.ravel()[:, None] for each in np.meshgrid(axis, axis))
    level, slope = 0.8 * z0, 0.2 + 0.2 * z1
    edges = np.union1d(7 * np.linspace(0, 1, 601) ** 2, start)
    middle = (edges[1:] + edges[:-1]) / 2
    a, b = (
        np.diff(edges**0.7) * np.exp(-2.5 + 0.8 * (level + slope * middle)),
        np.diff(edges**1.8) * np.exp(-4 - 2 * slope),
    )
    residuals, after = VISITS.y.to_numpy() - level - slope * VISITS.t.to_numpy(), middle > start
    weight = np.exp(-0.5 * (z0**2 + z1**2)[:, 0] - 2 * (residuals**2).sum(axis=1) - (a + b) @ ~after)
    weight /= weight.sum()
    alive = np.exp(-np.cumsum((a + b) * after, axis=1))
    ended = -np.diff(alive, prepend=1.0)
    expected = [weight @ (ended * each / (a + b)).sum(axis=1) for each in (a, b)] + [weight @ alive[:, -1]]
    np.testing.assert_allclose(prediction.events.estimate, expected, atol=1e-3)
    order = np.argsort(alive[:, -1])
    limits = np.interp([0.025, 0.975], np.cumsum(weight[order]) - weight[order] / 2, alive[order, -1])
    np.testing.assert_allclose(prediction.events[["lower", "upper"]].iloc[2], limits, atol=0.02)
    assert prediction.longitudinal.estimate[0] == pytest.approx(weight @ (level + 7 * slope)[:, 0], abs=0.005)
    hazard = 1.8 * 7**0.8 * weight @ np.exp(-4 - 2 * slope[:, 0])
    assert estimates(prediction.hazards, "b") == pytest.approx(hazard, rel=0.003)


def test_gaussian_trajectories_match_the_closed_form():
    fit, times = model(MARKER).at(LINE, range(6), 20), np.array([0.5, 4.0])
    z, ahead = np.vander(VISITS.t, 2, increasing=True), np.vander(times, 2, increasing=True)
    covariance = np.linalg.inv(np.diag([0.8**-2, 0.2**-2]) + z.T @ z / 0.25)
    mean = 0.2 * times + ahead @ covariance @ z.T @ (VISITS.y - 0.2 * VISITS.t) / 0.25
    for kind, noise, tolerance in (("mean", 0, 0.03), ("value", 0, 0.03), ("observation", 0.25, 0.2)):
        table = fit.predict(VISITS, times=times, kind=kind, level=0.9).longitudinal
        sd = np.sqrt(np.diag(ahead @ covariance @ ahead.T) + noise)
        np.testing.assert_allclose(table.estimate, mean, atol=1e-6)
        np.testing.assert_allclose((table.upper - mean) / sd, stats.norm.ppf(0.95), atol=tolerance)


@pytest.mark.parametrize(
    ("family", "options", "own", "law"),
    [
        ("lognormal", {}, {"sigma": 0.5}, stats.lognorm(0.5, scale=np.e)),
        ("student", {}, {"sigma": 2, "df": 5}, stats.t(5, 1, 2)),
        ("gamma", {}, {"shape": 3}, stats.gamma(3, scale=np.e / 3)),
        ("beta", {"bounds": (2, 12)}, {"precision": 1 + np.e}, stats.beta(np.e, 1, 2, 10)),
        ("binomial", {"trials": 20}, {}, stats.binom(20, special.expit(1))),
        ("betabinomial", {"trials": 20}, {"precision": 1 + np.e}, stats.betabinom(20, np.e, 1)),
        ("poisson", {}, {}, stats.poisson(np.e)),
        ("negbinomial", {}, {"size": 2}, stats.nbinom(2, 2 / (2 + np.e))),
    ],
)
def test_each_family(family, options, own, law):
    truth = {("y", term): value for term, value in ({"Intercept": 1} | own).items()}
    fit = model(Longitudinal("y ~ 1", family, **options)).at(truth, range(3), 20)
    assert fit.predict(None, ONE, times=1).longitudinal.estimate[0] == pytest.approx(law.mean())
    new = fit.predict(None, ONE, times=1, kind="observation", level=0.8).longitudinal.iloc[0]
    for column, share in (("lower", 0.1), ("median", 0.5), ("upper", 0.9)):
        error = 4 * np.sqrt(share * (1 - share) / 2048)
        assert law.ppf(share - error) <= new[column] <= law.ppf(share + error)


def test_levels_and_zero_inflation():
    markers = [
        Longitudinal("o ~ t + (1 | id)", "ordinal", "probit", levels=["low", "mid", "high"]),
        Longitudinal("c ~ 1", "categorical", levels=["a", "b", "c"]),
        Longitudinal("n ~ 1", "zipoisson"),
    ]
    truth = {("o", "t"): 0.5, ("o", "cut(low|mid)"): 0, ("o", "cut(mid|high)"): 2, ("o", "sd(Intercept)"): 1}
    truth |= {("c", "c[b]"): 1, ("c", "c[c]"): -1, ("n", "Intercept"): 1, ("n", "zero"): 0.3}
    table = model(*markers).at(truth, range(4), 20).predict(None, ONE, times=1).longitudinal
    assert list(table.level) == ["low", "mid", "high", "a", "b", "c", None]
    ordinal = np.diff(stats.norm.cdf([-np.inf, 0, 2, np.inf], 0.5, 2**0.5))
    np.testing.assert_allclose(table.estimate, [*ordinal, *special.softmax([0, 1, -1]), 0.7 * np.e], atol=5e-4)


def test_recurrences_tell_of_the_frailty_only_when_given():
    truth = {
        ("r", "Intercept"): -0.5,
        ("r", "sd(Intercept)"): 0.8,
        ("d", "Intercept"): -2,
        ("d", "ranef(r)[Intercept]"): 1,
    }
    truth |= {("n", "Intercept"): -1.5}
    fit = model(
        Event("Surv(a, b, e) ~ 1 + (1 | id)", "exponential", "r", kind="recurrent"),
        Event("Surv(T, dead) ~ ranef(r)", "exponential", "d"),
        Event("Surv(U, ill) ~ 1", "exponential", "n", kind="nonterminal"),
    ).at(truth, None, 20, 8)
    u = np.linspace(-6, 6, 601)
    rate, death, illness = np.exp(u - 0.5), np.exp(u - 2), np.exp(-1.5)
    rows = pd.DataFrame({"id": 1, "a": [0, 0.5, 1, 3], "b": [0.5, 1, 3, 4], "e": [1, 1, 1, 0]})
    for subjects, history in ((rows, rate**2 * np.exp(-2 * rate)), (rows[:2], rate**2 * np.exp(-2 * rate)), (ONE, 1.0)):
        weight = stats.norm.pdf(u, 0, 0.8) * np.exp(-2 * death) * history
        count, ill = (
            rate * -np.expm1(-3 * death) / death,
            illness * -np.expm1(-3 * (death + illness)) / (death + illness),
        )
        expected = np.array([count, -np.expm1(-3 * death), ill, np.exp(-3 * death)]) @ weight / weight.sum()
        np.testing.assert_allclose(fit.predict(None, subjects, 2, 5).events.estimate, expected, rtol=2e-3)
    assert estimates(fit.predict(None, ONE.assign(U=1, ill=1), 2, 5).events, "n") == pytest.approx(1)


@pytest.mark.parametrize("shape", [0.6, 1.0, 2.0])
def test_reset_clock_matches_simulated_renewals(shape):
    event = Event("Surv(a, b, e) ~ 1", "weibull", "r", kind="recurrent", clock="reset")
    fit, rng, n = model(event).at(weibull("r", 0, shape), None, 20, 6), np.random.default_rng(1), 50_000
    gaps = rng.exponential(size=(n, 40)) ** (1 / shape)
    since_last = np.column_stack([(0.5**shape + gaps[:, 0] ** shape) ** (1 / shape), gaps[:, 1:]])
    rows = pd.DataFrame({"id": 1, "a": [0, 1.5], "b": [1.5, 2], "e": [1, 0]})
    for subjects, times in ((rows, 1.5 + since_last.cumsum(axis=1)), (ONE, gaps.cumsum(axis=1))):
        counts = np.array([((times > 2) & (times <= end)).sum(axis=1) for end in (2.7, 6)])
        found = fit.predict(None, subjects, 2, [2.7, 6]).events.estimate
        assert (np.abs(found - counts.mean(axis=1)) < 4 * counts.std(axis=1) / n**0.5).all()


PAIRS = {"onset": ("well", "ill"), "cure": ("ill", "well"), "early": ("well", "dead"), "late": ("ill", "dead")}
STATES = pd.DataFrame({"id": 1, "t": [0, 0.5], "state": ["well", "ill"]})


def transitions(baseline, clock, right="1"):
    return [Event(f"Transition{pair} ~ {right}", baseline, name, clock=clock) for name, pair in PAIRS.items()]


@pytest.mark.parametrize("clock", ["forward", "reset"])
def test_markov_states_match_the_matrix_exponential(clock):
    rates = dict(zip([*PAIRS, "left"], [0.8, 1.5, 0.05, 0.4, 0.1], strict=True))
    events = *transitions("exponential", clock), Event("Surv(T, gone) ~ 1", "exponential", "left")
    fit = model(*events).at({(name, "Intercept"): np.log(rate) for name, rate in rates.items()}, None, 20, 6)
    generator = np.array([[-0.95, 0.8, 0.05, 0.1], [1.5, -2.0, 0.4, 0.1], [0] * 4, [0] * 4])
    for states, first in ((STATES, 1), (None, 0)):
        table = fit.predict(None, ONE, 1, [1, 1.3, 5], states=states).states
        found = table.pivot(index="time", columns="state", values="estimate")[["well", "ill", "dead", "left"]]
        np.testing.assert_allclose(found, [linalg.expm(generator * t)[first] for t in (0, 0.3, 4)], atol=5e-4)
        np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-12)


def test_reversible_states_with_reset_clocks_match_simulation():
    laws = {"onset": (-0.7, 1.6), "cure": (0.0, 0.7), "early": (-3, 1.0), "late": (-1.5, 2.0)}
    truth = {key: value for name, law in laws.items() for key, value in weibull(name, *law).items()}
    prediction = model(*transitions("weibull", "reset")).at(truth, None, 20, 6).predict(None, None, 1, 5, states=STATES)
    rng, n = np.random.default_rng(2), 200_000
    entered, age, is_on, final, cures = np.full(n, 0.5), 0.5, np.ones(n, dtype=bool), np.zeros(n), np.zeros(n)
    for turn in range(30):
        is_ill = turn % 2 == 0
        move, die = (
            (age**k + rng.exponential(size=n) * np.exp(-a)) ** (1 / k)
            for a, k in map(laws.get, ("cure", "late") if is_ill else ("onset", "early"))
        )
        entered, age = entered + np.minimum(move, die), 0.0
        final[is_on] = np.where(entered > 5, is_ill, 2)[is_on]
        is_on &= (entered <= 5) & (move < die)
        cures += is_on * is_ill
    np.testing.assert_allclose(prediction.states.estimate, np.bincount(final.astype(int)) / n, atol=4 * 0.5 / n**0.5)
    assert estimates(prediction.events, "cure") == pytest.approx(cures.mean(), abs=4 * cures.std() / n**0.5)


def test_start_stop_covariates_hold_their_value_at_the_landmark():
    rows = pd.DataFrame(
        {"id": [1, 1, 1, 2], "a": [0, 1, 3, 0], "b": [1, 3, 5, 5], "e": [0, 0, 1, 0], "x": [0, 1, 2, 0]}
    )
    fit = model(Event("Surv(a, b, e) ~ x", "exponential")).at(
        {("event", "Intercept"): -2, ("event", "x"): 0.5}, None, rows, 6
    )
    for table in (rows, rows.drop(columns="e"), rows.assign(x=[0, 1, None, 0])):
        events = fit.predict(None, table, [0.5, 2], 4).events
        expected = np.exp(-np.exp(-2 + 0.5 * np.array([0, 1, 0, 0])) * [3.5, 2, 3.5, 2])
        np.testing.assert_allclose(estimates(events, "event_free"), expected)


def test_late_entry_is_conditional_on_survival_since_the_origin():
    truth = LINE | {("event", "Intercept"): -2, ("event", "value(y)"): 1}
    late = model(MARKER, Event("Surv(a, b, e) ~ value(y)", "exponential"), origin=0).at(truth, range(5), 20, 8)
    plain = model(MARKER, Event("Surv(b, e) ~ value(y)", "exponential")).at(truth, range(5), 20, 8)
    found = late.predict(None, ONE.assign(a=3), times=5).events
    pd.testing.assert_frame_equal(found, plain.predict(None, ONE, 3, 5).events, rtol=1e-6)


def _outcomes(structure, subjects, states):
    """For each row of the prediction, what happened to each subject between times 2 and 5."""
    if structure == "competing":
        return {name: (subjects.s == k) & (subjects["T"] <= 5) for k, name in ((1, "a"), (2, "b"))}, subjects.id
    if structure == "recurrent":
        rows, ends = subjects["r"], subjects["d"]
        count = (rows.e * ((rows.b > 2) & (rows.b <= 5))).groupby(rows.id).sum()
        return {"r": count.to_numpy(), "d": (ends.dead == 1) & (ends["T"] <= 5)}, ends.id
    last = states[states.t <= 5].groupby("id").state.last()
    return {state: last == state for state in ("well", "ill", "dead")}, last.index


STRUCTURES = {
    "competing": (
        [Event("Surv(T, s == 1) ~ value(y)", "weibull", "a"), Event("Surv(T, s == 2) ~ value(y)", "weibull", "b")],
        weibull("a", -2.8, 1.2) | weibull("b", -2.2, 0.8) | {("a", "value(y)"): 0.8, ("b", "value(y)"): -0.5},
    ),
    "recurrent": (
        [
            Event("Surv(a, b, e) ~ value(y) + (1 | id)", "weibull", "r", kind="recurrent", clock="reset"),
            Event("Surv(T, dead) ~ value(y)", "weibull", "d"),
        ],
        weibull("r", -1, 1.3)
        | weibull("d", -3, 1)
        | {("r", "value(y)"): 0.4, ("r", "sd(Intercept)"): 0.6, ("d", "value(y)"): 0.7},
    ),
    "states": (
        transitions("exponential", "forward", "value(y)"),
        {(name, "Intercept"): value for name, value in zip(PAIRS, [-1.2, -0.7, -3.5, -2], strict=True)}
        | {(name, "value(y)"): value for name, value in zip(PAIRS, [0.6, -0.6, 0.3, 0.5], strict=True)},
    ),
}


@pytest.mark.parametrize("structure", STRUCTURES)
def test_fresh_patients_are_calibrated_and_covered(structure):
    """The model is fitted to many more subjects than are predicted for, so its own error adds little."""
    events, truth = STRUCTURES[structure]
    joint, schedule = model(MARKER, *events), [0, 1, 2, 5]
    training, fresh = (
        [*joint.simulate(LINE | truth, schedule, n, 6, seed), None] for seed, n in enumerate((2000, 500))
    )
    fit = joint.fit(*training[:2], "ml", threads=1, states=training[2])
    visits, subjects, states = fresh[:3]
    prediction = fit.predict(visits, subjects, 2, 5, states=states)
    table = prediction.events if states is None else prediction.states
    risks = table.pivot(index="id", columns="outcome", values="estimate")
    happened, ids = _outcomes(structure, subjects, states)
    for name, values in happened.items():
        error = pd.Series(np.asarray(values, dtype=float), np.asarray(ids))[risks.index] - risks[name]
        for _, third in error.groupby(pd.qcut(risks[name], 3)):
            assert abs(third.mean()) < 3.5 * third.std() / len(third) ** 0.5
    final = [name for name in risks if name in ("a", "b", "d", "event_free", "well", "ill", "dead")]
    np.testing.assert_allclose(risks[final].sum(axis=1), 1, atol=1e-12)
    # Only survivors are measured, so the landmark is just before this visit, which is three years after the last.
    prediction = fit.predict(visits, subjects, 4.999, 5, states=states, kind="observation", level=0.8)
    new = prediction.longitudinal.merge(visits, left_on=["id", "time"], right_on=["id", "t"])
    assert stats.binomtest(int(new.y.between(new.lower, new.upper).sum()), len(new), 0.8).pvalue > 1e-3


@pytest.mark.parametrize("structure", ["recurrent", "states"])
def test_a_whole_history_says_what_it_says_in_the_likelihood(structure):
    events, truth = STRUCTURES[structure]
    stated = model(MARKER, *events).at(LINE | truth, [0, 1], 30, 6)
    visits, subjects, states = [*stated.simulate(), None][:3]
    found = stated.predict(visits, subjects, 6, [0, 6], states=states).longitudinal.query("time == 0").set_index("id")
    effects = stated.random_effects(visits, subjects, states=states).query("outcome == 'y' and term == 'Intercept'")
    expected = effects.set_index("id").loc[found.index]
    np.testing.assert_allclose(found[["estimate", "sd"]], expected[["estimate", "sd"]], atol=0.005)


def test_another_events_table_is_not_taken_for_a_history():
    events = (
        Event("Surv(a, b, e) ~ 1 + (1 | id)", "exponential", "r", kind="recurrent"),
        Event("Surv(a, b, e) ~ 1", "exponential", "d"),
    )
    fit = model(*events).at({("r", "Intercept"): 0, ("r", "sd(Intercept)"): 0.5, ("d", "Intercept"): -30}, None, 20, 8)
    count = fit.predict(None, {"d": ONE.assign(a=0, b=2, e=0)}, 2, 3).events.estimate[0]
    assert count == pytest.approx(np.exp(0.5**2 / 2), rel=1e-3)


@pytest.mark.parametrize("structure", ["recurrent", "states"])
def test_histories_cut_at_the_landmark_and_taken_alone_give_the_same(structure):
    events, truth = STRUCTURES[structure]
    stated = model(MARKER, *events).at(LINE | truth, range(5), 12, 6)
    visits, subjects, states = [*stated.simulate(), None][:3]
    whole = stated.predict(visits, subjects, 2, [3, 6], states=states).events
    for id, expected in whole.groupby("id"):
        if states is None:
            tables = {"subjects": {"r": subjects["r"].query(f"id == {id} and b <= 2"), "d": pd.DataFrame({"id": [id]})}}
        else:
            tables = {"states": states.query(f"id == {id} and t <= 2")}
        alone = stated.predict(visits.query(f"id == {id} and t <= 2"), landmark=2, times=[3, 6], **tables).events
        pd.testing.assert_frame_equal(alone, expected.reset_index(drop=True), atol=1e-6)
