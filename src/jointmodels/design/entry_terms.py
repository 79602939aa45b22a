"""Late entrants are survivors, so a marker's level may depend on when a subject entered, and in what state."""

import numpy as np
import pandas as pd

from jointmodels.data.columns import Column
from jointmodels.data.records import Cohort
from jointmodels.data.rounding import LEAST_SHARING
from jointmodels.data.times import same_time
from jointmodels.design.matrices import Columns, Encoder, Points, dense_matrix
from jointmodels.engine.lanes import Floats
from jointmodels.spec.added_terms import area_margins, entry_factors, entry_terms
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.structure import Structure
from jointmodels.spec.terms import Term

# The share of a term's variance that may be left over if a formula is to span it. Age at entry in whole years leaves
# a little. Columns that change with time must leave far less, since only what they leave tells ageing from cohort.
_LEFT_BY_CONSTANTS = 1e-2
_LEFT_BY_ALL = 1e-4
_LEFT_BY_ROUNDING = 1e-12


def entry_columns(time: str, marker: Longitudinal, cohort: Cohort) -> dict[str, Column]:
    """Each subject's time of entry and state at entry, under the names of the marker's terms in them."""
    entry, state = entry_factors(time, marker)
    if cohort.first_state is None:
        return {entry.name: cohort.origins}
    return {entry.name: cohort.origins, state.name: pd.Categorical(cohort.first_state)}


def _is_spanned(target: Floats, matrix: Floats, most_left: float) -> bool:
    target = target - target.mean(axis=0)
    matrix = matrix - matrix.mean(axis=0)
    matrix = matrix / np.maximum(np.linalg.norm(matrix, axis=0), np.finfo(float).tiny)
    left = target - matrix @ np.linalg.lstsq(matrix, target, rcond=1e-9)[0]
    return bool((left**2).sum() <= most_left * (target**2).sum())


def _varying(values: Column, subjects: np.ndarray) -> Floats | None:
    """As columns of numbers, unless the subjects who differ from the rest are too few to give it a coefficient."""
    if isinstance(values, pd.Categorical):
        counts = np.bincount(values.codes[subjects], minlength=len(values.categories))
        # Every level needs its own coefficient, so one with nobody measured cannot have the term.
        return np.eye(len(counts))[values.codes] if len(counts) > 1 and counts.min() >= LEAST_SHARING else None
    n_apart = np.count_nonzero(~same_time(values[subjects], np.quantile(values[subjects], 0.5, method="lower")))
    return np.asarray(values)[:, None] if n_apart >= LEAST_SHARING else None


def needed_terms(structure: Structure, marker: Longitudinal, cohort: Cohort) -> list[Term]:
    """A marker's terms in entry that differ between subjects, and the spans of its areas, if it lacks them."""
    rows = cohort.markers[marker.measured.name]
    columns = entry_columns(structure.time, marker, cohort)
    subjects = np.flatnonzero(np.bincount(rows.subject))
    targets = {
        term: target[rows.subject]
        for term in entry_terms(structure, marker)
        if str(term[0]) in columns and (target := _varying(columns[str(term[0])], subjects)) is not None
    }
    margins = area_margins(marker, structure.time, cohort.common_origin)
    if not targets and not margins:
        return []
    encoder = Encoder(marker.name, structure.time, dict(rows.frozen))
    points = Points(cohort.ids, rows.subject, rows.time, rows.by_row, columns | rows.by_subject, are_visits=True)
    encoder.learn([factor for term in (*marker.right.fixed, *margins) for factor in term], points)
    at_visits = Columns(encoder, points)
    covariates = [at_visits(recipe) for each in encoder.recipes(marker.right.fixed) for recipe in each]
    constants = dense_matrix([each for each in covariates if each.by_row is None], rows.subject)
    everything = dense_matrix(covariates, rows.subject)
    needed = []
    for term, target in targets.items():
        if not _is_spanned(target, constants, _LEFT_BY_CONSTANTS) and not _is_spanned(target, everything, _LEFT_BY_ALL):
            needed.append(term)
            everything = np.column_stack([everything, target])
    earlier = marker.right.fixed
    for term in margins:
        # An interaction has the columns that it would have beside its main effect.
        target = at_visits.matrix(encoder.recipes((*earlier, term))[-1])
        if np.ptp(target, axis=0).all() and not _is_spanned(target, everything, _LEFT_BY_ROUNDING):
            needed.append(term)
            earlier = (*earlier, term)
            everything = np.column_stack([everything, target])
    return needed
