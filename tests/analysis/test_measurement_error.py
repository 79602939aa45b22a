"""The joint fit corrects what measurement error does to naive fits, in cohorts simulated without the library."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import jointmodels as jm

ROOT = Path(__file__).parents[2]
Study = runpy.run_path(str(ROOT / "benchmarks" / "measurement_error.py"))["Study"]


@pytest.mark.parametrize(("term", "correlation"), [("value", 0.0), ("value", 0.6), ("mean", 0.6), ("intercept", 0.6)])
def test_the_joint_fit_is_unbiased_where_naive_fits_are_attenuated(term, correlation):
    study = Study(term, correlation, n=3000)
    fits = study.fits(seed=0, method="laplace", threads=1)
    rows = {name: fit.summary().loc[study.truth.index] for name, fit in fits.items()}
    z = {name: (table["estimate"] - study.truth) / table["sd"] * np.sign(study.truth) for name, table in rows.items()}
    assert z["joint"].abs().max() < 3.5
    assert z["mean"].max() < -2 and z["first"].max() < -4
    assert (rows["first"]["estimate"].abs() < rows["mean"]["estimate"].abs()).all()
    error = fits["joint"].summary().loc[("correlation", "fiber:error, energy:error")]
    assert abs(error["estimate"] - correlation) < 3.5 * error["sd"]


def test_a_zero_intake_is_refused_under_gamma():
    study = Study(n=50)
    visits, subjects = study.load(0)
    visits.loc[7, "fiber"] = 0.0
    for fit in (study.model().fit, lambda *tables: jm.naive(study.model(), *tables)):
        with pytest.raises(jm.DataError, match=r"above zero, but fiber is 0, for id 3\b"):
            fit(visits, subjects)
