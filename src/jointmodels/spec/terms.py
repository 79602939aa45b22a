"""The right side of a formula as terms, by the rules of R and lme4."""

from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

from jointmodels.errors import ModelError
from jointmodels.spec.associations import Association, expression, has_association, parse_association
from jointmodels.spec.functions import check_expression
from jointmodels.spec.syntax import COMPARISONS, Call, Constant, Node, column_names, is_call, summands

MOST_TERMS = 2_000
MOST_STEPS = 200_000  # factors written out along the way, including those of terms that cancel

Term: TypeAlias = tuple[Node, ...]  # a product of factors; () is the intercept


@dataclass(frozen=True)
class RandomTerms:
    terms: tuple[Term, ...]
    group: str
    correlated: bool


@dataclass(frozen=True)
class RightSide:
    fixed: tuple[Term, ...]
    random: tuple[RandomTerms, ...]
    associations: tuple[Association, ...]
    offsets: tuple[Node, ...]
    latent_offsets: tuple[Association, ...] = ()  # offsets that hold association terms

    @property
    def plain_terms(self) -> list[Association]:
        """Everything that it takes from another outcome, alone or inside an expression."""
        return [plain for each in (*self.associations, *self.latent_offsets) for plain in each.plain_terms]

    @property
    def offset_labels(self) -> list[str]:
        return [*map(str, self.offsets), *(str(each.node) for each in self.latent_offsets)]

    @property
    def is_linear(self) -> bool:
        return all(each.is_linear for each in (*self.associations, *self.latent_offsets))

    @property
    def factors(self) -> list[Node]:
        """Every expression of the data."""
        terms = [*self.fixed, *(term for group in self.random for term in group.terms)]
        terms += [term for association in self.associations for term in association.weights]
        terms += [tuple(each.covariates) for each in (*self.associations, *self.latent_offsets)]
        return list(dict.fromkeys([*(factor for term in terms for factor in term), *self.offsets]))

    @property
    def columns(self) -> list[str]:
        return column_names(*self.factors)

    @property
    def strata(self) -> list[Node]:
        return [factor for factor in self.factors if is_call(factor, "strata")]

    def with_terms(self, added: list[Term]) -> "RightSide":
        return replace(self, fixed=tuple(sorted(distinct_terms([*self.fixed, *added]), key=len)))

    def for_each_level(self, factor: Node) -> "RightSide":
        """With every coefficient and random effect repeated for each level of a factor."""

        def crossed(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            return tuple((factor, *term) for term in terms)

        random = tuple(replace(group, terms=crossed(group.terms)) for group in self.random)
        associations = tuple(
            replace(each, weights=crossed(each.weights), places=tuple(place + 1 for place in each.places))
            for each in self.associations
        )
        return replace(self, fixed=crossed(self.fixed), random=random, associations=associations)


def term_label(term: Term) -> str:
    return ":".join(map(str, term)) or "Intercept"


def distinct_terms(terms: list[Term]) -> list[Term]:
    by_factors: dict[frozenset[Node], Term] = {}
    for term in terms:
        by_factors.setdefault(frozenset(term), term)
    return list(by_factors.values())


def _limit(count: int) -> None:
    if count > MOST_TERMS:
        raise ModelError(f"A formula may expand to at most {MOST_TERMS:,} terms.")


class _Expander:
    """Multiplies out one formula, within the limits."""

    def __init__(self) -> None:
        self.steps = 0

    def counted(self, terms: list[Term]) -> list[Term]:
        self.steps += sum(map(len, terms))
        if self.steps > MOST_STEPS:
            raise ModelError(f"A formula may take at most {MOST_STEPS:,} steps to expand. Write it more simply.")
        return distinct_terms(terms)

    def cross(self, left: list[Term], right: list[Term]) -> list[Term]:
        _limit(len(left) * len(right))
        return self.counted([tuple(dict.fromkeys(a + b)) for a, b in product(left, right)])

    def sum(self, node: Node, outermost: bool) -> list[Term]:
        terms: dict[frozenset[Node], Term] = {frozenset(): ()} if outermost else {}
        for added, item in summands(node):
            if item == Constant(0.0):
                added = not added
                item = Constant(1.0)
            for term in self.counted(self.expand(item)):
                if added:
                    terms.setdefault(frozenset(term), term)
                elif not term and not outermost:
                    raise ModelError(f"In {node}: remove the intercept outside brackets and products, as in y ~ 0 + x.")
                elif terms.pop(frozenset(term), None) is None and term:
                    raise ModelError(f"The formula removes {term_label(term)}, which it lacks.")
            _limit(len(terms))
        return list(terms.values())

    def expand(self, node: Node) -> list[Term]:
        match node:
            case Constant(float(1.0)):
                return [()]
            case Constant():
                raise ModelError(f"{node} is not a term. Put arithmetic inside I(), and names in backticks.")
            case Call("+" | "-", _):
                return self.sum(node, outermost=False)
            case Call("(", (Call("|" | "||", (_, _)),)):
                return [(node,)]
            case Call("(", (inner,)):
                return self.expand(inner)
            case Call(":", (left, right)):
                return self.cross(self.expand(left), self.expand(right))
            case Call("*", (left, right)):
                first = self.expand(left)
                second = self.expand(right)
                return distinct_terms(first + second + self.cross(first, second))
            case Call("/", (left, right)):
                first = self.counted(self.expand(left))
                outer = tuple(dict.fromkeys(factor for term in first for factor in term))
                return first + self.cross([outer], self.expand(right))
            case Call("^", (left, Constant(float(power)))) if power.is_integer() and power >= 1:
                terms = base = self.expand(left)
                if len(base) == 1:
                    raise ModelError(f"In a formula {node} means only {left}. For the power, write I({node}).")
                for _ in range(min(int(power), len(base)) - 1):
                    terms = distinct_terms(terms + self.cross(terms, base))
                return terms
            case Call("|" | "||", _):
                raise ModelError("Random effects go in brackets, as in y ~ time + (1 + time | id).")
            case Call(function, _) if function == "offset" or has_association(node):
                return [(node,)]
        check_expression(node)
        if not column_names(node):
            raise ModelError(f"The term {node} uses no column of the data.")
        return [(node,)]


def _terms_with_intercept(node: Node, expander: _Expander) -> list[Term]:
    # These bind more loosely than +, so that `age > 50 + year` would be one term.
    loose = [node]
    while loose:
        if isinstance(part := loose.pop(), Call) and part.function in (*COMPARISONS, "&", "!"):
            if any(len(summands(side)) > 1 for side in part.arguments):
                raise ModelError("A comparison among other terms goes in brackets, as in y ~ time + (age > 50).")
            loose += part.arguments
    return sorted(expander.sum(node, outermost=True), key=len)


def _random_terms(bar: Call, expander: _Expander) -> RandomTerms:
    effects, group = bar.arguments
    terms = _terms_with_intercept(effects, expander)
    for factor in dict.fromkeys(factor for term in terms for factor in term):
        check_expression(factor)
    if not terms:
        raise ModelError(f"({bar}) has no random effect.")
    return RandomTerms(tuple(terms), str(group), bar.function == "|")


def _is_special(factor: Node) -> bool:
    """Whether it is an offset, or a bracket of random effects."""
    return is_call(factor, "offset", "(")


def _associations(terms: list[Term]) -> tuple[Association, ...]:
    """Terms with the same latent factors share an association. Several such factors make their product."""
    uses: dict[frozenset[Node], list[Term]] = {}
    for term in terms:
        uses.setdefault(frozenset(filter(has_association, term)), []).append(term)
    found = []
    for latent, own in uses.items():
        factors = tuple(factor for factor in own[0] if factor in latent)
        node = factors[0] if len(factors) == 1 else Call(":", factors)
        assert isinstance(node, Call)
        weights = tuple(tuple(factor for factor in term if factor not in latent) for term in own)
        places = tuple(min(map(term.index, latent)) for term in own)
        found.append(replace(parse_association(node), weights=weights, places=places))
    # An expression is measured against the terms before it, so it comes after those that it is made of.
    return tuple(sorted(found, key=lambda each: len(each.operands)))


def right_side(node: Node) -> RightSide:
    fixed = []
    latent = []
    random = []
    offsets = []
    latent_offsets = []
    expander = _Expander()
    for term in _terms_with_intercept(node, expander):
        match term:
            case (Call("(", (Call() as bar,)),):
                random.append(_random_terms(bar, expander))
            case (Call("offset", (Call() as amount,), ()),) if has_association(amount):
                latent_offsets.append(expression(amount))
            case (Call("offset", (amount,), ()),):
                check_expression(amount)
                offsets.append(amount)
            case (call,) if _is_special(call):
                raise ModelError(f"{call} takes one argument.")
            case _ if special := list(filter(_is_special, term)):
                raise ModelError(f"In {term_label(term)}: {special[-1]} cannot be part of this interaction.")
            case _ if any(map(has_association, term)):
                latent.append(term)
            case _:
                fixed.append(term)
    return RightSide(tuple(fixed), tuple(random), _associations(latent), tuple(offsets), tuple(latent_offsets))
