"""Quadrature against a normal density. Nodes run along the first axis of every array."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from jointmodels.analysis.normals import mirrored_normals
from jointmodels.engine.lanes import Floats


class Rule(NamedTuple):
    lattices: tuple[tuple[float, float], ...]  # step and radius in one, two and three dimensions
    sobol_bits: int  # in more
    probes: int  # points in each search for a posterior's shape
    panels: int
    panel_nodes: int
    components: int  # the most normals that stand for that posterior
    is_brief: bool = False  # whether three normals stand for the logit


ROUGH = Rule(((0.4, 5.0), (0.7, 4.5), (1.0, 4.2)), 8, probes=17, panels=12, panel_nodes=3, components=4)
MIDDLING = Rule(((0.16, 6.0), (0.45, 5.0), (0.8, 4.8)), 11, probes=33, panels=24, panel_nodes=4, components=24)
FINE = Rule(((0.06, 8.0), (0.2, 6.0), (0.5, 5.5)), 14, probes=65, panels=64, panel_nodes=6, components=384)

_SEARCHES, _REACH = 4, 60.0  # the second in SDs
_TEMPERING = 6.0
_TRIMMED = 0.002

# Each inverse link as a mixture of normal distribution functions: weight, centre and SD. Fitted by least squares;
# the largest errors are 5e-8 (logit) and 5e-7 (cloglog), and averaging over a normal cannot enlarge them.
_MIXTURES = {
    "probit": ((1.0, 0.0, 1.0),),
    "logit": (
        (0.0104818759185, 0.0, 0.7924791756),
        (0.107697818232, 0.0, 1.041048919),
        (0.275896930716, 0.0, 1.346429763),
        (0.317098433781, 0.0, 1.73011386),
        (0.203858627844, 0.0, 2.20825397),
        (0.072947758001, 0.0, 2.796294269),
        (0.0115715022458, 0.0, 3.524723556),
        (0.000447053260943, 0.0, 4.481298457),
    ),
    "cloglog": (
        (0.000460789572614, 1.867965796, 0.2528868157),
        (0.0073878129118, 1.531163321, 0.2802194381),
        (0.0279015614337, 1.209514609, 0.2974873663),
        (0.0612820029743, 0.8819618522, 0.3231440917),
        (0.101192853289, 0.5404567171, 0.3619878771),
        (0.149025301683, 0.1745075269, 0.4190803009),
        (0.176424820924, -0.2397452437, 0.4885204578),
        (0.170211496862, -0.7117573213, 0.5711384805),
        (0.130003544415, -1.253615661, 0.6673172777),
        (0.0895473509551, -1.856154862, 0.7937203245),
        (0.0530762897137, -2.56298252, 0.9568452459),
        (0.0235911066205, -3.445932783, 1.150559331),
        (0.00772756132956, -4.521418673, 1.384488974),
        (0.00186840223983, -5.772487401, 1.692987962),
        (0.000282014334138, -7.237352257, 2.125769387),
        (1.70907411149e-05, -8.954710552, 2.817128433),
    ),
}
_BRIEF = _MIXTURES | {"logit": ((0.255789, 0.0, 1.104459), (0.583136, 0.0, 1.735002), (0.161075, 0.0, 2.75014))}  # 5e-5


def mean_inverse_link(link: str, mean: Floats, variance: Floats, is_brief: bool = False) -> Floats:
    """Its expectation for a normal predictor, equally accurate at any variance."""
    if link == "identity":
        return mean
    if link == "log":
        return np.exp(mean + variance / 2)
    mixture = (_BRIEF if is_brief else _MIXTURES)[link]
    return np.asarray(sum(w * ndtr((mean - centre) / np.sqrt(variance + sd * sd)) for w, centre, sd in mixture))


@cache
def lattice(rule: Rule, dimensions: int) -> tuple[Floats, Floats]:
    """Nodes (dimensions, n) and weights. Equal steps suffer less from a steep curve than Gauss-Hermite nodes do."""
    if not dimensions:
        return np.empty((0, 1)), np.ones(1)
    if dimensions > len(rule.lattices):
        nodes = mirrored_normals(2 ** (rule.sobol_bits - 1), dimensions).reshape(-1, dimensions)
        return nodes.T[::-1].copy(), np.full(len(nodes), 1 / len(nodes))
    step, radius = rule.lattices[dimensions - 1]
    reach = int(radius / step)
    nodes = step * (np.indices((2 * reach + 1,) * dimensions).reshape(dimensions, -1) - reach)
    nodes = nodes[:, (nodes**2).sum(axis=0) <= radius**2]
    weights = np.exp(-0.5 * (nodes**2).sum(axis=0))
    return nodes, weights / weights.sum()


def _redistributed(z: Floats, log_density: Floats, n: int) -> Floats:
    """n points that share out the mass, and the rises and falls, of the density and of a root that lifts its tails."""
    lifted = np.exp((log_density - log_density.max(axis=0)) / _TEMPERING)
    mass = (lifted[1:] + lifted[:-1]) * np.diff(z, axis=0)
    shares = np.abs(np.diff(lifted, axis=0)) + np.abs(np.diff(np.square(lifted * lifted), axis=0))
    cumulative = np.zeros(lifted.shape)
    np.cumsum(shares + 4 * mass / mass.sum(axis=0), axis=0, out=cumulative[1:])
    # Offsets lay the problems end to end, for one interpolation.
    offsets = 2.0 * np.arange(cumulative[0].size)[:, None]
    known = (cumulative / cumulative[-1]).reshape(len(z), -1).T + offsets
    wanted = np.linspace(_TRIMMED, 1 - _TRIMMED, n) + offsets
    points = np.interp(wanted, known.ravel(), np.broadcast_to(z, lifted.shape).reshape(len(z), -1).T.ravel())
    return np.ascontiguousarray(points.T).reshape(n, *lifted.shape[1:])


def posterior_nodes(rule: Rule, log_likelihood: Callable[[Floats], Floats], n_axes: int) -> tuple[Floats, Floats]:
    """Nodes and log weights for a standard normal times a likelihood, in a batch that has `n_axes` axes.

    The product may be narrow, far out, cut off by a steep edge, or have two peaks. The nodes move continuously with
    it, so that differences in the parameters give derivatives.
    """
    shape = (-1, *(1,) * n_axes)
    z = np.sinh(np.linspace(-1.0, 1.0, rule.probes) * np.arcsinh(_REACH)).reshape(shape)
    for n in [rule.probes] * (_SEARCHES - 1) + [rule.panels + 1]:
        z = _redistributed(z, log_likelihood(z) - 0.5 * z * z, n)
    places, weights = (each.reshape(shape) for each in np.polynomial.legendre.leggauss(rule.panel_nodes))
    half = np.diff(z, axis=0)[:, None] / 2
    nodes = (z[:-1, None] + half * (1 + places)).reshape(-1, *z.shape[1:])
    return nodes, np.log(half * weights).reshape(nodes.shape) + log_likelihood(nodes) - 0.5 * nodes * nodes
