"""One replicate of a simulation study: its plan, its data, its fit, and the truth."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointmodels.analysis.simulation.simulate import draw_tables, generator
from jointmodels.analysis.simulation.study import Study, plan_study
from jointmodels.analysis.simulation.truth import Truth, stated_design, stated_levels
from jointmodels.batch.inputs import IN_A_TASK
from jointmodels.batch.quantities import Key, at_level, beside_truth, keyed, redefined, true_parameters
from jointmodels.batch.runner import converged, task_seed
from jointmodels.batch.starts import start_of, starting
from jointmodels.design.design import Design
from jointmodels.errors import ModelError, require_choice
from jointmodels.fit import Fit
from jointmodels.model import Model


class Plan(NamedTuple):
    """The arguments of `Model.simulate`. Each may be a function of a random generator."""

    visits: Any
    subjects: Any
    censoring: Any


def accepted(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    parameters = signature(function).parameters
    takes_any = any(each.kind == Parameter.VAR_KEYWORD for each in parameters.values())
    return {name: value for name, value in offered.items() if takes_any or name in parameters}


@dataclass(frozen=True)
class Experiment:
    model: Model
    values: dict[Key, Any]
    baselines: Any
    fixed: Plan
    plan: Callable[[np.random.Generator], Any] | None
    analysis: Model | Callable[..., Any]
    options: dict[str, Any]
    level: float
    derived: dict[str, Callable[[Any], Any]]
    truths: dict[Any, Any]  # of parameters and derived quantities, where they are the same in every replicate

    @property
    def is_random(self) -> bool:
        return self.plan is not None or any(map(callable, self.fixed))

    def planned(self, seed: int) -> Plan:
        rng = np.random.default_rng(seed)
        drawn = {} if self.plan is None else self.plan(rng)
        if isinstance(drawn, tuple) and len(drawn) in (2, 3):
            drawn = dict(zip(Plan._fields, drawn, strict=False))
        if not isinstance(drawn, Mapping):
            raise ModelError("plan must return (visits, subjects), (visits, subjects, censoring), or a dict of those.")
        for name in drawn:
            require_choice("part of a plan:", name, Plan._fields)
            if getattr(self.fixed, name) is not None:
                raise ModelError(f"{name} is given both as an argument and by plan=.")
        return Plan(*(part(rng) if callable(part) else part for part in self.fixed._replace(**drawn)))

    def stated(self, plan: Plan) -> tuple[Study, Design, Truth]:
        structure = self.model._structure
        study = plan_study(structure, *plan, stated_levels(structure, self.values))
        return study, *stated_design(study, self.values, self.baselines)

    def derived_truths(self, plan: Plan) -> dict[str, pd.Series]:
        """Those that are not yet known."""
        if not (names := [name for name in self.derived if name not in self.truths]):
            return {}
        try:
            truth = at_level(self.model.at(self.values, *plan, self.baselines), self.level)
            return {name: keyed(f"derived[{name!r}]", self.derived[name](truth)).estimate for name in names}
        except ModelError as error:
            raise ModelError(f"{error} (This was in finding true values, which truths= can state instead.)") from error

    def _analysed(self, tables: tuple[Any, ...], seed: int, start: Any) -> Any:
        visits, subjects, *states = tables
        options = self.options | ({"states": states[0]} if states else {})
        offered: dict[str, Any] = IN_A_TASK | {"seed": task_seed(seed, "fit")}
        if isinstance(self.analysis, Model):
            if not self.analysis._structure.transitions:
                options.pop("states", None)
            return self.analysis.fit(visits, subjects, **starting(options, start), **offered)
        return self.analysis(self.model, visits, subjects, **options, **accepted(self.analysis, offered))

    def __call__(self, replicate: int, seed: int, start: Any = None) -> dict[str, Any]:
        plan = self.planned(seed)
        study, design, truth = self.stated(plan)
        fit = at_level(converged(self._analysed(draw_tables(study, truth, generator(seed)), seed, start)), self.level)
        unknown = redefined(design, fit._design) if isinstance(fit, Fit) else set()
        known = {key: value for key, value in true_parameters(design, self.values).items() if key not in unknown}
        truths = known | self.truths | self.derived_truths(plan)
        table = keyed("analysis", fit.summary() if isinstance(fit, Fit) else fit)
        for key in (key for key in self.truths if isinstance(key, tuple) and key not in table.index):
            require_choice("parameter in truths=:", str(key), map(str, table.index))
        return {
            "method": fit.method if isinstance(fit, Fit) else None,
            "start": start_of(fit) if isinstance(self.analysis, Model) and start is None else None,
            "is_redefined": bool(unknown),
            "parameters": beside_truth("analysis", table, [truths.get(key, np.nan) for key in table.index]),
            "derived": [
                beside_truth(name, keyed(f"derived[{name!r}]", function(fit)), truths[name])
                for name, function in self.derived.items()
            ],
        }
