"""CSV files as people and spreadsheets save them."""

import re

import numpy as np
import pandas as pd
import pytest

import jointmodels as jm
from jointmodels.data.tables import make_table, match_ids

MODEL = jm.Model(jm.Longitudinal("y ~ année + arm"), id="id", time="année")
CLEAN = """\
id,année,arm,y,note
1,0,café,1.5,
1,0.5,café,2.25,x
2,0,thé,-3,x
2,1.25,thé,1.234,x
3,0,café,,x
3,2,café,950,
4,1,thé,7,x
"""
OBSERVED = [1.5, 2.25, -3, 1.234, 950, 7]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def fit(tmp_path):
    def fit_file(content, model=MODEL, **options):
        path = tmp_path / "visits.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return model.fit(path, method="ml", **options)

    return fit_file


def with_y(values, separator=",", times=(0, 1, 0, 2, 1, 3)):
    rows = zip("123456", map(str, times), "ababba", values, strict=True)
    return "\n".join(map(separator.join, [("id", "année", "arm", "y"), *rows]))


SAME = {
    "clean": CLEAN,
    "header in capitals": CLEAN.replace("id,année,arm,y", "ID,ANNÉE,Arm,Y"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": GERMAN,
    "semicolons and points": CLEAN.replace(",", ";"),
    "semicolons and a comma in a name": GERMAN.replace("note", "note, if any"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "empty lines at the end": CLEAN + "\n\n",
    "no last line ending": CLEAN.strip(),
    "title": "Trial 7, by id and visit\n\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "spaces": CLEAN.replace(",", " , "),
    "NA": CLEAN.replace("café,,", "café,NA,"),
    "dot": GERMAN.replace("café;;", "café;.;"),
    "trailing separators": re.sub(r"(?m)^\d.*", r"\g<0>,,", CLEAN),
    "unnamed last column": CLEAN.replace("note\n", "note,\n"),
    "row numbers": "\n".join(f"{i or ''},{line}" for i, line in enumerate(CLEAN.splitlines())),
    "stacked files": CLEAN.replace("3,0,", CLEAN.splitlines()[0] + "\n3,0,"),
    "typographic minus": CLEAN.replace("-", "−"),
    "awkward unused text": CLEAN.replace(",x", ',"1,2"', 1).replace(",x", ',"a ""b"";\nc"', 1),
    "ids with decimals": re.sub(r"(?m)^(\d),", r"\1.00,", CLEAN),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_same_as_clean(fit, content):
    result = fit(content)
    rows = result.fitted().reset_index()
    assert list(rows["observed"]) == OBSERVED
    assert list(rows["time"]) == [0, 0.5, 0, 1.25, 2, 1]
    assert list(rows["id"]) == [1, 1, 2, 2, 3, 4]
    assert ("y", "arm[thé]") in result.summary().index


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("name", ["weight, kg", "weight in kg", "date_of_the_test", "a;b", "a|b", "a, b, c, d", "it's"])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_names_may_hold_other_marks(tmp_path, separator, name, order):
    path = tmp_path / "visits.csv"
    rows = [("id", f'"{name}"' if separator in name else name, "time"), ("1", "70.5", "0"), ("2", "81", "3")]
    path.write_text("\n".join(separator.join(row[place] for place in order) for row in rows))
    read = make_table(path, "visits", "id")
    assert list(read.column(name)) == [70.5, 81]
    assert list(read.column("time")) == [0, 3]


POINTS = ["1.234", "950", "2.500", "12.000", "7", "3.001"]
COMMAS = [value.replace(".", ",") for value in POINTS]


@pytest.mark.parametrize(
    "content",
    [with_y(POINTS), with_y(POINTS, ";", [0, 0.5] * 3), *(with_y(COMMAS, mark, ["0", "0,5"] * 3) for mark in ";\t")],
)
def test_three_decimals_follow_the_rest_of_the_file(fit, content):
    assert list(fit(content).fitted()["observed"]) == list(map(float, POINTS))


@pytest.mark.parametrize(
    "content",
    [
        with_y(POINTS, ";"),
        with_y(COMMAS, ";"),
        with_y(POINTS, ";", ["0", "0,5"] * 3),
        with_y(POINTS, ",", ["0", '"0,5"'] * 3),
        with_y(POINTS, "\t"),
        with_y(COMMAS, "\t"),
        with_y(COMMAS, ";", [0, 0.5] * 3),
        with_y([f'"{value}"' for value in COMMAS]),
    ],
)
def test_possible_thousands_are_not_guessed(fit, content):
    with pytest.raises(jm.DataError, match=r"'y', '1[.,]234' \(line 2\) could be a decimal or thousands"):
        fit(content)


REFUSED = {
    "both points and commas.*line 2.*line 3": GERMAN.replace("2,25", "2.25"),
    "holds '1,950.5', for id 3": CLEAN.replace("950", '"1,950.5"'),
    "holds '<0,1', for id 3": GERMAN.replace("950", "<0,1"),
    "holds '#DIV/0!', for id 3": CLEAN.replace("950", "#DIV/0!"),
    "line 3 has 6 cells.*decimal comma": CLEAN.replace("2.25", "2,25"),
    "line 2 has 6 cells": CLEAN.replace("1.5", "1,5"),  # the extra cell is empty
    "line 3 has 4 cells": CLEAN.replace("0.5,", ""),
    "line 4 has 4 cells": CLEAN.replace(",x", ',"a,b"', 1).replace("2,0,", "2,"),  # the commas add up
    r"holds '9.x0050', for id 3": CLEAN.replace("950", "9\x0050"),
    "line 8 has 4 cells": CLEAN[:-3],
    "line 9 has 1 cell .*notes below": CLEAN + "Exported on 1 May",
    "line 9, with the id 'Total'": CLEAN + "Total,4.75,thé,958.984,",
    "line 10, with the id 'Summe'": CLEAN + "\nSumme,4.75,thé,958.984,",
    "the id 'Grand Total'": re.sub(r"(?m)^(\d)", r"P\1", CLEAN) + "Grand Total,4.75,thé,958.984,",
    "missing in line 9": CLEAN + ",4.75,,958.984,",
    "rounded the id on line 8": CLEAN.replace("4,1,", "1.23457E+15,1,"),
    "line 3.*unclosed quote": CLEAN.replace(",x", ',"x', 1),
    r"'année' is missing for id 4 \(line 11 ": "Title\n\n" + CLEAN.replace("4,1,", "\n4,,"),
    "Did you mean 'ids'": CLEAN.replace("id", "ids"),
    "which mark separates the columns": "année,id;y\n1,2;3\n",
    "which mark separates": 'année,"site,id,visit",y\n1,2,3\n',
    "with the id 'Mean'": re.sub(r"(?m)^(\d)", r"P\1", CLEAN) + "Mean,0.7,,160,",
    "with the id 'Moyenne'": re.sub(r"(?m)^(\d)", r"P\1", CLEAN) + "Moyenne,0.7,,160,",
    "with the id 'Sum'": re.sub(r"(?m)^(\d)", lambda id: "ABCD"[int(id[0]) - 1], CLEAN) + "Sum,4.75,,958.984,",
    "commas, semicolons or tabs": CLEAN.replace(",", " "),
    "more than one column named 'y'": CLEAN.replace("note", "y"),
    "has no rows": CLEAN.splitlines()[0],
    "is empty": "",
    "visits.csv": bytes(range(256)) * 4,
}


@pytest.mark.parametrize(("cause", "content"), REFUSED.items(), ids=range(len(REFUSED)))
def test_refused_with_the_cause(fit, cause, content):
    with pytest.raises(jm.DataError, match=cause):
        fit(content)


@pytest.mark.parametrize("separator", ",;\t")
def test_what_only_late_rows_show(tmp_path, separator):
    n, path = 6000, tmp_path / "visits.csv"
    table = pd.DataFrame({"id": np.arange(n), "late": 0.0, "flag": 1, "y": 2.0, "z": 3})
    table = table.astype(str).replace({"0.0": "0", "2.0": "2"})
    table.iloc[-1] = ["007", "0,25" if separator == ";" else "0.25", " NA ", "<1", "−3"]
    table.to_csv(path, sep=separator, index=False)
    read = make_table(path, "visits", "id")
    assert len(match_ids([read], "id")) == n
    assert (read.column("late")[-1], read.column("y")[-1], read.column("z")[-1]) == (0.25, "<1", -3)
    assert np.isnan(read.column("flag")).nonzero()[0].tolist() == [n - 1]
    assert read.rows([n - 1]) == f"line {n + 1} of {path}"


def test_late_rows_can_make_codes_and_unsettle_the_mark(tmp_path, monkeypatch):
    monkeypatch.setattr("jointmodels.data.formats.delimited._CHUNK_CELLS", 5000)
    path = tmp_path / "visits.csv"
    early = "id;t;site;count;z\n" + "1;0,5;1;1,250;1\n" * 6000
    path.write_text(early + "2;1;01;950;low")
    read = make_table(path, "visits", "id")
    assert set(read.column("site")) == {"1", "01"}
    assert set(read.column("z")) == {"1", "low"}
    assert set(read.column("count")) == {1.25, 950}
    path.write_text(early + "2;1;1;950;0.5")
    with pytest.raises(jm.DataError, match="could be a decimal or thousands"):
        make_table(path, "visits", "id").column("count")


def test_true_stays_text_beside_a_chunk_of_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("jointmodels.data.formats.delimited._CHUNK_CELLS", 4)
    path = tmp_path / "visits.csv"
    path.write_text("id,x\n1,TRUE\n2,TRUE\n3,2\n4,2\n")
    assert list(make_table(path, "visits", "id").column("x")) == ["TRUE", "TRUE", "2", "2"]


def test_thousands_set_off_by_spaces(fit):
    values = ["500", "1\u00a0250", "2 000", "1'250,5", "950", "1\u202f000\u202f000"]
    assert list(fit(with_y(values, ";")).fitted()["observed"]) == [500, 1250, 2000, 1250.5, 950, 1e6]


def test_leading_zeros_make_another_id(fit):
    assert set(fit(CLEAN.replace("\n4,", "\n003,")).fitted().reset_index()["id"]) == {"1", "2", "3", "003"}


@pytest.mark.parametrize(
    ("name", "cause"), [("~$lock.csv", "No such file"), ("a.xlsx#visits", "a.xlsx: No such file"), (".", "Cannot read")]
)
def test_unreadable_paths(tmp_path, monkeypatch, name, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(jm.DataError, match=cause):
        MODEL.fit(name, method="ml")


def test_a_saved_frame_gives_the_same_bits(tmp_path):
    visits, subjects = jm.datasets.pbc()
    visits.assign(spiders=visits.spiders.map({0: "FALSE", 1: "TRUE"})).to_csv(tmp_path / "visits.csv")
    subjects.assign(id=subjects.id.astype(np.float64)).to_csv(tmp_path / "subjects.csv", sep=";", decimal=",")
    model = jm.Model(
        jm.Longitudinal("spiders ~ year + drug + age", "binomial"),
        jm.Event("Surv(years, status == 'dead') ~ age", "weibull"),
        id="id",
        time="year",
    )
    from_files = model.fit(str(tmp_path / "visits.csv"), tmp_path / "subjects.csv", method="ml").summary()
    pd.testing.assert_frame_equal(from_files, model.fit(visits, subjects, method="ml").summary(), check_exact=True)
