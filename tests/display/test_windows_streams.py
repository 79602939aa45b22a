"""Output that is sent to a file or a pipe on Windows is encoded as cp1252, which has no Greek letters or arrows."""

import ast
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

import jointmodels as jm

PACKAGE = Path(jm.__file__).parent
# These write HTML or figures, or hold patterns that read the user's cells.
NOT_PRINTED = ("display/report/", "display/plots/", "data/columns.py", "data/numerals.py")


def test_models_fits_and_tables_print():
    visits, subjects = jm.datasets.pbc()
    bili = jm.Longitudinal("log(bili) ~ year + (1 + year | id)")
    death = jm.Event("Surv(years, status == 'dead') ~ age * sex + value(bili)", "weibull", name="death")
    fit = jm.Model(bili, death, id="id", time="year").fit(visits, subjects, method="laplace")
    prediction = fit.predict(visits[visits.id == 2], subjects[subjects.id == 2], landmark=1, times=[2])
    model = jm.Model(bili, jm.Longitudinal("stage ~ year", "ordinal"), death, id="id", time="year")
    with pytest.raises(jm.ModelError, match="cycle") as cycle:
        jm.Model(jm.Longitudinal("a ~ value(b)"), jm.Longitudinal("b ~ value(a)"), id="id", time="year")
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    print(model, fit, prediction, fit.hazard_ratios(), fit.priors(), fit.plot, cycle.value, file=stream, flush=True)
    assert b"beta year" in stream.buffer.getvalue()


def test_no_message_or_label_has_a_character_outside_cp1252():
    found = []
    for path in PACKAGE.rglob("*.py"):
        if (name := path.relative_to(PACKAGE).as_posix()).startswith(NOT_PRINTED):
            continue
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        constants = [node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        for text in (node.value for node in constants if isinstance(node.value, str)):
            is_html = "</" in text  # A component carries its equation for the report.
            if not is_html and text.encode("cp1252", "replace").decode("cp1252") != text:
                found.append((name, text))
    assert found == []


def test_the_command_line_prints_a_name_that_the_stream_cannot_encode(tmp_path):
    jm.datasets.pbc()[0].to_csv(tmp_path / "visits.csv", index=False)
    model = 'id = "id"\ntime = "year"\n[[longitudinal]]\nformula = "albumin ~ year"\nname = "β2"\n'
    (tmp_path / "model.toml").write_text(model, "utf-8")
    command = [sys.executable, "-m", "jointmodels", "fit", "model.toml", "--visits", "visits.csv"]
    run = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert run.returncode == 0, run.stderr
    assert rb"\u03b22: albumin" in run.stdout
