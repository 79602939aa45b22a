"""The likelihood of one measurement, at many predictors and parameters."""

from collections.abc import Sequence

import numpy as np

from jointmodels.engine.densities import add_log_density
from jointmodels.engine.jit import kernel, link_externals
from jointmodels.engine.lanes import WIDTH, Floats, lane_zeros, strip
from jointmodels.engine.links import Link


@kernel
def _add_log_densities(
    density: int, link: int, n_predictors: int, response: Floats, inputs: Floats, scratch: Floats, values: Floats
) -> None:
    """`inputs` holds the predictors and then the family's parameters, each as long as `values`."""
    n_inputs = len(inputs)
    n_blocks = len(values)
    given = strip(inputs)
    own = strip(scratch)
    n_parameters = n_inputs - n_predictors
    parameters = own + n_predictors
    unused = own + n_inputs
    for block in range(n_blocks):
        for k in range(n_inputs):
            own[k] = given[k * n_blocks + block]
        value = strip(values) + block
        add_log_density(density, link, n_predictors, n_parameters, 1, strip(response), own, parameters, unused, value)


def log_likelihoods(
    density: int, link: str, response: Sequence[float], etas: Sequence[Floats], parameters: Sequence[Floats]
) -> Floats:
    """Without the terms that have no predictor. The predictors and parameters are broadcast together."""
    link_externals()
    arrays = np.broadcast_arrays(*etas, *parameters)
    shape = arrays[0].shape
    size = arrays[0].size
    inputs = lane_zeros(len(arrays), -(-size // WIDTH))
    values = lane_zeros(-(-size // WIDTH))
    for row, array in zip(inputs.reshape(len(arrays), -1), arrays, strict=True):
        row[:size].reshape(shape)[:] = array
        row[size:] = array.flat[0]
    columns = lane_zeros(len(response))
    scratch = lane_zeros(2 * len(arrays) + 1)
    columns[:] = np.array(response)[:, None]
    _add_log_densities(density, int(Link[link.upper()]), len(etas), columns, inputs, scratch, values)
    return values.ravel()[:size].reshape(shape)
