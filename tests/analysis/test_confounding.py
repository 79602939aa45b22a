"""The advice to add a hazard's covariate to a marker's formula, against refits."""

import re

import numpy as np
import pandas as pd
import pytest

import jointmodels as jm

ADVICE = re.compile(r"^Add (.*) to the formula of x: .* \(event, (.*)\) by about (\S+) \(", re.MULTILINE)
LEVEL, LINE = "(1 | id)", "year + (1 + year | id)"


def cohort(on_level=0.0, on_slope=None, family="gaussian", seed=1, n=1500):
    """`z` and `w` are the hazard's covariates. Only `z` may predict the marker."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    level = on_level * z + rng.normal(0, 0.8, n)
    slope = np.zeros(n) if on_slope is None else on_slope * z + rng.normal(0, 0.3, n)
    step = 0.02
    marker = level[:, None] + slope[:, None] * np.arange(0, 6 + step, step)
    cumulative = step * np.exp(-2.8 + 0.6 * marker + 0.7 * z[:, None]).cumsum(axis=1)
    death = step * ((cumulative < rng.exponential(size=(n, 1))).sum(axis=1) + rng.random(n))
    subjects = pd.DataFrame({"id": range(n), "z": z + 5, "w": rng.normal(size=n), "years": death.clip(max=6)})
    subjects["dead"] = death < 6

    subject = np.repeat(np.arange(n), 3)
    year = np.tile([0, 0, 0] if on_slope is None else [0, 1, 2.5], n)
    true = level[subject] + slope[subject] * year
    if family == "gaussian":
        x = true + rng.normal(0, 1.4, 3 * n)
    else:
        x = np.digitize(true + rng.logistic(size=3 * n), [0] if family == "binomial" else [-1, 0, 1])
    return pd.DataFrame({"id": subject, "year": year, "x": x})[year <= death[subject]], subjects


def fitted(data, marker=LEVEL, hazard="z + w + value(x)", family="gaussian", method="laplace", **options):
    outcomes = jm.Longitudinal(f"x ~ {marker}", family=family), jm.Event(f"Surv(years, dead) ~ {hazard}", "exponential")
    return jm.Model(*outcomes, id="id", time="year").fit(*data, method=method, **options)


def advice(fit):
    return ADVICE.findall(str(fit))


@pytest.mark.parametrize(
    ("on_level", "on_slope", "association", "family", "terms"),
    [
        (0.25, None, "value", "gaussian", "z"),
        (0.25, None, "ranef", "gaussian", "z"),
        (0.25, None, "intercept", "gaussian", "z"),
        (0.25, None, "value", "binomial", "z"),
        (0.25, None, "value", "ordinal", "z"),
        (0.0, 0.15, "value", "gaussian", "z + z:year"),
    ],
)
def test_the_advice_foretells_the_refit(on_level, on_slope, association, family, terms):
    data = cohort(on_level, on_slope, family)
    marker, hazard = LEVEL if on_slope is None else LINE, f"z + w + {association}(x)"
    fit = fitted(data, marker, hazard, family)
    ((added, row, move),) = advice(fit)
    assert added == terms
    refit = fitted(data, f"{added} + {marker}", hazard, family)
    real = (refit.summary()["estimate"] - fit.summary()["estimate"])["event", row]
    assert float(move) == pytest.approx(real, rel=0.25)
    assert advice(refit) == []


def test_a_strong_confounder_may_move_further():
    assert "perhaps much further" in str(fitted(cohort(1.5)))


def test_an_unrelated_covariate_gets_no_advice():
    assert [advice(fitted(cohort(0.0, 0.0, seed=seed, n=400), LINE, method="ml")) for seed in range(20)] == [[]] * 20


def test_a_covariate_that_moves_nothing_gets_no_advice():
    """It predicts the marker, which is measured too well for that to matter."""
    visits, subjects = cohort()
    rng = np.random.default_rng(0)
    level = 0.3 * subjects["z"].to_numpy() + rng.normal(size=len(subjects))
    assert advice(fitted((visits.assign(x=level[visits["id"]] + rng.normal(0, 0.2, len(visits))), subjects))) == []


@pytest.mark.parametrize("term", ["ns(z, 2)", "I(2 * z)"])
def test_a_formula_that_spans_the_covariate_gets_no_advice(term):
    assert advice(fitted(cohort(0.6), f"{term} + {LEVEL}")) == []


@pytest.mark.parametrize(("term", "added"), [("`age group`", "`age group`"), ("strata(site)", "C(site)")])
def test_the_advice_can_be_pasted(term, added):
    visits, subjects = cohort(0.8)
    site = np.digitize(subjects["z"], [4.5, 5.5])
    data = visits, subjects.assign(site=site, **{"age group": np.array(["a", "b", "c"])[site]})
    assert [found[0] for found in advice(fitted(data, hazard=f"{term} + value(x)"))] == [added]
    assert advice(fitted(data, f"{added} + {LEVEL}", f"{term} + value(x)")) == []


def test_the_advice_follows_survey_weights():
    """The covariate predicts the marker only among those who have next to no weight."""
    visits, subjects = cohort(n=3000)
    is_light = subjects["id"] % 2 == 0
    visits = visits.assign(x=visits["x"] + (0.8 * (subjects["z"] - 5) * is_light).to_numpy()[visits["id"]])
    data = visits, subjects.assign(low=np.where(is_light, 0.01, 1), high=np.where(is_light, 1, 0.01))
    assert advice(fitted(data, design=jm.Survey(weights="low"))) == []
    assert [found[0] for found in advice(fitted(data, design=jm.Survey(weights="high")))] == ["z"]


def test_the_advice_is_saved(tmp_path):
    fit = fitted(cohort(0.25), method="ml")
    fit.save(tmp_path / "fit.jm")
    assert advice(jm.load(tmp_path / "fit.jm")) == advice(fit) != []
