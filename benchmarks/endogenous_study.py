"""Bias and coverage of marginal associations, in a simulated study of muscular dystrophy.

    python benchmarks/endogenous_study.py --checkpoints FOLDER [--replicates 200] [--workers 2]
        [--models mixed scaled] [--analyses default ml wishart] [--method laplace]

The design is that of "Multivariate longitudinal modeling of cross-sectional and lagged associations between a
continuous time-varying endogenous covariate and a non-Gaussian outcome", as its authors' scripts have it. Every
analysis sees the same cohorts. "wishart" is the paper's prior, whose scale has the maximum-likelihood SDs; it is shown
for comparison, and has no criteria. A repeated call with the same folder resumes. The exit status is 1 if a criterion
fails.
"""

import argparse
import sys
from functools import partial
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd

import jointmodels as jm

LEVEL, SIZES, LEAST_REPLICATES = 0.9, (65, 200), 200
PRIORS = {"default": None, "ml": None, "wishart": {"covariance": jm.priors.InformativeWishart()}}
N_AGES, SCALING = 12, 2.57
EFFECTS = [("protein", "Intercept"), ("protein", "age"), ("score", "Intercept"), ("score", "age")]
COVARIANCE = np.array(
    [
        [0.243, -0.019, 0.65399, -0.05638],
        [-0.019, 0.004, -0.032162, 0.005315],
        [0.65399, -0.032162, 6.004, -0.38],
        [-0.05638, 0.005315, -0.38, 0.0416],
    ]
)


def model_and_truth(kind, priors=None):
    """The scaled model has the same mean curve, and no correlation between the outcomes' random effects."""
    scaling = SCALING if kind == "scaled" else 0.0
    score = "score ~ age + (1 + age | id)" + " + value(protein)" * bool(scaling)
    outcomes = jm.Longitudinal("protein ~ age + (1 + age | id)"), jm.Longitudinal(score, family="beta")
    truth = {("protein", "sigma"): 0.22, ("score", "precision"): 32.77}
    for term, protein, logit in (("Intercept", 12.108, 4.666), ("age", -0.166, -0.278)):
        truth |= {("protein", term): protein, ("score", term): logit - scaling * protein}
    sds = np.sqrt(np.diag(COVARIANCE))
    truth |= {(outcome, f"sd({term})"): sd for (outcome, term), sd in zip(EFFECTS, sds, strict=True)}
    for (i, first), (j, second) in combinations(enumerate(EFFECTS), 2):
        if not scaling or first[0] == second[0]:
            truth["correlation", f"{':'.join(first)}, {':'.join(second)}"] = COVARIANCE[i, j] / sds[i] / sds[j]
    truth |= {("score", "value(protein)"): scaling} if scaling else {}
    return jm.Model(*outcomes, id="id", time="age", priors=priors), truth


def planned_visits(n, rng):
    """Cells that are empty here stay so."""
    ages = np.sort(rng.uniform(3, 26, (n, N_AGES))).ravel()
    missing = {"protein": 0.28, "score": 0.45}
    cells = {name: np.where(rng.random(len(ages)) < share, np.nan, 0.5) for name, share in missing.items()}
    return pd.DataFrame({"id": np.repeat(np.arange(n) + 1, N_AGES), "age": ages, **cells})


def as_recorded(model, visits, subjects, **options):
    """Scores have six decimals. Those that round to 0 or 1 are censored, and not nudged inward."""
    return model.fit(visits.round({"score": 6}), subjects, **options)


def associations(fit):
    ask = partial(fit.marginal_association, "score", on="protein", at=9, level=LEVEL)
    return pd.concat([ask(times=[5, 10, 15, 20]), ask(times=[14, 18], covariate_times=10)], ignore_index=True)


def criteria(table, n):
    """Each one's statement, with what was found, and whether it holds."""
    error = np.sqrt(LEVEL * (1 - LEVEL) / table.replicates.min())
    mean, lowest = table.coverage.mean(), table.coverage.min()
    if n == max(SIZES):
        share, errors = (table.bias / table.truth).abs(), (table.bias / table.bias_mcse).abs()
        found = f"at most {share.max():.1%} and {errors.max():.1f} errors"
        yield f"each bias is under 5% or within 3 Monte Carlo errors ({found})", ((share < 0.05) | (errors <= 3)).all()
    yield f"mean coverage {mean:.1%} is within {3 * error:.1%} of {LEVEL:.0%}", abs(mean - LEVEL) <= 3 * error
    yield f"lowest coverage {lowest:.1%} is at least {LEVEL - 3.5 * error:.1%}", lowest >= LEVEL - 3.5 * error


def run(kind, n, analysis, options):
    """The performance of the associations, or None if no replicate converged."""
    method = "ml" if analysis == "ml" else options.method
    name = f"endogenous_{kind}_{n}_{analysis}_{method}.checkpoint"
    study = jm.study(
        *model_and_truth(kind, PRIORS[analysis]),
        partial(planned_visits, n),
        n,
        replicates=options.replicates,
        analysis=as_recorded,
        derived={"association": associations},
        level=LEVEL,
        seed=n + (kind == "scaled"),
        workers=options.workers,
        method=method,
        checkpoint=options.checkpoints and options.checkpoints / name,
    )
    methods = study.replicates.method.value_counts().to_dict()
    print(f"\nJoint {kind} model, {n} subjects, {analysis}\n{study}\n\nMethods: {methods}", flush=True)
    return None if len(study.failures) == options.replicates else study.summary("association")


def overview(table):
    """Over the six associations. Bias and RMSE are shares of the truth, so a negative bias is toward zero."""
    bias = table.bias / table.truth
    return {
        "converged": table.replicates.min(),
        "mean bias": f"{bias.mean():+.1%}",
        "range of bias": f"{bias.min():+.1%} to {bias.max():+.1%}",
        "mean RMSE": f"{(table.rmse / table.truth.abs()).mean():.1%}",
        "mean coverage": f"{table.coverage.mean():.1%}",
        "lowest coverage": f"{table.coverage.min():.1%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replicates", type=int, default=LEAST_REPLICATES)
    parser.add_argument("--models", nargs="+", choices=("mixed", "scaled"), default=["mixed", "scaled"])
    parser.add_argument("--analyses", nargs="+", choices=list(PRIORS), default=["default"])
    parser.add_argument("--method", default="auto", choices=("auto", "laplace", "mcmc"), help="for Bayesian analyses")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--checkpoints", type=Path, help="a folder in which finished fits are kept")
    options = parser.parse_args()
    if options.checkpoints:
        options.checkpoints.mkdir(parents=True, exist_ok=True)
    verdicts = [
        (f"{options.replicates} replicates are at least {LEAST_REPLICATES}", options.replicates >= LEAST_REPLICATES)
    ]
    rows = []
    for kind, n, analysis in product(options.models, SIZES, options.analyses):
        label = f"{kind}, {n} subjects, {analysis}"
        if (table := run(kind, n, analysis, options)) is None:
            verdicts.append((f"{label}: some replicate converged", False))
            continue
        rows.append({"model": kind, "subjects": n, "analysis": analysis} | overview(table))
        if analysis != "wishart":
            verdicts += [(f"{label}: {statement}", holds) for statement, holds in criteria(table, n)]
    print("", pd.DataFrame(rows).to_string(index=False), sep="\n")
    print("", *(f"{'PASS' if holds else 'FAIL'}  {statement}" for statement, holds in verdicts), sep="\n")
    return 0 if all(holds for _, holds in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
