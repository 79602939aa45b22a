"""A model of each kind, and the PBC tables with the columns that they need."""

from itertools import pairwise

import numpy as np
import pandas as pd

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
    *("value(bili) * slope(bili)", "log1p(mean(bili)^2)", "offset(value(bili))", "area(bili, half_life=2)"),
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
    "a formula for zero": marker("count", "zinegbinomial", parameters={"zero": "year"}),
    "variability": [
        Longitudinal("log(bili) ~ year + (1 | id)", parameters={"sigma": "sex + (1 | id)"}),
        Event(DEATH + "value(bili) + value(bili.sigma)"),
    ],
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
