"""Draws of θ from the very terms that a fit evaluates as its prior."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri, stdtrit

from jointmodels.design.design import Design
from jointmodels.design.priors import Priors
from jointmodels.engine.lanes import Floats, Integers
from jointmodels.engine.likelihood import evaluate_prior
from jointmodels.engine.prior import PriorTerms, Shape

_REACH = np.arcsinh(150.0)
_GRID = 1024
_ZOOMS = 3
_NEGLIGIBLE = 25.0  # in log density


def _uniforms(rng: Generator, n: int) -> Floats:
    """One in each of n equal strata, so that a margin has almost no Monte Carlo error."""
    return (rng.permutation(n) + 0.5) / n


def _invert(log_density: Callable[[Floats], Floats], uniforms: Floats) -> Floats:
    """Quantiles of a law on the line, from a grid that closes in on its mass."""
    low = -_REACH
    high = _REACH
    for _ in range(_ZOOMS):
        x = np.sinh(grid := np.linspace(low, high, _GRID))
        logs = np.nan_to_num(log_density(x), nan=-np.inf, neginf=-np.inf)
        held = np.flatnonzero(logs > logs.max() - _NEGLIGIBLE)
        low = grid[max(held[0] - 1, 0)]
        high = grid[min(held[-1] + 1, _GRID - 1)]
    density = np.exp(logs - logs.max())
    below = np.append(0.0, np.cumsum((density[1:] + density[:-1]) * np.diff(x)))
    return np.asarray(np.interp(uniforms * below[-1], below, x))


def _along(terms: PriorTerms, start: Floats, place: int, values: Floats) -> Floats:
    thetas = np.tile(start, (len(values), 1))
    thetas[:, place] = values
    return evaluate_prior(terms, thetas)[0]


def _draw_wishart(terms: PriorTerms, members: Integers, thetas: Floats, rng: Generator) -> None:
    """By Bartlett's decomposition, as log SDs and partial correlations."""
    places = terms.covariance[np.ix_(members, members)]
    n = len(members)
    links = terms.arguments.links
    df = -terms.settings[links[links[:, 1] == places[0, 0], 0][0]]
    factor = np.tril(rng.standard_normal((len(thetas), n, n)), -1)
    factor[:, range(n), range(n)] = np.sqrt(rng.chisquare(df - n + 1 + np.arange(n), (len(thetas), n))) + 1e-30
    root = np.linalg.cholesky(terms.wishart_scale[np.ix_(members, members)]) @ np.linalg.inv(factor)
    for i in range(n):
        remaining = np.sqrt(np.cumsum(root[:, i, i::-1] ** 2, axis=1))[:, ::-1]
        thetas[:, places[i, i]] = np.log(remaining[:, 0])
        thetas[:, places[i, :i]] = np.arcsinh(root[:, i, :i] / remaining[:, 1:])


def _solve_coefficients(terms: PriorTerms, bells: Integers, free: Integers, thetas: Floats, rng: Generator) -> None:
    """Draw each term's argument, and undo the triangular map that gives those from θ."""
    n = len(thetas)
    links = terms.arguments.links
    shapes = terms.arguments.shapes
    wanted = np.empty((len(bells), n))
    for row, term in zip(wanted, bells, strict=True):
        quantile = ndtri if terms.shapes[term] == Shape.NORMAL else partial(stdtrit, terms.settings[term])
        row[:] = quantile(_uniforms(rng, n)) - terms.arguments.offset[term]
    is_own = np.isin(links[:, 0], bells)
    is_linear = is_own & (shapes[:, 1] == 0) & (links[:, 2] < 0)
    matrix = np.zeros((len(bells), thetas.shape[1]))
    np.add.at(matrix, (np.searchsorted(bells, links[is_linear, 0]), links[is_linear, 1]), shapes[is_linear, 0])
    inverse = np.linalg.inv(matrix[:, free])
    others = is_own & ~is_linear
    for _ in range(len(bells)):  # each pass settles the products of what the last one settled
        gaps = wanted - matrix @ thetas.T
        for (term, source, partner, _), (weight, power) in zip(links[others], shapes[others], strict=True):
            value = np.exp(power * thetas[:, source]) if power else thetas[:, source] * thetas[:, partner]
            gaps[np.searchsorted(bells, term)] -= weight * value
        thetas[:, free] += (steps := inverse @ gaps).T
        if np.median(np.abs(steps).max(axis=0)) < 1e-8:
            break


def prior_draws(design: Design, priors: Priors, n: int, rng: Generator) -> Floats:
    terms = priors.terms
    thetas = np.zeros((n, len(design.start)))
    is_drawn = np.zeros(thetas.shape[1], dtype=bool)
    links = terms.arguments.links
    for smooth in priors.smooths:
        sds = np.exp(_invert(smooth.log_density, _uniforms(rng, n)))
        thetas[:, smooth.places] = sds[:, None] * rng.standard_normal((n, len(smooth.places)))
        is_drawn[smooth.places] = True
    block_of = np.array(design.covariance.block_of)
    is_wishart = np.flatnonzero(np.diag(terms.wishart_scale))
    for block in np.unique(block_of[is_wishart]):
        _draw_wishart(terms, members := np.flatnonzero(block_of == block), thetas, rng)
        is_drawn[terms.covariance[np.ix_(members, members)][np.tril_indices(len(members))]] = True
    # A coefficient's term is a bell in some sum of coordinates. Every other is a function of one coordinate alone.
    is_bell = np.isin(terms.shapes, [Shape.NORMAL, Shape.STUDENT])
    bells = np.unique(links[is_bell[links[:, 0]] & (terms.arguments.shapes[:, 1] == 0), 0])
    alone = np.unique(links[~np.isin(links[:, 0], bells), 1])
    is_muted = np.isin(np.arange(len(is_bell)), bells)  # or those that hold such a coordinate would tilt its law
    own = terms._replace(
        shapes=np.where(is_muted, Shape.LINEAR.value, terms.shapes), settings=np.where(is_muted, 0.0, terms.settings)
    )
    for place in alone[~is_drawn[alone]]:
        thetas[:, place] = _invert(partial(_along, own, design.start, place), _uniforms(rng, n))
    is_drawn[alone] = True
    if len(bells):
        _solve_coefficients(terms, bells, np.flatnonzero(~is_drawn), thetas, rng)
    return thetas
