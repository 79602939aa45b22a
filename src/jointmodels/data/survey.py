"""Each subject's weight and cluster, from a survey's columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.data.columns import Column, Indices, as_numbers, is_missing, label_text, quoted_values, sort_key
from jointmodels.data.expressions import name_ids
from jointmodels.data.records import Floats, Sample
from jointmodels.data.selection import Selection
from jointmodels.data.sources import Sources
from jointmodels.errors import DataError, counted, first_few
from jointmodels.spec.survey import Survey


@dataclass(frozen=True)
class ReadSample(Sample):
    """With the columns that it was read from, by which a fit reads other tables."""

    columns: Survey


def _refuse(sources: Sources, name: str, problem: str, bad: Any, advice: str = "") -> None:
    if bad.any():
        table = sources.holders(name)[0]
        rows = f" ({table.rows(bad[table.subject])})" * bool(bad[table.subject].any())
        raise DataError(f"design: {name!r} {problem} for {name_ids(sources.ids, np.flatnonzero(bad))}{rows}.{advice}")


def _column(sources: Sources, name: str, advice: str = "") -> Column:
    column = sources.per_subject("design", name, "A survey's columns take one value for each subject.")
    _refuse(sources, name, "is missing", is_missing(column), advice)
    return column


def _weights(sources: Sources, name: str | None) -> Floats:
    if name is None:
        return np.ones(len(sources.ids))
    column = _column(sources, name, " A weight of 0 keeps a subject in the design, but out of the estimates.")
    weights, is_text = as_numbers(column)
    _refuse(sources, name, f"must be a number, but is {quoted_values(column, is_text)}", is_text)
    _refuse(sources, name, "is negative", weights < 0)
    _refuse(sources, name, "is infinite", np.isinf(weights))
    return weights


def _codes(values: Any) -> Indices:
    return np.asarray(pd.factorize(sort_key(values), sort=True)[0])


def checked_df(sample: Sample) -> int:
    if (df := sample.df) < 1:
        raise DataError("design: it has no degrees of freedom: some stratum needs two clusters with subjects in them.")
    return df


def drop_weightless(survey: Survey, selection: Selection) -> None:
    """Or their values would set the knots, and the scale of the priors."""
    if (weightless := _weights(selection.sources, survey.weights) == 0).any():
        if np.count_nonzero(~weightless) < 2:
            raise DataError(f"design: fewer than two subjects have a {survey.weights!r} above zero.")
        selection.kept &= ~weightless
        selection.notes.append(f"Dropped {counted(int(weightless.sum()), 'subject')} with a {survey.weights} of 0.")


def survey_sample(survey: Survey, selection: Selection) -> Sample:
    """Subjects who were dropped, or weigh nothing, still count toward their stratum's clusters, as in a domain."""
    sources = selection.sources
    kept = selection.kept
    n = selection.n
    weights = _weights(sources, survey.weights)[kept]
    if not weights.any():
        raise DataError(f"design: every {survey.weights!r} is zero.")
    strata = _column(sources, survey.strata) if survey.strata else np.zeros(n)
    within = _codes(_column(sources, survey.cluster)) if survey.cluster else np.arange(n)
    cluster = _codes(_codes(strata) * n + within)
    member = np.unique(cluster, return_index=True)[1]
    stratum = _codes(strata)[member]
    weights = weights / weights.max()  # or their sum could overflow
    sample = ReadSample(weights / weights[weights > 0].mean(), cluster[kept], stratum, survey.lonely, survey)
    if (is_lonely := np.bincount(stratum)[stratum] == 1).any() and survey.lonely == "error" and survey.strata:
        labels = first_few(map(label_text, strata[member[is_lonely]]))
        raise DataError(
            f"design: {survey.strata} {labels} has only one cluster, so its variance cannot be estimated. Merge it "
            "with a similar stratum, or give Survey lonely='certainty' (it adds no variance), lonely='adjust' "
            "(centre it on all clusters, which is conservative) or lonely='average' (it adds what the others do)."
        )
    checked_df(sample)
    n_strata = stratum.max() + 1
    selection.notes.append(
        f"Survey design: {counted(len(stratum), 'cluster')} in {n_strata:,} strat{'um' if n_strata == 1 else 'a'}."
    )
    return sample
