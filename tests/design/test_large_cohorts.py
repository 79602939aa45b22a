"""Warm starts, and the shortcuts that large cohorts take, here with their thresholds made small."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from internals import (
    Problem,
    count_evaluations,
    make_sampling_seem_slow,
    shrink_batches,
    shrink_pilot,
    shrink_probe,
    use_dense_baselines,
)
from pandas.testing import assert_frame_equal
from scipy import stats

import jointmodels as jm

MARKER = "y ~ t + x + (1 | id)"
STATES = "well", "ill", "dead"


@cache
def cohort(n=300):
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=(2, n))
    death, limit = rng.weibull(1.3, n) * np.exp(1.5 - 0.3 * x - 0.5 * level), rng.uniform(2, 6, n)
    end, dead = np.minimum(death, limit), death < limit
    subjects = pd.DataFrame(
        {"id": np.arange(n), "x": x, "end": end, "dead": dead, "cause": dead * rng.choice([1, 2], n)}
    )
    subjects["site"], subjects["weight"] = rng.choice(list("abc"), n), rng.integers(4, size=n)
    subjects["entry"] = end * rng.choice([0, 0.2, 0.5], n)
    subjects["left"], subjects["right"] = np.where(dead, 0.7 * end, end), np.where(dead, 1.2 * end, np.nan)
    id = np.repeat(np.arange(n), rng.poisson(4, n))
    visits = pd.DataFrame({"id": id, "t": end[id] * rng.uniform(0, 0.7, len(id)), "dose": rng.normal(size=len(id))})
    error = rng.normal(0, 0.5, len(id))
    visits["y"] = 0.2 * visits["t"] + level[id] + error
    visits["g"] = np.where(rng.random(len(id)) < 0.2, np.nan, rng.gamma(4, np.exp(0.4 * error)))
    visits["grade"] = np.digitize(level[id] + rng.logistic(size=len(id)), [-1, 1])
    return visits, subjects


def joint(*outcomes, marker=MARKER):
    outcomes = [jm.Event(each) if isinstance(each, str) else each for each in outcomes]
    return jm.Model(jm.Longitudinal(marker), *outcomes, id="id", time="t")


def structure(name, baseline="spline"):
    """A model, and the keywords of a `Problem`."""
    visits, subjects = cohort()
    options, marker, others, left, terms = {}, MARKER, [], "Surv(end, dead)", "x + value(y)"
    first = subjects.assign(start=0.0, end=subjects["end"] / 2, dead=False, again=subjects["x"] > 0, state="well")
    second = subjects.assign(start=first["end"], again=subjects["dead"], site=np.roll(subjects["site"], 1))
    match name:
        case "competing":
            left = "Surv(end, cause == 1)"
            others = [jm.Event("Surv(end, cause == 2) ~ ranef(y)", baseline="weibull", name="other")]
        case "delayed entry":
            left = "Surv(entry, end, dead)"
        case "intervals":
            left = "Interval(left, right, entry=entry)"
        case "strata":
            terms += " + strata(site)"
        case "changing strata":
            left, terms, subjects = "Surv(start, end, dead)", f"{terms} + strata(site)", pd.concat([first, second])
        case "recurrent":
            left, subjects = "Surv(start, end, dead)", pd.concat([first, second])
            formula = "Surv(start, end, again) ~ x + (1 | id)"
            others = [jm.Event(formula, baseline=baseline, kind="recurrent", clock="reset", name="again")]
        case "states":
            middle = first.assign(t=first["end"], state=np.where(first["again"], "ill", "well"))
            last = subjects.assign(t=subjects["end"], state=np.where(subjects["dead"], "dead", middle["state"]))
            rows = [first.assign(t=0.0), middle[first["again"]], last]
            options, left = {"states": pd.concat(rows)[["id", "t", "state"]]}, "Transition('well', 'ill')"
            others = [jm.Event(f"Transition('{s}', 'dead') ~ value(y)", name=f"from_{s}") for s in ("well", "ill")]
        case "copula and weights":
            others = [jm.Longitudinal("g ~ t + (1 | id)", family="gamma")]
            options = {"survey": jm.Survey("weight", cluster="site")}
        case "histories":
            marker, terms = "y ~ t + dose + (1 | id)", "value(y) + area(y) + x:t"
            subjects = subjects[subjects["id"].isin(visits["id"])]
        case "curves and levels":
            others = [jm.Longitudinal("grade ~ t + (1 | id)", family="ordinal")]
            terms = "s(value(y)) + value(grade) * site"
    model = joint(jm.Event(f"{left} ~ {terms}", baseline=baseline), *others, marker=marker)
    return model, {"visits": visits, "subjects": subjects} | options


EVENTS = ["competing", "delayed entry", "intervals", "strata", "changing strata", "recurrent", "states"]


def assert_same_likelihood(problem, other, tolerance=1e-7):
    theta = other.theta
    for found, expected in zip(
        (*problem.by_subject(theta), *problem.log_likelihood(theta)),
        (*other.by_subject(theta), *other.log_likelihood(theta)),
        strict=True,
    ):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def assert_same_estimates(fit, other, tolerance=0.02):
    found, expected = fit.summary(), other.summary()
    np.testing.assert_allclose((found["estimate"] - expected["estimate"]) / expected["sd"], 0, atol=tolerance)
    np.testing.assert_allclose(found["sd"], expected["sd"], rtol=tolerance)


@pytest.mark.parametrize("name", [*EVENTS, "copula and weights", "histories", "curves and levels"])
def test_batches_give_the_likelihood_of_the_whole(name, monkeypatch):
    model, tables = structure(name)
    whole, kept = Problem(model, **tables, level=3), shrink_batches(monkeypatch, 70)
    assert_same_likelihood(Problem(model, **tables, level=3), whole)
    assert kept == [True]


@pytest.mark.parametrize(
    ("formula", "can_join"),
    [
        ("Surv(end, dead) ~ value(y) + rare + rarer", True),
        ("Surv(end, dead) ~ value(y) * label", True),
        ("Surv(end * rare / 2, end, dead) ~ value(y)", False),
        ("Interval(end, upper) ~ value(y)", False),
    ],
)
def test_batches_that_differ_are_joined_or_packed_as_one(formula, can_join, monkeypatch):
    visits, subjects = cohort()
    rare, rarer = (subjects["id"].isin(ids).astype(int) for ids in ([0, 5, 10], [0, 5]))
    upper = (subjects["end"] + rare).where(subjects["dead"] | rare)
    subjects = subjects.assign(rare=rare, rarer=rarer, label=np.array(list("uvw"))[rare + rarer], upper=upper)
    model = jm.Model(jm.Longitudinal(MARKER), jm.Event(formula), id="id", time="t", origin=0)
    whole, kept = Problem(model, visits, subjects), shrink_batches(monkeypatch, 70)
    assert_same_likelihood(Problem(model, visits, subjects), whole)
    assert kept == [can_join]


def test_a_batch_may_lack_a_marker_or_a_transition(monkeypatch):
    _, tables = structure("states")
    events = [jm.Event(f"Transition('{a}', '{b}') ~ value(y)", name=a + b) for a, b in combinations(STATES, 2)]
    model = joint(*events, jm.Longitudinal("g ~ t + (1 | id)", family="gamma"))
    visits, states = tables["visits"], tables["states"]
    tables["visits"] = visits.assign(
        g=visits["g"].where(visits["id"] % 5 > 0), y=visits["y"].where(visits["id"] % 5 < 4)
    )
    tables["states"] = states.assign(
        state=states["state"].mask((states["id"] % 5 == 2) & (states["state"] == "ill"), "well")
    )
    whole = Problem(model, **tables, level=3)
    shrink_batches(monkeypatch, 70)
    assert_same_likelihood(Problem(model, **tables, level=3), whole)


@pytest.mark.parametrize("baseline", ["spline", "rw1", "rw2"])
@pytest.mark.parametrize("name", EVENTS)
def test_a_band_is_the_dense_columns(name, baseline, monkeypatch):
    model, tables = structure(name, baseline)
    banded = Problem(model, **tables, level=2)
    use_dense_baselines(monkeypatch)
    assert_same_likelihood(banded, Problem(model, **tables, level=2))


@pytest.mark.parametrize("baseline", ["spline", "rw1"])
def test_a_band_with_events_on_its_knots(baseline, monkeypatch):
    visits, subjects = cohort()
    subjects = subjects.assign(end=np.ceil(subjects["end"] * 2.5) / 2.5)
    model = joint(jm.Event("Surv(end, dead) ~ value(y)", baseline=baseline))
    banded = Problem(model, visits, subjects)
    use_dense_baselines(monkeypatch)
    assert_same_likelihood(banded, Problem(model, visits, subjects))


@pytest.mark.parametrize("method", ["laplace", "ml"])
def test_batches_and_a_pilot_give_the_same_bits_on_any_threads(method, monkeypatch):
    model = structure("copula and weights")[0]
    plain, kept = model.fit(*cohort(), method, threads=1), shrink_batches(monkeypatch, 40)
    shrink_pilot(monkeypatch, 60)
    one, three = (model.fit(*cohort(), method, threads=threads) for threads in (1, 3))
    assert kept and all(kept)
    assert_same_estimates(one, plain)
    for table in ("summary", "random_effects"):
        assert_frame_equal(getattr(one, table)(), getattr(three, table)(), check_exact=True)
    found, expected = one.random_effects(), plain.random_effects()
    np.testing.assert_allclose(found["estimate"], expected["estimate"], atol=0.01)


@pytest.mark.parametrize("method", ["laplace", "ml"])
@pytest.mark.parametrize("case", ["rare event", "rare level", "rare stratum", "rare marker", "rare weights"])
def test_a_pilot_changes_no_estimate(case, method, monkeypatch):
    visits, subjects = cohort(2000)
    is_rare, options, others = subjects["id"] % 100 == 3, {}, []
    subjects = subjects.assign(site=subjects["site"].mask(is_rare, "z"))
    terms = {"rare level": "site * x", "rare stratum": "strata(site)"}.get(case, "x")
    if case == "rare event":
        subjects["dead"] &= subjects["id"] % 50 == 3
    elif case == "rare marker":
        visits = visits.assign(g=visits["g"].where(visits["id"] % 100 == 3))
        others = [jm.Longitudinal("g ~ t", family="gamma")]
    elif case == "rare weights":
        subjects["weight"], options = 1.0 * (subjects["id"] % 25 == 3), {"design": jm.Survey("weight")}
    model = joint(f"Surv(end, dead) ~ {terms} + value(y)", *others)
    plain = model.fit(visits, subjects, method, threads=1, **options)
    shrink_pilot(monkeypatch, 30)
    assert_same_estimates(model.fit(visits, subjects, method, threads=1, **options), plain)


def test_a_laplace_test_that_stops_early_gives_the_same_posterior(monkeypatch):
    model = joint(jm.Event("Surv(end, dead) ~ x + value(y)", baseline="weibull"))
    full = model.fit(*cohort(2000), threads=1)
    shrink_probe(monkeypatch)
    early = model.fit(*cohort(2000), threads=1)
    assert early.method == full.method == "laplace"
    assert early.diagnostics["laplace_roughness"] != full.diagnostics["laplace_roughness"]
    assert_same_estimates(early, full, tolerance=0.06)  # three times the Monte Carlo error that it aims for


def test_a_long_smooth_shift_is_followed_without_sampling():
    """With p coefficients, the posterior of sigma lies p / sqrt(2n) SDs above its mode: its square is RSS / χ²."""
    n, p, rng = 4000, 120, np.random.default_rng(0)
    x, y = rng.normal(size=(n, p - 1)), rng.normal(size=n)
    table = pd.DataFrame(x).add_prefix("x").assign(id=range(n), t=0, y=y)
    fit = joint(marker=f"y ~ {' + '.join(table.columns[: p - 1])}").fit(table, threads=1)
    squares = np.linalg.lstsq(np.column_stack([np.ones(n), x]), y)[1][0]
    row, exact = fit.summary().loc["y", "sigma"], np.sqrt(squares / stats.chi2.isf([0.025, 0.5, 0.975], n - p - 1))
    assert fit.method == "laplace"
    np.testing.assert_allclose(row[["lower", "median", "upper"]].astype(float), exact, atol=0.1 * row["sd"])


@pytest.mark.parametrize("method", ["laplace", "ml"])
@pytest.mark.parametrize("earlier", ["same", "fewer subjects", "other terms", "other meanings", "unrelated", "loaded"])
def test_a_warm_start_changes_no_estimate(earlier, method, tmp_path):
    (visits, subjects), model = cohort(), joint("Surv(end, dead) ~ x + value(y)")
    start = cold = model.fit(visits, subjects, method, threads=1)
    match earlier:
        case "fewer subjects":
            start = model.fit(visits.query("id < 60"), subjects.query("id < 60"), "laplace")
        case "other terms":
            start = joint("Surv(end, dead) ~ site + slope(y)", marker="y ~ t + (1 + t | id)").fit(*cohort(), "laplace")
        case "other meanings":
            swapped = visits.assign(y=-100 * visits["t"] + 1e-3 * visits["y"])
            start = model.fit(swapped, subjects.assign(x=subjects["end"] + 0.3 * subjects["x"]), "laplace")
        case "unrelated":
            start = jm.Model(jm.Longitudinal("dose ~ 1"), id="id", time="t").fit(visits, method="ml")
        case "loaded":
            cold.save(tmp_path / "fit.jm")
            start = jm.load(tmp_path / "fit.jm")
    assert_same_estimates(model.fit(visits, subjects, method, threads=1, start=start), cold)


def test_a_warm_start_saves_work(monkeypatch):
    model, counts = joint("Surv(end, dead) ~ x + value(y)"), count_evaluations(monkeypatch)
    cold = model.fit(*cohort(), "ml", threads=1)
    n_cold = len(counts)
    model.fit(*cohort(), "ml", threads=1, start=cold)
    assert len(counts) - n_cold < n_cold


def test_a_start_must_be_a_fit():
    with pytest.raises(jm.ModelError, match="start must be an earlier fit, not dict"):
        joint().fit(cohort()[0], start={("y", "t"): 0.2})


def test_a_singular_covariance_is_reported_instead_of_sampled_at_length(monkeypatch):
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(300), 4)
    shared = rng.normal(size=300)[ids]
    visits = pd.DataFrame({"id": ids, "t": np.arange(1200) % 4} | {y: rng.normal(shared, 0.3) for y in "ab"})
    markers = [jm.Longitudinal(f"{y} ~ t + (1 | id)") for y in "ab"]
    model = jm.Model(*markers, id="id", time="t", errors="independent")
    assert model.fit(visits).method == "mcmc"
    make_sampling_seem_slow(monkeypatch)
    with pytest.warns(jm.ConvergenceWarning, match="nearly singular"):
        fit = model.fit(visits)
    assert (fit.method, fit.converged, fit.diagnostics["singular"]) == ("laplace", False, True)
