"""Running a case's checks, and judging a run of many cases."""

import traceback
import warnings
from typing import NamedTuple

import numpy as np

import jointmodels as jm

from .comparisons import Broken, predicted, require
from .relations import Original, Undecided, problems
from .views import View

FIT = "first fit"
# Small cohorts cannot support every model, but a net that mostly gives up would catch nothing.
MOST_UNDECIDED = 0.2


class Verdict(NamedTuple):
    seed: int
    relation: str
    result: str  # "passed", "failed", "refused" or "undecided"
    detail: str = ""

    def __str__(self):
        return f"seed {self.seed}, {self.relation}: {self.result}. {self.detail}".strip()


def _original(case):
    try:
        fit = case.fit(View())
    except (jm.ModelError, jm.DataError) as error:
        raise _Refused(error) from error
    if problems(fit):
        raise Undecided(f"it did not converge: {problems(fit)}")
    table = predicted(case, View(), case.predict(fit, View()))
    require(np.isfinite(table.to_numpy()).all(), "a prediction is not finite")
    return Original(case, fit, table)


class _Refused(Exception):
    """Only the first fit may be refused. After it, a refusal is a failure like any other error."""


def _attempt(case, relation, function, argument):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            warnings.simplefilter("ignore", jm.ConvergenceWarning)
            warnings.simplefilter("error", RuntimeWarning)
            return Verdict(case.seed, relation, "passed"), function(argument)
    except _Refused as error:
        result, detail = "refused", str(error)
    except Undecided as error:
        result, detail = "undecided", str(error)
    except Broken as error:
        result, detail = "failed", str(error)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        result, detail = "failed", f"{type(error).__name__}: {error} ({place.filename}:{place.lineno})"
    if view := getattr(function, "view", None):
        detail += f" [{view}]"
    return Verdict(case.seed, relation, result, detail), None


def judge(case, checks):
    verdict, original = _attempt(case, FIT, _original, case)
    if original is None:
        return [verdict]
    return [verdict, *(_attempt(case, name, check, original)[0] for name, check in checks.items())]


def complaints(verdicts):
    """Why a run does not pass. It is empty if it does."""
    found = [str(verdict) for verdict in verdicts if verdict.result == "failed"]
    fits = [verdict for verdict in verdicts if verdict.relation == FIT]
    checks = [verdict for verdict in verdicts if verdict.relation != FIT]
    for name, group in (("first fits", fits), ("checks", checks)):
        n_undecided = sum(verdict.result in ("refused", "undecided") for verdict in group)
        if n_undecided > MOST_UNDECIDED * len(group):
            found.append(f"{n_undecided} of {len(group)} {name} were refused or undecided")
    return found
