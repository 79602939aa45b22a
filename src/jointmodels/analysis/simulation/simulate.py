"""Simulating from stated parameters, or from a fit."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from jointmodels.analysis.simulation import defaults
from jointmodels.analysis.simulation.courses import Process, draw_effects
from jointmodels.analysis.simulation.event_tables import state_table, subject_tables
from jointmodels.analysis.simulation.responses import draw_marker, draw_scores, error_rows
from jointmodels.analysis.simulation.study import Study, needs_visits, plan_study
from jointmodels.analysis.simulation.truth import Truth, fitted_truth, parameter_values, stated_design, stated_levels
from jointmodels.data.times import just_after
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.spec.arguments import whole_number
from jointmodels.spec.structure import Structure


def generator(seed: Any, stream: int = 0x51A) -> Generator:
    # A stream of its own, so that covariates drawn with default_rng(seed) are not the random effects over again.
    return np.random.default_rng(np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=(stream,)))


def _visit_table(study: Study, truth: Truth, effects: Floats, end: Floats, rng: Generator) -> pd.DataFrame | None:
    structure = study.structure
    if not structure.markers:
        return None
    for name, count in Counter(c for marker in structure.markers.values() for c in marker.response_columns).items():
        if count > 1:
            raise ModelError(f"Cannot simulate {count} outcomes that share the column {name!r}.")
    table = study.sources.visits[0]
    takes_place = study.visit_time <= just_after(end[table.subject])
    stale = {name for event in structure.events.values() for name in event.response_columns} - {structure.time}
    frame = table.frame.drop(columns=list(stale), errors="ignore").reset_index(drop=True)
    scores = draw_scores(truth, error_rows(truth), rng)
    for name, marker in structure.markers.items():
        rows = study.measured[name]
        frame[marker.response_columns[0]] = np.nan
        if (seen := takes_place[rows]).any():
            for column, values in draw_marker(truth, marker, effects, seen, rng, scores.get(name)).items():
                frame[column] = pd.Series(values, index=rows[seen])
    order = np.lexsort([study.visit_time, table.subject])
    return frame.iloc[order[takes_place[order]]].reset_index(drop=True)


def draw_tables(study: Study, truth: Truth, rng: Generator) -> tuple[Any, ...]:
    terminal = list(filter(study.structure.is_terminal, study.structure.events.values()))
    for event in (event for event in terminal if "left" in event.left and len(terminal) > 1):
        raise ModelError(f"{event.name}: an interval-censored event cannot compete with other terminal events.")
    effects = draw_effects(study, truth, rng)
    courses = Process(study, truth, effects, rng).courses()
    tables = _visit_table(study, truth, effects, courses.end, rng), subject_tables(study, courses)
    return (*tables, state_table(study, courses)) if study.structure.transitions else tables


def simulate_model(
    structure: Structure, parameters: Any, visits: Any, subjects: Any, censoring: Any, baselines: Any, seed: Any
) -> tuple[Any, ...]:
    rng = generator(seed)
    values = parameter_values(parameters)
    study = plan_study(structure, visits, subjects, censoring, stated_levels(structure, values))
    return draw_tables(study, stated_design(study, values, baselines)[1], rng)


def simulate_fit(
    design: Design, theta: Floats, visits: Any, subjects: Any, censoring: Any, seed: Any
) -> tuple[Any, ...]:
    structure = design.structure
    cohort = design.cohort
    rng = generator(seed)
    if subjects is None:
        is_drawn = censoring is None and bool(structure.events)
        subjects = defaults.fitted_subjects(structure, cohort, rng if is_drawn else None)
        censoring = defaults.CENSORING if is_drawn else censoring
        if visits is None and needs_visits(structure):
            visits = defaults.fitted_visits(structure, cohort)
    elif censoring is None:
        # A saved fit holds these rounded times too, so it draws the same data.
        censoring = max((design.synopsis.extents[name].times[1] for name in structure.events), default=None)
    levels = {name: rows.levels for name, rows in cohort.markers.items()}
    study = plan_study(structure, visits, subjects, censoring, levels, design.synopsis)
    return draw_tables(study, fitted_truth(design, theta, study), rng)
