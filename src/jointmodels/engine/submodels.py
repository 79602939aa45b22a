"""The density of a part in which some parameters have predictors. Any family's kernel serves, unchanged.

Those predictors follow the response's own. The normaliser now depends on the random effects, so it is added here.
"""

from jointmodels.engine.densities import add_log_density, add_log_normaliser
from jointmodels.engine.jit import inlined, routine
from jointmodels.engine.lanes import Integers, Strip, where
from jointmodels.engine.layout import PART_FIELDS as P
from jointmodels.engine.linalg import fill
from jointmodels.engine.special import exp

_GREATEST = 60.0  # log of a parameter; its square, and the inverse of that, are still finite


@inlined
def _fill_parameters(info: Integers, n: int, eta: Strip, constants: Strip, parameters: Strip) -> None:
    """At the row that `eta` points to."""
    predictor = 0
    for j in range(info[P.PARAMETERS]):
        parameters[j] = constants[j]
        if info[P.FORMULAS] >> j & 1:
            predictor += 1
            value = eta[predictor * n]
            bounded = where(value > _GREATEST, _GREATEST, where(value < -_GREATEST, -_GREATEST, value))
            parameters[j] = value if info[P.LOGITS] >> j & 1 else exp(bounded)


@inlined
def _pull_back(info: Integers, n: int, parameters: Strip, d_parameters: Strip, eta: Strip, d_constants: Strip) -> None:
    predictor = 0
    for j in range(info[P.PARAMETERS]):
        if info[P.FORMULAS] >> j & 1:
            predictor += 1
            eta[predictor * n] = d_parameters[j] if info[P.LOGITS] >> j & 1 else d_parameters[j] * parameters[j]
        else:
            d_constants[j] += d_parameters[j]


@routine
def add_density_with_formulas(
    info: Integers,
    n: int,
    response: Strip,
    eta: Strip,
    constants: Strip,
    d_constants: Strip,
    scratch: Strip,
    value: Strip,
) -> None:
    """As `add_log_density` and `add_log_normaliser` together."""
    kind = info[P.DENSITY]
    link = info[P.LINK]
    n_parameters = info[P.PARAMETERS]
    parameters = scratch
    d_parameters = scratch + n_parameters
    fill(d_constants, n_parameters, 0.0)
    if n and not info[P.BY_ROW]:
        # The parameters are the same at all of a subject's visits, so the first row carries their derivatives.
        _fill_parameters(info, n, eta, constants, parameters)
        add_log_density(kind, link, 1, n_parameters, n, response, eta, parameters, d_parameters, value)
        add_log_normaliser(kind, n, response, parameters, d_parameters, value)
        fill(eta + n, n * (info[P.PREDICTORS] - 1), 0.0)
        _pull_back(info, n, parameters, d_parameters, eta, d_constants)
        return
    one_response = d_parameters + n_parameters
    for row in range(n):
        for column in range(info[P.RESPONSES]):
            one_response[column] = response[column * n + row]
        _fill_parameters(info, n, eta + row, constants, parameters)
        add_log_density(kind, link, 1, n_parameters, 1, one_response, eta + row, parameters, d_parameters, value)
        add_log_normaliser(kind, 1, one_response, parameters, d_parameters, value)
        _pull_back(info, n, parameters, d_parameters, eta + row, d_constants)
