"""The links and their inverses, in NumPy. The kernels' own are in `engine.links`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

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
PROBABILITY_LINKS = ("logit", "probit", "cloglog")
