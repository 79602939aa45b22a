"""A marker's usual value at one time, and the measurements to set beside it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jointmodels.analysis.exposure.population import NODE_WEIGHTS, Normals, Population, normal_nodes
from jointmodels.components.links import INVERSE_LINKS, LINKS
from jointmodels.data.records import History
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, ModelError, require_choice
from jointmodels.inference.estimates import LINEAR, LOG, Scale
from jointmodels.spec.arguments import is_number
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.structure import Structure

DRAWS = 1000
_STEP = 1e-5


def link_scale(marker: Longitudinal) -> Scale:
    """From the response's own units to the predictor's."""
    if marker.link in ("identity", "log"):
        return LINEAR if marker.link == "identity" else LOG
    low, width = marker.response_range

    def to(x: Floats) -> Floats:
        return np.asarray(LINKS[marker.link]((x - low) / width))

    def back(eta: Floats) -> Floats:
        return np.asarray(low + width * INVERSE_LINKS[marker.link](eta))

    return Scale(to, back, lambda x: 2 * _STEP / (back(to(x) + _STEP) - back(to(x) - _STEP)))


def moments(law: Normals, scale: Scale) -> tuple[Floats, Floats, Floats]:
    """For each draw: the mean, the variance, and the part of that which lies within the mixture's components."""
    means, variances = np.empty((2, *law.mean.shape))
    for component in range(len(law.weights)):
        values = scale.back(normal_nodes(law.mean[:, component], law.sd[:, component]))
        means[:, component] = values @ NODE_WEIGHTS
        variances[:, component] = (values - means[:, component, None]) ** 2 @ NODE_WEIGHTS
    mean = means @ law.weights
    within = variances @ law.weights
    return mean, within + (means - mean[:, None]) ** 2 @ law.weights, within


def _with_histories(design: Design) -> Design:
    """A fit keeps the course of visit-level covariates only where another outcome needs it."""
    markers = {}
    for name, rows in design.cohort.markers.items():
        changing = rows.by_row.keys() - design.structure.markers[name].hold.keys()
        histories = {column: History(rows.subject, rows.time, rows.by_row[column]) for column in changing}
        markers[name] = replace(rows, histories=histories | rows.histories)
    return design.on(replace(design.cohort, markers=markers))


class Usual:
    """Its subjects are those measured; or everyone, if a hazard has required their covariates.

    Without a `time`, each is taken where their model starts.
    """

    def __init__(self, design: Design, marker: Longitudinal, time: float | None, centre: Floats) -> None:
        self.design = design
        self.marker = marker
        self.scale = link_scale(marker)
        self._centre = centre
        self.rows = design.cohort.markers[marker.name]
        structure = design.structure
        n = len(design.cohort.ids)
        is_followed = any(marker in structure.followed(event) for event in structure.events.values())
        self.subject = np.arange(n) if is_followed else np.unique(self.rows.subject)
        trajectories = _with_histories(design).trajectories
        self.predictor = design.predictors[marker.name]
        times = design.cohort.origins[self.subject] if time is None else np.full(len(self.subject), float(time))
        points = trajectories.marker_points(marker, self.subject, times)
        self.pieces = trajectories.pieces(self.predictor, points) + self.predictor.mean_shift

    @cached_property
    def population(self) -> Population:
        return Population(self.design, self.pieces, self.subject, self._centre)

    @cached_property
    def _units(self) -> Floats:
        """What each measurement counts for. With a column of trials, values are proportions."""
        return self.rows.trials if isinstance(self.marker.trials, str) else np.ones(len(self.rows.trials))

    @cached_property
    def counts(self) -> Any:
        return np.bincount(self.rows.subject[self._units > 0], minlength=len(self.design.cohort.ids))

    @cached_property
    def personal_means(self) -> Floats:
        totals, units = (np.bincount(self.rows.subject, x, len(self.counts)) for x in (self.rows.response, self._units))
        return np.asarray(totals / np.where(units > 0, units, np.nan))

    @property
    def observed(self) -> dict[str, tuple[Floats, Floats]]:
        """Values and weights. A subject's weight is shared among their measurements."""
        weights = self.design.cohort.weights
        used = self._units > 0
        measured = self.counts > 0
        if not weights[measured].any():
            raise DataError(f"{self.marker.name}: nobody in this cohort has a measurement of {self.marker.response}.")
        subject = self.rows.subject[used]
        return {
            "single": (self.rows.response[used] / self._units[used], weights[subject] / self.counts[subject]),
            "personal_mean": (self.personal_means[measured], weights[measured]),
        }


def _obstacle(structure: Structure, marker: Longitudinal) -> str | None:
    if marker.family.has_levels:
        return "its levels have no mean"
    if marker.mean_shifters:
        return f"its mean depends on the formula for {marker.mean_shifters[0].parameter.name}"
    if not any(each.right.random for each in (marker, *structure.followed(marker))):
        return "it has no random effect to tell subjects apart from noise"
    if structure.has_curves(marker):
        return "it depends on another outcome through a non-linear association"
    return None


def usual_values(design: Design, centre: Floats, outcome: Any, time: Any) -> list[Usual]:
    """Of the named outcomes, or by default of all that have one."""
    structure = design.structure
    if time is not None and not is_number(time):
        raise ModelError(f"time must be one number on the model's clock, not {time!r}.")
    markers = {each.name: each for each in structure.outcomes if isinstance(each, Longitudinal)}
    if outcome is None:
        names = [name for name, marker in markers.items() if not _obstacle(structure, marker)] or list(markers)
    else:
        names = list(outcome) if isinstance(outcome, list | tuple) else [outcome]
    if not names:
        raise ModelError("Usual exposure needs a longitudinal outcome, and there is none.")
    for name in names:
        require_choice("longitudinal outcome", name, markers)
        if obstacle := _obstacle(structure, markers[name]):
            raise ModelError(f"{name}: usual exposure is not available, since {obstacle}.")
    return [Usual(design, markers[name], time, centre) for name in dict.fromkeys(names)]
