"""Longitudinal outcomes of every family, in awkward units."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, ndtr

import jointmodels as jm
from jointmodels.components.families import FAMILIES

from . import terms
from .cohort import GRID, cell, standardised
from .views import Units

_CHANCES = {
    "logit": lambda z: expit(1.4 * z),
    "probit": lambda z: ndtr(0.8 * z),
    "cloglog": lambda z: -np.expm1(-np.exp(0.7 * z - 0.5)),
}


def _beta(rng, chance, precision):
    chance = np.clip(chance, 0.01, 0.99)
    return rng.beta(precision * chance, precision * (1 - chance))


def _counts(rng, z, size=None, zero=0.0):
    mean = np.exp(2 + 0.5 * z) * (rng.gamma(size, 1 / size, len(z)) if size else 1)
    return rng.poisson(mean) * (rng.random(len(z)) >= zero)


def _with_zeros(rng, amounts):
    return amounts * (rng.random(len(amounts)) >= 0.2)


# Each takes the generator, the latent value (about standard normal), the chance that it implies, and the trials.
RESPONSES = {
    "gaussian": lambda rng, z, p, n: 140 + 4 * (z + rng.normal(0, 0.5, len(z))),
    "student": lambda rng, z, p, n: 0.012 + 0.002 * (z + 0.4 * rng.standard_t(4, len(z))),
    "lognormal": lambda rng, z, p, n: 250 * np.exp(0.5 * z + rng.normal(0, 0.25, len(z))),
    "gamma": lambda rng, z, p, n: 0.03 * np.exp(0.5 * z) * rng.gamma(12, 1 / 12, len(z)),
    "inverse_gaussian": lambda rng, z, p, n: rng.wald(40 * np.exp(0.3 * z), 900),
    "hurdle_lognormal": lambda rng, z, p, n: _with_zeros(rng, RESPONSES["lognormal"](rng, z, p, n)),
    "hurdle_gamma": lambda rng, z, p, n: _with_zeros(rng, RESPONSES["gamma"](rng, z, p, n)),
    "beta": lambda rng, z, p, n: _beta(rng, p, 25).clip(0.001, 0.999),
    "binomial": lambda rng, z, p, n: rng.binomial(n, p),
    "betabinomial": lambda rng, z, p, n: rng.binomial(n, _beta(rng, p, 8)),
    "poisson": lambda rng, z, p, n: _counts(rng, z),
    "negbinomial": lambda rng, z, p, n: _counts(rng, z, size=5),
    "zipoisson": lambda rng, z, p, n: _counts(rng, z, zero=0.2),
    "zinegbinomial": lambda rng, z, p, n: _counts(rng, z, size=5, zero=0.2),
    "ordinal": lambda rng, z, p, n: np.digitize(1.6 * z + rng.logistic(size=len(z)), [-2, 0, 1.5]),
    "categorical": lambda rng, z, p, n: np.argmax([0, 1, 1] * z + rng.gumbel(size=z.shape), axis=1),
}
LINKS = sorted({link for family in FAMILIES.values() for link in family.links})
OPTIONS = (
    "limits",
    "bounds",
    "trials column",
    "trials number",
    "missed visits",
    "visit covariate",
    "hold",
    "parameters",
)


@dataclass
class Marker:
    name: str
    family: str
    link: str
    terms: list
    random_effects: terms.RandomEffects
    offers: set  # what association terms can take from it
    entry: np.ndarray
    effects: np.ndarray
    random: np.ndarray
    latent: np.ndarray
    options: dict = field(default_factory=dict)

    def outcome(self, view, right_side):
        options = dict(self.options)
        for key in {"limits", "bounds"} & set(options):
            options[key] = tuple(None if end is None else view[self.name](end) for end in options[key])
        return jm.Longitudinal, f"{self.name} ~ {right_side}", {"family": self.family, "link": self.link, **options}

    def other_units(self, scale, shift):
        """Those of the response and of its predictor, or None if this change would give another model."""
        units = Units(scale, shift)
        if self.link == "identity":
            return {self.name: units, f"{self.name}_link": units}
        if "bounds" in self.options:
            return {self.name: units}
        if self.link == "log" and not FAMILIES[self.family].discrete and not shift:
            return {self.name: units, f"{self.name}_link": Units(shift=np.log(scale))}
        return None

    def n_densities(self, visits):
        """How many values enter the likelihood by a density, and not by a probability."""
        if FAMILIES[self.family].discrete:
            return 0
        low, high = self.options.get("limits") or self.options.get("bounds") or (None, None)
        values = visits[self.name]
        values = values[values != 0] if self.family.startswith("hurdle") else values
        return int(values.between(-np.inf if low is None else low, np.inf if high is None else high, "neither").sum())


def _offers(family, random_effects, taken):
    """By the refusals in docs/associations.md. `taken` is the text of the marker's own association."""
    if family == "categorical":
        return set()
    offers = {"value"} if family == "ordinal" else {"value", "mean"}
    if not any(word in taken for word in ("mean(", "poly(", "s(", "response")):
        offers.add("curve")
        if not any(word in taken for word in ("slope", "acceleration", "area", "average")):
            offers.add("derivative")
    if terms.YEAR in random_effects.factors:
        offers |= {"slope", "year"}
    if terms.CURVE in random_effects.factors:
        offers |= {"slope", "bend"}
    return offers


def draw_marker(cohort, name, visits, most_effects, earlier):
    """It adds its measurements to the visits. It may take from an earlier marker."""
    rng = cohort.rng
    family = FAMILIES[cohort.pick("family", FAMILIES)]
    link = cohort.pick("link", family.links)
    # A few levels at a visit say too little to learn more than a random intercept.
    if family.has_levels:
        most_effects = 1
    names = [name for name, each in terms.RANDOM_EFFECTS.items() if each.size <= most_effects]
    random_effects = terms.RANDOM_EFFECTS[cohort.pick("random", names + ["slope"] * ("slope" in names))]

    time = terms.OF_TIME[cohort.pick("time", [*terms.OF_TIME, "linear", "linear", "linear"])]
    if terms.CURVE in random_effects.factors:
        time = terms.CURVE
    age = terms.OF_AGE[cohort.pick("age", terms.OF_AGE)]
    covariate = cohort.one_of([age, terms.ARM, terms.GROUP])
    right = [(time, covariate)] if cohort.chance(0.3, "interaction in a marker") else [(time,), (covariate,)]
    options = {}
    if terms.FASTING in random_effects.factors or cohort.chance(0.1, "visit covariate"):
        right.append((terms.FASTING,))
        if cohort.chance(0.4, "hold"):
            options["hold"] = {"fasting": "no"}
    if family.name != "categorical" and cohort.chance(0.15, "offset in a marker"):
        right.append((terms.offset(name, 0.002 if link == "identity" else 1),))
    if family.parameters and cohort.chance(0.2, "parameters"):
        options["parameters"] = {cohort.one_of([each.name for each in family.parameters]): "arm"}
    taken = ""
    if earlier and cohort.chance(0.4, "association in a marker"):
        right.append(terms.draw_association(cohort, earlier, [covariate], time))
        taken = right[-1][0].text

    shapes = {"year": [GRID / 3 - 0.5], "ns(year, 2)": [GRID / 3 - 0.5, np.sin(GRID / 2) - 0.6], "fasting": [0 * GRID]}
    basis = np.array([np.ones_like(GRID), *(row for each in random_effects.factors for row in shapes[each.text])])
    effects = rng.normal(size=(cohort.n, len(basis))) * [0.8, 0.7, 1.0][: len(basis)]
    random = effects @ basis
    latent = random + terms.true_predictor(cohort, right, 0.3)
    offers = _offers(family.name, random_effects, taken)
    marker = Marker(name, family.name, link, right, random_effects, offers, cohort.entry, effects, random, latent)
    marker.options = options | _measure(cohort, marker, visits)
    return marker


def _measure(cohort, marker, visits):
    """Add the marker's column, and return the options that describe it."""
    rng, family, options = cohort.rng, FAMILIES[marker.family], {}
    ids = visits["id"].to_numpy()
    z = standardised(marker.latent)[ids, cell(visits["year"].to_numpy())]
    if terms.FASTING in marker.random_effects.factors:
        z = z + marker.effects[ids, 1] * (visits["fasting"] == "yes").to_numpy()
    if family.name == "categorical":
        z = 1.3 * np.column_stack([z, z, rng.normal(size=cohort.n)[ids]])

    trials = 1
    if family.takes_trials and cohort.chance(0.4, "trials column"):
        trials = visits[f"{marker.name}_trials"] = rng.integers(4, 15, len(z))
        options["trials"] = f"{marker.name}_trials"
    elif family.takes_trials and (family.parameters or marker.random_effects.size > 1):
        trials = options["trials"] = 10
        cohort.features.add("trials number")
    chance = _CHANCES[marker.link](z) if marker.link in _CHANCES else None
    values = RESPONSES[family.name](rng, z, chance, trials).astype(float)

    if family.name == "beta":
        if cohort.chance(0.6, "bounds"):
            options["bounds"] = (10.0, 52.0)
            values = np.round(10 + 42 * values)
    elif family.tail and cohort.chance(0.35, "limits"):
        low, high = np.quantile(values, [0.12, 0.93]).tolist()
        options["limits"] = cohort.one_of([(low, None), (None, high), (low, high)])
        values = np.clip(values, *options["limits"])
    if cohort.chance(0.4, "missed visits"):
        values[rng.random(len(values)) < 0.12] = np.nan
    visits[marker.name] = values
    return options
