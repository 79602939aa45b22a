"""B-splines, for baseline hazards and for terms in formulas."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def b_splines(x: NDArray[Any], breaks: Any, degree: int = 3, derivative: int = 0) -> NDArray[Any]:
    """All B-splines on these breaks, the first and last being the boundary."""
    from scipy.interpolate import BSpline

    if np.iscomplexobj(x):  # the imaginary part is an infinitesimal step
        slope = b_splines(x.real, breaks, degree, derivative + 1)
        return b_splines(x.real, breaks, degree, derivative) + 1j * x.imag[:, None] * slope
    knots = np.concatenate([[breaks[0]] * degree, breaks, [breaks[-1]] * degree])
    return np.asarray(BSpline(knots, np.eye(len(knots) - degree - 1), degree)(x, derivative))
