"""A fit's simulated cohort, fitted again, must give back that fit. The likelihood is tested elsewhere."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import jointmodels as jm
from jointmodels import Event, Longitudinal

BILI = Longitudinal("log(bili) ~ year + (1 + year | id)")
DEATH = "Surv(years, status == 'dead') ~ age + "


def tables():
    """PBC, with made-up columns for what it lacks."""
    (visits, subjects), rng = jm.datasets.pbc(), np.random.default_rng(0)
    frailty = rng.normal(0, 0.6, len(subjects) + 1)
    visits["n"] = rng.integers(3, 12, len(visits))
    visits["k"] = rng.binomial(visits["n"], rng.beta(3 * np.exp(frailty[visits["id"]]), 3))
    counts = rng.poisson(visits["n"] * np.exp(frailty[visits["id"]]) * rng.gamma(3, 1 / 3, len(visits)))
    visits["count"] = counts * (rng.random(len(visits)) > 0.25)
    visits["score"] = np.clip(np.round(14 * (visits["albumin"] - 2)), 0, 42)
    years, dead = subjects["years"], subjects["status"] == "dead"
    subjects["entry"] = years * rng.uniform(0, 0.5, len(subjects))
    subjects["left"], subjects["right"] = np.where(dead, np.floor(years), years), (np.floor(years) + 1).where(dead)
    onset = rng.exponential(6, len(subjects))
    subjects["onset"], subjects["ill"] = np.minimum(onset, years), onset < years
    episodes, states = [], []
    for id, end, died, ill in zip(subjects["id"], years, dead, onset, strict=True):
        times = [0, *np.sort(rng.uniform(0, end, rng.poisson(end * np.exp(frailty[id]) / 3))), end]
        episodes += [(id, a, b, b < end, died and b == end, rng.integers(2)) for a, b in pairwise(times)]
        states += [(id, 0.0, "well"), *[(id, ill, "ill")] * bool(ill < end)]
        states.append((id, end, "dead" if died else states[-1][2]))
    episodes = pd.DataFrame(episodes, columns=["id", "start", "stop", "flare", "dead", "dose"])
    return visits, subjects, episodes, pd.DataFrame(states, columns=["id", "year", "state"])


def marker(response, family, terms="", **options):
    return [Longitudinal(f"{response} ~ year{terms} + (1 | id)", family=family, **options)]


TERMS = [
    *("mean(bili)", "slope(bili) + value(bili)", "area(bili, window=2, lag=1)", "average(bili)", "ranef(bili)"),
    *("deviation(bili)", "baseline(bili)", "intercept(bili)", "value(bili) * ns(year, 2)", "poly(value(bili), 2)"),
    *("s(value(bili)) * drug", "value(bili) + strata(drug)"),
]
MODELS = {term: [BILI, Event(DEATH + term)] for term in TERMS} | {
    "student with limits": marker("albumin", "student", limits=(2.6, 4)),
    "gamma with limits": marker("ast", "gamma", limits=(50, 250)),
    "beta with bounds": marker("score", "beta", bounds=(0, 42)),
    "cloglog": marker("spiders", "binomial", link="cloglog"),
    "betabinomial": marker("k", "betabinomial", trials="n", link="probit"),
    "zipoisson": marker("count", "zipoisson"),
    "zinegbinomial with an offset": marker("count", "zinegbinomial", " + offset(log(n))"),
    "ordinal": marker("stage", "ordinal"),
    "categorical": [BILI, Longitudinal("stage ~ year + value(bili)", family="categorical")],
    "rw2": [BILI, Event(DEATH + "value(bili)", baseline="rw2")],
    "competing": [
        BILI,
        Event(DEATH + "value(bili)", name="death"),
        Event("Surv(years, status == 'transplant') ~ age + value(bili)", baseline="weibull"),
    ],
    "nonterminal": [
        BILI,
        Event(DEATH + "value(bili)", name="death"),
        Event("Surv(onset, ill) ~ age", kind="nonterminal"),
    ],
    "delayed entry": [BILI, Event("Surv(entry, years, status == 'dead') ~ age + value(bili)", baseline="weibull")],
    "interval": [BILI, Event("Interval(left, right) ~ age + value(bili)", baseline="weibull")],
    "recurrent": [
        Event("Surv(start, stop, flare) ~ dose + (1 | id)", "weibull", "flare", kind="recurrent", clock="reset"),
        Event("Surv(start, stop, dead) ~ dose + ranef(flare)", "weibull"),
    ],
    "multi-state": [
        BILI,
        *(
            Event(f"Transition('{a}', '{b}') ~ age + value(bili)", "weibull", f"{a} to {b}", clock="reset")
            for a, b in [("well", "ill"), ("ill", "dead"), ("well", "dead")]
        ),
    ],
}


def assert_recovered(model, fit, simulated, method="ml"):
    visits, subjects, *states = simulated
    again = model.fit(visits, subjects, method=method, states=states[0] if states else None).summary()
    errors = (again["estimate"] - fit.summary()["estimate"]) / again["sd"]
    assert errors.abs().max() < 4, errors
    assert errors.abs().max() > 0.1  # the data are new


@pytest.mark.parametrize("name", MODELS)
def test_a_simulated_cohort_gives_back_the_fit(name):
    (visits, subjects, episodes, states), model = tables(), jm.Model(*MODELS[name], id="id", time="year")
    subjects, states = episodes if name == "recurrent" else subjects, states if name == "multi-state" else None
    fit = model.fit(visits, subjects, method="ml", states=states)
    assert_recovered(model, fit, fit.simulate(seed=1))


def test_a_posterior_simulates_new_subjects():
    model = jm.Model(*MODELS["competing"], id="id", time="year")
    fit = model.fit(*jm.datasets.pbc(), method="laplace")
    people = pd.DataFrame({"id": range(2000), "age": np.linspace(30, 75, 2000)})
    assert_recovered(model, fit, fit.simulate(list(range(10)), people, censoring=10), "laplace")


def test_each_stratum_takes_its_own_baseline():
    model = jm.Model(Event("Surv(time, dead) ~ strata(arm)"), id="id", time="t")
    people = pd.DataFrame({"id": range(8000), "arm": ["a", "b"] * 4000})
    hazards = {"a": lambda t: 0.2 + 0 * t, "b": lambda t: 2 * t}
    _, subjects = model.simulate({}, subjects=people, censoring=1.0, baselines={"event": hazards})
    risks = subjects.groupby("arm")["dead"].mean()
    np.testing.assert_allclose(risks, 1 - np.exp([-0.2, -1.0]), atol=4 * 0.5 / np.sqrt(4000))
