"""What a right side can hold, and how each piece answers to a change of units."""

from dataclasses import dataclass, field, replace

import numpy as np

from .cohort import GRID, STEP, cell, standardised

EVERY_ZERO = frozenset({"year", "age", "group", "y1_link", "y2_link"})


@dataclass(frozen=True)
class Factor:
    """One name or call in a formula. A term is a tuple of these, and is written with `*`."""

    text: str  # a template for `View.write`
    truth: object = None  # a function of the cohort, giving its values
    powers: dict[str, int] = field(default_factory=dict)  # its dimension: a slope has {"y1_link": 1, "year": -1}
    moves_with: frozenset = frozenset()  # new zeros that add a constant to it
    broken_by: frozenset = frozenset()  # new zeros that make it another model
    degree: int = 1  # of raw powers


def _time(text, truth=lambda t: t, **options):
    return Factor(text, lambda cohort: truth(GRID[None, :]), **options)


def _covariate(text, column, truth=lambda x: x, **options):
    return Factor(text, lambda cohort: truth(cohort.column(column)), **options)


YEAR = _time("year", powers={"year": 1}, moves_with={"year"})
CURVE = _time("ns(year, 2)", lambda t: np.sqrt(t + 0.5))
ARM = _covariate("arm", "arm", lambda arm: 1.0 * (arm == "treated"))
GROUP = _covariate("group", "group", lambda group: 1.0 * (group == "b") - (group == "c"), moves_with={"group"})
FASTING = Factor("fasting", lambda cohort: np.zeros((1, 1)))
STRATA = _covariate("strata(centre)", "centre", lambda centre: 1.0 * (centre == "north"))
ENTRY = Factor("entry", powers={"year": 1}, moves_with={"year"})  # the library adds it under delayed entry

OF_TIME = {
    "linear": YEAR,
    "ns": CURVE,
    "ns with knots": _time("ns(year, knots=[{year:2}])"),
    "bs": _time("bs(year, 3)"),
    "poly": _time("poly(year, 2)"),
    "raw poly": replace(YEAR, text="poly(year, 2, raw=TRUE)", degree=2),
    "log": _time("log((year - {year:-1}) / {year.step:1})", np.log1p),
    "hinge": _time("pmin(year, {year:3})", lambda t: np.minimum(t, 3), powers={"year": 1}, moves_with={"year"}),
    "step": _time("I(year > {year:2.5})", lambda t: 1.0 * (t > 2.5)),
    "own step": _covariate("I(year > switch)", "switch", lambda switch: 1.0 * (switch < GRID)),
}
OF_AGE = {
    "linear": _covariate("age", "age", powers={"age": 1}, moves_with={"age"}),
    "ns": _covariate("ns(age, 2)", "age"),
    "bs": _covariate("bs(age, 3, degree=2)", "age"),
    "poly": _covariate("poly(age, 2)", "age"),
    "scale": _covariate("scale(age)", "age"),
    "threshold": _covariate("I(age > {age:60.05})", "age", lambda age: 1.0 * (age > 60.05)),
}


@dataclass(frozen=True)
class RandomEffects:
    text: str
    factors: tuple = ()  # beside the intercept
    size: int = 1
    broken_by: frozenset = frozenset()


RANDOM_EFFECTS = {
    "intercept": RandomEffects("(1 | id)"),
    "slope": RandomEffects("(1 + year | id)", (YEAR,), 2),
    "independent slope": RandomEffects("(1 + year || id)", (YEAR,), 2, {"year"}),
    "curve": RandomEffects("(1 + ns(year, 2) | id)", (CURVE,), 3),
    "independent factor": RandomEffects("(1 + fasting || id)", (FASTING,), 2),
}


def offset(outcome, size=1):
    return _covariate(f"offset({{{outcome}_link.step:{size}}} * load)", "load")


def _association(text, marker, values, per_year=0, zero="moves", on_response_scale=False, broken_by=frozenset()):
    """`zero` says what a new zero of the marker does to the term: "moves" it, "breaks" the model, or "nothing"."""
    scale = marker.name if on_response_scale else f"{marker.name}_link"
    # An ordinal outcome has cuts in place of an intercept, so its predictor is zero where its covariates are.
    zeros = EVERY_ZERO if marker.family == "ordinal" else {scale}
    return Factor(
        text.replace("@", marker.name),
        lambda cohort: values,
        {scale: 1, "year": per_year},
        zeros if zero == "moves" else frozenset(),
        broken_by | (zeros if zero == "breaks" else set()),
    )


def _slope(values):
    return np.gradient(values, STEP, axis=1)


def _area(values):
    return values.cumsum(axis=1) * STEP


def _intercept(text, marker, on_response_scale=False):
    """It is the marker where every covariate is zero, so any new zero adds a constant to it, on the link scale."""
    broken_by = EVERY_ZERO if on_response_scale else {"year"}
    factor = _association(text, marker, marker.effects[:, :1], 0, "moves", on_response_scale, broken_by)
    return replace(factor, moves_with=factor.moves_with | EVERY_ZERO)


def _at_entry(marker):
    return marker.latent[np.arange(len(marker.latent)), cell(marker.entry)][:, None]


# Each entry has what the marker must offer (see `Marker.offers`), and how to make the factor. @ is the marker.
ASSOCIATIONS = {
    "value": ({"value"}, lambda m: _association("value(@)", m, m.latent)),
    "mean": ({"mean", "curve"}, lambda m: _association("mean(@)", m, m.latent, on_response_scale=True)),
    "slope": ({"derivative", "slope"}, lambda m: _association("slope(@)", m, _slope(m.latent), -1, "nothing")),
    "acceleration": (
        {"derivative", "bend"},
        lambda m: _association("acceleration(@)", m, _slope(_slope(m.random)), -2, "nothing"),
    ),
    "area": ({"curve"}, lambda m: _association("area(@)", m, _area(m.latent), 1)),
    "area in a window": ({"curve"}, lambda m: _association("area(@, window={year.step:1})", m, m.latent, 1)),
    "average": ({"curve"}, lambda m: _association("average(@)", m, _area(m.latent) / (GRID + STEP))),
    "average in a window": ({"curve"}, lambda m: _association("average(@, window={year.step:1.5})", m, m.latent)),
    "area with a half-life": (
        {"curve"},
        lambda m: _association("area(@, half_life={year.step:1})", m, m.latent, 1),
    ),
    "expression with a corner": (
        {"curve"},
        lambda m: _association("abs(deviation(@))", m, abs(m.random), 0, "nothing"),
    ),
    "expression of two terms": (
        {"curve", "slope"},
        lambda m: _association("I(value(@) - baseline(@))", m, m.latent - _at_entry(m), 0, "nothing"),
    ),
    "deviation": ({"value"}, lambda m: _association("deviation(@)", m, m.random, zero="nothing")),
    "deviation of one effect": (
        {"value", "year"},
        lambda m: _association("deviation(@, 'year')", m, m.effects[:, 1:] * GRID, 0, "nothing", broken_by={"year"}),
    ),
    "ranef": (set(), lambda m: _association("ranef(@)", m, m.effects[:, :1], zero="nothing")),
    "ranef of one effect": ({"year"}, lambda m: _association("ranef(@, 'year')", m, m.effects[:, 1:], -1, "nothing")),
    "baseline": ({"value"}, lambda m: _association("baseline(@)", m, _at_entry(m))),
    "baseline response": (
        {"mean", "curve"},
        lambda m: _association("baseline(@, scale='response')", m, _at_entry(m), on_response_scale=True),
    ),
    "intercept": ({"mean"}, lambda m: _intercept("intercept(@)", m)),
    "intercept response": ({"mean", "curve"}, lambda m: _intercept("intercept(@, scale='response')", m, True)),
}
_CONSTANT_IN_TIME = ("ranef", "baseline", "intercept")
MODIFIERS = ("lag", "poly()", "s()", "association by covariate", "association by time")


def draw_association(cohort, marker, covariates, time):
    """A term that takes from the marker. It may interact with one of the covariates, or with the function of time."""
    possible = [name for name, (needs, _) in ASSOCIATIONS.items() if needs <= marker.offers]
    # Users mostly write value(). Few markers offer an acceleration, so those that do mostly give it.
    weighted = [name for name in possible for _ in range({"value": 4, "acceleration": 25}.get(name, 1))]
    name = cohort.pick("association", weighted)
    factor = ASSOCIATIONS[name][1](marker)
    if not name.startswith((*_CONSTANT_IN_TIME, "expression")) and cohort.chance(0.25, "lag"):
        factor = replace(factor, text=factor.text[:-1] + ", lag={year.step:0.5})")
    if "curve" in marker.offers and name != "ranef":
        if cohort.chance(0.12, "poly()"):
            factor = replace(factor, text=f"poly({factor.text}, 2)", degree=2)
        elif cohort.chance(0.12, "s()"):
            factor = replace(factor, text=f"s({factor.text})")
    if name.startswith("area") and not factor.text.startswith("area"):
        # A new zero adds a multiple of time to an area, and a curve of that sum is another model.
        factor = replace(factor, moves_with=frozenset(), broken_by=factor.broken_by | factor.moves_with)
    if cohort.chance(0.2, "association by covariate"):
        return factor, cohort.one_of(covariates)
    if cohort.chance(0.2, "association by time"):
        return factor, time
    return (factor,)


def true_predictor(cohort, terms, size):
    """Each term has an effect of about `size` for each SD, and its interaction a third of that."""
    total = np.zeros((cohort.n, len(GRID)))
    for term in terms:
        values = [standardised(factor.truth(cohort)) for factor in term]
        effect = values[0] if len(term) == 1 else values[0] + values[0] * values[1] / 3
        total += size * cohort.rng.uniform(0.5, 1.2) * cohort.one_of([-1, 1]) * effect
    return total
