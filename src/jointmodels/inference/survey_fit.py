"""Under a survey design: the mode of the weighted likelihood, with the design's covariance."""

from dataclasses import replace

import numpy as np

from jointmodels.data.records import Sample
from jointmodels.inference.estimates import Wald
from jointmodels.inference.result import Result


def design_based(result: Result, sample: Sample) -> Result:
    """The sandwich. Priors and penalties add their curvature to its filling, as they would to the information.

    Nothing inverts the filling, so it may have fewer clusters than parameters.
    """
    target, model = result.mode.target, result.mode.model
    likelihood = target.likelihood
    _, scores = likelihood.by_subject(model.theta, target.frames, likelihood.rule(result.levels.finest))
    spread = sample.contrasts(scores) @ model.covariance
    values, axes = np.linalg.eigh(target.prior_curvature(model.theta) + np.diag(model.penalty))
    root = np.vstack([spread, (axes * np.sqrt(values.clip(0.0))).T @ model.covariance])
    return replace(
        result,
        estimates=Wald(model.theta, root.T @ root, float(sample.df)),
        account=f"{result.account}. Subjects are weighted, and SDs are design-based",
        diagnostics=result.diagnostics | {"design_df": sample.df},
    )
