"""Risks as a hazard grows past any plausible size, against closed forms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import jointmodels as jm
from jointmodels import Event, Longitudinal
from jointmodels.analysis.prediction.sampling import Draws

TIMES = np.array([0.0, 0.5, 1.0])
LOG_HAZARDS = np.array([-2.0, 0, 2, 3, 4, 5, 6, 8, 12, 20, 40, 100, 250])
PLANNED = pd.DataFrame({"id": range(20), "x": np.linspace(-1, 1, 20)})


def stated(truth, *outcomes, visits=None, x=None):
    return jm.Model(*outcomes, id="id", time="t").at(truth, visits, PLANNED if x is None else patients(x), 6)


def effect_of_x(name, intercept=0.0):
    return {(name, "Intercept"): intercept, (name, "x"): 1.0}


def patients(x):
    return pd.DataFrame({"id": range(len(x)), "x": x})


def risks(fit, x=LOG_HAZARDS, visits=None, landmark=1, horizon=3):
    """A row for each value of x, and a column for each event."""
    events = fit.predict(visits, patients(x), landmark, horizon, check_units=False).events
    return events.pivot(index="id", columns="outcome", values="estimate")


def assert_rises(values):
    assert np.diff(values).min() > -1e-9


def marker_and_death(x=None):
    """The log hazard is x plus the marker."""
    marker = Longitudinal("y ~ t + (1 + t | id)")
    truth = {("y", "Intercept"): 0, ("y", "t"): 0, ("y", "sigma"): 0.5, ("y", "sd(Intercept)"): 1, ("y", "sd(t)"): 0.3}
    truth |= effect_of_x("death") | {("death", "value(y)"): 1.0}
    return stated(truth, marker, Event("Surv(T, dead) ~ x + value(y)", "exponential", "death"), visits=range(5), x=x)


def zero_visits(n_subjects):
    return pd.DataFrame({"id": np.repeat(range(n_subjects), 3), "t": np.tile(TIMES, n_subjects), "y": 0.0})


def test_risk_rises_although_survival_lowers_the_marker():
    x = np.append(LOG_HAZARDS, [320, 1000, 5000])
    risk = risks(marker_and_death(), x, zero_visits(len(x))).death
    assert_rises(risk)
    assert risk.iloc[-1] == pytest.approx(1)


def test_the_random_effects_of_a_survivor_are_found_under_any_hazard():
    x = np.array([20.0, 60, 150, 280, 320, 1000, 5000])
    basis = np.vander(TIMES, 2, increasing=True)
    precision = np.diag([1, 0.3**-2]) + basis.T @ basis / 0.5**2

    def posterior_mode(log_hazard):
        """By a search over the slope, with the intercept at its own mode for each slope."""

        def profile(slope):
            # The intercept solves a b + c + exp(offset + b) = 0, which is Wright's omega function.
            a = precision[0, 0]
            c = precision[0, 1] * slope
            offset = log_hazard + np.log(special.exprel(slope))
            omega = special.wrightomega(offset - c / a - np.log(a))
            effects = np.array([-c / a - omega, slope])
            return 0.5 * effects @ precision @ effects + a * omega, effects

        return profile(optimize.minimize_scalar(lambda slope: profile(slope)[0], bounds=(-50, 50)).x)[1]

    subjects = patients(x).assign(T=1.0, dead=0)
    found = marker_and_death(x).random_effects(zero_visits(len(x)), subjects).estimate
    # The posterior is close to normal, so its mean is close to its mode.
    np.testing.assert_allclose(found, np.ravel([posterior_mode(each) for each in x]), atol=0.05)


def test_draws_of_the_random_effects_do_not_depend_on_where_their_search_began():
    visits, subjects = jm.datasets.pbc()
    death = Event("Surv(years, status == 'dead') ~ age + value(bili)", "exponential", "death")
    marker = Longitudinal("log(bili) ~ year + (1 + year | id)")
    fit = jm.Model(marker, death, id="id", time="year").fit(visits, subjects, "ml")
    design = fit._design_for(visits[visits.id == 2], subjects[subjects.id == 2].assign(age=130.0))
    draws = Draws.of(design, fit._findings, 256)
    (expected,) = draws.given_data(design)
    # At this centre the hazard is far lower than at any of the draws.
    elsewhere = draws.centre.copy()
    elsewhere[next(row.place for row in design.reported if (row.outcome, row.term) == ("death", "Intercept"))] -= 15
    (found,) = replace(draws, centre=elsewhere).given_data(design)
    np.testing.assert_allclose(found.effects @ found.weights, expected.effects @ expected.weights, atol=0.05)


@pytest.mark.parametrize("terms", ["value(bili)", "value(bili) + slope(bili)", "area(bili)"])
def test_an_age_in_days_gives_a_risk_of_one(terms):
    visits, subjects = jm.datasets.pbc()
    death = Event(f"Surv(years, status == 'dead') ~ age + {terms}", name="death")
    model = jm.Model(Longitudinal("log(bili) ~ year + (1 + year | id)"), death, id="id", time="year")
    fit = model.fit(visits, subjects, "ml")
    ages = [56, 100, 150, 300, 2000, 6000, 56 * 365.25]
    history = pd.concat([visits[visits.id == 2].assign(id=number) for number in range(len(ages))])
    new = pd.DataFrame({"id": range(len(ages)), "age": ages})
    events = fit.predict(history, new, landmark=3, times=8, check_units=False).events
    risk = events[events.outcome == "death"]
    assert_rises(risk.estimate)
    assert risk.lower.iloc[-1] == pytest.approx(1)


def test_huge_competing_hazards_keep_their_ratio():
    first = Event("Surv(T, s == 1) ~ x", "exponential", "first")
    second = Event("Surv(T, s == 2) ~ x", "exponential", "second")
    found = risks(stated(effect_of_x("first") | effect_of_x("second", np.log(3)), first, second))
    either = -np.expm1(-2 * 4 * np.exp(LOG_HAZARDS))
    np.testing.assert_allclose(found[["first", "second"]], np.outer(either, [0.25, 0.75]), rtol=1e-9)


@pytest.mark.parametrize("clock", ["forward", "reset"])
def test_a_huge_recurrent_hazard_gives_its_expected_count(clock):
    event = Event("Surv(a, b, e) ~ x", "exponential", "stay", kind="recurrent", clock=clock)
    np.testing.assert_allclose(risks(stated(effect_of_x("stay"), event)).stay, 2 * np.exp(LOG_HAZARDS), rtol=1e-6)


@pytest.mark.parametrize("shape", [0.5, 2.0])
@pytest.mark.parametrize("kind", ["terminal", "nonterminal", "recurrent"])
def test_a_weibull_risk_rises_with_the_hazard(kind, shape):
    clock = "reset" if kind == "recurrent" else "forward"
    event = Event("Surv(a, b, e) ~ x", "weibull", "own", kind=kind, clock=clock)
    other = Event("Surv(T, dead) ~ 1", "weibull", "other")
    truth = effect_of_x("own") | {("own", "shape"): shape, ("other", "Intercept"): -1, ("other", "shape"): 1.5}
    assert_rises(risks(stated(truth, event, other), np.append(LOG_HAZARDS, [400, 5000]), landmark=0).own)


def illness_and_death(clock, is_reversible):
    """Both states have a death rate of 0.3. Illness comes at a rate of exp(x), and any cure at three times that."""
    events = [
        Event("Transition('well', 'ill') ~ x", "exponential", "onset", clock=clock),
        Event("Transition('well', 'dead') ~ 1", "exponential", "early", clock=clock),
        Event("Transition('ill', 'dead') ~ 1", "exponential", "late", clock=clock),
    ]
    truth = effect_of_x("onset") | {("early", "Intercept"): np.log(0.3), ("late", "Intercept"): np.log(0.3)}
    if is_reversible:
        events.append(Event("Transition('ill', 'well') ~ x", "exponential", "cure", clock=clock))
        truth |= effect_of_x("cure", np.log(3))
    return stated(truth, *events)


@pytest.mark.parametrize("span", [0.1, 2.0])
@pytest.mark.parametrize("is_reversible", [False, True])
@pytest.mark.parametrize("clock", ["forward", "reset"])
def test_a_huge_transition_hazard_leaves_the_risk_of_death_alone(clock, is_reversible, span):
    fit = illness_and_death(clock, is_reversible)
    states = fit.predict(None, patients(LOG_HAZARDS), 1, 1 + span, check_units=False).states
    found = states.pivot(index="id", columns="state", values="estimate")
    alive = np.exp(-0.3 * span)
    speed = 4 if is_reversible else 1
    ill = alive * -np.expm1(-speed * np.exp(LOG_HAZARDS) * span) / speed
    np.testing.assert_allclose(found.dead, 1 - alive, rtol=0.01)
    np.testing.assert_allclose(found.ill, ill, rtol=0.01)
    np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-10)


@pytest.mark.parametrize("death", ["1", "x"])
@pytest.mark.parametrize("kind", ["nonterminal", "recurrent"])
def test_an_event_races_with_death_however_large_their_hazards(kind, death):
    own = Event("Surv(a, b, e) ~ x", "exponential", "own", kind=kind)
    truth = effect_of_x("own") | (effect_of_x("death") if death == "x" else {("death", "Intercept"): 0})
    found = risks(stated(truth, own, Event(f"Surv(T, dead) ~ {death}", "exponential", "death")))
    rate = np.exp(LOG_HAZARDS)
    ending = (rate if death == "x" else 1.0) + (rate if kind == "nonterminal" else 0.0)
    np.testing.assert_allclose(found.own, rate / ending * -np.expm1(-2 * ending), rtol=1e-9)
