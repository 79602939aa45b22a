"""The test of proportional hazards against R and in simulation, and predictive checks of true and wrong models."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.stated_models import HAZARD, MARKER, OF_MARKER, STRUCTURES, event, flat, model, true_model

import jointmodels as jm


def ml(*outcomes, tables, **options):
    return model(*outcomes).fit(*tables, method="ml", threads=1, **options)


def cox(formula, subjects, **options):
    return ml(jm.Event(formula), tables=(None, subjects), **options)


@pytest.fixture(scope="module")
def first():
    """PBC with each subject's first measurements."""
    visits, subjects = jm.datasets.pbc()
    table = subjects.merge(visits.drop_duplicates("id")[["id", "bili", "albumin"]])
    band = pd.cut(table.albumin, [0, 3.3, 3.7, 9], labels=list("abc"))
    return table.assign(dead=table.status == "dead", whole=np.ceil(table.years), band=band)


# cox.zph(coxph(Surv(years, dead) ~ age + log(bili) + band, first), transform)
@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ("km", [0.090504, 0.645612, 2.313473, 2.845309]),
        ("rank", [0.005635, 0.930824, 2.403978, 3.157948]),
        ("identity", [0.027824, 0.977499, 2.628926, 3.351965]),
        ("log", [1.081862, 1.059286, 1.980756, 3.714456]),
    ],
)
def test_transforms_match_r(first, transform, expected):
    table = cox("Surv(years, dead) ~ age + log(bili) + band", first).proportional_hazards(transform=transform)
    assert list(table.loc["event"].df.items()) == [("age", 1), ("log(bili)", 1), ("band", 2), ("overall", 4)]
    np.testing.assert_allclose(table.chi_square, expected, atol=1e-4)
    np.testing.assert_allclose(table.p_value, stats.chi2.sf(expected, table.df), atol=1e-4)


def test_ties_offsets_strata_and_start_stop_rows_match_r(first):
    # cox.zph(coxph(Surv(whole, dead) ~ age + log(bili) + offset(-albumin) + strata(sex), first))
    tied = cox("Surv(whole, dead) ~ age + log(bili) + offset(-albumin) + strata(sex)", first)
    np.testing.assert_allclose(tied.proportional_hazards().chi_square, [0.246925, 0.645001, 0.821159], atol=1e-4)
    visits, subjects = jm.datasets.pbc()
    rows = visits[["id", "year", "bili"]].merge(subjects)
    rows["stop"] = rows.groupby("id").year.shift(-1).fillna(rows.years)
    rows["dead"] = (rows.status == "dead") & (rows.stop == rows.years)
    # cox.zph(coxph(Surv(year, stop, dead) ~ age + log(bili) + strata(sex), rows))
    split = cox("Surv(year, stop, dead) ~ age + log(bili) + strata(sex)", rows)
    np.testing.assert_allclose(split.proportional_hazards().chi_square, [1.731130, 2.149208, 3.035600], atol=1e-4)


def test_a_survey_design_matches_r(first):
    table = first.assign(w=1 + first.id % 3, h=first.id % 4, c=first.id % 40, pair=first.id % 2)
    fit = cox("Surv(years, dead) ~ age + sex", table, design=jm.Survey("w", "h", "c"))
    # With u the weighted Cox model's score residual for age × (1 - KM), less its regression on the other scores:
    # total <- svytotal(~u, svydesign(~c, strata = ~h, weights = ~w)); coef(total)^2 / vcov(total), on F(1, 36)
    np.testing.assert_allclose(fit.proportional_hazards().loc["event", "age"], [0.449316, 1, 0.506937], atol=1e-4)
    np.testing.assert_allclose(fit.proportional_hazards(None, table), fit.proportional_hazards())
    two_clusters = cox("Surv(years, dead) ~ age + sex", table, design=jm.Survey("w", cluster="pair"))
    assert list(two_clusters.proportional_hazards().p_value.isna()) == [False, False, True]


def drifting(seed, n=200, **drifts):
    truth = flat(OF_MARKER | {"death": HAZARD | {"x:t": 0.0, "value(y):t": 0.0} | drifts})
    people = pd.DataFrame({"id": np.arange(n), "x": np.random.default_rng(seed).normal(size=n)})
    return model(MARKER, event("Surv(T, d)", more=" + x:t + value(y):t")).simulate(truth, range(5), people, 5, seed)


def test_level_with_a_latent_term():
    tables = [ml(MARKER, event("Surv(T, d)"), tables=drifting(seed)).proportional_hazards() for seed in range(40)]
    for _, rows in pd.concat(tables).groupby("term"):
        assert stats.kstest(rows.p_value, "uniform").pvalue > 1e-3
        assert stats.binomtest(int((rows.p_value < 0.05).sum()), len(rows), 0.05).pvalue > 1e-3


@pytest.mark.parametrize(("term", "other"), [("x", "value(y)"), ("value(y)", "x")])
def test_a_violation_is_found_in_its_own_term(term, other):
    tables = drifting(0, 800, **{term: 1.0, f"{term}:t": -0.25})
    fit = ml(MARKER, event("Surv(T, d)"), tables=tables)
    table = fit.proportional_hazards(transform="identity").loc["death"]
    assert table.p_value[term] < 1e-4 and table.p_value["overall"] < 1e-3 and table.p_value[other] > 0.01
    scaled = fit.residuals(kind="schoenfeld").query("term == @term")
    assert stats.linregress(scaled.time, scaled.residual, alternative="less").pvalue < 0.01
    # A score test and a likelihood ratio test of one term agree to first order.
    freed = ml(MARKER, event("Surv(T, d)", more=f" + {term}:t"), tables=tables)
    assert table.chi_square[term] == pytest.approx(2 * (freed.log_likelihood - fit.log_likelihood), rel=0.2)
    assert freed.proportional_hazards(transform="km").p_value["death", "overall"] > 0.01


def test_units_origins_and_methods_do_not_matter():
    visits, subjects = drifting(1, 400, **{"x:t": -0.2})
    outcomes = MARKER, event("Surv(T, d)")
    expected = ml(*outcomes, tables=(visits, subjects)).proportional_hazards().chi_square
    moved = visits.assign(t=visits.t * 365, y=100 * visits.y + 5000), subjects.assign(T=subjects["T"] * 365)
    moved[1]["x"] += 2000
    np.testing.assert_allclose(ml(*outcomes, tables=moved).proportional_hazards().chi_square, expected, 0.01, 0.02)
    bayesian = model(*outcomes).fit(visits, subjects, method="laplace", threads=1)
    np.testing.assert_allclose(bayesian.proportional_hazards().chi_square, expected, 0.05, 0.2)


def test_curved_and_several_column_terms():
    tables = drifting(2, 400)
    for right, expected in {
        "x + s(value(y))": {"x": 1, "s(value(y))": 1, "overall": 2},
        "poly(value(y), 2) + ns(x, 2)": {"ns(x, 2)": 2, "poly(value(y), 2)": 2, "overall": 4},
        "x + ranef(y)": {"x": 1, "ranef(y)": 2, "overall": 3},
    }.items():
        fit = ml(MARKER, jm.Event(f"Surv(T, d) ~ {right}", "rw1"), tables=tables)
        table = fit.proportional_hazards().loc["event"]
        assert dict(table.df) == expected
        # The truth is value(y), in which the random slope's effect grows with time.
        assert (table.p_value.min() < 1e-3) == ("ranef" in right)
        assert fit.residuals(kind="schoenfeld").term.nunique() == expected["overall"]


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_true_model_passes(structure):
    stated, tables = true_model(structure)
    assert stated.proportional_hazards(**tables).p_value.min() > 1e-3
    table = stated.predictive_check(**tables, replicates=50)
    assert set(table.outcome) == {"y", *STRUCTURES[structure][1]}
    # With the SD of 50 replicates, these are t statistics.
    assert ((table.observed - table.estimate).abs() / table.sd).max() < 1.02 * stats.t.isf(1e-4, 49)


def test_ignoring_dropout_fails():
    stated, tables = true_model("delayed entry")
    alone = model(MARKER).at(flat(OF_MARKER), range(5), 10).predictive_check(tables["visits"])
    joint = stated.predictive_check(**tables, outcomes="y")
    last_alone, last_joint = (table[table.statistic == "mean_by_time"].iloc[-1] for table in (alone, joint))
    assert last_alone.observed == last_joint.observed == pytest.approx(tables["visits"].query("t == 4").y.mean())
    assert last_alone.observed < last_alone.estimate - 5 * last_alone.sd
    assert abs(last_joint.observed - last_joint.estimate) < 3 * last_joint.sd


@pytest.mark.parametrize(("shape", "clock"), [(0.3, "forward"), (2.5, "forward"), (1.0, "reset")])
def test_replicated_counts_in_closed_form(shape, clock):
    recurrences = jm.Event("Surv(a, b, r) ~ 1", "weibull", kind="recurrent", clock=clock)
    stated = model(recurrences).at({("event", "Intercept"): -1.0, ("event", "shape"): shape}, None, 500, 2)
    table = stated.predictive_check(*stated.simulate())
    assert set(table.statistic) == {"mean_count"}
    assert ((table.estimate - table["at"] ** shape / np.e).abs() < 4 * table.sd / 200**0.5).all()


def test_replicated_incidence_follows_a_moving_term():
    truth = {
        ("y", "Intercept"): 0,
        ("y", "t"): 1,
        ("y", "sigma"): 1,
        ("event", "Intercept"): -3,
        ("event", "value(y)"): 1,
    }
    outcomes = jm.Longitudinal("y ~ t + (1 | id)"), jm.Event("Surv(T, d) ~ value(y)", "exponential")
    stated = model(*outcomes).at(truth | {("y", "sd(Intercept)"): 1e-3}, range(3), 500, 4)
    table = stated.predictive_check(*stated.simulate(), outcomes="event")
    assert ((table.estimate + np.expm1(-np.exp(-3) * np.expm1(table["at"]))).abs() < 4 * table.sd / 200**0.5).all()


def failed(fit, **options):
    table = fit.predictive_check(**options)
    return set(table.statistic[table.p_value < 0.011])


def test_wrong_markers_fail():
    zeros = jm.Longitudinal("y ~ (1 | id)", "zipoisson")
    tables = model(zeros).simulate(flat({"y": {"Intercept": 2, "sd(Intercept)": 0.3, "zero": 0.2}}), range(4), 300)
    plain = ml(jm.Longitudinal("y ~ (1 | id)", "poisson"), tables=tables)
    assert {"share", "within_sd"} <= failed(plain) & failed(plain, effects="own")
    assert not failed(ml(zeros, tables=tables))
    curved = jm.Longitudinal("y ~ t + I(t^2) + (1 + t | id)")
    tables = model(curved).simulate(flat({"y": OF_MARKER["y"] | {"I(t^2)": 0.3}}), range(5), 300)
    assert "mean_by_time" in failed(ml(MARKER, tables=tables))


def test_independent_errors_fail_where_they_are_correlated():
    outcomes = [jm.Longitudinal(f"{name} ~ (1 | id)", "gamma") for name in "ab"]
    truth = flat({name: {"Intercept": 1, "sd(Intercept)": 0.4, "shape": 4} for name in "ab"})
    tables = model(*outcomes).simulate(truth | {("correlation", "a:error, b:error"): 0.6}, range(3), 300)
    fit = ml(*outcomes, tables=tables)
    assert not failed(fit)
    assert fit.residuals().pivot(index=["id", "time"], columns="outcome", values="residual").corr().a.b > 0.5
    assert "within_correlation" in failed(model(*outcomes, errors="independent").fit(*tables, method="ml", threads=1))


def test_a_wrong_baseline_fails():
    hazard = jm.Event("Surv(T, d) ~ 1", "weibull")
    tables = model(hazard).simulate({("event", "Intercept"): -2, ("event", "shape"): 2}, None, 400, 4)
    assert failed(ml(jm.Event("Surv(T, d) ~ 1", "exponential"), tables=tables))
    assert not failed(ml(hazard, tables=tables))


def test_left_sides_and_changing_covariates_are_replicated(first):
    by_age = cox("Surv(age, age + years, dead) ~ sex", first)
    assert not failed(by_age)
    rng, n = np.random.default_rng(0), 600
    plan = pd.DataFrame({"id": np.repeat(np.arange(n), 2), "t": np.tile([0.0, 2.0], n), "state": "well"})
    plan["dose"] = rng.choice(["high", "low"], 2 * n)
    moves = [
        jm.Event(f"Transition('{source}', '{target}') ~ dose", "exponential", target)
        for source, target in [("well", "ill"), ("ill", "dead")]
    ]
    truth = flat({"ill": {"Intercept": -0.5, "dose[low]": -2}, "dead": {"Intercept": -2, "dose[low]": 1}})
    _, subjects, states = model(*moves).simulate(truth, None, plan, 5)
    assert not failed(ml(*moves, tables=(None, subjects), states=states))


def test_observed_statistics_are_weighted_estimates(first):
    table = first.assign(w=1 + first.id % 3)
    causes = [jm.Event(f"Surv(years, status == '{name}') ~ age", "weibull", name) for name in ("dead", "transplant")]
    checks = ml(*causes, tables=(None, table), design=jm.Survey("w")).predictive_check(replicates=20)
    survival, incidence = 1.0, pd.Series({0.0: 0.0})
    for time, rows in table[table.status != "alive"].groupby("years"):
        at_risk = table.w[table.years >= time].sum()
        incidence[time] = incidence.iloc[-1] + survival * rows.w[rows.status == "transplant"].sum() / at_risk
        survival *= 1 - rows.w.sum() / at_risk
    rows = checks[checks.outcome == "transplant"]
    np.testing.assert_allclose(rows.observed, incidence.asof(rows["at"].to_numpy()))


def test_bad_arguments(first):
    fit = cox("Surv(years, dead) ~ age", first)
    for call, message in [
        (lambda: fit.proportional_hazards(transform="KM"), "Did you mean 'km'"),
        (lambda: fit.proportional_hazards("log"), "Did you mean transform='log'"),
        (lambda: cox("Surv(years, dead) ~ 1", first).proportional_hazards(), "no hazard ratio"),
        (lambda: ml(MARKER, tables=drifting(0)[:1]).proportional_hazards(), "no event"),
        (lambda: fit.predictive_check(outcomes="evnt"), "Did you mean 'event'"),
        (lambda: fit.predictive_check(outcomes=[]), "at least one"),
        (lambda: fit.predictive_check(replicates=5), "20 or more"),
        (lambda: fit.predictive_check(replicates=10**9), "at most"),
        (lambda: fit.predictive_check(effects="old"), "effects"),
        (lambda: fit.predictive_check(level=95), "level"),
        (lambda: fit.predictive_check(replicate=50), "Did you mean 'replicates'"),
    ]:
        with pytest.raises(jm.ModelError, match=message):
            call()
    with pytest.raises(jm.DataError, match="two or more different times"):
        fit.proportional_hazards(None, first.assign(years=first.years.where(~first.dead, 1.0)))
