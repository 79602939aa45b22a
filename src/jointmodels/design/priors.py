"""Which prior each parameter has: the default, a preset's, or the user's."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from math import exp, log
from typing import Any, NamedTuple

import numpy as np

from jointmodels.design.design import Design
from jointmodels.design.error_groups import ErrorGroup, partial_places
from jointmodels.design.parameters import Combination, Link, Reported
from jointmodels.design.prior_presets import (
    COEFFICIENT,
    CORRELATION,
    ERROR_CORRELATION,
    LOG_SHAPE,
    PRESETS,
    SD,
    SMOOTHING,
    Transformed,
    has_no_prior,
    inla_wishart,
    prior_kind,
)
from jointmodels.design.prior_terms import PositivePrior, RealPrior, TermList
from jointmodels.engine.lanes import Floats
from jointmodels.engine.likelihood import evaluate_prior
from jointmodels.engine.prior import PriorTerms, Shape
from jointmodels.errors import ModelError, suggestion
from jointmodels.spec import priors as laws
from jointmodels.spec.named_priors import plain_priors, read_prior
from jointmodels.spec.priors import EVERY, Key, Prior, PriorChoices
from jointmodels.spec.term_names import rekeyed

DEFAULT_MARK = "default: "
_BARRIER = 0.002


class SmoothPrior(NamedTuple):
    """Coordinates that share a normal prior, and the law of its SD."""

    name: Key
    places: list[int]
    law: PositivePrior

    def log_density(self, log_sds: Floats) -> Floats:
        terms = TermList(np.empty((0, 0), dtype=np.int64))
        terms.positive(Link(0, 1.0, 1.0), self.law)
        return evaluate_prior(terms.packed(), log_sds[:, None])[0]


@dataclass(frozen=True)
class Priors:
    terms: PriorTerms  # of θ, but for the smooths
    smooths: list[SmoothPrior]
    with_smoothing: PriorTerms  # the same, with the log smoothing SDs after θ
    descriptions: dict[Key, str]


def barrier(design: Design) -> PriorTerms:
    """What maximum likelihood has for a prior: a trace of log det D and of the log noise, to stop just short of zero.

    It costs the log-likelihood 0.001 for each direction that would have been singular.
    """
    places = design.covariance.places
    terms = TermList(places)
    for place, coordinate in enumerate(design.ledger.coordinates):
        if coordinate.role in ("log sd", "correlation"):
            terms.add(Link(place, 1.0), Shape.LINEAR if coordinate.role == "log sd" else Shape.SECH, _BARRIER)
        elif coordinate.role == "unseen correlation":  # any value fits as well, so it is held near zero
            terms.add(Link(place, 1.0), Shape.SECH, 2 * ERROR_CORRELATION.shape)
    return terms.packed()


def _preset_law(design: Design, preset: str, row: Reported) -> Prior | Transformed | None:
    law = PRESETS[preset].get(prior_kind(design, row))
    return inla_wishart(design) if isinstance(law, laws.Wishart) else law


def _recorded_law(descriptions: dict[Key, str], row: Reported) -> Prior | Transformed | None:
    """The law that a description names. A default names none."""
    text = descriptions[row.outcome, row.term]
    if text.startswith(DEFAULT_MARK):
        return None
    call, bracket, remark = text.rpartition(")")
    law = read_prior(row.term, call + bracket)
    if isinstance(law, laws.Normal) and remark.startswith(" on its "):
        return Transformed(law, remark.removeprefix(" on its "))
    return law


def _wrong_kind(key: Key, prior: Prior | Transformed, fitting: str) -> ModelError:
    return ModelError(f"{prior} cannot be the prior of {key[1] if key[0] == EVERY else key}. Use {fitting}.")


@dataclass
class _Resolver:
    design: Design
    choices: PriorChoices
    preset: Callable[[Reported], Prior | Transformed | None]  # for a row that the user gives no prior
    likelihood_sds: Floats | None
    terms: TermList
    smooths: list[SmoothPrior] = field(default_factory=list)
    descriptions: dict[Key, str] = field(default_factory=dict)
    settled: set[int] = field(default_factory=set)  # coordinates that have a prior
    asked: dict[Key, None] = field(default_factory=dict)

    def chosen(self, *keys: Key) -> Any:
        """The user's prior under the first of these keys that has one."""
        self.asked |= dict.fromkeys(keys)
        return self.choices.first(*keys)

    def settle(self, row: Reported, description: object) -> None:
        if row.place in self.settled and (row.outcome, row.term) in self.choices.overrides:
            raise ModelError(f"{(row.outcome, row.term)} has two priors: its own, and one for its whole group.")
        self.settled.add(row.place)
        self.descriptions[row.outcome, row.term] = str(description)

    def smooth_terms(self) -> None:
        for key, places in self.design.ledger.smooths.items():
            law = self.chosen(key, (key[0], "smoothing"), (EVERY, "smoothing"))
            law = law or PRESETS[self.choices.preset].get("smoothing", SMOOTHING)
            if not isinstance(law, PositivePrior):
                raise _wrong_kind(key, law, "PC, HalfT or Gamma")
            self.smooths.append(SmoothPrior(key, places, law))
            self.descriptions[key] = str(law)
        for name in self.design.predictors:
            rows = [row for row in self.design.reported if row.outcome == name and row.kind == "association"]
            if rows and (ridge := self.chosen((name, "associations"), (EVERY, "associations"))):
                if not isinstance(ridge, laws.Ridge):
                    raise _wrong_kind((name, "associations"), ridge, "Ridge")
                law = laws.Gamma(1.0, 1 / ridge.scale)
                self.smooths.append(SmoothPrior((name, "associations"), [row.place for row in rows], law))
                for row in rows:
                    self.settle(row, ridge)

    def block(self, members: list[int]) -> None:
        covariance = self.design.covariance
        effects = sorted(members, key=lambda member: covariance.order[member])
        users = [covariance.order[member] for member in effects]
        outcomes = list(dict.fromkeys(covariance.names[i][0] for i in users))
        keys = [(name, "covariance") for name in outcomes]
        if len({str(self.choices.overrides[key]) for key in keys if key in self.choices.overrides}) > 1:
            raise ModelError(f"{' and '.join(outcomes)} share one covariance, but are given different priors for it.")
        rows = [row for row in self.design.reported if row.effects and row.effects[0] in users]
        has_own_sd = any((row.outcome, row.term) in self.choices.overrides for row in rows)
        law = self.chosen(*keys, (EVERY, "covariance"))
        n = len(members)
        # The last row is a correlation if the block has any. A lone SD's own law is left to `single`.
        if law is None and (n > 1 or not has_own_sd):
            preset = self.preset(rows[-1])
            if isinstance(preset, laws.LKJ) or (isinstance(preset, laws.Wishart) and not has_own_sd):
                law = preset
        law = law or CORRELATION
        remark = ""
        if isinstance(law, laws.InformativeWishart):
            remark = ", scaled by the maximum-likelihood SDs"
            if self.likelihood_sds is None:  # A saved fit has only the record of the law that they gave.
                law = self.preset(rows[-1])
            else:
                law = laws.Wishart(law.df or n * (n + 1) / 2 + 1, self.likelihood_sds[users].round(10).tolist())
        if isinstance(law, laws.LKJ):
            self.terms.lkj(covariance.places[np.ix_(members, members)], law.shape)
            rows = [row for row in rows if row.kind == "correlation"]
        elif isinstance(law, laws.Wishart):
            df = law.df or n + 1.0
            scale = np.asarray(law.scale, dtype=float)
            if scale.shape not in ((), (n,), (n, n)) or df <= n - 1:
                raise ModelError(
                    f"{law} is not a proper prior for the {n} random effects of {', '.join(outcomes)}: it needs "
                    f"df above {n - 1}, and a scale that is one number, {n} numbers or a {n} by {n} matrix."
                )
            to_kernel = np.linalg.inv(covariance.basis[np.ix_(users, members)])
            matrix = scale if scale.ndim == 2 else np.eye(n) * scale
            self.terms.wishart(members, df, to_kernel @ matrix @ to_kernel.T)
            law = laws.Wishart(df, law.scale)
        else:
            raise _wrong_kind(keys[0], law, "LKJ, Wishart or InformativeWishart")
        for row in rows:
            self.settle(row, f"{law}{remark}")

    def errors(self, group: ErrorGroup) -> None:
        law = self.chosen((EVERY, "errors")) or ERROR_CORRELATION
        if not isinstance(law, laws.LKJ):
            raise _wrong_kind((EVERY, "errors"), law, "LKJ")
        self.terms.lkj(partial_places(group, self.design.ledger), law.shape)
        for row in self.design.reported:
            if row.natural in group.correlations:
                self.settle(row, law)

    def single(self, row: Reported) -> None:
        key = row.outcome, row.term
        # The chance of an extra zero takes no prior from the user.
        law = None if row.kind == "probability" else self.chosen(key)
        if has_no_prior(row):
            if law is not None:
                raise ModelError(
                    f"{key} cannot have a prior: it is a main effect of time that follows from the other "
                    "coefficients, and is not a parameter of its own. Give the prior to its interaction."
                )
            self.descriptions[key] = "none of its own: it follows from the other coefficients"
            return
        if law is None and row.place not in self.settled:
            law = self.preset(row)
        if law is None:
            return
        self.settle(row, law)
        if isinstance(law, Transformed):
            self.terms.real(self._transformed_value(row), row.place, law.law)
            return
        if row.kind in ("coefficient", "association"):
            if not isinstance(law, RealPrior):
                raise _wrong_kind(key, law, "Normal or StudentT, since it can be negative")
            self.terms.real(self.design.ledger.naturals[row.natural], row.place, law)
            return
        is_sd = row.kind == "sd" or row.term == "sigma"
        is_for_sd = isinstance(law, laws.PC) or getattr(law, "on", None) == "precision"
        if not isinstance(law, PositivePrior) or (is_for_sd and not is_sd):
            raise _wrong_kind(key, law, "HalfT, Gamma, Normal or StudentT" + ", or PC" * is_sd)
        self.terms.positive(self._positive_value(row), law)

    def _transformed_value(self, row: Reported) -> Combination:
        """The logit of a probability, which is its coordinate, or the log of a positive parameter."""
        if row.kind == "probability":
            return Combination(links=[Link(row.place, 1.0)])
        value = self._positive_value(row)
        return Combination(log(value.weight), [Link(row.place, value.power)])

    def _positive_value(self, row: Reported) -> Link:
        if row.kind == "sd":
            return Link(row.place, float(np.linalg.norm(self.design.covariance.basis[row.effects[0]])), 1.0)
        return self.design.ledger.naturals[row.natural].links[0]

    def defaults(self) -> None:
        for place, coordinate in enumerate(self.design.ledger.coordinates):
            if place not in self.settled and coordinate.role in ("coefficient", "log shape"):
                law = COEFFICIENT if coordinate.role == "coefficient" else LOG_SHAPE
                self.terms.real(Combination(links=[Link(place, 1.0)]), place, law)
            elif place not in self.settled and coordinate.role == "log sd":
                self.terms.positive(Link(place, 1.0, 1.0), SD)
        for row in self.design.reported:
            if (row.outcome, row.term) not in self.descriptions:
                self.descriptions[row.outcome, row.term] = DEFAULT_MARK + self._implied(row)

    def _implied(self, row: Reported) -> str:
        """The default in the user's units. It is approximate where it mixes several coordinates."""
        if row.kind in ("coefficient", "association"):
            value = self.design.ledger.naturals[row.natural]
            mean = value.offset + sum(link.weight for link in value.links if link.power)
            sd = COEFFICIENT.sd * np.linalg.norm(
                [link.weight for link in value.links if not link.power and link.partner < 0]
            )
            return f"normal({mean if abs(mean) > 1e-9 * sd else 0:.3g}, {sd:.3g})"
        if row.kind == "probability":
            return f"normal({COEFFICIENT.mean:g}, {COEFFICIENT.sd:g}) on its logit"
        if row.kind == "cut":
            spread = self.design.predictors[row.outcome].spread
            gaps = f"half-t({SD.df:g}, {SD.scale * spread:.3g})"
            return f"the middle cut is normal, with SD {COEFFICIENT.sd * spread:.3g}; the gaps are {gaps}"
        if row.kind == "family" and row.outcome in self.design.structure.events:
            return f"lognormal, with median {exp(LOG_SHAPE.mean):g} and log SD {LOG_SHAPE.sd:g}"
        link = self._positive_value(row)
        law = f"half-t({SD.df:g}, {SD.scale * link.weight ** (1 / link.power):.3g})"
        return law if link.power == 1 else f"{law} on 1/sqrt({row.term})"

    def refuse_unused(self) -> None:
        for outcome, term in self.choices.overrides.keys() - self.asked.keys():
            valid = [name for owner, name in self.asked if owner == outcome]
            owner = "This model" if outcome == EVERY else outcome
            raise ModelError(f"{owner} has no parameter {term!r} to give a prior. {suggestion(term, valid)}")


def resolve_priors(design: Design, choices: PriorChoices, likelihood_sds: Floats | None = None) -> Priors:
    """`likelihood_sds` are the random effects' maximum-likelihood SDs, which an InformativeWishart needs."""
    return _resolve(design, choices, partial(_preset_law, design, choices.preset), likelihood_sds)


def restore_priors(design: Design, choices: PriorChoices, descriptions: dict[Key, str]) -> Priors:
    """The priors that a saved fit had. Its record stands in for the preset, which a later release may have changed."""
    return _resolve(design, choices, partial(_recorded_law, descriptions), None)


def _resolve(
    design: Design,
    choices: PriorChoices,
    preset: Callable[[Reported], Prior | Transformed | None],
    likelihood_sds: Floats | None,
) -> Priors:
    choices = replace(choices, overrides=rekeyed(choices.overrides, [(r.outcome, r.term) for r in design.reported]))
    resolver = _Resolver(design, plain_priors(choices), preset, likelihood_sds, TermList(design.covariance.places))
    resolver.smooth_terms()
    block_of = design.covariance.block_of
    for block in sorted(set(block_of)):
        resolver.block([i for i, number in enumerate(block_of) if number == block])
    for group in design.errors:
        resolver.errors(group)
    for row in design.reported:
        if row.kind not in ("correlation", "cut"):
            resolver.single(row)
    resolver.refuse_unused()
    for (outcome, term), prior in choices.overrides.items():
        paired = {
            design.covariance.names[i][0] for row in design.reported if row.kind == "correlation" for i in row.effects
        }
        if isinstance(prior, laws.LKJ) and term != "errors" and not (paired if outcome == EVERY else outcome in paired):
            raise ModelError(f"{prior} is unused: {'this model' if outcome == EVERY else outcome} has no correlation.")
    resolver.defaults()
    terms = resolver.terms.packed()
    for number, smooth in enumerate(resolver.smooths):
        resolver.terms.positive(Link(len(design.start) + number, 1.0, 1.0), smooth.law)
    return Priors(terms, resolver.smooths, resolver.terms.packed(), resolver.descriptions)
