"""Every registered baseline hazard, from fitting to the report, on each kind of clock."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.stats import kstest

import jointmodels as jm
from jointmodels.components.baselines import BASELINES
from jointmodels.components.baselines.base import Parametric

INTERCEPT, EFFECT, END = -1.5, 0.5, 4.0
STATED = {"weibull": {"shape": 1.4}, "exponential": {}, "gompertz": {"rate": 0.25}}
# h0(t), and its integral from zero.
CLOSED_FORMS = {
    "weibull": (lambda t, shape: shape * t ** (shape - 1), lambda t, shape: t**shape),
    "exponential": (lambda t: t**0, lambda t: t),
    "gompertz": (lambda t, rate: np.exp(rate * t), lambda t, rate: np.expm1(rate * t) / rate),
}
CLOCKS = {
    "forward": ("Surv(stop, dead) ~ x", {}),
    "strata": ("Surv(stop, dead) ~ x + strata(site)", {}),
    "reset": ("Surv(start, stop, dead) ~ x", {"kind": "recurrent", "clock": "reset"}),
    "timescale": ("Surv(stop, dead) ~ x", {"timescale": "age"}),
}
every_case = pytest.mark.parametrize(("name", "clock"), [(name, clock) for name in BASELINES for clock in CLOCKS])


def model_of(formula, name, **options):
    return jm.Model(jm.Event(formula, baseline=name, **options), id="id", time="year")


def true_hazard(name, time):
    """At x = 0. A baseline without parameters of its own is tried on a Gompertz hazard."""
    name = name if BASELINES[name].is_parametric else "gompertz"
    return np.exp(INTERCEPT) * CLOSED_FORMS[name][0](time, **STATED[name])


class Case(NamedTuple):
    fit: jm.Fit
    rows: pd.DataFrame  # with each row's span on the baseline's clock, from `begin` to `end`


def on_own_clock(rows, clock):
    begin = rows["age"] if clock == "timescale" else 0.0
    return rows.assign(begin=begin, end=begin + rows["stop"] - (rows["start"] if clock == "reset" else 0.0))


@cache
def case(name, clock):
    rng, n = np.random.default_rng(1), 1000
    subjects = pd.DataFrame(
        {"id": range(n), "x": rng.normal(size=n), "site": rng.choice(["a", "b"], n), "age": rng.uniform(0.2, 2, n)}
    )
    model = model_of(CLOCKS[clock][0], name, **CLOCKS[clock][1])
    values, hazards = {"x": EFFECT}, None
    if BASELINES[name].is_parametric:
        suffixes = ["[a]", "[b]"] if clock == "strata" else [""]
        values |= {term + suffix: value for term, value in STATED[name].items() for suffix in suffixes}
        values |= {"Intercept": INTERCEPT} | ({"strata(site)[b]": 0.0} if clock == "strata" else {})
    else:
        hazards = {"event": lambda time: true_hazard(name, time)}
    parameters = {("event", term): value for term, value in values.items()}
    _, rows = model.simulate(parameters, subjects=subjects, censoring=END, baselines=hazards, seed=2)
    return Case(model.fit(None, rows, method="ml"), on_own_clock(rows, clock))


def fitted_curves(name, fit, site):
    """The hazard at x = 0 and its integral, from a closed form or else by the midpoint rule on a fine grid."""
    estimates = fit.summary()["estimate"]["event"]
    if BASELINES[name].is_parametric:
        own = {term: estimates[f"{term}[{site}]" if site else term] for term in STATED[name]}
        level = np.exp(estimates["Intercept"] + (estimates["strata(site)[b]"] if site == "b" else 0.0))
        hazard, cumulative = CLOSED_FORMS[name]
        return lambda t: level * hazard(t, **own), lambda t: level * cumulative(t, **own)

    def hazard(times):
        table = fit.baseline_hazard(times)
        return (table[table["stratum"] == site] if site else table)["estimate"].to_numpy()

    step = 0.002
    edges = np.arange(0, 7, step)
    integral = np.append(0.0, np.cumsum(step * hazard(edges[:-1] + step / 2)))
    return hazard, lambda t: np.interp(t, edges, integral)


def hazards_of(name, clock, rows):
    """Each row's fitted hazard at its end, and its cumulative hazard."""
    fit, found = case(name, clock).fit, pd.DataFrame(index=rows.index, columns=["hazard", "cumulative"], dtype=float)
    for site, own in rows.groupby("site") if clock == "strata" else [(None, rows)]:
        hazard, cumulative = fitted_curves(name, fit, site)
        ratio = np.exp(fit.summary()["estimate"]["event", "x"] * own["x"])
        found.loc[own.index, "hazard"] = ratio * hazard(own["end"].to_numpy())
        found.loc[own.index, "cumulative"] = ratio * (cumulative(own["end"]) - cumulative(own["begin"]))
    return found


@every_case
def test_the_log_likelihood_is_the_direct_one(name, clock):
    fit, rows = case(name, clock)
    found = hazards_of(name, clock, rows)
    direct = np.log(found["hazard"][rows["dead"] == 1]).sum() - found["cumulative"].sum()
    assert fit.log_likelihood == pytest.approx(direct, abs=0.02)


@every_case
def test_a_fit_recovers_the_simulated_truth(name, clock):
    fit = case(name, clock).fit
    assert fit.converged
    effect = fit.summary().loc["event", "x"]
    assert abs(effect["estimate"] - EFFECT) < 3.5 * effect["sd"]
    table = fit.baseline_hazard([0.7, 1.7, 2.7], level=0.9995)
    assert true_hazard(name, table["time"]).between(table["lower"], table["upper"]).all()
    assert (table["upper"] < 4 * table["lower"]).all()


@every_case
def test_predictions_follow_the_fitted_hazard(name, clock):
    fit = case(name, clock).fit
    new = pd.DataFrame({"id": [1, 2], "x": [0.0, 0.5], "site": ["a", "b"], "age": [0.5, 1.0]})
    prediction = fit.predict(None, new, landmark=0, times=[1.5])
    found = hazards_of(name, clock, on_own_clock(new.assign(start=0.0, stop=1.5), clock))
    # A prediction averages over draws of the parameters, and so differs a little from one at the estimate.
    assert prediction.hazards["estimate"].to_numpy() == pytest.approx(found["hazard"], rel=0.03)
    expected = 1 - np.exp(-found["cumulative"])
    if clock == "reset":
        expected = [renewals(name, fit, x, 1.5) for x in new["x"]]
    assert prediction.events.query("outcome == 'event'")["estimate"].to_numpy() == pytest.approx(expected, rel=0.02)


def renewals(name, fit, x, time):
    """The expected count, as the sum over k of the chance that k waits have ended."""
    ratio = np.exp(fit.summary()["estimate"]["event", "x"] * x)
    ended = 1 - np.exp(-ratio * fitted_curves(name, fit, None)[1](np.linspace(0, time, 1501)))
    wait, count = np.diff(ended), 0.0
    for _ in range(10):
        count += ended[-1]
        ended = np.convolve(ended, wait)[: len(ended)]
    return count


@every_case
def test_residuals_are_events_less_the_cumulative_hazard(name, clock):
    fit, rows = case(name, clock)
    expected = (rows["dead"] - hazards_of(name, clock, rows)["cumulative"]).groupby(rows["id"]).sum()
    found = fit.residuals(kind="martingale").groupby("id")["residual"].sum()
    assert found.to_numpy() == pytest.approx(expected, abs=2e-3)


@every_case
def test_a_fit_simulates_from_its_own_hazard(name, clock):
    fit, rows = case(name, clock)
    subjects = rows.drop_duplicates("id")[["id", "x", "site", "age"]]
    first = on_own_clock(fit.simulate(subjects=subjects, censoring=END, seed=3)[1].drop_duplicates("id"), clock)
    reached = 1 - np.exp(-hazards_of(name, clock, first)["cumulative"])
    # Someone who is censored would have had the event at a uniform place in the rest of the distribution.
    rest = (1 - reached) * np.random.default_rng(4).random(len(first))
    assert kstest(reached + rest * (first["dead"] == 0), "uniform").pvalue > 0.001


@every_case
def test_a_saved_fit_has_the_same_hazard(name, clock, tmp_path):
    fit, rows = case(name, clock)
    fit.save(tmp_path / "fit.jm")
    loaded = jm.load(tmp_path / "fit.jm")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.baseline_hazard(), fit.baseline_hazard())
    pd.testing.assert_frame_equal(loaded.residuals(None, rows), fit.residuals())


@every_case
def test_the_report_names_the_baseline_and_its_priors(name, clock, tmp_path):
    model, form = model_of(CLOCKS[clock][0], name, **CLOCKS[clock][1]), BASELINES[name]
    model.fit(None, case(name, clock).rows.query("id < 200")).report(tmp_path / "report.html", plots=False)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert form.words.phrase.format(intervals="15 equal intervals") in page
    assert form.words.equation.format(intervals=15) in repr(model)
    if form.is_parametric:
        assert form.words.html.format("<var>u</var>" if clock == "reset" else "<var>t</var>") in page
    for parameter in form.parameters:
        assert f"{parameter.title}s" in page
        assert f"{parameter.title}s" in repr(model)


@pytest.mark.parametrize("name", BASELINES)
def test_the_unit_of_time_changes_no_posterior(name):
    rows, model = case(name, "forward").rows.head(60), model_of("Surv(stop, dead) ~ x", name)
    times = np.array([0.7, 1.7, 2.7])
    years = model.fit(None, rows).baseline_hazard(times)
    days = model.fit(None, rows.assign(stop=365 * rows["stop"])).baseline_hazard(365 * times)
    assert 365 * days["estimate"].to_numpy() == pytest.approx(years["estimate"], rel=1e-3)


@pytest.mark.parametrize("rate", [-0.5, 0.5])
def test_the_zero_of_time_changes_no_gompertz_posterior(rate):
    model = model_of("Surv(stop, dead) ~ 1", "gompertz", timescale="age")
    subjects = pd.DataFrame({"id": range(150), "age": np.linspace(0, 2, 150)})
    _, rows = model.simulate({("event", "Intercept"): -1, ("event", "rate"): rate}, subjects=subjects, censoring=END)
    near, far = (model.fit(None, rows.assign(age=rows["age"] + zero)) for zero in (0, 2000))
    columns = ["estimate", "sd"]
    found = far.summary().loc[("event", "rate"), columns].to_numpy(float)
    assert found == pytest.approx(near.summary().loc[("event", "rate"), columns].to_numpy(float), rel=1e-3)
    assert abs(found[0] - rate) < 3.5 * found[1]
    checks = [fit.predictive_check(replicates=50)["estimate"].to_numpy() for fit in (near, far)]
    assert checks[1] == pytest.approx(checks[0], rel=0.02)


def test_the_gompertz_prior_is_standardised_over_person_time():
    rows = case("gompertz", "timescale").rows.head(50)
    fit = model_of("Surv(stop, dead) ~ x", "gompertz", timescale="age").fit(None, rows)
    total, first, second = (
        sum(quad(np.power, row.begin, row.end, args=(power,))[0] for row in rows.itertuples()) for power in range(3)
    )
    sd = np.sqrt(second / total - (first / total) ** 2)
    assert fit.priors().loc["event", "rate"].item() == f"default: normal(0, {2.5 / sd:.3g})"


@pytest.mark.parametrize(("name", "function"), [("weibull", "log(year)"), ("gompertz", "year")])
def test_a_function_of_time_that_the_baseline_spans_is_not_fitted_twice(name, function):
    rows, model = case(name, "forward").rows, model_of(f"Surv(stop, dead) ~ x + x:{function}", name)
    fit, moved = (model.fit(None, rows.assign(x=rows["x"] + shift), method="ml") for shift in (0, 10))
    assert fit.converged
    assert moved.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-3)
    assert fit.summary()["sd"].max() < 1


@pytest.mark.parametrize(
    ("option", "takers"),
    [({"knots": [1, 2]}, {"spline", "rw1", "rw2"}), ({"intervals": 5}, {"rw1", "rw2"})],
)
def test_other_baselines_refuse_knots_and_intervals(option, takers):
    for name in BASELINES.keys() - takers:
        with pytest.raises(jm.ModelError, match=f"is for the .*rw1 and rw2 baselines, not {name}"):
            jm.Event("Surv(stop, dead) ~ x", baseline=name, **option)


def test_a_baseline_with_a_missing_piece_cannot_be_made():
    class Unfinished(Parametric):
        parameters = ()

    with pytest.raises(TypeError, match=r"columns.*derived.*quadrature.*scaling.*spanned.*words"):
        Unfinished()
