"""A cohort's follow-up as it would have been had no event happened.

It is made from the cohort and not from tables, so it needs no left side that can be turned back into a column.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from jointmodels.analysis.simulation.defaults import draw_censoring
from jointmodels.analysis.simulation.study import Study
from jointmodels.data.columns import Column, Indices, is_labels
from jointmodels.data.expressions import name_ids
from jointmodels.data.records import Cohort, FollowUp, History
from jointmodels.data.sources import Sources
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure


def _uneventful(event: Event, episodes: FollowUp, censoring: Floats) -> FollowUp:
    is_last = np.diff(episodes.subject, append=-1) != 0
    nothing = np.zeros(len(episodes.start))
    time = np.where(is_last, np.maximum(censoring[episodes.subject], episodes.start), episodes.time)
    planned = replace(episodes, time=time, happened=nothing > 0, upper=nothing + np.nan, zero=nothing)
    return planned.on_timescale(event.timescale)


def _history(transitions: list[FollowUp], values: list[Column]) -> History:
    subject, start = (np.concatenate([getattr(each, key) for each in transitions]) for key in ("subject", "start"))
    joined = pd.concat(map(pd.Series, values))
    order = np.lexsort([start, subject])
    column = pd.Categorical(joined) if is_labels(values[0]) else joined.to_numpy()
    return History(subject[order], start[order], column[order])


def _carried(cohort: Cohort, transitions: list[FollowUp], name: str, subject: Indices, start: Floats) -> Column:
    """A covariate is known only while a transition that uses it could happen, so it is carried from there."""
    holders = [each for each in transitions if name in each.by_row]
    history = _history(holders, [each.by_row[name] for each in holders])
    if len(lacking := np.setdiff1d(np.concatenate([each.subject for each in transitions]), history.subject)):
        raise DataError(
            f"Transitions cannot be replicated, since {name!r} is not known for {name_ids(cohort.ids, lacking)}, who "
            "never reached the state that it acts in. Check the other outcomes with outcomes=."
        )
    return history.at(np.minimum(subject, history.subject[-1]), start)


def _transitions(structure: Structure, cohort: Cohort, censoring: Floats) -> dict[str, FollowUp]:
    """Each could happen throughout follow-up."""
    sources = {name: event.states[0] for name, event in structure.events.items() if event.states}
    observed = [cohort.events[name] for name in sources]
    states = _history(observed, [np.full(len(cohort.events[name].start), at, object) for name, at in sources.items()])
    # Complex numbers sort by their real part and then their imaginary part. Everyone needs a row, if an empty one.
    rows = np.union1d(states.subject + 1j * states.time, np.setdiff1d(np.arange(len(cohort.ids)), states.subject))
    subject = rows.real.astype(np.intp)
    start = rows.imag.astype(float)
    is_first = np.diff(subject, prepend=-1) > 0
    episodes = {}
    ends = np.where(np.isin(np.arange(len(cohort.ids)), states.subject), censoring, 0.0)
    for name, own in zip(sources, observed, strict=True):
        by_row = {column: _carried(cohort, observed, column, subject, start) for column in own.by_row}
        spread = replace(own, subject=subject, start=start, time=np.roll(start, -1), can_truncate=is_first)
        episodes[name] = _uneventful(structure.events[name], replace(spread, by_row=by_row), ends)
    return episodes


def uneventful_study(structure: Structure, cohort: Cohort, rng: Generator) -> Study:
    """Where an event hid the censoring time, a later one is drawn. The study has no tables, and plans no visits."""
    censoring = draw_censoring(structure, cohort, rng)
    events = _transitions(structure, cohort, censoring) if structure.transitions else {}
    events |= {
        name: _uneventful(structure.events[name], rows, censoring)
        for name, rows in cohort.events.items()
        if name not in events
    }
    sources = Sources(cohort.ids, [], [], {}, structure.time)
    return Study(structure, sources, replace(cohort, events=events), censoring, np.empty(0), {})
