"""A short tour that reaches every kernel and every dependency.

.ci/run also runs it with each dependency at its lower bound, and on the newest Python.
"""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from distributed import Client, LocalCluster

import jointmodels as jm
from jointmodels import Event, Longitudinal
from jointmodels.cli import main

VISITS, SUBJECTS = jm.datasets.pbc()
BILI = Longitudinal("log(bili) ~ year + (1 + year | id)")
DEATH = "Surv(years, status == 'dead') ~ "


def model(*outcomes):
    return jm.Model(*outcomes, id="id", time="year")


SIMPLE = model(BILI, Event(DEATH + "drug + age + value(bili)", "weibull", "death"))


@pytest.fixture(scope="module")
def simple():
    return SIMPLE.fit(VISITS, SUBJECTS, "ml")


@pytest.fixture(scope="module")
def sampled():
    return SIMPLE.fit(VISITS, SUBJECTS, "mcmc", chains=2, draws=500, progress=True)


def test_several_families_recover_the_truth():
    outcomes = model(
        Longitudinal("y ~ year + (1 | id)"),
        Longitudinal("dose ~ 1", "gamma"),
        Longitudinal("sign ~ year + (1 | id)", "binomial"),
        Longitudinal("count ~ year", "negbinomial"),
        Event("Surv(end, dead) ~ value(y)", "exponential", "death"),
    )
    truth = {
        ("y", "Intercept"): 0,
        ("y", "year"): 0.2,
        ("y", "sigma"): 0.5,
        ("y", "sd(Intercept)"): 1,
        ("dose", "Intercept"): 3,
        ("dose", "shape"): 4,
        ("correlation", "y:error, dose:error"): 0.5,
        ("sign", "Intercept"): -0.5,
        ("sign", "year"): 0.3,
        ("sign", "sd(Intercept)"): 1,
        ("count", "Intercept"): 1,
        ("count", "year"): -0.1,
        ("count", "size"): 2,
        ("death", "Intercept"): -2.5,
        ("death", "value(y)"): 0.7,
    }
    fit = outcomes.fit(*outcomes.simulate(truth, visits=[0, 1, 2, 3], subjects=400, censoring=5))
    found = fit.summary().loc[list(truth)]
    assert fit.converged
    assert (np.abs(found.estimate - list(truth.values())) < 4 * found.sd).all()
    assert np.isfinite(fit.marginal_association("y", on="sign", times=1).estimate).all()


def test_the_sampler_agrees_with_maximum_likelihood(simple, sampled):
    key = "death", "value(bili)"
    expected = simple.summary().loc[key]
    assert sampled.converged
    assert sampled.summary().estimate[key] == pytest.approx(expected.estimate, abs=0.5 * expected.sd)
    assert sampled.to_datatree().posterior.sizes["chain"] == 2


def test_criteria(sampled):
    assert np.isfinite(sampled.criteria().loc["bili", ["dic", "waic"]].to_numpy(float)).all()


def test_a_saved_fit_predicts(simple, tmp_path):
    simple.save(tmp_path / "fit.jm")
    events = jm.load(tmp_path / "fit.jm").predict(VISITS, SUBJECTS, ids=[2], landmark=3, times=[5, 8]).events
    # These come from direct quadrature, with the parameters held at their estimates.
    np.testing.assert_allclose(events.estimate[events.outcome == "event_free"], [0.905, 0.650], atol=0.02)


def test_a_report_has_its_figures(tmp_path):
    fit = model(BILI, Event(DEATH + "age + s(value(bili))", name="death")).fit(VISITS, SUBJECTS, "laplace")
    fit.report(tmp_path / "report.html")
    assert "<img" in (tmp_path / "report.html").read_text(encoding="utf-8")


WRITERS = {
    "csv": lambda table, path: table.assign(note="Genève, Zürich").to_csv(path, index=False, encoding="cp1252"),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "sav": lambda table, path: pyreadstat.write_sav(table, str(path)),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_gives_the_fit_of_its_table(simple, suffix, tmp_path):
    path = tmp_path / f"visits.{suffix}"
    WRITERS[suffix](VISITS[["id", "year", "bili"]], path)
    pd.testing.assert_frame_equal(SIMPLE.fit(path, SUBJECTS, "ml").summary(), simple.summary(), rtol=1e-6)


def test_a_batch_is_the_same_in_other_processes():
    template = model(Longitudinal("log(marker) ~ year + (1 | id)"), Event(DEATH + "value(marker)", "exponential"))

    def screen(**where):
        return jm.screen(template, VISITS, SUBJECTS, ["bili", "albumin"], method="ml", **where)

    expected = screen(workers=1)
    assert expected.discovery.all()
    pd.testing.assert_frame_equal(screen(workers=2), expected)
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        pd.testing.assert_frame_equal(screen(client=client), expected)


def test_the_command_line(capsys):
    assert main(["demo"]) == 0
    assert "value(bili)" in capsys.readouterr().out
