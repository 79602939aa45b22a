"""A fit's simulated cohort, fitted again, must give back that fit. The likelihood is tested elsewhere."""

import numpy as np
import pandas as pd
import pytest
from support.pbc_models import MODELS, tables

import jointmodels as jm
from jointmodels import Event


def assert_recovered(model, fit, simulated, method="ml"):
    visits, subjects, *states = simulated
    again = model.fit(visits, subjects, method=method, states=states[0] if states else None).summary()
    errors = (again["estimate"] - fit.summary()["estimate"]) / again["sd"]
    assert errors.abs().max() < 4, errors
    assert errors.abs().max() > 0.1  # the data are new


@pytest.mark.parametrize("name", MODELS)
def test_a_simulated_cohort_gives_back_the_fit(name):
    (visits, subjects, episodes, states), model = tables(), jm.Model(*MODELS[name], id="id", time="year")
    subjects, states = episodes if name == "recurrent" else subjects, states if name == "multi-state" else None
    fit = model.fit(visits, subjects, method="ml", states=states)
    assert_recovered(model, fit, fit.simulate(seed=1))


def test_a_posterior_simulates_new_subjects():
    model = jm.Model(*MODELS["competing"], id="id", time="year")
    fit = model.fit(*jm.datasets.pbc(), method="laplace")
    people = pd.DataFrame({"id": range(2000), "age": np.linspace(30, 75, 2000)})
    assert_recovered(model, fit, fit.simulate(list(range(10)), people, censoring=10), "laplace")


def test_each_stratum_takes_its_own_baseline():
    model = jm.Model(Event("Surv(time, dead) ~ strata(arm)"), id="id", time="t")
    people = pd.DataFrame({"id": range(8000), "arm": ["a", "b"] * 4000})
    hazards = {"a": lambda t: 0.2 + 0 * t, "b": lambda t: 2 * t}
    _, subjects = model.simulate({}, subjects=people, censoring=1.0, baselines={"event": hazards})
    risks = subjects.groupby("arm")["dead"].mean()
    np.testing.assert_allclose(risks, 1 - np.exp([-0.2, -1.0]), atol=4 * 0.5 / np.sqrt(4000))
