"""Each subject's usual exposure, given all of their data."""

from itertools import product

import numpy as np
import pandas as pd

from jointmodels.analysis.exposure.population import NODE_WEIGHTS, normal_nodes
from jointmodels.analysis.exposure.usual import Usual
from jointmodels.analysis.subjects import Pooled, conditional_moments
from jointmodels.design.pieces import Form
from jointmodels.engine.workers import Workers
from jointmodels.inference.estimates import COLUMNS
from jointmodels.inference.result import Findings


def _table(usual: Usual, eta: Pooled, level: float) -> pd.DataFrame:
    values = usual.scale.back(normal_nodes(eta.mean, eta.sd))
    mean = values @ NODE_WEIGHTS
    summary = [mean, np.sqrt((values - mean[:, None]) ** 2 @ NODE_WEIGHTS), *map(usual.scale.back, eta.limits(level))]
    keys = {"id": usual.design.cohort.ids[usual.subject], "outcome": usual.marker.name}
    observed = {"personal_mean": usual.personal_means[usual.subject], "measurements": usual.counts[usual.subject]}
    return pd.DataFrame(keys | dict(zip(COLUMNS, summary, strict=True)) | observed)


def personal_table(usuals: list[Usual], findings: Findings, workers: Workers, level: float) -> pd.DataFrame:
    design = usuals[0].design
    etas = [Pooled() for _ in usuals]
    for theta, mean, covariance in conditional_moments(design, findings, workers):
        naturals = design.expand(theta[None])[0][0]
        for usual, eta in zip(usuals, etas, strict=True):
            form = Form(usual.pieces, usual.subject, naturals)
            variance = np.zeros(len(usual.subject))
            for (i, first), (j, second) in product(form.loadings.items(), repeat=2):
                variance += first * second * covariance[usual.subject, i, j]
            eta.add(form(mean), variance)
    return pd.concat([_table(usual, eta, level) for usual, eta in zip(usuals, etas, strict=True)], ignore_index=True)
