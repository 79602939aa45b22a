"""A cohort whose events have observed values among their covariates, and which has no markers."""

from dataclasses import replace

import numpy as np

from jointmodels.data.entry import earliest
from jointmodels.data.episodes import Flags
from jointmodels.data.expressions import name_ids
from jointmodels.data.records import Cohort, FollowUp, History
from jointmodels.data.times import just_after, just_before, later
from jointmodels.errors import DataError, counted
from jointmodels.spec.associations import Association
from jointmodels.spec.structure import Structure
from jointmodels.uncorrected.formulas import stand_ins
from jointmodels.uncorrected.measured import Order, face_values, observed_term

_STANDS_IN = {"mean": "mean measurement", "first": "first measurement", "last": "last measurement, carried forward,"}


def _split(episodes: FollowUp, columns: dict[str, History], n: int) -> FollowUp:
    """At each measurement. One made at an event's own time comes too late for it."""
    # Complex numbers sort by their real part and then their imaginary part.
    cuts = np.unique(np.concatenate([each.subject + 1j * each.time for each in columns.values()]))
    # An event known only to follow `time` does follow a measurement made then.
    reach = np.where(np.isnan(episodes.upper), just_before(episodes.time), just_after(episodes.time))
    first, end = (
        np.searchsorted(cuts, episodes.subject + 1j * time, "right") for time in (just_after(episodes.start), reach)
    )
    counts = np.maximum(end - first, 0) + 1
    whole = np.repeat(np.arange(len(counts)), counts)
    rank = np.arange(len(whole)) - (np.cumsum(counts) - counts)[whole]
    pieces = episodes.select(whole)
    since = np.where(rank > 0, cuts.imag[first[whole] + rank - 1], pieces.start)
    is_last = rank == counts[whole] - 1
    start = np.minimum(since, pieces.time)
    entry = np.max([earliest(each.subject, each.time, n) for each in columns.values()], axis=0)
    is_known = ~later(entry[pieces.subject], since)
    return replace(
        pieces,
        start=start,
        time=np.where(is_last, pieces.time, np.roll(start, -1)),
        happened=pieces.happened & is_last,
        upper=np.where(is_last, pieces.upper, np.nan),
        can_truncate=pieces.can_truncate & ((rank == 0) | ~np.roll(is_known, 1)),
        by_row=pieces.by_row | {name: each.at(pieces.subject, since) for name, each in columns.items()},
    ).select(is_known)


def _carried_forward(name: str, episodes: FollowUp, columns: dict[str, History], cohort: Cohort) -> FollowUp:
    """Adds a note to the cohort of any time at risk that is lost."""
    n = len(cohort.ids)
    split = _split(episodes, columns, n)
    if not split.happened.any():
        raise DataError(f"{name}: no event follows a measurement, so there is no value to carry forward to one.")
    before, after = (np.bincount(each.subject, each.end - each.start, n).astype(float) for each in (episodes, split))
    if n_late := int(later(before, after).sum()):
        cohort.notes.append(
            f"{name}: no value is carried backward, so time at risk before the first measurement is left out, for "
            f"{counted(n_late, 'subject')} and {counted(int(episodes.happened.sum() - split.happened.sum()), 'event')}."
        )
    return split


def _measured(cohort: Cohort, terms: dict[str, dict[Association, History]], drops_missing: bool) -> Flags:
    """Who has every measurement that their hazards need. Adds a note to the cohort of any who are dropped."""
    kept = np.ones(len(cohort.ids), dtype=bool)
    for name, histories in terms.items():
        at_risk = cohort.events[name].subject
        for association, history in histories.items():
            if not len(lacking := np.setdiff1d(at_risk[kept[at_risk]], history.subject)):
                continue
            if not drops_missing:
                raise DataError(
                    f"{name}: {association.source} is never measured for {name_ids(cohort.ids, lacking)}, so nothing "
                    f"can stand for {association.node}. Pass missing='drop' to leave those subjects out."
                )
            kept[lacking] = False
            cohort.notes.append(f"Dropped {counted(len(lacking), 'subject')} with no {association.source}.")
    return kept


def uncorrected_cohort(
    structure: Structure,
    joint: Cohort,
    replaced: dict[str, list[Association]],
    using: str,
    order: Order | None,
    drops_missing: bool,
) -> Cohort:
    sources = dict.fromkeys(association.source for each in replaced.values() for association in each)
    faces = {name: face_values(structure.markers[name], joint, using, order) for name in sources}
    terms = {
        name: {a: observed_term(a, structure.markers[a.source], faces[a.source], joint, using) for a in associations}
        for name, associations in replaced.items()
    }
    notes = [f"Not corrected for measurement error: each subject's {_STANDS_IN[using]} stands in for each marker."]
    cohort = replace(joint, markers={}, notes=notes + [note for note in joint.notes if "between visits" not in note])
    kept = _measured(cohort, terms, drops_missing)
    events = {}
    for name, episodes in joint.events.items():
        if not (episodes := episodes.select(kept[episodes.subject])).happened.any():
            raise DataError(f"{name}: the event never happens among the subjects who were measured.")
        columns = {
            column: replace(history, values=history.values**power)
            for association, history in terms[name].items()
            for power, column in enumerate(stand_ins(association), 1)
        }
        if using == "last" and columns:
            events[name] = _carried_forward(name, episodes, columns, cohort)
        else:
            constant = {column: earliest(each.subject, each.values, len(kept)) for column, each in columns.items()}
            events[name] = replace(episodes, by_subject=episodes.by_subject | constant)
    cohort = replace(cohort, events=events).among(np.flatnonzero(kept))
    if survey := cohort.survey:
        cohort = replace(cohort, survey=replace(survey, weights=survey.weights / survey.weights.mean()))
    return cohort
