"""DIC and WAIC for each observation, conditional on the random effects."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jointmodels.design.design import Design
from jointmodels.design.parts import Part
from jointmodels.engine import pointwise
from jointmodels.engine.lanes import WIDTH, Floats, Integers, lane_zeros
from jointmodels.engine.likelihood import expand_parameters, to_lanes
from jointmodels.engine.nodes import Rule
from jointmodels.inference.result import Result


def _plugged_in(result: Result, effects: Floats, is_summed: Integers, tallies: Floats) -> None:
    """Make the log densities at the posterior means the references."""
    likelihood = result.mode.target.likelihood
    theta = result.estimates.centre
    # In a frame of zeros b = R⁻ᵀ z with RR' = D⁻¹, so one node can be put at each subject's mean.
    inverse_root = np.linalg.inv(expand_parameters(likelihood.parameters, theta[None])[1][0])
    seated = np.zeros((len(result.mode.target.frames) * WIDTH, effects.shape[1]))
    seated[likelihood.places] = effects @ np.linalg.cholesky(inverse_root.T @ inverse_root)
    nodes = to_lanes(seated)[:: likelihood.layout.stride].copy()
    rule = Rule(nodes.reshape(len(nodes), 1, *nodes.shape[1:]), lane_zeros(len(nodes), 1))
    likelihood.tally(theta, np.zeros_like(result.mode.target.frames), rule, is_summed, tallies)
    tallies[:, pointwise.REFERENCE] = tallies[:, pointwise.SUM]
    tallies[:, pointwise.SUM :] = 0.0


def _observations(parts: list[Part]) -> Iterator[tuple[int, Part, Integers]]:
    """Each outcome's parts, with the number of the part that tallies it, and each row's place among its subject's."""
    for number, part in enumerate(parts):
        for j, (member, rows) in enumerate(part.members):
            yield number, member, part.ranks[rows] * len(part.members) + j
        if not part.members and not part.before_entry:
            yield number, part, np.zeros(1, dtype=np.int64) if part.measurements is None else part.ranks


def observation_criteria(design: Design, result: Result, thetas: Floats) -> pd.DataFrame:
    """A row for each measurement, and for each subject's follow-up for each event. `subject` numbers the ids."""
    target = result.mode.target
    parts = design.parts(result.mode.time_level)
    likelihood = target.likelihood
    rule = likelihood.rule(target.level)
    is_summed = np.array([part.measurements is None for part in parts], np.int64)
    tallies = lane_zeros(int(likelihood.observation_counts.sum()), 4)
    likelihood.workers.progress.stage("Averaging the random effects", len(thetas))
    effects = sum(likelihood.moments(theta, likelihood.frames(theta, target.frames), rule)[0] for theta in thetas)
    _plugged_in(result, np.asarray(effects) / len(thetas), is_summed, tallies)
    likelihood.workers.progress.stage("Scoring each observation", len(thetas))
    for theta in thetas:
        likelihood.tally(theta, likelihood.frames(theta, target.frames), rule, is_summed, tallies)
        likelihood.workers.progress.advance(1)

    tables = []
    for number, part, ranks in _observations(parts):
        if part.measurements is None:
            subject = np.unique(part.subject)
            episodes = design.cohort.events[part.outcome]
            time = episodes.last(episodes.end, len(design.cohort.ids))[subject]
        else:
            subject = part.subject
            time = design.cohort.markers[part.outcome].time[part.measurements]
        block, lane = np.divmod(likelihood.places[subject], WIDTH)
        sums = tallies[likelihood.first_rows[block, number] + ranks, :, lane].T
        plugged_in = sums[0] + part.constants
        mean, square, exponential = sums[1:] / len(thetas)
        variance = square - mean**2
        columns = {"outcome": part.outcome, "subject": subject, "time": time}
        columns |= {"dic": -2 * plugged_in - 4 * mean, "p_dic": -2 * mean}
        columns |= {"waic": -2 * (plugged_in + np.log(exponential) - variance), "p_waic": variance}
        tables.append(pd.DataFrame(columns).assign(rank=list(design.predictors).index(part.outcome)))
    return pd.concat(tables).sort_values(["rank", "subject", "time"], ignore_index=True).drop(columns="rank")
