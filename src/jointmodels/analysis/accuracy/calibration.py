"""Observed risk against predicted risk."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

from jointmodels.analysis.accuracy.censoring import Weights
from jointmodels.analysis.accuracy.metrics import Statistic, plain_mean, weighted_mean
from jointmodels.data.splines import natural_splines
from jointmodels.engine.lanes import Floats

_KNOTS = (0.1, 0.5, 0.9)  # as quantiles of the risks
_LEAST_RISK = 1e-12
_MOST_STEPS = 40
_MOST_HALVINGS = 30
_TOLERANCE = 1e-7


def _log_odds(risks: Floats) -> Floats:
    return np.asarray(logit(risks.clip(_LEAST_RISK, 1 - _LEAST_RISK)))


def _columns(risks: Floats, knots: list[float]) -> Floats:
    x = _log_odds(risks)
    return np.column_stack([np.ones(len(x)), natural_splines(x, knots, False) if knots else x])


def _logistic(weights: Weights, columns: Floats) -> tuple[Floats, Floats] | None:
    """The coefficients and their influences (coefficients, subjects), or None where there is no finite maximum."""
    sign = 2 * weights.outcome - 1
    coefficients = np.zeros(columns.shape[1])

    def log_likelihood(at: Floats) -> float:
        return float(weights.values @ log_expit(sign * (columns @ at)))

    for _ in range(_MOST_STEPS):
        miss = expit(-sign * (columns @ coefficients))
        information = columns.T @ (columns * (weights.values * miss * (1 - miss))[:, None])
        if np.linalg.matrix_rank(information, hermitian=True) < len(information):
            return None
        gradients = np.linalg.solve(information, columns.T * (sign * miss))
        step = gradients @ weights.values
        if np.abs(columns @ step).max() < _TOLERANCE:
            return coefficients + step, np.array([weights.influence(gradient) for gradient in gradients])
        least = log_likelihood(coefficients) * (1 + 1e-12)
        trials = (coefficients + step / 2**halvings for halvings in range(_MOST_HALVINGS))
        coefficients = next((trial for trial in trials if log_likelihood(trial) >= least), coefficients)
    return None


@dataclass(frozen=True)
class Recalibration:
    """A weighted logistic regression of the outcome on the predicted log odds, or with knots on a spline of them."""

    knots: list[float]
    coefficients: Floats
    influences: Floats

    @classmethod
    def of(cls, weights: Weights, risks: Floats, knots: list[float]) -> "Recalibration | None":
        fitted = _logistic(weights, _columns(risks, knots))
        return None if fitted is None else cls(knots, *fitted)

    @classmethod
    def smooth(cls, weights: Weights, risks: Floats) -> "Recalibration | None":
        """A straight line where the data cannot place a spline."""
        knots = np.unique(np.quantile(_log_odds(risks), _KNOTS)).tolist()
        return (cls.of(weights, risks, knots) if len(knots) == len(_KNOTS) else None) or cls.of(weights, risks, [])

    def at(self, risks: Floats) -> tuple[Floats, Floats]:
        """The observed risks, and their gradients in the coefficients."""
        columns = _columns(risks, self.knots)
        observed = expit(columns @ self.coefficients)
        return observed, columns * (observed * (1 - observed))[:, None]


def calibration_ratio(weights: Weights, risks: Floats) -> Statistic:
    """Observed over expected."""
    return weighted_mean(weights, weights.outcome) / plain_mean(weights, risks)


def calibration_slope(weights: Weights, risks: Floats) -> Statistic:
    line = Recalibration.of(weights, risks, [])
    return Statistic.undefined(weights) if line is None else Statistic(line.coefficients[1], line.influences[1])


def calibration_error(weights: Weights, risks: Floats) -> Statistic:
    """The integrated calibration index: the mean distance of the smooth curve from the diagonal."""
    if (curve := Recalibration.smooth(weights, risks)) is None:
        return Statistic.undefined(weights)
    observed, gradients = curve.at(risks)
    distance = plain_mean(weights, np.abs(observed - risks))
    shares = weights.mass / weights.mass.sum()
    by_curve = (shares * np.sign(observed - risks)) @ gradients @ curve.influences
    return Statistic(distance.value, distance.influence + by_curve)


def risk_groups(risks: Floats, n_groups: int) -> list[Floats]:
    """Indicators of groups of about equal size. Equal risks stay together."""
    group = np.searchsorted(np.quantile(risks, np.arange(1, n_groups) / n_groups), risks)
    return [(group == number).astype(float) for number in np.unique(group)]
