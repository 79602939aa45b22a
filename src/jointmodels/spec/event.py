"""A hazard."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from jointmodels.components.baselines import BASELINES
from jointmodels.components.baselines.base import MOST_INTERVALS, BaselineForm
from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.arguments import checked_name, is_number, outcome_name, refuse_unknown
from jointmodels.spec.functions import check_expression, constant_value
from jointmodels.spec.syntax import Call, Name, Node, column_names, parse_formula, plain_name
from jointmodels.spec.terms import right_side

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
    `knots` are your own knots for a spline baseline, or cuts for a random walk. `timescale` names a column of the
    subjects, such as their age at time 0: the baseline is then a function of that column plus time.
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
        knots: Sequence[float] | None = None,
        timescale: str | None = None,
        **unknown: Any,
    ) -> None:
        refuse_unknown(Event, "Event", unknown)
        require_choice("baseline", baseline, BASELINES)
        require_choice("kind of event", kind, ("terminal", "nonterminal", "recurrent"))
        require_choice("clock", clock, ("forward", "reset"))
        self.formula = formula
        self.baseline = baseline
        self.kind = kind
        self.clock = clock
        self.name = outcome_name(name)
        self.timescale = None if timescale is None else checked_name(f"{self.name}: timescale", timescale)
        self.response, right = parse_formula(formula)
        self.left = _bind(self.name, self.response)  # by role: start, stop, event; left, right, entry; from, to
        self.states = self._checked_states() if "from" in self.left else None
        self.response_columns = [] if self.states else column_names(self.response)
        self.right = right_side(right)
        self.knots = self._checked_knots(knots)
        self.intervals = self._checked_intervals(intervals)
        for role, node in self.left.items():
            check_expression(node)
            if role in ("stop", "left", "right") and not column_names(node):
                raise ModelError(f"{self.name}: the time in {self.response} must come from a column.")
        self._check_kind()
        if () not in self.right.fixed:
            raise ModelError(f"{self.name}: a hazard's intercept is part of its baseline; remove '- 1' or '0'.")
        if len(strata := self.right.strata) > 1:
            raise ModelError(f"{self.name}: an event takes one strata(). Combine the columns.")
        if strata and (strata[0],) not in self.right.fixed:
            # As in R, strata() gives each level a baseline even where it stands only in an interaction.
            self.right = replace(self.right, fixed=tuple(sorted([*self.right.fixed, (strata[0],)], key=len)))

    @property
    def arguments(self) -> dict[str, Any]:
        """What makes this event again. An argument that does not apply is None."""
        has_equal_steps = self.baseline_form.takes_intervals and self.knots is None
        names = ("formula", "name", "baseline", "kind", "clock", "knots", "timescale")
        return {name: getattr(self, name) for name in names} | {
            "intervals": self.intervals if has_equal_steps else None
        }

    @property
    def factors(self) -> list[Node]:
        return self.right.factors

    @property
    def covariates(self) -> list[str]:
        """The columns that its hazard reads."""
        return list(dict.fromkeys([*self.right.columns, *([self.timescale] if self.timescale else [])]))

    @property
    def is_on_model_clock(self) -> bool:
        """Whether its baseline is a function of the model's time, and so the same for everyone at that time."""
        return self.clock == "forward" and self.timescale is None

    def entry(self, time: str) -> Node | None:
        """What says when a row's time at risk begins, or None if it begins at 0."""
        return Name(time) if self.states else self.left.get("start", self.left.get("entry"))

    @property
    def baseline_form(self) -> BaselineForm:
        """All that is known of its kind of baseline hazard."""
        return BASELINES[self.baseline]

    @property
    def is_parametric(self) -> bool:
        return self.baseline_form.is_parametric

    def _require_option(self, option: str, is_taken_by: Callable[[BaselineForm], object]) -> None:
        if not is_taken_by(self.baseline_form):
            *most, last = (name for name, form in BASELINES.items() if is_taken_by(form))
            raise ModelError(
                f"{self.name}: {option}= is for the {', '.join(most)} and {last} baselines, not {self.baseline}."
            )

    def _checked_states(self) -> tuple[str, str]:
        values = [constant_value(node) for node in self.left.values()]
        if not all(isinstance(value, str | float) for value in values) or values[0] == values[1]:
            raise ModelError(
                f"{self.name}: {self.response} needs two different states, as in Transition('ill', 'dead')."
            )
        first, second = (plain_name(value if isinstance(value, str) else f"{value:.15g}") for value in values)
        return first, second

    def _checked_knots(self, knots: Any) -> list[float] | None:
        if knots is None:
            return None
        self._require_option("knots", lambda form: form.least_knots)
        given = np.ravel(np.array(knots, dtype=object)).tolist()
        if not 0 < len(given) < MOST_INTERVALS or not all(is_number(knot) and knot >= 0 for knot in given):
            raise ModelError(f"{self.name}: knots must list from 1 to {MOST_INTERVALS - 1} times, none negative.")
        if len(set(given)) < len(given):
            raise ModelError(f"{self.name}: knots lists a time more than once.")
        return sorted(map(float, given))

    def _checked_intervals(self, intervals: Any) -> int:
        if intervals is None:
            return 15 if self.knots is None else len(self.knots) + 1
        if self.knots is not None:
            raise ModelError(f"{self.name}: give knots= or intervals=, not both.")
        self._require_option("intervals", lambda form: form.takes_intervals)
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
        if self.clock == "reset" and self.timescale:
            raise ModelError(f"{self.name}: a baseline has one clock, so give clock='reset' or timescale=, not both.")

    def __repr__(self) -> str:
        return f"Event({self.formula!r}, baseline={self.baseline!r}, name={self.name!r})"
