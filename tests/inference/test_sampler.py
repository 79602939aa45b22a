"""NUTS and the default method, against quadrature, finite differences and an independent implementation."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from internals import JointDensity, limit_sampling
from scipy import stats
from scipy.special import logsumexp

import jointmodels as jm
from jointmodels.priors import PC, Gamma, HalfT, Normal, Ridge, StudentT, Wishart

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
CASES = runpy.run_path(str(BENCHMARKS / "cases.py"))["CASES"]
HardCase = runpy.run_path(str(BENCHMARKS / "hard_cases.py"))["HardCase"]
SMALL, HARD = HardCase(n=40), HardCase(n=40, sds=(1.0, 0.0))


@pytest.mark.parametrize(
    ("baseline", "priors"),
    [
        ("spline", None),
        ("spline", {"associations": Ridge(), "smoothing": PC(1.0)}),
        ("weibull", {"covariance": Wishart(5, [1.0, 0.1, 2.0]), ("death", "Intercept"): StudentT(4, -3, 2)}),
    ],
    ids=["smooths", "ridge", "wishart"],
)
def test_gradient_of_the_joint_density(baseline, priors):
    model = jm.Model(
        jm.Longitudinal("log(bili) ~ year + (1 + year | id)"),
        jm.Longitudinal("spiders ~ year + (1 | id)", family="binomial"),
        jm.Event("Surv(years, status == 'dead') ~ age + value(bili) + ranef(spiders)", baseline, name="death"),
        jm.Event("Surv(years, status == 'transplant') ~ slope(bili)", baseline, name="transplant"),
        id="id",
        time="year",
        priors=priors,
    )
    density, rng = JointDensity(model.fit(*jm.datasets.pbc(), method="laplace")), np.random.default_rng(0)
    position, step = rng.normal(0, 0.7, density.size), 1e-4
    checked = [*range(density.n_global), *rng.integers(density.n_global, density.size, 30), density.size - 1]
    moves = step * np.eye(density.size)[checked]
    differences = [(density(position + move)[0] - density(position - move)[0]) / (2 * step) for move in moves]
    np.testing.assert_allclose(density(position)[1][checked], differences, rtol=1e-5, atol=1e-6)


def mixed_model_by_quadrature(n):
    """A balanced cohort with a random intercept; its exact means, SDs and log evidence under MIXED's priors."""
    rng, time = np.random.default_rng(n), np.arange(4.0)
    y = 10 + 2 * time + rng.normal(0, 3, (n, 1)) + rng.normal(0, 2, (n, 4))
    visits = pd.DataFrame({"id": np.repeat(range(n), 4), "time": np.tile(time, n), "y": y.ravel()})
    axis = np.linspace(-5, 4, 500)
    sigma, sd = (np.exp(grid).ravel() for grid in np.meshgrid(axis[200:], axis))
    covariance = sigma[:, None, None] ** 2 * np.eye(4) + sd[:, None, None] ** 2
    x, mean, precision = np.column_stack([np.ones(4), time]), np.array([8.0, 0.0]), np.diag([5.0**-2, 3.0**-2])
    # Given the variances, the coefficients integrate out in closed form.
    inverse, residuals = np.linalg.inv(covariance), y - x @ mean
    spread, pull = np.linalg.inv(precision + n * x.T @ inverse @ x), x.T @ inverse @ residuals.sum(axis=0)
    shift = np.einsum("gij,gj->gi", spread, pull)
    log_mass = 0.5 * (
        (shift * pull).sum(axis=1)
        - (inverse * (residuals.T @ residuals)).sum(axis=(1, 2))
        - n * np.linalg.slogdet(2 * np.pi * covariance)[1]
        + np.linalg.slogdet(spread @ precision)[1]
    )
    log_mass += stats.gamma.logpdf(sigma, 2, scale=1) + np.log(2) + stats.t.logpdf(sd, 4, scale=5)
    log_mass += np.log(sigma * sd * (axis[1] - axis[0]) ** 2)
    weights, values = np.exp(log_mass - logsumexp(log_mass)), np.column_stack([mean + shift, sigma, sd])
    means = weights @ values
    variances = weights @ (values - means) ** 2 + np.append(weights @ np.einsum("gii->gi", spread), [0, 0])
    return visits, means, np.sqrt(variances), logsumexp(log_mass)


MIXED = jm.Model(
    jm.Longitudinal("y ~ time + (1 | id)"),
    id="id",
    time="time",
    priors={
        ("y", "Intercept"): Normal(8, 5),
        ("y", "time"): Normal(0, 3),
        ("y", "sigma"): Gamma(2, 1),
        ("y", "sd(Intercept)"): HalfT(4, 5),
    },
)


@pytest.mark.parametrize("n", [8, 150])
def test_sampler_matches_quadrature(n):
    visits, means, sds, evidence = mixed_model_by_quadrature(n)
    fit = MIXED.fit(visits, method="mcmc", draws=4000)
    summary, table, criteria = fit.summary(), fit.diagnostics["parameters"], fit.criteria().loc["overall"]
    assert (np.abs(summary["estimate"] - means) < 4 * table["mcse"]).all()
    # An SD's Monte Carlo error depends on the fourth moment, and on the mixing of the tails.
    kurtosis = stats.kurtosis(fit.draws(16_000), fisher=False)
    effective = table[["ess_bulk", "ess_tail"]].min(axis="columns")
    assert (np.abs(summary["sd"] / sds - 1) < 4 * np.sqrt((kurtosis - 1) / (4 * effective))).all()
    assert abs(criteria["log_evidence"] - evidence) < 4 * criteria["log_evidence_error"] < 0.15


@pytest.mark.parametrize(("n", "method"), [(8, "mcmc"), (150, "laplace")])
def test_default_matches_quadrature(n, method):
    visits, means, sds, evidence = mixed_model_by_quadrature(n)
    fit = MIXED.fit(visits)
    summary, criteria = fit.summary(), fit.criteria().loc["overall"]
    assert fit.method == method
    # The accuracy that the default promises.
    assert (np.abs(summary["estimate"] - means) < 0.15 * sds).all()
    np.testing.assert_allclose(summary["sd"], sds, rtol=0.12)
    assert abs(criteria["log_evidence"] - evidence) < 4 * criteria["log_evidence_error"] < 0.2


# Means and SDs from long NUTS runs of an independent implementation, with other weak priors.
PBC9 = {
    ("death", "value(bili)"): (0.90, 0.16),
    ("death", "value(platelet)"): (-0.33, 0.20),
    ("death", "ranef(ascites)[Intercept]"): (0.51, 0.12),
    ("transplant", "value(platelet)"): (-0.27, 0.31),
    ("transplant", "value(ast)"): (1.39, 0.54),
    ("transplant", "ranef(albumin)[Intercept]"): (-2.02, 0.79),
    ("transplant", "value(spiders)"): (0.01, 0.09),
    ("ascites", "year"): (0.478, 0.050),
    ("ascites", "sd(Intercept)"): (2.74, 0.27),
    ("spiders", "year"): (0.184, 0.029),
    ("spiders", "sd(Intercept)"): (3.01, 0.26),
}


def test_nine_outcomes_match_an_independent_sampler():
    fit = CASES["pbc9"].model("weibull").fit(*jm.datasets.pbc(), method="mcmc", chains=2)
    found, (means, sds) = fit.summary().loc[list(PBC9)], np.array(list(PBC9.values())).T
    np.testing.assert_allclose((found["estimate"] - means) / sds, 0, atol=0.3)
    np.testing.assert_allclose(found["sd"], sds, rtol=0.2)


@pytest.fixture(scope="module")
def sampled():
    return SMALL.model().fit(*SMALL.load(), method="mcmc", draws=300, threads=1)


@pytest.mark.parametrize("threads", [2, 5])
def test_same_bits_for_any_threads_and_row_order(sampled, threads):
    shuffled = [table.sample(frac=1, random_state=threads) for table in SMALL.load()]
    fit = SMALL.model().fit(*shuffled, method="mcmc", draws=300, threads=threads)
    pd.testing.assert_frame_equal(fit.draws(1200), sampled.draws(1200), check_exact=True)
    pd.testing.assert_frame_equal(fit.criteria(), sampled.criteria(), check_exact=True)


def test_another_seed_differs_by_monte_carlo_error(sampled):
    other = SMALL.model().fit(*SMALL.load(), method="mcmc", draws=300, seed=1)
    differences = other.summary()["estimate"] - sampled.summary()["estimate"]
    errors = np.hypot(other.diagnostics["parameters"]["mcse"], sampled.diagnostics["parameters"]["mcse"])
    z = (differences / errors[differences.index]).abs()
    assert z.min() > 0 and 0.3 < z.max() < 4


def test_diagnostics_are_the_worst_parameter_s(sampled):
    diagnostics, table = sampled.diagnostics, sampled.diagnostics["parameters"]
    assert (sampled.method, sampled.converged, diagnostics["chains"], diagnostics["draws"]) == ("mcmc", True, 4, 300)
    assert list(table.index) == [*sampled.summary().index, ("event", "smoothing")]
    assert diagnostics["r_hat"] == table["r_hat"].max()
    assert (diagnostics["ess_bulk"], diagnostics["ess_tail"]) == (table["ess_bulk"].min(), table["ess_tail"].min())
    assert f"NUTS, 4 chains of 300 draws: at least {diagnostics['ess_bulk']:,.0f} effective" in str(sampled)


def test_one_chain():
    visits, means, _, _ = mixed_model_by_quadrature(150)
    fit = MIXED.fit(visits, method="mcmc", chains=1, draws=1001)
    assert (fit.diagnostics["chains"], fit.diagnostics["draws"]) == (1, 1001)
    assert 0.99 < fit.diagnostics["r_hat"] < 1.05
    assert (np.abs(fit.summary()["estimate"] - means) < 4 * fit.diagnostics["parameters"]["mcse"]).all()


@pytest.mark.parametrize("options", [{"chains": 2}, {"method": "mcmc", "chains": 0}, {"method": "mcmc", "draws": 5}])
def test_bad_sampler_settings(options):
    with pytest.raises(jm.ModelError, match=r"chains|draws"):
        SMALL.model().fit(*SMALL.load(), **options)


@pytest.mark.parametrize(
    ("model", "tables", "method", "account"),
    [
        (CASES["pbc1"].model(), jm.datasets.pbc(), "laplace", "passed its test"),
        (HARD.model(), HARD.load(), "mcmc", "failed its test, so NUTS"),
    ],
    ids=["pbc1", "zero variance"],
)
def test_default_samples_only_when_it_must(model, tables, method, account):
    fit, exact = model.fit(*tables), model.fit(*tables, method="mcmc", draws=1500, seed=9).summary()
    assert (fit.method, fit.converged, fit.diagnostics["laplace_passed"]) == (method, True, method == "laplace")
    assert account in str(fit)
    assert ((fit.summary()["estimate"] - exact["estimate"]).abs() < 0.25 * exact["sd"]).all()
    np.testing.assert_allclose(fit.summary()["sd"], exact["sd"], rtol=0.2)


def test_laplace_says_when_it_fails_its_test():
    assert "failed its test for (" in str(HARD.model().fit(*HARD.load(), method="laplace"))


@pytest.mark.parametrize("steps", [1, 2000])
def test_a_fit_that_runs_out_of_work_names_its_weak_parameters(monkeypatch, steps):
    limit_sampling(monkeypatch, steps)
    with pytest.warns(jm.ConvergenceWarning, match="fewer than 400 effective draws"):
        fit = HARD.model().fit(*HARD.load())
    assert fit.converged is False and fit.diagnostics["draws"] < 250
    outcome, term = fit.diagnostics["parameters"][["ess_bulk", "ess_tail"]].min(axis="columns").idxmin()
    assert f"({outcome}, {term})" in fit.diagnostics["problems"][0]
    assert "NOT CONVERGED" in str(fit)


def test_memory_does_not_grow_with_subjects_times_draws():
    n, visits = 2000, mixed_model_by_quadrature(2000)[0]

    def peak(draws):
        tracemalloc.start()
        try:
            MIXED.fit(visits, method="mcmc", chains=1, draws=draws)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few, many, one_float_each = peak(400), peak(1600), 8 * n * 1200
    assert few < one_float_each  # or else an earlier peak could hide the growth
    assert many - few < 0.05 * one_float_each
