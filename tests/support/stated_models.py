"""Models of each event structure at known parameters, with tables drawn from them."""

from functools import cache

import numpy as np
import pandas as pd

import jointmodels as jm

MARKER = jm.Longitudinal("y ~ t + (1 + t | id)")
OF_MARKER = {"y": {"Intercept": 0, "t": 0.2, "sigma": 1.0, "sd(Intercept)": 1, "sd(t)": 0.3}}
HAZARD = {"Intercept": -2.0, "shape": 1.3, "x": 0.5, "value(y)": 0.7}


def model(*outcomes, **options):
    return jm.Model(*outcomes, id="id", time="t", **options)


def flat(truth):
    return {(outcome, term): value for outcome, terms in truth.items() for term, value in terms.items()}


def event(left, name="death", more="", **options):
    return jm.Event(f"{left} ~ x + value(y){more}", "weibull", name, **options)


BY_SITE = {"Intercept": -2.0, "strata(site)[b]": 1.0, "shape[a]": 1.3, "shape[b]": 0.7, "x": 0.5, "value(y)": 0.7}
STRUCTURES = {
    "competing": (
        [event("Surv(T, s == 'a')", "a"), event("Surv(T, s == 'b')", "b")],
        {"a": HAZARD, "b": HAZARD | {"value(y)": -0.5}},
    ),
    "recurrent": (
        [event("Surv(a, b, r)", "again", " + (1 | id)", kind="recurrent"), event("Surv(T, d)")],
        {"again": HAZARD | {"Intercept": -1.5, "value(y)": 0.3, "sd(Intercept)": 0.6}, "death": HAZARD},
    ),
    "gap times": ([event("Surv(a, b, r)", kind="recurrent", clock="reset")], {"death": HAZARD | {"value(y)": 0.3}}),
    "multi-state": (
        [
            event("Transition('well', 'ill')", "onset"),
            event("Transition('ill', 'well')", "cure", clock="reset"),
            event("Transition('ill', 'dead')"),
        ],
        {"onset": HAZARD | {"Intercept": -1.0}, "cure": HAZARD | {"value(y)": -0.5}, "death": HAZARD},
    ),
    "delayed entry": ([event("Surv(entry, T, d)")], {"death": HAZARD}),
    "strata": ([event("Surv(T, d)", more=" + strata(site)")], {"death": BY_SITE}),
    "intervals": ([event("Interval(left, right)")], {"death": HAZARD}),
    "nonterminal": (
        [event("Surv(U, ill)", "onset", kind="nonterminal"), event("Surv(T, d)")],
        {"onset": HAZARD, "death": HAZARD},
    ),
}


@cache
def true_model(structure, n=1000):
    """The model at its true parameters, and tables drawn from it, by the names of their arguments."""
    events, truth = STRUCTURES[structure]
    rng = np.random.default_rng(1)
    people = pd.DataFrame({"id": np.arange(n), "x": rng.normal(size=n), "site": rng.choice(["a", "b"], n)})
    people = people.assign(entry=rng.uniform(0, 2, n) * (np.arange(n) % 3 > 0), end=rng.uniform(3, 5, n))
    stated = model(MARKER, *events).at(flat(OF_MARKER | truth), range(5), people, "end")
    return stated, dict(zip(("visits", "subjects", "states"), stated.simulate(), strict=False))
