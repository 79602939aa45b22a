"""Where each measurement lies in its own distribution, as a normal score (Dunn and Smyth's randomised quantiles)."""

import numpy as np
from numpy.random import Generator
from scipy import special

from jointmodels.analysis.response import Response, family_parameters
from jointmodels.analysis.simulation.truth import Truth
from jointmodels.design.marker_parts import unit_response
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Longitudinal

_TINY = np.finfo(float).tiny


def normal_scores(below: Floats, above: Floats) -> Floats:
    """Of chances that sum to 1, from whichever is smaller."""
    return np.asarray(np.sign(above - below) * special.ndtri(np.maximum(np.minimum(below, above), _TINY)))


def quantile_residuals(truth: Truth, marker: Longitudinal, effects: Floats, rng: Generator) -> Floats:
    """A discrete, censored or bounded value covers a range of quantiles, and gets a random one of them."""
    trajectories = truth.trajectories
    rows = trajectories.cohort.markers[marker.name]
    predictor = trajectories.predictors[marker.name]
    etas = [form(effects) for form in truth.forms(marker, trajectories.observed_points(marker))]
    y, side = unit_response(marker, predictor.edges, rows.response)
    below, above = Response(marker, etas, family_parameters(predictor, truth.naturals), rows.trials).tails(y)
    below = np.where(side > 0, 0.0, below)
    above = np.where(side < 0, 0.0, above)
    mass = np.maximum(1 - below - above, 0.0) * (marker.family.has_mass(y) | (side != 0))
    share = rng.random(len(y))
    return normal_scores(below + share * mass, above + (1 - share) * mass)
