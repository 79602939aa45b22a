"""Effects that vary in time, and delayed entry, against simulated truth.

    python benchmarks/time_scales.py level [--replicates 500] [--method ml]
    python benchmarks/time_scales.py entry [--replicates 5]
    python benchmarks/time_scales.py nhanes --data COHORTS

The cohorts come from simulators written here, and not from the library's.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import jointmodels as jm
from jointmodels import Event, Longitudinal

STEP = 0.02


def event_times(rng, log_hazard, longest):
    """By inverting a cumulative hazard on a fine grid. `log_hazard` takes times and gives (subjects, times)."""
    hazard = np.exp(log_hazard(np.arange(STEP / 2, longest, STEP)))
    steps = (STEP * hazard.cumsum(axis=1) < rng.exponential(size=(len(hazard), 1))).sum(axis=1)
    return np.where(steps < hazard.shape[1], STEP * (steps + rng.random(len(hazard))), np.inf)


def visits_between(rng, start, stop, spacing, marker, noise):
    subject = np.repeat(np.arange(len(start)), 8)
    time = start[subject] + np.tile(spacing * np.arange(8), len(start))
    subject, time = subject[time < stop[subject]], time[time < stop[subject]]
    return pd.DataFrame({"id": subject, "t": time, "y": marker(subject, time) + rng.normal(0, noise, len(time))})


def constant_association(rng, n=500):
    """A marker like albumin, 3.5 with an SD of 0.4, under a hazard whose log ratio is -2 at all times."""
    level, slope = rng.normal(3.5, 0.4, n), rng.normal(-0.05, 0.05, n)
    death = event_times(rng, lambda t: 4 + 0.2 * np.log(t) - 2 * (level[:, None] + slope[:, None] * t), 10)
    stop = np.minimum(death, rng.uniform(4, 10, n))
    visits = visits_between(rng, np.zeros(n), stop, 1.0, lambda i, t: level[i] + slope[i] * t, 0.3)
    return visits, pd.DataFrame({"id": range(n), "stop": stop, "dead": stop == death})


def level(arguments):
    for baseline in ("spline", "weibull"):
        event = Event("Surv(stop, dead) ~ value(y) * ns(t, 2)", baseline)
        model = jm.Model(Longitudinal("y ~ t + (1 + t | id)"), event, id="id", time="t")
        p_values, n_converged = [], 0
        for seed in range(arguments.replicates or 500):
            fit = model.fit(*constant_association(np.random.default_rng(seed)), arguments.method, progress=False)
            terms = [key for key in fit.summary().index if key[1].startswith("value(y):")]
            p_values.append(fit.contrast(*terms, joint=True).p_value.iloc[0])
            n_converged += fit.converged
        rejected = np.mean(np.array(p_values) < 0.05)
        print(f"{baseline}: rejects {rejected:.1%} of {len(p_values)} cohorts at 5%; {n_converged} converged")


def many_ages(rng, n=20_000):
    """Survivors recruited from 20 to 85, whose marker has a model only from their entry. The association is -1.4."""
    age, level, slope = rng.uniform(20, 85, n), rng.normal(0, 0.27, n), rng.normal(0, 0.018, n)

    def log_hazard(t):
        return -5.2 + 0.1 * (age[:, None] + t - 55) - 1.4 * (level[:, None] + slope[:, None] * t)

    death = age + event_times(rng, log_hazard, 15)
    stop = np.minimum(death, age + rng.uniform(2, 15, n))
    visits = visits_between(rng, age, stop, 1.8, lambda i, t: 3.9 + level[i] + slope[i] * (t - age[i]), 0.126)
    return visits, pd.DataFrame({"id": range(n), "start": age, "stop": stop, "dead": stop == death})


def common_start(rng, association, n=50_000):
    """The model holds from time 0, and about a third die before their entry, between 0 and 6."""
    level, slope, start = rng.normal(0, 1, n), rng.normal(0, 0.1, n), np.maximum(rng.uniform(-0.1, 6, n), 0)
    death = event_times(rng, lambda t: np.log(0.13) + association * (level[:, None] + slope[:, None] * t), 12)
    level, slope, start, death = (each[death > start] for each in (level, slope, start, death))
    stop = np.minimum(death, 12)
    visits = visits_between(rng, start, stop, 1.0, lambda i, t: level[i] + slope[i] * t, 0.7)
    return visits, pd.DataFrame({"id": range(len(stop)), "start": start, "stop": stop, "dead": stop == death})


def entry(arguments):
    designs = {
        "many ages": (many_ages, -1.4, "y ~ t + (1 + I(t - start) | id)"),
        "many ages, random slopes in age": (many_ages, -1.4, "y ~ t + (1 + t | id)"),
        "common start, 1": (lambda rng: common_start(rng, 1.0), 1.0, "y ~ t + (1 + t | id)"),
        "common start, 1.5": (lambda rng: common_start(rng, 1.5), 1.5, "y ~ t + (1 + t | id)"),
    }
    for name, (simulate, truth, formula) in designs.items():
        cohorts = [simulate(np.random.default_rng(seed)) for seed in range(arguments.replicates or 5)]
        for origin in (None, "entry", "earliest") if "common" in name else (None,):
            event = Event("Surv(start, stop, dead) ~ value(y)")
            model = jm.Model(Longitudinal(formula), event, id="id", time="t", origin=origin)
            fits = [model.fit(*cohort, "ml", progress=False) for cohort in cohorts]
            rows = pd.DataFrame([fit.summary().loc[("event", "value(y)")] for fit in fits])
            estimate, error = rows.estimate.mean(), rows.sd.mean() / len(rows) ** 0.5
            print(f"{name}, origin={origin!r}: {estimate:.3f} ({error:.3f}) for {truth}, {estimate / truth - 1:+.1%}")


def nhanes(arguments):
    visits, subjects = (pd.read_csv(arguments.data / f"nhanes_{table}.csv") for table in ("visits", "subjects"))
    subjects["exit"] = subjects.age + subjects.years
    visits["now"] = visits.id.map(subjects.set_index("id").age) + visits.year
    fibre = Longitudinal("fiber ~ diabetes + female + age_z + recall + (1 | id)", "gamma", hold={"recall": 0})
    right = "diabetes + female + value(fiber)"
    for name, event, time in (
        ("study time", Event(f"Surv(years, dead) ~ age_z + {right}"), "year"),
        ("age", Event(f"Surv(age, exit, dead) ~ {right}"), "now"),
        ("timescale='age'", Event(f"Surv(years, dead) ~ {right}", timescale="age"), "year"),
    ):
        fit = jm.Model(fibre, event, id="id", time=time).fit(visits, subjects, progress=False)
        row = fit.summary().loc[("event", "value(fiber)")]
        print(f"{name}: {row.estimate:.3f} ({row.sd:.3f}); converged: {fit.converged}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (level, entry, nhanes)}
    parser = argparse.ArgumentParser()
    parser.add_argument("study", choices=studies)
    parser.add_argument("--replicates", type=int)
    parser.add_argument("--method", default="ml")
    parser.add_argument("--data", type=Path)
    warnings.simplefilter("ignore", jm.ConvergenceWarning)
    arguments = parser.parse_args()
    studies[arguments.study](arguments)
