"""Which plots a report has, and what it says of each. Their panels and subjects are bounded, and so is their cost."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from jointmodels.analysis.checks.terms import regressors
from jointmodels.design.design import Design
from jointmodels.display.report.images import Image, drawn
from jointmodels.display.report.subjects import sampled, testable_events
from jointmodels.display.report.words import listed
from jointmodels.inference.estimates import Posterior
from jointmodels.spec.priors import Key

_MOST_OUTCOMES = 12
_MOST_PANELS = 9
_MOST_TRACES = 6
_MOST_RATIOS = 40
_WORK = 16_000
_REPLICATES = 100


class Picture(NamedTuple):
    section: str
    title: str
    alt: str
    caption: str
    plot: Callable[[], Any]


class _Choice(NamedTuple):
    """Some of a plot's panels."""

    arguments: dict[str, list[str]]
    names: str
    remark: str


def _outcomes(names: Sequence[str]) -> _Choice:
    kept = list(names[:_MOST_OUTCOMES])
    return _Choice({"outcome": kept}, listed(kept), f" Shown for {len(kept)} of {len(names)}." * (kept != list(names)))


def _terms(keys: Sequence[Key], most: int = _MOST_PANELS) -> _Choice:
    """The first that fit. A plot draws every one of the terms that any of the outcomes has."""
    outcomes: dict[str, None] = {}
    terms: dict[str, None] = {}
    kept: list[Key] = []
    for outcome, term in keys[: 2 * most]:
        wider = outcomes | {outcome: None}, terms | {term: None}
        if len(shown := [key for key in keys if key[0] in wider[0] and key[1] in wider[1]]) <= most:
            outcomes, terms = wider
            kept = shown
    remark = f" Shown for {len(kept)} of {len(keys)}." * (len(kept) < len(keys))
    return _Choice({"outcome": list(outcomes), "term": list(terms)}, listed(f"{t} in {o}" for o, t in kept), remark)


def _picture(section: str, title: str, alt: str, caption: str, plot: Any, choice: _Choice, **options: Any) -> Picture:
    draw = partial(plot, **choice.arguments, **options)
    return Picture(section, title, f"{alt} {choice.names}.", caption + choice.remark, draw)


def _of_hazards(fit: Any, ratios: pd.DataFrame, level: float) -> Iterator[Picture]:
    events = fit._design.structure.events
    if len(ratios):
        yield _picture(
            "hazards",
            "Hazard ratios",
            "A forest plot of the hazard ratios of",
            "An interval that crosses the line at 1 is compatible with no effect. Each ratio has its own unit.",
            fit.plot.hazard_ratios,
            _terms(list(ratios.index), _MOST_RATIOS),
            level=level,
        )
    if curved := [name for name, event in events.items() if any(each.is_curved for each in event.right.associations)]:
        yield _picture(
            "hazards",
            "Non-linear associations",
            "Curves of the hazard ratio against a marker, for",
            "The hazard at each value of the term, as a ratio to that at the marked reference.",
            fit.plot.hazard_curve,
            _outcomes(curved),
            level=level,
        )
    yield _picture(
        "hazards",
        "Baseline hazards",
        "Curves of the baseline hazard over time, for",
        "The event rate of a subject whose terms stay at the typical values that each panel states.",
        fit.plot.baseline_hazard,
        _outcomes(list(events)),
        level=level,
    )


def _of_posterior(fit: Any, level: float) -> Iterator[Picture]:
    events = fit._design.structure.events
    if rows := sorted(fit._design.reported, key=lambda row: (row.kind != "association", row.outcome not in events)):
        yield _picture(
            "priors",
            "Posteriors beside priors",
            "Posterior and prior densities of",
            "Where the posterior is much narrower than the prior, the data decided the estimate.",
            fit.plot.posteriors,
            _terms([(row.outcome, row.term) for row in rows]),
            level=level,
        )


def _of_chains(fit: Any) -> Iterator[Picture]:
    r_hats = fit.diagnostics["parameters"]["r_hat"].fillna(float("inf"))
    if keys := sorted(((row.outcome, row.term) for row in fit._design.reported), key=lambda key: -r_hats[key]):
        yield _picture(
            "diagnostics",
            "Traces",
            "Each chain's draws in order, for",
            "Chains that agree overlap in an even band. Parameters with a high R-hat are chosen first.",
            fit.plot.traces,
            _terms(keys, _MOST_TRACES),
        )


def _of_data(fit: Any, markers: list[str]) -> Picture:
    return _picture(
        "data",
        "What was observed",
        "Observed values over time, or their distribution, for",
        "Thick lines are means or shares among those still measured, and any faint lines are a sample of subjects.",
        fit.plot.trajectories,
        _outcomes(markers),
    )


def _of_effects(fit: Any, level: float) -> Picture:
    return _picture(
        "estimates",
        "Random effects",
        "Subjects in order of their estimates, for the random",
        "How each subject departs from the average. Intervals that miss zero mark subjects who clearly differ.",
        fit.plot.random_effects,
        _terms(fit._design.covariance.names),
        level=level,
    )


def _of_checks(fit: Any, markers: list[str], events: list[str], level: float) -> Iterator[Picture]:
    design: Design = fit._design
    if columns := {name: regressors(design, design.structure.events[name]) for name in testable_events(design)}:
        yield _picture(
            "checks",
            "Schoenfeld residuals",
            "Scaled Schoenfeld residuals over time, for",
            "Their mean traces the term's effect over time. It is flat if hazards are proportional.",
            fit.plot.schoenfeld,
            _terms([(name, each.label) for name, own in columns.items() for each in own]),
        )
    if markers:
        yield _picture(
            "checks",
            "Residuals",
            "Quantile residuals against time and against normal quantiles, for",
            "If the model suits the data, these scatter evenly about zero over time, and follow the diagonal.",
            fit.plot.residuals,
            _outcomes(markers),
            kind="quantile",
        )
    yield _picture(
        "checks",
        "Predictive checks",
        "Observed statistics over those of replicated data, for",
        f"The data beside {_REPLICATES} sets simulated from the fit. A point far outside its band is a misfit.",
        fit.plot.predictive_check,
        _outcomes(events + markers),
        replicates=_REPLICATES,
        level=level,
    )


def _of_subjects(whole: Any, level: float) -> list[Picture]:
    fit = sampled(whole, _WORK)
    cohort = fit._design.cohort
    n = whole._design.synopsis.n_subjects
    rows = cohort.markers | cohort.events
    present = [name for name in fit._design.structure.names if len(rows[name].subject)]
    markers, events = ([name for name in present if name in kind] for kind in (cohort.markers, cohort.events))
    pictures = [_of_data(fit, markers)] if markers else []
    if fit.converged:
        pictures += [_of_effects(fit, level)] if fit._design.covariance.names else []
        pictures += _of_checks(fit, markers, events, level)
    remark = f" From a random {len(cohort.ids):,} of the {n:,} subjects." * (len(cohort.ids) < n)
    return [picture._replace(caption=picture.caption + remark) for picture in pictures]


def figures(fit: Any, ratios: pd.DataFrame, level: float) -> dict[str, list[tuple[Picture, Image]]]:
    """By section of the page. Estimates that did not converge get none, as a plot can be copied without its warning."""
    pictures = _of_subjects(fit, level) if len(fit._design.cohort.ids) else []
    if fit.converged and fit._design.structure.events:
        pictures += _of_hazards(fit, ratios, level)
    if fit.converged and isinstance(fit._findings.estimates, Posterior):
        pictures += _of_posterior(fit, level)
    if fit.method == "mcmc":
        pictures += _of_chains(fit)
    sections: dict[str, list[tuple[Picture, Image]]] = {}
    for picture in pictures:
        sections.setdefault(picture.section, []).append((picture, drawn(picture.plot)))
    return sections
