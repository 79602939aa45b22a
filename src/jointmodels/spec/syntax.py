"""Formula text as a tree, with R's operator precedence. Nothing here, or later, calls `eval`."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from jointmodels.errors import ModelError

MOST_CHARACTERS = 20_000
MOST_DEPTH = 60
MOST_CHAIN = 150


@dataclass(frozen=True)
class Name:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Constant:
    value: float | str | bool

    def __eq__(self, other: object) -> bool:
        """Unlike in Python, TRUE is not 1."""
        return isinstance(other, Constant) and str(self) == str(other)

    def __str__(self) -> str:
        if isinstance(self.value, str):
            return f'"{self.value}"' if "'" in self.value else f"'{self.value}'"
        short = f"{self.value:.15g}"
        return short if isinstance(self.value, float) and float(short) == self.value else str(self.value)


@dataclass(frozen=True)
class Call:
    """A function, an operator, brackets ("(") or a list ("c")."""

    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()

    def __post_init__(self) -> None:
        # Expanding terms hashes each factor thousands of times, however long it is.
        vars(self)["_hash"] = hash((self.function, self.arguments, self.keywords))

    def __hash__(self) -> int:
        return int(vars(self)["_hash"])

    def __reduce__(self) -> tuple[type["Call"], tuple[object, ...]]:
        """Without the hash, which differs between processes."""
        return Call, (self.function, self.arguments, self.keywords)

    def __str__(self) -> str:
        parts = [*map(str, self.arguments), *(f"{key}={value}" for key, value in self.keywords)]
        if self.function in _INFIX and len(parts) > 1:
            return (self.function if self.function in "^:" else f" {self.function} ").join(parts)
        if self.function in _PREFIX:
            return self.function + parts[0]
        inside = ", ".join(parts)
        return {"(": f"({inside})", "c": f"[{inside}]"}.get(self.function, f"{self.function}({inside})")


Node: TypeAlias = Name | Constant | Call

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_INFIX = {"~": 1, "|": 2, "||": 2, "&": 3, "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, ":": 9, "^": 11}
_INFIX |= dict.fromkeys(COMPARISONS, 5)
_PREFIX = {"!": 4, "-": 10, "+": 10}
_SYNONYMS = {"**": "^", "&&": "&"}
_TRUTH = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.])
    |(?P<name>[^\W\d][\w.]*)|`(?P<quoted>[^`]+)`|(?P<text>'[^']*'|"[^"]*")
    |(?P<symbol>%in%|\*\*|\|\||&&|[=!<>]=|[-+*/^:~|&!<>=(),\[\]]))""",
    re.VERBOSE,
)


def plain_name(text: object) -> str:
    """A name without stray spaces, and with accents in one encoding."""
    return unicodedata.normalize("NFC", str(text)).strip()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[tuple[str, str]] = []
        self.position = 0
        start = 0
        while start < len(text):
            if not (match := _TOKEN.match(text, start)):
                if (rest := text[start:].strip())[0] in "'\"`\u2018\u2019\u201c\u201d":
                    self.fail(f"the quote at {rest[:20]!r} must be straight, and closed")
                self.fail(f"cannot read {rest[:20]!r}; put an awkward name in backticks")
            kind = str(match.lastgroup)
            self.tokens.append((kind, _SYNONYMS.get(match[kind], match[kind]) if kind == "symbol" else match[kind]))
            start = match.end()

    def fail(self, problem: str) -> NoReturn:
        raise ModelError(f"In the formula {self.text[:200]!r}: {problem}.")

    def peek(self, ahead: int = 0) -> tuple[str, str]:
        at = self.position + ahead
        return self.tokens[at] if at < len(self.tokens) else ("end", "")

    def take(self, symbol: str) -> bool:
        found = self.peek() == ("symbol", symbol)
        self.position += found
        return found

    def unexpected(self, wanted: str) -> NoReturn:
        kind, text = self.peek()
        hint = "; compare with '=='" if text == "=" else ""
        if kind == "name" and self.position and self.peek(-1)[0] == "name":
            hint = "; put a name that has spaces in backticks"
        self.fail(f"expected {wanted} but found {'the end' if kind == 'end' else repr(text)}{hint}")

    def expression(self, binding: int, depth: int) -> Node:
        if depth > MOST_DEPTH:
            self.fail(f"it is nested more than {MOST_DEPTH} deep")
        left = self.operand(depth + 1)
        while (token := self.peek())[0] == "symbol" and _INFIX.get(token[1], 0) > binding:
            self.position += 1
            right = self.expression(_INFIX[token[1]] - (token[1] == "^"), depth + 1)
            left = Call(token[1], (left, right))
        return left

    def operand(self, depth: int) -> Node:
        kind, text = self.peek()
        if kind == "end" or (kind == "symbol" and text not in (*_PREFIX, "(", "[")):
            self.unexpected("a term")
        self.position += 1
        if kind == "number":
            if math.isinf(float(text)):
                self.fail(f"the number {text[:20]} is too large")
            return Constant(float(text))
        if kind == "text":
            return Constant(text[1:-1])
        if kind == "quoted":
            return Name(plain_name(text))
        if kind == "name":
            if self.take("("):
                return self.call(text, ")", depth)
            return Constant(_TRUTH[text]) if text in _TRUTH else Name(text)
        if text in _PREFIX:
            return Call(text, (self.expression(_PREFIX[text], depth),))
        if text == "[":
            return self.call("c", "]", depth)
        inner = self.expression(0, depth)
        if not self.take(")"):
            self.unexpected("')'")
        return Call("(", (inner,))

    def call(self, function: str, closer: str, depth: int) -> Call:
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while not self.take(closer):
            if (arguments or keywords) and not self.take(","):
                self.unexpected(f"',' or {closer!r}")
            if self.peek()[0] == "name" and self.peek(1) == ("symbol", "="):
                key = self.peek()[1]
                self.position += 2
                keywords.append((key, self.expression(0, depth)))
            else:
                arguments.append(self.expression(0, depth))
        return Call(function, tuple(arguments), tuple(keywords))


def parse_formula(text: str) -> tuple[Node, Node]:
    """The two sides of `left ~ right`."""
    if text is None:
        raise ModelError("An outcome needs a formula.")
    if not isinstance(text, str):
        raise ModelError(f"A formula must be text, such as 'y ~ time + (1 | id)', not {text!r}.")
    if len(text) > MOST_CHARACTERS:
        raise ModelError(f"A formula may have at most {MOST_CHARACTERS:,} characters; this has {len(text):,}.")
    parser = _Parser(plain_name(text))
    tree = parser.expression(0, 0)
    if parser.peek()[0] != "end":
        parser.unexpected("an operator")
    if not (isinstance(tree, Call) and tree.function == "~") or parser.tokens.count(("symbol", "~")) != 1:
        parser.fail("it needs one '~', between the outcome and its terms")
    left, right = tree.arguments
    # Only the outermost sum is read by a loop. Whatever else is this long would overflow the stack.
    level = [left, *(item for _, item in summands(right))]
    for _ in range(MOST_CHAIN):
        level = [child for node in level for child in _children(node)]
    if level:
        parser.fail(f"a term has more than {MOST_CHAIN} operators in a row")
    return left, right


def summands(node: Node) -> list[tuple[bool, Node]]:
    """Each item of a sum, and whether it is added."""
    items = []
    while isinstance(node, Call) and node.function in ("+", "-") and len(node.arguments) == 2:
        items.append((node.function == "+", node.arguments[1]))
        node = node.arguments[0]
    return [_without_signs(*item) for item in [(True, node), *reversed(items)]]


def _without_signs(added: bool, node: Node) -> tuple[bool, Node]:
    while isinstance(node, Call) and node.function in ("+", "-") and len(node.arguments) == 1:
        added = added == (node.function == "+")
        node = node.arguments[0]
    return added, node


def _children(node: Node) -> list[Node]:
    return [*node.arguments, *(value for _, value in node.keywords)] if isinstance(node, Call) else []


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(_children(node))


def column_names(*nodes: Node) -> list[str]:
    return list(dict.fromkeys(part.name for node in nodes for part in walk(node) if isinstance(part, Name)))


def _backticked(node: Node) -> Node:
    if isinstance(node, Call):
        return Call(node.function, tuple(map(_backticked, node.arguments)), node.keywords)
    if isinstance(node, Name) and (node.name in _TRUTH or not re.fullmatch(r"[^\W\d][\w.]*", node.name)):
        return Name(f"`{node.name}`")
    return node


def as_typed(node: Node | str) -> str:
    """For advice that will be copied into a formula. Labels of results have no backticks."""
    return str(_backticked(Name(node) if isinstance(node, str) else node))


def is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions
