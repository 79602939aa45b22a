"""Score tests of proportional hazards: does any coefficient drift with some function g of time?"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from jointmodels.analysis.checks.scores import Scores, marginal_scores, partial_scores
from jointmodels.analysis.checks.terms import regressors
from jointmodels.analysis.checks.transforms import TRANSFORMS, transformed_times
from jointmodels.analysis.hazards import require_events
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.engine.workers import Workers
from jointmodels.errors import DataError, ModelError, require_choice
from jointmodels.inference.result import Findings
from jointmodels.spec.outcomes import Event

OVERALL = "overall"
_LEAST_SHARE = 1e-6  # of a column's information, below which the model already lets it change in this way


def _is_cox_model(design: Design, event: Event) -> bool:
    """Its columns are observed and constant within episodes, and its times are exact."""
    predictor = design.predictors[event.name]
    is_timed = design.structure.time in event.right.columns
    is_exact = bool(np.isnan(design.cohort.events[event.name].upper).all())
    return is_exact and not (predictor.linked or predictor.random or is_timed)


def _covariance(design: Design, scores: Scores) -> Floats:
    if design.cohort.survey is not None:
        rows = design.cohort.survey.contrasts(scores.by_subject)
    elif np.linalg.eigvalsh(scores.information)[0] >= -_LEAST_SHARE * scores.scale.min():
        return scores.information
    else:  # with latent terms and few events, the observed information need not be positive
        rows = scores.by_subject
    return np.asarray(rows.T @ rows)


def _test(design: Design, total: Floats, covariance: Floats) -> tuple[float, int, float]:
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > _LEAST_SHARE
    statistic = float(((total @ axes)[kept] ** 2 / variances[kept]).sum())
    df = int(kept.sum())
    if not df:
        return np.nan, 0, np.nan
    if (survey := design.cohort.survey) is None:
        return statistic, df, float(chdtrc(df, statistic))
    if len(total) > survey.df:
        return np.nan, len(total), np.nan
    # Hotelling's distribution, since the covariance rests on few clusters.
    rest = survey.df - df + 1
    return statistic, df, float(fdtrc(df, rest, statistic * rest / (survey.df * df)))


def _tests(design: Design, event: Event, scores: Scores) -> pd.DataFrame:
    terms = np.array([column.term for column in regressors(design, event)])
    unit = np.sqrt(scores.scale)
    unit = np.where(unit > 1e-6, unit, np.inf)
    total = design.cohort.weights @ scores.by_subject / unit
    covariance = _covariance(design, scores) / np.outer(unit, unit)
    chosen = [(term, terms == term) for term in dict.fromkeys(terms.tolist())] + [(OVERALL, terms == terms)]
    index = pd.MultiIndex.from_tuples([(event.name, term) for term, _ in chosen], names=["outcome", "term"])
    rows = [_test(design, total[own], covariance[np.ix_(own, own)]) for _, own in chosen]
    return pd.DataFrame(rows, index, ["chi_square", "df", "p_value"])


def proportional_hazards(design: Design, findings: Findings, workers: Workers, transform: str) -> pd.DataFrame:
    require_choice("transform", transform, TRANSFORMS)
    if not (events := [event for event in require_events(design) if regressors(design, event)]):
        raise ModelError("No event has a covariate or an association, so there is no hazard ratio to test.")
    if not (events := [e for e in events if transformed_times(design.cohort.events[e.name], transform)[1].any()]):
        raise DataError("A test of proportional hazards needs events at two or more different times.")
    scores = {e.name: partial_scores(design, findings, e, transform) for e in events if _is_cox_model(design, e)}
    if others := [event for event in events if event.name not in scores]:
        scores |= marginal_scores(design, findings, workers, others, transform)
    return pd.concat([_tests(design, event, scores[event.name]) for event in events])
