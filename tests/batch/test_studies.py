"""True values from `Model.at`, and simulation studies."""

import signal

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jointmodels as jm

TIMES = [0, 1, 2, 3]
SUBJECTS = pd.DataFrame({"id": range(150), "x": np.arange(150) % 2})
MARKER = {("y", "Intercept"): 1.0, ("y", "t"): 0.2, ("y", "sigma"): 0.8, ("y", "sd(Intercept)"): 1.0}
TRUTH = MARKER | {("death", "Intercept"): -2.5, ("death", "x"): -0.4, ("death", "value(y)"): 0.8}


def model(marker="y ~ t + (1 | id)", hazard="x + value(y)", baseline="exponential"):
    events = [jm.Event(f"Surv(T, d) ~ {hazard}", baseline, "death")] if hazard else []
    return jm.Model(jm.Longitudinal(marker), *events, id="id", time="t")


def study(**changes):
    arguments = {"model": model(), "parameters": TRUTH, "visits": TIMES, "subjects": SUBJECTS, "censoring": 5}
    return jm.study(**arguments | {"replicates": 3, "method": "ml", "workers": 1} | changes)


def test_at_holds_every_kind_of_parameter_exactly():
    wide = jm.Model(
        jm.Longitudinal("count ~ 1 + (1 | id)", family="zinegbinomial"),
        jm.Longitudinal("y ~ t + (1 + t | id)"),
        jm.Longitudinal("z ~ 1 + (1 + t || id)"),
        jm.Longitudinal("grade ~ t", family="ordinal"),
        jm.Event("Surv(T, d) ~ x + poly(value(y), 2)", "weibull", "death"),
        id="id",
        time="t",
    )
    by_outcome = {
        "count": {"Intercept": 1, "size": 3, "zero": 0.2, "sd(Intercept)": 0.5},
        "y": {"Intercept": 100, "t": -0.3, "sigma": 4, "sd(Intercept)": 30, "sd(t)": 0.2},
        "z": {"Intercept": 0, "sigma": 1, "sd(Intercept)": 0.4, "sd(t)": 0.1},
        "grade": {"t": 0.1, "cut(1|2)": -1, "cut(2|3)": 0.5},
        "death": {"Intercept": -3, "x": 0.2, "shape": 1.3, "poly(value(y), 2)[1]": 0.01, "poly(value(y), 2)[2]": 1e-5},
        "correlation": {"y:Intercept, y:t": -0.6, "count:Intercept, y:t": 0.3, "y:error, z:error": 0.7},
    }
    values = {(outcome, term): value for outcome, terms in by_outcome.items() for term, value in terms.items()}
    table = wide.at(values, TIMES, SUBJECTS, 5).summary()
    assert values.keys() <= set(table.index)
    for column in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(table[column], [values.get(key, 0) for key in table.index], rtol=1e-12, atol=1e-14)
    assert not table.sd.any()


def test_at_gives_true_ratios_and_baselines():
    values = {key: value for key, value in TRUTH.items() if key != ("death", "Intercept")}
    truth = model(baseline="spline").at(values, TIMES, SUBJECTS, 5, {"death": lambda t: 0.1 * t})
    np.testing.assert_allclose(truth.hazard_ratios().estimate, np.exp([-0.4, 0.8]), rtol=1e-12)
    np.testing.assert_allclose(truth.baseline_hazard([1, 4], cumulative=True).estimate, [0.05, 0.8], rtol=1e-10)
    assert truth.contrast({("y", "t"): 2, ("death", "x"): -1}).estimate.iloc[0] == pytest.approx(0.8, rel=1e-12)
    assert "stated parameters" in repr(truth)


def test_at_gives_the_closed_form_of_a_subjects_effect():
    truth, visits = model(hazard=None).at(MARKER, TIMES, 20), pd.DataFrame({"id": 7, "t": [0, 1], "y": [2.0, 3.2]})
    (row,) = truth.random_effects(visits).itertuples()
    precision = 1 + 2 / 0.8**2
    assert (row.estimate, row.sd) == pytest.approx(((1 + 2) / 0.8**2 / precision, precision**-0.5), rel=1e-10)
    pd.testing.assert_frame_equal(truth.simulate(seed=3)[0], model(hazard=None).simulate(MARKER, TIMES, 20, seed=3)[0])


def test_at_refuses_what_it_cannot_hold_or_know():
    truth = model().at(TRUTH, TIMES, SUBJECTS, 5)
    for needs_outcomes in (truth.fitted, truth.random_effects, truth.residuals, truth.criteria):
        with pytest.raises(jm.ModelError, match="needs observed outcomes"):
            needs_outcomes()
    with pytest.raises(jm.ModelError, match="no SD of zero"):
        model().at(TRUTH | {("y", "sd(Intercept)"): 0}, TIMES, SUBJECTS, 5)
    with pytest.raises(jm.ModelError, match=r"cannot hold s\(value\(y\)\)"):
        model(hazard="s(value(y))").at(TRUTH, TIMES, SUBJECTS, 5)


def test_measures_match_their_closed_forms_for_a_normal_mean():
    """The estimate is biased by one of its SDs, and claims half the SD that it has."""
    n, sd = 400, 0.25

    def analysis(model, visits, subjects):
        estimate = visits.y.mean() + sd
        row = {"outcome": "y", "term": "Intercept", "estimate": estimate, "sd": sd / 2}
        return pd.DataFrame([row | {"lower": estimate - sd, "upper": estimate + sd}])

    values = {("y", "Intercept"): 3.0, ("y", "sigma"): 1.0}
    found = jm.study(model("y ~ 1", None), values, [0], 16, replicates=n, analysis=analysis, workers=1)
    row, coverage = found.summary().loc["y", "Intercept"], stats.norm.cdf(0) - stats.norm.cdf(-2)
    for name, value, error in [
        ("bias", sd, sd / n**0.5),
        ("rmse", 2**0.5 * sd, sd * (6 / 8 / n) ** 0.5),  # e² / sd² is noncentral χ², with mean 2 and variance 6
        ("coverage", coverage, (coverage * (1 - coverage) / n) ** 0.5),
        ("empirical_sd", sd, sd / (2 * n) ** 0.5),
    ]:
        assert abs(row[name] - value) < 3.5 * error
        assert row[f"{name}_mcse"] == pytest.approx(error, rel=0.2)
    assert (row.truth, row.mean_sd, row.width, row.replicates) == pytest.approx((3, sd / 2, 2 * sd, n))


def test_the_joint_fit_covers_where_the_naive_one_is_biased():
    joint = study(replicates=40, level=0.8, derived={"ratios": lambda fit: fit.hazard_ratios()})
    table, ratios = joint.summary(), joint.summary("ratios")
    assert (table.bias.abs() < 3.5 * table.bias_mcse).all()
    assert abs(table.coverage.mean() - 0.8) < 3.5 * (0.8 * 0.2 / 40 / 3) ** 0.5  # as if 3 of the 7 were independent
    np.testing.assert_allclose(ratios.truth, np.exp([-0.4, 0.8]))
    # The derived intervals are at the study's level too, so they cover in the same replicates.
    np.testing.assert_array_equal(ratios.coverage, table.coverage[ratios.index])
    assert "80% intervals" in repr(joint)
    naive = study(replicates=15, analysis=jm.naive, using="first").summary().loc["death", "value(y)"]
    assert naive.bias < -3.5 * naive.bias_mcse


def test_a_replicate_is_the_fit_of_its_data():
    found = study()
    expected = model().fit(*found.data(2), method="ml", threads=1).summary()
    np.testing.assert_array_equal(found.estimates().query("replicate == 2").estimate, expected.estimate)
    with pytest.raises(jm.ModelError, match="from 0 to 2"):
        found.data(3)


def test_local_and_dask_runs_give_the_same_bits(tmp_path):
    from distributed import Client, LocalCluster

    SUBJECTS.iloc[:160].to_csv(tmp_path / "subjects.csv", index=False)
    options = {
        "subjects": tmp_path / "subjects.csv",
        "visits": lambda rng: np.sort(rng.uniform(0, 4, 4)),
        "derived": {"draws": lambda fit: fit.draws(5).iloc[:, 0].mean()},
        "method": "laplace",
        "replicates": 4,
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, processes=False, host="127.0.0.1", protocol="tcp",
                     dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        remote = study(**options, workers=None, client=client)
    for local in (study(**options), study(**options, workers=2)):
        assert local.failures.empty
        for name in (None, "draws"):
            pd.testing.assert_frame_equal(local.estimates(name), remote.estimates(name), check_exact=True)


def test_an_interrupted_study_resumes_and_extends(tmp_path, monkeypatch):
    expected, fit, calls = study(replicates=5), jm.Model.fit, []

    def counting(self, visits=None, *arguments, **options):
        calls.extend([visits] * (visits is not None))
        if len(calls) == 3 and visits is not None:
            signal.raise_signal(signal.SIGINT)
        return fit(self, visits, *arguments, **options)

    counting.__wrapped__ = fit
    monkeypatch.setattr(jm.Model, "fit", counting)
    with pytest.raises(KeyboardInterrupt):
        study(checkpoint=tmp_path / "run")
    resumed = study(replicates=5, checkpoint=tmp_path / "run")
    assert len(calls) == 5 + 1
    pd.testing.assert_frame_equal(resumed.summary(), expected.summary(), check_exact=True)
    for change, cause in [
        ({"model": model(hazard="value(y) + x")}, "model"),
        ({"parameters": TRUTH | {("y", "t"): 0.21}}, "parameters"),
        ({"subjects": SUBJECTS.assign(x=1 - SUBJECTS.x)}, "subjects"),
        ({"visits": [0, 1]}, "visits"),
        ({"method": "laplace"}, "option method"),
        ({"level": 0.9}, "level"),
        ({"derived": {"ratios": lambda fit: fit.hazard_ratios()}}, "derived quantities"),
    ]:
        with pytest.raises(jm.ModelError, match=rf"change in the {cause}\."):
            study(checkpoint=tmp_path / "run", **change)


def test_a_random_plan_has_its_own_truth_in_each_replicate():
    def plan(rng):
        subjects = SUBJECTS.assign(end=rng.uniform(3, 5))
        return {"subjects": subjects, "censoring": "end"}

    def last_time(fit):
        return fit.baseline_hazard().time.max()

    found = study(subjects=None, censoring=None, plan=plan, derived={"end": last_time})
    ends = [found.data(replicate)[1].end[0] for replicate in range(3)]
    assert len(set(ends)) == 3
    np.testing.assert_allclose(found.estimates("end").truth, ends)


def test_another_model_is_judged_by_name_and_by_given_truths():
    derived = {"hazard": lambda fit: fit.baseline_hazard([1, 2])}
    weibull = model(baseline="weibull")
    table = study(analysis=weibull).summary().loc["death"]
    assert np.isnan(table.loc["shape", ["truth", "bias", "coverage"]]).all()
    assert table.loc["shape", "empirical_sd"] > 0
    for given in ([3, 4], pd.DataFrame({"outcome": "death", "time": [2, 1], "estimate": [4, 3]})):
        found = study(analysis=weibull, derived=derived, truths={("death", "shape"): 1, "hazard": given}, replicates=1)
        assert found.summary().truth["death", "shape"] == 1
        assert found.summary("hazard").truth.to_dict() == {("death", 1): 3, ("death", 2): 4}


@pytest.mark.parametrize(("spline", "has_truth"), [("ns(t, 2)", False), ("poly(t, 2, raw=TRUE)", True)])
def test_coefficients_of_a_relearnt_basis_have_no_truth(spline, has_truth):
    curved = model(f"y ~ {spline} + x + (1 | id)")
    terms = curved.fit(*study(replicates=1).data(0), method="ml", threads=1).summary().index
    values = {key: TRUTH.get(key, 0.3) for key in terms}
    found = study(model=curved, parameters=values, visits=np.linspace(0, 4.5, 8), replicates=1)
    unknown = found.summary().truth.isna()
    assert list(unknown[unknown].index) == ([] if has_truth else list(terms[:3]))
    assert ("its own knots" in repr(found)) != has_truth


def test_failed_and_unconverged_fits_are_rows_with_reasons():
    def subjects(rng):  # in about half of the replicates, those with x are too well protected for any to die
        return SUBJECTS.assign(x=SUBJECTS.x * rng.choice([1, 200]))

    found = study(subjects=subjects, replicates=8)
    separated = [k for k in range(8) if found.data(k)[1].x.max() > 1]
    assert 0 < len(separated) < 8
    assert list(found.failures.index) == separated
    assert found.failures.reason.str.contains(r"did not converge.*\(death, x\)").all()
    assert (found.summary().replicates == 8 - len(found.failures)).all()
    assert not set(found.failures.index) & set(found.estimates().replicate)


def test_a_study_whose_every_fit_fails_says_so():
    with pytest.warns(jm.ConvergenceWarning, match="Every fit failed.*'absent'"):
        found = study(analysis=model(hazard="absent"))
    assert len(found.failures) == 3
    assert found.summary().empty
    assert "3 failed" in repr(found)
    with pytest.warns(jm.ConvergenceWarning, match=r"Did you mean .*'value\(y\)'"):
        study(truths={("death", "valu(y)"): 1}, replicates=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replicate": 5}, "Did you mean 'replicates'"),
        ({"replicates": 10**9}, "at most"),
        ({"method": "mll"}, "Did you mean 'ml'"),
        ({"threads": 2}, "workers="),
        ({"level": 95}, "between 0 and 1"),
        ({"parameters": MARKER}, "lacks"),
        ({"derived": [len]}, "derived must map"),
        ({"derived": {"text": repr}}, "must give a number, or a table"),
        ({"derived": {"fitted": lambda fit: fit.fitted()}}, "truths= can state"),
        ({"truths": {"ratio": 1}}, "Unknown derived quantity"),
        ({"plan": lambda rng: {"visits": TIMES}}, "both as an argument and by plan"),
        ({"plan": lambda rng: SUBJECTS}, "plan must return"),
        ({"analysis": "naive"}, "analysis must be"),
        ({"analysis": lambda visits: None}, "analysis is called with"),
    ],
)
def test_slips_are_refused_before_any_fit(change, message):
    with pytest.raises(jm.ModelError, match=message):
        study(**change)


def test_later_replicates_start_from_the_first_wherever_they_run(tmp_path, monkeypatch):
    cold = study(replicates=4).estimates()
    monkeypatch.setattr("jointmodels.batch.runner._COLD", 2)
    warm = study(replicates=4).estimates()
    assert (warm.estimate != cold.estimate).groupby(warm.replicate).any().tolist() == [False, False, True, True]
    assert ((warm.estimate - cold.estimate).abs() < 0.01 * cold.sd).all()
    study(replicates=1, checkpoint=tmp_path / "run")
    resumed = study(replicates=4, checkpoint=tmp_path / "run", workers=2).estimates()
    pd.testing.assert_frame_equal(resumed, warm, check_exact=True)


def test_a_given_start_and_a_plan_in_a_file_survive_a_resume(tmp_path):
    earlier = model().fit(*model().simulate(TRUTH, TIMES, SUBJECTS, 5), method="ml")
    SUBJECTS.to_csv(tmp_path / "plan.csv", sep=";", index=False)
    options = {"start": earlier, "subjects": tmp_path / "plan.csv", "checkpoint": tmp_path / "run"}
    study(replicates=1, **options)
    earlier.criteria()  # what a fit remembers is no change
    found = study(replicates=2, **options)
    direct = model().fit(*found.data(1), method="ml", start=earlier).summary().estimate
    np.testing.assert_array_equal(found.estimates().query("replicate == 1").estimate, direct)
