"""What a fit reports, and how it behaves at the edges."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import integrate, special, stats

import jointmodels as jm

VISITS, SUBJECTS = jm.datasets.pbc()
COLUMNS = ["estimate", "sd", "lower", "median", "upper"]
METHODS = ["laplace", "ml"]
DEAD = "Surv(years, status == 'dead')"
Z = stats.norm.ppf(0.975)


def model_of(*outcomes):
    return jm.Model(*outcomes, id="id", time="year")


MODEL = model_of(
    jm.Longitudinal("log(bili) ~ year + drug + (1 + year | id)"),
    jm.Longitudinal("spiders ~ year + (1 | id)", family="binomial"),
    jm.Event(f"{DEAD} ~ drug + age + value(bili) + slope(bili)", name="death"),
    jm.Event("Surv(years, status == 'transplant') ~ ranef(spiders)", baseline="weibull", name="transplant"),
)
MIXED = model_of(jm.Longitudinal("log(bili) ~ year + (1 | id)"))


@pytest.fixture(scope="module", params=METHODS)
def fit(request):
    fit = MODEL.fit(VISITS, SUBJECTS, method=request.param)
    assert fit.method == request.param
    assert fit.converged is True
    return fit


def assert_ordered(table):
    assert np.isfinite(table[COLUMNS]).all(axis=None)
    assert ((table["lower"] < table["median"]) & (table["median"] < table["upper"]) & (table["sd"] > 0)).all()


def test_summary_rows(fit):
    summary = fit.summary()
    assert summary.index.names == ["outcome", "term"]
    assert list(summary.columns) == [*COLUMNS, "kind"]
    assert list(summary["kind"].items()) == [
        (("bili", "Intercept"), "coefficient"),
        (("bili", "year"), "coefficient"),
        (("bili", "drug[placebo]"), "coefficient"),
        (("bili", "sigma"), "family"),
        (("bili", "sd(Intercept)"), "sd"),
        (("bili", "sd(year)"), "sd"),
        (("spiders", "Intercept"), "coefficient"),
        (("spiders", "year"), "coefficient"),
        (("spiders", "sd(Intercept)"), "sd"),
        (("death", "drug[placebo]"), "coefficient"),
        (("death", "age"), "coefficient"),
        (("death", "value(bili)"), "association"),
        (("death", "slope(bili)"), "association"),
        (("transplant", "Intercept"), "coefficient"),
        (("transplant", "ranef(spiders)[Intercept]"), "association"),
        (("transplant", "shape"), "family"),
        (("correlation", "bili:Intercept, bili:year"), "correlation"),
        (("correlation", "bili:Intercept, spiders:Intercept"), "correlation"),
        (("correlation", "bili:year, spiders:Intercept"), "correlation"),
    ]
    assert_ordered(summary)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_intervals_have_the_level_asked_for(fit, level):
    rows = fit.summary(level).loc["death"]
    assert_allclose(rows["upper"] - rows["lower"], 2 * stats.norm.ppf((1 + level) / 2) * rows["sd"], rtol=0.06)


@pytest.mark.parametrize("table", ["summary", "hazard_ratios", "baseline_hazard", "random_effects", "fitted"])
def test_a_percentage_is_not_a_level(fit, table):
    with pytest.raises(jm.ModelError, match="level"):
        getattr(fit, table)(level=95)


def test_hazard_ratios(fit):
    ratios = fit.hazard_ratios()
    assert ratios[["per", "direct"]].to_dict("split")["data"] == [
        ["drug: placebo against penicillamine", True],
        ["1 unit of age", False],
        ["1 unit of log(bili)", False],
        ["1 unit of log(bili) per year", False],
        ["1 unit of the random Intercept of logit(mean spiders)", False],
    ]
    quantiles = ["lower", "median", "upper"]
    assert_allclose(ratios[quantiles], np.exp(fit.summary().loc[ratios.index, quantiles]), rtol=1e-4)


@pytest.mark.parametrize(
    ("terms", "row", "per"),
    [
        ("age * drug", "age:drug[placebo]", "1 unit of age × drug: placebo against penicillamine"),
        ("age:drug", "age:drug[penicillamine]", "1 unit of age, where drug is penicillamine"),
        ("age:drug", "age:drug[placebo]", "1 unit of age, where drug is placebo"),
        ("sex + sex:drug", "sex[male]:drug[placebo]", "drug: placebo against penicillamine, where sex is male"),
        ("value(bili) * sex", "value(bili):sex[male]", "1 unit of log(bili) × sex: male against female"),
        ("value(bili):sex", "value(bili):sex[male]", "1 unit of log(bili), where sex is male"),
    ],
)
def test_unit_of_an_interaction(terms, row, per):
    model = model_of(jm.Longitudinal("log(bili) ~ year + (1 | id)"), jm.Event(f"{DEAD} ~ {terms}"))
    assert model.fit(VISITS, SUBJECTS, method="ml").hazard_ratios().loc[("event", row), "per"] == per


@pytest.mark.parametrize(
    ("association", "direct"), [("value", [True, True]), ("slope", [True, False]), ("ranef", [False, False])]
)
def test_a_ratio_is_direct_only_if_its_covariate_has_another_path(association, direct):
    model = model_of(
        jm.Longitudinal("log(bili) ~ year * drug + age + (1 + year | id)"),
        jm.Event(f"{DEAD} ~ drug + age + {association}(bili)"),
    )
    assert list(model.fit(VISITS, SUBJECTS, method="ml").hazard_ratios()["direct"].iloc[:2]) == direct


def test_random_effects(fit):
    table = fit.random_effects()
    assert list(table.columns) == ["id", "outcome", "term", *COLUMNS]
    assert len(table) == 3 * len(SUBJECTS)
    assert_ordered(table)
    # The variance of the effects is that of their conditional means plus their mean conditional variance.
    for (outcome, term), rows in table.groupby(["outcome", "term"]):
        total = np.sqrt((rows["estimate"] ** 2 + rows["sd"] ** 2).mean())
        assert total == pytest.approx(fit.summary().loc[(outcome, f"sd({term})"), "estimate"], rel=0.03)


def test_fitted_values_add_the_fixed_and_random_effects(fit):
    table, beta = fit.fitted(), fit.summary().loc["bili", "estimate"]
    assert list(table.columns) == ["id", "outcome", "time", "observed", *COLUMNS]
    assert table["outcome"].value_counts().to_dict() == VISITS[["bili", "spiders"]].count().to_dict()
    assert_ordered(table)
    b = fit.random_effects().query("outcome == 'bili'").pivot(index="id", columns="term", values="estimate")
    rows = table[table["outcome"] == "bili"]
    own, placebo = b.loc[rows["id"]], SUBJECTS.set_index("id").loc[rows["id"], "drug"].eq("placebo").to_numpy()
    expected = beta["Intercept"] + beta["drug[placebo]"] * placebo + own["Intercept"].to_numpy()
    expected += (beta["year"] + own["year"].to_numpy()) * rows["time"]
    # Exact at a point estimate. A posterior's subject tables average over fewer draws than its summary does.
    assert (np.abs(rows["estimate"] - expected) < (1e-8 if fit.method == "ml" else 0.02 * rows["sd"])).all()
    assert_allclose(rows[["id", "time", "observed"]], VISITS[["id", "year"]].assign(y=np.log(VISITS["bili"])))


def test_fitted_probabilities_average_over_the_random_effect(fit):
    rows = fit.fitted().query("outcome == 'spiders'")
    assert rows["estimate"].mean() == pytest.approx(rows["observed"].mean(), abs=0.01)
    for row in rows.iloc[::400].itertuples():
        centre, upper = special.logit([row.median, row.upper])
        expected = stats.norm(centre, (upper - centre) / Z).expect(special.expit, lb=-40, ub=40)
        assert row.estimate == pytest.approx(expected, abs=1e-3)


def test_fitted_lognormal_is_the_mean_in_the_original_units():
    fit = model_of(jm.Longitudinal("bili ~ year + (1 | id)", family="lognormal")).fit(VISITS, method="ml")
    logged = MIXED.fit(VISITS, method="ml")
    eta, sigma = logged.fitted(), logged.summary().loc[("bili", "sigma"), "estimate"]
    assert_allclose(fit.fitted()["estimate"], np.exp(eta["estimate"] + (eta["sd"] ** 2 + sigma**2) / 2), rtol=1e-5)
    assert fit.log_likelihood == pytest.approx(logged.log_likelihood - np.log(VISITS["bili"]).sum())


def test_tables_keep_the_users_ids():
    renamed = VISITS.assign(id=[f"patient {1000 - i}" for i in VISITS["id"]])
    found = MIXED.fit(renamed, method="ml").random_effects().set_index("id")["estimate"]
    expected = MIXED.fit(VISITS, method="ml").random_effects()
    assert_allclose(found[[f"patient {1000 - i}" for i in expected["id"]]], expected["estimate"], atol=1e-5)


def test_baseline_hazard(fit):
    table = fit.baseline_hazard()
    assert list(table.columns) == ["outcome", "time", *COLUMNS]
    assert table["outcome"].value_counts().to_dict() == {"death": 100, "transplant": 100}
    # The end is rounded up, so that it is no subject's own time.
    assert 0 <= table["time"].max() - SUBJECTS["years"].max() <= SUBJECTS["years"].std() / 8
    assert_ordered(table)


def test_cumulative_baseline_hazard_is_the_integral_of_the_hazard(fit):
    grid = np.linspace(1, 12, 111)
    hazards, totals = fit.baseline_hazard(grid), fit.baseline_hazard([0, 1, 12], cumulative=True)
    for name in ("death", "transplant"):
        at_zero, at_start, at_end = totals.loc[totals["outcome"] == name, "estimate"]
        expected = integrate.simpson(hazards.loc[hazards["outcome"] == name, "estimate"], x=grid)
        assert at_zero == 0
        assert at_end - at_start == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("times", [[-1], [np.nan], [], "soon", [0], pd.to_timedelta([3], unit="D")])
def test_baseline_hazard_refuses_bad_times(fit, times):
    with pytest.raises(jm.DataError, match="time"):
        fit.baseline_hazard(times)


def test_printed_model():
    text = str(MODEL)
    for line in (
        "bili: log(bili) ~ gaussian(mean, sigma)",
        "logit(mean) = beta0 + beta year + b0",
        "hazard(t) = h0(t) exp(beta drug + beta age + alpha value(bili) + alpha slope(bili))",
        "h0(t) = shape t^(shape - 1)",
        "one covariance over: bili, spiders",
    ):
        assert line in text


def test_printed_fit(fit):
    text = str(fit)
    for phrase in ("312 subjects", "1,945 measurements", "death: 140 events", "transplant: 29 events"):
        assert phrase in text
    assert "NOT CONVERGED" not in text
    shown = re.search(r"^ +value\(bili\) (.*)$", text, re.MULTILINE)[1].split()
    expected = fit.summary().loc[("death", "value(bili)"), ["estimate", "sd", "lower", "upper"]]
    assert list(map(float, shown)) == pytest.approx(list(expected), abs=0.005)


def test_pickling(fit):
    copy = pickle.loads(pickle.dumps(fit))
    for table in ("summary", "hazard_ratios", "random_effects"):
        assert_frame_equal(getattr(copy, table)(), getattr(fit, table)())
    assert str(copy) == str(fit)
    assert str(pickle.loads(pickle.dumps(MODEL))) == str(MODEL)


@pytest.mark.parametrize("method", METHODS)
def test_progress_is_shown_only_when_wanted(method, capsys):
    quiet = MIXED.fit(VISITS, method=method, progress=False)
    MIXED.fit(VISITS, method=method)  # not a terminal
    assert capsys.readouterr() == ("", "")
    shown = MIXED.fit(VISITS, method=method, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "Finding the mode" in err
    assert_frame_equal(pickle.loads(pickle.dumps(shown)).summary(), quiet.summary(), check_exact=True)
    shown.random_effects()
    assert capsys.readouterr() == ("", "")


def separated():
    rng, n = np.random.default_rng(1), 100
    visits = pd.DataFrame({"id": np.repeat(np.arange(n), 4), "year": np.tile(np.arange(4.0), n)})
    visits["exposed"] = (visits["id"] < 30).astype(int)
    visits["y"] = rng.binomial(1, special.expit(np.repeat(rng.normal(0, 1, n), 4))) | visits["exposed"]
    return model_of(jm.Longitudinal("y ~ year + exposed + (1 | id)", family="binomial")), visits


def test_separation_is_reported_under_maximum_likelihood():
    model, visits = separated()
    with pytest.warns(jm.ConvergenceWarning, match=r"\(y, exposed\)"):
        fit = model.fit(visits, method="ml")
    assert fit.converged is False
    assert "exposed" in " ".join(fit.diagnostics["problems"])
    assert "NOT CONVERGED" in str(fit)


def test_the_prior_tames_separation():
    model, visits = separated()
    fit = model.fit(visits)
    assert fit.converged
    assert 0 < fit.summary().loc[("y", "exposed"), "lower"] < fit.summary().loc[("y", "exposed"), "upper"] < 30


def test_a_group_without_events_is_reported_under_maximum_likelihood():
    subjects = SUBJECTS.assign(spared=(SUBJECTS["status"] == "alive") & (SUBJECTS["id"] % 4 == 0))
    with pytest.warns(jm.ConvergenceWarning, match="spared"):
        fit = model_of(jm.Event(f"{DEAD} ~ age + spared", baseline="weibull")).fit(None, subjects, method="ml")
    assert fit.converged is False


def test_a_variance_of_zero_is_a_proper_maximum():
    noise = np.random.default_rng(2).normal(size=(80, 4))
    y = (noise - 0.8 * noise.mean(axis=1, keepdims=True)).ravel()  # subjects differ less than chance would have it
    visits = pd.DataFrame({"id": np.repeat(np.arange(80), 4), "year": np.tile(np.arange(4.0), 80), "y": y})
    fit = model_of(jm.Longitudinal("y ~ 1 + (1 | id)")).fit(visits, method="ml")
    estimates = fit.summary().loc["y", "estimate"]
    assert fit.converged
    assert "singular" in str(fit)
    assert estimates["sd(Intercept)"] < 0.01
    assert estimates["sigma"] == pytest.approx(y.std(), rel=1e-3)
    assert fit.log_likelihood == pytest.approx(stats.norm.logpdf(y, y.mean(), y.std()).sum(), abs=0.01)


def test_one_visit_each_without_random_effects_is_least_squares():
    visits = VISITS.groupby("id").tail(1)
    fit = model_of(jm.Longitudinal("albumin ~ year")).fit(visits, method="ml")
    line = stats.linregress(visits["year"], visits["albumin"])
    found = fit.summary().loc["albumin"].loc[["Intercept", "year"]]
    assert_allclose(found["estimate"], [line.intercept, line.slope], rtol=1e-4)
    assert fit.random_effects().empty
    assert_allclose(fit.fitted()["estimate"], line.intercept + line.slope * visits["year"], rtol=1e-4)


def test_one_visit_each_cannot_separate_noise_from_a_random_intercept():
    visits = VISITS.groupby("id").tail(1)
    with pytest.warns(jm.ConvergenceWarning, match=r"sigma|sd\(Intercept\)"):
        assert not MIXED.fit(visits, method="ml").converged


@pytest.mark.parametrize("method", METHODS)
def test_model_without_an_event(method):
    fit = MIXED.fit(VISITS, method=method)
    assert list(fit.summary().index.unique("outcome")) == ["bili"]
    for table in (fit.hazard_ratios, fit.baseline_hazard):
        with pytest.raises(jm.ModelError, match="no event"):
            table()


@pytest.mark.parametrize("method", METHODS)
def test_model_without_a_marker(method):
    fit = model_of(jm.Event(f"{DEAD} ~ 1", baseline="exponential")).fit(None, SUBJECTS, method=method)
    n_events = (SUBJECTS["status"] == "dead").sum()
    rate = n_events / SUBJECTS["years"].sum()
    hazard = fit.baseline_hazard([1, 7])
    assert_allclose(hazard["estimate"], rate, rtol=2e-3)
    assert_allclose(hazard["sd"], rate / np.sqrt(n_events), rtol=0.01)
    assert fit.log_likelihood == pytest.approx(n_events * (np.log(rate) - 1), abs=0.01)
    assert fit.hazard_ratios().empty
    assert fit.random_effects().empty
    assert fit.fitted().empty
    assert "140 events" in str(fit)


def test_wald_errors_of_least_squares():
    visits = jm.datasets.pbc()[0].groupby("id").tail(1)
    fit = jm.Model(jm.Longitudinal("albumin ~ year"), id="id", time="year").fit(visits, method="ml")
    line, n = stats.linregress(visits["year"], visits["albumin"]), len(visits)
    expected = np.sqrt((n - 2) / n) * np.array([line.intercept_stderr, line.stderr])
    np.testing.assert_allclose(fit.summary()["sd"].iloc[:2], expected, rtol=1e-3)


def test_one_visit_each_still_gives_the_total_variance_by_default():
    visits = jm.datasets.pbc()[0].query("year == 0")
    fit = jm.Model(jm.Longitudinal("log(bili) ~ 1 + (1 | id)"), id="id", time="year").fit(visits)
    draws = fit.draws(1000)["bili"]
    assert fit.converged
    total = (draws["sigma"] ** 2 + draws["sd(Intercept)"] ** 2).mean()
    assert total == pytest.approx(np.log(visits["bili"]).var(), rel=0.03)
