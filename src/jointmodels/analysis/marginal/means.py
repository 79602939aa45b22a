"""Conditional means for any parameters and subjects, in blocks of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jointmodels.analysis.marginal.conditioning import Conditioner, Mixture, is_conjugate
from jointmodels.analysis.marginal.forms import Draws, Grid
from jointmodels.analysis.marginal.responses import Responder
from jointmodels.analysis.marginal.rules import Rule, lattice
from jointmodels.analysis.marginal.values import Measurement
from jointmodels.data.columns import Indices
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Longitudinal

_BLOCK = 100_000  # numbers in a working array
_MOST_NODES, _LEAST_COMPONENTS = 50_000, 16  # for the two integrals together


def runs(n: int, length: int) -> Iterator[slice]:
    return (slice(start, start + max(length, 1)) for start in range(0, n, max(length, 1)))


@dataclass(frozen=True)
class Means:
    """E[outcome at one time | covariate at another], for each pair of times and each measurement."""

    trajectories: Trajectories
    outcome: Longitudinal
    covariate: Longitudinal
    measurements: list[Measurement]
    pairs: Floats  # (pairs, 2): the covariate's time and the outcome's
    correlation: int | None  # the natural that joins the two errors where the times are equal

    @cached_property
    def _dimensions(self) -> tuple[int, int]:
        """At most how many a lattice needs, for the covariate and for the outcome."""
        markers = (self.covariate, self.outcome)
        subject = np.zeros(1, dtype=np.intp)
        grids = [Grid(self.trajectories, marker, subject, self.pairs[0, [j]]) for j, marker in enumerate(markers)]
        first, second = (len(grid.variables) - (not grid.marker.family.predicts_each_level) for grid in grids)
        return first, second

    @property
    def _is_conjugate(self) -> bool:
        return not self._dimensions[0] and all(is_conjugate(self.covariate, each) for each in self.measurements)

    @property
    def needs_rule(self) -> bool:
        return not self._is_conjugate or self._dimensions[1] > 0

    @property
    def n_categories(self) -> int:
        return len(self.trajectories.predictors[self.outcome.name].levels) if self.outcome.family.has_levels else 1

    def _sizes(self, rule: Rule) -> tuple[int, int, int]:
        """The nodes for each time of the covariate, the components that they become, and the nodes for each pair."""
        first, second = (len(lattice(rule, dimensions)[1]) for dimensions in self._dimensions)
        if not self._is_conjugate and not self.covariate.family.predicts_each_level:
            first *= rule.panels * rule.panel_nodes
        components = min(first, rule.components, max(_MOST_NODES // second, _LEAST_COMPONENTS))
        return first, components, components * second * self.n_categories

    def _block(self, grids: list[Grid], places: list[Indices], together: Any, draws: Draws, rule: Rule) -> Floats:
        correlation = None
        if self.correlation is not None:
            correlation = together * grids[1].for_batch(draws.naturals[:, self.correlation])
        conditioner = Conditioner(grids[0].forms(draws), rule, self._sizes(rule)[1], correlation is not None)
        directions = conditioner.directions.take(places[0], axis=-1)
        responder = Responder(grids[1].forms(draws).select(places[1]), directions, rule, correlation)
        mixtures = (
            Mixture(*(x.take(places[0], axis=-1) for x in conditioner.given(each))) for each in self.measurements
        )
        values = np.array([responder.expected(mixture) for mixture in mixtures])
        return values.transpose(2, 3, 0, 1).reshape(len(draws.naturals), -1, len(together), *values.shape[:2])

    def __call__(self, draws: Draws, subjects: Indices, rule: Rule) -> Floats:
        """Of shape (draws, subjects, pairs, measurements, categories). The subjects are in increasing order."""
        per_time, _, per_pair = self._sizes(rule)
        n_draws = len(draws.naturals)
        markers = (self.covariate, self.outcome)
        values = np.empty((n_draws, len(subjects), len(self.pairs), len(self.measurements), self.n_categories))
        pairs_per_time = len(self.pairs) // len(np.unique(self.pairs[:, 0]))
        cost = max(per_pair, per_time // pairs_per_time)
        for cells in runs(len(self.pairs), _BLOCK // cost):
            times, places = zip(*(np.unique(each, return_inverse=True) for each in self.pairs[cells].T), strict=True)
            together = np.isclose(self.pairs[cells, 0], self.pairs[cells, 1], rtol=1e-12, atol=1e-12)
            batch = _BLOCK // (cost * len(together))
            for who in runs(len(subjects), batch):
                grids = [Grid(self.trajectories, m, subjects[who], t) for m, t in zip(markers, times, strict=True)]
                for rows in runs(n_draws, batch // len(subjects[who])):
                    values[rows, who, cells] = self._block(grids, list(places), together, draws.select(rows), rule)
        return values
