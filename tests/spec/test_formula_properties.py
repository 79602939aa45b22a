"""Properties of the formula parser, on the same generated examples in every run."""

import contextlib

import formulaic
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import jointmodels as jm
from jointmodels.spec.functions import ASSOCIATIONS
from jointmodels.spec.syntax import COMPARISONS, Call, Constant, Name, parse_formula, plain_name, walk


def seeded(examples):
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


# R's ?Syntax, from the loosest to the tightest.
PRECEDENCE = [["|"], ["&"], ["!"], COMPARISONS, ["+", "-"], ["*", "/"], ["%in%"], [":"], ["sign"], ["^"]]
RANK = {symbol: rank for rank, symbols in enumerate(PRECEDENCE) for symbol in symbols}
INFIX = [symbol for symbol in RANK if symbol not in ("!", "sign")]
FUNCTIONS = ["log", "I", "C", "ns", "bs", "poly", "scale", "s", "offset", "strata", "pmin", "Surv", *ASSOCIATIONS]
KEYWORDS = ["df", "knots", "ref", "raw", "degree", "lag", "window", "scale", "entry"]

plain_names = st.sampled_from(["x", "t", "id", "âge", "with.dot", "_a", "e5", "c", "log"])
any_text = st.text(st.characters(exclude_categories=["Cs"]), max_size=6) | st.sampled_from(["**", "&&", "a\\b", "it's"])
any_names = plain_names | any_text.map(plain_name).filter(lambda name: name and "`" not in name)
constants = st.one_of(
    st.sampled_from([0.0, 1.0, 2.0, True, False, 0.1 + 0.2]),
    st.floats(0, allow_infinity=False).map(abs),
    any_text.map(plain_name).filter(lambda text: not ("'" in text and '"' in text)),
)


def rank(node):
    if not isinstance(node, Call) or node.function not in RANK:
        return len(PRECEDENCE)
    return RANK["sign" if len(node.arguments) == 1 and node.function != "!" else node.function]


def at_least(least, node):
    return node if rank(node) >= least else Call("(", (node,))


def infix(symbol, left, right):
    """With only the brackets that precedence needs. Powers group from the right, and the others from the left."""
    is_power = symbol == "^"
    return Call(symbol, (at_least(RANK[symbol] + is_power, left), at_least(RANK[symbol] + (not is_power), right)))


def prefix(symbol, inner):
    return Call(symbol, (at_least(RANK["!" if symbol == "!" else "sign"], inner),))


def trees(names):
    def grown(nodes):
        arguments = st.lists(nodes, max_size=3).map(tuple)
        keywords = st.lists(st.tuples(st.sampled_from(KEYWORDS), nodes), max_size=1).map(tuple)
        return st.one_of(
            st.builds(infix, st.sampled_from(INFIX), nodes, nodes),
            st.builds(infix, st.sampled_from("+*:"), nodes, nodes),
            st.builds(prefix, st.sampled_from("+-!"), nodes),
            st.builds(Call, st.sampled_from([*FUNCTIONS, "c"]), arguments, keywords),
            st.builds(Call, st.sampled_from(["(", *FUNCTIONS]), st.tuples(nodes)),
        )

    return st.recursive(names.map(Name) | plain_names.map(Name) | constants.map(Constant), grown, max_leaves=8)


def built_or_refused(formula):
    for kind in (jm.Longitudinal, jm.Event):
        with contextlib.suppress(jm.ModelError):
            marker = jm.Longitudinal("x ~ t + (t | id)")
            assert repr(jm.Model(marker, kind(formula, name="other"), id="id", time="t"))


TOKENS = [*RANK, *"~()[],='\"`\\\n\0", "||", "**", "&&", "x", "t", "id", "0", "1", "1e999", "TRUE", "(1 | id)", "'a'"]
TOKENS += [f"{name}(" for name in FUNCTIONS] + [f"{name}=" for name in KEYWORDS]


@seeded(300)
@given(st.text() | st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
@example("-" * 19_000 + "x")
@example("x^" * 9_000 + "x")
@example("I(" + "(x+x+x+x+x+" * 25 + "x" + ")" * 26)
@example("f(" + "x + " * 148 + "x)")
@example("(" + "x:" * 145 + "t | id)")
@example("` `")
def test_any_text_gives_a_model_or_a_model_error(text):
    for formula in (text, f"y ~ {text}", f"{text} ~ t", f"Surv(end, dead) ~ {text}"):
        built_or_refused(formula)


@seeded(250)
@given(trees(plain_names))
def test_any_tree_gives_a_model_or_a_model_error(tree):
    for formula in (f"y ~ {tree}", f"y ~ ({tree} | id)", f"{tree} ~ t", f"Surv(end, {tree}) ~ {tree}"):
        built_or_refused(formula)


@seeded(250)
@given(trees(plain_names))
def test_a_printed_tree_parses_to_itself(tree):
    assert repr(parse_formula(f"y ~ {tree}")[1]) == repr(tree)


@seeded(200)
@given(any_names)
@example("**")
@example("TRUE")
@example("~")
def test_any_name_fits_in_backticks(name):
    assert parse_formula(f"`{name}` ~ log(`{name}`)") == (Name(name), Call("log", (Name(name),)))


def test_one_is_not_true():
    with pytest.raises(jm.ModelError, match="not a term"):
        jm.Longitudinal("y ~ x + FALSE")
    assert len(jm.Longitudinal("y ~ scale(x, 1) + scale(x, TRUE)").right.fixed) == 3


def crossed(sides):
    operations = st.builds(infix, st.sampled_from("++*:/"), sides, sides)
    return operations | st.builds(infix, st.just("^"), sides, st.sampled_from([2.0, 3.0]).map(Constant))


algebra = st.recursive(st.sampled_from("abcde").map(Name), crossed, max_leaves=7)


@seeded(300)
@given(algebra, st.none() | algebra, st.sampled_from(["{}", "0 + {}", "{} - 1", "1 + {}"]))
def test_terms_match_formulaic(tree, removed, intercept):
    right = intercept.format(f"({tree})" + (f" - ({removed})" if removed else ""))
    theirs = {frozenset(map(str, term.factors)) - {"1"} for term in formulaic.Formula(right.replace("^", "**"))}
    try:
        ours = jm.Longitudinal(f"y ~ {right}").right.fixed
    except jm.ModelError as error:  # by design: formulaic passes over x^2 and the removal of an absent term
        has_power = any(getattr(node, "function", "") == "^" for node in walk(parse_formula(f"y ~ {right}")[1]))
        assert (has_power and "For the power" in str(error)) or (removed and "which it lacks" in str(error))
        return
    assert {frozenset(map(str, term)) for term in ours} == theirs
    assert [len(term) for term in ours] == sorted(map(len, theirs))
    assert all(len(set(term)) == len(term) for term in ours)
