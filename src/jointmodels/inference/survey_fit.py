"""Under a survey design: the mode of the weighted likelihood, with the design's covariance."""

from dataclasses import replace

import numpy as np

from jointmodels.data.records import Sample
from jointmodels.data.survey import checked_df
from jointmodels.errors import counted
from jointmodels.inference.estimates import Wald
from jointmodels.inference.result import Result

_NO_DATA = 1e-9  # a log-likelihood and scores that are zero but for rounding


def design_based(result: Result, sample: Sample) -> Result:
    """The sandwich. Priors and penalties add their curvature to its filling, as they would to the information.

    Nothing inverts the filling, so it may have fewer clusters than parameters.
    """
    target = result.mode.target
    model = result.mode.model
    likelihood = target.likelihood
    own, scores = likelihood.by_subject(model.theta, target.frames, likelihood.rule(result.levels.finest))
    # A subject with no measurement or follow-up is outside the domain, like one with no weight.
    has_data = (np.abs(own) > _NO_DATA) | (np.abs(scores) > _NO_DATA).any(axis=1)
    df = checked_df(replace(sample, weights=sample.weights * has_data))
    spread = sample.contrasts(scores) @ model.covariance
    values, axes = np.linalg.eigh(target.prior_curvature(model.theta) + np.diag(model.penalty))
    root = np.vstack([spread, (axes * np.sqrt(values.clip(0.0))).T @ model.covariance])
    return replace(
        result,
        estimates=Wald(model.theta, root.T @ root, float(df)),
        account=f"{result.account}. Subjects are weighted, and SDs are design-based, with t intervals on "
        f"{counted(df, 'degree')} of freedom",
        diagnostics=result.diagnostics | {"design_df": df},
    )
