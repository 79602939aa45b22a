"""Association terms as written: what one outcome takes from others."""

from dataclasses import dataclass, replace

from jointmodels.components.associations import ASSOCIATIONS, AssociationTerm
from jointmodels.components.associations.expression import Expression
from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.functions import ELEMENTWISE, bind, check_expression, constant_value
from jointmodels.spec.syntax import COMPARISONS, Call, Name, Node, column_names, is_call, plain_name, walk

MOST_DEGREE = 5
MOST_OPERATIONS = 30  # in one expression of association terms
_ARITHMETIC = ("(", "I", "+", "-", "*", "/", "^", "pmin", "pmax", *ELEMENTWISE)


@dataclass(frozen=True)
class Association:
    """Something of another outcome's, or an expression of such things, and the terms that multiply it."""

    node: Call  # as written
    inner: Call  # the same without poly() or s()
    term: AssociationTerm
    source: str  # for an expression, that of its first operand
    component: str | None = None
    lag: float = 0.0
    window: float | None = None
    half_life: float | None = None
    on_response_scale: bool = False
    degree: int = 1
    is_spline: bool = False
    operands: tuple["Association", ...] = ()  # the plain terms in an expression
    weights: tuple[tuple[Node, ...], ...] = ()
    places: tuple[int, ...] = ()  # where it stands among each term's factors, for labels

    @property
    def plain_terms(self) -> tuple["Association", ...]:
        return self.operands or (self,)

    @property
    def is_curved(self) -> bool:
        """Whether an inverse link, a polynomial or a spline bends it."""
        return self.on_response_scale or self.degree > 1 or self.is_spline

    @property
    def is_linear(self) -> bool:
        """In the random effects, if its sources are."""
        return not self.is_curved and all(each.is_linear for each in self.operands) and _is_linear(self.inner)

    @property
    def uses_origin(self) -> bool:
        return any(each.lag or each.term.uses_origin for each in self.plain_terms)

    @property
    def is_constant(self) -> bool:
        return all(each.term.is_constant for each in self.plain_terms)

    @property
    def covariates(self) -> list[Node]:
        """The parts of an expression that come from the data alone."""
        return [part for part in _parts(self.inner) if not has_association(part) and column_names(part)]

    @property
    def product(self) -> list[str]:
        """The terms that it is the interaction of; or else itself alone."""
        return list(map(str, self.node.arguments if self.node.function == ":" else [self.node]))


def has_association(node: Node) -> bool:
    return any(is_call(part, "s", *ASSOCIATIONS) for part in walk(node))


def is_operation(node: Call) -> bool:
    """Whether it does something to association terms, without being one."""
    return node.function not in ASSOCIATIONS and has_association(node)


def as_expression(association: Association) -> Association:
    """A plain term as an expression with one operand."""
    return replace(association, operands=association.plain_terms)


def _parts(node: Node) -> list[Node]:
    """What an expression is made of: plain terms, and whatever holds none."""
    if not isinstance(node, Call) or not is_operation(node):
        return [node]
    return [part for argument in node.arguments for part in _parts(argument)]


def _is_linear(node: Node) -> bool:
    if not isinstance(node, Call) or not is_operation(node):
        return True
    latent = list(filter(has_association, node.arguments))
    is_scaled = len(latent) == 1 and (node.function == "*" or (node.function == "/" and latent[0] is node.arguments[0]))
    return (is_scaled or node.function in ("(", "I", "+", "-")) and all(map(_is_linear, latent))


def _names(node: Call) -> list[str]:
    names = [each.name if isinstance(each, Name) else constant_value(each) for each in node.arguments]
    for name, argument in zip(names, node.arguments, strict=True):
        if not isinstance(name, str):
            example = (column_names(argument) or ["marker"])[0]
            raise ModelError(f"{node} must name an outcome, as in {node.function}({example}).")
    if not 1 <= len(names) <= 1 + ASSOCIATIONS[node.function].names_effect:
        raise ModelError(f"{node} has the wrong number of arguments.")
    return list(map(plain_name, names))


def _plain(node: Call) -> Association:
    term = ASSOCIATIONS[node.function]
    options = {key: constant_value(value) for key, value in node.keywords}
    if len(options) < len(node.keywords):
        raise ModelError(f"In {node}: an argument is given twice.")
    for key, value in options.items():
        require_choice(f"argument of {node.function}():", key, term.options)
        if key == "scale":
            require_choice(f"scale in {node}:", value, ("link", "response"))
        elif not isinstance(value, float) or not 0 <= value < float("inf") or (key != "lag" and value == 0):
            raise ModelError(
                f"In {node}: {key} must be a number {'of zero or more' if key == 'lag' else 'above zero'}."
            )
    source, *component = _names(node)
    return Association(
        node,
        node,
        term,
        source,
        component=component[0] if component else None,
        lag=options.get("lag", 0.0),
        window=options.get("window"),
        half_life=options.get("half_life"),
        on_response_scale=term.on_response_scale or options.get("scale") == "response",
    )


def _check_operation(whole: Call, node: Call) -> None:
    if node.function in (*COMPARISONS, "%in%", "!", "&", "|"):
        raise ModelError(
            f"In {whole}: a latent term cannot be compared, since the likelihood would jump wherever a trajectory "
            "crosses the line. A bend can take its place, as in pmax(value(m) - 2, 0), or s(value(m))."
        )
    if node.function not in _ARITHMETIC and not (node is whole and node.function == ":"):
        raise ModelError(
            f"In {whole}: {node.function}() cannot be applied to an association term here. Arithmetic, pmin, pmax, "
            f"{', '.join(ELEMENTWISE)} can; and poly() or s() around the whole term gives a curve."
        )
    if node.function.isidentifier():
        bind(node)  # This checks the number of arguments.


def expression(node: Call) -> Association:
    """A plain term, or arithmetic on such terms and on covariates."""
    if node.function in ASSOCIATIONS:
        return _plain(node)
    operations = [part for part in walk(node) if isinstance(part, Call) and part.function not in ASSOCIATIONS]
    if len(operations) > MOST_OPERATIONS:
        raise ModelError(f"An expression of association terms may have at most {MOST_OPERATIONS} operations.")
    for operation in filter(has_association, operations):
        _check_operation(node, operation)
    operands = []
    for part in dict.fromkeys(_parts(node)):
        if isinstance(part, Call) and part.function in ASSOCIATIONS:
            operands.append(_plain(part))
        else:
            check_expression(part)
    return Association(node, node, Expression(), operands[0].source, operands=tuple(operands))


def parse_association(node: Call) -> Association:
    if node.function not in ("poly", "s"):
        return expression(node)
    inner = node.arguments[0] if node.arguments else None
    if not (isinstance(inner, Call) and has_association(inner)):
        raise ModelError(f"{node} must wrap one association, as in s(value(marker)). For a covariate, use ns().")
    association = replace(expression(inner), node=node)
    options = [*(("degree", value) for value in node.arguments[1:]), *node.keywords]
    if node.function == "s":
        if options:
            raise ModelError(f"{node} takes one argument; its smoothness is learnt from the data.")
        return replace(association, is_spline=True)
    options = [(key, value) for key, value in options if (key, constant_value(value)) != ("raw", True)]
    degree = constant_value(options[0][1]) if [key for key, _ in options] == ["degree"] else None
    if not isinstance(degree, float) or degree not in range(2, MOST_DEGREE + 1):
        raise ModelError(f"{node} needs a degree from 2 to {MOST_DEGREE}, as in poly({inner}, 2).")
    return replace(association, degree=int(degree))
