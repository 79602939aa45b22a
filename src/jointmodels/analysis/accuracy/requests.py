"""What the user asks to have scored: windows of time, and outside scores."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.analysis.accuracy.fates import fates_from
from jointmodels.analysis.accuracy.tables import MODEL, RiskSet
from jointmodels.analysis.summary import checked_numbers
from jointmodels.data.columns import Indices, as_numbers, quoted_values, to_column
from jointmodels.data.expressions import name_ids
from jointmodels.data.records import Cohort, Floats, Sample
from jointmodels.data.selection import Selection
from jointmodels.data.sources import Sources
from jointmodels.data.survey import survey_sample
from jointmodels.data.tables import Table, match_ids
from jointmodels.data.times import later
from jointmodels.errors import DataError, ModelError, first_few, require_choice
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure
from jointmodels.spec.survey import check_survey


class Windows(NamedTuple):
    pairs: list[tuple[float, float]]  # landmark and horizon
    are_listed: bool  # and so get levels in the table's index

    @classmethod
    def of(cls, landmark: Any, horizon: Any) -> "Windows":
        for name, given in (("landmark", landmark), ("horizon", horizon)):
            if given is None or isinstance(given, Mapping | pd.Series | str):
                raise ModelError(f"{name}= needs a time that all subjects share, or a list of such times.")
        landmarks = checked_numbers("landmark", landmark)
        horizons = checked_numbers("horizon", horizon)
        if len({len(landmarks), len(horizons)} - {1}) > 1:
            raise ModelError(f"{len(landmarks)} landmarks need one horizon, or one each, not {len(horizons)}.")
        pairs = [(float(start), float(end)) for start, end in np.broadcast(landmarks, horizons)]
        for start, end in (pair for pair in pairs if not later(pair[1], pair[0])):
            raise DataError(
                f"The horizon, {end:g}, must be after the landmark, {start:g}. It is a time on the model's clock, "
                "and not a length of time."
            )
        return cls(sorted(set(pairs)), bool(np.ndim(landmark) or np.ndim(horizon)))


def risk_sets(structure: Structure, cohort: Cohort, events: list[Event], windows: Windows) -> list[RiskSet]:
    """As yet without scores."""
    return [
        checked(RiskSet(event.name, start, end, *fates_from(structure, cohort, event, start), cohort.survey))
        for start, end in windows.pairs
        for event in events
    ]


def checked(risk_set: RiskSet) -> RiskSet:
    if not risk_set.fates.mass.any():
        raise DataError(f"{risk_set.event}: nobody with a weight is at risk at the landmark, {risk_set.landmark:g}.")
    if not risk_set.weights.reaches_horizon:
        raise DataError(
            f"{risk_set.event}: nobody at risk at {risk_set.landmark:g} is followed to the horizon, "
            f"{risk_set.horizon:g}, so nobody is known to reach it event-free. Choose a horizon up to "
            f"{risk_set.fates.time[risk_set.fates.mass > 0].max():.15g}."
        )
    return risk_set


def places_among(ids: NDArray[Any], others: Any, role: str) -> Indices:
    """Each of the others' place among the ids, or -1, under the rules by which tables are matched."""
    own, other = (Table(role, pd.DataFrame({"id": each})) for each in (ids, others))
    place = np.full(len(match_ids([own, other], "id")), -1)
    place[own.subject] = np.arange(len(ids))
    return place[other.subject]


def survey_of(design: Any, structure: Structure, sources: Sources, ids: NDArray[Any]) -> Sample | None:
    """For these of the tables' subjects."""
    check_survey(design)
    if design is None:
        return None
    selection = Selection(structure, sources, drops_missing=False)
    selection.kept = places_among(ids, sources.ids, "subjects") >= 0
    return survey_sample(design, selection)


def _by_subject(role: str, score: Any, sources: Sources, id: str, ids: NDArray[Any]) -> Floats:
    if isinstance(score, str):
        keys = sources.ids
        column = sources.per_subject(role, score, "A score has one value for each subject.")
    elif isinstance(score, pd.Series) and score.index.nlevels == 1 and len(score) and not score.index.hasnans:
        keys = score.index.to_numpy()
        column = to_column(score, role, from_file=False)
        # A column cut from a frame is indexed by row numbers, which can pass for ids.
        if score.index.name != id and (strangers := places_among(sources.ids, keys, role) < 0).any():
            raise DataError(
                f"{role} must be indexed by {id!r}, as after set_index({id!r}), but its index holds "
                f"{first_few(keys[strangers])}, which the tables lack."
            )
    else:
        raise ModelError(f"{role} must be the name of a column, or a pandas Series indexed by {id!r}.")
    numbers, is_text = as_numbers(column)
    if is_text.any():
        raise DataError(f"{role} must be numbers, but holds {quoted_values(column, is_text)}.")
    place = places_among(ids, keys, role)
    values = np.full(len(ids), np.nan)
    if (repeated := np.bincount(place[place >= 0]) > 1).any():
        raise DataError(f"{role} has more than one value for {name_ids(ids, np.flatnonzero(repeated))}.")
    values[place[place >= 0]] = numbers[place >= 0]
    return values


def _by_event(name: Any, given: Any, sets: list[RiskSet]) -> Mapping[str, Any]:
    events = list(dict.fromkeys(each.event for each in sets))
    if not isinstance(name, str) or name == MODEL:
        raise ModelError(f"Each of scores= needs a name in quotes, other than {MODEL!r}, not {name!r}.")
    if not isinstance(given, Mapping) and len(events) > 1:
        raise ModelError(
            f"Say which event scores[{name!r}] is for: pass event={events[0]!r}, or a score for each event, as in "
            f"scores={{{name!r}: {{{events[0]!r}: ...}}}}."
        )
    by_event = given if isinstance(given, Mapping) else {events[0]: given}
    for event in by_event:
        require_choice(f"event in scores[{name!r}]:", event, events)
    return by_event


def with_outside_scores(
    sets: list[RiskSet], scores: Any, sources: Sources, id: str, ids: NDArray[Any]
) -> list[RiskSet]:
    if not isinstance(scores, Mapping):
        raise ModelError("scores must map names to columns or Series, as in scores={'cox': 'cox_risk'}.")
    if len({(each.landmark, each.horizon) for each in sets}) > 1:
        raise ModelError("An outside score is made for one landmark and one horizon. Evaluate each in its own call.")
    added: dict[str, dict[str, Floats]] = {each.event: {} for each in sets}
    at_risk = {each.event: each.subject for each in sets}
    for name, given in scores.items():
        for event, score in _by_event(name, given, sets).items():
            added[event][name] = _by_subject(f"scores[{name!r}]", score, sources, id, ids)[at_risk[event]]
            if (lacking := ~np.isfinite(added[event][name])).any():
                who = name_ids(ids, at_risk[event][lacking])
                raise DataError(f"scores[{name!r}] has no finite value for {who}, at risk of {event} at the landmark.")
    return [replace(each, scores=each.scores | added[each.event]) for each in sets]
