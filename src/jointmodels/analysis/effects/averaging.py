"""Averages over subjects and random effects, at a cost that does not grow with the number of subjects.

The average at the estimate takes many points. How it moves with θ takes few, which are the same for every θ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from jointmodels.analysis.effects.population import Population
from jointmodels.analysis.normals import kernel_roots, mirrored_normals
from jointmodels.data.columns import Indices
from jointmodels.design.design import Design
from jointmodels.engine.lanes import WIDTH, Floats

_SPLITS = 9
_FINE_NODES = 2**16
_MOST_NODES_A_CALL = 2**12
_COARSE_POINTS = 512

# From subjects and naturals (draws, naturals), a function of one subject's effects (q, draws) that gives (..., draws).
# The flag says that only its changes with θ are used, so that it may be rough.
Integrand: TypeAlias = Callable[[Population, Floats, bool], Callable[[int, Floats], Floats]]


def _cell_means(cell: Indices, weights: Floats, values: Floats) -> Floats:
    return np.array([np.bincount(cell, weights * row) for row in values]) / np.bincount(cell, weights)


def representatives(features: Floats, weights: Floats) -> tuple[Indices, Floats]:
    """Subjects who stand for those like them in `features` (features, subjects), and their shares.

    Each cell is split at the mean of its most varied feature, and is then represented by whoever is nearest its centre.
    """
    cell = np.zeros(len(weights), dtype=np.intp)
    everyone = np.arange(len(weights))
    for _ in range(_SPLITS):
        offsets = features - _cell_means(cell, weights, features)[:, cell]
        widest = _cell_means(cell, weights, offsets**2).argmax(axis=0)
        cell = np.unique(2 * cell + (offsets[widest[cell], everyone] > 1e-9), return_inverse=True)[1]
    distance = ((features - _cell_means(cell, weights, features)[:, cell]) ** 2).sum(axis=0)
    order = np.lexsort([distance, cell])
    return order[np.diff(cell[order], prepend=-1) > 0], np.bincount(cell, weights) / weights.sum()


class _Points(NamedTuple):
    chosen: Indices  # of the population
    subject: Indices  # of the chosen, for each point
    share: Floats
    nodes: Floats  # (points, draws or 1, q), standard normal


def _nodes(n_points: int, n_each: int, q: int) -> Floats:
    n_pairs = 2 ** int(np.ceil(np.log2(n_points * n_each / 2)))
    return mirrored_normals(n_pairs, q).reshape(2 * n_pairs, q)[: n_points * n_each].reshape(n_points, n_each, q)


@dataclass(frozen=True)
class Averager:
    design: Design
    centre: Floats
    fine: _Points
    coarse: _Points

    @classmethod
    def of(cls, design: Design, centre: Floats, features: Floats, weights: Floats) -> "Averager":
        chosen, shares = representatives(features, weights)
        n = len(chosen)
        q = len(design.covariance.names)
        n_each = min(2 ** int(np.log2(_FINE_NODES / n)), _MOST_NODES_A_CALL) if q else WIDTH
        fine = _Points(chosen, np.arange(n), shares, _nodes(n, n_each, q))
        # Neighbouring cells are alike, so even steps through them make a stratified sample. Mirrored nodes share one.
        picks = shares.cumsum().searchsorted((np.arange(_COARSE_POINTS) // 2 + 0.5) * 2 / _COARSE_POINTS)
        few, subject = np.unique(picks, return_inverse=True)
        even = np.full(_COARSE_POINTS, 1 / _COARSE_POINTS)
        coarse = _Points(chosen[few], subject, even, _nodes(_COARSE_POINTS, 1, q))
        return cls(design, centre, fine, coarse if q else fine._replace(nodes=fine.nodes[:, :1]))

    def _sum(self, integrand: Integrand, world: Population, points: _Points, thetas: Floats) -> Floats:
        naturals, roots = kernel_roots(self.design, thetas[np.arange(-(-len(thetas) // WIDTH) * WIDTH) % len(thetas)])
        evaluate = integrand(world.select(points.chosen), naturals, points is self.coarse)
        total = sum(
            share * evaluate(subject, np.ascontiguousarray((roots @ nodes[..., None])[..., 0].T))
            for subject, share, nodes in zip(points.subject, points.share, points.nodes, strict=True)
        )
        return np.asarray(total)[..., : len(thetas)]

    def __call__(self, integrand: Integrand, world: Population, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        """The fine and the coarse average at the estimate, each (..., 1), and the coarse one at each θ."""
        at_centre = np.repeat(self.centre[None], self.fine.nodes.shape[1], axis=0)
        fine = self._sum(integrand, world, self.fine, at_centre).mean(axis=-1, keepdims=True)
        coarse = self._sum(integrand, world, self.coarse, np.vstack([self.centre, thetas]))
        return fine, coarse[..., :1], coarse[..., 1:]
