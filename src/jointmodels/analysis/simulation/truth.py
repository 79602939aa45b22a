"""What data are drawn from: predictors, and a value for every parameter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from jointmodels.analysis.normals import kernel_roots
from jointmodels.analysis.simulation.functions import GivenCurves, given_baselines
from jointmodels.analysis.simulation.study import Study
from jointmodels.components.baselines.base import BaselineForm
from jointmodels.data.columns import is_labels, label_text
from jointmodels.data.fitted_labels import learn_labels
from jointmodels.data.records import Cohort
from jointmodels.design.design import Design, make_design
from jointmodels.design.error_groups import ErrorGroup
from jointmodels.design.matrices import Points, factors_of
from jointmodels.design.parameters import Reported
from jointmodels.design.pieces import Form
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.engine.likelihood import partial_coordinates
from jointmodels.errors import DataError, ModelError, first_few, suggestion
from jointmodels.spec.arguments import is_number
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Name
from jointmodels.spec.term_names import rekeyed

Key = tuple[str, str]
_RANGES: dict[str, Any] = {
    "family": ("above zero", lambda x: x > 0),
    "sd": ("of zero or more", lambda x: x >= 0),
    "probability": ("between 0 and 1", lambda x: 0 <= x < 1),
    "correlation": ("from -1 to 1", lambda x: abs(x) <= 1),
}


class Truth(NamedTuple):
    trajectories: Trajectories  # on the study's cohort
    naturals: Floats
    root: Floats  # of the covariance of the kernels' random effects
    errors: list[ErrorGroup]

    def forms(self, marker: Longitudinal, points: Points) -> list[Form]:
        """Of each predictor that the marker's response depends on."""
        return [Form(each, points.subject, self.naturals) for each in self.trajectories.response_pieces(marker, points)]


def truth_at(design: Design, theta: Floats) -> Truth:
    naturals, roots = kernel_roots(design, theta[None])
    return Truth(design.trajectories, naturals[0], roots[0], design.errors)


def fitted_truth(design: Design, theta: Floats, study: Study) -> Truth:
    for name, predictor in design.predictors.items():
        rows = study.cohort.events.get(name) or study.cohort.markers[design.structure.sources[name].measured.name]
        for column, values in (rows.by_row | rows.by_subject).items():
            was_labels = Name(column) in predictor.encoder.levels
            if Name(column) in predictor.encoder.labels and is_labels(values) != was_labels:
                raise DataError(f"{name}: {column!r} must hold {'labels' if was_labels else 'numbers'}, as in the fit.")
    return truth_at(design, theta)._replace(trajectories=replace(design.trajectories, cohort=study.cohort))


def parameter_values(parameters: Any) -> dict[Key, Any]:
    if isinstance(parameters, pd.DataFrame) and "estimate" in parameters:
        is_flat = {"outcome", "term"} <= set(parameters.columns)
        parameters = (parameters.set_index(["outcome", "term"]) if is_flat else parameters)["estimate"]
    if not isinstance(parameters, Mapping | pd.Series):
        raise ModelError("parameters must map (outcome, term) to values, or be a summary table.")
    values: dict[Any, Any] = dict(parameters.items())
    for key in values:
        if not (isinstance(key, tuple) and len(key) == 2 and all(isinstance(part, str) for part in key)):
            raise ModelError(f"Each key of parameters must be (outcome, term), as in ('y', 'sigma'), not {key!r}.")
    return values


def stated_levels(structure: Structure, values: dict[Key, Any]) -> dict[str, list[str]]:
    """From levels=, or from the names of an ordinal outcome's cuts."""
    levels = {}
    for name, marker in structure.markers.items():
        cuts = [term[4:-1].split("|") for outcome, term in values if outcome == name and term.startswith("cut(")]
        following = {pair[0]: pair[-1] for pair in cuts}
        if marker.levels is not None:
            levels[name] = list(map(label_text, marker.levels))
        elif marker.family.has_levels:
            levels[name] = chain = sorted(following.keys() - following.values())
            while 0 < len(chain) <= len(cuts) and chain[-1] in following:
                chain.append(following[chain[-1]])
            if len(set(chain)) != len(cuts) + 1:
                raise ModelError(f"{name}: to simulate this {marker.family.name} outcome, give it levels=[...].")
    return levels


def _with_placeholders(structure: Structure, cohort: Cohort) -> Cohort:
    """A design takes scales and starting values from outcomes. Any will do, as the truth is in the user's units."""
    markers = {}
    events = {}
    for name, rows in cohort.markers.items():
        marker = structure.markers[name]
        count = np.arange(len(rows.time))
        if len(count) < len(rows.levels):
            raise DataError(f"{name}: there are fewer visits than levels.")
        if marker.family.discrete:
            response = np.minimum(count % max(len(rows.levels), 2), np.inf if rows.levels else rows.trials)
        else:
            response = marker.bounds[0] + (marker.bounds[1] - marker.bounds[0]) * (1 + count % 2) / 3
        markers[name] = replace(rows, response=response)
    for name, episodes in cohort.events.items():
        share = np.random.default_rng(0).uniform(0.01, 1.0, len(episodes.start))
        share[np.argmax(episodes.time - episodes.zero)] = 1.0  # The follow-up must reach the user's last knot.
        time = episodes.start + share * (episodes.time - episodes.start)
        events[name] = replace(episodes, time=time, happened=share > 0)
    return replace(cohort, markers=markers, events=events)


def _added_coefficients(design: Design) -> set[int]:
    """Those of terms in entry and of main effects of time, which are zero unless stated."""
    return {
        natural
        for predictor in design.predictors.values()
        for recipe, natural in zip(predictor.fixed, predictor.coefficients, strict=True)
        if any(set(term) <= set(factors_of(recipe)) <= {*term, predictor.category} for term in predictor.added)
    }


def _check_keys(values: dict[Key, Any], rows: dict[Key, Reported], curves: list[Key], added: set[int]) -> None:
    known = [*rows, *curves]
    problems = []
    for outcome, term in (key for key in values if key not in known):
        terms = [key[1] for key in known if key[0] == outcome]
        advice = suggestion(term, terms) if terms else suggestion(outcome, [key[0] for key in known])
        problems.append(f"The model has no parameter {(outcome, term)!r}. {advice}")
    needed = [
        key
        for key, row in rows.items()
        if row.kind != "correlation" and not _is_trend(row) and row.natural not in added
    ] + curves
    if missing := [key for key in needed if key not in values]:
        problems.append(f"parameters lacks {first_few(missing, 50)}.")
    if problems:
        raise ModelError(" ".join(problems))
    for key in rows.keys() & values.keys():
        words, allows = _RANGES.get(rows[key].kind, ("that is finite", lambda x: True))
        if not is_number(values[key]) or not allows(values[key]):
            raise ModelError(f"The parameter {key!r} must be a number {words}, not {values[key]!r}.")


def _is_trend(row: Reported) -> bool:
    """The summary's row for an s() term, which a function replaces."""
    return row.kind == "association" and "s(" in row.term and "[trend]" in row.term


def _state_errors(group: ErrorGroup, naturals: Floats) -> None:
    naturals[group.correlations[0, 0]] = 1.0
    below = np.tril_indices(len(group.members), -1)
    try:
        root = np.linalg.cholesky(naturals[group.correlations])
    except np.linalg.LinAlgError:
        raise ModelError(
            f"The correlations of the errors of {', '.join(group.members)} contradict each other, or one is 1 or -1: "
            "their matrix is not positive definite."
        ) from None
    naturals[group.partials[below]] = partial_coordinates(root)[below]


def _state_derived(form: BaselineForm, coefficients: Sequence[int], naturals: Floats) -> None:
    stated = naturals[list(coefficients[: len(form.parameters)])]
    for k, (_, function) in enumerate(form.derived, start=len(stated)):
        naturals[coefficients[k]] = function(*stated)


def _naturals(design: Design, rows: dict[Key, Reported], values: dict[Key, Any]) -> Floats:
    naturals = np.zeros(len(design.ledger.naturals))
    for key, row in rows.items():
        if not row.effects:
            naturals[row.natural] = values.get(key, 0.0)
    for name, predictor in design.predictors.items():
        for stratum in predictor.strata:
            _state_derived(design.structure.events[name].baseline_form, stratum.baseline.coefficients, naturals)
        if marker := design.structure.markers.get(name):
            for parameter, natural in zip(marker.constant_parameters, predictor.parameters, strict=False):
                if parameter.is_chance:
                    naturals[natural] = logit(values[name, parameter.name])
                    naturals[predictor.mean_shift[-1].naturals[0]] = -np.log1p(-values[name, parameter.name])
        if predictor.has_cuts and (np.diff(naturals[predictor.parameters]) <= 0).any():
            raise ModelError(f"{name}: the cuts must increase.")
    for group in design.errors:
        _state_errors(group, naturals)
    return naturals


def _root(design: Design, rows: dict[Key, Reported], values: dict[Key, Any]) -> Floats:
    q = len(design.covariance.names)
    sds = np.zeros(q)
    correlation = np.eye(q)
    for key, row in rows.items():
        if row.kind == "sd":
            sds[row.effects] = values[key]
        elif row.effects:
            correlation[row.effects] = correlation[row.effects[::-1]] = values.get(key, 0.0)
    variances, axes = np.linalg.eigh(correlation)
    if (variances < -1e-10).any():
        raise ModelError("The correlations contradict each other: their matrix is not positive semi-definite.")
    # The symmetric root is unique, so a seed's draws move smoothly with the parameters.
    root = (axes * np.sqrt(np.maximum(variances, 0.0))) @ axes.T
    return np.asarray(np.linalg.solve(design.covariance.basis, sds[:, None] * root))


def stated_design(study: Study, values: dict[Key, Any], baselines: Any) -> tuple[Design, Truth]:
    structure = study.structure
    design = make_design(structure, _with_placeholders(structure, study.cohort))
    for outcome in structure.outcomes:
        labels = learn_labels(outcome, study.sources, skipped=outcome.response_columns)
        design.predictors[outcome.name].encoder.frozen |= labels
    rows = {(row.outcome, row.term): row for row in design.reported}
    splines = [(name, each) for name, p in design.predictors.items() for each in p.linked if each.association.is_spline]
    curves = [(name, label) for name, linked in splines for label in dict.fromkeys(linked.labels)]
    values = rekeyed(values, [*rows, *curves])
    _check_keys(values, rows, curves, _added_coefficients(design))
    naturals = _naturals(design, rows, values)
    root = _root(design, rows, values)
    longest = {name: float((each.time - each.zero).max()) for name, each in study.cohort.events.items()}
    given_baselines(structure, design.predictors, baselines, longest)
    trajectories = GivenCurves(design.predictors, study.cohort)
    for name, linked in splines:
        trajectories.give(name, linked, values, naturals)
    return design, Truth(trajectories, naturals, root, design.errors)
