"""Terms that a model needs although its formulas do not list them."""

from functools import reduce

from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Call, Constant, Name, Node, column_names, is_call
from jointmodels.spec.terms import Term, distinct_terms


def _multiplicands(node: Node) -> list[Node]:
    match node:
        case Call("(" | "I", (inner,)):
            return _multiplicands(inner)
        case Call("*", (left, right)):
            return _multiplicands(left) + _multiplicands(right)
        case Call("/", (left, right)) if not column_names(right):
            return _multiplicands(left)
    return [node]


def _time_part(factor: Node, time: str) -> list[Node]:
    """The factor if it is a function of time alone, or the part of a product such as I(dose * log(year)) that is."""
    if column_names(factor) == [time]:
        return [factor]
    parts = [part for part in _multiplicands(factor) if column_names(part) == [time]]
    if not parts:
        return []
    product = reduce(lambda left, right: Call("*", (left, right)), parts)
    return [product if isinstance(product, Name) else Call("I", (product,))]


def time_margins(event: Event, time: str) -> list[Term]:
    """The main effect f(time) of each interaction x:f(time).

    A Cox model's baseline absorbs it, but a smooth or parametric one does not. Without it, the interaction would
    depend on where x is centred.
    """
    terms = [*event.right.fixed, *(term for each in event.right.associations for term in each.weights)]
    margins = [tuple(part for factor in term for part in _time_part(factor, time)) for term in terms]
    return distinct_terms([margin for margin in margins if margin])


def _span(area: Association, time: str, origin: float | Name) -> Node:
    """How long the area has been running: the area of a marker that is always 1."""
    is_plain = not (area.lag or area.window or area.half_life or any(area.weights))
    if isinstance(origin, float) and is_plain:
        return Name(time)
    span: Node = Name(time)
    if isinstance(origin, Name):
        span = Call("-", (span, origin))
    if delay := area.lag + (0.0 if isinstance(origin, Name) else origin):
        span = Call("-", (span, Constant(delay)))
    if area.lag:
        span = Call("pmax", (span, Constant(0.0)))
    if area.window is not None:
        span = Call("pmin", (span, Constant(area.window)))
    if area.half_life is not None:
        half_lives = Call("/", (Call("(", (span,)) if is_call(span, "-") else span, Constant(area.half_life)))
        span = Call("-", (Constant(1.0), Call("^", (Constant(0.5), Call("(", (half_lives,))))))
    return Call("I", (span,)) if is_call(span, "-") else span


def _product(term: Term, factor: Node) -> Term:
    """A formula's year:year is only year, so a square is written out."""
    if factor not in term:
        return (*term, factor)
    return tuple(Call("I", (Call("^", (each, Constant(2.0))),)) if each == factor else each for each in term)


def area_margins(outcome: Outcome, time: str, origin: float | None) -> list[Term]:
    """The time over which each area runs. Without it, area(m) would depend on the zero of the marker's scale.

    `origin` is None if each subject's model starts at their own entry.
    """
    start = entry_factors(time, outcome)[0] if origin is None else origin
    areas = [each for each in outcome.right.plain_terms if each.term.has_span]
    return distinct_terms(
        [_product(weight, _span(area, time, start)) for area in areas for weight in ((), *area.weights)]
    )


def entry_factors(time: str, outcome: Outcome) -> tuple[Name, Name]:
    """The names of an outcome's terms in the time of entry and the state at entry, which no column of its own has."""
    taken = {time, *outcome.covariates, *(outcome.response_columns if isinstance(outcome, Longitudinal) else ())}
    name = "entry"
    while name in taken or f"{name}_state" in taken:
        name += "_"
    return Name(name), Name(f"{name}_state")


def _selects_survivors(structure: Structure, marker: Longitudinal) -> bool:
    """Whether the marker bears on a terminal event or a transition, and so on who lives to enter late."""
    return any(
        marker in structure.followed(event) or any(each.source == marker.name for each in event.right.plain_terms)
        for event in structure.events.values()
        if event.kind == "terminal"
    )


def entry_terms(structure: Structure, marker: Longitudinal) -> list[Term]:
    if structure.origin is None and _selects_survivors(structure, marker):
        return [(factor,) for factor in entry_factors(structure.time, marker)]
    return []


def possible_terms(structure: Structure, outcome: Outcome, origin: float | None) -> list[Term]:
    """What may be added to an outcome. Whether a marker needs its terms depends on the data."""
    own = time_margins(outcome, structure.time) if isinstance(outcome, Event) else entry_terms(structure, outcome)
    return distinct_terms(own + area_margins(outcome, structure.time, origin))
