"""Knots for spline associations. A latent term's range is not known until a rough first fit has found it."""

from collections.abc import Collection

import numpy as np

from jointmodels.data.records import Cohort
from jointmodels.design.associations import place
from jointmodels.design.design import Design, make_design
from jointmodels.design.matrices import Columns
from jointmodels.design.pieces import State, axis_points
from jointmodels.design.priors import resolve_priors
from jointmodels.engine.workers import Workers
from jointmodels.inference.mode import pilot_design, rough_mode
from jointmodels.inference.quadratic import Smooth
from jointmodels.spec.priors import PriorChoices
from jointmodels.spec.structure import Structure


def placed_design(structure: Structure, cohort: Cohort, as_written: Collection[str], workers: Workers) -> Design:
    design = make_design(structure, cohort, as_written)
    curved = [(p, linked) for p in design.predictors.values() for linked in p.linked if linked.association.is_curved]
    if not any(linked.association.is_spline or linked.association.degree > 1 for _, linked in curved):
        return design
    smooths = [Smooth(places, None) for places in design.ledger.smooths.values()]
    design = pilot_design(whole := design)
    target, model = rough_mode(design, resolve_priors(design, PriorChoices()).terms, smooths, workers)
    mean, covariance = target.likelihood.moments(model.theta, target.frames, target.likelihood.rule(0))
    if not np.isfinite(covariance).all():
        return whole
    state = State(design.expand(model.theta[None])[0][0], axis_points(mean, covariance))
    placements = {}
    for predictor, linked in curved:
        points = design.trajectories.spanning_points(predictor)
        curves = design.trajectories.curves(linked, Columns(predictor.encoder, points))
        placements[predictor.outcome.name, str(linked.association.node)] = [
            place(curve, points, state) for curve in curves
        ]
    return make_design(structure, cohort, as_written, placements)
