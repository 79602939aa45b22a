"""Residuals against closed forms, R, and their distributions under a true model."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support.stated_models import STRUCTURES, flat, model, true_model

import jointmodels as jm
from jointmodels.analysis.checks.effects import posterior_effects


def assert_standard_normal(values):
    assert stats.kstest(values, "norm").pvalue > 1e-3
    assert abs(values.var() - 1) < 4 * (2 / len(values)) ** 0.5


@pytest.mark.parametrize(
    ("family", "options", "own"),
    [
        ("gaussian", {}, {"sigma": 1}),
        ("gaussian", {"limits": (0, 2)}, {"sigma": 1}),
        ("lognormal", {"limits": (1, None)}, {"sigma": 0.5}),
        ("student", {"limits": (None, 2)}, {"sigma": 1, "df": 3}),
        ("gamma", {"limits": (0.5, 9)}, {"shape": 2}),
        ("binomial", {}, {}),
        ("binomial", {"trials": 6, "link": "cloglog"}, {}),
        ("betabinomial", {"trials": 9}, {"precision": 3}),
        ("poisson", {}, {}),
        ("negbinomial", {}, {"size": 1.5}),
        ("zipoisson", {}, {"zero": 0.3}),
        ("zinegbinomial", {}, {"size": 2, "zero": 0.3}),
        ("ordinal", {"link": "probit"}, {"cut(a|b)": -0.5, "cut(b|c)": 1.0}),
    ],
)
def test_quantile_residuals_are_standard_normal_with_few_visits(family, options, own):
    truth = {"t": 0.3, "sd(Intercept)": 1.2} | own | ({} if family == "ordinal" else {"Intercept": 0.5})
    stated = model(jm.Longitudinal("y ~ t + (1 | id)", family, **options)).at(flat({"y": truth}), range(2), 3000)
    table = stated.residuals(*stated.simulate())
    assert_standard_normal(table.residual)
    # Residuals from shrunken means would be too narrow, and opposed within a subject.
    assert abs(np.corrcoef(table.residual[::2], table.residual[1::2])[0, 1]) < 4 / 3000**0.5


def test_scores_at_their_bounds_and_categories():
    rng, n = np.random.default_rng(0), 1500
    mean = expit(np.repeat(rng.normal(size=n), 2))
    score = np.round(40 * rng.beta(3 * mean, 3 * (1 - mean)), 1)
    visits = pd.DataFrame({"id": np.repeat(np.arange(n), 2), "t": np.tile([0, 1], n), "score": score})
    visits["kind"] = rng.choice(["u", "v", "w"], 2 * n, p=[0.6, 0.3, 0.1])
    outcomes = jm.Longitudinal("score ~ (1 | id)", "beta", bounds=(0, 40)), jm.Longitudinal("kind ~ 1", "categorical")
    fit = model(*outcomes).fit(visits, method="ml", threads=1)
    assert np.isin(score, [0, 40]).sum() > 50
    for _, rows in fit.residuals().groupby("outcome"):
        assert_standard_normal(rows.residual)
    response = fit.residuals(kind="response").query("outcome == 'kind'")
    shares = visits.kind.map(visits.kind.value_counts(normalize=True))
    np.testing.assert_allclose(response.residual, 1 - shares, atol=1e-4)
    assert list(response.observed) == list(visits.kind)
    checks = fit.predictive_check(replicates=100)
    assert {"lower limit", "upper limit", "u"} <= set(checks.label)
    assert checks.p_value[checks.statistic == "share"].min() > 0.05


def test_a_wrong_family_shows():
    counts = model(jm.Longitudinal("y ~ (1 | id)", "negbinomial"))
    visits, _ = counts.simulate(flat({"y": {"Intercept": 2, "sd(Intercept)": 0.5, "size": 2}}), range(5), 300)
    fit = model(jm.Longitudinal("y ~ (1 | id)", "poisson")).fit(visits, method="ml", threads=1)
    assert fit.residuals().residual.var() > 2


def test_draws_of_a_skewed_posterior_are_exact():
    n, sd = 8000, 3.0
    stated = model(jm.Longitudinal("y ~ (1 | id)", "poisson")).at(
        {("y", "Intercept"): 0.0, ("y", "sd(Intercept)"): sd}, [0], n
    )
    visits = pd.DataFrame({"id": np.arange(n + 1), "t": 0.0, "y": np.append(np.zeros(n), 1)})
    design = stated._design_for(visits, None)
    draws = posterior_effects(design, stated._findings, stated._workers, np.random.default_rng(0))
    grid = np.linspace(-20, 5, 5001)
    cdf = np.cumsum(stats.norm.pdf(grid, scale=sd) * np.exp(-np.exp(grid)))
    assert (
        stats.kstest(draws[:n, 0] * design.covariance.basis[0, 0], lambda b: np.interp(b, grid, cdf / cdf[-1]))[1]
        > 1e-3
    )


@pytest.mark.parametrize("structure", STRUCTURES)
def test_event_residuals_under_the_true_model(structure):
    stated, tables = true_model(structure)
    for _, rows in stated.residuals(**tables, kind="quantile").groupby("outcome"):
        assert_standard_normal(rows.residual)
    martingale, waits = (stated.residuals(**tables, kind=kind) for kind in ("martingale", "cox_snell"))
    scaled = stated.residuals(**tables, kind="schoenfeld")
    for name, truth in STRUCTURES[structure][1].items():
        own, own_waits = martingale[martingale.outcome == name], waits[waits.outcome == name]
        assert own.id.is_unique and stats.ttest_1samp(own.residual, 0).pvalue > 1e-3
        # One is the mean over the random effects of what the other draws.
        drawn = (own_waits.observed - own_waits.residual).groupby(own_waits.id).sum()
        assert stats.ttest_1samp(drawn.to_numpy() - own.residual, 0).pvalue > 1e-3
        for term in ("x", "value(y)"):
            values = scaled.residual[(scaled.outcome == name) & (scaled.term == term)]
            assert len(values) == own.observed.sum()
            assert abs(values.mean() - truth[term]) < 4 * values.sem()


def test_exponential_residuals_in_closed_form():
    rows = pd.DataFrame(
        {"id": list("aaabcc"), "a": [0, 1, 4, 2, 0, 2.0], "b": [1, 3, 6, 5, 2, 3.0], "r": [1, 0, 1, 0, 1, 0]}
    )
    fit = model(jm.Event("Surv(a, b, r) ~ 1", "exponential", kind="recurrent")).fit(None, rows, method="ml")
    rate, martingale, waits = 3 / 11, fit.residuals(), fit.residuals(kind="cox_snell")
    assert list(martingale.id) == list("abc") and list(martingale.time) == [6, 5, 3]
    np.testing.assert_allclose(martingale.residual, [2 - 5 * rate, -3 * rate, 1 - 3 * rate], atol=1e-4)
    assert list(waits.time) == [1, 6, 5, 2, 3] and list(waits.observed) == [1, 1, 0, 1, 0]
    np.testing.assert_allclose(waits.residual, rate * np.array([1, 4, 3, 2, 1]), atol=1e-4)


def test_martingale_residuals_of_a_frailty_and_an_interval():
    stated = model(jm.Event("Interval(left, right) ~ 1", "exponential")).at({("event", "Intercept"): 0.0}, [1], 9, 3)
    subjects = pd.DataFrame({"id": [1, 2], "left": [1.0, 2.0], "right": [2.5, np.nan]})
    within = 1 - 1.5 / np.expm1(1.5)  # the mean of a unit exponential below 1.5
    np.testing.assert_allclose(stated.residuals(None, subjects).residual, [1 - (1 + within), -2], atol=1e-8)
    frail = model(jm.Event("Surv(a, b, r) ~ (1 | id)", "exponential", kind="recurrent"))
    stated = frail.at({("event", "Intercept"): 0.0, ("event", "sd(Intercept)"): 1.0}, None, 9, 3)
    rows = pd.DataFrame({"id": 1, "a": [0, 1.0], "b": [1, 3.0], "r": [1, 0]})
    b = np.linspace(-9, 9, 2001)
    mean = np.average(np.exp(b), weights=np.exp(b - 3 * np.exp(b) - b * b / 2))
    np.testing.assert_allclose(stated.residuals(None, rows).residual, 1 - 3 * mean, atol=1e-4)


def test_scaled_schoenfeld_residuals_match_r():
    visits, subjects = jm.datasets.pbc()
    first = subjects.merge(visits.drop_duplicates("id")[["id", "bili"]])
    fit = model(jm.Event("Surv(years, status == 'dead') ~ age + log(bili)")).fit(None, first, method="ml")
    table = fit.residuals(kind="schoenfeld").pivot(index=["time", "id"], columns="term", values="residual")
    # cox.zph(coxph(Surv(years, dead) ~ age + log(bili), first))$y[c(1, 2, 70, 140), ]
    expected = [[0.129547, 2.283628], [0.168609, 1.920388], [0.091698, 1.754696], [0.145928, 0.333260]]
    np.testing.assert_allclose(table.iloc[[0, 1, 69, 139]], expected, rtol=0.003)


@pytest.fixture(scope="module")
def pbc():
    visits, subjects = (table.assign(id="p" + table.id.astype(str)) for table in jm.datasets.pbc())
    outcomes = (
        jm.Longitudinal("log(bili) ~ year + (1 | id)"),
        jm.Event("Surv(years, status == 'dead') ~ age + value(bili)", name="death"),
    )
    return jm.Model(*outcomes, id="id", time="year").fit(visits, subjects, method="ml", threads=1), visits, subjects


def test_tables_are_keyed_and_repeatable(pbc):
    fit, visits, subjects = pbc
    table = fit.residuals()
    assert list(table) == ["id", "outcome", "time", "kind", "observed", "residual"]
    assert dict(zip(table.outcome, table.kind, strict=True)) == {"bili": "quantile", "death": "martingale"}
    matched = table[table.outcome == "bili"].merge(visits, left_on=["id", "time"], right_on=["id", "year"])
    np.testing.assert_allclose(matched.observed, np.log(matched.bili))
    assert len(matched) == len(visits)
    assert abs(table.residual[table.outcome == "death"].sum()) < 0.01  # the intercept's score
    pd.testing.assert_frame_equal(table, fit.residuals(visits[::-1], subjects[::-1]), check_exact=True)
    assert not table.equals(fit.residuals(seed=1))
    fitted = fit.fitted()
    np.testing.assert_allclose(fit.residuals(kind="response").residual, fitted.observed - fitted.estimate)


def test_a_loaded_fit_takes_the_tables(pbc, tmp_path):
    fit, visits, subjects = pbc
    fit.save(tmp_path / "fit.jm")
    loaded = jm.load(tmp_path / "fit.jm")
    for method in ("residuals", "proportional_hazards", "predictive_check"):
        pd.testing.assert_frame_equal(getattr(loaded, method)(visits, subjects), getattr(fit, method)())
        with pytest.raises(jm.ModelError, match="pass the tables"):
            getattr(loaded, method)()
    survivor = visits[visits.id == "p2"], subjects[subjects.id == "p2"]
    assert loaded.residuals(*survivor, kind="schoenfeld").empty
    assert set(loaded.residuals(*survivor).id) == {"p2"}


def test_bad_arguments(pbc):
    fit, visits, _ = pbc
    for options, message in [
        ({"kind": "cox-snell"}, "Did you mean 'cox_snell'"),
        ({"knd": "response"}, "Did you mean 'kind'"),
        ({"seed": -1}, "seed must be"),
    ]:
        with pytest.raises(jm.ModelError, match=message):
            fit.residuals(**options)
    with pytest.raises(jm.ModelError, match="Did you mean kind='martingale'"):
        fit.residuals("martingale")
    alone = jm.Model(jm.Longitudinal("bili ~ year"), id="id", time="year").fit(visits, method="ml")
    with pytest.raises(jm.ModelError, match="no event"):
        alone.residuals(kind="martingale")
