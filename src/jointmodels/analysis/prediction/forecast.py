"""A prediction's tables, made a chunk of subjects at a time so that memory stays bounded."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from jointmodels.analysis.prediction.readings import HazardReader, MarkerReader, Rows
from jointmodels.analysis.prediction.risks import Baselines, Risks, event_names, state_names
from jointmodels.analysis.prediction.sampling import Draws, Sample, summarise
from jointmodels.analysis.summary import checked_numbers
from jointmodels.data.expressions import name_ids
from jointmodels.data.newcomers import Newcomers
from jointmodels.data.times import just_after, later, same_time
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.engine.workers import Workers
from jointmodels.errors import DataError
from jointmodels.inference.estimates import COLUMNS
from jointmodels.posterior.time_steps import follow_up_span
from jointmodels.spec.outcomes import Longitudinal

MOST_TIMES = 1_000
_DEFAULT_TIMES = 21
_FARTHEST = 100  # in lengths of the fitted follow-up
_CHUNK = 256
_NUMBERS_A_CHUNK = 2**22

Reader: TypeAlias = Callable[[int, Sample, float], Iterable[Rows]]


def checked_times(design: Design, times: Any) -> Floats | None:
    if times is None:
        return None
    if len(times := np.unique(checked_numbers("times", times))) > MOST_TIMES:
        raise DataError(f"times may hold at most {MOST_TIMES:,} numbers, not {len(times):,}.")
    first, last = follow_up_span(design)
    if design.structure.events and times[-1] > _FARTHEST * last:
        raise DataError(
            f"times run to {times[-1]:g}, over {_FARTHEST} times the fitted follow-up ({first:g} to {last:g}). "
            "Are they in different units?"
        )
    return np.asarray(times)


def check_starts(design: Design, people: Newcomers, times: Floats | None) -> None:
    if not design.structure.events:
        return
    first, last = follow_up_span(design)
    clock = design.structure.time
    start = people.start
    shown = f"{start[0]:g}" if np.ptp(start) == 0 else f"{start.min():g} to {start.max():g}"
    earliest = first if design.synopsis.origin is None else min(first, design.synopsis.origin)
    if (later(earliest, start) | later(start, last)).all() or start.max() > _FARTHEST * last:
        raise DataError(
            f"Nobody was at risk at the landmark ({clock} {shown}) in the fitted data, whose follow-up runs from "
            f"{first:g} to {last:g}."
        )
    if times is not None and later(start.min(), times[-1]):
        raise DataError(
            f"The horizon, {times[-1]:g}, is before the landmark, where risk starts ({clock} {shown}). times are on "
            "the model's clock, not counted from the landmark. Ask for a later one, or pass at_risk_from=."
        )


@dataclass(frozen=True)
class Forecast:
    design: Design
    draws: Draws
    groups: list[Newcomers]  # one for each landmark
    times: Floats | None
    level: float
    workers: Workers

    @cached_property
    def _shared_times(self) -> Floats:
        if self.times is not None:
            return self.times
        return np.unique(np.linspace(*follow_up_span(self.design), _DEFAULT_TIMES))

    def _times_of(self, people: Newcomers) -> Floats:
        """(subjects, times), sorted, with NaN for none. By default they include the start of risk."""
        start = people.start[:, None]
        times = np.tile(self._shared_times, (len(start), 1))
        if self.times is None and self.design.structure.events:
            times = np.sort(
                np.column_stack([times, np.where(same_time(start, times).any(axis=1), np.nan, people.start)])
            )
        return times

    @cached_property
    def _chunks(self) -> list[Newcomers]:
        q = len(self.design.covariance.names)
        n_draws = len(self.draws.naturals)
        size = int(np.clip(_NUMBERS_A_CHUNK // max(n_draws * (q + 1), 200 * len(self._shared_times)), 16, _CHUNK))
        return [
            people.among(np.arange(first, min(first + size, len(people.start))))
            for people in self.groups
            for first in range(0, len(people.start), size)
        ]

    @cached_property
    def _only_samples(self) -> list[Sample]:
        """Those of a lone chunk are small enough to keep for the next table."""
        return self.draws.given_data(self.design.on(self._chunks[0].cohort))

    def _table(self, readers_for: Callable[[Newcomers, Floats], list[Reader]]) -> pd.DataFrame:
        chunks = self._chunks
        made = dict[int, pd.DataFrame]()

        def run(number: int) -> None:
            people = chunks[number]
            if not (readers := readers_for(people, self._times_of(people))):
                made[number] = _frame(people, [])
                return
            samples = self._only_samples if len(chunks) == 1 else self.draws.given_data(self.design.on(people.cohort))
            made[number] = _frame(
                people,
                [
                    (i, rows)
                    for i, sample in enumerate(samples)
                    for read in readers
                    for rows in read(i, sample, self.level)
                ],
            )

        with self.workers.running():
            self.workers.each(run, range(len(chunks)))
        return self._by_subject([made[number] for number in range(len(chunks))])

    def _by_subject(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat([each for each in tables if len(each)] or tables[:1], ignore_index=True)
        if len(self.groups) == 1:
            return table
        ranks = pd.Index(self.groups[0].cohort.ids).append([pd.Index(each.cohort.ids) for each in self.groups]).unique()
        return table.iloc[np.argsort(ranks.get_indexer(table["id"]), kind="stable")].reset_index(drop=True)

    @property
    def _markers(self) -> list[Longitudinal]:
        return [outcome for outcome in self.design.structure.outcomes if isinstance(outcome, Longitudinal)]

    def _marker_readers(self, people: Newcomers, times: Floats, kind: str) -> list[Reader]:
        if self.times is None and self.design.synopsis.origin is None:
            # Unless times are named, nothing is extrapolated before a subject's own entry.
            times = np.where(later(people.cohort.origins[:, None], times), np.nan, times)
        # Risks can be right although a marker cannot be followed between visits. A note then says why it is left out.
        markers = [marker for marker in self._markers if not (self.design.structure.events and self._refusal(marker))]
        return [MarkerReader(self.design, people, self.draws, marker, times, kind) for marker in markers]

    def _refusal(self, marker: Longitudinal) -> str | None:
        return self.design.trajectories.refusal_between_visits(marker)

    def _hazard_readers(self, people: Newcomers, times: Floats) -> list[Reader]:
        return [HazardReader(self.design, people, self.draws, name, times) for name in self.design.structure.events]

    def check(self) -> None:
        """Meet now any covariate that the fit cannot read, although the tables come later."""
        for people in self.groups:
            trajectories = self.design.on(people.cohort).trajectories
            for marker in self._markers:
                trajectories.pieces(self.design.predictors[marker.name], trajectories.observed_points(marker))
            times = np.maximum(people.start, self._shared_times[-1])[:, None]
            self._marker_readers(people, times, "value")
            self._hazard_readers(people, times)

    def notes(self) -> list[str]:
        notes = [f"Not predicted. {refusal}" for refusal in map(self._refusal, self._markers) if refusal]
        for people in self.groups:
            notes += people.cohort.notes
            lacking = {
                f"{m.name} is not predicted without its covariates": ~people.has_covariates(m.name)
                for m in self._markers
            }
            if self.design.structure.events:
                lacking["No risk is given where every time is before the landmark"] = later(
                    people.start, self._shared_times[-1]
                )
            notes += [
                f"{note}: {name_ids(people.cohort.ids, np.flatnonzero(who))}."
                for note, who in lacking.items()
                if who.any()
            ]
        return list(dict.fromkeys(notes))

    def longitudinal(self, kind: str) -> pd.DataFrame:
        table = self._table(lambda people, times: self._marker_readers(people, times, kind))
        return table if any(marker.family.has_levels for marker in self._markers) else table.drop(columns="level")

    def hazards(self) -> pd.DataFrame:
        return self._table(self._hazard_readers).drop(columns="level")

    def risks(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The tables of events and of states."""
        structure = self.design.structure
        labels = [
            *((name, None) for name in event_names(structure)),
            *((name, name) for name in state_names(structure)),
        ]
        baselines = Baselines(
            self.design, self.draws, max(self._shared_times[-1], *(g.start.max() for g in self.groups))
        )

        def readers_for(people: Newcomers, times: Floats) -> list[Reader]:
            if not structure.events:
                return []
            risks = Risks(self.design, people, self.draws, baselines, np.nan_to_num(times))

            def read(subject: int, sample: Sample, level: float) -> Iterator[Rows]:
                is_asked = just_after(times[subject]) >= people.start[subject]
                curves = np.concatenate(risks.curves(subject, sample.effects))[:, is_asked]
                estimates = summarise(curves.reshape(-1, curves.shape[2]), sample.weights, level)
                for label, own in zip(labels, estimates.reshape(len(labels), -1, len(COLUMNS)), strict=True):
                    yield Rows(*label, times[subject, is_asked], own)

            return [read]

        table = self._table(readers_for)
        is_state = table.pop("level").notna()
        states = table[is_state].reset_index(drop=True)
        states.insert(3, "state", states["outcome"])
        return table[~is_state].reset_index(drop=True), states

    def observed(self) -> pd.DataFrame:
        tables = [pd.DataFrame(columns=["id", "landmark", "outcome", "time", "value"])]
        for people in self.groups:
            for marker in self._markers:
                rows = people.cohort.markers[marker.name]
                with np.errstate(invalid="ignore"):
                    value = rows.response / rows.trials if isinstance(marker.trials, str) else rows.response
                if rows.levels:
                    value = np.array(rows.levels, dtype=object)[value.astype(int)]
                keys = {"id": people.cohort.ids[rows.subject], "landmark": people.landmark[rows.subject]}
                tables.append(pd.DataFrame(keys | {"outcome": marker.name, "time": rows.time, "value": value}))
        return self._by_subject(tables)


def _frame(people: Newcomers, found: list[tuple[int, Rows]]) -> pd.DataFrame:
    counts = [len(rows.times) for _, rows in found]
    subject = np.repeat(np.array([subject for subject, _ in found], dtype=np.intp), counts)
    keys = {
        "id": people.cohort.ids[subject],
        "landmark": people.landmark[subject],
        "outcome": np.repeat(np.array([rows.outcome for _, rows in found], dtype=object), counts),
        "level": pd.Series(np.repeat(np.array([rows.level for _, rows in found], dtype=object), counts), dtype=object),
        "time": np.concatenate([np.empty(0), *(rows.times for _, rows in found)]),
    }
    estimates = np.concatenate([np.empty((0, len(COLUMNS))), *(rows.estimates for _, rows in found)])
    return pd.DataFrame(keys | dict(zip(COLUMNS, estimates.T, strict=True)))
