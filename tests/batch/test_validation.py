"""Cross-validation, against fits and predictions made one by one."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sksurv.metrics import brier_score, cumulative_dynamic_auc
from sksurv.util import Surv

import jointmodels as jm

VISITS, SUBJECTS = (table[table.id <= 150] for table in jm.datasets.pbc())
VISITS = VISITS[["id", "year", "bili"]]
BILI = jm.Longitudinal("log(bili) ~ year + (1 | id)")


def model(terms="age"):
    death = jm.Event(f"Surv(years, status == 'dead') ~ {terms} + value(bili)", "exponential", "death")
    return jm.Model(BILI, death, id="id", time="year")


def validated(visits=VISITS, subjects=SUBJECTS, terms="age", **options):
    usual = {"landmark": 0, "horizon": 6, "folds": 3, "method": "ml", "workers": 1}
    return jm.cross_validate(model(terms), visits, subjects, **usual | options)


@pytest.fixture(scope="module")
def usual():
    return validated()


def test_each_risk_comes_from_a_fit_that_never_saw_the_subject(usual):
    for _, held_out in usual.risks.groupby("fold"):
        fit = model().fit(*(table[~table.id.isin(held_out.id)] for table in (VISITS, SUBJECTS)), "ml", threads=1)
        events = fit.predict(VISITS, SUBJECTS, landmark=0, times=6, ids=held_out.id).events
        np.testing.assert_allclose(held_out.risk, events.estimate[events.outcome == "death"], rtol=1e-12)


def test_the_metrics_are_those_of_the_pooled_risks(usual):
    pooled = SUBJECTS.merge(usual.risks, on="id")
    y = Surv.from_arrays(pooled.status == "dead", pooled.years)
    expected = cumulative_dynamic_auc(y, y, pooled.risk, 6)[1], brier_score(y, y, 1 - pooled.risk, 6)[1][0]
    np.testing.assert_allclose(usual.metrics.loc["death"].loc[["auc", "brier"], "estimate"], expected)
    known = (pooled.years > 6) | (pooled.status == "dead")
    np.testing.assert_array_equal(pooled.observed, (1.0 * (pooled.years <= 6)).where(known))
    assert usual.calibration(groups=5)["at_risk"].tolist() == [30] * 5
    assert len(usual.roc()) == len(SUBJECTS) + 1


def test_folds_are_balanced_in_size_and_events_and_follow_the_seed(usual):
    pooled = SUBJECTS.merge(usual.risks, on="id")
    assert usual.folds["subjects"].tolist() == [50, 50, 50]
    assert np.ptp((pooled.status == "dead").groupby(pooled.fold).sum()) <= 1
    assert (validated(seed=1).risks.fold != usual.risks.fold).mean() > 0.4


@pytest.mark.parametrize("form", ["shuffled", "files", "polars", "wide", "by event"])
def test_the_form_of_the_tables_changes_nothing(usual, form, tmp_path):
    tables = {"visits": VISITS.sample(frac=1, random_state=0), "subjects": SUBJECTS.sample(frac=1, random_state=0)}
    if form == "files":
        for name, table in tables.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False, sep=";", decimal=",")
        tables = {name: tmp_path / f"{name}.csv" for name in tables}
    elif form == "polars":
        tables = {name: pl.DataFrame(table.to_dict("list")) for name, table in tables.items()}
    elif form == "wide":
        tables = {"visits": VISITS.merge(SUBJECTS[["id", "age", "years", "status"]]), "subjects": None}
    elif form == "by event":
        tables = {"visits": [VISITS], "subjects": {"death": SUBJECTS}}
    pd.testing.assert_frame_equal(validated(**tables).risks, usual.risks, rtol=1e-7)


def test_several_landmarks_share_the_fits(usual, monkeypatch):
    fit, calls = jm.Model.fit, []
    monkeypatch.setattr(jm.Model, "fit", lambda *args, **options: calls.append(fit(*args, **options)) or calls[-1])
    monkeypatch.setattr("jointmodels.batch.validation.check_options", lambda *_: None)
    several = validated(landmark=[0, 2], horizon=[6, 8])
    assert len(calls) == 3
    pd.testing.assert_frame_equal(several.metrics.loc[0, 6], usual.metrics, check_exact=True)
    assert several.metrics.loc[(2, 8, "death", "auc"), "at_risk"] == (SUBJECTS.years > 2).sum()


def test_a_cluster_gives_the_same_numbers(usual):
    from distributed import Client, LocalCluster

    options = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", protocol="tcp", **options) as cluster, Client(cluster) as client:
        pd.testing.assert_frame_equal(validated(workers=None, client=client).risks, usual.risks, check_exact=True)


def test_a_checkpoint_spares_the_fits_and_refuses_another_window(usual, tmp_path, monkeypatch):
    validated(checkpoint=tmp_path / "run")
    monkeypatch.setattr("jointmodels.batch.validation.converged", None)
    resumed = validated(checkpoint=tmp_path / "run", scores={"age": "age"})
    pd.testing.assert_frame_equal(resumed.metrics[:6], usual.metrics, check_exact=True)
    assert ("death", "auc - auc[age]") in resumed.metrics.index
    with pytest.raises(ValueError, match="landmarks and horizons"):
        validated(checkpoint=tmp_path / "run", horizon=5)


def test_a_failed_fold_is_reported_with_its_reason():
    centre = np.resize(["north", "south", "west"], len(SUBJECTS))
    subjects = SUBJECTS.assign(centre=centre, kit=np.where(SUBJECTS.id % 2, "a", np.where(centre == "west", "c", "b")))
    with pytest.warns(jm.ConvergenceWarning, match="Fold west failed, so its 50 subjects cannot be scored.*'c'"):
        result = validated(subjects=subjects, terms="kit", folds="centre")
    assert result.folds["reason"].notna().to_dict() == {"north": False, "south": False, "west": True}
    assert set(result.risks.fold) == {"north", "south"}
    assert (result.metrics["at_risk"] == 100).all()
    assert "Fold west failed" in repr(result)
    with pytest.raises(jm.ModelError, match="Every fold failed"):
        validated(subjects=subjects, terms="centre", folds="centre")


def test_dropped_subjects_are_in_no_fold():
    result = validated(subjects=SUBJECTS.assign(age=SUBJECTS.age.mask(SUBJECTS.id <= 3)), missing="drop")
    assert result.risks.id.tolist() == list(range(4, 151))
    assert result.folds["subjects"].sum() == 147


def test_transitions_are_validated_from_states():
    moves = {"onset": ("well", "ill"), "death": ("ill", "dead")}
    events = [jm.Event(f"Transition{pair} ~ age", "exponential", name) for name, pair in moves.items()]
    chain, parameters = jm.Model(*events, id="id", time="t"), {"Intercept": -4, "age": 0.06}
    truth = {(name, term): value for name in moves for term, value in parameters.items()}
    _, subjects, states = chain.simulate(truth, None, SUBJECTS[["id", "age"]], 5)
    result = jm.cross_validate(chain, None, subjects, 1, 4, states=states, folds=2, method="ml", workers=1)
    ratios = result.metrics.xs("calibration_ratio", level="metric")
    assert ratios.index.tolist() == list(moves)
    assert (abs(ratios["estimate"] - 1) < 3 * ratios["sd"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "2 or more"),
        ({"folds": 151}, "more than the 150 subjects"),
        ({"folds": "drugs"}, "Did you mean 'drug'"),
        ({"fold": 3}, "Did you mean 'folds'"),
        ({"landmark": 15, "horizon": 16}, "nobody is at risk at the landmark"),
        ({"landmark": 7}, "must be after the landmark"),
        ({"terms": "agee"}, "Did you mean 'age'"),
        ({"method": "mle"}, "Did you mean 'ml'"),
    ],
)
def test_bad_requests_are_refused_before_any_fit(options, message, monkeypatch):
    monkeypatch.setattr("jointmodels.batch.runner.Runner.run", None)
    with pytest.raises((jm.DataError, jm.ModelError), match=message):
        validated(**options)
