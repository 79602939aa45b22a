"""A hazard."""

from numbers import Integral
from typing import Any

from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.arguments import outcome_name, refuse_unknown
from jointmodels.spec.functions import check_expression, constant_value
from jointmodels.spec.syntax import Call, Node, column_names, parse_formula, plain_name
from jointmodels.spec.terms import right_side

BASELINES = ("spline", "rw1", "rw2", "weibull", "exponential")
MOST_INTERVALS = 200
_FORMS = "Surv(time, event), Surv(start, stop, event), Interval(left, right) or Transition('from', 'to')"
# The sets of arguments that each left side takes, in their order.
_SIGNATURES: dict[str, list[tuple[str, ...]]] = {
    "Surv": [("time", "event"), ("start", "stop", "event")],
    "Interval": [("left", "right"), ("left", "right", "entry")],
    "Transition": [("from", "to")],
}


def _bind(name: str, left: Node) -> dict[str, Node]:
    if isinstance(left, Call):
        for keys in _SIGNATURES.get(left.function, []):
            bound = dict(zip(keys, left.arguments, strict=False)) | dict(left.keywords)
            if set(bound) == set(keys) and len(left.arguments) + len(left.keywords) == len(keys):
                return {"stop" if key == "time" else key: bound[key] for key in keys}
    raise ModelError(f"{name}: the left side must be {_FORMS}, not {left}.")


class Event:
    """A hazard, such as `Event("Surv(years, status == 'dead') ~ age + value(bili)")`.

    Terminal events compete, and end follow-up. The other kinds are "nonterminal" and "recurrent".
    `clock="reset"` restarts the baseline at each recurrence or transition. `intervals` is for "rw1" and "rw2".
    """

    def __init__(
        self,
        formula: str,
        baseline: str = "spline",
        name: str = "event",
        *,
        kind: str = "terminal",
        clock: str = "forward",
        intervals: int | None = None,
        **unknown: Any,
    ) -> None:
        refuse_unknown(Event, "Event", unknown)
        require_choice("baseline", baseline, BASELINES)
        require_choice("kind of event", kind, ("terminal", "nonterminal", "recurrent"))
        require_choice("clock", clock, ("forward", "reset"))
        self.formula, self.baseline, self.kind, self.clock, self.name = (
            formula,
            baseline,
            kind,
            clock,
            outcome_name(name),
        )
        self.response, right = parse_formula(formula)
        self.left = _bind(self.name, self.response)  # by role: start, stop, event; left, right, entry; from, to
        self.states = self._checked_states() if "from" in self.left else None
        self.response_columns = [] if self.states else column_names(self.response)
        self.right, self.intervals = right_side(right), self._checked_intervals(intervals)
        for role, node in self.left.items():
            check_expression(node)
            if role in ("stop", "left", "right") and not column_names(node):
                raise ModelError(f"{self.name}: the time in {self.response} must come from a column.")
        self._check_kind()
        if () not in self.right.fixed:
            raise ModelError(f"{self.name}: a hazard's intercept is part of its baseline; remove '- 1' or '0'.")
        if len(strata := self.right.strata) > 1 or (strata and (strata[0],) not in self.right.fixed):
            raise ModelError(f"{self.name}: an event takes one strata(), as a term of its own. Combine the columns.")

    @property
    def is_parametric(self) -> bool:
        return self.baseline in ("weibull", "exponential")

    def _checked_states(self) -> tuple[str, str]:
        values = [constant_value(node) for node in self.left.values()]
        if not all(isinstance(value, str | float) for value in values) or values[0] == values[1]:
            raise ModelError(
                f"{self.name}: {self.response} needs two different states, as in Transition('ill', 'dead')."
            )
        first, second = (plain_name(value if isinstance(value, str) else f"{value:.15g}") for value in values)
        return first, second

    def _checked_intervals(self, intervals: Any) -> int:
        if intervals is None:
            return 15
        if self.baseline not in ("rw1", "rw2"):
            raise ModelError(f"{self.name}: intervals= is for the rw1 and rw2 baselines, not {self.baseline}.")
        if not isinstance(intervals, Integral) or not 3 <= int(intervals) <= MOST_INTERVALS:
            raise ModelError(f"{self.name}: intervals must be a whole number from 3 to {MOST_INTERVALS}.")
        return int(intervals)

    def _check_kind(self) -> None:
        if self.states and self.kind != "terminal":
            raise ModelError(f"{self.name}: a transition takes no kind=; the model's states say what can follow it.")
        if self.kind == "recurrent" and "start" not in self.left:
            raise ModelError(f"{self.name}: a recurrent event needs start-stop rows, as Surv(start, stop, event).")
        if self.clock == "reset" and not self.states and self.kind != "recurrent":
            raise ModelError(f"{self.name}: clock='reset' is for recurrent events and transitions.")

    def __repr__(self) -> str:
        return f"Event({self.formula!r}, baseline={self.baseline!r}, name={self.name!r})"
