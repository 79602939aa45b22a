"""Time default fits of awkward shapes of data, and of each event structure.

python benchmarks/shapes.py [text that the names must contain ...]
"""

import sys
import time

import numpy as np
import pandas as pd

import jointmodels as jm

END = 5.0
DEATH = "Surv(stop, dead) ~ "


def cohort(n, n_markers=1, slopes=True, n_covariates=0):
    """Yearly visits of correlated Gaussian markers y0, y1, ..., and a hazard that follows the first's level."""
    rng = np.random.default_rng(0)
    levels, trends = (0.5 * rng.normal(size=(n, 1)) + 0.85 * rng.normal(size=(n, n_markers)) for _ in range(2))
    covariates = rng.normal(size=(n, n_covariates))
    risk = 0.5 * levels[:, 0] + 0.05 * covariates.sum(axis=1)
    death = rng.exponential(size=n) / (0.1 * np.exp(risk))
    subjects = pd.DataFrame(covariates).add_prefix("x")
    subjects = subjects.assign(id=np.arange(n), stop=np.minimum(death, END), dead=death < END)
    ids, year = np.nonzero(np.arange(END) < death[:, None])
    noise = 0.3 * rng.normal(size=(len(ids), 1)) + 0.4 * rng.normal(size=(len(ids), n_markers))
    values = levels[ids] + 0.3 * slopes * trends[ids] * year[:, None] + noise
    return pd.DataFrame(values).add_prefix("y").assign(id=ids, time=year * 1.0), subjects


def model(markers, *events, **options):
    events = [each if isinstance(each, jm.Event) else jm.Event(each) for each in events]
    return jm.Model(*map(jm.Longitudinal, markers), *events, id="id", time="time", **options)


def trends(count, random="1 + time", covariates=""):
    return [f"y{k} ~ time{covariates} + ({random} | id)" for k in range(count)]


def one_long_subject():
    visits, subjects = cohort(2000, slopes=False)
    times, survivor = np.linspace(0, END, 5000), subjects["id"][~subjects["dead"]].iloc[0]
    many = pd.DataFrame({"id": survivor, "time": times, "y0": np.random.default_rng(1).normal(0, 0.5, len(times))})
    return model(trends(1, "1"), DEATH + "value(y0)"), pd.concat([visits[visits["time"] < 2], many]), subjects


def many_markers(count, random, errors="auto"):
    event = DEATH + " + ".join(f"value(y{k})" for k in range(count))
    return model(trends(count, random), event, errors=errors), *cohort(1000, count, slopes=random != "1")


def many_covariates():
    terms = " + ".join(f"x{k}" for k in range(200))
    return model(trends(1, covariates=f" + {terms}"), f"{DEATH}{terms} + value(y0)"), *cohort(5000, n_covariates=200)


def simulated(*events, entry=False):
    """From a model with constant baseline hazards, to be fitted with the default ones."""
    subjects = pd.DataFrame({"id": range(1000)})
    if entry:
        subjects["start"] = np.random.default_rng(0).uniform(0, 2, len(subjects))
    truth = {("y0", "Intercept"): 0, ("y0", "time"): 0.1, ("y0", "sigma"): 0.5}
    truth |= {("y0", "sd(Intercept)"): 1, ("y0", "sd(time)"): 0.3}
    for formula, options in events:
        truth |= {(options["name"], "Intercept"): -2, (options["name"], "value(y0)"): 0.5}
        truth |= {(options["name"], "sd(Intercept)"): 0.5} if "| id" in formula else {}
    source, fitted = (
        model(trends(1), *(jm.Event(formula, baseline, **options) for formula, options in events))
        for baseline in ("exponential", "spline")
    )
    return fitted, *source.simulate(truth, np.arange(0, END, 0.5), subjects, END)


def _event(left, name, extra="", **options):
    return f"{left} ~ value(y0){extra}", {"name": name, **options}


SHAPES = {
    "one subject with 5,000 visits": one_long_subject,
    "24 correlated random effects": lambda: many_markers(12, "1 + time"),
    "24 random effects, independent errors": lambda: many_markers(12, "1 + time", "independent"),
    "20 markers": lambda: many_markers(20, "1"),
    "20 markers, independent errors": lambda: many_markers(20, "1", "independent"),
    "200 covariates": many_covariates,
    "competing risks": lambda: simulated(*(_event(f"Surv(stop, cause == '{name}')", name) for name in "ab")),
    "recurrent with frailty": lambda: simulated(
        _event("Surv(start, stop, flare)", "flare", " + (1 | id)", kind="recurrent")
    ),
    "multi-state": lambda: simulated(
        *(_event(f"Transition('{a}', '{b}')", a + b) for a, b in [("well", "ill"), ("well", "dead"), ("ill", "dead")])
    ),
    "interval censoring": lambda: simulated(_event("Interval(left, right)", "onset")),
    "delayed entry": lambda: simulated(_event("Surv(start, stop, dead)", "death"), entry=True),
}


def main():
    model(trends(1), DEATH + "value(y0)").fit(*cohort(200), method="mcmc", draws=200, progress=False)  # loads kernels
    for name, make in SHAPES.items():
        if sys.argv[1:] and not any(text in name for text in sys.argv[1:]):
            continue
        chosen, visits, subjects, *states = make()
        started = time.perf_counter()
        fit = chosen.fit(visits, subjects, states=next(iter(states), None), progress=False)
        seconds, size = time.perf_counter() - started, f"{subjects['id'].nunique():,} subjects"
        print(
            f"{name:<40}{size:>15}  {fit.method:<9}{seconds:>7.2f} s{'' if fit.converged else '  NOT CONVERGED'}",
            flush=True,
        )


if __name__ == "__main__":
    main()
