"""Compare default fits with long runs of the sampler.

python benchmarks/accuracy.py --data FOLDER [case ...]
"""

import argparse
import time

from cases import CASES
from hard_cases import HARD_CASES

LARGE_COHORT = 10_000
# 95% of the parameters must be within the first limit, and all within the second.
MEAN_LIMITS, SD_LIMITS = (0.15, 0.25), (0.12, 0.20)


def long_run(model, tables):
    wanted = 1000 if tables[0]["id"].nunique() > LARGE_COHORT else 4000
    draws = 3 * wanted // 4
    while True:
        fit = model.fit(*tables, method="mcmc", draws=draws, seed=1000, progress=False)
        if fit.diagnostics["ess_bulk"] >= wanted:
            return fit
        draws = int(draws * min(1.3 * wanted / fit.diagnostics["ess_bulk"], 8))


def compare(name, model, tables, seeds):
    reference = long_run(model, tables)
    exact = reference.summary()
    for seed in range(seeds):
        started = time.perf_counter()
        fit = model.fit(*tables, seed=seed, progress=False)
        seconds, summary = time.perf_counter() - started, fit.summary()
        means = ((summary["estimate"] - exact["estimate"]) / exact["sd"]).abs()
        sds = (summary["sd"] / exact["sd"] - 1).abs()
        passed = fit.converged and all(
            (errors <= most).mean() >= 0.95 and errors.max() <= worst
            for errors, (most, worst) in ((means, MEAN_LIMITS), (sds, SD_LIMITS))
        )
        print(
            f"{name:<18}{fit.method:<9}{seconds:>8.2f}{means.max():>12.3f}{sds.max():>10.1%}"
            f"{reference.diagnostics['ess_bulk']:>15,.0f}  {'pass' if passed else 'FAIL'}",
            flush=True,
        )
        if fit.method == "laplace":  # it does not depend on the seed
            break


def main():
    default = [*CASES, *HARD_CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=default)
    parser.add_argument("--data", help="the folder of cohorts")
    parser.add_argument("--seeds", type=int, default=1, help="default fits for each case that samples")
    arguments = parser.parse_args()
    print(f"{'case':<18}{'method':<9}{'seconds':>8}{'worst mean':>12}{'worst SD':>10}{'reference ESS':>15}")
    for name in arguments.cases:
        case = HARD_CASES.get(name) or CASES[name]
        compare(name, case.model(), case.load() if name in HARD_CASES else case.load(arguments.data), arguments.seeds)


if __name__ == "__main__":
    main()
