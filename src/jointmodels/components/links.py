"""The links and their inverses, in NumPy. The kernels' own are in `engine.links`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from jointmodels.engine.curves import FLOOR, GREATEST_BENT_LOG

INVERSE_LINKS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": expit,
    "probit": ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(np.minimum(eta, 700))),
}
LINKS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda mean: mean,
    "log": np.log,
    "logit": logit,
    "probit": ndtri,
    "cloglog": lambda mean: np.log(-np.log1p(-mean)),
}
# What a curve may apply to a predictor. A far tail of the random effects may leave a function's domain, so each has
# a floor. The fit is refused if any likely value does.
BENDS: dict[str, Callable[[Any], Any]] = INVERSE_LINKS | {
    "log": lambda u: np.exp(np.minimum(u, GREATEST_BENT_LOG)),
    "abs": np.abs,
    "positive_part": lambda u: np.maximum(u, 0.0),
    "sqrt": lambda u: np.sqrt(np.maximum(u, FLOOR)),
    "logarithm": lambda u: np.log(np.maximum(u, FLOOR)),
    "reciprocal": lambda u: 1 / np.where(np.abs(u) > FLOOR, u, FLOOR),
    "softplus": lambda u: np.logaddexp(0.0, u),
}
CORNERS = ("abs", "positive_part")
PROBABILITY_LINKS = ("logit", "probit", "cloglog")
