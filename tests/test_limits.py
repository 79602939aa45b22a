"""Input past a stated limit is refused before it can use much memory or time."""

import bz2
import gzip
import json
import lzma
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import jointmodels as jm
from jointmodels.data.tables import make_table

# One process tries every case, with 500 MB more address space than it has once the libraries are loaded.
CHILD = """
import json, resource, sys
import pyarrow.parquet, pyreadstat, python_calamine
import jointmodels as jm

def attempt(formula, path):
    try:
        kind = jm.Event if formula.startswith("Surv") else jm.Longitudinal
        jm.Model(kind(formula), id="id", time="t").fit(path, method="ml", threads=1)
    except (jm.DataError, jm.ModelError) as error:
        return str(error)

cases = json.load(sys.stdin)
attempt("y ~ absent", cases["text id"][1])
with open("/proc/self/statm") as sizes:
    cap = int(sizes.read().split()[0]) * resource.getpagesize() + 500_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(json.dumps({name: attempt(*case) for name, case in cases.items()}))
"""
TEN = "a*b*c*d*e*f*g*h*i*j"
LONG = "I(" + "+".join(["(" + "+".join("x" * 20) + ")"] * 30) + ")"
FORMULAS = {
    "long": ("y ~ " + "x + " * 10**6 + "x", "20,000 characters"),
    "deep": ("y ~ " + "(" * 9000 + "x" + ")" * 9000, "nested more than 60"),
    "chain": ("y ~ " + "x:" * 9000 + "x", "150 operators"),
    "product": ("y ~ " + "*".join(f"x{i}" for i in range(100)), "2,000 terms"),
    "long factors": ("y ~ " + "*".join(LONG.replace("x", name) for name in "abcdefghijkl"), "2,000 terms"),
    "terms that cancel": ("y ~ t" + f" + {TEN} - {TEN}" * 400, "200,000 steps"),
    "many groups": ("y ~ t" + "".join(f"+({TEN}+z{i}|id)" for i in range(600)), "200,000 steps"),
    "basis": ("y ~ ns(t, 1e9)", "from 1 to 50"),
    "random effects": ("y ~ (C(site) | id)", "at most 100 random effects"),
    "text id": ("y ~ code", "code has 30,000 levels, over the limit of 500"),
    "strata": ("Surv(y, t < 9) ~ strata(site)", "150 levels, over the limit of 100"),
    "crossed factors": ("y ~ C(site) * C(t)", "over 2,000 columns"),
}
SMALL = pd.DataFrame({"id": [1, 2], "t": [0.0, 1], "y": [1.0, 2]})
HEADER, BLOCK = b"id,t,y\n", b"1,0,1\n" * 2**20


def streams(compress):
    return lambda path: path.write_bytes(compress(HEADER) + compress(b"\n" * 2**22) * 500)


def archive(path, member, declared):
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr(member, HEADER + BLOCK)
        zipped.getinfo(member).file_size = declared


def workbook(path, **cells):
    book = openpyxl.Workbook()
    for address, value in {"A1": "id", "B1": "t", "C1": "y", "A2": 1, **cells}.items():
        book.active[address] = value
    book.save(path)
    return path


def cells_without_addresses(path):
    rows = b'<row r="1048576">' + b"<c><v>1</v></c>" * 9000 + b"</row></sheetData>"
    with zipfile.ZipFile(workbook(path.with_name("plain.xlsx"))) as plain, zipfile.ZipFile(path, "w") as edited:
        for name in plain.namelist():
            edited.writestr(name, plain.read(name).replace(b"</sheetData>", rows))


def constant_rows(path):
    rows = pa.table({name: pa.nulls(10**7, pa.int8()) for name in SMALL})
    pq.write_table(rows, path, row_group_size=10**7)


def claim(write, pattern, count):
    def written(path):
        write(SMALL, path)
        content, n_changes = re.subn(pattern, lambda match: match[1] + count, path.read_bytes(), flags=re.DOTALL)
        assert n_changes == 1
        path.write_bytes(content)

    return written


BYTES, CELLS = "bytes or more, over the limit of", "cells or more, over the limit of"
FILES = {
    "a.csv.gz": (streams(gzip.compress), BYTES),
    "a.csv.bz2": (streams(bz2.compress), BYTES),
    "a.csv.xz": (streams(lambda data: lzma.compress(data, preset=0)), BYTES),
    "a.zip": (lambda path: archive(path, "a.csv", 2 * 10**9), BYTES),
    "large.xlsx": (lambda path: archive(workbook(path), "xl/worksheets/sheet2.xml", 2 * 10**9), BYTES),
    "understated.xlsx": (lambda path: archive(workbook(path), "xl/styles2.xml", 100), "fails its checksum"),
    "corner.xlsx": (lambda path: workbook(path, XFD1048576="x"), "row 1,048,576 and column 16,384"),
    "edges.xlsx": (lambda path: workbook(path, XFD2=1, A1048576=1), "row 1,048,576 and column 16,384"),
    "unplaced.xlsx": (cells_without_addresses, "reaches row 1,048,5"),
    "corner.xls": (lambda path: shutil.copy(Path(__file__).parent / "files" / path.name, path), "row 65,536"),
    "rows.parquet": (constant_rows, CELLS),
    "rows.dta": (claim(pyreadstat.write_dta, rb"(<N>)\x02\0\0\0", (10**9).to_bytes(4, "little")), CELLS),
    "rows.sav": (claim(pyreadstat.write_sav, rb"\A(.{80})\x02\0\0\0", (10**9).to_bytes(4, "little")), CELLS),
    "wide.csv": (lambda path: path.write_bytes(b"id" + b",x" * 10**6), "over 20,000 columns"),
    "ragged.csv": (lambda path: path.write_bytes(b"id" + b",x" * 19_000 + b"\n1" * 10**5), CELLS),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    folder, ids = tmp_path_factory.mktemp("limits"), np.arange(30_000)
    table = pd.DataFrame({"id": ids, "t": ids % 19, "y": np.sin(ids) + 2, "site": ids % 150})
    table.assign(code="P" + table.id.astype(str)).to_csv(folder / "table.csv")
    cases = {name: (formula, str(folder / "table.csv")) for name, (formula, _) in FORMULAS.items()}
    for name, (write, _) in FILES.items():
        write(folder / name)
        cases[name] = ("y ~ t", str(folder / name))
    child = subprocess.run(
        [sys.executable, "-c", CHILD], input=json.dumps(cases), capture_output=True, text=True, timeout=300
    )
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)


@pytest.mark.parametrize("name", FORMULAS | FILES)
def test_refused_under_a_memory_cap(refusals, name):
    assert re.search((FORMULAS | FILES)[name][1], refusals[name] or "It was fitted.")


def test_the_limits_leave_room_for_real_use(tmp_path):
    assert len(jm.Longitudinal("y ~ (" + " + ".join(f"x{i}" for i in range(40)) + ")^2").right.fixed) == 821
    assert len(jm.Longitudinal("y ~ " + " + ".join(f"snp{i}" for i in range(1500))).right.fixed) == 1501
    assert len(make_table(workbook(tmp_path / "a.xlsx", Z10000="note"), "visits", "id").frame) == 2
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(HEADER + BLOCK))  # packs to a seven-hundredth
    assert len(make_table(tmp_path / "a.csv.gz", "visits", "id").frame) == 2**20


def test_the_limits_on_input_are_documented():
    root = Path(__file__).parents[1]
    page = (root / "docs" / "limits.md").read_text(encoding="utf-8")
    sources = [
        path for layer in ("spec", "data", "design") for path in (root / "src/jointmodels" / layer).rglob("*.py")
    ]
    limits = [
        found
        for path in sources
        for found in re.findall(r"(?m)^(MOST_\w+) = ([\d_]+)(?:  #.*)?$", path.read_text("utf-8"))
    ]
    assert len(limits) > 10
    assert not [name for name, value in limits if not re.search(rf"(?<![\d,]){int(value):,}(?!,?\d)", page)]
