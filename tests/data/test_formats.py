"""Parquet, Excel, SAS, Stata, SPSS and compressed files: the clean result, or a message that names the cause."""

import datetime
import gzip
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

import jointmodels as jm
from jointmodels.data.cohort import DataRules, assemble_cohort

HEADER = ["id", "t", "arm", "y"]
ROWS = [
    [1, 0, "café", 1.5],
    [1, 0.5, "café", 2.25],
    [2, 0, "thé", -3],
    [2, 1.25, "thé", 1.234],
    [3, 0, "café", None],
    [3, 2, "café", 950],
    [4, 1, "thé", 7],
]
TABLE = pd.DataFrame(ROWS, columns=HEADER)
VISITS, SUBJECTS = (table[table.id <= 60] for table in jm.datasets.pbc())
OLD_WORKBOOK = Path(__file__).parents[1] / "files" / "visits.xls"  # ROWS under a title, and again with an error cell

WRITERS = {
    ".csv": lambda table, path: table.to_csv(path, index=False),
    ".tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    **dict.fromkeys([".csv.gz", ".csv.bz2", ".csv.xz", ".zip"], lambda table, path: table.to_csv(path, index=False)),
    ".parquet": pd.DataFrame.to_parquet,
    ".xlsx": lambda table, path: table.to_excel(path, index=False, engine="openpyxl"),
    ".sas7bdat": pyreadstat.write_sas7bdat,
    ".xpt": pyreadstat.write_xport,
    ".dta": pyreadstat.write_dta,
    ".sav": pyreadstat.write_sav,
    ".zsav": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
}
BINARY = [suffix for suffix in WRITERS if suffix not in (".csv", ".tsv")]
TYPED = [".parquet", ".xlsx", ".sas7bdat", ".xpt", ".dta", ".sav"]


@pytest.fixture
def save(tmp_path):
    def saved(table, suffix, name="visits", **options):
        WRITERS[suffix](table, path := tmp_path / f"{name}{suffix}", **options)
        return path

    return saved


def model(*outcomes):
    return jm.Model(*(outcomes or [jm.Longitudinal("y ~ t + arm")]), id="id", time="t")


def read(path, *outcomes):
    return assemble_cohort(model(*outcomes)._structure, path, None, DataRules())


def assert_clean(path):
    cohort = read(path)
    rows = cohort.markers["y"]
    assert cohort.ids[rows.subject].tolist() == [1, 1, 2, 2, 3, 4]
    assert rows.time.tolist() == [0, 0.5, 0, 1.25, 2, 1]
    assert rows.response.tolist() == [1.5, 2.25, -3, 1.234, 950, 7]
    assert list(rows.by_subject["arm"]) == ["café", "thé", "café", "thé"]


def refused(path, cause, *outcomes):
    with pytest.raises(jm.DataError, match=cause):
        read(path, *outcomes)


# Every format


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_fit_from_files_is_the_fit_from_frames(save, suffix):
    visits, subjects = VISITS.round(8), SUBJECTS.round(8)  # Excel keeps 15 digits
    joint = jm.Model(
        jm.Longitudinal("log(chol) ~ year + sex + (1 | id)"),
        jm.Event("Surv(years, status == 'dead') ~ age + drug", "weibull"),
        id="id",
        time="year",
    )
    from_files = joint.fit(save(visits, suffix), str(save(subjects, suffix, "subjects")), method="ml", threads=1)
    expected = joint.fit(visits, subjects, method="ml", threads=1)
    pd.testing.assert_frame_equal(from_files.summary(), expected.summary(), check_exact=True)
    pd.testing.assert_frame_equal(from_files.random_effects(), expected.random_effects(), check_exact=True)


@pytest.mark.parametrize("suffix", TYPED)
@pytest.mark.parametrize(
    "table",
    [
        TABLE.assign(y=["1.5", " 2.25", "-3", "1.234", "NA", "950", "7"], id=TABLE.id.astype(str)),
        TABLE.assign(y=["1,5", "2,25", "-3", "1,234", ".", "950", "7"], arm=TABLE.arm + " "),
        TABLE.reindex([0, 1, -1, 2, 3, 4, 5, 6, -1]).fillna({"arm": ""}).reset_index(drop=True),
        TABLE.assign(seen=datetime.date(2020, 1, 1)),
        TABLE.rename(columns=str.upper),
    ],
    ids=["numbers as text", "decimal commas", "blank rows", "unused dates", "capitals"],
)
def test_same_as_clean(save, suffix, table):
    assert_clean(save(table, suffix))


@pytest.mark.parametrize("suffix", TYPED)
def test_text_ids_keep_their_zeros(save, suffix):
    assert list(read(save(TABLE.assign(id=["7", "7", "007", "007", "8", "8", "9"]), suffix)).ids) == ["007", *"789"]


@pytest.mark.parametrize("suffix", TYPED)
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.assign(t=datetime.date(2020, 1, 1)), "'t' holds dates"),
        (TABLE.assign(id=[*"112233", "Total"]), "with the id 'Total'"),
        (TABLE.assign(y=[*"123456", "<0.1"]), "'<0.1', for id 4"),
        (TABLE.assign(y=[*"123456", "1,234"]), "decimal or thousands. Store the column as numbers"),
        (TABLE.assign(arm=[*"aabbaa", "#REF!"]), "'#REF!', for id 4"),
        (TABLE.rename(columns={"id": "ids"}), "Did you mean 'ids'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_with_the_cause(save, suffix, table, cause):
    refused(save(table, suffix), cause)


@pytest.mark.parametrize("suffix", BINARY)
def test_a_truncated_file_never_gives_fewer_rows(save, suffix):
    path = save(VISITS[["id", "year", "bili"]].set_axis(["id", "t", "y"], axis="columns"), suffix)
    whole = path.read_bytes()
    # The third ends one of a transport file's 80-byte records, within a row.
    for length in (40, len(whole) // 3 + 1, len(whole) // 480 * 240 + 80, len(whole) - 101):
        path.write_bytes(whole[:length])
        refused(path, "truncated, damaged or not", jm.Longitudinal("y ~ t"))


@pytest.mark.parametrize("suffix", BINARY)
def test_content_must_match_the_suffix(save, suffix):
    path, text = save(TABLE, suffix), save(TABLE, ".csv", "text")
    refused(path.rename(path.with_name("other.csv")), "despite its name, it is a.*Rename it to end in")
    refused(text.rename(path), "does not begin as .* files do. If it is text")


def test_only_text_is_read_compressed(save, tmp_path):
    (path := tmp_path / "visits.dta.gz").write_bytes(gzip.compress(save(TABLE, ".dta").read_bytes()))
    refused(path, "holds a Stata file.*Unpack it")
    with zipfile.ZipFile(path := tmp_path / "both.zip", "w") as archive:
        archive.writestr("a.csv", "id,t")
        archive.writestr("b.csv", "id,t")
    refused(path, "one text file, but holds a.csv, b.csv")


def test_formats_that_are_not_read(save):
    path = save(TABLE, ".xlsx")
    refused(path.rename(path.with_suffix(".ods")), "save it as CSV or .xlsx")


@pytest.mark.parametrize(
    ("suffix", "module"), [(".parquet", "pyarrow.parquet"), (".xlsx", "python_calamine"), (".sav", "pyreadstat")]
)
def test_a_missing_reader_names_the_extra(save, monkeypatch, suffix, module):
    path = save(TABLE, suffix)
    monkeypatch.setitem(sys.modules, module, None)
    refused(path, r"pip install 'jointmodels\[files\]'")


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_stata])
def test_single_precision(tmp_path, write):
    path = tmp_path / ("visits.dta" if write is pd.DataFrame.to_stata else "visits.parquet")
    write(TABLE.astype({"id": np.float32, "t": np.float32, "y": np.float32}), path)
    assert_clean(path)
    write(TABLE.assign(id=(TABLE.id + 123456780).astype(np.float32)), path)
    refused(path, "stored as float32, which rounds")


# Parquet


def test_parquet_keeps_categories_indexes_and_long_ids(save):
    table = TABLE.assign(id=(TABLE.id + 2**60 // 10).astype("Int64"), arm=pd.Categorical(TABLE.arm, ["thé", "café"]))
    cohort = read(save(table.reindex(range(8)).assign(unused=[["a"]] * 7 + [None]).set_index("id"), ".parquet"))
    assert_array_equal(cohort.ids - 2**60 // 10, [1, 2, 3, 4])
    assert list(cohort.markers["y"].by_subject["arm"].categories) == ["thé", "café"]


def test_parquet_with_a_range_of_ids_as_its_index(save):
    table = TABLE.drop(columns="id").set_axis(pd.RangeIndex(10, 24, 2, name="id"))
    assert list(read(save(table, ".parquet")).ids) == [10, 12, 14, 16, 18, 20, 22]


def test_parquet_from_polars_does_not_order_levels_by_row(tmp_path):
    table = pl.from_pandas(TABLE[::-1]).with_columns(pl.col("arm").cast(pl.Categorical))
    table.write_parquet(path := tmp_path / "visits.parquet")
    assert list(read(path).markers["y"].by_subject["arm"].categories) == ["café", "thé"]


@pytest.mark.parametrize("suffix", [".sas7bdat", ".xpt", ".dta"])
def test_a_latin_1_byte_and_an_impossible_date(save, suffix):
    table = TABLE.assign(arm=TABLE.arm.str.replace("é", "#"), seen=1e15)
    path = save(table, suffix, variable_format={"seen": "%td" if suffix == ".dta" else "DATE9."})
    path.write_bytes(path.read_bytes().replace(b"caf#", b"caf\xe9").replace(b"th#", b"th\xe9"))
    assert_clean(path)
    refused(path, "'seen' has an impossible date in row 1", jm.Longitudinal("y ~ seen"))


@pytest.mark.parametrize("suffix", [".csv", *TYPED])
def test_codes_with_leading_zeros_are_a_factor(save, suffix):
    cohort = read(save(TABLE.assign(arm=["01", "01", "02", "02", "03", "03", "01"]), suffix))
    assert list(cohort.markers["y"].by_subject["arm"]) == ["01", "02", "03", "01"]


@pytest.mark.parametrize("suffix", [".parquet", ".sas7bdat", ".dta", ".sav"])
def test_a_few_numbers_declared_as_text_are_a_factor(save, suffix):
    assert list(read(save(TABLE.assign(arm=[*"1122331"]), suffix)).markers["y"].by_subject["arm"]) == [*"1231"]


# Excel


@pytest.fixture
def workbook(tmp_path):
    def saved(rows=(HEADER, *ROWS), cells=(), merge=None, sheets=(), hide=False):
        book = openpyxl.Workbook()
        for name, content in {"visits": rows, **dict(sheets)}.items():
            sheet = book.create_sheet(name, 0)
            sheet.sheet_state = "hidden" if hide and name != "visits" else "visible"
            for row in content:
                sheet.append(row)
        for address, value in dict(cells).items():
            book["visits"][address] = value
        if merge:
            book["visits"].merge_cells(merge)
        book.active = book["visits"]
        book.save(path := tmp_path / "trial.xlsx")
        return path

    return saved


def edited(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))
    return path


@pytest.mark.parametrize(
    "layout",
    [
        {"rows": [["Trial 7"], [], HEADER, *ROWS], "merge": "A1:D1"},
        {"rows": [[None, None, *row] for row in ([], HEADER, *ROWS)]},
        {"rows": [[f" {name} " for name in HEADER], *ROWS]},
        {"rows": [HEADER, *ROWS[:3], [], HEADER, *ROWS[3:]]},
        {"cells": {"D2": "1.5", "A3": "1", "D6": "NA"}},
        {"cells": {"D2": "1,5", "D6": "#N/A"}},
        {"cells": {"E1": "unused", "E2": "#REF!", "E3": "=1+1", "E4": datetime.date(2020, 1, 1)}, "merge": "E4:E5"},
        {"merge": "A2:A3"},
        {"sheets": {"notes": [["Exported on", "1 May"]]}},
        {"sheets": {"old": [HEADER, *ROWS[:2]]}, "hide": True},
    ],
)
def test_workbooks_as_people_lay_them_out(workbook, layout):
    assert_clean(workbook(**layout))


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"cells": {"D3": "#DIV/0!"}}, r"y holds '#DIV/0!', for id 1 \(row 3 "),
        ({"cells": {"A8": "#REF!"}}, "id on row 8 is the spreadsheet error"),
        ({"cells": {"D2": datetime.date(2020, 5, 1)}}, r"'y' holds dates.*2020-05-01.*\(row 2 "),
        ({"cells": {"A8": datetime.date(2020, 1, 2)}}, r"'id' holds dates.*\(row 8 "),
        ({"cells": {"D3": "=9/4"}}, "'y' has a formula with no saved result in row 3"),
        ({"cells": {"E1": "z", "A9": "=A8", "D9": "=D8"}}, "'id' has a formula with no saved result in row 9"),
        ({"cells": {"A8": 1234567890123450}}, "over 15 digits in row 8"),
        ({"cells": {"A10": "Mean", "D10": 159.8}}, "row 10, with the id 'Mean'"),
        ({"cells": {"C9": "Total", "D9": 959}}, "id 'id' is missing in row 9"),
        ({"merge": "D2:D3"}, "'y' has merged cells at row 2"),
        ({"merge": "B4:C4"}, "'(t|arm)' has merged cells at row 4"),
        ({"rows": [HEADER]}, "has no rows"),
        ({"rows": []}, "is empty"),
        ({"sheets": {"site 2": [HEADER, *ROWS]}}, "several sheets.*'site 2', 'visits'.*trial.xlsx#site 2"),
        ({"sheets": {"site 2": [["ID", "t"], [1, 2]]}}, "several sheets"),
    ],
)
def test_workbooks_refused_with_the_cause(workbook, layout, cause):
    refused(workbook(**layout), cause)


def test_formulas_give_their_saved_results(workbook):
    def saved_as(value):
        path = workbook(cells={"D3": "=9/4"})
        with zipfile.ZipFile(path) as archive:
            spaced = any(b"<v />" in archive.read(name) for name in archive.namelist())
        return edited(path, b"</f><v />" if spaced else b"</f><v></v>", b"</f><v>%s</v>" % value)

    assert_clean(saved_as(b"2.25"))
    refused(saved_as(b"0"), "no saved result")  # as XlsxWriter leaves it, asking Excel to calculate
    assert 0 in read(edited(saved_as(b"0"), b'fullCalcOnLoad="1"', b"")).markers["y"].response


def test_a_sheet_is_named_after_a_hash(workbook):
    path = workbook(sheets={"people #1": [["id", "end", "dead"], *([i, i + 2, i != 2] for i in range(1, 5))]})
    assert_clean(f"{path}#visits")
    assert_clean(Path(f"{path}#Visits"))
    refused(f"{path}#vists", "no sheet 'vists'. Did you mean 'visits'")
    structure = model(jm.Longitudinal("y ~ t"), jm.Event("Surv(end, dead) ~ 1"))._structure
    episodes = assemble_cohort(structure, f"{path}#visits", f"{path}#people #1", DataRules()).events["event"]
    assert (episodes.time.tolist(), episodes.happened.tolist()) == ([3, 4, 5, 6], [True, False, True, True])


def test_old_workbooks(tmp_path):
    assert_clean(f"{OLD_WORKBOOK}#visits")
    refused(f"{OLD_WORKBOOK}#broken", r"'#DIV/0!', for id 1 \(row 5 ")
    refused(OLD_WORKBOOK, "several sheets")
    (cut := tmp_path / "cut.xls").write_bytes(OLD_WORKBOOK.read_bytes()[:2000])
    refused(cut, "truncated, damaged or not")


# Value labels

PEOPLE = SUBJECTS.assign(dead=(SUBJECTS.status == "dead") * 1, stage=SUBJECTS.id % 3 + 1, t=0.0)
LABELS = {
    "dead": {0: "no", 1: "yes"},
    "status": {1: "alive", 2: "transplant", 3: "dead"},
    "drug": {1: "placebo", 2: "penicillamine"},
    "stage": {1: "mild", 2: "bad", 3: "awful", 9: "Don't know"},
    "age": {-9: "Refused", 50: "fifty"},
}
CODED = PEOPLE.assign(
    **{name: PEOPLE[name].map({text: code for code, text in LABELS[name].items()}) for name in ("status", "drug")}
)


@pytest.fixture(params=[".dta", ".sav"])
def labelled(request, save):
    return lambda table=CODED, labels=LABELS: save(table, request.param, variable_value_labels=labels)


def estimates(outcome, table):
    return model(outcome).fit(table, method="ml", threads=1).summary()["estimate"]


@pytest.mark.parametrize("status", ["dead", "dead == 'yes'", "status == 'dead'", "status == 3", "status > 2"])
def test_a_labelled_status_answers_to_labels_and_codes(labelled, status):
    episodes = read(labelled(), jm.Event(f"Surv(years, {status}) ~ age")).events["event"]
    assert_array_equal(episodes.happened, PEOPLE.status == "dead")


def test_a_labelled_covariate_is_a_factor_in_the_order_of_its_codes(labelled):
    event = jm.Event("Surv(years, dead) ~ drug + age + I(stage + 0)", "exponential")
    expected = estimates(event, PEOPLE.assign(drug=pd.Categorical(PEOPLE.drug, ["placebo", "penicillamine"])))
    pd.testing.assert_series_equal(estimates(event, labelled()), expected)
    assert ("event", "drug[penicillamine]") in expected.index


@pytest.mark.parametrize(("name", "family"), [("stage", "ordinal"), ("stage", "gaussian"), ("dead", "binomial")])
def test_a_labelled_outcome(labelled, name, family):
    outcome = jm.Longitudinal(f"{name} ~ age", family)
    result = estimates(outcome, labelled())
    assert_array_equal(result, estimates(outcome, PEOPLE))
    assert family != "ordinal" or ("stage", "cut(mild|bad)") in result.index


@pytest.mark.parametrize(("name", "code", "label"), [("age", -9, "Refused"), ("stage", 9, "Don't know")])
def test_a_code_for_no_answer_is_not_a_measurement(labelled, name, code, label):
    table = CODED.assign(**{name: CODED[name].mask(CODED.id == 5, code)})
    refused(labelled(table), f"{label}.*for id 5", jm.Longitudinal(f"{name} ~ 1"))


def test_encoded_ids_and_numbers_are_their_labels(labelled):
    labels = {"id": dict(enumerate(["P9", "P8", "P7", "P6"], 1)), "y": {1: "10", 2: "2.5"}}
    cohort = read(labelled(TABLE.assign(y=[1, 1, 1, 1, 2, 2, 2]), labels))
    assert list(cohort.ids) == ["P6", "P7", "P8", "P9"]
    assert cohort.markers["y"].response.tolist() == [2.5, 2.5, 2.5, 10, 10, 10, 10]


def test_declared_missing_codes(save):
    assert_clean(save(TABLE.fillna(-99), ".sav", missing_ranges={"y": [-99]}, variable_value_labels={"y": {-99: "x"}}))
    tagged = TABLE.astype({"y": object}).fillna("a")
    assert_clean(save(tagged, ".dta", missing_user_values={"y": ["a"]}, variable_value_labels={"y": {"a": "Refused"}}))


def test_a_transport_file_with_two_tables(save):
    whole = (path := save(TABLE, ".xpt")).read_bytes()
    path.write_bytes(whole + whole[240:])
    refused(path, "several tables")
