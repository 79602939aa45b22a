"""However a column is stored, it gives the same numbers, or the same levels in the same order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jointmodels as jm
from jointmodels.data.tables import make_table

VISITS = jm.datasets.pbc()[0].query("id <= 60")


def column(cells):
    return make_table(pd.DataFrame({"x": cells}), "visits", "id").column("x")


def estimates(visits, formula="albumin ~ year + ascites", family="gaussian"):
    model = jm.Model(jm.Longitudinal(formula, family), id="id", time="year")
    return model.fit(visits, method="ml", missing="drop").summary()["estimate"]


def test_text_sorts_as_in_r():
    # levels(factor(...)) in an English locale
    labels = ["Zinc", "placebo", "Yes", "no", "élevé", "faible", "A", "a"]
    assert list(column(labels).categories) == ["a", "A", "élevé", "faible", "no", "placebo", "Yes", "Zinc"]


def test_an_outcome_of_no_and_capital_yes_models_yes():
    labelled = VISITS.assign(ascites=VISITS.ascites.map({0: "no", 1: "Yes"}))
    np.testing.assert_allclose(*(estimates(each, "ascites ~ year", "binomial") for each in (labelled, VISITS)))


@pytest.mark.parametrize("ordered", [False, True])
def test_an_arrow_dictionary_keeps_its_order(ordered):
    declared = pd.Categorical(["high", None, "low", "mid"], ["low", "mid", "high"], ordered=ordered)
    cells = pa.table({"x": declared}).to_pandas(types_mapper=pd.ArrowDtype)["x"]
    assert list(column(cells).categories) == ["low", "mid", "high"]
    assert list(column(cells).codes) == [2, -1, 0, 1]


def test_codes_stay_labels_beside_a_missing_one():
    assert list(column(["1", "2", "NA", "3"]).codes) == [0, 1, -1, 2]
    np.testing.assert_array_equal(column(["1.5", "NA", "3"]), [1.5, np.nan, 3])


@pytest.mark.parametrize(
    "stored",
    [
        lambda table: table.astype({name: pd.SparseDtype(float, 0.0) for name in ("id", "year", "ascites", "albumin")}),
        lambda table: pl.from_pandas(table).with_columns(pl.col("id").cast(pl.Int128), big=pl.lit(2**100, pl.Int128)),
        lambda table: table.rename(columns=str.upper),
        lambda table: table.assign(Albumin=0.0, YEAR=0.0),
    ],
    ids=["sparse", "Int128", "capitals", "the exact name wins"],
)
def test_same_as_plain_columns(stored):
    before = VISITS.copy()
    pd.testing.assert_series_equal(estimates(stored(VISITS)), estimates(VISITS))
    pd.testing.assert_frame_equal(VISITS, before)


def test_a_column_that_the_model_names_is_not_taken_for_another():
    with pytest.raises(jm.DataError, match="no column 'Ascites'"):
        estimates(VISITS, "albumin ~ ascites + Ascites")


def test_a_few_doses_with_thousands_are_not_a_factor():
    with pytest.raises(jm.DataError, match="dose looks numeric"):
        estimates(VISITS.assign(dose=np.resize(["500", "1 250", "2 000"], len(VISITS))), "albumin ~ dose")


def test_a_footer_in_a_frame_is_refused():
    footer = pd.DataFrame({"id": ["Mean"], "year": [3.0], "albumin": [3.4], "ascites": [0.1]})
    with pytest.raises(jm.DataError, match="with the id 'Mean'"):
        estimates(pd.concat([VISITS.assign(id="P" + VISITS.id.astype(str)), footer]))
