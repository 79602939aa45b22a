"""The share of a measurement's variance that lies between subjects."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, polygamma

from jointmodels.analysis.exposure.population import NODE_WEIGHTS, Normals, normal_nodes
from jointmodels.analysis.exposure.usual import DRAWS, Usual, moments
from jointmodels.analysis.summary import LOGIT, checked_numbers
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, ModelError
from jointmodels.inference.estimates import COLUMNS, LINEAR, Estimates
from jointmodels.spec.families import INVERSE_LINKS


def _student(sigma: Floats, df: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(sigma**2 * df / np.maximum(df - 2, 0.0))


# One measurement's variance, from its mean, one over its trials, and the family's parameters.
_NOISE: dict[str, Callable[..., Any]] = {
    "gaussian": lambda mean, per, sigma: sigma**2,
    "student": lambda mean, per, sigma, df: _student(sigma, df),
    "lognormal": lambda mean, per, sigma: mean**2 * np.expm1(sigma**2),
    "gamma": lambda mean, per, shape: mean**2 / shape,
    "beta": lambda mean, per, precision: mean * (1 - mean) / (1 + precision),
    "binomial": lambda mean, per: mean * (1 - mean) * per,
    "betabinomial": lambda mean, per, precision: mean * (1 - mean) * (per + (1 - per) / (1 + precision)),
    "poisson": lambda mean, per: mean,
    "negbinomial": lambda mean, per, size: mean + mean**2 / size,
}
# The same for the measurement on the link scale, where that is always finite and its noise is of one size.
_LINK_NOISE: dict[str, Callable[..., Any]] = {
    "gaussian": np.square,
    "student": _student,
    "lognormal": np.square,
    "gamma": lambda shape: polygamma(1, shape),
}


def _noise(usual: Usual, law: Normals, parameters: Floats) -> Floats:
    """Averaged over the cohort, in the response's own units."""
    marker, trials, weights = usual.marker, usual.rows.trials, usual.observed["single"][1]
    per, own = np.average(1 / trials[trials > 0], weights=weights), parameters.T[:, :, None]
    variance = _NOISE[marker.family.name.removeprefix("zi")]
    kept = expit(-own[-1]) if marker.family.zero_inflated else 1.0  # the chance of no extra zero
    total = np.zeros(len(parameters))
    for weight, centre, sd in zip(law.weights, law.mean.T, law.sd.T, strict=True):
        mean = INVERSE_LINKS[marker.link](normal_nodes(centre, sd)) / kept
        noise = kept * variance(mean, per, *own[: len(marker.family.parameters)]) + kept * (1 - kept) * mean**2
        total += weight * noise @ NODE_WEIGHTS
    return total * marker.response_range[1] ** 2


def checked_repeats(repeats: Any) -> list[int]:
    numbers = checked_numbers("repeats", repeats)
    if ((numbers < 1) | (numbers % 1 != 0)).any():
        raise DataError(f"repeats must be whole numbers, 1 or more, not {repeats!r}.")
    return list(map(int, numbers))


def reliability_table(
    usual: Usual, estimates: Estimates, repeats: list[int], scale: str, adjusted: bool, level: float
) -> pd.DataFrame:
    family = usual.marker.family.name
    if scale == "link" and family not in _LINK_NOISE:
        raise ModelError(
            f"{usual.marker.name}: scale='link' is for the {', '.join(_LINK_NOISE)} families, not {family}."
        )

    def reliabilities(thetas: Floats) -> Floats:
        naturals, law = usual.population.at(thetas, given_covariates=adjusted)
        parameters = naturals[:, usual.predictor.parameters]
        noise = _LINK_NOISE[family](*parameters.T) if scale == "link" else _noise(usual, law, parameters)
        _, whole, unexplained = moments(law, LINEAR if scale == "link" else usual.scale)
        signal = (unexplained if adjusted else whole)[:, None]
        return np.asarray(signal / (signal + noise[:, None] / np.array(repeats)))

    values = estimates.thinned(DRAWS).summarise(reliabilities, [LOGIT] * len(repeats), level)
    index = pd.MultiIndex.from_product([[usual.marker.name], repeats], names=["outcome", "repeats"])
    return pd.DataFrame(values, index, COLUMNS)
