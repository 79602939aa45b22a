"""Criteria for choosing between models. All but the evidence are on the deviance scale: lower is better."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jointmodels.analysis.observations import observation_criteria
from jointmodels.analysis.pareto import leave_out, leave_out_normal
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.inference.estimates import Posterior
from jointmodels.inference.marginal import affordable_draws, log_evidence, subject_log_likelihoods, tight_draws
from jointmodels.inference.mode import Mode, log_likelihood
from jointmodels.inference.result import Result

_CONDITIONAL = ["dic", "p_dic", "waic", "p_waic"]
_UNRELIABLE_K = 0.7
_TIGHT_EVIDENCE = 128  # draws
_INFLUENTIAL = 0.5  # the SD of one subject's log-likelihood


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


def _left_out(mode: Mode, many: Floats, few: Floats | None) -> Floats:
    """Each subject's LOO, its effective parameters and Pareto k."""
    left_out = np.empty((len(mode.target.likelihood.places), 3))
    influential = None
    if few is not None:  # a subject's log-likelihood is then normal over the posterior, unless they move the fit
        mean, sd = np.empty((2, len(left_out)))
        for some, values in subject_log_likelihoods(mode, few):
            mean[some] = values.mean(axis=1)
            sd[some] = values.std(axis=1)
        left_out[:] = leave_out_normal(mean, np.fmin(sd, _INFLUENTIAL), len(many))
        influential = np.flatnonzero(~(sd < _INFLUENTIAL))
    for some, values in subject_log_likelihoods(mode, many, influential):
        is_due = np.full(len(some), True) if influential is None else np.isin(some, influential)
        left_out[some[is_due]] = leave_out(values[is_due])
    return left_out


def _bayesian(design: Design, result: Result) -> Criteria:
    mode = result.mode
    posterior = result.estimates
    n_draws = affordable_draws(result.mode)
    assert isinstance(posterior, Posterior)
    many = posterior.few_draws(n_draws)
    few = tight_draws(mode, posterior)
    ids = design.cohort.ids
    observations = observation_criteria(design, result, many if few is None else few)
    subjects = observations.groupby("subject")[_CONDITIONAL].sum().reindex(range(len(ids)), fill_value=0.0)
    subjects[["loo", "p_loo", "pareto_k"]] = _left_out(mode, many, few)
    evidence, error = log_evidence(result, n_draws if few is None else _TIGHT_EVIDENCE)
    overall = {"log_evidence": evidence, "log_evidence_error": error}
    overall |= subjects.sum().to_dict() | {"pareto_k": subjects["pareto_k"].max()}
    overall["unreliable_subjects"] = int((subjects["pareto_k"] > _UNRELIABLE_K).sum())
    observations.insert(0, "id", ids[observations.pop("subject")])
    return Criteria(overall, subjects.set_axis(pd.Index(ids, name="id")), observations)


def _classical(design: Design, result: Result) -> Criteria:
    model = result.mode.model
    n = len(design.cohort.ids)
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
