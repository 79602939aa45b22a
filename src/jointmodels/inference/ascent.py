"""Quasi-Newton ascent, alternating with new frames."""

from dataclasses import replace

import numpy as np

from jointmodels.engine.lanes import Floats
from jointmodels.inference.quadratic import Quadratic
from jointmodels.inference.target import Target

_LONGEST_STEP = 1.0  # in any coordinate; each is of order 1
_NEAR_ENOUGH = 1e-4  # a hundredth of an SD, squared
_MOST_STALLS = 5
_MOST_HALVINGS = 25
_MOST_SCORE_STEPS = 30


def _bfgs(model: Quadratic, step: Floats, fall: Floats) -> Floats:
    """The curvature after seeing the gradient fall over a step, with Powell's damping."""
    expected = model.curvature @ step
    bend = step @ expected
    seen = step @ fall
    if bend <= 0:
        return model.curvature
    if seen < 0.2 * bend:
        share = 0.8 * bend / (bend - seen)
        fall = share * fall + (1 - share) * expected
    return model.curvature + np.outer(fall, fall) / (step @ fall) - np.outer(expected, expected) / bend


def _line_search(target: Target, model: Quadratic, value: float) -> tuple[Quadratic, float] | None:
    step = model.step * min(1.0, _LONGEST_STEP / np.abs(model.step).max())
    for _ in range(_MOST_HALVINGS):
        theta = model.theta + step
        new_value, gradient = target(theta)
        gain = new_value - value - 0.5 * model.penalty @ (theta**2 - model.theta**2)
        if gain >= 1e-4 * (step @ model.slope) - 1e-13 * abs(value):
            curvature = _bfgs(model, step, model.gradient - gradient)
            return replace(model, theta=theta, gradient=gradient, curvature=curvature), new_value
        step = 0.5 * step
    return None


def approach(target: Target, model: Quadratic) -> tuple[Target, Quadratic]:
    """From afar, where old curvature misleads: step on the subjects' scores, in new frames each time."""
    target.likelihood.workers.progress.stage("Finding the mode")
    boldness = 1.0  # scores overstate the curvature far from the mode, by a factor that the last step shows
    for _ in range(_MOST_SCORE_STEPS):
        value, gradient, curvature = target.with_score_curvature(model.theta)
        model = replace(model, gradient=gradient, curvature=curvature)
        bold = replace(model, curvature=curvature / boldness)
        if model.decrement < len(model.theta) or not (found := _line_search(target, bold, value)):
            break
        model = found[0]
        step = model.theta - bold.theta
        seen = step @ (gradient - model.gradient)
        boldness = float(np.clip(step @ curvature @ step / seen if seen > 0 else np.inf, 0.5, 2 * boldness))
        target = target.reframed(model.theta)
    return target, model


def climb(target: Target, model: Quadratic, tolerance: float, most_steps: int) -> tuple[Target, Quadratic]:
    """Until the decrement is below the tolerance. Frames are renewed when θ is an SD from theirs."""
    target.likelihood.workers.progress.stage("Finding the mode")
    value, gradient = target(model.theta)
    model = replace(model, gradient=gradient)
    stalls = 0
    for _ in range(most_steps):
        if model.decrement < tolerance or not (found := _line_search(target, model, value)):
            break
        # Where a term has a corner, the gradient jumps and the decrement stops falling.
        stalls += 0.5 * model.decrement < found[0].decrement < _NEAR_ENOUGH
        model, value = found
        if stalls == _MOST_STALLS:
            break
        moved = model.theta - target.origin
        if moved @ model.curvature @ moved > 1.0 or np.abs(moved).max() > 0.3:
            target = target.reframed(model.theta)
            value, gradient = target(model.theta)
            model = replace(model, gradient=gradient)
    return target, model
