"""Do the default method's 95% intervals cover the truth? Six simulation studies.

    python benchmarks/interval_coverage.py [--replicates 300] [--folder DIR] [--workers N] [--details] [design ...]

The folder takes a checkpoint and a table for each design, so a repeated command resumes or extends the run. Empty it
after any change to the library.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import jointmodels as jm

LEVEL, MEAN_COVERAGE, MOST_ERRORS_BELOW, LEAST_CONVERGED = 0.95, (0.93, 0.97), 3.5, 0.995


def trial(n, schedule, longest):
    """Staggered recruitment, and visits that wander about a schedule, a tenth of which are missed."""

    def plan(rng):
        ids, ends = np.arange(n), rng.uniform(0.6 * longest, longest, n)
        subjects = pd.DataFrame({"id": ids, "treated": ids % 2, "age": rng.normal(0, 10, n), "end": ends})
        due = np.tile(schedule, n)
        times = due + (due > 0) * rng.uniform(-0.1, 0.1, len(due))
        visits = pd.DataFrame({"id": np.repeat(ids, len(schedule)), "year": times})
        return visits[(due == 0) | (rng.random(len(due)) > 0.1)], subjects, "end"

    return plan


def ageing_cohort(rng, n=800):
    """The clock is years since 65. People enter up to 15 years on, and are seen every two years for ten."""
    ids, entry = np.arange(n), np.maximum(rng.uniform(-2, 15, n), 0.0)
    subjects = pd.DataFrame({"id": ids, "male": rng.integers(0, 2, n), "entry": entry, "end": entry + 10})
    times = entry[:, None] + np.arange(0, 10, 2)
    return pd.DataFrame({"id": np.repeat(ids, times.shape[1]), "year": times.ravel()}), subjects, "end"


def joint(*outcomes):
    return jm.Model(*outcomes, id="id", time="year")


def rows(**by_outcome):
    return {(outcome, term): value for outcome, terms in by_outcome.items() for term, value in terms.items()}


# Log bilirubin, much as in the PBC trial.
MARKER = jm.Longitudinal("y ~ year + year:treated + (1 + year | id)")
MARKER_TRUTH = rows(
    y={"Intercept": 0.5, "year": 0.18, "year:treated": -0.05, "sigma": 0.35, "sd(Intercept)": 1.0, "sd(year)": 0.18},
    correlation={"y:Intercept, y:year": 0.4},
)
YEARLY = [0, 0.5, 1, 2, 3, 4, 5, 6, 7, 8]

DESIGNS = {
    "small": {
        "model": joint(MARKER, jm.Event("Surv(years, dead) ~ treated + value(y)", "weibull", "death")),
        "parameters": MARKER_TRUTH | rows(death={"Intercept": -3.9, "shape": 1.1, "treated": -0.3, "value(y)": 1.0}),
        "plan": trial(60, YEARLY, 10),
    },
    "binary": {
        "model": joint(
            jm.Longitudinal("y ~ year + treated + (1 | id)", family="binomial"),
            jm.Event("Surv(years, dead) ~ treated + age + value(y)", name="death"),
        ),
        "parameters": rows(
            y={"Intercept": -1.2, "year": 0.2, "treated": -0.4, "sd(Intercept)": 2.0},
            death={"treated": -0.2, "age": 0.04, "value(y)": 0.3},
        ),
        "baselines": {"death": lambda t: 0.05 + 0.005 * t},
        "plan": trial(600, YEARLY, 10),
    },
    "competing": {
        "model": joint(
            MARKER,
            jm.Event("Surv(years, status == 'dead') ~ treated + age + value(y)", name="death"),
            jm.Event("Surv(years, status == 'transplant') ~ age + value(y)", name="transplant"),
        ),
        "parameters": MARKER_TRUTH
        | rows(death={"treated": -0.2, "age": 0.05, "value(y)": 1.2}, transplant={"age": -0.06, "value(y)": 0.9}),
        "baselines": {"death": lambda t: 0.012 + 0.001 * t, "transplant": lambda t: 0.015 + 0.01 * t / (1 + t)},
        "plan": trial(700, YEARLY, 10),
    },
    "nonlinear": {
        "model": joint(MARKER, jm.Event("Surv(years, dead) ~ treated + poly(value(y), 2)", name="death")),
        "parameters": MARKER_TRUTH
        | rows(death={"treated": -0.3, "poly(value(y), 2)[1]": -0.2, "poly(value(y), 2)[2]": 0.25}),
        "baselines": {"death": lambda t: 0.04 * np.exp(0.05 * t)},
        "plan": trial(500, YEARLY, 10),
    },
    "entry": {
        "model": joint(
            jm.Longitudinal("y ~ year + male + (1 + year | id)"),
            jm.Event("Surv(entry, exit, dead) ~ male + value(y)", name="death"),
        ),
        "parameters": rows(
            y={"Intercept": 0.0, "year": -0.06, "male": -0.1, "sigma": 0.4, "sd(Intercept)": 0.8, "sd(year)": 0.05},
            correlation={"y:Intercept, y:year": 0.2},
            death={"male": 0.4, "value(y)": -0.5},
        ),
        "baselines": {"death": lambda t: 0.008 * np.exp(0.08 * t)},
        "plan": ageing_cohort,
    },
    "errors": {
        "model": joint(
            jm.Longitudinal("fat ~ year + (1 | id)"),
            jm.Longitudinal("energy ~ year + (1 | id)"),
            jm.Event("Surv(years, dead) ~ age + value(fat) + value(energy)", name="death"),
        ),
        "parameters": rows(  # log intakes from dietary recalls, whose day-to-day errors go together
            fat={"Intercept": 4.2, "year": -0.01, "sigma": 0.45, "sd(Intercept)": 0.35},
            energy={"Intercept": 7.6, "year": -0.01, "sigma": 0.3, "sd(Intercept)": 0.28},
            correlation={"fat:Intercept, energy:Intercept": 0.6, "fat:error, energy:error": 0.75},
            death={"age": 0.06, "value(fat)": 0.8, "value(energy)": -0.6},
        ),
        "baselines": {"death": lambda t: 0.1 * np.exp(0.08 * t)},
        "plan": trial(1000, [0, 0.5, 1, 2], 10),
    },
}


def verdict(study):
    """Monte Carlo errors are those of exact coverage, so that they do not shrink to zero when every interval covers."""
    table, replicates = study.summary(), study.replicates
    errors = (table.coverage - LEVEL) / np.sqrt(LEVEL * (1 - LEVEL) / table.replicates)
    mean, converged = table.coverage.mean(), replicates.converged.mean()
    worst = errors.idxmin() if len(errors) else None
    return {
        "mean coverage": f"{mean:.1%}",
        "worst parameter": worst and ", ".join(worst),
        "its coverage": f"{table.coverage.min():.1%}",
        "in MC errors": f"{errors.min():+.1f}",
        "converged": f"{converged:.1%}",
        "sampled": f"{(replicates.method == 'mcmc').mean():.0%}",
        "met": MEAN_COVERAGE[0] <= mean <= MEAN_COVERAGE[1]
        and errors.min() >= -MOST_ERRORS_BELOW
        and converged >= LEAST_CONVERGED,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("designs", nargs="*", help=f"by default all of {', '.join(DESIGNS)}")
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "jointmodels-coverage"))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--details", action="store_true", help="print every parameter's figures")
    arguments = parser.parse_args()
    if unknown := set(arguments.designs) - set(DESIGNS):
        parser.error(f"no design is named {', '.join(sorted(unknown))}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print(f"{arguments.replicates} replicates of each design, kept in {arguments.folder}")
    verdicts = {}
    for seed, (name, design) in enumerate(DESIGNS.items()):
        if name in (arguments.designs or DESIGNS):
            path = arguments.folder / f"{name}.sqlite"
            settings = {"replicates": arguments.replicates, "workers": arguments.workers, "checkpoint": path}
            study = jm.study(**design, **settings, level=LEVEL, seed=seed)
            study.summary().to_csv(path.with_suffix(".csv"))
            verdicts[name] = verdict(study)
            print(f"\n{name}: {study}" if arguments.details else f"{name}: done", flush=True)
    print(f"\n{pd.DataFrame(verdicts).T.to_string()}")
    print(
        f"\nTargets: mean coverage of {MEAN_COVERAGE[0]:.0%} to {MEAN_COVERAGE[1]:.0%}, no parameter more than "
        f"{MOST_ERRORS_BELOW} Monte Carlo errors below {LEVEL:.0%}, and {LEAST_CONVERGED:.1%} of fits converged."
    )


if __name__ == "__main__":
    main()
