"""Hazards and their integrals over time, at given parameters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from jointmodels.data.columns import Indices
from jointmodels.data.records import FollowUp
from jointmodels.design.baselines import Baseline
from jointmodels.design.hazard_parts import hazard_nodes
from jointmodels.design.pieces import Form
from jointmodels.design.quadrature import Nodes, Roughness, TimeRule, interval_nodes
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.engine.special import GREATEST_LOG
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure


def hazard_from_log(log_hazard: Floats) -> Floats:
    """It is capped as in the fitting kernels, so that even a product of two is finite."""
    capped = np.minimum(log_hazard, GREATEST_LOG)
    return np.asarray(np.exp(capped, out=capped))


def two_node_rule(power: int) -> TimeRule:
    """For intervals that are already short."""
    return TimeRule(1, power, least=2)


class HazardIntegral:
    """Quadrature over some intervals. It is laid out once, and then serves any hazard that is known at `times`."""

    def __init__(self, nodes: Nodes, n_intervals: int) -> None:
        self.times = nodes.time
        n_nodes = len(nodes.time)
        firsts = nodes.interval.searchsorted(np.arange(n_intervals + 1))  # The nodes are in order of interval.
        self._weights = csr_array((nodes.weight, np.arange(n_nodes), firsts), shape=(n_intervals, n_nodes))

    @classmethod
    def between(
        cls, lower: Floats, upper: Floats, roughness: Roughness, rule: TimeRule, level: int
    ) -> "HazardIntegral":
        """For a hazard that is no particular subject's."""
        cuts = roughness.cuts(np.zeros(len(lower), dtype=np.intp), lower, upper)
        return cls(interval_nodes(lower, upper, cuts, rule, level), len(lower))

    def __call__(self, log_hazard: Floats) -> Floats:
        """From a row for each of `times` to a row for each interval. Any columns are draws."""
        return np.asarray(self._weights @ hazard_from_log(log_hazard))


class BaselineTable:
    """A cumulative baseline hazard at close `times` on its own clock, so that the clock can restart anywhere."""

    def __init__(self, baseline: Baseline, times: Floats) -> None:
        self.times = times
        rule = two_node_rule(baseline.rule.power)
        self._integral = HazardIntegral.between(times[:-1], times[1:], Roughness(baseline.breaks), rule, level=0)
        self.pieces = baseline.pieces(self._integral.times)
        self.subject = np.zeros(len(self._integral.times), dtype=np.intp)  # A baseline is the same for everyone.

    def cumulative(self, log_hazard: Floats) -> Floats:
        """From the values of `pieces` to a row for each of `times`."""
        return np.insert(self._integral(log_hazard).cumsum(axis=0), 0, 0.0, axis=0)


class Hazard:
    """One event's hazard in some episodes. Random effects have a row for each subject."""

    def __init__(
        self, trajectories: Trajectories, naturals: Floats, structure: Structure, event: Event, episodes: FollowUp
    ) -> None:
        self.event = event
        self.episodes = episodes
        self._naturals = naturals
        self._structure = structure
        self._predictor = trajectories.predictors[event.name]
        self._trajectories = replace(trajectories, cohort=replace(trajectories.cohort, events={event.name: episodes}))

    def _log_hazard(self, episode: Indices, elapsed: Floats) -> Form:
        points = self._trajectories.event_points(self.event, episode, np.maximum(elapsed, np.finfo(float).tiny))
        return Form(self._trajectories.pieces(self._predictor, points), points.subject, self._naturals)

    def at(self, episode: Indices, time: Floats, effects: Floats) -> Floats:
        """At a time in each of these episodes, on the model's clock."""
        return hazard_from_log(self._log_hazard(episode, time - self.episodes.zero[episode])(effects))

    def cumulative(self, episode: Indices, lower: Floats, upper: Floats) -> Callable[[Floats], Floats]:
        """Over a span of each of these episodes, which are in order, as a function of the random effects."""
        # The rule is finer than a fit starts with, most of all where the hazard may be singular at zero.
        is_singular = self._predictor.strata[0].baseline.rule.power > 1
        fine = replace(self._trajectories, time_level=2 if is_singular else 1)
        nodes = hazard_nodes(fine, self._structure, self.event, episode, lower, upper)
        log_hazard = self._log_hazard(nodes.interval, nodes.time)
        integral = HazardIntegral(nodes._replace(interval=episode.searchsorted(nodes.interval)), len(episode))
        return lambda effects: integral(log_hazard(effects))
