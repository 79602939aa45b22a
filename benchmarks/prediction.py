"""Time predictions, and measure their Monte Carlo error against eight times the draws.

python benchmarks/prediction.py DATA_FOLDER
"""

import sys
import time
from dataclasses import replace

import numpy as np
from cases import CASES

from jointmodels.analysis.prediction.sampling import Draws

LANDMARK, TIMES = 3, [5, 8]
BUDGETS = {("pbc1", 1): 0.05, ("pbc9", 1): 0.2, ("nafld", 10_000): 30.0}  # in seconds


def seconds(fit, visits, subjects):
    """On the wall clock and of CPU."""
    before = np.array([time.perf_counter(), time.process_time()])
    prediction = fit.predict(visits, subjects, LANDMARK, TIMES)
    assert len(prediction.events) and len(prediction.longitudinal)
    return [time.perf_counter(), time.process_time()] - before


def risk_errors(fit, visits, subjects):
    prediction = fit.predict(visits, subjects, LANDMARK, TIMES, ids=subjects.id[:100])
    forecast = prediction._forecast
    more = Draws.of(fit._design, fit._findings, 8 * len(forecast.draws.naturals))
    return (prediction.events.estimate - replace(forecast, draws=more).risks()[0].estimate).abs()


if __name__ == "__main__":
    print("| Case | Patients | Seconds | CPU seconds | Budget | Error of a risk: RMS | Largest |\n" + "|---" * 7 + "|")
    for (name, n), budget in BUDGETS.items():
        visits, subjects = CASES[name].load(sys.argv[1])
        fit = CASES[name].model().fit(visits, subjects, method="laplace")
        errors, people = risk_errors(fit, visits, subjects), subjects[subjects.years > LANDMARK][:n]
        own = visits[visits.id.isin(people.id)]
        wall, cpu = np.median([seconds(fit, own, people) for _ in range(9 if n == 1 else 1)], axis=0)
        rms = (errors**2).mean() ** 0.5
        print(f"| {name} | {len(people):,} | {wall:.3g} | {cpu:.3g} | {budget:g} | {rms:.4f} | {errors.max():.4f} |")
