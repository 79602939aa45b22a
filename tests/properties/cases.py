"""A random model with its cohort, and how it is handed to the library under any view."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import jointmodels as jm
from jointmodels.components.baselines import BASELINES
from jointmodels.components.families import FAMILIES

from . import events, markers, terms
from .cohort import GRID, Cohort
from .views import View

LANDMARK = 2.5
HORIZONS = np.array([3.0, 3.75, 5.0])
ORIGINS = (None, "entry", "earliest", 0.0, 1.0)
_TIME_COLUMNS = ("year", "start", "stop", "left", "right", "switch")

_CHOICES = {
    "family": FAMILIES,
    "link": markers.LINKS,
    "baseline": BASELINES,
    "structure": events.STRUCTURES,
    "clock": events.CLOCKS,
    "origin": ORIGINS,
    "time": terms.OF_TIME,
    "age": terms.OF_AGE,
    "random": terms.RANDOM_EFFECTS,
    "association": terms.ASSOCIATIONS,
    "method": ("ml", "laplace"),
}
FEATURES = {f"{kind} {option}" for kind, options in _CHOICES.items() for option in options} | {
    *markers.OPTIONS,
    *events.OPTIONS,
    *terms.MODIFIERS,
    *("interaction in a marker", "offset in a marker", "association in a marker", "tied times"),
    *("interaction in a hazard", "offset in a hazard", "covariate by time", "strata", "knots", "timescale"),
}


def _shuffled(items, seed):
    return items if seed is None else [items[i] for i in np.random.default_rng(seed).permutation(len(items))]


@dataclass
class Case:
    seed: int
    cohort: Cohort
    markers: list
    follow_up: events.FollowUp
    visits: pd.DataFrame
    options: dict
    method: str
    kind: str  # of the predicted trajectories

    @property
    def hazards(self):
        return self.follow_up.hazards

    @property
    def outcomes(self):
        return [*self.markers, *self.hazards]

    def allows_new_zero(self, names):
        """Whether moving these zeros gives the same model in other parameters."""
        broken_by = {name for each in self.outcomes for term in each.terms for f in term for name in f.broken_by}
        broken_by.update(*(marker.random_effects.broken_by for marker in self.markers))
        for options in (hazard.options for hazard in self.hazards):
            # A Weibull hazard counts from time zero, and so does a reset clock until the first event.
            if options.get("clock") == "reset" or (options["baseline"] == "weibull" and "timescale" not in options):
                broken_by.add("year")
        return not broken_by & set(names)

    def _right_side(self, outcome, view):
        written = [" * ".join(view.write(f.text) for f in _shuffled(term, view.term_seed)) for term in outcome.terms]
        if isinstance(outcome, markers.Marker):
            written.append(outcome.random_effects.text)
        elif outcome.frailty:
            written.append("(1 | id)")
        return " + ".join(_shuffled(written, view.term_seed))

    def _calls(self, view):
        calls = [marker.outcome(view, self._right_side(marker, view)) for marker in self.markers]
        needs_start = self.cohort.has_late_entry or "year" in view.shifted or view.split_seed is not None
        for hazard in self.hazards:
            has_start = needs_start or hazard.table in self.follow_up.has_rows
            calls.append(hazard.outcome(view, self._right_side(hazard, view), has_start))
        options = {"id": "id", "time": "year", **self.options}
        if isinstance(options.get("origin"), float):
            options["origin"] = view["year"](options["origin"])
        return _shuffled(calls, view.outcome_seed), options

    def model(self, view):
        calls, options = self._calls(view)
        return jm.Model(*(make(formula, **given) for make, formula, given in calls), **options)

    def source(self, view):
        """The model as a user would type it."""
        calls, options = self._calls(view)

        def keywords(given):
            return ", ".join(f"{key}={value!r}" for key, value in given.items())

        lines = [f"    jm.{make.__name__}({formula!r}, {keywords(given)})," for make, formula, given in calls]
        return "\n".join(["jm.Model(", *lines, f"    {keywords(options)},", ")"])

    def _recorded(self, table, view, rng):
        table = table.copy()
        for name in table.columns:
            if name in _TIME_COLUMNS:
                table[name] = view["year"](table[name]) * (1 + view.rounding_error * rng.integers(-1, 2, len(table)))
            elif name in view.units:
                table[name] = view[name](table[name])
        if "lived" in table:
            table["lived"] = view["year"].step(table["lived"]) - view["year"].shift
        if "group" in table and view.reference:
            table["group"] = pd.Categorical(table["group"], sorted("abc", key=lambda level: level != view.reference))
        return table if view.row_seed is None else table.sample(frac=1, random_state=view.row_seed)

    def tables(self, view, ids=None):
        """The keyword arguments of `fit` and `predict`, for everyone or for some subjects."""
        tables = dict(self.follow_up.tables)
        if view.split_seed is not None:
            rng = np.random.default_rng(view.split_seed)
            for name, table in tables.items():
                tables[name] = (events.split_states if name == "states" else events.split_rows)(rng, table, 0.5)
        states = tables.pop("states", None)
        tables = {name: table.merge(self.cohort.subjects, on="id") for name, table in tables.items()}
        rng = np.random.default_rng(self.seed)

        def recorded(table):
            return self._recorded(table if ids is None else table[table["id"].isin(ids)], view, rng)

        if len(tables) > 1:
            subjects = {hazard.name: recorded(tables[hazard.table]) for hazard in self.hazards}
        else:
            subjects = recorded(next(iter(tables.values()), self.cohort.subjects))
        return {
            "visits": recorded(self.visits) if self.markers else None,
            "subjects": subjects,
            "states": None if states is None else recorded(states),
        }

    def fit(self, view):
        return self.model(view).fit(**self.tables(view), method=self.method, threads=1, progress=False)

    @property
    def patients(self):
        """Those who are predicted for: the first three who are followed past the landmark."""
        return np.flatnonzero(self.follow_up.end > LANDMARK + 0.01)[:3].tolist()

    def predict(self, fit, view, ids=None, horizons=HORIZONS):
        ids = ids or self.patients
        year = view["year"]
        return fit.predict(
            **self.tables(view, ids), landmark=year(LANDMARK), times=year(horizons), kind=self.kind, ids=ids
        )

    def __str__(self):
        counts = f"{self.cohort.n} subjects, {len(self.visits)} visits, {self.follow_up.n_exact} exact events"
        return f"Seed {self.seed}: {counts}, method={self.method!r}\n{self.source(View())}"


def _draw_hazard(cohort, drawn_markers, name, left, table, **options):
    options["baseline"] = cohort.pick("baseline", BASELINES)
    is_reset = options.get("clock") == "reset"
    if options["baseline"] != "exponential" and not is_reset and cohort.chance(0.1, "timescale"):
        options["timescale"] = "lived"
    elif BASELINES[options["baseline"]].least_knots and cohort.chance(0.2, "knots"):
        options["knots"] = [0.5, 1.0, 2.0] if is_reset else [1.5, 2.5, 4.0]

    age = terms.OF_AGE[cohort.pick("age", [*terms.OF_AGE, "linear", "linear", "linear"])]
    covariates = [age, terms.ARM, terms.GROUP]
    first, second = (covariates[i] for i in cohort.rng.permutation(3)[:2])
    time = terms.OF_TIME[cohort.one_of(["linear", "ns", "log", "step", "own step"])]
    if cohort.chance(0.15, "interaction in a hazard"):
        right = [(first, second)]
    elif cohort.chance(0.15, "covariate by time"):
        right = [(first, time)]
    else:
        right = [(first,)]
    if cohort.chance(0.12, "strata"):
        right.append((terms.STRATA,))
    if cohort.chance(0.4, "offset in a hazard"):
        right.append((terms.offset(name),))
    for marker in drawn_markers:
        if cohort.chance(0.9 / len(drawn_markers) ** 0.5):
            right.append(terms.draw_association(cohort, marker, [first], time))
    rate = 0.16 * np.exp(terms.true_predictor(cohort, right, 0.4).clip(-3, 3))
    if "timescale" in options:
        rate *= np.exp(0.15 * (cohort.column("lived") + GRID - 57))
    shape = 1.0 if options["baseline"] == "exponential" else cohort.rng.uniform(0.8, 1.5)
    return events.Hazard(name, left, table, right, options, rate, shape)


def draw_case(seed):
    rng = np.random.default_rng(seed)
    structure = list(events.STRUCTURES)[rng.integers(len(events.STRUCTURES))]
    has_events = structure != "no event"
    cohort = Cohort(rng, has_late_entry=has_events and rng.random() < 0.4)
    cohort.features.add(f"structure {structure}")

    visits = cohort.planned_visits()
    # Each further random effect multiplies the cost of a fit, so few models have many. One is kept for a frailty.
    n_effects = rng.choice([2, 3, 5], p=[0.72, 0.265, 0.015]) - (structure == "recurrent")
    n_markers = min(n_effects, rng.choice([0, 1, 2], p=[0.08, 0.67, 0.25]) if has_events else 2)
    drawn = []
    for number in range(1, n_markers + 1):
        most_effects = n_effects - sum(each.random_effects.size for each in drawn) - (n_markers - number)
        drawn.append(markers.draw_marker(cohort, f"y{number}", visits, most_effects, drawn[0] if drawn else None))
    follow_up = events.STRUCTURES[structure](cohort, partial(_draw_hazard, cohort, drawn))
    visits = visits[visits["year"] <= follow_up.end[visits["id"]]].reset_index(drop=True)

    options = {}
    if cohort.has_late_entry:
        options["origin"] = cohort.pick("origin", ORIGINS)
    if n_markers > 1 and cohort.chance(0.25):
        options["correlate"] = False
    if n_markers > 1 and cohort.chance(0.25):
        options["errors"] = "independent"
    method = cohort.pick("method", ["ml", "ml", "ml", "laplace"])
    # The zero of an ordinal outcome's predictor is arbitrary.
    kind = "mean" if any(each.family == "ordinal" for each in drawn) else cohort.one_of(["mean", "value"])
    return Case(seed, cohort, drawn, follow_up, visits, options, method, kind)
