"""Time and peak memory of the default fit of the trial design as the cohort grows, and the gain from a second thread.

python benchmarks/scaling.py [--figure scaling.png] [numbers of subjects ...]
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from cases import CASES

SIZES = [1_000, 10_000, 100_000, 1_000_000]
THREADS_SIZE = 100_000
ASSOCIATION, END = 0.5, 5


def trial(n, seed=0):
    """Yearly visits, and a hazard of 0.1 exp(0.5 value), whose integral inverts exactly."""
    rng = np.random.default_rng(seed)
    trt, effects = rng.integers(2, size=n), rng.multivariate_normal([0, 0], [[1, 0.42], [0.42, 0.49]], n)
    level, slope = 1 + trt + effects[:, 0], 0.5 * trt - 1 + effects[:, 1]
    growth = rng.exponential(size=n) * ASSOCIATION * slope / (0.1 * np.exp(ASSOCIATION * level))
    death = np.where(growth > -1, np.log1p(np.maximum(growth, -1 + 1e-16)) / (ASSOCIATION * slope), np.inf)
    subjects = pd.DataFrame({"id": np.arange(n), "stop": np.minimum(death, END), "event": death < END, "trt": trt})
    ids, year = np.nonzero(np.arange(END) < death[:, None])
    return pd.DataFrame({"id": ids, "time": year * 1.0, "y": rng.normal(level[ids] + slope[ids] * year, 0.5)}), subjects


def measure(n, threads):
    model = CASES["trial"].model()
    model.fit(*trial(500), progress=False)  # loads the kernels
    tables, started = trial(n), time.perf_counter()
    fit = model.fit(*tables, threads=threads, progress=False)
    seconds, row = time.perf_counter() - started, fit.summary().loc["event", "value(y)"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{n:>9,} subjects, {threads} threads: {seconds:7.2f} s, {peak / 1e9:5.2f} GB for the whole process; "
        f"{fit.method}{'' if fit.converged else ', NOT CONVERGED'}; "
        f"association {row['estimate']:.4f} ({row['sd']:.4f})",
        flush=True,
    )
    return seconds, peak / 1e9


def in_new_process(n, threads):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, n, threads).result()


def draw(measured, path):
    from matplotlib.figure import Figure

    figure, sizes = Figure((7, 2.8), layout="constrained"), list(measured)
    labels = "Seconds to fit", "Peak memory of the process, GB"
    for ax, values, label in zip(figure.subplots(1, 2), zip(*measured.values(), strict=True), labels, strict=True):
        ax.loglog(sizes, values, "o-", color="#0072B2")
        ax.set(xlabel="Subjects", ylabel=label, ylim=(min(values) / 3, 3 * max(values)))
        ax.loglog(sizes, np.multiply(sizes, values[-1] / sizes[-1]), ":", color="grey", label="In proportion")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", type=int, default=SIZES)
    parser.add_argument("--figure", help="draw the curves in this file")
    arguments = parser.parse_args()
    measured = {n: in_new_process(n, 2) for n in arguments.sizes}
    if THREADS_SIZE in measured:
        ratios = [in_new_process(THREADS_SIZE, 1)[0] / in_new_process(THREADS_SIZE, 2)[0] for _ in range(5)]
        print(f"Two threads are {np.median(ratios):.2f} times as fast as one ({min(ratios):.2f} to {max(ratios):.2f}).")
    if arguments.figure:
        draw(measured, arguments.figure)


if __name__ == "__main__":
    main()
