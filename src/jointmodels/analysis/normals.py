"""Standard normal points, and the roots that turn them into random effects."""

from functools import cache

import numpy as np
from scipy.special import ndtri

from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats


@cache
def mirrored_normals(n_pairs: int, q: int) -> Floats:
    """Sobol points (pairs, 2, q) whose covariance is exactly the identity. The last dimensions are the most even."""
    from scipy.stats import qmc

    if not q:
        return np.zeros((n_pairs, 2, 0))
    z = ndtri(qmc.Sobol(q, rng=np.random.default_rng(0)).random(n_pairs) + 2.0**-31)
    z = (z @ np.linalg.inv(np.linalg.cholesky(z.T @ z / n_pairs)).T)[:, ::-1]
    return np.stack([z, -z], axis=1)


def kernel_roots(design: Design, thetas: Floats) -> tuple[Floats, Floats]:
    """The naturals, and square roots of the covariance of the kernels' random effects."""
    naturals, roots = design.expand(thetas)
    return naturals, np.linalg.solve(design.covariance.basis, roots)
