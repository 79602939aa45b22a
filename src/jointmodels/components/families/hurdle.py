"""Amounts that are either a true zero or positive. The predictor describes the positive ones."""

import numpy as np

from jointmodels.components.families.base import Booleans, Family
from jointmodels.components.families.zeros import ZERO, ExtraZeros
from jointmodels.engine.densities import Kernel, Observed, total_weight
from jointmodels.engine.jit import routine
from jointmodels.engine.lanes import Floats, Lanes, splat
from jointmodels.engine.links import softplus


def _kernel(plain: Kernel, zero: int) -> Kernel:
    """Columns: 1 for a positive row, its log y, and 1 for a zero. Parameter number `zero` is the logit of a zero.

    The plain density serves, because the zeros have no weight in it and their chance has no predictor.
    """
    plain_normaliser = plain.normaliser

    @routine
    def normaliser(rows: Observed) -> Lanes:
        zeros = splat(0.0)
        for row in range(rows.n):
            zeros += rows.response[2 * rows.n + row]
        weight = total_weight(rows) + zeros
        log_total, chance = softplus(rows.parameters[zero])
        rows.d_parameters[zero] += zeros - weight * chance
        return plain_normaliser(rows) + zeros * rows.parameters[zero] - weight * log_total

    return Kernel(plain.density, normaliser)


def _zeros_as_ones(y: Floats) -> Floats:
    return np.where(y > 0, y, 1.0)


class Hurdle(ExtraZeros):
    """Around a positive family whose kernel's columns are a weight and log y."""

    links = ("log",)
    support = "zero or more"

    def __init__(self, plain: Family) -> None:
        self.plain = plain
        self.name = f"hurdle_{plain.name}"
        self.title = f"hurdle {plain.title}"
        self.parameters = (*plain.parameters, ZERO)
        self.kernel = _kernel(plain.kernel, len(plain.parameters))
        self.location = plain.location
        self.remark = f"The {plain.location} is that of the values above zero."
        super().__init__()

    def allows(self, y: Floats, trials: Floats) -> Booleans:
        return y >= 0

    def has_mass(self, y: Floats) -> Booleans:
        return np.asarray(y == 0)

    def sample_problem(self, label: str, y: Floats, trials: Floats) -> str | None:
        if len(np.unique(y[y > 0])) == 1:
            return f"{label} has only one value above zero; use family='binomial' for whether it is zero"
        return super().sample_problem(label, y, trials)

    def rough_predictor(self, y: Floats, trials: Floats, link: str) -> Floats:
        """Zeros sit at the centre, and the rest are stretched so that all have the positive values' spread."""
        logs = np.log(_zeros_as_ones(y))
        centre = logs[y > 0].mean()
        return np.asarray(centre + (y > 0) * (logs - centre) / np.sqrt(np.mean(y > 0)))

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [*self.plain.columns(_zeros_as_ones(y), trials * (y > 0)), trials * (y == 0)]

    def constant(self, y: Floats, trials: Floats) -> Floats:
        return np.where(y > 0, self.plain.constant(_zeros_as_ones(y), trials), 0.0)

    def predictor_words(self, link: str, label: str) -> str:
        return self.plain.predictor_words(link, f"positive {label}")

    def printed(self, link: str) -> tuple[str, str]:
        return self._printed_law(self.location), f"log({self.location} above zero)"
