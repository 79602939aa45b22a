"""Print what pyproject.toml promises, so that .ci/run tests exactly that.

python .ci/declared.py lowest    # every requirement that has a lower bound, pinned to it
python .ci/declared.py python    # the newest Python among the classifiers
"""

import sys
import tomllib
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def lowest() -> str:
    """Exact pins fail on a bound that cannot be installed, which a resolver's "lowest" would quietly pass over."""
    requirements = map(Requirement, chain(PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()))
    return "\n".join(
        f"{requirement.name}=={bound.version}"
        for requirement in requirements
        for bound in requirement.specifier
        if bound.operator == ">="
    )


def newest_python() -> str:
    versions = [each.split(" :: ")[-1] for each in PROJECT["classifiers"] if ":: Python :: 3." in each]
    return max(versions, key=Version)


print({"lowest": lowest, "python": newest_python}[sys.argv[1]]())
