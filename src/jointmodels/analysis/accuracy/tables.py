"""Accuracy as tables: the metrics, and the ROC and calibration curves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from jointmodels.analysis.accuracy import calibration, metrics
from jointmodels.analysis.accuracy.censoring import Fates, Weights
from jointmodels.analysis.accuracy.metrics import Statistic
from jointmodels.analysis.indexes import index_as_listed
from jointmodels.analysis.summary import LOGIT, check_level
from jointmodels.data.columns import Indices
from jointmodels.data.episodes import Flags
from jointmodels.data.expressions import name_ids
from jointmodels.data.records import Sample
from jointmodels.engine.lanes import Floats
from jointmodels.engine.workers import Workers
from jointmodels.errors import DataError, ModelError, warn
from jointmodels.inference.estimates import COLUMNS, LINEAR, LOG, Scale
from jointmodels.spec.arguments import whole_number

MODEL = "model"
_CURVE_POINTS = 50
_MOST_GROUPS = 100
_COMPLEMENT = Scale(lambda x: -np.log1p(-x), lambda x: -np.expm1(-x), lambda x: 1 / (1 - x))


class Metric(NamedTuple):
    compute: Callable[[Weights, Floats], Statistic]
    scale: Scale
    is_calibration: bool = False


METRICS = {
    "auc": Metric(metrics.auc, LOGIT),
    "brier": Metric(metrics.brier, LOG),
    "brier_skill": Metric(metrics.brier_skill, _COMPLEMENT),
    "calibration_ratio": Metric(calibration.calibration_ratio, LOG, True),
    "calibration_slope": Metric(calibration.calibration_slope, LINEAR, True),
    "calibration_error": Metric(calibration.calibration_error, LINEAR._replace(back=lambda x: np.maximum(x, 0)), True),
}


@dataclass(frozen=True)
class RiskSet:
    """Those at risk of one event at one landmark, with what was foretold and what happened by the horizon."""

    event: str
    landmark: float
    horizon: float
    subject: Indices
    fates: Fates
    survey: Sample | None
    scores: dict[str, Floats] = field(default_factory=dict)  # the model's risks come first

    @cached_property
    def weights(self) -> Weights:
        return Weights(self.fates, self.horizon)

    @property
    def probabilities(self) -> dict[str, Floats]:
        return {name: score for name, score in self.scores.items() if score.min() >= 0 and score.max() <= 1}

    @property
    def counts(self) -> tuple[int, int, int]:
        """Of those at risk, the cases, and the known controls."""
        n = len(self.subject)
        cases = int(self.weights.outcome.sum())
        return n, cases, n - cases - int(self.weights.is_lost.sum())

    def select(self, chosen: Flags) -> "RiskSet":
        """`chosen` has a flag for each subject of the cohort."""
        kept = chosen[self.subject]
        fates = Fates._make(each[kept] for each in self.fates)
        scores = {k: v[kept] for k, v in self.scores.items()}
        return replace(self, subject=self.subject[kept], fates=fates, scores=scores)

    def with_risks(self, risks: Floats, ids: NDArray[Any]) -> "RiskSet":
        if (lacking := np.isnan(risks)).any():
            raise DataError(f"{self.event}: no risk could be predicted for {name_ids(ids, self.subject[lacking])}.")
        return replace(self, scores={MODEL: risks} | self.scores)

    def _sd(self, influence: Floats) -> float:
        if self.survey is None:
            return float(np.linalg.norm(influence))
        unweighted = np.zeros((len(self.survey.weights), 1))
        mass = self.fates.mass
        unweighted[self.subject, 0] = influence / np.where(mass > 0, mass, 1.0)
        return float(np.linalg.norm(self.survey.contrasts(unweighted)))

    def _reach(self, level: float) -> float:
        return float(ndtri((1 + level) / 2) if self.survey is None else stdtrit(self.survey.df, (1 + level) / 2))

    def summarise(self, statistic: Statistic, scale: Scale, level: float) -> list[float]:
        value = np.asarray(statistic.value)
        sd = self._sd(statistic.influence)
        with np.errstate(all="ignore"):
            margin = self._reach(level) * sd * scale.slope(value) if np.isfinite(scale.to(value)) else 0.0
            lower, upper = (scale.back(scale.to(value) + side * margin) for side in (-1, 1))
        return [float(each) for each in (value, sd, lower, value, upper)]

    def share_of_cases(self, member: Floats, level: float) -> list[float]:
        """With Wilson's interval, which stays open where a group has no case."""
        weights = self.weights
        share = metrics.weighted_mean(weights, member * weights.outcome) / metrics.weighted_mean(weights, member)
        if np.isnan(p := share.value):
            return [np.nan] * len(COLUMNS)
        sd = self._sd(share.influence)
        own = member * weights.values
        size = p * (1 - p) / sd**2 if 0 < p < 1 and sd else own.sum() ** 2 / (own @ own)
        pull = self._reach(level) ** 2 / size
        middle = p + pull / 2
        margin = np.sqrt(pull * p * (1 - p) + pull**2 / 4)
        return [p, sd, max(middle - margin, 0) / (1 + pull), p, min((middle + margin) / (1 + pull), 1)]


def _metric_rows(risk_set: RiskSet, level: float) -> dict[str, list[float]]:
    rows = {}
    own = {}
    for name, score in risk_set.scores.items():
        for label, metric in METRICS.items():
            if label != "auc" and name not in risk_set.probabilities:
                continue
            found = metric.compute(risk_set.weights, score)
            if name == MODEL:
                own[label] = found
                rows[label] = risk_set.summarise(found, metric.scale, level)
                continue
            rows[f"{label}[{name}]"] = risk_set.summarise(found, metric.scale, level)
            if not metric.is_calibration:
                rows[f"{label} - {label}[{name}]"] = risk_set.summarise(own[label] - found, LINEAR, level)
    return rows


def _warn_of_one_sided(risk_sets: Sequence[RiskSet]) -> None:
    for each in risk_sets:
        if len(set(each.weights.outcome[each.weights.values > 0])) < 2:
            who = "everyone with a known outcome" if each.weights.outcome.any() else "nobody"
            warn(
                f"{each.event}: {who} has the event between {each.landmark:g} and {each.horizon:g}, so the metrics "
                "that compare cases with controls are missing."
            )


def metric_table(risk_sets: Sequence[RiskSet], by_window: bool, level: float) -> pd.DataFrame:
    check_level(level)
    _warn_of_one_sided(risk_sets)
    with Workers(1).running():
        found = [(each, *row) for each in risk_sets for row in _metric_rows(each, level).items()]
    names = ["landmark", "horizon", "event", "metric"]
    keys = [(each.landmark, each.horizon, each.event, label) for each, label, _ in found]
    index = index_as_listed(keys, names, {"horizon": sorted({each.horizon for each in risk_sets})})
    rows = [(*values, *each.counts) for each, _, values in found]
    table = pd.DataFrame(rows, index, [*COLUMNS, "at_risk", "cases", "controls"])
    return table if by_window else table.droplevel(names[:2])


def _keyed(risk_set: RiskSet, score: str, columns: dict[str, Any]) -> pd.DataFrame:
    keys = {"landmark": risk_set.landmark, "horizon": risk_set.horizon, "event": risk_set.event, "score": score}
    return pd.DataFrame(keys | columns)


def risk_table(risk_sets: Sequence[RiskSet], by_subject: dict[str, NDArray[Any]]) -> pd.DataFrame:
    """`observed` is 1 for a case, 0 for a control, and missing for a subject censored before the horizon."""
    tables = []
    for each in risk_sets:
        columns = {name: values[each.subject] for name, values in by_subject.items()}
        observed = np.where(each.weights.is_lost, np.nan, each.weights.outcome)
        tables.append(_keyed(each, MODEL, columns | {"risk": each.scores[MODEL], "observed": observed}))
    return pd.concat(tables, ignore_index=True).drop(columns="score")


def roc_table(risk_sets: Sequence[RiskSet]) -> pd.DataFrame:
    _warn_of_one_sided(risk_sets)
    curves = [
        _keyed(each, name, metrics.roc(each.weights, score))
        for each in risk_sets
        for name, score in each.scores.items()
    ]
    return pd.concat(curves, ignore_index=True)


def _grouped(risk_set: RiskSet, risks: Floats, level: float, n_groups: int) -> dict[str, Any]:
    groups = calibration.risk_groups(risks, n_groups)
    weights = risk_set.weights
    predicted = [
        (metrics.plain_mean(weights, each * risks) / metrics.plain_mean(weights, each)).value for each in groups
    ]
    observed = np.transpose([risk_set.share_of_cases(member, level) for member in groups])
    counts = {
        "at_risk": [int(each.sum()) for each in groups],
        "cases": [int(each @ weights.outcome) for each in groups],
    }
    return {"predicted": predicted, **dict(zip(COLUMNS, observed, strict=True)), **counts}


def _smoothed(risk_set: RiskSet, risks: Floats, level: float) -> dict[str, Any]:
    grid = np.linspace(np.quantile(risks, 0.01), np.quantile(risks, 0.99), _CURVE_POINTS)
    points = [Statistic.undefined(risk_set.weights)] * len(grid)
    if curve := calibration.Recalibration.smooth(risk_set.weights, risks):
        points = [Statistic(p, gradient @ curve.influences) for p, gradient in zip(*curve.at(grid), strict=True)]
    observed = np.transpose([risk_set.summarise(point, LOGIT, level) for point in points])
    return {"predicted": grid, **dict(zip(COLUMNS, observed, strict=True))}


def calibration_table(risk_sets: Sequence[RiskSet], groups: int | None, level: float) -> pd.DataFrame:
    check_level(level)
    if groups is not None and whole_number("groups", groups, 1) > _MOST_GROUPS:
        raise ModelError(f"groups must be {_MOST_GROUPS} at most. For a smooth curve, pass groups=None.")
    curve = _smoothed if groups is None else partial(_grouped, n_groups=groups)
    with Workers(1).running():
        curves = [
            _keyed(each, name, curve(each, risks, level))
            for each in risk_sets
            for name, risks in each.probabilities.items()
        ]
    return pd.concat(curves, ignore_index=True)
