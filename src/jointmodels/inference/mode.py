"""The mode, with both integrals refined until it stops moving."""

from dataclasses import dataclass, replace

import numpy as np

from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.engine.nodes import Rule, axis_rule, most_nodes
from jointmodels.engine.prior import PriorTerms
from jointmodels.engine.workers import Workers
from jointmodels.inference.ascent import approach, climb
from jointmodels.inference.quadratic import Quadratic, Smooth
from jointmodels.inference.target import Target

# Errors are shifts of an estimate, in its SDs.
_INTEGRATION_TOLERANCE = 0.03
_TIME_TOLERANCE = 0.01
_TILT_LIMIT = 0.15  # beyond this a rule's curvature is not trusted either
_STRICTER_FOR_CURVES = 5
_CHEAP = 30  # times below the most cost
_SHORT_MOVE = 0.25  # in SDs
_SD_TOLERANCE = 0.02
_MOST_DRIFT = 0.1  # in SDs; a tilt that changes by more cannot correct its rule
_MOST_TIME_LEVEL = 3
_MOST_HESSIANS = 6
_MOST_SMOOTHINGS = 6
_ROUGH, _EXACT = 1e-2, 1e-8  # decrements
_PILOT = 10_000  # subjects, in a cohort of over four times as many
_MOST_COST = 2e9  # rows of a block times nodes: some twenty seconds


@dataclass(frozen=True)
class Mode:
    target: Target
    model: Quadratic
    finest_level: int  # the rule whose gradient the tilt matches
    integration_error: Floats  # how far each coordinate moved between the last two rules
    time_level: int
    time_error: Floats

    @property
    def is_peak(self) -> bool:
        is_finite = self.model.gradient.any() or self.model.curvature.any()  # or else the target gives zeros
        return bool(is_finite and self.model.decrement < 1e-3 and self.model.least_curvature > -1e-3)


def _is_affordable(target: Target, level: int, evaluations: int = 1) -> bool:
    likelihood = target.likelihood
    if level > likelihood.finest_level:
        return False
    cost = evaluations * likelihood.block_costs.sum() * most_nodes(likelihood.layout.n_effects, level)
    return bool(cost <= _MOST_COST * max(1, len(likelihood.places) / 10_000))


def _refine_nodes(target: Target, model: Quadratic) -> tuple[Target, int, Floats]:
    """Compare ever finer rules. Take the coarsest that a tilt can correct, with that tilt."""
    target.likelihood.workers.progress.stage("Checking the integrals")
    target = replace(target, tilt=np.zeros(len(model.theta)))
    finest = target.level
    error: Floats = np.zeros(len(model.theta))
    gradients = {finest: target(model.theta)[1]}
    if finest > 0 and not _is_affordable(target, finest + 1):
        error = model.shift(gradients[finest] - replace(target, level=finest - 1)(model.theta)[1])
    while _is_affordable(target, finest + 1):
        value, gradient = replace(target, level=finest + 1)(model.theta)
        if not np.isfinite(value):  # nothing then vouches for the last rule
            error = np.full(len(gradient), np.inf)
            break
        finest += 1
        gradients[finest] = gradient
        error = model.shift(gradients[finest] - gradients[finest - 1])
        if error.max() < _INTEGRATION_TOLERANCE:
            break
    # In a huge cohort a shift of many SDs is still too small to change the curvature.
    limit = np.maximum(_TILT_LIMIT, 0.03 / model.sd)
    level = target.level
    stages = [(limit, len(model.theta))]
    if len(target.likelihood.layout.curves):
        # A rule's error then changes fast with θ, and its curvature is off too. So go further, if that is cheap.
        stages.append((limit / _STRICTER_FOR_CURVES, _CHEAP * len(model.theta)))
    for most_shift, evaluations in stages:
        while (model.shift(gradients[finest] - gradients[level]) > most_shift).any():
            if not _is_affordable(target, level + 1, evaluations):
                break
            level += 1
    return replace(target, level=level, tilt=gradients[finest] - gradients[level]), finest, error


def _retilted(target: Target, model: Quadratic, finest: int) -> tuple[Target, Floats]:
    """The target with its tilt measured again here, and how far each coordinate was off without that."""
    if model.shift(target.tilt).max() < _INTEGRATION_TOLERANCE:
        return target, np.zeros(len(model.theta))
    exact = replace(target, level=finest, tilt=np.zeros(len(model.theta)))
    missing = exact(model.theta)[1] - target(model.theta)[1]
    return replace(target, tilt=target.tilt + missing), model.shift(missing)


def _refine_time(
    design: Design, target: Target, model: Quadratic, level: int, scale: float
) -> tuple[Target | None, Floats]:
    """The target with twice the nodes in time if that matters, and how much it does in `scale` times the subjects."""
    terms = [each.term for outcome in design.structure.predicted for each in outcome.right.plain_terms]
    if not design.structure.events and not any(term.is_integral for term in terms):
        return None, np.zeros(len(model.theta))
    likelihood = design.likelihood(target.likelihood.workers, level + 1)
    finer = replace(
        target, likelihood=likelihood, frames=likelihood.frames_like(target.origin, target.likelihood, target.frames)
    )
    # Subjects change seats between the layouts, so both need a rule that is the same for everyone.
    rule = axis_rule(likelihood.layout.n_effects)
    (value, gradient), (finer_value, finer_gradient) = (
        each.likelihood.evaluate(model.theta[None], each.frames, rule) for each in (target, finer)
    )
    error = model.shift((finer_gradient - gradient)[0]) * scale**0.5
    matters = error.max() > _TIME_TOLERANCE or abs(finer_value - value)[0] > 0.02 / scale + 2e-5 * len(
        design.cohort.ids
    )
    return finer if matters and level < _MOST_TIME_LEVEL else None, error


def rough_mode(
    design: Design, prior: PriorTerms, smooths: list[Smooth], workers: Workers, start: Floats | None = None
) -> tuple[Target, Quadratic]:
    """With the coarsest rules, and a guess at the smoothing. `start` is used if it is better than the usual one."""
    theta = design.start
    p = len(design.start)
    workers.progress.stage("Preparing")
    target = Target.at(design.likelihood(workers), prior, theta)
    if start is not None and (warm := target.reframed(start))(start)[0] > target(theta)[0]:
        target = warm
        theta = start
    target, model = approach(target, Quadratic(theta, np.zeros(p), np.eye(p), smooths, np.full(len(smooths), 0.3)))
    return climb(target, model, _ROUGH, _most_steps(design))


def _most_steps(design: Design) -> int:
    return 60 + 2 * len(design.start)


def _settle_time(
    design: Design, target: Target, model: Quadratic, scale: float
) -> tuple[Target, Quadratic, int, Floats]:
    level = 0
    while True:
        finer, error = _refine_time(design, target, model, level, scale)
        if finer is None:
            return target, model, level, error
        target, model = climb(finer, model, _ROUGH, _most_steps(design))
        level = level + 1


def pilot_design(design: Design) -> Design:
    """Of a large cohort, a sample that is enough for the first steps. It has some events of each kind, however rare."""
    if (n := len(design.cohort.ids)) <= 4 * _PILOT:
        return design
    rng = np.random.default_rng(0)
    cases = [each.subject[each.happened] for each in design.cohort.events.values()]
    chosen = [rng.choice(n, _PILOT, replace=False), *(rng.permutation(subjects)[:20] for subjects in cases)]
    return design.on(design.cohort.among(np.unique(np.concatenate(chosen))))


def find_mode(
    design: Design,
    guide: PriorTerms,
    prior: PriorTerms,
    smooths: list[Smooth],
    workers: Workers,
    start: Floats | None = None,
) -> Mode:
    """`guide` is a proper prior for the first, long steps. It keeps them from the edges, where the surface is flat."""
    pilot = pilot_design(design)
    most_steps = _most_steps(design)
    scale = len(design.cohort.ids) / len(pilot.cohort.ids)
    target, model, time_level, time_error = _settle_time(
        pilot, *rough_mode(pilot, guide, smooths, workers, start), scale
    )
    if pilot is not design:
        model = replace(model, curvature=scale * target.curvature(model.theta))
        target = Target.at(design.likelihood(workers, time_level), guide, model.theta)
        target, model = climb(target, model, _ROUGH, most_steps)
    target, model = climb(replace(target, prior=prior), model.resmoothed(), _ROUGH, most_steps)

    for _ in range(_MOST_HESSIANS):
        while True:
            level = target.level
            target = target.reframed(model.theta)
            tilted_at = model.theta
            target, finest, error = _refine_nodes(target, model)
            target, model = climb(target, model.resmoothed(), _ROUGH, most_steps)
            if target.level == level:
                break
        if not smooths:  # or else the curvature will move their SDs, and so the mode
            target, model = climb(target, model, 100 * _EXACT, most_steps)
        measured_at = model.theta
        curvature = target.curvature(measured_at)
        for _ in range(_MOST_SMOOTHINGS):
            before = model.smoothing_sds
            target, model = climb(target, replace(model, curvature=curvature).resmoothed(), _EXACT, most_steps)
            if np.allclose(model.smoothing_sds, before, rtol=0.005, atol=0):
                break
        drift: Floats = np.zeros(len(error))
        # In a cohort large enough for a pilot, θ has moved too little for the tilt to change.
        if pilot is design and (np.abs(model.theta - tilted_at) > _SHORT_MOVE * model.sd).any():
            target, drift = _retilted(target, model, finest)
            target, model = climb(target, replace(model, curvature=curvature), _EXACT, most_steps)
        model = replace(model, curvature=curvature)
        is_unsteady = drift.max() > _MOST_DRIFT
        mode = Mode(target, model, finest, np.maximum(error, drift * is_unsteady), time_level, time_error)
        if is_unsteady and _is_affordable(target, target.level + 1, len(model.theta)):
            target = replace(target, level=target.level + 1)
            continue
        # An SD says little where θ is flat, but a smooth's coordinates are held by their penalty.
        moved = np.abs(model.theta - measured_at)
        longest = np.where(model.penalty > 0, np.inf, 0.05 + 0.02 * model.sd)
        if mode.is_peak and (moved < np.minimum(0.5 * model.sd, longest)).all():
            break
    return mode


def with_final_curvature(mode: Mode) -> Mode:
    """Measured at the estimate itself. Along a weak direction it can change by a third within half an SD."""
    target = mode.target
    theta = mode.model.theta
    model = replace(mode.model, curvature=target.curvature(theta))
    # With curves, a rule that gives the right gradient may still give the wrong curvature.
    while len(target.likelihood.layout.curves) and _is_affordable(target, target.level + 1, _CHEAP * len(theta)):
        target = replace(target, level=target.level + 1)
        before = model.sd
        model = replace(model, curvature=target.curvature(theta))
        if target.level >= mode.finest_level and np.allclose(model.sd, before, rtol=_SD_TOLERANCE, atol=0):
            break
    return replace(mode, model=model)


def entry_rule(mode: Mode) -> Rule:
    """The coarsest that will do for the chance of surviving to entry, which even the sampler must integrate."""
    likelihood = mode.target.likelihood
    model = mode.model
    if likelihood.layout.stride == 1:
        return likelihood.rule(0)
    rules = [likelihood.rule(level) for level in range(mode.finest_level + 1)]
    gradients = [likelihood.entry_gradient(model.theta, mode.target.frames, rule) for rule in rules]
    errors = [model.shift(gradient - gradients[-1]).max() for gradient in gradients]
    return next((rule for rule, error in zip(rules, errors, strict=True) if error < _INTEGRATION_TOLERANCE), rules[-1])


def log_likelihood(mode: Mode, theta: Floats) -> Floats:
    """Each subject's, times their weight, at any θ, with ever finer rules until it settles."""
    target = mode.target.reframed(theta)
    likelihood = target.likelihood
    level = target.level
    values = [np.full(1, np.inf)]
    while len(values) == 1 or _is_affordable(target, level):
        values.append(likelihood.by_subject(theta, target.frames, likelihood.rule(level))[0] * likelihood.weights)
        if abs(values[-1].sum() - values[-2].sum()) < 0.005 + 2e-6 * len(likelihood.places):
            break
        level += 1
    return values[-1]
