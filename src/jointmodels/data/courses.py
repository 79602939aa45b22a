"""A covariate that changes between an event's start-stop rows, as a marker sees it."""

import numpy as np
from pandas.api.extensions import take

from jointmodels.data.columns import Column, differ, is_missing
from jointmodels.data.expressions import Evaluator, name_ids
from jointmodels.data.records import History
from jointmodels.data.sources import Sources, collapse
from jointmodels.data.tables import Table
from jointmodels.errors import DataError
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Name, Node, column_names


def times_in(sources: Sources, table: Table, node: Node) -> np.ndarray:
    """The value of an expression on each row of a table, or NaN where a column is empty."""
    known = table.has_values(column_names(node))
    times = np.full(len(table.frame), np.nan)
    columns = {name: table.column(name)[known] for name in column_names(node)}
    times[known] = Evaluator(table.name, columns, table.subject[known], sources.ids, {}).numbers(node)
    return times


def covariate_course(structure: Structure, sources: Sources, name: str) -> History | None:
    """From the first table of start-stop rows or states in which it changes, if there is one."""
    for event in structure.events.values():
        if (start := event.entry(structure.time)) is None:
            continue
        for table in sources.holders(name):
            if any(table is each for each in sources.visits) or not all(each in table for each in column_names(start)):
                continue
            column = table.column(name)
            if collapse(column, table.subject, len(sources.ids))[1].any():
                time = times_in(sources, table, start)
                rows = np.lexsort([time, table.subject])
                rows = rows[~np.isnan(time[rows]) & ~is_missing(column)[rows]]
                return History(table.subject[rows], time[rows], column[rows])
    return None


def course_at_visits(structure: Structure, sources: Sources, name: str, course: History, table: Table) -> Column:
    """A visit at the very time of a change has the earlier value, unless the visits' own copy has the later one."""
    time = times_in(sources, table, Name(structure.time))
    is_known = ~np.isnan(time) & np.isin(table.subject, course.subject)
    places = History(course.subject, course.time, np.arange(len(course.time)))
    before, after = np.full((2, len(time)), -1)
    after[is_known] = places.at(table.subject[is_known], time[is_known])
    before[is_known] = places.before(table.subject[is_known], time[is_known])
    values = take(course.values, before, allow_fill=True)
    if name not in table:
        return values
    is_later = differ(table.column(name), values)
    values = take(course.values, np.where(is_later, after, before), allow_fill=True)
    if (clashes := differ(table.column(name), values)).any():
        raise DataError(
            f"The column {name!r} is in both {table.name} and the rows of follow-up, and the copies differ for "
            f"{name_ids(sources.ids, table.subject[clashes])} ({table.rows(clashes)}). Rename or remove one."
        )
    return values
