"""A world's cumulative incidences and their areas, averaged over its subjects and their random effects."""

from collections.abc import Callable

import numpy as np

from jointmodels.analysis.effects.averaging import Averager
from jointmodels.analysis.effects.population import Horizons, Population
from jointmodels.analysis.prediction.risks import Baselines, Risks, event_names
from jointmodels.analysis.prediction.sampling import Draws
from jointmodels.engine.lanes import Floats

_PANELS = 6


def _simpson(start: float, times: Floats) -> tuple[Floats, Floats]:
    """Sorted nodes that include the times, and the weights (times, nodes) of the area from the start to each time."""
    # The rule is in the square root of time, since a curve may be steep at the start.
    edges = np.sort([*times, *(start + (times.max() - start) * (np.arange(_PANELS) / _PANELS) ** 2)])
    panel = np.arange(len(edges) - 1)
    ends = np.sqrt(edges - start)
    roots = np.interp(np.arange(2 * len(edges) - 1) / 2, np.arange(len(edges)), ends)
    nodes = np.repeat(edges, 2)[:-1]
    weights = np.zeros((len(edges), len(roots)))
    nodes[1::2] = np.clip(start + roots[1::2] ** 2, edges[:-1], edges[1:])
    for offset, share in enumerate((1 / 6, 4 / 6, 1 / 6)):
        weights[panel + 1, 2 * panel + offset] = share * np.diff(ends) * 2 * roots[2 * panel + offset]
    return nodes, weights.cumsum(axis=0)[edges.searchsorted(times)]


def _corrected(fine: Floats, coarse: Floats, moved: Floats, is_count: np.ndarray) -> Floats:
    """By a factor on a count, and on the odds of a probability, so that each stays in its range."""
    tiny = 1e-150
    above = fine * (moved + tiny) / (coarse + tiny)
    rounding = 1e-12  # Near 1, what is left of a probability is only rounding error.
    below = (1 - fine).clip(0) * ((1 - moved).clip(0) + rounding) / ((1 - coarse).clip(0) + rounding)
    return np.asarray(above / np.where(is_count, 1.0, above + below))


def mean_curves(
    averager: Averager, world: Population, horizons: Horizons, time_level: int, thetas: Floats
) -> dict[str, tuple[Floats, Floats]]:
    """By event, as in a prediction: the value at each time and its mean up to then, both (times, θs)."""
    design = averager.design
    structure = averager.design.structure

    def curves(some: Population, naturals: Floats, is_rough: bool) -> Callable[[int, Floats], Floats]:
        draws = Draws(averager.centre, thetas, naturals, time_level)
        times = horizons.of(some)
        _, first, rule_of = np.unique(some.start, return_index=True, return_inverse=True)
        rules = [_simpson(some.start[subject], times[subject]) for subject in first]
        at = np.array([nodes for nodes, _ in rules])[rule_of]
        risks = Risks(design, some.at_origin(design), draws, Baselines(design, draws, at.max()), at, is_rough)

        def evaluate(subject: int, effects: Floats) -> Floats:
            """The values, their areas, and the lengths of time that those are over."""
            nodes, weights = rules[rule_of[subject]]
            values = risks.curves(subject, effects).events
            areas = weights @ values
            lengths = np.broadcast_to(weights.sum(axis=1)[:, None], areas.shape)
            return np.array([values[:, nodes.searchsorted(times[subject])], areas, lengths])

        return evaluate

    names = event_names(structure)
    is_count = np.array([name in structure.events and structure.can_repeat(structure.events[name]) for name in names])
    fine, coarse, moved = (
        np.array([values, areas / np.maximum(lengths, np.finfo(float).tiny)])
        for values, areas, lengths in averager(curves, world, thetas)
    )
    values, means = _corrected(fine, coarse, moved, is_count[:, None, None])
    return dict(zip(names, zip(values, means, strict=True), strict=True))
