"""Integration rules for a standard normal vector, in levels of growing accuracy."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jointmodels.engine.lanes import WIDTH, Floats, lane_zeros

# Gauss-Hermite nodes per dimension at each level, by the number of dimensions.
_HERMITE = {
    0: (1,),
    1: (9, 15, 25, 41, 71, 121),
    2: (5, 7, 11, 17, 27, 43),
    3: (3, 5, 7, 11, 15, 23),
    4: (3, 4, 5, 7, 9, 13),
}
_SOBOL_LEVELS = 5
_MOST_NUMBERS = 2**21
_NEGLIGIBLE_LOG_WEIGHT = -60.0
# A posterior's tails are heavier than its curvature at the mode suggests, so the nodes spread wider.
_STRETCH = 1.3


class Rule(NamedTuple):
    """Blocks take the sets in turn. Weights are divided by the normal density, up to its constant."""

    nodes: Floats  # (sets, nodes, q, WIDTH)
    log_weights: Floats  # (sets, nodes, WIDTH)

    @property
    def size(self) -> int:
        return int(self.nodes.shape[1])


def finest_level(q: int) -> int:
    return (len(_HERMITE[q]) if q in _HERMITE else _SOBOL_LEVELS) - 1


def most_nodes(q: int, level: int) -> int:
    """A rule's size, near enough, without the cost of making it."""
    return int(_HERMITE[q][level] ** q if q in _HERMITE else 2 ** (1 + _log_pairs(q, level)))


def _log_pairs(q: int, level: int) -> int:
    return int(np.ceil(np.log2(max(32, 2 * q)))) + 2 * level


def _hermite(q: int, level: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.hermite_e.hermegauss(_HERMITE[q][level])
    grid = np.indices((len(points),) * q).reshape(q, len(points) ** q).T
    log_weights = np.log(weights / weights.sum())[grid].sum(axis=1)
    kept = log_weights > _NEGLIGIBLE_LOG_WEIGHT
    return points[grid][kept][None], log_weights[kept][None]


def _sobol(q: int, level: int, n_blocks: int, n_skewed: int) -> tuple[Floats, Floats]:
    """Antithetic Sobol points, shifted differently for each subject so that errors cancel."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    bits = 30
    rng = np.random.default_rng(level)
    points = (qmc.Sobol(q, bits=bits, rng=rng).random_base2(_log_pairs(q, level)) * 2**bits).astype(np.int32)
    n_sets = int(np.clip(_MOST_NUMBERS // (2 * points.size * WIDTH), 1, n_blocks))
    shifts = rng.integers(2**bits, size=(n_sets * WIDTH, 1, q), dtype=np.int32)
    z = ndtri(((points ^ shifts) + 0.5) / 2**bits)
    stretch = np.where(np.arange(q) < n_skewed, _STRETCH ** min(1, (4 / max(n_skewed, 1)) ** 0.5), 1.0)
    weights = np.exp(-0.5 * (z * z) @ (stretch**2 - 1))
    weights /= 2 * weights.sum(axis=1, keepdims=True)
    # Exact unit covariance. Sobol's first dimensions are its best, and go to the last, skewed, effects.
    covariance = 2 * (z * weights[..., None]).mT @ z
    z = (z @ np.linalg.inv(np.linalg.cholesky(covariance)).mT)[..., ::-1]
    return np.concatenate([z, -z], axis=1), np.log(np.tile(weights, 2))


@lru_cache(maxsize=8)
def make_rule(q: int, level: int, n_blocks: int, n_skewed: int) -> Rule:
    """The last `n_skewed` of the q random effects are those furthest from Gaussian."""
    return _packed(*(_hermite(q, level) if q in _HERMITE else _sobol(q, level, n_blocks, n_skewed)))


def axis_rule(q: int) -> Rule:
    """Two nodes on each axis: rough, but cheap and the same for every subject."""
    z = np.sqrt(q) * np.vstack([np.eye(q), -np.eye(q)]) if q else np.zeros((1, 0))
    return _packed(z[None], np.full((1, len(z)), -np.log(len(z))))


def _packed(z: Floats, log_weights: Floats) -> Rule:
    q = z.shape[2]
    log_weights = log_weights + 0.5 * (z * z).sum(axis=2)
    lanes = min(len(z), WIDTH)
    size = z.shape[1]
    n_sets = len(z) // lanes
    rule = Rule(lane_zeros(n_sets, size, q), lane_zeros(n_sets, size))
    rule.nodes[:] = np.moveaxis(z.reshape(n_sets, lanes, size, q), 1, -1)
    rule.log_weights[:] = np.moveaxis(log_weights.reshape(n_sets, lanes, size), 1, -1)
    return rule
