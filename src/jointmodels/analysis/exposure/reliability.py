"""The share of a measurement's variance that lies between subjects."""

from typing import Any, cast

import numpy as np
import pandas as pd

from jointmodels.analysis.exposure.population import NODE_WEIGHTS, Normals, normal_nodes
from jointmodels.analysis.exposure.usual import DRAWS, Usual, moments
from jointmodels.analysis.response import Response, family_parameters
from jointmodels.analysis.summary import LOGIT, checked_numbers
from jointmodels.components.families import family_names
from jointmodels.components.families.base import AdditiveErrors
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, ModelError
from jointmodels.inference.estimates import COLUMNS, LINEAR, Estimates


def _noise(usual: Usual, law: Normals, parameters: Floats) -> Floats:
    """One measurement's variance, averaged over the cohort. With a column of trials it is that of a proportion."""
    marker = usual.marker
    trials = usual.rows.trials
    # A proportion's variance is linear in one over the trials, so their harmonic mean stands for them all.
    typical_trials = 1 / np.average(1 / trials[trials > 0], weights=usual.observed["single"][1])
    by_draw = list(parameters[:, :, None])
    total = np.zeros(len(law.mean))
    for weight, centre, sd in zip(law.weights, law.mean.T, law.sd.T, strict=True):
        eta = normal_nodes(centre, sd) - marker.family.mean_shift(by_draw)
        total += weight * Response(marker, [eta], by_draw, typical_trials).variance() @ NODE_WEIGHTS
    return total / typical_trials**2 if isinstance(marker.trials, str) else total


def checked_repeats(repeats: Any) -> list[int]:
    numbers = checked_numbers("repeats", repeats)
    if ((numbers < 1) | (numbers % 1 != 0)).any():
        raise DataError(f"repeats must be whole numbers, 1 or more, not {repeats!r}.")
    return list(map(int, numbers))


def reliability_table(
    usual: Usual, estimates: Estimates, repeats: list[int], scale: str, adjusted: bool, level: float
) -> pd.DataFrame:
    family = usual.marker.family
    for submodel in usual.marker.submodels:
        raise ModelError(f"{usual.marker.name} has no one reliability, since {submodel.name} has a formula.")
    if scale == "link" and not isinstance(family, AdditiveErrors):
        suitable = family_names(lambda each: isinstance(each, AdditiveErrors))
        raise ModelError(f"{usual.marker.name}: scale='link' is for {suitable}, not {family.name}.")

    def reliabilities(thetas: Floats) -> Floats:
        naturals, law = usual.population.at(thetas, given_covariates=adjusted)
        parameters = family_parameters(usual.predictor, naturals)
        if scale == "link":
            noise = cast(AdditiveErrors, family).error_variance(list(parameters))
        else:
            noise = _noise(usual, law, parameters)
        _, whole, unexplained = moments(law, LINEAR if scale == "link" else usual.scale)
        signal = (unexplained if adjusted else whole)[:, None]
        return np.asarray(signal / (signal + noise[:, None] / np.array(repeats)))

    values = estimates.thinned(DRAWS).summarise(reliabilities, [LOGIT] * len(repeats), level)
    index = pd.MultiIndex.from_product([[usual.marker.name], repeats], names=["outcome", "repeats"])
    return pd.DataFrame(values, index, COLUMNS)
