"""Time the default fit of a model in which each subject's own variability predicts death.

    python benchmarks/variability.py [--data COHORTS]

Exits with 1 if a fit did not converge or missed its budget.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from cases import CASES
from run import own_row, print_table, time_case

from jointmodels import Longitudinal

BUDGETS = {"pbc1": 2.0, "nafld": 15.0}  # seconds on two cores


def with_variability(case):
    (marker,) = case.markers
    events = {name: f"{formula} + mean({marker.name}.sigma)" for name, formula in case.events.items()}
    return replace(case, markers=[Longitudinal(marker.formula, parameters={"sigma": "1 + (1 | id)"})], events=events)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="folder of cohorts; without it only PBC runs")
    data = parser.parse_args().data
    names = list(BUDGETS) if data else ["pbc1"]
    timings = {name: time_case(with_variability(CASES[name]), data, "auto", 3) for name in names}
    print_table([own_row(name, timing, BUDGETS[name]) for name, timing in timings.items()])
    sys.exit(not all(timing.converged and timing.seconds <= BUDGETS[name] for name, timing in timings.items()))
