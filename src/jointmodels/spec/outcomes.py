"""The two kinds of outcome."""

from collections.abc import Callable, Mapping
from inspect import signature
from math import isfinite
from numbers import Real
from typing import Any

from jointmodels.errors import ModelError, require_choice, suggestion
from jointmodels.spec.families import FAMILIES
from jointmodels.spec.functions import check_expression
from jointmodels.spec.syntax import Call, column_names, is_call, parse_formula, plain_name, walk
from jointmodels.spec.terms import right_side

BASELINES = ("spline", "weibull", "exponential")
RESERVED_NAMES = ("correlation", "event_free")


def refuse_unknown(function: Callable[..., Any], what: str, unknown: Mapping[str, Any]) -> None:
    """Python's own error for a misspelt keyword suggests nothing."""
    parameters = signature(function).parameters.values()
    valid = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    for key in unknown:
        raise ModelError(f"{what} has no argument {key!r}. {suggestion(key, valid)}")


def checked_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise ModelError(f"{what} must be a name in quotes, not {name!r}.")
    return plain_name(name)


def _outcome_name(name: object) -> str:
    if (plain := checked_name("An outcome's name", name)) in RESERVED_NAMES:
        raise ModelError(f"{name!r} is reserved for rows of the results; give the outcome another name=.")
    return plain


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and isfinite(value)


class Longitudinal:
    """A repeated outcome, such as `Longitudinal("log(bili) ~ year + (1 + year | id)")`.

    `name` defaults to the column on the left. `bounds` is the range of a beta score. `hold` fixes
    visit-level covariates wherever another outcome needs this one between visits.
    """

    def __init__(
        self,
        formula: str,
        family: str = "gaussian",
        link: str | None = None,
        name: str | None = None,
        *,
        bounds: tuple[float, float] | None = None,
        hold: Mapping[str, float | str | bool] | None = None,
        **unknown: Any,
    ) -> None:
        refuse_unknown(Longitudinal, "Longitudinal", unknown)
        require_choice("family", family, FAMILIES)
        self.formula, self.family = formula, FAMILIES[family]
        if link is not None and link != self.family.link:
            raise ModelError(f"The {family} family takes the {self.family.link!r} link, not {link!r}.")
        self.response, right = parse_formula(formula)
        if is_call(self.response, "Surv"):
            raise ModelError(f"{self.response} is an event: use Event(...), not Longitudinal(...).")
        check_expression(self.response)
        self.right = right_side(right)
        self.response_columns = column_names(self.response)
        if not self.response_columns or any(is_call(n, "poly", "ns", "bs") for n in walk(self.response)):
            raise ModelError(f"The left side, {self.response}, must be one value computed from the data.")
        if name is None and len(self.response_columns) > 1:
            raise ModelError(f"The outcome {self.response} uses several columns, so it needs a name=.")
        self.name = _outcome_name(self.response_columns[0] if name is None else name)
        if set(self.response_columns) <= set(self.right.columns):
            raise ModelError(f"{self.name}: the outcome {self.response} is on its own right side.")
        self.bounds = self._checked_bounds(bounds)
        self.hold = self._checked_hold({} if hold is None else hold)

    def _checked_bounds(self, bounds: Any) -> tuple[float, float]:
        if bounds is None:
            return 0.0, 1.0
        if self.family.name != "beta":
            raise ModelError(f"{self.name}: bounds= is for the beta family, not {self.family.name}.")
        is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2 and all(map(_is_number, bounds))
        if not is_pair or bounds[0] >= bounds[1]:
            raise ModelError(f"{self.name}: bounds must be two numbers, (low, high), not {bounds!r}.")
        return float(bounds[0]), float(bounds[1])

    def _checked_hold(self, hold: Any) -> dict[str, Any]:
        if not isinstance(hold, Mapping):
            raise ModelError(f"{self.name}: hold must map covariates to values, as in {{'recall': 0}}.")
        for column, value in hold.items():
            require_choice(f"covariate of {self.name} in hold=:", plain_name(column), self.right.columns)
            if not (isinstance(value, str) or _is_number(value)):
                raise ModelError(f"{self.name}: hold needs a number or a label for {column}, not {value!r}.")
        return {plain_name(column): value for column, value in hold.items()}

    def expected(self, eta: Any, parameter: Any) -> Any:
        """The mean response, in its own units."""
        return self.bounds[0] + (self.bounds[1] - self.bounds[0]) * self.family.mean(eta, parameter)

    def __repr__(self) -> str:
        return f"Longitudinal({self.formula!r}, family={self.family.name!r}, name={self.name!r})"


class Event:
    """A hazard, such as `Event("Surv(years, status == 'dead') ~ age + value(bili)")`.

    Terminal events compete, and end follow-up. A `"nonterminal"` one does neither.
    """

    def __init__(
        self,
        formula: str,
        baseline: str = "spline",
        name: str = "event",
        *,
        kind: str = "terminal",
        clock: str = "forward",
        **unknown: Any,
    ) -> None:
        refuse_unknown(Event, "Event", unknown)
        require_choice("baseline", baseline, BASELINES)
        require_choice("kind of event", kind, ("terminal", "nonterminal"))
        require_choice("clock", clock, ("forward",))
        self.formula, self.baseline, self.kind, self.name = formula, baseline, kind, _outcome_name(name)
        left, right = parse_formula(formula)
        match left:
            case Call("Surv", (time, status), ()) | Call("Surv", (time,), (("event", status),)):
                self.time, self.status = time, status
            case Call("Surv", (), (("time", time), ("event", status)) | (("event", status), ("time", time))):
                self.time, self.status = time, status
            case _:
                raise ModelError(f"{self.name}: the left side must be Surv(time, event), not {left}.")
        check_expression(self.time)
        check_expression(self.status)
        self.response, self.right = left, right_side(right)
        self.response_columns = column_names(left)
        if not column_names(self.time):
            raise ModelError(f"{self.name}: the time in {left} must come from a column.")
        if self.right.random:
            raise ModelError(f"{self.name}: random effects in an event are not available in this version.")
        if () not in self.right.fixed:
            raise ModelError(f"{self.name}: a hazard's intercept is part of its baseline; remove '- 1' or '0'.")

    def __repr__(self) -> str:
        return f"Event({self.formula!r}, baseline={self.baseline!r}, name={self.name!r})"


Outcome = Longitudinal | Event
