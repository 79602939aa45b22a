"""Naive fits against fits to tables that are prepared by hand, and the table that compares them with a joint fit."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import jointmodels as jm
from jointmodels import DataError, Event, Longitudinal, ModelError

VISITS, SUBJECTS = jm.datasets.pbc()
DEAD = "Surv(years, status == 'dead')"
BILI = Longitudinal("log(bili) ~ year + (1 + year | id)")
AST = Longitudinal("ast ~ year + (1 | id)", family="gamma")
ML = {"method": "ml", "threads": 1}


def model_of(terms, *markers, left=DEAD, baseline="weibull", **options):
    event = Event(f"{left} ~ {terms}", baseline=baseline, name="death")
    return jm.Model(*markers, event, id="id", time="year", **options)


def assert_same(fit, expected):
    assert np.allclose(fit.summary()[["estimate", "sd"]], expected.summary()[["estimate", "sd"]], rtol=1e-4)
    assert fit.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-5)


def with_x(values, subjects=SUBJECTS):
    return subjects.assign(x=subjects["id"].map(values))


def carried_forward(visits, delay=0.0):
    """Start-stop rows with x, the log of the last bilirubin."""
    rows = visits[["id", "year", "bili"]].merge(SUBJECTS).assign(x=lambda t: np.log(t["bili"]))
    rows["start"] = rows["year"] + delay * (rows["year"] > 0)
    rows = rows[rows["start"] < rows["years"]].drop(columns="year")
    rows["stop"] = rows.groupby("id")["start"].shift(-1).fillna(rows["years"])
    return rows.assign(dead=(rows["status"] == "dead") & (rows["stop"] == rows["years"]))


@pytest.mark.parametrize("using", ["mean", "first"])
@pytest.mark.parametrize(
    ("marker", "term", "before", "after"),
    [
        (BILI, "value(bili)", np.log, np.positive),
        (AST, "value(ast)", np.positive, np.log),
        (AST, "mean(ast)", np.positive, np.positive),
        (AST, "baseline(ast)", np.positive, np.log),
        (AST, "intercept(ast, scale='response')", np.positive, np.positive),
        (
            Longitudinal("albumin ~ (1 | id)", family="beta", bounds=(1, 9)),
            "value(albumin)",
            np.positive,
            lambda x: logit((x - 1) / 8),
        ),
        (Longitudinal("albumin ~ (1 | id)", family="beta", bounds=(1, 9)), "mean(albumin)", np.positive, np.positive),
    ],
)
def test_a_summary_takes_the_scale_of_its_term(marker, term, before, after, using):
    fit = jm.naive(model_of(f"age + {term}", marker), VISITS, SUBJECTS, using, **ML)
    x = after(before(VISITS[marker.name]).groupby(VISITS["id"]).agg(using))
    assert_same(fit, model_of("age + x").fit(None, with_x(x), **ML))
    assert ("death", term) in fit.summary().index


def test_proportions_pool_their_trials():
    visits = VISITS.assign(n=VISITS["stage"] * 2 + 3, y=VISITS["stage"] + (VISITS["bili"] > 2))
    marker = Longitudinal("y ~ (1 | id)", family="binomial", trials="n")
    totals = visits.groupby("id")[["y", "n"]].sum()
    expected = model_of("x").fit(None, with_x(logit(totals["y"] / totals["n"])), **ML)
    assert_same(jm.naive(model_of("value(y)", marker), visits, SUBJECTS, **ML), expected)


def test_the_last_value_agrees_with_r():
    # d <- tmerge(tmerge(s, s, id, dead = event(years, status == "dead")), v, id, bili = tdc(year, bili))
    # glm(dead ~ age + log(bili) + offset(log(tstop - tstart)), poisson, d)
    fit = jm.naive(model_of("age + value(bili)", BILI, baseline="exponential"), VISITS, SUBJECTS, "last", **ML)
    expected = [[-7.697486, 0.499096], [0.0615135, 0.0076625], [1.457020, 0.093168]]
    assert np.allclose(fit.summary()[["estimate", "sd"]], expected, rtol=1e-3)


@pytest.mark.parametrize(("term", "delay"), [("value(bili)", 0.0), ("value(bili, lag=1)", 1.0)])
def test_the_last_value_never_looks_ahead(term, delay):
    """Some subjects lack their first visit, and everyone has an extreme value as follow-up ends."""
    late = VISITS["id"].isin(VISITS.loc[VISITS["year"] > 0, "id"]) & (VISITS["id"] % 3 == 0)
    visits = VISITS[~late | (VISITS["year"] > 0)]
    at_the_end = pd.DataFrame({"id": SUBJECTS["id"], "year": SUBJECTS["years"] * (1 - 1e-8), "bili": 1e4})
    fit = jm.naive(model_of(f"age + {term}", BILI), pd.concat([at_the_end, visits]), SUBJECTS, "last", **ML)
    assert_same(
        fit, model_of("age + x", left="Surv(start, stop, dead)").fit(None, carried_forward(visits, delay), **ML)
    )
    assert "time at risk before the first measurement is left out" in repr(fit)


def test_a_term_at_the_origin_is_not_carried_forward():
    visits = pd.concat([VISITS, VISITS[VISITS["year"] == 0].assign(year=-1.0, bili=1.0)])
    fit = jm.naive(model_of("baseline(bili)", BILI), visits, SUBJECTS, "last", **ML)
    assert_same(fit, model_of("x").fit(None, with_x(np.log(VISITS.groupby("id")["bili"].first())), **ML))


def test_the_last_value_in_transitions_is_as_in_a_plain_event():
    ends = SUBJECTS.assign(year=SUBJECTS["years"], state=np.where(SUBJECTS["status"] == "dead", "dead", "well"))
    states = pd.concat([ends.assign(year=0.0, state="well"), ends])[["id", "year", "state"]]
    model = model_of("age + value(bili)", BILI, left="Transition('well', 'dead')")
    expected = jm.naive(model_of("age + value(bili)", BILI), VISITS, SUBJECTS, "last", **ML)
    assert_same(jm.naive(model, VISITS, SUBJECTS, "last", states=states, **ML), expected)


def test_an_interval_takes_the_value_measured_as_it_opens():
    rows = carried_forward(VISITS)
    last = rows.groupby("id").last()
    ends = pd.DataFrame({"left": last["start"].where(last["dead"], last["stop"]), "right": last["stop"][last["dead"]]})
    model = model_of("value(bili)", BILI, left="Interval(left, right)", baseline="exponential")
    fit = jm.naive(model, VISITS[VISITS.index.isin(rows.index)], ends.reset_index(), "last", **ML)
    intercept, slope = fit.summary()["estimate"]
    hazard = np.exp(intercept + slope * rows["x"]) * (rows["stop"] - rows["start"])
    assert fit.log_likelihood == pytest.approx(np.where(rows["dead"], np.log(-np.expm1(-hazard)), -hazard).sum())


def test_recurrences_keep_their_frailty_and_clock():
    marker, rng = Longitudinal("y ~ (1 | id)"), np.random.default_rng(0)
    level, ids = rng.normal(size=80), np.repeat(np.arange(80), 5)
    gaps = pd.Series(rng.exponential(np.exp(rng.normal(0.5 * level, 0.7))[ids]))
    stop = gaps.groupby(ids).cumsum()
    rows = pd.DataFrame({"id": ids, "start": stop.groupby(ids).shift(fill_value=0.0), "stop": stop, "again": 1})
    visits = pd.DataFrame({"id": range(80), "year": 0.0, "y": level})

    def model(term, *markers):
        event = Event(f"Surv(start, stop, again) ~ {term} + (1 | id)", "weibull", kind="recurrent", clock="reset")
        return jm.Model(*markers, event, id="id", time="year", correlate=True)

    expected = model("x").fit(None, rows.assign(x=level[ids]), **ML)
    repeated = pd.concat([visits, visits.assign(year=0.5)])
    for using in ("mean", "last"):
        assert np.allclose(
            jm.naive(model("value(y)", marker), repeated, rows, using, **ML).summary()["estimate"],
            expected.summary()["estimate"],
            atol=2e-3,
        )


@pytest.mark.parametrize(
    "terms",
    [
        "drug * value(bili) + (age > 50)",
        "value(bili):drug + C(sex, ref='male')",
        "value(bili) * ns(year, 2) + strata(sex)",
        "poly(value(bili), 2) + `age now`",
        "baseline(bili, scale='response') + value(bili, lag=0.5):age",
    ],
)
def test_rows_and_units_are_those_of_the_joint_fit(terms, tmp_path):
    model = model_of(terms, Longitudinal("log(bili) ~ year + (1 | id)"))
    tables = VISITS, SUBJECTS.assign(**{"age now": SUBJECTS["age"]})
    joint, fit = model.fit(*tables, **ML), jm.naive(model, *tables, "last", **ML)
    assert set(fit.summary().loc["death"].index) == set(joint.summary().loc["death"].index)
    # Each fit has its own typical values.
    own, joints = (each.hazard_ratios()["per"].str.replace(r" at [-\d.]+", "", regex=True) for each in (fit, joint))
    assert own.to_dict() == joints.to_dict()
    fit.save(tmp_path / "naive.jm")
    pd.testing.assert_frame_equal(jm.load(tmp_path / "naive.jm").hazard_ratios(), fit.hazard_ratios())


def tied_visits():
    """Each subject's first two visits, as if made at one time."""
    visits = VISITS.assign(visit=VISITS.groupby("id").cumcount(), year=0.0)
    return visits[visits["visit"] < 2].sample(frac=1, random_state=0)


@pytest.mark.parametrize("using", ["first", "last"])
def test_ties_follow_order_and_never_position(using):
    model, visits = model_of("value(ast)", Longitudinal("ast ~ (1 | id)", family="gamma")), tied_visits()
    expected = model_of("x").fit(
        None, with_x(np.log(visits.sort_values("visit").groupby("id")["ast"].agg(using))), **ML
    )
    assert_same(jm.naive(model, visits, SUBJECTS, using, order="visit", **ML), expected)
    labels = pd.Categorical.from_codes(visits["visit"], ["screening", "follow-up"], ordered=True)
    tables = [visits[["id", "year"]], visits.assign(visit=labels)]
    assert_same(jm.naive(model, tables, SUBJECTS, using, order="visit", **ML), expected)
    with pytest.raises(DataError, match=f"which is {using}, for ids 1, 2, .*Pass order="):
        jm.naive(model, visits, SUBJECTS, using)
    for rank in (0, np.nan):
        unranked = visits.assign(visit=visits["visit"].mask(visits["id"] == 5, rank))
        with pytest.raises(DataError, match=r"for id 5\. order='visit' does not rank them"):
            jm.naive(model, unranked, SUBJECTS, using, order="visit")


def test_equal_values_at_one_time_need_no_order():
    model = model_of("value(bili)", BILI)
    twice = jm.naive(model, pd.concat([VISITS, VISITS]), SUBJECTS, "last", duplicates="keep", **ML)
    assert_same(twice, jm.naive(model, VISITS, SUBJECTS, "last", **ML))


@pytest.mark.parametrize("using", ["mean", "last"])
def test_the_unmeasured_are_refused_or_dropped(using):
    model, visits = model_of("age + value(bili)", BILI), VISITS[VISITS["id"] > 2]
    with pytest.raises(DataError, match=r"bili is never measured for ids 1, 2, .*missing='drop'"):
        jm.naive(model, visits, SUBJECTS, using)
    fit = jm.naive(model, visits, SUBJECTS, using, missing="drop", **ML)
    assert_same(fit, jm.naive(model, visits, SUBJECTS[SUBJECTS["id"] > 2], using, **ML))
    assert "310 subjects" in repr(fit) and "Dropped 2 subjects with no bili" in repr(fit)


def test_a_survey_design_passes_through():
    subjects, visits = SUBJECTS.assign(w=1 + SUBJECTS["id"] % 4, psu=SUBJECTS["id"] % 20), VISITS[VISITS["id"] > 2]
    options = {"design": jm.Survey("w", cluster="psu"), "missing": "drop", **ML}
    expected = model_of("x").fit(None, with_x(visits.groupby("id")["ast"].mean(), subjects), **options)
    fit = jm.naive(model_of("mean(ast)", AST), visits, subjects, **options)
    assert np.allclose(fit.summary().iloc[:, :5], expected.summary().iloc[:, :5], rtol=1e-4)


def test_priors_on_the_events_rows_carry_over():
    priors = {("death", "value(bili)"): jm.priors.Normal(0.2, 0.001), "covariance": jm.priors.Wishart()}
    fit = jm.naive(model_of("value(bili)", BILI, priors=priors), VISITS, SUBJECTS, method="laplace", threads=1)
    assert fit.summary().loc[("death", "value(bili)"), "estimate"] == pytest.approx(0.2, abs=0.002)


@pytest.mark.parametrize(
    ("terms", "options", "error", "message"),
    [
        ("slope(bili)", {}, ModelError, r"slope\(bili\) has no observed counterpart"),
        ("s(value(bili))", {}, ModelError, r"Use poly\(value\(bili\), 2\)"),
        ("value(stage)", {}, ModelError, "levels of stage are not numbers"),
        ("value(spiders)", {}, DataError, r"logit is infinite. Use mean\(spiders\)"),
        ("age", {}, ModelError, "needs an event that depends on a longitudinal outcome"),
        ("value(bili)", {"using": "means"}, ModelError, "Did you mean 'mean'"),
        ("value(bili)", {"ordr": "year"}, ModelError, "Did you mean 'order'"),
        ("value(bili)", {"order": "yaer"}, DataError, "Did you mean 'year'"),
        ("value(bili)", {"chains": 2}, ModelError, "for method='mcmc'"),
        ("value(bili)", {"method": "mcmc", "design": jm.Survey("age")}, ModelError, "cannot follow a survey design"),
    ],
)
def test_refusals(terms, options, error, message):
    others = [Longitudinal("stage ~ (1 | id)", family="ordinal"), Longitudinal("spiders ~ (1 | id)", family="binomial")]
    with pytest.raises(error, match=message):
        jm.naive(model_of(terms, BILI, *others), VISITS, SUBJECTS, **options)


@pytest.fixture(scope="module")
def fits():
    markers = Longitudinal("log2(bili) ~ (1 | id)"), Longitudinal("ast ~ (1 | id)", family="gamma")
    model = model_of("age + value(bili) * sex + mean(ast)", *markers, errors="independent")
    naive = {using: jm.naive(model, VISITS, SUBJECTS, using, **ML) for using in ("mean", "first")}
    return model.fit(VISITS, SUBJECTS, **ML), naive


def test_attenuation_puts_every_fit_in_the_same_units(fits):
    joint, naive = fits
    estimates, means = joint.summary()["estimate"], VISITS.assign(bili=np.log2(VISITS["bili"])).groupby("id").mean()
    bili, ast = (float(f"{x:.3g}") for x in (2 ** means["bili"].mean(), means["ast"].mean()))
    variance = estimates["ast", "sd(Intercept)"] ** 2
    sds = (
        estimates["bili", "sd(Intercept)"],
        np.exp(estimates["ast", "Intercept"] + variance / 2) * np.expm1(variance) ** 0.5,
    )
    for per, sizes, label in [
        ("term", (1, 1), "1 unit of log2(bili)"),
        ("natural", (np.log2(1 + 1 / bili), 1), f"1 unit of bili, from {bili:g} to {bili + 1:g}"),
        ("doubling", (1, ast), "a doubling of bili"),
        ("sd", sds, f"1 SD ({sds[0]:.3g}) of log2(bili)"),
        ({"bili": (1, 8), "ast": (100, 150)}, (3, 50), "bili from 1 to 8"),
    ]:
        table = jm.attenuation(joint, naive, per, level=0.9).loc["death"]
        steps = {"age": 1, "value(bili)": sizes[0], "value(bili):sex[male]": sizes[0], "mean(ast)": sizes[1]}
        for method, fit in {"joint": joint, **naive}.items():
            for term, step in steps.items():
                row, own = table.loc[term].loc[method], fit.summary(0.9).loc["death", term]
                assert row[["estimate", "sd"]].tolist() == pytest.approx((step * own[["estimate", "sd"]]).tolist())
                assert row["ratio_upper"] == pytest.approx(np.exp(step * own["upper"]))
                assert row["relative"] == pytest.approx(own["estimate"] / estimates["death", term])
        assert set(table.loc["value(bili):sex[male]", "per"]) == {f"{label} × sex: male against female"}


def test_attenuation_refuses_what_is_not_comparable(fits):
    joint, naive = fits
    other = jm.naive(model_of("age + value(ast)", AST), VISITS, SUBJECTS, **ML)
    for arguments, message in [
        ((joint, {"other": other}), "come from different models"),
        ((naive["mean"], {"fit": joint}), "the joint fit and then named naive fits"),
        ((joint, naive["mean"]), "the joint fit and then named naive fits"),
        ((joint, naive, "doubled"), "Did you mean 'doubling'"),
        ((joint, naive, {"bili": (0, 2)}), "not finite for bili from 0 to 2"),
        ((joint, naive, {"bili": 2}), "two rising values"),
    ]:
        with pytest.raises(ModelError, match=message):
            jm.attenuation(*arguments)


def test_predicting_from_a_naive_fit_says_which_column_it_needs():
    marker, event = (
        jm.Longitudinal("albumin ~ 1 + (1 | id)"),
        jm.Event("Surv(years, status == 'dead') ~ value(albumin)"),
    )
    tables = jm.datasets.pbc()
    fit = jm.naive(jm.Model(marker, event, id="id", time="year"), *tables, method="ml")
    with pytest.raises(jm.DataError, match=r"no column 'value\(albumin\)'.*To a naive fit"):
        fit.predict(*tables, 3, [5])
