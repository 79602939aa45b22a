"""Packing a large cohort a batch of subjects at a time, so that the working arrays stay small."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jointmodels.data.columns import Indices
from jointmodels.design.packing import Packed, with_scratch
from jointmodels.engine.lanes import WIDTH, Floats, lane_zeros
from jointmodels.engine.layout import Layout, PartField
from jointmodels.engine.workers import Workers

BATCH = 8192  # subjects
_SPARE = 1.25  # memory that is never written costs nothing


def _model(packed: Packed) -> list[object]:
    layout = packed.layout
    parts = np.delete(layout.parts, PartField.SCRATCH, axis=1)
    tables = parts, layout.curves, layout.numbers, layout.loadings, layout.sources[:, ::2], layout.feeds
    return [layout.stride, *(table.tolist() for table in (*tables, packed.constants, packed.factors))]


def _in_turn(batches: list[Indices], pack: Callable[[Indices], Packed], workers: Workers) -> Iterator[Packed]:
    done: dict[int, Packed] = {}
    for first in range(0, len(batches), workers.threads):
        numbers = range(len(batches))[first : first + workers.threads]
        workers.each(lambda number: done.__setitem__(number, pack(batches[number])), numbers)
        yield from map(done.pop, numbers)


def _covariates(layouts: list[Layout]) -> dict[str, Any]:
    """Two sources share a covariate only if they do in every batch. One subject without visits can part them."""
    distinct, numbers = np.unique([each.sources[:, 1] for each in layouts], axis=1, return_inverse=True)
    sources = layouts[0].sources.copy()
    sources[:, 1] = numbers.ravel()
    covariates = lane_zeros(sum(len(each.covariates) for each in layouts), distinct.shape[1])
    start = 0
    for each, own in zip(layouts, distinct, strict=True):
        covariates[start : (start := start + len(each.covariates))] = each.covariates[:, own]
    return {"sources": sources, "covariates": covariates}


def _copy(source: Floats, target: Floats, workers: Workers) -> None:
    """On every thread, since the first write to new memory is slow."""
    pairs = zip(*(np.array_split(each, workers.threads) for each in (target, source)), strict=True)
    workers.each(lambda pair: np.copyto(*pair), list(pairs))


def stitched(n_subjects: int, pack: Callable[[Indices], Packed], workers: Workers) -> Packed | None:
    """None if the batches' parts differ, as when one batch has no late entrant. Interleaving makes that rare."""
    count = -(-n_subjects // BATCH)
    batches = [np.arange(first, n_subjects, count) for first in range(count)]
    places = np.empty(n_subjects, dtype=np.int64)
    constants = np.empty(n_subjects)
    rows = lane_zeros(0)
    used = 0
    n_blocks = 0
    kept = list[Packed]()
    for subjects, packed in zip(batches, _in_turn(batches, pack, workers), strict=True):
        if kept and _model(packed) != _model(kept[0]):
            return None
        layout = packed.layout
        if (needed := used + len(layout.rows)) > len(rows):
            earlier = rows[:used]
            rows = lane_zeros(int(_SPARE * needed * count / (len(kept) + 1)))
            rows[:used] = earlier
        _copy(layout.rows, rows[used:needed], workers)
        layout.extents[:, :, 0] += used
        places[subjects] = packed.places + n_blocks * WIDTH
        constants[subjects] = packed.subject_constants
        used = needed
        n_blocks = n_blocks + len(layout.extents)
        kept.append(packed._replace(layout=layout._replace(rows=lane_zeros(0))))
    layouts = [each.layout for each in kept]
    extents, weights = (np.concatenate([getattr(each, name) for each in layouts]) for name in ("extents", "weights"))
    units = np.min([each.units for each in layouts], axis=0)
    layout = layouts[0]._replace(
        rows=rows[:used], units=units, extents=extents, weights=weights, **_covariates(layouts)
    )
    return kept[0]._replace(layout=with_scratch(layout), places=places, subject_constants=constants)
