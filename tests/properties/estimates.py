"""What a change of view must do to each row of a summary, worked out from the dimensions of its factors."""

import re

import numpy as np

from .markers import Marker
from .terms import ENTRY, GROUP, STRATA, YEAR, Factor
from .views import View

_NUMBER = re.compile(r"(?<![\w\[])-?\d[\d.]*(e[-+]?\d+)?")
_KNOTS = re.compile(r"=\[[^\]]*\]")
_LEVEL = re.compile(r"(.*?)(?:\[(.*)\])?")
_PART = re.compile(r"(?:\[[^\]]*\]|[^:])+")


def _skeleton(text):
    """Numbers in a call change with the units, so they are no part of its name."""
    return re.sub(r"""[\s'"]""", "", _NUMBER.sub("#", _KNOTS.sub("", text))).lower()


def _parts(term):
    """The factors of a label, each with its level or column, in no order."""
    matches = map(_LEVEL.fullmatch, _PART.findall(_KNOTS.sub("", term)))
    return frozenset((_skeleton(match[1]), match[2] or "") for match in matches)


def row_key(outcome, term):
    """A name for the row that does not depend on units or on the order of anything."""
    if outcome == "correlation":
        return outcome, frozenset(re.split(r", (?=\w+:)", term))
    if term.startswith("cut("):
        return outcome, frozenset({("cut", term)})
    if term.startswith("sd("):
        return outcome, frozenset({("sd", ""), *_parts(term[3:-1])})
    return outcome, _parts(term)


def _name(factor):
    # The summary calls ranef(m, 'year') ranef(m)[year].
    return re.sub(r"^(ranef\(\w+),year\)", r"\1)", _skeleton(View().write(factor.text)))


def _dimension(factor, view):
    return np.prod([view[name].scale ** power for name, power in factor.powers.items()])


def _is_moved(outcome, parts, kind, view):
    """Whether a new zero adds other rows to this one, as it does to the main effects beneath an interaction."""
    names = {name for name, _ in parts}
    # A stratum has its own intercept, and so has each level of a categorical outcome.
    if kind == "cut" or names in ({"intercept"}, {_name(STRATA)}, {outcome.name}):
        # A hazard's intercept is also a rate, for each unit of time.
        is_rate = not isinstance(outcome, Marker) and view["year"].scale != 1
        return bool(view.shifted) or is_rate
    names -= {outcome.name}
    for term in outcome.terms:
        for factor in term:
            if not view.shifted & set(factor.moves_with) or not names <= set(map(_name, term)):
                continue
            level = dict(parts).get(_name(factor))
            if level is None or factor is GROUP or (factor.degree > 1 and int(level) < factor.degree):
                return True
    return False


def multiplier(case, view, key, kind):
    """What the view multiplies a row by. It is None where the row becomes a sum of rows, or has another meaning."""
    name, parts = key
    has_new_intercepts = "year" in view.shifted and any(YEAR in each.random_effects.factors for each in case.markers)
    if name == "correlation":
        return None if has_new_intercepts and any("Intercept" in part for part in parts) else 1.0
    if "." in name:  # the log or logit of a parameter
        return None if ("intercept", "") in parts else 1.0
    outcome = next(each for each in case.outcomes if each.name == name)
    own_scale = view[f"{name}_link"].scale
    if any(part == "rate" for part, _ in parts):
        return 1 / view["year"].scale
    if kind == "family" and getattr(outcome, "family", "") == "inverse_gaussian":
        return view[name].scale
    if kind in ("family", "probability"):
        return own_scale if ("sigma", "") in parts else 1.0
    if kind == "sd":
        if ("year", "") in parts:
            return own_scale / view["year"].scale
        return None if has_new_intercepts and ("intercept", "") in parts else own_scale
    # The time that an area has run for takes up the marker's level, so it is a sum of rows in any other view.
    has_area = any("area(" in factor.text for term in outcome.terms for factor in term)
    if has_area and kind == "coefficient" and any("year" in part for part, _ in parts):
        return None
    takes_effects = any(part.startswith("ranef(") for part, _ in parts)
    if _is_moved(outcome, parts, kind, view) or (takes_effects and has_new_intercepts):
        return None

    factors = {_name(factor): factor for term in [(ENTRY,), *outcome.terms] for factor in term}
    result = own_scale
    for part, level in parts:
        factor = factors.get(part, Factor(part))
        result /= _dimension(factor, view) ** (int(level) if factor.degree > 1 else 1)
        if part.startswith("ranef(") and level == "year" and not factor.powers.get("year"):
            result *= view["year"].scale
    return result
