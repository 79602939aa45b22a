"""Which prior each parameter has: the default, a preset's, or the user's."""

from dataclasses import dataclass, field
from math import exp
from typing import Any, NamedTuple

import numpy as np

from jointmodels.design.design import Design
from jointmodels.design.error_groups import ErrorGroup, partial_places
from jointmodels.design.parameters import Combination, Link, Reported
from jointmodels.design.prior_terms import PositivePrior, RealPrior, TermList
from jointmodels.engine.lanes import Floats
from jointmodels.engine.likelihood import evaluate_prior
from jointmodels.engine.prior import PriorTerms, Shape
from jointmodels.errors import ModelError, suggestion
from jointmodels.spec import priors as laws
from jointmodels.spec.priors import EVERY, Key, Prior, PriorChoices

# All on the internal scale, where an outcome and each of its columns have a spread of 1.
COEFFICIENT = laws.Normal(0.0, 2.5)
SD = laws.HalfT(3.0, 2.5)
CORRELATION = laws.LKJ(2.0)
LOG_SHAPE = laws.Normal(0.0, 1.0)
SMOOTHING = laws.Gamma(1.0, 2.0)
_BARRIER = 0.002
_INLA_FAMILY = {
    "gaussian": laws.Gamma(1.0, 5e-5, on="precision"),
    "lognormal": laws.Gamma(1.0, 5e-5, on="precision"),
    "gamma": laws.Gamma(1.0, 0.01),
    "beta": laws.Gamma(1.0, 0.1),
}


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
            terms.add(Link(place, 1.0), Shape.SECH, 2 * CORRELATION.shape)
    return terms.packed()


def _inla(design: Design, row: Reported) -> Prior | None:
    if row.kind == "family":
        marker = design.structure.markers.get(row.outcome)
        return _INLA_FAMILY.get(marker.family.name) if marker else None
    if row.kind in ("coefficient", "association"):
        return laws.Normal(0.0, 1.0 if row.kind == "association" and "ranef(" in row.term else 10.0)
    return None


def _wrong_kind(key: Key, prior: Prior, fitting: str) -> ModelError:
    return ModelError(f"{prior} cannot be the prior of {key[1] if key[0] == EVERY else key}. Use {fitting}.")


@dataclass
class _Resolver:
    design: Design
    choices: PriorChoices
    likelihood_sds: Floats | None
    terms: TermList
    smooths: list[SmoothPrior] = field(default_factory=list)
    descriptions: dict[Key, str] = field(default_factory=dict)
    settled: set[int] = field(default_factory=set)  # coordinates that have a prior
    asked: dict[Key, None] = field(default_factory=dict)

    def chosen(self, *keys: Key) -> Any:
        """The user's prior under the first of these keys that has one."""
        self.asked |= dict.fromkeys(keys)
        return next((self.choices.overrides[key] for key in keys if key in self.choices.overrides), None)

    def settle(self, row: Reported, description: object) -> None:
        if row.place in self.settled and (row.outcome, row.term) in self.choices.overrides:
            raise ModelError(f"{(row.outcome, row.term)} has two priors: its own, and one for its whole group.")
        self.settled.add(row.place)
        self.descriptions[row.outcome, row.term] = str(description)

    def smooth_terms(self) -> None:
        for key, places in self.design.ledger.smooths.items():
            law = self.chosen(key, (key[0], "smoothing"), (EVERY, "smoothing"))
            law = law or (laws.PC(0.5, 0.01) if self.choices.preset == "inla" else SMOOTHING)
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
        law = law or (laws.Wishart() if self.choices.preset == "inla" and not has_own_sd else CORRELATION)
        n = len(members)
        if isinstance(law, laws.InformativeWishart):
            assert self.likelihood_sds is not None
            law = laws.Wishart(law.df or n * (n + 1) / 2 + 1, self.likelihood_sds[users].round(10).tolist())
        if isinstance(law, laws.LKJ):
            self.terms.lkj(covariance.places[np.ix_(members, members)], law.shape)
            rows = [row for row in rows if row.kind == "correlation"]
        elif isinstance(law, laws.Wishart):
            df, scale = law.df or n + 1.0, np.asarray(law.scale, dtype=float)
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
            self.settle(row, law)

    def errors(self, group: ErrorGroup) -> None:
        law = self.chosen((EVERY, "errors")) or CORRELATION
        if not isinstance(law, laws.LKJ):
            raise _wrong_kind((EVERY, "errors"), law, "LKJ")
        self.terms.lkj(partial_places(group, self.design.ledger), law.shape)
        for row in self.design.reported:
            if row.natural in group.correlations:
                self.settle(row, law)

    def single(self, row: Reported) -> None:
        key = row.outcome, row.term
        law = self.chosen(key)
        if law is None and self.choices.preset == "inla" and row.place not in self.settled:
            law = _inla(self.design, row)
        if law is None:
            return
        self.settle(row, law)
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
                self.descriptions[row.outcome, row.term] = f"default: {self._implied(row)}"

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
    resolver = _Resolver(design, choices, likelihood_sds, TermList(design.covariance.places))
    resolver.smooth_terms()
    block_of = design.covariance.block_of
    for block in sorted(set(block_of)):
        resolver.block([i for i, number in enumerate(block_of) if number == block])
    for group in design.errors:
        resolver.errors(group)
    for row in design.reported:
        if row.kind not in ("correlation", "cut", "probability"):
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
