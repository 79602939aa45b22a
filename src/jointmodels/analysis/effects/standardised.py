"""A world's cumulative incidences and their areas, averaged over its subjects and their random effects."""

from collections.abc import Callable

import numpy as np

from jointmodels.analysis.effects.averaging import Averager
from jointmodels.analysis.effects.population import Population, start_of_risk
from jointmodels.analysis.prediction.risks import Baselines, Risks, event_names
from jointmodels.analysis.prediction.sampling import Draws
from jointmodels.engine.lanes import Floats

_PANELS = 6


def _simpson(start: float, times: Floats) -> tuple[Floats, Floats]:
    """Sorted nodes that include the times, and the weights (times, nodes) of the mean from the start to each time."""
    # The rule is in the square root of time, since a curve may be steep at the start.
    edges = np.unique([*times, *(start + (times.max() - start) * (np.arange(_PANELS) / _PANELS) ** 2)])
    panel, ends = np.arange(len(edges) - 1), np.sqrt(edges - start)
    roots = np.interp(np.arange(2 * len(edges) - 1) / 2, np.arange(len(edges)), ends)
    nodes, weights = np.repeat(edges, 2)[:-1], np.zeros((len(edges), len(roots)))
    nodes[1::2] = np.clip(start + roots[1::2] ** 2, edges[:-1], edges[1:])
    for offset, share in enumerate((1 / 6, 4 / 6, 1 / 6)):
        weights[panel + 1, 2 * panel + offset] = share * np.diff(ends) * 2 * roots[2 * panel + offset]
    means = weights.cumsum(axis=0) / np.maximum(edges - start, np.finfo(float).tiny)[:, None]
    return nodes, means[edges.searchsorted(times)]


def _corrected(fine: Floats, coarse: Floats, moved: Floats, is_count: np.ndarray) -> Floats:
    """By a factor on a count, and on the odds of a probability, so that each stays in its range."""
    tiny = 1e-150
    above = fine * (moved + tiny) / (coarse + tiny)
    below = (1 - fine).clip(0) * ((1 - moved).clip(0) + tiny) / ((1 - coarse).clip(0) + tiny)
    return np.asarray(above / np.where(is_count, 1.0, above + below))


def mean_curves(
    averager: Averager, world: Population, times: Floats, time_level: int, thetas: Floats
) -> dict[str, tuple[Floats, Floats]]:
    """By event, as in a prediction: the value at each time and its mean up to then, both (times, θs)."""
    design, structure = averager.design, averager.design.structure
    nodes, means = _simpson(start_of_risk(design), times)

    def curves(some: Population, naturals: Floats, is_rough: bool) -> Callable[[int, Floats], Floats]:
        draws = Draws(averager.centre, thetas, naturals, time_level)
        people, at = some.at_origin(design), np.tile(nodes, (len(some.ids), 1))
        risks = Risks(design, people, draws, Baselines(design, draws, nodes[-1]), at, is_rough)
        return lambda subject, effects: risks.curves(subject, effects).events

    names = event_names(structure)
    is_count = np.array([name in structure.events and structure.can_repeat(structure.events[name]) for name in names])
    values = _corrected(*averager(curves, world, thetas), is_count[:, None, None])
    return {name: (each[nodes.searchsorted(times)], means @ each) for name, each in zip(names, values, strict=True)}
