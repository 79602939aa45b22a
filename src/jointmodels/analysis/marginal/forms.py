"""An outcome's predictors as functions of a few normal variables, for many parameters and subjects at once.

Arrays end in two axes: the batch, which is each θ with each subject, and the times.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointmodels.analysis.normals import kernel_roots
from jointmodels.analysis.response import family_parameters
from jointmodels.data.columns import Indices
from jointmodels.design.design import Design
from jointmodels.design.matrices import dense_matrix
from jointmodels.design.pieces import Curve, Piece, by_predictor, curves_within
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Longitudinal


class Draws(NamedTuple):
    naturals: Floats
    roots: Floats  # the kernels' random effects are these times standard normals

    @classmethod
    def of(cls, design: Design, thetas: Floats) -> "Draws":
        return cls(*kernel_roots(design, thetas))

    def select(self, rows: slice) -> "Draws":
        return Draws(self.naturals[rows], self.roots[rows])


class Bend(NamedTuple):
    """A basis function of one variable, which is added to another."""

    variable: int
    curve: Curve
    order: int
    target: int
    weight: Floats


@dataclass(frozen=True)
class Forms:
    """The variables are the straight part of each curve's source, inner ones first, and then of each predictor."""

    marker: Longitudinal
    means: Floats  # (variables, batch, times)
    loadings: Floats  # (variables, standard normals, batch, times)
    n_bent: int
    bends: list[Bend]
    parameters: Floats  # (the family's, batch, 1)

    def select(self, times: Indices) -> "Forms":
        bends = [bend._replace(weight=bend.weight[:, times]) for bend in self.bends]
        means = self.means.take(times, axis=-1)
        loadings = self.loadings.take(times, axis=-1)
        return Forms(self.marker, means, loadings, self.n_bent, bends, self.parameters)

    def predictors(self, variables: list[Floats]) -> list[Floats]:
        totals = variables[: len(self.means)]
        arguments: dict[int, Floats] = {}
        for variable, curve, order, target, weight in self.bends:
            if variable not in arguments:
                arguments[variable] = curve.argument(*totals[variable : variable + len(curve.sums)])
            totals[target] = totals[target] + weight * curve.basis(arguments[variable], order)
        return totals[self.n_bent :]


class Grid:
    """An outcome's design at each of some subjects and times."""

    def __init__(self, trajectories: Trajectories, marker: Longitudinal, subjects: Indices, times: Floats) -> None:
        self.marker = marker
        self.predictor = trajectories.predictors[marker.name]
        self.n_subjects = len(subjects)
        self.n_times = len(times)
        self.subject = np.repeat(subjects, len(times))
        points = trajectories.marker_points(marker, self.subject, np.tile(times, len(subjects)))
        pieces = trajectories.pieces(self.predictor, points)
        self.first_variables: dict[Curve, int] = {}
        sums: list[list[Piece]] = []
        for curve in dict.fromkeys(curves_within(pieces)):
            self.first_variables[curve] = len(sums)
            sums += curve.sums
        self.n_bent = len(sums)
        sums += by_predictor(pieces, trajectories.n_predictors(self.predictor))
        self.variables = [[piece for piece in each if piece.curve is None] for each in sums]
        self.bent = [(target, piece, piece.curve) for target, each in enumerate(sums) for piece in each if piece.curve]

    def _terms(self, pieces: list[Piece], naturals: Floats) -> tuple[Floats, Floats]:
        """Coefficients (draws, pieces) and columns (pieces, rows)."""
        coefficients = np.reshape([piece.coefficient(naturals) for piece in pieces], (len(pieces), len(naturals)))
        return coefficients.T, dense_matrix([piece.covariate for piece in pieces], self.subject).T

    def _sum(self, pieces: list[Piece], naturals: Floats) -> Floats:
        return np.asarray(np.matmul(*self._terms(pieces, naturals)).reshape(-1, self.n_times))

    def _loadings(self, pieces: list[Piece], draws: Draws) -> Floats:
        coefficients, columns = self._terms(pieces, draws.naturals)
        roots = draws.roots[:, np.array([piece.effect for piece in pieces], dtype=np.intp)].transpose(2, 0, 1)
        shape = len(roots), len(coefficients) * self.n_subjects, self.n_times
        return np.asarray(((coefficients * roots) @ columns).reshape(shape))

    def for_batch(self, values: Floats) -> Floats:
        """Values whose last axis is θ, in the shape of a batch."""
        return np.repeat(values, self.n_subjects, axis=-1)[..., None]

    def forms(self, draws: Draws) -> Forms:
        naturals = draws.naturals
        means = [self._sum([p for p in pieces if p.effect is None], naturals) for pieces in self.variables]
        loadings = [self._loadings([p for p in pieces if p.effect is not None], draws) for pieces in self.variables]
        bends = [
            Bend(self.first_variables[curve], curve, piece.order, target, self._sum([piece], naturals))
            for target, piece, curve in self.bent
        ]
        parameters = self.for_batch(family_parameters(self.predictor, naturals))
        return Forms(self.marker, np.array(means), np.array(loadings), self.n_bent, bends, parameters)
