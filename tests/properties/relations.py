"""What must hold of any fit.

A relation takes the case and a generator. It returns None where it does not apply, and otherwise its check, which
takes the `Original` fit and raises `Broken`.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import jointmodels as jm

from .cases import HORIZONS, Case
from .comparisons import Broken, compare_fits, compare_predictions, predicted, require
from .views import Units, View


class Undecided(Exception):
    """A fit states no accuracy by which to judge the relation. This is counted, and is not a pass."""


def problems(fit):
    """A Laplace approximation obeys the relations whether or not it is close to the posterior."""
    return [problem for problem in fit.diagnostics["problems"] if "too far from normal" not in problem]


@dataclass
class Original:
    case: Case
    fit: jm.Fit
    predicted: pd.DataFrame


@dataclass
class SameFit:
    """The check that a study gives the same fit and predictions under another view."""

    view: View
    has_new_coordinates: bool = False

    def __call__(self, original):
        other = original.case.fit(self.view)
        if problems(other):
            raise Undecided(f"it converged only as first written: {problems(other)}")
        try:
            compare_fits(original, self.view, other, self.has_new_coordinates)
        except Broken as error:
            is_accurate = all(each.diagnostics.get("laplace_passed", True) for each in (original.fit, other))
            if (self.has_new_coordinates and not is_accurate) or not (original.fit.converged and other.converged):
                raise Undecided(f"the Laplace approximation failed its own test, and {error}") from error
            raise


def _uses(case, column):
    return any(
        column in factor.text.replace("average", "") for each in case.outcomes for t in each.terms for factor in t
    )


def _in_units(case, units):
    view = View(units)
    return SameFit(view) if case.allows_new_zero(view.shifted) else None


def _seed(rng):
    return int(rng.integers(1000))


def shift_covariate(case, rng):
    return _in_units(case, {"age": Units(shift=float(rng.choice([-62, 1950])))}) if _uses(case, "age") else None


def rescale_covariate(case, rng):
    return _in_units(case, {"age": Units(float(rng.choice([1e-3, 365.25])))}) if _uses(case, "age") else None


def _marker_in_units(case, scale, shift_in_sds):
    units = {}
    for marker in case.markers:
        units |= marker.other_units(scale, float(shift_in_sds * case.visits[marker.name].std())) or {}
    return _in_units(case, units) if units else None


def shift_marker(case, rng):
    return _marker_in_units(case, 1.0, rng.choice([-35, 200]))


def rescale_marker(case, rng):
    return _marker_in_units(case, float(rng.choice([1e-5, 88.4, 1e6])), 0.0)


def shift_time(case, rng):
    shift = float(rng.choice([0.7, 50, 2005]))
    # Without events, visits that begin near 0 are taken to be on study time, whose origin stays at 0.
    if not case.hazards and shift < 1 and any(_uses(case, word) for word in ("area(", "(y1, lag", "baseline(")):
        return None
    # Times within a millionth of each other are one time, and in calendar years that is most of a day.
    switch = case.cohort.subjects["switch"].to_numpy()[case.visits["id"]]
    if _uses(case, "switch") and np.abs(case.visits["year"] - switch).min() < 1e-6 * (shift + 10):
        return None
    return _in_units(case, {"year": Units(shift=shift)})


def rescale_time(case, rng):
    return _in_units(case, {"year": Units(float(rng.choice([0.1, 12, 365.25])))})


def change_reference(case, rng):
    if _uses(case, "group") and case.allows_new_zero({"group"}):
        return SameFit(View(reference=str(rng.choice(["b", "c"]))), has_new_coordinates=True)
    return None


def _reordered(case, rng, setting):
    """Another order, if the model has one."""
    views = (View(**{setting: _seed(rng)}) for _ in range(10))
    view = next((view for view in views if case.source(view) != case.source(View())), None)
    return view and SameFit(view, has_new_coordinates=True)


def reorder_terms(case, rng):
    return _reordered(case, rng, "term_seed")


def reorder_outcomes(case, rng):
    return _reordered(case, rng, "outcome_seed")


def reorder_rows(case, rng):
    view = View(row_seed=_seed(rng))

    def check(original):
        other = case.fit(view)
        require(other.summary().equals(original.fit.summary()), "the summary is not the same to the last bit")
        compare_predictions(original.predicted, predicted(case, view, case.predict(other, view)), 0.0)

    return check


def split_rows(case, rng):
    can_split = case.hazards and "intervals" not in case.follow_up.tables
    return SameFit(View(split_seed=_seed(rng))) if can_split else None


def round_times(case, rng):
    """By the error of arithmetic, or of single precision."""
    return SameFit(View(rounding_error=float(rng.choice([4e-16, 6e-8]))))


def save_and_load(case, rng):
    def check(original):
        with tempfile.TemporaryDirectory() as folder:
            original.fit.save(Path(folder) / "fit.jm")
            loaded = jm.load(Path(folder) / "fit.jm", threads=1)
        require(loaded.summary().equals(original.fit.summary()), "the summary is not the same to the last bit")
        require(loaded.log_likelihood == original.fit.log_likelihood, "the log-likelihood differs")
        compare_predictions(original.predicted, predicted(case, View(), case.predict(loaded, View())), 0.0)

    return check


def one_against_batch(case, rng):
    patient = int(rng.choice(case.patients))

    def check(original):
        alone = predicted(case, View(), case.predict(original.fit, View(), [patient]))
        compare_predictions(original.predicted.loc[[str(patient)]], alone, 0.0)

    return check


def risk_rises_with_horizon(case, rng):
    def check(original):
        risks = original.predicted.xs("events", level="table")["estimate"].unstack("time")
        is_survival = risks.index.get_level_values("outcome") == "event_free"
        rises = np.diff(risks, axis=1) * np.where(is_survival, -1, 1)[:, None]
        require((rises >= -1e-9).all() and (risks >= 0).all(axis=None), f"a risk falls with the horizon:\n{risks}")
        is_open = risks.iloc[:, 0].between(0.001, 0.999)
        require((rises[is_open] > 0).all(), f"a risk is flat in the horizon:\n{risks}")
        # Other horizons only cut the rule in time elsewhere, which must matter less than the fit's own error.
        last = predicted(case, View(), case.predict(original.fit, View(), horizons=HORIZONS[-1:]))
        compare_predictions(original.predicted.loc[last.index], last, 0.03)

    return check if case.hazards else None


def risk_rises_with_hazard(case, rng):
    """An offset multiplies one hazard by a known amount, whatever the parameters."""
    raised = [each.name for each in case.hazards if any(term[0].text.startswith("offset") for term in each.terms)]
    others = [each for each in case.outcomes if each.name not in raised[:1]]
    if not raised or any("load" in term[0].text for each in others for term in each.terms):
        return None
    patient = case.patients[0]
    entry = case.cohort.entry[patient]

    def risk(fit, load):
        tables = case.tables(View({"load": Units(shift=load)}), [patient])
        # Risk starts at entry. Having survived a greater hazard would be evidence of a lower frailty.
        events = fit.predict(**tables, landmark=entry, times=HORIZONS[-1], ids=[patient], check_units=False).events
        return events.loc[events["outcome"] == raised[0], "estimate"].item()

    def check(original):
        risks = np.array([risk(original.fit, load) for load in (0.0, 1.0, 5.0, 40.0)])
        require((np.diff(risks) >= -1e-6).all() and risks[1] > risks[0], f"the risks of {raised[0]} are {risks}")

    return check


# These fit the model again, so a case checks only a few of them.
REFITS = (
    shift_covariate,
    rescale_covariate,
    shift_marker,
    rescale_marker,
    shift_time,
    rescale_time,
    change_reference,
    reorder_terms,
    reorder_outcomes,
    reorder_rows,
    split_rows,
    round_times,
)
PREDICTIONS = (save_and_load, one_against_batch, risk_rises_with_horizon, risk_rises_with_hazard)
RELATIONS = [relation.__name__ for relation in (*REFITS, *PREDICTIONS)]


def draw_checks(case, everything=False):
    """The checks of a case by name: two that fit it again and one that does not, or all that apply."""
    rng = np.random.default_rng([case.seed, 1])
    checks = {}
    for relations, number in ((REFITS, 2), (PREDICTIONS, 1)):
        drawn = [(relations[i].__name__, relations[i](case, rng)) for i in rng.permutation(len(relations))]
        checks |= [(name, check) for name, check in drawn if check][: None if everything else number]
    return checks
