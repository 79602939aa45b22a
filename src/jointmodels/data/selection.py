"""Which subjects a fit keeps, and the notes that say so."""

from typing import Any, NamedTuple

import numpy as np

from jointmodels.data.columns import Column
from jointmodels.data.episodes import Flags
from jointmodels.data.expressions import Evaluator, name_ids
from jointmodels.data.sources import Sources
from jointmodels.data.synopsis import Synopsis
from jointmodels.errors import DataError, counted
from jointmodels.spec.outcomes import Outcome
from jointmodels.spec.structure import Structure


class Learnt(NamedTuple):
    """What a fit took from its own data, and other subjects' data are read by. The first two are by outcome."""

    frozen: dict[str, dict[str, Any]]
    levels: dict[str, list[str]]
    synopsis: Synopsis


class Selection:
    def __init__(
        self, structure: Structure, sources: Sources, drops_missing: bool, learnt: Learnt | None = None
    ) -> None:
        self.structure = structure
        self.sources = sources
        self.drops_missing = drops_missing
        self.learnt = learnt
        self.n = len(sources.ids)
        self.kept = np.ones(self.n, dtype=bool)
        self.notes: list[str] = []

    def covariates(self, outcome: Outcome) -> list[str]:
        return sorted(set(outcome.covariates) - {self.structure.time})

    def evaluator(self, outcome: Outcome, columns: dict[str, Column], subject: Any, rows: Any) -> Evaluator:
        is_every_row = isinstance(rows, np.ndarray) and len(rows) == len(subject)
        if is_every_row and (rows if rows.dtype == bool else rows[1:] > rows[:-1]).all():
            rows = slice(None)  # which copies nothing
        chosen = {name: column[rows] for name, column in columns.items()}
        frozen = dict(self.learnt.frozen[outcome.name]) if self.learnt else {}
        return Evaluator(outcome.name, chosen, subject[rows], self.sources.ids, frozen, self.learnt is not None)

    def drop_subjects(self, outcome: Outcome, name: str, lacking: Flags, advice: str = "") -> None:
        if (lacking := lacking & self.kept).any():
            if not self.drops_missing:
                who = name_ids(self.sources.ids, np.flatnonzero(lacking))
                raise DataError(
                    f"{outcome.name}: {name!r} is missing for {who}. Fill it in, {advice}or pass missing='drop' "
                    "to leave those subjects out."
                )
            self.kept &= ~lacking
            self.notes.append(f"Dropped {counted(int(lacking.sum()), 'subject')}, visits included, with no {name}.")
