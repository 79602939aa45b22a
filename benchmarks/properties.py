"""Do random models obey the relations that must hold of any fit and its predictions?

    python benchmarks/properties.py [--first 0] [--models 2000] [--workers 2] [--most-seconds 10] [--everything]
    python benchmarks/properties.py --seed 7

`--seed` prints one model and checks every relation that applies to it. A run checks three for each model, unless
`--everything` is given. The models and relations are in tests/properties.
"""

import argparse
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from properties.cases import draw_case
from properties.relations import Undecided, draw_checks
from properties.verdicts import complaints, judge


def _give_up(*_):
    raise Undecided("it took too long")


def check_seed(seed, everything, most_seconds=0):
    case = draw_case(seed)
    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, most_seconds, most_seconds)
    try:
        return judge(case, draw_checks(case, everything))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def compile_kernels():
    """Before any clock runs."""
    for seed in range(3):
        check_seed(seed, everything=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--most-seconds", type=float, default=0, help="of processor time for a fit, which is then undecided"
    )
    parser.add_argument("--everything", action="store_true")
    given = parser.parse_args()
    if given.seed is not None:
        print(draw_case(given.seed), flush=True)
        verdicts = check_seed(given.seed, everything=True)
        print(*verdicts, sep="\n")
        return any(verdict.result == "failed" for verdict in verdicts)

    verdicts = []
    seeds = range(given.first, given.first + given.models)
    with ProcessPoolExecutor(given.workers, get_context("spawn"), compile_kernels) as pool:
        for found in pool.map(partial(check_seed, everything=given.everything, most_seconds=given.most_seconds), seeds):
            verdicts += found
            for verdict in found:
                if verdict.result != "passed":
                    print(verdict, flush=True)
    table = pd.DataFrame(verdicts)
    print("", pd.crosstab(table["relation"], table["result"], margins=True).to_string(), "", sep="\n")
    problems = complaints(verdicts)
    print(*(problems or ["Every relation held."]), sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
