"""Bias and coverage of joint and naive fits, in cohorts that are simulated without the library.

python benchmarks/measurement_error.py [--replicates 60] [--subjects 2000]
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaincinv, ndtr

import jointmodels as jm

NUTRIENTS = ["fiber", "energy"]
INTERCEPTS, FEMALE, RECALL = np.log([18.0, 22.0]), np.array([-0.15, -0.3]), np.array([-0.02, -0.06])
SDS, CORRELATION, SHAPES = np.array([0.37, 0.25]), 0.5, np.array([4.3, 8.5])
# The first two are the paper's equation 3, on the log scale and in natural units. The last is its equation 5.
TERMS = {"value": "value({})", "mean": "mean({})", "intercept": "intercept({}, scale='response')"}


@dataclass(frozen=True)
class Study:
    """Two gamma intakes recalled twice, whose errors on one day are joined by a Gaussian copula."""

    term: str = "value"
    error_correlation: float = 0.0
    n: int = 2000

    @property
    def truth(self):
        rows = [("death", TERMS[self.term].format(name)) for name in NUTRIENTS]
        return pd.Series([-1.2, 1.2] if self.term == "value" else [-0.07, 0.06], pd.MultiIndex.from_tuples(rows))

    def model(self, errors="auto"):
        intakes = [
            jm.Longitudinal(f"{name} ~ female + recall + (1 | id)", family="gamma", hold={"recall": 0})
            for name in NUTRIENTS
        ]
        terms = " + ".join(self.truth.index.get_level_values(1))
        death = jm.Event(f"Surv(years, dead) ~ female + {terms}", baseline="weibull", name="death")
        return jm.Model(*intakes, death, id="id", time="year", errors=errors)

    def load(self, seed):
        rng = np.random.default_rng(seed)

        def normals(correlation, size):
            return rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], size)

        female, intercept = rng.integers(2, size=self.n), INTERCEPTS + SDS * normals(CORRELATION, self.n)
        usual = intercept + female[:, None] * FEMALE
        exposure = {"value": usual, "mean": np.exp(usual), "intercept": np.exp(intercept)}[self.term]
        rate = 0.04 * np.exp(exposure @ self.truth.to_numpy() - 0.4 * female)
        time, end = (rng.exponential(size=self.n) / rate) ** (1 / 1.2), rng.uniform(5, 11, self.n)
        subjects = pd.DataFrame({"id": range(self.n), "years": np.minimum(time, end), "dead": time <= end})
        ids, recall = np.indices((self.n, 2)).reshape(2, -1)
        noise = gammaincinv(SHAPES, ndtr(normals(self.error_correlation, len(ids)))) / SHAPES
        visits = pd.DataFrame(np.exp(usual[ids] + recall[:, None] * RECALL) * noise, columns=NUTRIENTS)
        return visits.assign(id=ids, recall=recall, year=0.0), subjects.assign(female=female)

    def fits(self, seed, **options):
        model, tables = self.model(), self.load(seed)
        naive = {using: jm.naive(model, *tables, using, order="recall", **options) for using in ("mean", "first")}
        return {"joint": model.fit(*tables, **options), **naive}


def performance(study, replicates):
    tables = []
    for seed in range(replicates):
        for method, fit in study.fits(seed, method="laplace", threads=1, progress=False).items():
            rows = fit.summary().loc[study.truth.index]
            covers = (rows["lower"] < study.truth) & (study.truth < rows["upper"])
            share = rows["estimate"] / study.truth
            tables.append(pd.DataFrame({"marker": NUTRIENTS, "method": method, "share": share, "covers": covers}))
    groups = pd.concat(tables).groupby(["marker", "method"], sort=False)
    return groups.agg(share_of_truth=("share", "mean"), its_error=("share", "sem"), coverage=("covers", "mean"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=60)
    parser.add_argument("--subjects", type=int, default=2000)
    arguments = parser.parse_args()
    for term, correlation in [("value", 0.0), ("value", 0.6), ("mean", 0.6), ("intercept", 0.6)]:
        replicates = arguments.replicates if term == "value" else max(arguments.replicates // 4, 2)  # slower to fit
        table = performance(Study(term, correlation, arguments.subjects), replicates)
        print(f"\n{TERMS[term].format('m')}, errors correlated {correlation}, {replicates} cohorts")
        print(table.round(3), flush=True)
