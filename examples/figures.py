"""The manual's figures, from the PBC trial.

python examples/figures.py [FOLDER]

The manual keeps them in docs/images.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import jointmodels as jm

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "figures")
folder.mkdir(exist_ok=True)

visits, subjects = jm.datasets.pbc()
fit = jm.Model(
    jm.Longitudinal("log(bili) ~ year + (1 + year | id)"),
    jm.Longitudinal("albumin ~ year + (1 + year | id)"),
    jm.Event("Surv(years, status == 'dead') ~ age + drug + value(bili) + value(albumin)", name="death"),
    jm.Event("Surv(years, status == 'transplant') ~ age + value(bili)", name="transplant"),
    id="id",
    time="year",
    priors={("death", "drug[placebo]"): jm.priors.Normal(0, 0.25)},
).fit(visits, subjects, method="laplace")

readme = jm.Model(
    jm.Longitudinal("log(bili) ~ year + age + (1 + year | id)"),
    jm.Longitudinal("spiders ~ year + (1 | id)", family="binomial"),
    jm.Event("Surv(years, status == 'dead') ~ age + value(bili) + slope(bili)", name="death"),
    jm.Event("Surv(years, status == 'transplant') ~ age + value(bili)", name="transplant"),
    id="id",
    time="year",
).fit(visits, subjects)

years = np.arange(11)
figures = {
    "prediction": readme.predict(visits, subjects, ids=[2], landmark=3).plot(),
    "trajectories": fit.plot.trajectories(by="death"),
    "hazard-ratios": fit.plot.hazard_ratios(),
    "posteriors": fit.plot.posteriors("death", ["age", "drug[placebo]", "value(albumin)"]),
    "lags": fit.plot.marginal_association("albumin", on="bili", at=0, times=years, covariate_times=years),
    "schoenfeld": fit.plot.schoenfeld("death", ["age", "value(bili)"]),
}
for name, figure in figures.items():
    figure.savefig(path := folder / f"{name}.png", dpi=170 if name == "prediction" else 120)
    Image.open(path).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
    print(path)
