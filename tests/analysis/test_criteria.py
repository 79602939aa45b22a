"""Criteria, comparisons, contrasts and draws, against brute force, real refits and ArviZ."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import jointmodels as jm
from jointmodels.analysis.pareto import leave_out
from jointmodels.priors import Gamma, HalfT, Normal

pytestmark = pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing:FutureWarning")

N, TIMES = 24, np.arange(4.0)
PRIORS = {
    ("y", "Intercept"): Normal(0, 5),
    ("y", "time"): Normal(0, 2),
    ("y", "sigma"): Gamma(2, 1),
    ("y", "sd(Intercept)"): HalfT(4, 2),
    ("event", "Intercept"): Normal(-2, 2),
    ("event", "ranef(y)[Intercept]"): Normal(0, 0.5),
}
MODEL = jm.Model(
    jm.Longitudinal("y ~ time + (1 | id)"),
    jm.Event("Surv(stop, event) ~ ranef(y)", baseline="exponential"),
    id="id",
    time="time",
    priors=PRIORS,
)
PBC = jm.datasets.pbc()
DEAD, AGE = "Surv(years, status == 'dead')", ("death", "age")


def cohort():
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 1, N)
    times = rng.exponential(6 * np.exp(-0.5 * effects))
    subjects = pd.DataFrame({"id": 100 + np.arange(N), "stop": np.minimum(times, 5), "event": times < 5})
    who, time = np.nonzero(times[:, None] > TIMES)
    y = rng.normal(1 + 0.5 * time + effects[who], 0.7)
    return pd.DataFrame({"id": 100 + who, "time": time, "y": y}), subjects


VISITS, SUBJECTS = cohort()
GRID = np.linspace(-7, 7, 281)


def conditional(subject, parameters, effects):
    """One subject's log densities (measurements and then follow-up, draws, effects)."""
    intercept, slope, sigma, _, log_rate, association = parameters[list(PRIORS)].to_numpy().T[..., None]
    visits, (stop, event) = VISITS[VISITS["id"] == subject], SUBJECTS.set_index("id").loc[subject]
    rows = [stats.norm.logpdf(y, intercept + slope * time + effects, sigma) for _, time, y in visits.to_numpy()]
    log_hazard = log_rate + association * effects
    return np.array([*rows, event * log_hazard - stop * np.exp(log_hazard)])


def log_masses(subject, draws):
    """The subject's data and their random effect, jointly (draws, grid)."""
    prior = stats.norm.logpdf(GRID, 0, draws[[("y", "sd(Intercept)")]].to_numpy()) + np.log(GRID[1] - GRID[0])
    return conditional(subject, draws, GRID).sum(axis=0) + prior


def pbc_model(event="drug + age + value(bili)", marker="log(bili)", family="gaussian", baseline="weibull"):
    return jm.Model(
        jm.Longitudinal(f"{marker} ~ year + (1 + year | id)", family=family),
        jm.Event(f"{DEAD} ~ {event}", baseline=baseline, name="death"),
        id="id",
        time="year",
    )


@pytest.fixture(scope="module")
def sampled():
    """So short that the criteria use every draw, and brute force on the same draws has no Monte Carlo error."""
    return MODEL.fit(VISITS, SUBJECTS, method="mcmc", draws=250)


@pytest.fixture(scope="module")
def laplace():
    return pbc_model().fit(*PBC, method="laplace")


@pytest.fixture(scope="module")
def ml():
    return pbc_model().fit(*PBC, method="ml")


def test_conditional_criteria_by_brute_force(sampled):
    draws, found = sampled.draws(1000), sampled.criteria("observation")
    centre = draws.mean().to_frame().T
    centre["y", "sigma"] = stats.gmean(draws["y", "sigma"])
    for subject in SUBJECTS["id"]:
        weights = softmax(log_masses(subject, draws), axis=1) / len(draws)
        densities = conditional(subject, draws, GRID)
        mean, square, likelihood = (np.tensordot(x, weights) for x in (densities, densities**2, np.exp(densities)))
        p_dic = 2 * (conditional(subject, centre, (weights @ GRID).sum()).ravel() - mean)
        p_waic = square - mean**2
        expected = np.column_stack([p_dic - 2 * mean, p_dic, 2 * (p_waic - np.log(likelihood)), p_waic])
        rows = found[found["id"] == subject]
        assert list(rows["outcome"]) == ["y"] * (len(mean) - 1) + ["event"]
        np.testing.assert_allclose(rows[["dic", "p_dic", "waic", "p_waic"]], expected, atol=0.01)


def test_tables_add_up(sampled):
    columns, table = ["dic", "p_dic", "waic", "p_waic"], sampled.criteria()
    observations, subjects = sampled.criteria("observation"), sampled.criteria("subject")
    assert list(table.index) == ["overall", "y", "event"] and len(observations) == len(VISITS) + N
    np.testing.assert_allclose(table.loc["overall", columns], observations[columns].sum())
    np.testing.assert_allclose(table.loc["y", columns], observations.query("outcome == 'y'")[columns].sum())
    np.testing.assert_allclose(subjects[columns], observations.groupby("id")[columns].sum())
    assert table.loc["overall", "loo"] == pytest.approx(subjects["loo"].sum())
    with pytest.raises(jm.ModelError, match="Did you mean 'subject'"):
        sampled.criteria("subjects")


def test_loo_against_refits(sampled):
    found, draws, z = sampled.criteria("subject").set_index("id"), sampled.draws(1000), []
    for subject in SUBJECTS["id"]:
        others = (table[table["id"] != subject] for table in (VISITS, SUBJECTS))
        refit = MODEL.fit(*others, method="mcmc", draws=500, seed=subject)
        held_out, kept = (logsumexp(log_masses(subject, each), axis=1) for each in (refit.draws(2000), draws))
        error = np.hypot(
            stats.variation(np.exp(held_out)) / np.sqrt(refit.diagnostics["ess_tail"]),
            stats.variation(np.exp(-kept)) / np.sqrt(sampled.diagnostics["ess_tail"]),
        )
        z.append((-found.loc[subject, "loo"] / 2 - logsumexp(held_out) + np.log(2000)) / error)
    assert np.abs(z).max() < 4 and abs(np.mean(z)) < 4 / np.sqrt(N)


def test_aic_and_bic(ml):
    # The log-likelihood is from direct quadrature.
    found, deviance, df = ml.criteria().loc["overall"], 2 * 1892.27, len(ml.summary())
    assert found["df"] == df == 11
    np.testing.assert_allclose(found[["aic", "bic"]], [deviance + 2 * df, deviance + np.log(312) * df], atol=0.2)
    with pytest.raises(jm.ModelError, match="not by observation"):
        ml.criteria("observation")


def test_a_penalised_baseline_counts_its_effective_parameters():
    fit = pbc_model(baseline="spline").fit(*PBC, method="ml")
    # A level and a trend are free; the other 8 coefficients are shrunk.
    assert 2 < fit.criteria().loc["overall", "df"] - len(fit.summary()) < 6


@pytest.mark.parametrize(("method", "names"), [("laplace", ["loo", "waic", "dic"]), ("ml", ["aic", "bic"])])
def test_compare(request, method, names):
    linked = request.getfixturevalue(method)
    separate = pbc_model("drug + age").fit(*(table[::-1] for table in PBC), method=method)
    table = jm.compare({"separate": separate, "linked": linked})
    assert list(table.index) == ["linked", "separate"]
    differences = separate.criteria("subject")[names] - linked.criteria("subject")[names]
    for name in names:
        assert table.loc["linked", name] == linked.criteria().loc["overall", name]
        np.testing.assert_allclose(table[f"{name}_difference"], [0, differences[name].sum()])
        np.testing.assert_allclose(table[f"{name}_se"], [0, 312 * stats.sem(differences[name])])
    assert table.loc["separate", f"{names[0]}_difference"] > 4 * table.loc["separate", f"{names[0]}_se"]
    if method == "laplace":
        first, second = (fit.criteria().loc["overall"] for fit in (linked, separate))
        assert table.loc["separate", "log_evidence_difference"] == second["log_evidence"] - first["log_evidence"] < 0
        assert table.loc["separate", "log_evidence_se"] == np.hypot(
            first["log_evidence_error"], second["log_evidence_error"]
        )


def test_lognormal_differs_from_logs_by_the_jacobian(laplace):
    lognormal = pbc_model(marker="bili", family="lognormal").fit(*PBC, method="laplace")
    differences, jacobian = (lognormal.criteria() - laplace.criteria()).loc["overall"], np.log(PBC[0]["bili"]).sum()
    expected = [2 * jacobian] * 3 + [-jacobian]
    np.testing.assert_allclose(differences[["dic", "waic", "loo", "log_evidence"]], expected, atol=0.01)
    with pytest.raises(jm.DataError, match="response scales"):
        jm.compare({"logs": laplace, "lognormal": lognormal})


def test_compare_refuses_different_data(laplace, ml):
    visits, subjects = PBC
    others = {
        "subjects differ": (visits[visits["id"] != 1], subjects[subjects["id"] != 1]),
        "rows of log(bili)": (visits.drop(index=1), subjects),
        "different data": (visits, subjects.assign(years=subjects["years"] + 0.01)),
    }
    for message, tables in others.items():
        with pytest.raises(jm.DataError, match=re.escape(message)):
            jm.compare({"a": laplace, "b": pbc_model().fit(*tables, method="laplace")})
    alone = jm.Model(jm.Longitudinal("log(bili) ~ year + (1 | id)"), id="id", time="year").fit(visits)
    with pytest.raises(jm.DataError, match="numbers of outcomes"):
        jm.compare({"a": laplace, "b": alone})
    for fits in ({"a": laplace, "b": ml}, {"a": laplace}, [laplace, laplace]):
        with pytest.raises(jm.ModelError):
            jm.compare(fits)


def test_contrast_of_a_posterior(sampled):
    draws = sampled.draws(1000)
    values = draws["y", "Intercept"] + 3 * draws["y", "time"]
    found = sampled.contrast({"at 3": {("y", "Intercept"): 1, ("y", "time"): 3}}, level=0.8).loc["at 3"]
    expected = [values.mean(), values.std(ddof=0), *values.quantile([0.1, 0.5, 0.9])]
    np.testing.assert_allclose(found[["estimate", "sd", "lower", "median", "upper"]], expected)


def test_contrasts_match_least_squares():
    visits = PBC[0].merge(PBC[1][["id", "age"]], on="id", suffixes=("_visit", ""))
    fit = jm.Model(jm.Longitudinal("albumin ~ year + age"), id="id", time="year").fit(*PBC, method="ml")
    x, year, age = np.column_stack([np.ones(len(visits)), visits[["year", "age"]]]), *fit.summary().index[1:3]
    beta, squares = np.linalg.lstsq(x, visits["albumin"])[:2]
    covariance, weights = squares / len(x) * np.linalg.inv(x.T @ x), np.array([0, 1, -5])
    estimate, sd = weights @ beta, np.sqrt(weights @ covariance @ weights)
    found = fit.contrast({year: 1, age: -5}).loc["(albumin, year) - 5 (albumin, age)"]
    expected = [estimate, sd, estimate + stats.norm.ppf(0.975) * sd, 2 * stats.norm.sf(abs(estimate / sd))]
    np.testing.assert_allclose(found[["estimate", "sd", "upper", "p_value"]], expected, rtol=1e-3)
    joint = fit.contrast(year, age, {year: 1, age: -5}, joint=True).iloc[0]  # the third adds nothing
    assert joint["df"] == 2
    assert joint["chi_square"] == pytest.approx(beta[1:] @ np.linalg.solve(covariance[1:, 1:], beta[1:]), rel=1e-4)
    assert joint["p_value"] == pytest.approx(stats.chi2.sf(joint["chi_square"], 2), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ([("death", "agee")], "Did you mean 'age'"),
        ([("deth", "age")], "Did you mean 'death'"),
        (["age"], "maps parameters to weights"),
        ([{AGE: np.nan}], "maps parameters to weights"),
        ([{AGE: 0}], "not zero"),
        ([], "none was given"),
    ],
)
def test_bad_contrasts(ml, contrasts, message):
    with pytest.raises(jm.ModelError, match=message):
        ml.contrast(*contrasts)


@pytest.mark.parametrize("method", ["laplace", "ml"])
def test_draws_follow_the_summary(request, method):
    fit, n = request.getfixturevalue(method), 4000
    draws, summary = fit.draws(n), fit.summary()
    assert draws.shape == (n, len(summary)) and draws.columns.equals(summary.index)
    assert ((draws.median() - summary["median"]).abs() < 4 * np.sqrt(np.pi / 2 / n) * summary["sd"]).all()
    np.testing.assert_allclose(draws.std(), summary["sd"], rtol=4 / np.sqrt(2 * n))
    assert draws.equals(fit.draws(n)) and not draws.equals(fit.draws(n, seed=1))


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 2.5}, {"seed": -1}, {"seed": "a"}])
def test_bad_draws(ml, options):
    with pytest.raises(jm.ModelError, match="whole number"):
        ml.draws(**options)


def test_a_sampled_fit_uses_all_its_draws_before_repeating(sampled):
    np.testing.assert_allclose(sampled.draws(2000).mean(), sampled.summary()["estimate"])


def test_variances_and_covariances():
    fit = pbc_model().fit(*PBC, method="mcmc", draws=250)
    found, draws, pair = fit.summary(variances=True), fit.draws(1000), "bili:Intercept, bili:year"
    expected = {
        ("bili", "sigma^2"): draws["bili", "sigma"] ** 2,
        ("bili", "var(year)"): draws["bili", "sd(year)"] ** 2,
        ("covariance", pair): draws["correlation", pair] * draws["bili", "sd(Intercept)"] * draws["bili", "sd(year)"],
        AGE: draws[AGE],
    }
    for key, values in expected.items():
        np.testing.assert_allclose(list(found.loc[key, ["estimate", "median"]]), [values.mean(), values.median()])


def test_modes_of_a_skewed_posterior(ml):
    """With the mean known, a gamma prior on the precision makes the variance inverse gamma."""
    y = np.array([-1.2, 0.4, 2.0, -0.3, 0.9, -1.7, 0.1, 1.1])
    priors = {("y", "Intercept"): Normal(0, 1e-3), ("y", "sigma"): Gamma(2, 1, on="precision")}
    model = jm.Model(jm.Longitudinal("y ~ 1"), id="id", time="time", priors=priors)
    fit = model.fit(pd.DataFrame({"id": range(8), "time": 0.0, "y": y}), method="mcmc", draws=10_000)
    found, shape, scale = fit.summary(modes=True, variances=True).loc["y", "sigma^2"], 6, 1 + y @ y / 2
    assert found["estimate"] == pytest.approx(scale / (shape - 1), abs=4 * found["sd"] / np.sqrt(5000))
    assert found["mode"] == pytest.approx(scale / (shape + 1), abs=0.1 * found["sd"])
    assert ml.summary(modes=True)["mode"].to_numpy() == pytest.approx(ml.summary()["estimate"])


def for_arviz(tree):
    """ArviZ before version 1 has a container of its own."""
    az = pytest.importorskip("arviz")
    return az, az.from_datatree(tree) if az.__version__.startswith("0.") else tree


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_agrees_with_the_fit(sampled):
    az, data = for_arviz(sampled.to_datatree(log_likelihood=True))
    table, ours = az.summary(data, round_to="none"), sampled.summary().join(sampled.diagnostics["parameters"])
    assert list(table.index) == [f"{outcome}[{term}]" for outcome, term in ours.index]
    np.testing.assert_allclose(
        table[["mean", "r_hat", "ess_bulk", "mcse_mean"]].astype(float),
        ours[["estimate", "r_hat", "ess_bulk", "mcse"]],
        rtol=0.01,
    )
    assert int(data["sample_stats"]["diverging"].sum()) == sampled.diagnostics["divergences"]
    loo, ours = az.loo(data, pointwise=True, reff=1.0), sampled.criteria("subject")
    np.testing.assert_allclose(-2 * (loo.elpd_i if hasattr(loo, "elpd_i") else loo.loo_i), ours["loo"], atol=0.01)
    np.testing.assert_allclose(loo.pareto_k, ours["pareto_k"], atol=0.05)


def test_exported_log_likelihood_by_brute_force(sampled):
    tree = sampled.to_datatree(log_likelihood=True)
    draws = pd.DataFrame({(o, t): tree["posterior"][o].sel({f"{o}_term": t}).values.ravel() for o, t in PRIORS})
    for subject in SUBJECTS["id"]:
        found = tree["log_likelihood"]["subject"].sel(id=subject).values.ravel()
        np.testing.assert_allclose(found, logsumexp(log_masses(subject, draws), axis=1), atol=1e-3)


def test_arviz_reads_a_laplace_fit(laplace, ml):
    az, data = for_arviz(laplace.to_datatree())
    table, ours = az.summary(data, round_to="none"), laplace.summary()
    assert (np.abs(table["mean"].to_numpy(float) - ours["estimate"]) < 4 * ours["sd"] / np.sqrt(4000)).all()
    with pytest.raises(jm.ModelError, match="no posterior"):
        ml.to_datatree()


def test_leaving_out_has_the_closed_form_for_a_normal_log_likelihood():
    sd = np.array([0.01, 0.2, 0.5])
    scores = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    deviance, effective, shape = leave_out(np.outer(sd, scores) - 50).T
    np.testing.assert_allclose(deviance, 100 + sd**2, atol=0.002)
    np.testing.assert_allclose(effective, sd**2, rtol=0.01)
    assert (shape < 0.5).all()


def test_leaving_out_flags_the_subjects_whose_tails_cannot_be_fitted():
    noise = np.random.default_rng(0).normal(size=400)
    no_data, repeated, extreme = leave_out(np.array([0 * noise, noise[:10].repeat(40) - 1e6, 2000 * noise]))
    np.testing.assert_allclose(no_data, 0, atol=1e-9)
    assert np.isfinite(repeated[:2]).all() and repeated[2] > 0.7
    # One draw has all the weight.
    assert extreme[0] == pytest.approx(-2 * (2000 * noise.min() + np.log(400)))
    assert extreme[2] == np.inf
    assert leave_out(noise[None, :20])[0, 2] == np.inf  # the fewest draws that a fit may have
    assert leave_out(np.empty((0, 400))).shape == (0, 3)


def test_a_large_cohort_takes_few_draws_to_the_same_criteria(monkeypatch):
    model = jm.Model(jm.Longitudinal("y ~ time + (1 | id)"), id="id", time="time")
    truth = {("y", "Intercept"): 1, ("y", "time"): 0.5, ("y", "sigma"): 0.7, ("y", "sd(Intercept)"): 1}
    visits = model.simulate(truth, TIMES, 800)[0]
    visits.loc[5, "y"] += 9
    few, many = (model.fit(visits, method="laplace", threads=1) for _ in range(2))
    quick, overall = few.criteria("subject"), few.criteria().iloc[0]
    monkeypatch.setattr("jointmodels.inference.marginal._SUBJECTS_PER_PARAMETER", np.inf)
    full = many.criteria("subject")

    is_same = quick["loo"] == full["loo"]
    assert list(quick["id"][is_same]) == [visits.loc[5, "id"]]  # the outlier alone has every draw
    # 500 pairs of draws give a variance to 6%, and the deviance's mean to (2 * 4 / 500) ** 0.5.
    np.testing.assert_allclose(quick["p_loo"], full["p_loo"], rtol=0.25, atol=1e-4)
    for name in ("loo", "dic", "waic"):
        assert overall[name] == pytest.approx(full[name].sum(), abs=1.0)
    error = np.hypot(overall["log_evidence_error"], many.criteria()["log_evidence_error"].iloc[0])
    assert overall["log_evidence"] == pytest.approx(many.criteria()["log_evidence"].iloc[0], abs=4 * error)


def test_a_skewed_posterior_keeps_all_its_draws():
    from jointmodels.inference.marginal import tight_draws

    visits = pd.DataFrame({"id": np.arange(1200) // 2, "time": 0, "y": np.random.default_rng(0).normal(size=1200)})
    model = jm.Model(jm.Longitudinal("y ~ 1 + (1 | id)"), id="id", time="time")
    result = model.fit(visits, method="mcmc", chains=2, draws=300, threads=1)._result
    assert tight_draws(result.mode, result.estimates) is None
