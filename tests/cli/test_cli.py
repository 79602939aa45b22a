"""The `jointmodels` command."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import jointmodels as jm
from jointmodels.cli import main
from jointmodels.display.tables import write_csv
from jointmodels.modelfile import read_model

MARKER = "log(bili) ~ year + (1 | id)"
DEATH = "Surv(years, status == 'dead') ~ drug + value(bili)"
MODEL = f"""\
id = "id"
time = "year"
method = "ml"

[[longitudinal]]
formula = "{MARKER}"

[[event]]
name = "death"
baseline = "weibull"
formula = "{DEATH}"
"""
FIT = ["fit", "model.toml", "--visits", "visits.csv", "--subjects", "subjects.csv"]
PREDICT = ["predict", "fit.jm", "--visits", "new.csv", "--subjects", "subjects.csv", "--times", "5", "8"]
VISITS, SUBJECTS = (table[table.id <= 60] for table in jm.datasets.pbc())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    VISITS.to_csv("visits.csv", index=False)
    SUBJECTS.to_csv("subjects.csv", index=False)
    write_model(MODEL)


def write_model(text):
    Path("model.toml").write_bytes(text if isinstance(text, bytes) else text.encode())


def summary(*arguments):
    assert main([*arguments, "--summary", "out.csv"]) == 0
    return pd.read_csv("out.csv", index_col=[0, 1])


def test_demo(capsys):
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    assert "312 subjects" in out
    assert "death: 140 events" in out
    assert "failed its test" not in out  # sampling would take several times as long


@pytest.mark.parametrize(("arguments", "method"), [([], "ml"), (["--method", "laplace"], "laplace")])
def test_fit_matches_the_library(capsys, arguments, method):
    model = jm.Model(jm.Longitudinal(MARKER), jm.Event(DEATH, "weibull", "death"), id="id", time="year")
    fit = model.fit(VISITS, SUBJECTS, method=method)
    pd.testing.assert_frame_equal(summary(*FIT, *arguments), fit.summary(), rtol=1e-10, atol=0, check_index_type=False)
    assert capsys.readouterr().out == f"{fit}\n"


def test_report(capsys):
    assert main([*FIT, "--report", "fit.html"]) == 0
    assert "value(bili)" in Path("fit.html").read_text(encoding="utf-8")
    for path, cause in (("visits.csv", "input files"), ("fit.pdf", "name it fit.html"), ("no/fit.html", "folder")):
        capsys.readouterr()
        assert main([*FIT, "--save", "fit.jm", "--report", path]) != 0
        assert cause in capsys.readouterr().err
        assert not Path("fit.jm").exists()


def test_layouts_of_files():
    write_model(MODEL.replace("~ year", "~ stage + year"))
    VISITS.merge(SUBJECTS).to_csv("wide.csv")
    VISITS[["id", "year", "chol"]].to_csv("other.csv")
    expected = summary(*FIT)
    for arguments in (
        ["--visits", "wide.csv"],
        ["--visits", "wide.csv", "--subjects", "wide.csv"],
        ["--visits", "other.csv", *FIT[2:]],
    ):
        pd.testing.assert_frame_equal(summary(*FIT[:2], *arguments), expected)


def test_a_model_file_from_notepad():
    expected = summary(*FIT)
    write_model(MODEL.replace("\n", "\r\n").encode("utf-8-sig"))
    pd.testing.assert_frame_equal(summary(*FIT), expected)


def test_advice_works_when_pasted_into_the_model_file(capsys):
    SUBJECTS.assign(drug=SUBJECTS.drug.where(SUBJECTS.id > 1)).to_csv("subjects.csv")
    assert main(FIT) == 1
    write_model(capsys.readouterr().err.split("[[heading]]: ")[1] + MODEL)
    assert main(FIT) == 0
    assert "Dropped 1 subject" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MODEL.replace('"year"', "year"), "line 2"),
        (MODEL.replace("time =", "tiem ="), "Did you mean 'time'"),
        (MODEL.replace("[[event]]", "[[events]]"), "Did you mean 'event'"),
        (MODEL.replace("baseline", "basline"), "Did you mean 'baseline'"),
        (MODEL.replace("[[event]]", "[event]"), "double brackets"),
        (MODEL.replace(f'formula = "{MARKER}"', ""), "needs a formula"),
        (MODEL.replace(f'"{MARKER}"', "3"), "must be text"),
        (MODEL.replace('id = "id"', ""), "id must be a name"),
        (MODEL.replace("log(", "system("), "cannot call 'system'"),
        (MODEL + 'missing = "drop"', "before the first"),
        (MODEL + "self = 1", "no argument 'self'"),
        ("threads = 0\n" + MODEL, "threads must be"),
        (MODEL.encode("utf-16"), "UTF-8"),
        ("", "at least one"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_model_files(capsys, text, cause):
    write_model(text)
    assert main(FIT) == 1
    out, err = capsys.readouterr()
    assert cause in err
    assert not out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "absent.toml"], "Cannot read absent.toml"),
        ([*FIT[:3], "absent.csv"], "Cannot read absent.csv"),
        (FIT[:2], "needs a table of visits"),
        ([*FIT, "--method", "laplase"], "Did you mean 'laplace'"),
        ([*FIT, "--summary", "absent/out.csv"], "folder does not exist"),
        ([*FIT, "--summary", "./visits.csv"], "one of the input files"),
        ([*FIT, "--save", "model.toml"], "one of the input files"),
        ([*FIT, "--save", "out", "--summary", "./out"], "two outputs"),
        ([*FIT, "--save", "."], "it is a folder"),
        ([*FIT, "--subjects", "visits.csv"], "once for each event"),
    ],
)
def test_bad_arguments_stop_before_fitting(capsys, arguments, cause):
    assert main(arguments) == 1
    out, err = capsys.readouterr()
    assert cause in err
    assert not out


@pytest.mark.parametrize(("arguments", "code", "cause"), [(FIT[:4], 1, "no column 'years'"), ([], 2, "usage:")])
def test_the_process_exits_without_a_traceback(arguments, code, cause):
    command = [sys.executable, "-m", "jointmodels", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == code
    assert cause in process.stderr
    assert "Traceback" not in process.stderr


def test_a_fit_that_does_not_converge(capsys):
    SUBJECTS.assign(drug=SUBJECTS.status == "dead").to_csv("subjects.csv")  # separates the events
    assert main([*FIT, "--save", "fit.jm"]) == 3
    assert "did not converge" in capsys.readouterr().err
    with pytest.warns(jm.ConvergenceWarning, match="fit.jm did not converge"):
        assert not jm.load("fit.jm").converged
    tables = ["--visits", "visits.csv", "--subjects", "subjects.csv"]
    assert main(["predict", "fit.jm", *tables, "--landmark", "2", "--times", "5", "--out", "risks.csv"]) == 3
    printed = capsys.readouterr()
    assert printed.out.startswith("NOT CONVERGED: ") and printed.err.count("did not converge") == 1
    assert len(pd.read_csv("risks.csv"))


def test_interruption(monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(jm.Model, "fit", interrupt)
    assert main(FIT) == 130
    assert "interrupted" in capsys.readouterr().err


def test_text_that_a_spreadsheet_would_run_stays_text():
    SUBJECTS.rename(columns={"age": "@SUM(A1)"}).to_csv("subjects.csv")
    write_model(MODEL.replace('"death"', '"=1+1"').replace("drug", "`@SUM(A1)`"))
    table = summary(*FIT)
    assert ("'=1+1", "'@SUM(A1)") in table.index
    assert table.loc[("'=1+1", "Intercept"), "estimate"] < 0  # a negative number stays a number


def library_fit(**options):
    model = jm.Model(jm.Longitudinal(MARKER), jm.Event(DEATH, "weibull", "death"), id="id", time="year")
    return model.fit(VISITS, SUBJECTS, method="ml", **options)


def test_a_survey_and_a_start_in_the_model_file():
    SUBJECTS.assign(w=1 + SUBJECTS.id % 3).to_csv("weighted.csv")
    Path("models").mkdir()
    library_fit().save("models/first.jm")
    Path("models/survey.toml").write_text(f'start = "first.jm"\n{MODEL}\n[design]\nweights = "w"')
    arguments = ["fit", "models/survey.toml", "--visits", "visits.csv", "--subjects", "death=weighted.csv"]
    model, _ = read_model(Path("model.toml"))
    fit = model.fit("visits.csv", "weighted.csv", "ml", design=jm.Survey("w"), start=library_fit())
    pd.testing.assert_frame_equal(summary(*arguments), fit.summary(), rtol=1e-10, atol=0, check_index_type=False)
    assert main([*arguments, "--save", "models/first.jm"]) == 1


def test_a_workbook_is_not_overwritten(capsys):
    Path("book.xlsx").touch()
    assert main([*FIT[:3], "book.xlsx#visits", "--summary", "book.xlsx"]) == 1
    assert "one of the input files" in capsys.readouterr().err


@pytest.mark.parametrize(("failing", "kept"), [("out.csv", "fit.jm"), ("fit.jm", "out.csv")])
def test_one_failed_output_does_not_cost_the_others(monkeypatch, capsys, failing, kept):
    def replace(draft, target, real=os.replace):
        if Path(target).name == failing:
            raise OSError(28, "No space left on device")
        real(draft, target)

    monkeypatch.setattr(os, "replace", replace)
    assert main([*FIT, "--summary", "out.csv", "--save", "fit.jm"]) == 1
    assert f"Cannot write {failing}: No space" in capsys.readouterr().err
    assert Path(kept).exists()
    assert not Path(failing).exists()


def test_headings_and_ids_stay_text():
    write_csv(pd.DataFrame({"id": ["=1+1", "a"], "@x": [-1.5, 2]}), Path("out.csv"))
    assert Path("out.csv").read_text() == "id,'@x\n'=1+1,-1.5\na,2.0\n"


def test_the_model_file_in_the_help_works(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--help"])
    write_model(capsys.readouterr().out.split("Python calls:")[1].split("Exits")[0])
    assert main([*FIT, "--method", "ml"]) == 0


def test_predict_matches_the_library(capsys):
    assert main([*FIT, "--save", "fit.jm"]) == 0
    new = VISITS[VISITS.id.isin([2, 7])]
    new.to_csv("new.csv", index=False)
    options = ["--landmark", "2", "--at-risk-from", "3", "--level", "0.8", "--out-longitudinal", "means.csv"]
    assert main([*PREDICT, *options, "--out", "risks.csv"]) == 0
    expected = library_fit().predict(new, SUBJECTS, landmark=2, times=[5, 8], at_risk_from=3, level=0.8)
    for name, table in (("risks.csv", expected.events), ("means.csv", expected.longitudinal)):
        pd.testing.assert_frame_equal(pd.read_csv(name), table, rtol=1e-9, check_dtype=False)
    assert "event_free" in capsys.readouterr().out


def test_predict_without_events():
    write_model(MODEL.split("[[event]]")[0])
    assert main([*FIT[:4], "--save", "fit.jm"]) == 0
    assert main(["predict", "fit.jm", "--visits", "visits.csv", "--times", "20", "--out", "out.csv"]) == 0
    assert set(pd.read_csv("out.csv").outcome) == {"bili"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["predict", "model.toml", *PREDICT[2:]], "not a fit saved by jointmodels"),
        ([*PREDICT, "--out", "fit.jm"], "one of the input files"),
        ([*PREDICT, "--out-states", "states.csv"], "no states predictions"),
        ([*PREDICT, "--landmark", "9"], "--at-risk-from"),
        ([*PREDICT, "--out", "risks.xlsx"], "written as CSV"),
        ([*PREDICT, "nan"], "finite"),
        ([*PREDICT[:4], "--times", "5"], "drug"),
    ],
)
def test_bad_predictions(capsys, arguments, cause):
    library_fit().save("fit.jm")
    VISITS[VISITS.id == 2].to_csv("new.csv", index=False)
    assert main(arguments) == 1
    out, err = capsys.readouterr()
    assert cause in err
    assert not out
