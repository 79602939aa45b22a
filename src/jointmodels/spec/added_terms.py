"""Terms that a model needs although its formulas do not list them."""

from functools import reduce

from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Call, Name, Node, column_names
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


def entry_factors(time: str, marker: Longitudinal) -> tuple[Name, Name]:
    """The names of a marker's terms in the time of entry and in the state at entry, which no column of its own has."""
    taken = {time, *marker.right.columns, *marker.response_columns}
    name = "entry"
    while name in taken or f"{name}_state" in taken:
        name += "_"
    return Name(name), Name(f"{name}_state")


def _selects_survivors(structure: Structure, marker: Longitudinal) -> bool:
    """Whether the marker bears on a terminal event or a transition, and so on who lives to enter late."""
    return any(
        marker in structure.followed(event) or any(each.source == marker.name for each in event.right.associations)
        for event in structure.events.values()
        if event.kind == "terminal"
    )


def possible_terms(structure: Structure, outcome: Outcome) -> list[Term]:
    """What may be added to an outcome. Whether a marker needs its terms depends on the data."""
    if isinstance(outcome, Event):
        return time_margins(outcome, structure.time)
    if structure.origin is None and _selects_survivors(structure, outcome):
        return [(factor,) for factor in entry_factors(structure.time, outcome)]
    return []
