"""Does a screen of null markers hold its false-discovery rate?

    python benchmarks/null_screens.py [--screens 100] [--markers 20] [--fdr 0.1] [--workers N]

Every screen has a new cohort. As all markers are null, the rate is the share of screens with any discovery.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

import jointmodels as jm

N_SUBJECTS = 300
MODEL = jm.Model(
    jm.Longitudinal("marker ~ year + (1 | id)"),
    jm.Event("Surv(years, dead) ~ value(marker)", baseline="weibull", name="death"),
    id="id",
    time="year",
)
TRUTH = {
    ("marker", "Intercept"): 0.0,
    ("marker", "year"): 0.1,
    ("marker", "sigma"): 0.7,
    ("marker", "sd(Intercept)"): 1.0,
    ("death", "Intercept"): -2.3,
    ("death", "shape"): 1.2,
    ("death", "value(marker)"): 0.0,
}


def null_screen(seed, n_markers, **options):
    visits, subjects = MODEL.simulate(TRUTH, [0, 1, 2, 3, 4], N_SUBJECTS, 5, seed)
    rng = np.random.default_rng(seed)
    levels = rng.normal(size=(N_SUBJECTS + 1, n_markers))[visits.id]
    values = levels + 0.1 * visits.year.to_numpy()[:, None] + rng.normal(0, 0.7, levels.shape)
    markers = pd.DataFrame(values).add_prefix("protein ")
    return jm.screen(MODEL, pd.concat([visits, markers], axis=1), subjects, list(markers), **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--screens", type=int, default=100)
    parser.add_argument("--markers", type=int, default=20)
    parser.add_argument("--fdr", type=float, default=0.1)
    parser.add_argument("--workers", type=int, default=1, help="more pay only for large screens")
    given = parser.parse_args()
    tables = [null_screen(seed, given.markers, fdr=given.fdr, workers=given.workers) for seed in range(given.screens)]
    rate, p_values = np.mean([table.discovery.any() for table in tables]), pd.concat(tables).p_value
    error = np.sqrt(given.fdr * (1 - given.fdr) / given.screens)
    print(f"False-discovery rate {rate:.3f}, against {given.fdr} (Monte Carlo error {error:.3f})")
    print(f"{len(p_values):,} fits, of which {p_values.isna().sum()} failed")
    print(*(f"P(p < {size}) = {(p_values < size).mean():.4f}" for size in (0.1, 0.05, 0.01)), sep="; ")
    print(f"Kolmogorov-Smirnov test of uniform p-values: p = {stats.kstest(p_values.dropna(), 'uniform').pvalue:.2f}")


if __name__ == "__main__":
    main()
