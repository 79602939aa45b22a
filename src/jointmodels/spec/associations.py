"""Association terms: what one outcome takes from another."""

from dataclasses import dataclass, replace

from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.functions import ASSOCIATIONS, constant_value
from jointmodels.spec.syntax import Call, Name, Node, column_names, is_call, plain_name

MOST_DEGREE = 5
_OPTIONS = {"area": ["window"], "average": ["window"], "baseline": ["scale"], "intercept": ["scale"]}
_WITH_COMPONENT = ("ranef", "deviation")


@dataclass(frozen=True)
class Association:
    """Something of another outcome's, and the terms that multiply it."""

    node: Call  # as written
    inner: Call  # the same without poly() or s()
    kind: str  # mean(m) is a "value" on the response scale
    source: str
    component: str | None = None
    lag: float = 0.0
    window: float | None = None
    on_response_scale: bool = False
    degree: int = 1
    is_spline: bool = False
    weights: tuple[tuple[Node, ...], ...] = ()
    places: tuple[int, ...] = ()  # where it stands among each term's factors, for labels

    @property
    def is_curved(self) -> bool:
        return self.on_response_scale or self.degree > 1 or self.is_spline

    @property
    def follows_trajectory(self) -> bool:
        """Whether it needs the source's covariates, and not only its parameters and random effects."""
        return self.kind not in ("ranef", "intercept")

    @property
    def uses_origin(self) -> bool:
        return bool(self.lag) or self.kind in ("area", "average", "baseline")

    @property
    def is_constant(self) -> bool:
        return self.kind in ("ranef", "intercept", "baseline")


def is_association(node: Node) -> bool:
    if isinstance(node, Call) and node.function == "poly" and node.arguments:
        return is_association(node.arguments[0])
    return is_call(node, "s", *ASSOCIATIONS)


def _names(node: Call) -> list[str]:
    names = [each.name if isinstance(each, Name) else constant_value(each) for each in node.arguments]
    for name, argument in zip(names, node.arguments, strict=True):
        if not isinstance(name, str):
            example = (column_names(argument) or ["marker"])[0]
            raise ModelError(f"{node} must name an outcome, as in {node.function}({example}).")
    if not 1 <= len(names) <= 1 + (node.function in _WITH_COMPONENT):
        raise ModelError(f"{node} has the wrong number of arguments.")
    return list(map(plain_name, names))


def _plain(node: Call) -> Association:
    options = {key: constant_value(value) for key, value in node.keywords}
    if len(options) < len(node.keywords):
        raise ModelError(f"In {node}: an argument is given twice.")
    for key, value in options.items():
        require_choice(f"argument of {node.function}():", key, ["lag", *_OPTIONS.get(node.function, [])])
        if key == "scale":
            require_choice(f"scale in {node}:", value, ("link", "response"))
        elif not isinstance(value, float) or not 0 <= value < float("inf") or (key == "window" and value == 0):
            raise ModelError(
                f"In {node}: {key} must be a number {'above zero' if key == 'window' else 'of zero or more'}."
            )
    source, *component = _names(node)
    return Association(
        node,
        node,
        "value" if node.function == "mean" else node.function,
        source,
        component[0] if component else None,
        options.get("lag", 0.0),
        options.get("window"),
        on_response_scale=node.function == "mean" or options.get("scale") == "response",
    )


def parse_association(node: Call) -> Association:
    if node.function in ASSOCIATIONS:
        return _plain(node)
    inner = node.arguments[0] if node.arguments else None
    if not (isinstance(inner, Call) and inner.function in ASSOCIATIONS):
        raise ModelError(f"{node} must wrap one association, as in s(value(marker)). For a covariate, use ns().")
    association = replace(_plain(inner), node=node)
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
