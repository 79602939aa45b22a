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
from jointmodels.design.pieces import Curve, Piece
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
    """A basis function of one variable, in one predictor."""

    variable: int
    curve: Curve
    order: int
    predictor: int
    weight: Floats


@dataclass(frozen=True)
class Forms:
    """The variables are the source of each curve, and then the straight part of each predictor."""

    marker: Longitudinal
    means: Floats  # (variables, batch, times)
    loadings: Floats  # (variables, standard normals, batch, times)
    n_curves: int
    bends: list[Bend]
    parameters: Floats  # (the family's, batch, 1)

    def select(self, times: Indices) -> "Forms":
        bends = [bend._replace(weight=bend.weight[:, times]) for bend in self.bends]
        means, loadings = self.means.take(times, axis=-1), self.loadings.take(times, axis=-1)
        return Forms(self.marker, means, loadings, self.n_curves, bends, self.parameters)

    def predictors(self, variables: list[Floats]) -> list[Floats]:
        etas = variables[self.n_curves : len(self.means)]
        arguments = {bend.variable: bend.curve for bend in self.bends}
        values = {variable: curve.argument(variables[variable]) for variable, curve in arguments.items()}
        for variable, curve, order, predictor, weight in self.bends:
            etas[predictor] = etas[predictor] + weight * curve.basis(values[variable], order)
        return etas


class Grid:
    """An outcome's design at each of some subjects and times."""

    def __init__(self, trajectories: Trajectories, marker: Longitudinal, subjects: Indices, times: Floats) -> None:
        self.marker, self.predictor = marker, trajectories.predictors[marker.name]
        self.n_subjects, self.n_times = len(subjects), len(times)
        self.subject = np.repeat(subjects, len(times))
        points = trajectories.marker_points(marker, self.subject, np.tile(times, len(subjects)))
        pieces = trajectories.pieces(self.predictor, points)
        self.bent = [(piece, piece.curve) for piece in pieces if piece.curve is not None]
        self.curves = list(dict.fromkeys(curve for _, curve in self.bent))
        self.variables = [curve.source for curve in self.curves] + [
            [piece for piece in pieces if piece.curve is None and piece.predictor == k]
            for k in range(trajectories.n_predictors(self.predictor))
        ]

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
            Bend(self.curves.index(curve), curve, piece.order, piece.predictor, self._sum([piece], naturals))
            for piece, curve in self.bent
        ]
        parameters = self.for_batch(family_parameters(self.predictor, naturals))
        return Forms(self.marker, np.array(means), np.array(loadings), len(self.curves), bends, parameters)
