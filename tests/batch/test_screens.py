"""Marker screens."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jointmodels as jm

N = 200
AWKWARD = ["IL-6 (pg/mL)", "a `b` ~ c", "=1+1", "β 'x'", 2024]


def model(hazard="x + value(m)", marker="m ~ t + (1 | id)", *others):
    event = jm.Event(f"Surv(T, d) ~ {hazard}", "exponential", "death")
    return jm.Model(jm.Longitudinal(marker), *others, event, id="id", time="t")


def null_marker(rng, visits):
    return rng.normal(size=N)[visits.id] + rng.normal(0, 0.7, len(visits))


@pytest.fixture(scope="module")
def data():
    truth = {("m", "Intercept"): 0, ("m", "t"): 0.2, ("m", "sigma"): 0.5, ("m", "sd(Intercept)"): 1}
    truth |= {("death", "Intercept"): -2, ("death", "x"): 0.3, ("death", "value(m)"): 0.7}
    visits, subjects = model().simulate(truth, [0, 1, 2, 3], pd.DataFrame({"id": range(N), "x": np.arange(N) % 2}), 5)
    rng = np.random.default_rng(0)
    nulls = pd.DataFrame({name: null_marker(rng, visits) for name in AWKWARD})
    nulls.iloc[::3, 0] = np.nan
    return pd.concat([visits.rename(columns={"m": "real"}), nulls], axis=1).assign(flat=1.0), subjects


def screen(data, markers, of=None, **options):
    return jm.screen(of or model(), *data, markers, **{"method": "ml", "workers": 1} | options)


def test_each_row_is_that_markers_own_fit_and_failures_count(data):
    before = data[0].copy()
    table = screen(data, [*AWKWARD, "flat", "real"], level=0.9)
    pd.testing.assert_frame_equal(data[0], before)
    assert (table.index[0], table.index[-1], len(table)) == ("real", "flat", 7)
    for name in ("real", *AWKWARD):
        fit = model().fit(data[0].assign(m=data[0][name]), data[1], method="ml", threads=1)
        row = fit.summary(0.9).loc["death", "value(m)"]
        assert list(table.loc[name, ["estimate", "sd", "lower"]]) == [row.estimate, row.sd, row.lower]
        assert table.p_value.loc[name] == pytest.approx(2 * stats.norm.sf(abs(row.estimate / row.sd)), rel=1e-8)
    p = table.p_value.to_numpy()[:6]
    by_hand = [min(1, *(7 * p[j] / (j + 1) for j in range(i, 6))) for i in range(6)]
    np.testing.assert_allclose(table.q_value, [*by_hand, np.nan], rtol=1e-12)
    assert list(table.index[table.discovery]) == ["real"]
    assert "constant" in table.reason["flat"]
    assert table.reason.notna().sum() == 1


def test_several_terms_are_tested_together(data):
    of, terms = model("x * value(m)"), [("death", "value(m)"), ("death", "x:value(m)")]
    row = screen(data, ["real"], of).loc["real"]
    fit = of.fit(data[0].assign(m=data[0].real), data[1], method="ml", threads=1)
    assert (row.df, row.p_value) == (2, fit.contrast(terms, joint=True).p_value.iloc[0])
    assert row["death: x:value(m) estimate"] == fit.summary().estimate[terms[1]]
    row = screen(data, ["real"], of, terms=terms[1]).loc["real"]
    assert (row.df, row.p_value) == (1, pytest.approx(fit.contrast(terms[1]).p_value.iloc[0]))


def test_only_the_placeholders_terms_are_tested(data):
    of = model("value(real) + s(value(m))", "m ~ t + (1 | id)", jm.Longitudinal("real ~ t + (1 | id)"))
    table = screen(data, AWKWARD[1:2], of, method="laplace")
    assert (table.df.iloc[0], table.discovery.iloc[0]) == (1, False)
    with pytest.raises(jm.ModelError, match="placeholder="):
        screen((data[0].assign(m=1.0), data[1]), ["flat"], of)


def test_null_markers_hold_the_rate(data):
    """Where all are null, the rate is the chance of any discovery. Uniform p-values are what holds it."""
    rng, (visits, subjects) = np.random.default_rng(1), data
    nulls = pd.DataFrame({f"null {k}": null_marker(rng, visits) for k in range(100)})
    table = screen((pd.concat([visits, nulls], axis=1), subjects), list(nulls), method="laplace")
    assert table.reason.isna().all()
    assert not table.discovery.any()
    assert stats.kstest(table.p_value, "uniform").pvalue > 0.001


def test_files_wide_tables_and_lists_of_tables_agree(data, tmp_path):
    (visits, subjects), markers = data, ["real", AWKWARD[0]]
    expected = screen(data, markers)
    visits.to_csv(tmp_path / "visits.csv", sep=";", decimal=",", index=False)
    subjects.to_csv(tmp_path / "subjects.csv", index=False)
    wide, apart = visits.merge(subjects), [visits[["id", "t", name]] for name in markers]
    for tables in ((tmp_path / "visits.csv", tmp_path / "subjects.csv"), (wide, wide), (wide, None), (apart, subjects)):
        pd.testing.assert_frame_equal(screen(tables, markers), expected)
    conservative = screen(data, markers, correction="by")
    assert conservative.q_value["real"] == pytest.approx(1.5 * expected.q_value["real"], abs=0)


def test_a_screen_extends_and_refuses_changed_data(data, tmp_path):
    (visits, subjects), path = data, tmp_path / "run"
    screen(data, ["real"], checkpoint=path)
    extended = screen(data, ["flat", 2024, "real"], checkpoint=path, fdr=0.1, workers=2)
    pd.testing.assert_frame_equal(extended, screen(data, ["flat", 2024, "real"], fdr=0.1), check_exact=True)
    with pytest.raises(jm.ModelError, match=r"change in the visits\."):
        screen((visits.assign(real=visits.real + 1e-9), subjects), ["real"], checkpoint=path)
    with pytest.raises(jm.ModelError, match=r"change in the model\."):
        screen(data, ["real"], model("value(m)"), checkpoint=path)


def test_a_lone_failure_is_still_a_row(data):
    with pytest.warns(jm.ConvergenceWarning, match="Every fit failed"):
        table = screen(data, ["flat"])
    assert np.isnan(table.loc["flat", "estimate"])
    assert not table.discovery.any()


@pytest.mark.parametrize(
    ("markers", "options", "message"),
    [
        (["reel"], {}, "Did you mean 'real'"),
        (["real", "real"], {}, "more than once"),
        ("real", {}, "markers must list"),
        ([], {}, "markers must list"),
        (["real"], {"fdr": 5}, "between 0 and 1"),
        (["real"], {"frd": 0.1}, "Did you mean 'fdr'"),
        (["real"], {"placeholder": "mm"}, "Did you mean 'm'"),
        (["real"], {"terms": [("death", "valu(m)")]}, r"Did you mean 'value\(m\)'"),
        (["real"], {"terms": ["value(m)"]}, "terms must list"),
        (["real"], {"of": model("x")}, "No outcome takes a term"),
        (["real", 2024], {"of": model("age + value(m)")}, "no column 'age'"),
    ],
)
def test_slips_are_refused_before_any_fit(data, markers, options, message):
    with pytest.raises((jm.ModelError, jm.DataError), match=message):
        screen(data, markers, **options)
