"""The code in the README, the manual and the examples runs as written."""

import re
import runpy
import shlex
import sys
import tomllib
from functools import partialmethod
from pathlib import Path

import pytest

import jointmodels as jm
from jointmodels.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]
SMALL = {"dietary.py": ["600"]}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    """A `toml` block is the model file for the commands after it. A `py` block is a fragment, and is only parsed."""
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language in ("python", "py"):
            compiled = compile("\n" * text.count("\n", 0, block.start(2)) + code, page, "exec")
            if language == "python":
                exec(compiled, namespace)
        elif language == "toml":
            Path("model.toml").write_text(code, "utf-8")
        elif language == "sh" and Path("model.toml").exists():
            for arguments in re.findall(r"^jointmodels (.*)", code, re.MULTILINE):
                assert main(shlex.split(arguments)) == 0


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example(script, monkeypatch):
    """For speed, the default fit does not go on to sample."""
    monkeypatch.setattr(jm.Model, "fit", partialmethod(jm.Model.fit, method="laplace"))
    monkeypatch.setattr(sys, "argv", [str(script), *SMALL.get(script.name, [])])
    runpy.run_path(str(script), run_name="__main__")


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: jointmodels\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(jm.__all__)


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    linked = {ROOT / path for path in re.findall(r"\]\(([^#):]+)[#)]", (ROOT / "README.md").read_text("utf-8"))}
    assert [path for path in linked if not path.exists()] == []
    assert set(ROOT.glob("docs/*.md")) <= linked


def test_versions_agree():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    latest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1]
    assert jm.__version__ == declared == latest
