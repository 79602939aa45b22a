"""The posterior that a quadratic model implies: Gaussian given the smoothing SDs, mixed over them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

from jointmodels.engine.joint import Transport
from jointmodels.engine.lanes import WIDTH, Floats, Integers, lane_zeros
from jointmodels.inference.quadratic import LOG_SD_GRID, Quadratic

_CELL = LOG_SD_GRID[1] - LOG_SD_GRID[0]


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
        p = len(model.theta)
        covariance = model.covariance
        evidence = model.smooth_evidence
        places = [place for smooth in model.smooths for place in smooth.places]
        smooth_of = np.repeat(np.arange(len(evidence)), [len(smooth.places) for smooth in model.smooths])
        rotation = np.zeros((len(places),) * 2)
        for number, found in enumerate(evidence):
            rotation[np.ix_(smooth_of == number, smooth_of == number)] = found.axes
        regression = np.linalg.solve(covariance[np.ix_(places, places)], covariance[places]).T
        others = np.delete(np.arange(p), places)
        axes = np.zeros((p, p))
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
        """Stratified, and uniform within each cell of the grid."""
        edges = np.append(LOG_SD_GRID, LOG_SD_GRID[-1] + _CELL) - _CELL / 2
        draws = [
            np.interp((rng.permutation(n) + 0.5) / n, np.append(0.0, np.cumsum(np.exp(mass))), edges)
            for mass in self.log_masses
        ]
        return np.array(draws).reshape(len(draws), n).T

    def _precision(self, log_sds: Floats) -> Floats:
        return self.information + np.exp(-2 * log_sds[:, self.smooth_of])

    def transform(self, z: Floats, log_sds: Floats) -> Floats:
        y = z.copy()
        n = len(self.pull)
        precision = self._precision(log_sds)
        y[:, :n] = self.pull / precision + z[:, :n] / np.sqrt(precision)
        return self.origin + y @ self.axes.T

    def standardise(self, thetas: Floats, log_sds: Floats) -> tuple[Floats, Floats]:
        """The z that `transform` takes to θ, and the log Jacobian of that map."""
        z = np.linalg.solve(self.axes, (thetas - self.origin).T).T
        n = len(self.pull)
        precision = self._precision(log_sds)
        z[:, :n] = (z[:, :n] - self.pull / precision) * np.sqrt(precision)
        return np.asarray(z, dtype=np.float64), np.linalg.slogdet(self.axes)[1] - 0.5 * np.log(precision).sum(axis=1)

    def log_sd_density(self, log_sds: Floats) -> Floats:
        cells = np.rint((log_sds - LOG_SD_GRID[0]) / _CELL).astype(int).clip(0, len(LOG_SD_GRID) - 1)
        return np.asarray((self.log_masses[np.arange(len(self.log_masses)), cells] - np.log(_CELL)).sum(axis=1))

    def draw(self, rng: np.random.Generator, n_pairs: int) -> tuple[Floats, Floats]:
        """θ and the log smoothing SDs, in mirrored pairs."""
        log_sds = np.repeat(self.log_sds(rng, n_pairs), 2, axis=0)
        return self.transform(matched_normals(rng, n_pairs, len(self.origin)), log_sds), log_sds

    def matched_to(self, thetas: Floats, log_sds: Floats) -> "Mixture":
        """With the mean and covariance of these draws, in the coordinates that belong to no smooth."""
        n = len(self.pull)
        z = self.standardise(thetas, log_sds)[0][:, n:]
        covariance = np.atleast_2d(np.cov(z, rowvar=False))
        trust = len(z) / (len(z) + 10 * z.shape[1])  # in the correlations, which are many and noisy
        root = np.linalg.cholesky(trust * covariance + np.diag((1 - trust) * np.diag(covariance) + 0.01))
        axes = np.column_stack([self.axes[:, :n], self.axes[:, n:] @ root])
        return replace(self, origin=self.origin + self.axes[:, n:] @ z.mean(axis=0), axes=axes)

    def _log_sd_moments(self) -> tuple[Floats, Floats]:
        masses = np.exp(self.log_masses)
        mean = masses @ LOG_SD_GRID
        # The density falls steeply on the right, so a full SD would be too coarse a unit there.
        return np.asarray(mean), 0.8 * np.sqrt(masses @ LOG_SD_GRID**2 - mean**2 + _CELL**2)

    def sampler_log_sds(self, x: Floats) -> Floats:
        mean, unit = self._log_sd_moments()
        return mean + unit * x

    def transport(self) -> Transport:
        """The same map as `transform` and `sampler_log_sds`, for the sampler's kernel."""
        mean, unit = self._log_sd_moments()
        p = len(self.origin)
        size = p + len(mean)
        axes = lane_zeros(size, -(-size // WIDTH))
        axes.reshape(size, -1)[:, :size] = block_diag(self.axes, np.diag(unit))
        return Transport(np.append(self.origin, mean), axes, p + self.smooth_of, self.information, self.pull)
