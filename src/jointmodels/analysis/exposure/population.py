"""How a predictor varies over the cohort: a normal law for each subject, pooled into few so that draws are cheap."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from jointmodels.data.columns import Indices
from jointmodels.design.design import Design
from jointmodels.design.matrices import dense_matrix
from jointmodels.design.pieces import Piece
from jointmodels.engine.lanes import Floats

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
NODE_WEIGHTS = _NODE_WEIGHTS / _NODE_WEIGHTS.sum()
# Subjects are pooled if their means are within this many SDs, and their log SDs within this.
_MEAN_STEP = 0.2
_LOG_SD_STEP = 0.05
_MOST_MEANS = 200
_MOST_SDS = 20


def normal_nodes(mean: Floats, sd: Floats) -> Floats:
    """Along a new last axis, to be averaged with NODE_WEIGHTS."""
    return np.asarray(mean[..., None] + sd[..., None] * _NODES)


class Normals(NamedTuple):
    """A mixture for each draw. `mean` and `sd` are (draws, components)."""

    weights: Floats
    mean: Floats
    sd: Floats

    def below(self, x: Floats | float) -> Floats:
        return np.asarray(ndtr((x - self.mean) / self.sd) @ self.weights)

    def density(self, x: float) -> Floats:
        return np.asarray(np.exp(-0.5 * ((x - self.mean) / self.sd) ** 2) / self.sd @ self.weights / np.sqrt(2 * np.pi))

    def quantile(self, share: float) -> Floats:
        from scipy.optimize.elementwise import find_root  # slow to import

        def excess(x: Floats, draw: Indices) -> Floats:
            return Normals(self.weights, self.mean[draw], self.sd[draw]).below(x[:, None]) - share

        own = self.mean + self.sd * ndtri(share)
        bracket = (own - self.sd).min(axis=1), (own + self.sd).max(axis=1)
        return np.asarray(find_root(excess, bracket, args=(np.arange(len(own)),)).x)


def _bins(values: Floats, step: float, most: int) -> Indices:
    return np.asarray((values - values.min()) / max(step, np.ptp(values) / most)).astype(np.intp)


def _quadratic(vectors: Floats, matrices: Floats) -> Floats:
    return np.asarray(np.einsum("di,gij,dj->dg", vectors, matrices, vectors, optimize=True))


class Population:
    """Subjects are pooled once, at the estimate. At any θ each pool then keeps its exact mean and variance."""

    def __init__(self, design: Design, pieces: list[Piece], subject: Indices, centre: Floats) -> None:
        self.design = design
        self.fixed, self.random = ([piece for piece in pieces if piece.is_random == side] for side in (False, True))
        weights = design.cohort.weights[subject]
        x, z = (dense_matrix([p.covariate for p in each], subject)[weights > 0] for each in (self.fixed, self.random))
        weights = weights[weights > 0] / weights.sum()
        _, (coefficients,), (covariance,) = self._parameters(centre[None])
        sd = np.sqrt(((z @ covariance) * z).sum(axis=1)).clip(1e-100)
        mean_bin = _bins(x @ coefficients, _MEAN_STEP * float(np.median(sd)), _MOST_MEANS)
        pool = _bins(np.log(sd), _LOG_SD_STEP, _MOST_SDS) * (_MOST_MEANS + 1) + mean_bin
        order = np.argsort(pool, kind="stable")
        moments = []
        for rows in np.split(order, np.flatnonzero(np.diff(pool[order])) + 1):
            shares = weights[rows] / weights[rows].sum()
            apart = x[rows] - shares @ x[rows]
            moments.append(
                (weights[rows].sum(), shares @ x[rows], apart.T * shares @ apart, z[rows].T * shares @ z[rows])
            )
        self.weights, self._means, self._spreads, self._loadings = map(np.array, zip(*moments, strict=True))

    def _parameters(self, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        """The naturals, the fixed pieces' coefficients, and the covariance of the random pieces'."""
        naturals, roots = self.design.expand(thetas)
        fixed, random = (
            np.array([piece.coefficient(naturals) for piece in each]).reshape(len(each), len(thetas)).T
            for each in (self.fixed, self.random)
        )
        effects = np.array([piece.effect for piece in self.random], dtype=np.intp)
        roots = random[:, :, None] * (np.linalg.inv(self.design.covariance.basis)[effects] @ roots)
        return naturals, fixed, roots @ roots.mT

    def at(self, thetas: Floats, given_covariates: bool = False) -> tuple[Floats, Normals]:
        """The naturals, and the predictor's law. `given_covariates` leaves each pool only its random effects."""
        naturals, coefficients, covariance = self._parameters(thetas)
        variance = np.tensordot(covariance, self._loadings, ((1, 2), (1, 2)))
        if not given_covariates:
            variance += _quadratic(coefficients, self._spreads)
        mean = coefficients @ self._means.T
        return naturals, Normals(self.weights, mean, np.sqrt(variance.clip((1e-12 * mean) ** 2 + 1e-200)))
