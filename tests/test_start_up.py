"""The package's names, which are imported when first used."""

import subprocess
import sys

import pytest

import jointmodels as jm


def test_help_imports_no_numerical_library():
    code = "import sys, jointmodels.cli as c; c.make_parser().format_help(); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_name_is_listed_and_found():
    assert [name for name in dir(jm) if not name.startswith("__")] == sorted(jm.__all__)
    assert all(getattr(jm, name).__name__.endswith(name) for name in jm.__all__)
    with pytest.raises(AttributeError, match="Modle"):
        jm.Modle  # noqa: B018
