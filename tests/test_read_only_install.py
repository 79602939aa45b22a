"""An installation with nowhere to cache its kernels, as in many containers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jointmodels as jm

FIT = """
import jointmodels as jm

visits, _ = jm.datasets.pbc()
fit = jm.Model(jm.Longitudinal("albumin ~ 1"), id="id", time="year").fit(visits, method="ml")
print(fit.summary().estimate.iloc[0])
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows does not take the user's cache folder from the environment")
def test_a_fit_needs_no_cache(tmp_path):
    # Permissions do not stop root, but nobody can make a folder where a file is.
    package = shutil.copytree(
        Path(jm.__file__).parent, tmp_path / "jointmodels", ignore=shutil.ignore_patterns("__pycache__")
    )
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    environment = os.environ | places | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(temporary)}

    run = subprocess.run([sys.executable, "-c", FIT], env=environment, cwd=tmp_path, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    assert float(run.stdout) == pytest.approx(jm.datasets.pbc()[0].albumin.mean())
    assert "Set NUMBA_CACHE_DIR" in run.stderr
    assert not list(temporary.iterdir())
