"""Criteria for choosing between models. All but the evidence are on the deviance scale: lower is better."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from jointmodels.analysis.observations import observation_criteria
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.inference.marginal import affordable_draws, log_evidence, subject_log_likelihoods
from jointmodels.inference.mode import log_likelihood
from jointmodels.inference.result import Result

_CONDITIONAL = ["dic", "p_dic", "waic", "p_waic"]
_UNRELIABLE_K = 0.7


@dataclass(frozen=True)
class Criteria:
    overall: dict[str, float]
    subjects: pd.DataFrame  # indexed by id
    observations: pd.DataFrame | None

    def table(self, by: str) -> pd.DataFrame:
        if by == "subject":
            return self.subjects.reset_index()
        overall = pd.DataFrame([self.overall], pd.Index(["overall"], name="outcome"))
        if self.observations is None:
            if by == "observation":
                raise ModelError("A maximum-likelihood fit has criteria by subject, but not by observation.")
            return overall
        if by == "observation":
            return self.observations.copy()
        return pd.concat([overall, self.observations.groupby("outcome", sort=False)[_CONDITIONAL].sum()])


def _leave_out(values: Floats) -> tuple[float, float, float]:
    """One subject's LOO, its effective parameters and Pareto k, from their log-likelihood at each draw."""
    from arviz_stats.base import array_stats  # slow to import

    if np.ptp(values) < 1e-9:  # a subject with no data
        return -2 * values[0], 0.0, 0.0
    # It negates its input. The ramp breaks the ties of draws that a sampler repeated.
    log_weights, k = array_stats.psislw(values + np.linspace(0, 1e-10, len(values)))
    predictive = logsumexp(log_weights + values)
    return -2 * predictive, logsumexp(values) - np.log(len(values)) - predictive, k


def _bayesian(design: Design, result: Result) -> Criteria:
    ids, observations = design.cohort.ids, observation_criteria(design, result)
    subjects = observations.groupby("subject")[_CONDITIONAL].sum().reindex(range(len(ids)), fill_value=0.0)
    left_out = np.empty((len(ids), 3))
    for some, values in subject_log_likelihoods(result.mode, result.estimates.few_draws(affordable_draws(result.mode))):
        left_out[some] = list(map(_leave_out, values))
    subjects[["loo", "p_loo", "pareto_k"]] = left_out
    overall = dict(zip(("log_evidence", "log_evidence_error"), log_evidence(result), strict=True))
    overall |= subjects.sum().to_dict() | {"pareto_k": subjects["pareto_k"].max()}
    overall["unreliable_subjects"] = int((subjects["pareto_k"] > _UNRELIABLE_K).sum())
    observations.insert(0, "id", ids[observations.pop("subject")])
    return Criteria(overall, subjects.set_axis(pd.Index(ids, name="id")), observations)


def _classical(design: Design, result: Result) -> Criteria:
    model, n = result.mode.model, len(design.cohort.ids)
    df = len(model.theta) - float(model.penalty @ np.diag(model.covariance))
    values = log_likelihood(result.mode, model.theta)
    subjects = pd.DataFrame({"log_likelihood": values}, pd.Index(design.cohort.ids, name="id"))
    subjects = subjects.assign(aic=-2 * values + 2 * df / n, bic=-2 * values + np.log(n) * df / n)
    return Criteria(subjects.sum().to_dict() | {"df": df}, subjects, None)


def compute_criteria(design: Design, result: Result) -> Criteria:
    if design.cohort.survey:
        raise ModelError(
            "Under a survey design there are no likelihood-based criteria: a weighted likelihood is not the "
            "probability of the data. Test terms with contrast(..., joint=True)."
        )
    return _classical(design, result) if result.method == "ml" else _bayesian(design, result)
