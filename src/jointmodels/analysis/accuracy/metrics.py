"""Discrimination and overall error, each with every subject's influence on it."""

from dataclasses import dataclass

import numpy as np

from jointmodels.analysis.accuracy.censoring import Weights
from jointmodels.engine.lanes import Floats


@dataclass(frozen=True)
class Statistic:
    """The sum of the squared influences is its variance, by the infinitesimal jackknife."""

    value: float
    influence: Floats

    @classmethod
    def undefined(cls, weights: Weights) -> "Statistic":
        return cls(np.nan, np.full(len(weights.mass), np.nan))

    def __sub__(self, other: "Statistic") -> "Statistic":
        return Statistic(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: "Statistic") -> "Statistic":
        if not other.value:
            return Statistic(np.nan, np.full_like(self.influence, np.nan))
        ratio = self.value / other.value
        return Statistic(ratio, (self.influence - ratio * other.influence) / other.value)


def plain_mean(weights: Weights, values: Floats) -> Statistic:
    """Of something known for everyone."""
    shares = weights.mass / weights.mass.sum()
    mean = float(shares @ values)
    return Statistic(mean, shares * (values - mean))


def weighted_mean(weights: Weights, values: Floats) -> Statistic:
    """Of something known only for the uncensored."""
    total = Statistic(float(weights.values @ values), weights.influence(values))
    return total / Statistic(float(weights.mass.sum()), weights.mass)


def _by_score(weights: Weights, scores: Floats) -> tuple[Floats, np.ndarray, Floats, Floats]:
    """The distinct scores, each subject's place among them, and the weight of cases and of controls at each."""
    distinct, place = np.unique(scores, return_inverse=True)
    cases, controls = (np.bincount(place, weights.values * side) for side in (weights.outcome, 1 - weights.outcome))
    return distinct, place, cases.astype(float), controls.astype(float)


def auc(weights: Weights, scores: Floats) -> Statistic:
    """The chance that a case scores above a control, with ties counting half."""
    _, place, cases, controls = _by_score(weights, scores)
    if not (cases.any() and controls.any()):
        return Statistic.undefined(weights)
    controls_below = (controls.cumsum() - controls / 2) / controls.sum()
    cases_above = 1 - (cases.cumsum() - cases / 2) / cases.sum()
    area = float(np.clip(cases @ controls_below / cases.sum(), 0, 1))
    as_case = (controls_below - area) / cases.sum()
    as_control = (cases_above - area) / controls.sum()
    return Statistic(area, weights.influence(np.where(weights.outcome, as_case[place], as_control[place])))


def roc(weights: Weights, scores: Floats) -> dict[str, Floats]:
    """A score at or above the threshold is positive. The first threshold is infinite."""
    distinct, _, cases, controls = _by_score(weights, scores)
    true, false = (np.append(0.0, side[::-1].cumsum()) for side in (cases, controls))
    with np.errstate(invalid="ignore"):
        return {
            "threshold": np.append(np.inf, distinct[::-1]),
            "sensitivity": true / true[-1],
            "specificity": 1 - false / false[-1],
            "positive_predictive_value": true / (true + false),
            "negative_predictive_value": (false[-1] - false) / (true[-1] - true + (false[-1] - false)),
        }


def brier(weights: Weights, risks: Floats) -> Statistic:
    return weighted_mean(weights, (weights.outcome - risks) ** 2)


def brier_skill(weights: Weights, risks: Floats) -> Statistic:
    """The share of the Brier score saved, against giving everyone the observed risk."""
    # That risk minimises the score, so its own error has no influence.
    observed = weights.values @ weights.outcome / weights.values.sum()
    ratio = brier(weights, risks) / brier(weights, np.full(len(risks), observed))
    return Statistic(1 - ratio.value, -ratio.influence)
