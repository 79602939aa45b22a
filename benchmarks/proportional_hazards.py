"""The level and power of the test of proportional hazards, by simulation.

    python benchmarks/proportional_hazards.py [--replicates 400] [--subjects 300] [--method ml]

Each cohort has a noisy marker with a random intercept and slope, a binary covariate, and a death that depends on
both. Under a violation, one log hazard ratio falls in a straight line over the five years of follow-up. The fitted
model always takes both as constant, and has the default spline baseline.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

import jointmodels as jm

MARKER = jm.Longitudinal("y ~ t + (1 + t | id)")
TRUTH = {
    ("y", "Intercept"): 0.0,
    ("y", "t"): 0.2,
    ("y", "sigma"): 0.7,
    ("y", "sd(Intercept)"): 1.0,
    ("y", "sd(t)"): 0.2,
    ("death", "Intercept"): -2.6,
    ("death", "shape"): 1.2,
}
# Each log hazard ratio at time 0, and its change a year.
SCENARIOS = {
    "proportional": {"x": 0.5, "x:t": 0.0, "value(y)": 0.7, "value(y):t": 0.0},
    "covariate drifts": {"x": 1.5, "x:t": -0.45, "value(y)": 0.7, "value(y):t": 0.0},
    "association drifts": {"x": 0.5, "x:t": 0.0, "value(y)": 1.3, "value(y):t": -0.25},
}


def model(right, baseline):
    return jm.Model(MARKER, jm.Event(f"Surv(years, dead) ~ {right}", baseline, "death"), id="id", time="t")


def p_values(effects, n, method, seed):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"id": np.arange(n), "x": rng.integers(2, size=n), "end": rng.uniform(3, 5, n)})
    truth = TRUTH | {("death", term): value for term, value in effects.items()}
    data = model("x + x:t + value(y) + value(y):t", "weibull").simulate(truth, range(5), people, "end", seed)
    fit = model("x + value(y)", "spline").fit(*data, method=method, threads=1, progress=False)
    return fit.proportional_hazards().loc["death", "p_value"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=400, help="without a violation; each violation gets a fifth")
    parser.add_argument("--subjects", type=int, default=300)
    parser.add_argument("--method", default="ml")
    options = parser.parse_args()
    warnings.simplefilter("ignore", jm.ConvergenceWarning)  # every cohort counts
    print("Share rejected at 5%, with its Monte Carlo error")
    for name, effects in SCENARIOS.items():
        count = options.replicates if name == "proportional" else options.replicates // 5
        table = pd.DataFrame([p_values(effects, options.subjects, options.method, seed) for seed in range(count)])
        shares = (table < 0.05).mean()
        cells = [f"{term} {share:.3f} ({(share * (1 - share) / count) ** 0.5:.3f})" for term, share in shares.items()]
        print(f"{name}, {count} cohorts: {', '.join(cells)}", flush=True)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
