"""One rule for every sum or average over subjects: a survey fit stays weighted unless told otherwise."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from jointmodels.data.records import Cohort
from jointmodels.data.survey import ReadSample
from jointmodels.design.design import Design
from jointmodels.errors import DataError, ModelError, first_few
from jointmodels.spec.survey import Survey

UNWEIGHTED = "unweighted"
Weighting: TypeAlias = Survey | Literal["unweighted"] | None  # what design= takes after a fit


def check_weighting(design: object) -> None:
    if not isinstance(design, Survey | None) and not (isinstance(design, str) and design == UNWEIGHTED):
        raise ModelError(f"design must be such as jm.Survey(weights='weight'), or {UNWEIGHTED!r}, not {design!r}.")


def chosen_survey(design: Weighting, fitted: Cohort, has_column: Callable[[str], Any], clusters: bool) -> Survey | None:
    """The survey by which to read tables: the one in `design`, or else the fit's own.

    Only a design-based variance needs `clusters` and strata. An average needs just the weights, so its table may
    hold any part of the sample, even one that leaves a stratum with a single cluster.
    """
    check_weighting(design)
    if isinstance(design, Survey):
        survey = design
    elif design is None and isinstance(fitted.survey, ReadSample):
        survey = fitted.survey.columns
    else:
        return None
    if not clusters:
        if survey.weights is None:
            return None
        survey = Survey(weights=survey.weights)
    lacking = [name for name in (survey.weights, survey.strata, survey.cluster) if name and not has_column(name)]
    if design is None and lacking:
        raise DataError(
            f"design: the fit is weighted by a survey, but these tables lack its {first_few(map(repr, lacking))}. "
            f"Add what is lacking, name other columns with design=jm.Survey(...), or pass design={UNWEIGHTED!r} to "
            "count each subject once."
        )
    return survey


def own_weighted(fitted: Design, design: Weighting) -> Design:
    """The fitted subjects, with their weights unless `design` sets those aside."""
    check_weighting(design)
    if isinstance(design, Survey):
        raise ModelError("design=jm.Survey(...) names columns, so it is for a table given as subjects=.")
    return fitted if design is None else fitted.on(replace(fitted.cohort, survey=None))
