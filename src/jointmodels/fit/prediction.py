"""What comes next for a subject."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointmodels.analysis.prediction.forecast import Forecast, check_starts, checked_times
from jointmodels.analysis.prediction.readings import KINDS
from jointmodels.analysis.prediction.sampling import Draws
from jointmodels.analysis.summary import check_level
from jointmodels.data.newcomers import read_newcomers
from jointmodels.data.times import later
from jointmodels.display.plots import predictions
from jointmodels.display.unconverged import MARK, UnconvergedTable
from jointmodels.errors import DataError, counted, require_choice, warn
from jointmodels.fit.base import FitBase
from jointmodels.fit.unconverged import Flagged
from jointmodels.posterior.time_steps import follow_up_span
from jointmodels.spec.arguments import refuse_unknown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRINTED_ROWS = 20
_PRINTED_SUBJECTS = 200


class Prediction(Flagged):
    """What `Fit.predict` returns. Each table is computed when first read, and is empty if the model has no such part.

    Tables have the columns `id`, `landmark`, `outcome` and `time`, and then the estimates.
    """

    def __init__(self, forecast: Forecast, kind: str, problems: list[str]) -> None:
        self._forecast = forecast
        self.kind = kind
        self.level = forecast.level
        self.notes = forecast.notes()
        self._fit_problems = problems

    @property
    def _problems(self) -> list[str]:
        return self._fit_problems

    def _marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Reading a table gives no warning, since `predict` has just given one."""
        return UnconvergedTable(table) if self._problems else table

    @cached_property
    def longitudinal(self) -> pd.DataFrame:
        """Each marker's trajectory, of the `kind` asked for. Ordinal and categorical ones have a row per `level`."""
        return self._marked(self._forecast.longitudinal(self.kind))

    @cached_property
    def _risks(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self._forecast.risks()

    @cached_property
    def events(self) -> pd.DataFrame:
        """Each event's cumulative incidence, or expected count if it can recur; and "event_free" for survival."""
        return self._marked(self._risks[0])

    @cached_property
    def states(self) -> pd.DataFrame:
        """The chance of being in each `state` of a multi-state model."""
        return self._marked(self._risks[1])

    @cached_property
    def hazards(self) -> pd.DataFrame:
        """Each event's hazard, if no further event happens first."""
        return self._marked(self._forecast.hazards())

    @cached_property
    def observed(self) -> pd.DataFrame:
        """The `value` of each measurement that was used, on the scale of `longitudinal`'s expected response."""
        return self._forecast.observed()

    def plot(
        self, ids: Any = None, outcome: Any = None, *, landmark: Any = None, ax: Any = None, **unknown: Any
    ) -> "Figure":
        """Markers beside risks, for each subject and landmark; by default for the first six subjects.

        `outcome` names markers, events, "event_free" or "states". `ax` takes one Axes for each panel.
        """
        refuse_unknown(self.plot, "plot()", unknown)
        return predictions.prediction(self._forecast, self.kind, ids, outcome, landmark, ax)

    def __repr__(self) -> str:
        groups = self._forecast.groups
        structure = self._forecast.design.structure
        n = len(pd.unique(np.concatenate([people.cohort.ids for people in groups])))
        names = ["events"] * bool(structure.events) + ["states"] * bool(structure.transitions)
        names += ["longitudinal"] * bool(structure.markers)
        lines = [f"Prediction for {counted(n, 'subject')}, with {100 * self.level:g}% intervals", *self.notes]
        lines += [f"{MARK}: {problem}." for problem in self._problems]
        if n * len(groups) > _PRINTED_SUBJECTS:
            return "\n".join([*lines, f"Its tables are {', '.join(f'.{name}' for name in names)}."])
        for name in names:
            table = getattr(self, name).drop(columns="state", errors="ignore").fillna({"level": ""})
            text = table.to_string(index=False, max_rows=_PRINTED_ROWS, float_format="{:.4g}".format)
            lines += ["", f".{name}" + f" ({self.kind})" * (name == "longitudinal"), text]
        return "\n".join(lines)


class Predicting(FitBase):
    @cached_property
    def _prediction_draws(self) -> Draws:
        return Draws.of(self._design, self._findings)

    def predict(
        self,
        visits: Any = None,
        subjects: Any = None,
        landmark: Any = None,
        times: Any = None,
        *,
        at_risk_from: Any = None,
        states: Any = None,
        ids: Any = None,
        kind: str = "mean",
        level: float = 0.95,
        missing: str | None = None,
        after_event: str | None = None,
        check_units: bool | None = None,
        duplicates: str | None = None,
        **unknown: Any,
    ) -> Prediction:
        """Trajectories and risks at `times`, from what the tables hold up to the landmark. Event columns are optional.

        `landmark` is a number, a list, a mapping by id or a column's name; by default, each subject's last visit.
        `at_risk_from` starts the risk at another time. Subjects known to have had a terminal event by then are left
        out. `kind` is "mean" (the expected response), "value" (the linear predictor) or "observation" (a new one).

        `ids` lists whom to predict for, or is "all". The default is everyone, except that subjects with recorded
        follow-up but no visits are left out if they outnumber those with visits. `missing`, `after_event`,
        `check_units` and `duplicates` default to the fit's.
        """
        refuse_unknown(self.predict, "predict()", unknown)
        require_choice("kind of trajectory", kind, KINDS)
        check_level(level)
        if visits is None and subjects is None and states is None:
            raise DataError("predict() needs the tables of those to predict for, as in fit.predict(visits, subjects).")
        design = self._design
        times = checked_times(self._design, times)
        rules = self._rules.overridden(
            missing=missing, after_event=after_event, check_units=check_units, duplicates=duplicates
        )
        tables = visits, subjects, states
        groups = read_newcomers(design.structure, self._learnt, rules, tables, landmark, at_risk_from, ids)
        for people in groups:
            check_starts(design, people, times)
        forecast = Forecast(design, self._prediction_draws, groups, times, level, self._workers)
        forecast.check()
        if times is not None and later(times[-1], np.asarray(last := follow_up_span(design)[1])):
            warn(
                f"The horizon {times[-1]:g} is past the last follow-up in the fitted data, {last:g}, so the prediction "
                "there is an extrapolation."
            )
        return Prediction(forecast, kind, self._problems)
