"""Numerical derivatives."""

import numpy as np


def differences(function, theta, step=1e-4):
    """The gradient by five-point differences. `function` takes rows of θ."""
    at = {k: function(theta + k * step * np.eye(len(theta))) for k in (-2, -1, 1, 2)}
    return (8 * (at[1] - at[-1]) - (at[2] - at[-2])) / (12 * step)
