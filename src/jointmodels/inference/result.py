"""What every method returns, and the faults that any of them can find at the mode."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jointmodels.design.design import Design
from jointmodels.design.priors import Priors
from jointmodels.engine.lanes import Floats
from jointmodels.errors import counted, first_few
from jointmodels.inference.estimates import Estimates
from jointmodels.inference.mixture import Mixture
from jointmodels.inference.mode import Mode

_MOST_INTEGRAL_ERROR = 0.25  # in SDs
_LEAST_ENTRY_CHANCE, _UNLIKELY_SHARE = 1e-3, 0.01  # Only this share of the subjects may have had less.
_LEAST_SD, _LEAST_SHARE = 0.02, 0.1  # of the outcome's spread, and of the effect's own SD


class Levels(NamedTuple):
    """Of the rules that the fit found it needed."""

    working: int  # over the random effects
    finest: int
    time: int


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What holds no subject's values, and so can be saved."""

    method: str
    estimates: Estimates
    levels: Levels
    account: str  # one line on what ran and how accurate it is
    problems: list[str]  # empty if it converged
    diagnostics: dict[str, Any]
    mixture: Mixture | None = None  # the Laplace posterior, under any Bayesian method
    prior_descriptions: dict[tuple[str, str], str] | None = None


@dataclass(frozen=True, kw_only=True)
class Result(Findings):
    mode: Mode
    priors: Priors | None = None


def make_result(
    method: str,
    mode: Mode,
    estimates: Estimates,
    account: str,
    problems: list[str],
    diagnostics: dict[str, Any],
    mixture: Mixture | None = None,
) -> Result:
    return Result(
        method=method,
        mode=mode,
        estimates=estimates,
        levels=Levels(mode.target.level, mode.finest_level, mode.time_level),
        account=account,
        problems=problems,
        diagnostics=diagnostics,
        mixture=mixture,
    )


def name_worst(design: Design, badness: Floats, limit: float) -> str:
    """The coordinates beyond a limit, worst first."""
    coordinates = [design.ledger.coordinates[i] for i in np.argsort(-badness) if not badness[i] <= limit]
    return first_few(dict.fromkeys(f"({coordinate.outcome}, {coordinate.term})" for coordinate in coordinates))


def is_singular(design: Design, theta: Floats) -> bool:
    """Whether some random effect has next to no spread, or none that the others do not explain."""
    root = np.linalg.solve(design.covariance.basis, design.expand(theta[None])[1][0])
    sds = np.linalg.norm(root, axis=1)
    unexplained = np.linalg.norm(np.linalg.inv(root), axis=0) ** -1.0
    return bool((unexplained < np.maximum(_LEAST_SD, _LEAST_SHARE * sds)).any())


def integral_problems(design: Design, over: str, error: Floats) -> list[str]:
    names = name_worst(design, error, _MOST_INTEGRAL_ERROR)
    return [f"the integral over {over} is too rough for {names}"] if names else []


def _entry_problems(mode: Mode) -> list[str]:
    """Everyone in the data did live to enter. If by the model they hardly could have, it reaches back too far."""
    likelihood = mode.target.likelihood
    if likelihood.layout.stride == 1:
        return []
    chances = likelihood.entry_chances(mode.model.theta, mode.target.frames, likelihood.rule(mode.target.level))
    if np.quantile(chances, _UNLIKELY_SHARE) >= _LEAST_ENTRY_CHANCE:
        return []
    unlikely = counted(int((chances < _LEAST_ENTRY_CHANCE).sum()), "subject")
    return [
        f"the correction for delayed entry gives {unlikely} under 1 chance in {1 / _LEAST_ENTRY_CHANCE:,.0f} of living "
        "to enter, so the model does not hold back to the origin. Leave origin= out"
    ]


def mode_problems(design: Design, mode: Mode) -> list[str]:
    problems = []
    if not mode.is_peak:
        unsettled = np.abs(mode.model.step) / mode.model.sd if mode.model.decrement > 1e-3 else mode.model.sd
        problems.append(f"no peak was found; weakest: {name_worst(design, unsettled, 0.5 * unsettled.max())}")
    problems += integral_problems(design, "the random effects", mode.integration_error)
    return problems + integral_problems(design, "time", mode.time_error) + _entry_problems(mode)


def mode_diagnostics(mode: Mode) -> dict[str, Any]:
    return {
        "distance_to_mode": float(np.sqrt(abs(mode.model.decrement))),
        "nodes": mode.target.likelihood.rule(mode.finest_level).size,
        "integration_error": float(mode.integration_error.max()),
        "time_integration_error": float(mode.time_error.max()),
    }


def integral_account(mode: Mode) -> str:
    error = max(mode.integration_error.max(), mode.time_error.max())
    return f"finer integrals move no estimate by more than {max(error, 0.001):.1g} SD"
