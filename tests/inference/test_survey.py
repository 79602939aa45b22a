"""Survey designs, against duplicated subjects, R's survey package (4.5) and simulated truth."""

import runpy
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import jointmodels as jm

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "survey.py"))
DESIGN = jm.Survey(weights="weight", strata="stratum", cluster="psu")
LINEAR = jm.Model(jm.Longitudinal("y ~ x + z"), id="id", time="t")
JOINT = BENCHMARK["MODEL"]


def sampled():
    """Five strata of 2 to 6 clusters, numbered from 0 within each."""
    rng, n = np.random.default_rng(0), 1200
    cluster = rng.integers(20, size=n)
    stratum = np.repeat(np.arange(5), np.arange(2, 7))
    x, z, shared = rng.normal(size=n), rng.integers(2, size=n), rng.normal(0, 0.3, (2, 20))[:, cluster]
    death = (rng.exponential(size=n) * np.exp(2 - (0.5 + shared[0] / 2) * x + 0.4 * z + shared[1])) ** (1 / 1.3)
    end = rng.uniform(2, 8, n)
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "t": 0.0,
            "x": x,
            "z": z,
            "y": 1 + (0.5 + shared[0]) * x + shared[1] + rng.normal(size=n),
            "end": np.minimum(death, end),
            "dead": (death < end).astype(int),
            "weight": 100 * rng.lognormal(0.3 * z, 0.5),
            "stratum": stratum[cluster],
            "psu": cluster - np.searchsorted(stratum, stratum)[cluster],
        }
    )


def linear(table, design=DESIGN, method="ml", **options):
    return LINEAR.fit(table[["id", "t", "y"]], table.drop(columns=["t", "y"]), method, design=design, **options)


def hazard(table, baseline="spline", method="auto", design=DESIGN):
    model = jm.Model(jm.Event("Surv(end, dead) ~ x + z", baseline=baseline), id="id", time="t")
    return model.fit(None, table.drop(columns=["t", "y"]), method, design=design)


def assert_agrees(rows, estimates, sds, tolerance=1e-3):
    np.testing.assert_allclose((rows["estimate"] - estimates) / sds, 0, atol=tolerance)
    np.testing.assert_allclose(rows["sd"], sds, rtol=tolerance)


def assert_is_svyglm(fit, estimates, sds, df):
    rows = fit.summary().iloc[:3]
    assert_agrees(rows, estimates, sds)
    assert fit.diagnostics["design_df"] == df
    np.testing.assert_allclose(rows["upper"] - rows["estimate"], stats.t.ppf(0.975, df) * rows["sd"])


@pytest.mark.parametrize("left", ["Surv(end, dead)", "Surv(entry, end, dead)"])
def test_integer_weights_give_the_estimates_of_duplicated_subjects(left):
    visits, subjects = BENCHMARK["sample"](0, strata=4)
    subjects = subjects.assign(weight=subjects["id"] % 4, entry=subjects["end"] * (subjects["id"] % 3) / 4)
    copies = subjects.loc[subjects.index.repeat(subjects["weight"])].assign(copy=lambda table: range(len(table)))
    tables = [each.assign(id=each["copy"]) for each in (visits.merge(copies[["id", "copy"]]), copies)]
    event = jm.Event(f"{left} ~ x + value(y)", baseline="weibull")
    model = jm.Model(jm.Longitudinal("y ~ t + (1 | id)"), event, id="id", time="t")
    weighted, copied = model.fit(visits, subjects, "ml", design=jm.Survey("weight")), model.fit(*tables, "ml")
    found, expected = weighted.summary(), copied.summary()
    np.testing.assert_allclose((found["estimate"] - expected["estimate"]) / expected["sd"], 0, atol=0.005)
    mean_weight = subjects["weight"][subjects["weight"] > 0].mean()
    assert weighted.log_likelihood * mean_weight == pytest.approx(copied.log_likelihood, abs=0.01)


# In R, D <- svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE), with svyglm(y ~ x + z, D) and degf(D).
WEIGHTED = [0.9808322, 0.5251911, -0.008747219]


@pytest.mark.parametrize("method", ["auto", "ml"])
def test_a_hazard_agrees_with_svycoxph(method):
    """svycoxph(Surv(end, dead) ~ x + z, D), whose baseline is free where ours is a spline."""
    rows = hazard(sampled(), method=method).summary()
    assert_agrees(rows, [0.5411, -0.3303194], [0.06149642, 0.07315249], tolerance=0.05)


def test_an_exponential_hazard_agrees_with_svysurvreg():
    rows = hazard(sampled(), "exponential", "ml").summary()
    assert_agrees(rows, [-1.64052, 0.5112185, -0.3033347], [0.05267104, 0.05760801, 0.07246838])


@pytest.mark.parametrize(
    ("design", "estimates", "sds", "df"),
    [
        (DESIGN, WEIGHTED, [0.06347959, 0.07521122, 0.06561665], 15),
        (jm.Survey("weight"), WEIGHTED, [0.04389497, 0.036079, 0.06809305], 1199),
        (jm.Survey("weight", "stratum"), WEIGHTED, [0.04383052, 0.03584531, 0.06820772], 1195),
        (jm.Survey(cluster="psu"), [0.9877594, 0.5272329, -0.0001576872], [0.04323778, 0.07111042, 0.08724463], 5),
    ],
    ids=repr,
)
def test_a_linear_model_agrees_with_svyglm(design, estimates, sds, df):
    assert_is_svyglm(linear(sampled(), design), estimates, sds, df)


def with_lonely_clusters():
    return sampled().assign(psu=lambda table: table["psu"].where(table["stratum"] > 1, 0))


@pytest.mark.parametrize(
    ("rule", "sds"),
    [
        ("certainty", [0.05408841, 0.07350001, 0.06177753]),
        ("adjust", [0.06397167, 0.08850113, 0.06239403]),
        ("average", [0.06982783, 0.09488811, 0.07975445]),
    ],
)
def test_lonely_rules_are_those_of_r(rule, sds):
    """options(survey.lonely.psu = rule)"""
    design = jm.Survey("weight", "stratum", "psu", lonely=rule)
    assert_is_svyglm(linear(with_lonely_clusters(), design), WEIGHTED, sds, 12)


def test_a_lonely_cluster_is_an_error_that_offers_remedies():
    with pytest.raises(jm.DataError, match=r"stratum 0.* 1 .*only one cluster.*Merge.*certainty.*adjust.*average"):
        linear(with_lonely_clusters())
    with pytest.raises(jm.DataError, match="no degrees of freedom"):
        linear(sampled().assign(psu=1), jm.Survey("weight", "stratum", "psu", lonely="adjust"))


@pytest.mark.parametrize("how", ["no weight", "dropped"])
def test_subjects_who_are_left_out_make_a_domain(how):
    """subset(D, x > -0.5 & stratum > 0 & psu != 2), which empties a stratum and some clusters."""
    table = sampled()
    outside = ~table.eval("x > -0.5 & stratum > 0 & psu != 2")
    table.loc[outside, "weight" if how == "no weight" else "x"] = 0 if how == "no weight" else np.nan
    fit = linear(table, missing="drop")
    assert_is_svyglm(fit, [0.9184601, 0.5055743, 0.06126801], [0.09730168, 0.1271512, 0.1048407], 10)


@pytest.mark.parametrize("method", ["auto", "ml"])
def test_subjects_without_weight_change_no_estimate(method):
    """They add nothing to the information that priors and penalties weigh against. Copies keep the knots in place."""
    table, design = sampled().iloc[:150], jm.Survey("weight")
    padded = pd.concat([table, *[table.assign(weight=0)] * 19]).assign(id=range(3000))
    expected, found = (hazard(each, method=method, design=design).summary() for each in (table, padded))
    assert_agrees(found, expected["estimate"], expected["sd"], tolerance=0.01)


@pytest.mark.parametrize("method", ["auto", "ml"])
def test_labels_row_order_and_the_scale_of_weights_are_irrelevant(method):
    table = sampled()
    expected = hazard(table, method=method).summary()
    assert_frame_equal(
        hazard(table.sample(frac=1, random_state=0), method=method).summary(), expected, check_exact=True
    )
    relabelled = table.assign(psu=(table["stratum"] * 10 - table["psu"]).astype(str), stratum=-table["stratum"] / 2)
    for scale in (1e-200, 1e303):
        found = hazard(relabelled.assign(weight=table["weight"] * scale), method=method).summary()
        assert_agrees(found, expected["estimate"], expected["sd"], tolerance=1e-4)


def test_tests_are_t_and_adjusted_f():
    """regTermTest(svyglm(y ~ x + z, D), ~ x + z, df = Inf)$chisq"""
    fit = linear(sampled())
    joint, single = fit.contrast(("y", "x"), ("y", "z"), joint=True).iloc[0], fit.contrast(("y", "z")).iloc[0]
    assert joint["chi_square"] == pytest.approx(60.83697, rel=1e-3)
    assert joint["p_value"] == pytest.approx(stats.f.sf(joint["chi_square"] * 14 / 30, 2, 14))
    assert single["p_value"] == pytest.approx(2 * stats.t.sf(abs(single["estimate"]) / single["sd"], 15))


@pytest.mark.parametrize("method", ["auto", "ml"])
def test_fewer_clusters_than_parameters(method):
    fit = JOINT.fit(*BENCHMARK["sample"](0, strata=2, size=300), method, design=DESIGN)
    table = fit.summary()
    assert fit.converged and fit.diagnostics["design_df"] == 2 < len(table)
    assert (table["sd"] > 0).all() and np.isfinite(table["upper"]).all() and np.isfinite(fit.draws(10)).all(axis=None)
    with pytest.raises(jm.ModelError, match="2 degrees of freedom, too few to test 3"):
        fit.contrast(*table.index[:3], joint=True)
    assert fit.contrast(*table.index[:2], table.index[0], joint=True)["df"].item() == 2


def test_auto_never_samples_and_likelihood_criteria_say_why_not():
    visits, subjects = BENCHMARK["sample"](0, strata=2, size=20)
    with pytest.warns(jm.ConvergenceWarning, match="too far from normal"):
        assert not JOINT.fit(visits, subjects, "laplace").diagnostics["laplace_passed"]
    with pytest.warns(jm.ConvergenceWarning, match="A survey fit cannot be sampled"):
        fit = JOINT.fit(visits, subjects, design=DESIGN)
    assert fit.method == "laplace" and "design-based" in str(fit) and "4 clusters in 2 strata" in str(fit)
    sound = joint_fit()[0]
    for call in (
        lambda: JOINT.fit(visits, subjects, "mcmc", design=DESIGN),
        sound.criteria,
        lambda: jm.compare({"a": sound, "b": sound}),
    ):
        with pytest.raises(jm.ModelError, match="a weighted likelihood is not the probability of the data"):
            call()


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [
        ("weight", -1.0, "is negative"),
        ("weight", np.nan, "is missing"),
        ("weight", np.inf, "is infinite"),
        ("weight", "heavy", "must be a number.*heavy.*"),
        ("stratum", np.nan, "is missing"),
        ("psu", np.nan, "is missing"),
    ],
)
def test_bad_cells_are_named(column, value, problem):
    table = sampled().assign(id=lambda table: 5000 - table["id"])
    table[column] = table[column].astype(object if value == "heavy" else float).mask(table.index.isin([7, 30]), value)
    with pytest.raises(jm.DataError, match=rf"'{column}' {problem} for ids 4970.* 4993 \(.*rows? 7.* 30"):
        linear(table)


def test_bad_designs_are_refused():
    for error, message, call in [
        (jm.DataError, "'weight'", lambda: linear(sampled(), jm.Survey("wieght"))),
        (jm.DataError, "fewer than two subjects", lambda: linear(sampled().assign(weight=0))),
        (jm.ModelError, "'cluster'", lambda: jm.Survey(clusters="psu")),
        (jm.ModelError, "'adjust'", lambda: jm.Survey("weight", lonely="adjusted")),
        (jm.ModelError, "at least one", jm.Survey),
        (jm.ModelError, "jm.Survey", lambda: linear(sampled(), "weight")),
    ]:
        with pytest.raises(error, match=message):
            call()


@cache
def joint_fit():
    tables = BENCHMARK["sample"](1, strata=8, size=40)
    return JOINT.fit(*tables, design=DESIGN, threads=1), *tables


def test_checks_follow_the_design_into_tables_and_saved_fits(tmp_path):
    fit, visits, subjects = joint_fit()
    fit.save(tmp_path / "first.jm")
    jm.load(tmp_path / "first.jm").save(tmp_path / "again.jm")
    loaded = jm.load(tmp_path / "again.jm")
    assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    checks = {"proportional_hazards": {}, "predictive_check": {"replicates": 20}, "residuals": {"kind": "schoenfeld"}}
    for name, options in checks.items():
        expected = getattr(fit, name)(**options)
        for each in (fit, loaded):
            assert_frame_equal(getattr(each, name)(visits, subjects, **options), expected, rtol=1e-4, atol=1e-6)
        with pytest.raises(jm.DataError, match=r"design: .*'weight'"):
            getattr(loaded, name)(visits, subjects.drop(columns="weight"), **options)


def test_one_new_subject_needs_no_weight():
    fit, visits, subjects = joint_fit()
    one = subjects.iloc[:1].drop(columns=["weight", "stratum", "psu"])
    tables = visits[visits["id"].isin(one["id"])], one
    assert len(fit.random_effects(*tables)) == 1 and len(fit.residuals(*tables)) == len(tables[0]) + 1


def test_under_informative_sampling_only_weighted_intervals_cover():
    n = 30
    coverage = BENCHMARK["study"](n, methods=["auto"])["coverage"]
    assert coverage["weighted auto"].min() >= stats.binom.ppf(0.001, n, 0.95) / n
    assert coverage["unweighted ml"][[("y", "Intercept"), ("death", "x")]].max() < 0.3


def test_nothing_of_a_subject_without_weight_reaches_the_estimates():
    _, visits, subjects = joint_fit()
    first = subjects["id"].iloc[0]
    subjects = subjects.assign(**{DESIGN.weights: subjects[DESIGN.weights].where(subjects["id"] != first, 0)})
    tame, wild = (
        JOINT.fit(each, subjects, design=DESIGN, threads=1).summary()
        for each in (visits, visits.assign(y=visits["y"].where(visits["id"] != first, 9999)))
    )
    assert_frame_equal(tame, wild, check_exact=True)


@cache
def fit_where_weights_matter():
    """The covariate z is commoner among subjects of high weight."""
    visits, subjects = BENCHMARK["sample"](1, strata=8, size=40)
    subjects = subjects.assign(z=(subjects["weight"] > subjects["weight"].median()) ^ (subjects["id"] % 4 == 0))
    marker = jm.Longitudinal("y ~ t + z + (1 | id)")
    model = jm.Model(marker, jm.Event("Surv(end, dead) ~ x + z + value(y)"), id="id", time="t")
    return model.fit(visits, subjects, design=DESIGN, threads=1), visits, subjects


def drawn(figure):
    """The heights of all lines, which include the weighted means and trends."""
    return pd.DataFrame({"y": np.concatenate([line.get_ydata() for ax in figure.axes for line in ax.lines])})


AVERAGES = {
    "effect": lambda fit, visits=None, **options: fit.effect("x", times=[2], **options),
    "usual_exposure": lambda fit, **options: fit.usual_exposure(**options),
    "exposure_density": lambda fit, **options: fit.exposure_density(values=[0, 1], **options),
    "reliability": lambda fit, **options: fit.reliability(**options),
    "predictive_check": lambda fit, **options: fit.predictive_check(replicates=20, **options),
    "proportional_hazards": lambda fit, **options: fit.proportional_hazards(**options),
    "schoenfeld": lambda fit, **options: fit.residuals(kind="schoenfeld", **options),
    "plot.trajectories": lambda fit, **options: drawn(fit.plot.trajectories(**options)),
    "plot.residuals": lambda fit, **options: drawn(fit.plot.residuals(against="time", **options)),
}


def assert_close(first, second):
    assert_frame_equal(first, second, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", AVERAGES)
def test_a_survey_fit_stays_weighted_unless_told(name, tmp_path):
    fit, visits, subjects = fit_where_weights_matter()
    fit.save(tmp_path / "fit.jm")
    average = AVERAGES[name]
    on_tables = partial(average, jm.load(tmp_path / "fit.jm"), visits=visits)
    weighted, unweighted = average(fit), average(fit, design="unweighted")
    with pytest.raises(AssertionError):
        assert_close(weighted, unweighted)

    assert_close(on_tables(subjects=subjects), weighted)
    renamed = subjects.rename(columns={"weight": "w"})
    assert_close(on_tables(subjects=renamed, design=jm.Survey("w", "stratum", "psu")), weighted)
    assert_close(on_tables(subjects=renamed, design="unweighted"), unweighted)
    with pytest.raises(jm.DataError, match=r"lack its 'weight'.*design='unweighted'"):
        on_tables(subjects=renamed)
    with pytest.raises(jm.ModelError, match="or 'unweighted', not 'none'"):
        on_tables(subjects=subjects, design="none")
    with pytest.raises(jm.ModelError, match="for a table given as subjects="):
        average(fit, design=DESIGN)


def test_an_evaluation_follows_the_fits_design():
    fit, visits, subjects = joint_fit()
    evaluate = partial(fit.evaluate, visits, landmark=0.5, horizon=2)
    weighted = evaluate(subjects)
    assert_frame_equal(weighted, evaluate(subjects, design=DESIGN))
    unweighted = evaluate(subjects.drop(columns="weight"), design="unweighted")
    assert_close(unweighted["estimate"].to_frame(), evaluate(subjects.assign(weight=1))["estimate"].to_frame())
    assert not np.allclose(unweighted["estimate"], weighted["estimate"], atol=0.01)
    with pytest.raises(jm.DataError, match="lack its 'psu'"):
        evaluate(subjects.drop(columns="psu"))


def test_an_average_needs_only_weights_and_counts_them_as_copies():
    fit, visits, subjects = fit_where_weights_matter()
    pair = pd.DataFrame({"id": [1, 2], "x": 0, "z": [False, True], "weight": [3, 1]})
    copies = pd.DataFrame({"id": [1, 2, 3, 4], "x": 0, "z": [False, False, False, True]})
    effect = partial(fit.effect, "x", times=[2])
    assert_close(effect(subjects=pair), effect(subjects=copies, design="unweighted"))
    assert_close(effect(subjects=pair[:1]), effect(subjects=copies[:1], design="unweighted"))
    for part in (subjects[subjects["psu"] == subjects["psu"].iloc[0]], subjects[:1]):
        assert len(fit.usual_exposure(visits=visits[visits["id"].isin(part["id"])], subjects=part))


def test_tables_may_lack_the_covariates_of_subjects_without_weight():
    _, visits, subjects = joint_fit()
    is_outside = subjects.index < 10
    subjects = subjects.assign(weight=subjects["weight"].mask(is_outside, 0), x=subjects["x"].mask(is_outside))
    fit = JOINT.fit(visits, subjects, design=DESIGN, threads=1)
    assert_close(fit.usual_exposure(visits=visits, subjects=subjects), fit.usual_exposure())
    assert_close(fit.effect("x", times=[2], subjects=subjects), fit.effect("x", times=[2]))


def test_a_marginal_association_stays_weighted_unless_told():
    _, visits, subjects = fit_where_weights_matter()
    visits = visits.assign(v=visits["y"] + np.random.default_rng(0).normal(size=len(visits)))
    model = jm.Model(*(jm.Longitudinal(f"{name} ~ z + (1 | id)") for name in "yv"), id="id", time="t")
    fit = model.fit(visits, subjects, design=DESIGN, threads=1)
    association = partial(fit.marginal_association, "y", "v", at=0, times=[1], means=True)
    weighted, unweighted = association(), association(design="unweighted")
    assert not np.allclose(weighted["estimate"], unweighted["estimate"], atol=1e-3)
    assert_close(association(subjects=subjects[["z", "weight"]]), weighted)
    assert_close(association(subjects=subjects[["z"]], design="unweighted"), unweighted)
    with pytest.raises(jm.DataError, match="lack its 'weight'"):
        association(subjects=subjects[["z"]])
