"""How far predictions can be trusted."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.analysis.accuracy.fates import scorable_events
from jointmodels.analysis.accuracy.requests import Windows, places_among, risk_sets, with_outside_scores
from jointmodels.analysis.accuracy.tables import RiskSet, calibration_table, metric_table, roc_table
from jointmodels.analysis.summary import check_level
from jointmodels.data.cohort import DataRules
from jointmodels.data.sources import gather
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, require_choice
from jointmodels.fit.prediction import Predicting
from jointmodels.fit.weighting import Weighting
from jointmodels.spec.arguments import refuse_unknown

_OPTIONS = ("states", "event", "scores", "design", "missing", "after_event", "check_units", "duplicates")


def foretold(
    fit: Predicting, tables: dict[str, Any], rules: DataRules, sets: Sequence[RiskSet], ids: NDArray[Any]
) -> list[Floats]:
    """The risks of each set's subjects, from one prediction for each landmark."""
    risks = [np.full(len(ids), np.nan) for _ in sets]
    for landmark in dict.fromkeys(each.landmark for each in sets if len(each.subject)):
        own = [(each, found) for each, found in zip(sets, risks, strict=True) if each.landmark == landmark]
        who = np.unique(np.concatenate([each.subject for each, _ in own]))
        times = [each.horizon for each, _ in own]
        table = fit.predict(**tables, landmark=landmark, times=times, ids=ids[who], **asdict(rules)).events
        place = places_among(ids, table["id"], "prediction")
        for each, found in own:
            rows = ((table["outcome"] == each.event) & (table["time"] == each.horizon)).to_numpy()
            found[place[rows]] = table["estimate"][rows]
    return [found[each.subject].clip(0, 1) for each, found in zip(sets, risks, strict=True)]


def _check_options(method: Callable[..., Any], options: dict[str, Any]) -> None:
    own = [name for name in signature(method).parameters if name != "options"]
    for name in options:
        require_choice(f"argument of {method.__name__}():", name, [*own, *_OPTIONS])


class Evaluating(Predicting):
    def _risk_sets(
        self,
        visits: Any,
        subjects: Any,
        windows: Windows,
        states: Any = None,
        event: Any = None,
        scores: Any = None,
        design: Weighting = None,
        **settings: Any,
    ) -> list[RiskSet]:
        structure = self._design.structure
        events = scorable_events(structure, event)
        if visits is None and subjects is None and states is None:
            raise DataError(
                "Pass the tables of the subjects to evaluate on, as in fit.evaluate(visits, subjects, ...)."
            )
        rules = self._rules.overridden(**settings)
        sources = gather(structure, visits, subjects, states, is_new=True)
        cohort = self._weighted_cohort(sources, rules, design, clusters=True)
        sets = risk_sets(structure, cohort, events, windows)
        if scores is not None:
            sets = with_outside_scores(sets, scores, sources, structure.id, cohort.ids)
        risks = foretold(self, sources.as_arguments(), rules, sets, cohort.ids)
        return [each.with_risks(risk, cohort.ids) for each, risk in zip(sets, risks, strict=True)]

    def evaluate(
        self,
        visits: Any = None,
        subjects: Any = None,
        landmark: Any = None,
        horizon: Any = None,
        *,
        states: Any = None,
        event: Any = None,
        scores: Any = None,
        design: Weighting = None,
        level: float = 0.95,
        missing: str | None = None,
        after_event: str | None = None,
        check_units: bool | None = None,
        **unknown: Any,
    ) -> pd.DataFrame:
        """AUC, Brier score and calibration, indexed by (event, metric), among those at risk at the landmark.

        Each subject's risk by `horizon`, a time on the model's clock, uses their data up to `landmark`. Lists of
        those times add levels to the index. `scores` maps names to outside scores, each a column's name or a Series
        by id, and adds rows for them and for paired differences. The last three settings default to the fit's.

        After a survey fit, subjects keep their weights, so any tables must hold the survey's columns. `design` may name
        others, as a `jm.Survey`, or be "unweighted".
        """
        refuse_unknown(self.evaluate, "evaluate()", unknown)
        check_level(level)
        windows = Windows.of(landmark, horizon)
        settings = {"missing": missing, "after_event": after_event, "check_units": check_units}
        sets = self._risk_sets(visits, subjects, windows, states, event, scores, design, **settings)
        return metric_table(sets, windows.are_listed, level)

    def roc(
        self, visits: Any = None, subjects: Any = None, landmark: Any = None, horizon: Any = None, **options: Any
    ) -> pd.DataFrame:
        """Sensitivity, specificity and predictive values at each threshold. The `options` are those of `evaluate`."""
        _check_options(self.roc, options)
        return roc_table(self._risk_sets(visits, subjects, Windows.of(landmark, horizon), **options))

    def calibration(
        self,
        visits: Any = None,
        subjects: Any = None,
        landmark: Any = None,
        horizon: Any = None,
        *,
        groups: int | None = 10,
        level: float = 0.95,
        **options: Any,
    ) -> pd.DataFrame:
        """The observed risk against the `predicted`: in `groups` of equal size, or with None as a smooth curve.

        The `options` are those of `evaluate`.
        """
        _check_options(self.calibration, options)
        sets = self._risk_sets(visits, subjects, Windows.of(landmark, horizon), **options)
        return calibration_table(sets, groups, level)
