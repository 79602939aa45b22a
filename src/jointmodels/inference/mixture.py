"""The posterior that a quadratic model implies: Gaussian given the smoothing SDs, mixed over them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from jointmodels.engine.lanes import Floats, Integers
from jointmodels.inference.quadratic import LOG_SD_GRID, Quadratic


def matched_normals(rng: np.random.Generator, n_pairs: int, p: int) -> Floats:
    """Mirrored pairs, adjacent, whose mean is exactly 0 and whose covariance is exactly the identity."""
    z = rng.standard_normal((n_pairs, p))
    if n_pairs >= p:
        z = np.linalg.qr(z).Q * np.sqrt(n_pairs) * rng.choice([-1.0, 1.0], p)
    return np.stack([z, -z], axis=1).reshape(2 * n_pairs, p)


@dataclass(frozen=True)
class Mixture:
    """θ = origin + axes y. The first entries of y belong to smooths; the rest are standard normal."""

    origin: Floats
    axes: Floats
    smooth_of: Integers  # this and the next two are for those first entries
    information: Floats
    pull: Floats
    log_masses: Floats  # (smooths, grid): each log smoothing SD's posterior

    @classmethod
    def of(cls, model: Quadratic) -> "Mixture":
        p, covariance, evidence = len(model.theta), model.covariance, model.smooth_evidence
        places = [place for smooth in model.smooths for place in smooth.places]
        smooth_of = np.repeat(np.arange(len(evidence)), [len(smooth.places) for smooth in model.smooths])
        rotation = np.zeros((len(places),) * 2)
        for number, found in enumerate(evidence):
            rotation[np.ix_(smooth_of == number, smooth_of == number)] = found.axes
        regression = np.linalg.solve(covariance[np.ix_(places, places)], covariance[places]).T
        others, axes = np.delete(np.arange(p), places), np.zeros((p, p))
        axes[:, : len(places)] = regression @ rotation
        conditional = (covariance - regression @ covariance[places])[np.ix_(others, others)]
        axes[others, len(places) :] = np.linalg.cholesky(0.5 * (conditional + conditional.T))
        peak = model.theta + model.step
        masses = [
            found.log_evidence() + np.asarray(smooth.log_prior)
            for found, smooth in zip(evidence, model.smooths, strict=True)
        ]
        return cls(
            peak - regression @ peak[places],
            axes,
            smooth_of.astype(np.int64),
            np.concatenate([[], *(found.information for found in evidence)]),
            np.concatenate([[], *(found.pull for found in evidence)]),
            np.array([mass - logsumexp(mass) for mass in masses]).reshape(len(masses), len(LOG_SD_GRID)),
        )

    def log_sds(self, rng: np.random.Generator, n: int) -> Floats:
        """Stratified draws of the log smoothing SDs, on the grid."""
        cells = [
            np.searchsorted(np.cumsum(np.exp(mass))[:-1], (rng.permutation(n) + 0.5) / n) for mass in self.log_masses
        ]
        return LOG_SD_GRID[np.array(cells, dtype=int).reshape(len(cells), n).T]

    def transform(self, z: Floats, log_sds: Floats) -> Floats:
        y, n = z.copy(), len(self.pull)
        precision = self.information + np.exp(-2 * log_sds[:, self.smooth_of])
        y[:, :n] = self.pull / precision + z[:, :n] / np.sqrt(precision)
        return self.origin + y @ self.axes.T

    def draw(self, rng: np.random.Generator, n_pairs: int) -> Floats:
        log_sds = np.repeat(self.log_sds(rng, n_pairs), 2, axis=0)
        return self.transform(matched_normals(rng, n_pairs, len(self.origin)), log_sds)
