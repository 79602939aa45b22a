"""A model's events, with a column of the data in place of each association."""

import re
from collections.abc import Mapping

from jointmodels.errors import ModelError
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Call, Constant, Name, Node, parse_formula, summands

_NEEDS_NO_BACKTICKS = re.compile(r"(?!(TRUE|True|FALSE|False)$)[^\W\d][\w.]*")


def replaced_associations(structure: Structure, event: Event) -> list[Association]:
    """All but shared frailties, which no measurement stands for and which stay as they are."""
    for offset in event.right.latent_offsets:
        raise ModelError(f"{event.name}: offset({offset.node}) has no observed counterpart.")
    associations = [each for each in event.right.associations if each.source in structure.sources]
    for association in associations:
        marker = structure.sources[association.source]
        problem = None
        if marker.measured is not marker:
            problem = f"{marker.name} is never measured"
        elif marker.family.has_levels:
            problem = f"the levels of {marker.name} are not numbers on its predictor's scale. Use them as a covariate"
        elif not association.term.is_observable:
            problem = "a measurement can stand only for value(), mean(), baseline() or intercept()"
        elif association.is_spline:
            problem = f"a covariate takes no penalised spline. Use poly({association.inner}, 2)"
        if problem:
            raise ModelError(f"{event.name}: {association.node} has no observed counterpart: {problem}.")
    return associations


def stand_ins(association: Association) -> list[str]:
    """A column for each power, named as the joint fit names its row."""
    powers = range(1, association.degree + 1)
    return [f"{association.node}[{power}]" for power in powers] if association.degree > 1 else [str(association.node)]


def _quoted(name: str) -> str:
    return name if _NEEDS_NO_BACKTICKS.fullmatch(name) else f"`{name}`"


def _readable(node: Node, replacements: Mapping[Node, str]) -> Node:
    """A tree whose text parses back to it, but for the replacements."""
    match node:
        case _ if node in replacements:
            return Name(replacements[node])
        case Name(name):
            return Name(_quoted(name))
        case Constant(str(text)):
            return Name(f'"{text}"' if "'" in text else f"'{text}'")
        case Call(function, arguments, keywords):
            return Call(
                function,
                tuple(_readable(argument, replacements) for argument in arguments),
                tuple((key, _readable(value, replacements)) for key, value in keywords),
            )
    return node


def uncorrected_event(event: Event, associations: list[Association]) -> Event:
    replacements: dict[Node, str] = {}
    for association in associations:
        columns = " + ".join(map(_quoted, stand_ins(association)))
        replacements[association.node] = f"({columns})" if association.degree > 1 else columns
    left, right = parse_formula(event.formula)
    terms = " ".join(f"{'+' if added else '-'} {_readable(item, replacements)}" for added, item in summands(right))
    arguments = event.arguments
    arguments["formula"] = f"{_readable(left, {})} ~ {terms.removeprefix('+ ')}"
    return Event(**arguments)
