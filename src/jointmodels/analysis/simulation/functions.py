"""The user's functions in place of penalised baselines and s() terms, whose coefficients no summary shows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from jointmodels.components.baselines.base import Column
from jointmodels.design.baselines import SINGULAR_POWER, Baseline
from jointmodels.design.matrices import Columns, Covariate
from jointmodels.design.pieces import Curve, Piece
from jointmodels.design.predictors import Linked, Predictor
from jointmodels.design.quadrature import TimeRule
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.structure import Structure

Function = Callable[[Floats], Floats]
_RULE = TimeRule(15, SINGULAR_POWER)  # The user's hazard may be singular at zero.
_CELLS = 1024
_HALVINGS = 44


def _checked(what: str, function: Any, least: float = -np.inf) -> Function:
    if not callable(function):
        raise ModelError(f"{what} must be a function of an array, not {function!r}.")

    def checked(x: Floats) -> Floats:
        values = np.asarray(function(x), dtype=float)
        if values.shape not in ((), x.shape) or not (np.isfinite(values) & (values >= least)).all():
            raise ModelError(f"{what} must give a finite number{', zero or more,' * (least == 0)} for each value.")
        return np.broadcast_to(values, x.shape)

    return checked


def _jumps(hazard: Function, longest: float) -> Floats:
    """Quadrature must be cut at a step. Halving a cell toward its larger change ends on one, if it has one."""
    edges = np.linspace(1e-6 * longest, longest, _CELLS + 1)
    low = edges[:-1]
    high = edges[1:]
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_left = np.abs(hazard(middle) - hazard(low)) > np.abs(hazard(high) - hazard(middle))
        low = np.where(is_left, low, middle)
        high = np.where(is_left, middle, high)
    return high[~np.isclose(hazard(low), hazard(high), rtol=1e-6, atol=0.0)]


def _log_hazard(hazard: Function, time: Floats, knots: Floats) -> list[Column]:
    return [Column(np.log(np.maximum(hazard(time), np.finfo(float).tiny)), None)]


def given_baselines(
    structure: Structure, predictors: dict[str, Predictor], baselines: Any, longest: dict[str, float]
) -> None:
    """Put them in the predictors' strata. `longest` is how far each event's own clock runs."""
    if not isinstance(baselines := {} if baselines is None else baselines, Mapping):
        raise ModelError("baselines must map events to hazards, as in {'death': lambda t: 0.1 * t}.")
    smooth = [name for name, event in structure.events.items() if not event.is_parametric]
    for name in baselines:
        require_choice("event with a spline or random-walk baseline in baselines=:", name, smooth)
    for name in smooth:
        if name not in baselines:
            raise ModelError(
                f"{name}: its {structure.events[name].baseline} baseline has no parameters to state. Give the "
                f"hazard as a function of time, as in baselines={{{name!r}: lambda t: 0.1 * t}}."
            )
        given = baselines[name]
        strata = predictors[name].strata
        labels = [stratum.label for stratum in strata]
        is_by_stratum = isinstance(given, Mapping) and len(strata) > 1
        given = {str(label): each for label, each in given.items()} if is_by_stratum else dict.fromkeys(labels, given)
        if set(given) != set(labels):
            raise ModelError(f"baselines[{name!r}] must have a function for each of the strata {labels}, and no other.")
        hazards = [_checked(f"baselines[{name!r}]", given[label], least=0.0) for label in labels]
        breaks = np.unique(np.concatenate([_jumps(hazard, longest[name]) for hazard in hazards]))
        for k, hazard in enumerate(hazards):
            strata[k] = strata[k]._replace(baseline=Baseline(partial(_log_hazard, hazard), breaks, breaks, _RULE))


@dataclass(frozen=True, eq=False)
class _GivenCurve(Curve):
    functions: tuple[Function, ...] = ()

    def basis(self, x: Floats, order: int) -> Floats:
        return self.functions[order](x)


@dataclass(frozen=True)
class GivenCurves(Trajectories):
    """Each s() term has one basis function for each of its weights: the user's."""

    functions: dict[int, list[Function]] = field(default_factory=dict)  # by the term's first natural

    def give(self, outcome: str, linked: Linked, values: dict[tuple[str, str], Any], naturals: Floats) -> None:
        """Also sets the term's naturals, so that each function meets its own weight alone."""
        keys = [(outcome, label) for label in dict.fromkeys(linked.labels)]
        self.functions[linked.naturals[0]] = [_checked(f"The parameter {key!r}", values[key]) for key in keys]
        ones = np.tile(np.eye(len(linked.weights)).ravel(), len(linked.components))
        if len(ones) > len(linked.naturals):
            raise ModelError(f"{outcome}: {linked.association.node} interacts with too many columns to be simulated.")
        naturals[linked.naturals[: len(ones)]] = ones

    def basis_functions(self, linked: Linked, columns: Columns) -> list[list[Piece]]:
        if not linked.association.is_spline:
            return super().basis_functions(linked, columns)
        functions = self.functions[linked.naturals[0]]
        width = len(linked.weights)
        found = []
        for i, curve in enumerate(self.curves(linked, columns)):
            given = _GivenCurve(**vars(curve), functions=tuple(functions[i * width : (i + 1) * width]))
            found += [[Piece(Covariate(), curve=given, order=order)] for order in range(width)]
        return found
