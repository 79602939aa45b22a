"""The formula language: what it means, what its columns are, and what it refuses."""

import random

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointmodels as jm
from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.data.expressions import Evaluator
from jointmodels.design.design import make_design
from jointmodels.design.matrices import Columns
from jointmodels.spec.syntax import parse_formula
from jointmodels.spec.terms import term_label

_rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "id": np.repeat(np.arange(40), 3),
        "t": np.tile([0.0, 1.0, 2.0], 40) + _rng.uniform(0, 0.5, 120),
        "y": _rng.normal(size=120),
        "x": _rng.uniform(1, 3, 120),
        "a": np.repeat(["q", "p"] * 20, 3),
        "b": _rng.choice(["u", "v", "w"], 120),
        "k": _rng.choice([2, 10, 30], 120),
        "end": np.repeat(_rng.uniform(3, 5, 40), 3),
        "dead": np.repeat(_rng.random(40) < 0.7, 3),
    }
)


def model(*outcomes, **options):
    return jm.Model(*outcomes, id="id", time="t", **options)


def design(*outcomes, data=DATA, **options):
    structure = model(*outcomes, **options)._structure
    return make_design(structure, assemble_cohort(structure, data, None, DataRules()))


def matrix(right, data=DATA):
    built = design(jm.Longitudinal(f"y ~ {right}"), data=data)
    predictor = built.predictors["y"]
    columns = Columns(predictor.encoder, built.trajectories.observed_points(predictor.outcome))
    return pd.DataFrame(columns.matrix(predictor.fixed), columns=list(map(predictor.encoder.label, predictor.fixed)))


def rows(built, outcome):
    return [row.term for row in built.reported if row.outcome == outcome]


def evaluate(expression, x, frozen):
    x = np.array(x, dtype=float)
    evaluator = Evaluator("y", {"x": x}, np.arange(len(x)), np.arange(len(x)), frozen)
    return evaluator.value(parse_formula(f"y ~ {expression}")[1])


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("a * b", "Intercept a b a:b"),
        ("a:b + b:a + a + a", "Intercept a a:b"),
        ("(a + b):x", "Intercept a:x b:x"),
        ("(a + b + x)^2", "Intercept a b x a:b a:x b:x"),
        ("a * b * x - a:b:x - x:a", "Intercept a b x a:b b:x"),
        ("a / b", "Intercept a a:b"),
        ("a + (b - b + x)", "Intercept a x"),
        ("x - 1", "x"),
        ("-1 + x", "x"),
        ("x + -1", "x"),
        ("0 + x", "x"),
        ("0 + x + 1", "Intercept x"),
        ("x +\n I(x ** 2)", "Intercept x I(x^2)"),
        ("with.dot + `a+b`", "Intercept with.dot a+b"),
    ],
)
def test_term_algebra(right, terms):
    assert list(map(term_label, jm.Longitudinal(f"y ~ {right}").right.fixed)) == terms.split()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-x^2", -9),
        ("2^x^2", 512),
        ("x^-1 * 6", 2),
        ("12 / x / 2", 2),
        ("1 - x - 2 * x", -8),
        (".5e1 + x", 8),
        ("1 * (!x > 3 & x != 2)", 1),
        ("1 * (x == 3 | x < 0 & x > 5)", 1),
        ("2 * x %in% c(-1, 3)", 2),
        ("pmin(x, 2) + pmax(x, 5) + abs(1 - x)", 9),
        ("log2(x + 1) + log10(x + 7) + exp(log1p(x)) + sqrt(x + 1)", 9),
    ],
)
def test_arithmetic_has_the_precedence_of_r(expression, expected):
    assert evaluate(f"I({expression})", [3], {}) == pytest.approx([expected])


@pytest.mark.parametrize(
    "right",
    ["x * a", "a * b * t", "0 + a + b", "a:x", "x + a:x", "a / b", "0 + a:b", "x:t + a:x", "log(x) + I(t**2):b"],
)
def test_columns_match_formulaic(right):
    ours, theirs = matrix(right), formulaic.model_matrix(right, DATA)

    def by_name(table):
        return {frozenset(name.replace("T.", "").replace(" ** ", "^").split(":")): table[name] for name in table}

    assert by_name(ours).keys() == by_name(theirs).keys()
    for name, column in by_name(theirs).items():
        assert_allclose(by_name(ours)[name], column)


@pytest.mark.parametrize(
    ("right", "label", "expected"),
    [
        ("a", "a[q]", DATA.a == "q"),
        ("C(a, ref='q')", "C(a, ref='q')[p]", DATA.a == "p"),
        ("C(k)", "C(k)[10]", DATA.k == 10),
        ("factor(k, 30)", "factor(k, 30)[2]", DATA.k == 2),
        ("dead", "dead[True]", DATA.dead),
        ("t + (x > 2)", "x > 2[True]", DATA.x > 2),
        ("I(dead == 'True')", "I(dead == 'True')[True]", DATA.dead),
        ("I(b %in% ['u', 'w'])", "I(b %in% ['u', 'w'])[True]", DATA.b != "v"),
        ("poly(x, 2, raw=TRUE)", "poly(x, 2, raw=True)[2]", DATA.x**2),
    ],
)
def test_labels(right, label, expected):
    assert_allclose(matrix(right)[label], expected.astype(float))


def test_a_categorical_keeps_its_order_and_loses_unused_levels():
    data = DATA.assign(b=pd.Categorical(DATA.b, ["never", "w", "u", "v"]))
    assert list(matrix("b", data)) == ["Intercept", "b[u]", "b[v]"]


# fmt: off
# R: library(splines); x <- c(0.5, 1, 2, 3.5, 4, 7, 8.5, 10); predict(<the call>, c(-1, 2.5, 12))
FROM_R = {
    "ns(x, 3)": [
        [0.16216134, -0.466213851, 0.304052512],
        [-0.098751395, 0.504005955, -0.328699536],
        [-0.704156479, 0.524449878, 1.179706601]],
    "ns(x, knots=c(2, 5), Boundary.knots=c(1, 9))": [
        [0.345118385, -0.949075559, 0.603957174],
        [-0.093702613, 0.529864106, -0.336645124],
        [-1.021505376, 0.559139785, 1.462365591]],
    "ns(x, df=3, intercept=TRUE)": [
        [-0.879122235, 0.682980441, -0.411956457],
        [0.131119634, 0.469588368, -0.266792393],
        [-0.529972728, 0.410192258, 1.133534828]],
    "ns(x, 1)": [[-0.12659743], [0.168796574], [0.9705803]],
    "bs(x, df=5)": [
        [-5.182205579, 0.855127229, -0.032296651, 0, 0],
        [0.404958678, 0.518486298, 0.076555024, 0, 0],
        [0, -0.028070175, 0.530292398, -2.877222222, 3.375]],
    "bs(x, knots=4, degree=2)": [
        [-1.108485499, 0.067669173, 0], [0.696025779, 0.120300752, 0], [0.070175439, -0.847953216, 1.777777778]],
    "bs(x, df=3, degree=1, intercept=TRUE)": [
        [1.461538462, -0.461538462, 0], [0.384615385, 0.615384615, 0], [0, -0.32, 1.32]],
    "poly(x, 3)": [
        [-0.592228869, 1.157049824, -2.075810105],
        [-0.21959048, -0.187095352, 0.379582132],
        [0.791856578, 1.539125773, 3.316549946]],
}
# fmt: on
X = [0.5, 1, 2, 3.5, 4, 7, 8.5, 10]
# Knots from the data are rounded, so that they are nobody's own value. These calls state the ones that R chose.
ENDS = "Boundary.knots=c(0.5, 10)"
WITH_R_S_KNOTS = {
    "ns(x, 3)": f"ns(x, knots=c(2.5, 6), {ENDS})",
    "ns(x, df=3, intercept=TRUE)": f"ns(x, knots=3.75, intercept=TRUE, {ENDS})",
    "ns(x, 1)": f"ns(x, 1, {ENDS})",
    "bs(x, df=5)": f"bs(x, knots=c(2.5, 6), {ENDS})",
    "bs(x, knots=4, degree=2)": f"bs(x, knots=4, degree=2, {ENDS})",
    "bs(x, df=3, degree=1, intercept=TRUE)": f"bs(x, knots=3.75, degree=1, intercept=TRUE, {ENDS})",
}


@pytest.mark.parametrize("call", FROM_R)
def test_bases_match_r_and_stay_frozen(call):
    written = WITH_R_S_KNOTS.get(call, call)
    evaluate(written, X, frozen := {})
    assert_allclose(evaluate(written, [-1, 2.5, 12], frozen), FROM_R[call], atol=1e-8, rtol=0)


@pytest.mark.parametrize(
    ("call", "expected"),  # R: <the call>[1:2]
    [
        ("scale(x)", [-1.14435808971, -1.00351401713]),
        ("scale(x, center=FALSE)", [0.0828823255118, 0.1657646510235]),
        ("scale(x, 2, 4)", [-0.375, -0.25]),
    ],
)
def test_scale_matches_r(call, expected):
    assert_allclose(evaluate(call, X, {})[:2], expected, rtol=1e-10)


def test_a_quantile_on_the_boundary_moves_inside_as_in_r():
    x = [0, 0, 0, 0, 0, 0, 1, 2, 3, 4]  # R: attr(ns(x, 3), "knots") is 0.125, 1
    assert_allclose(evaluate("ns(x, 3)", x, {}), evaluate("ns(x, knots=[0.125, 1])", x, {}), atol=1e-12)


def test_an_offset_has_the_coefficient_one():
    with_offset = model(jm.Longitudinal("y ~ t + offset(2 * x)")).fit(DATA, method="ml").summary()
    assert_allclose(with_offset["estimate"].iloc[:2], np.polyfit(DATA.t, DATA.y - 2 * DATA.x, 1)[::-1], atol=1e-4)


@pytest.mark.parametrize(
    ("random_part", "sds", "n_correlations"),
    [
        ("(t | id)", "Intercept t", 1),
        ("(1 + t || id)", "Intercept t", 0),
        ("(1 | id) + (0 + t + x | id)", "Intercept t x", 1),
        ("(t - 1 | id)", "t", 0),
        ("(0 + b | id)", "b[u] b[v] b[w]", 3),
    ],
)
def test_random_effects(random_part, sds, n_correlations):
    built = design(jm.Longitudinal(f"y ~ t + {random_part}"))
    assert rows(built, "y")[3:] == [f"sd({name})" for name in sds.split()]
    assert len(rows(built, "correlation")) == n_correlations


@pytest.mark.parametrize(
    ("correlate", "pairs"), [("auto", ["yx"]), (True, ["yx", "yk", "xk"]), (False, []), ([["k", "x"]], ["xk"])]
)
def test_correlate(correlate, pairs):
    formulas = "y ~ (1 | id) + t", "x ~ (1 | id)", "k ~ value(y) + (1 | id)"
    built = design(*map(jm.Longitudinal, formulas), correlate=correlate, errors="independent")
    assert rows(built, "correlation") == [f"{first}:Intercept, {second}:Intercept" for first, second in pairs]


@pytest.mark.parametrize(
    ("right", "labels"),
    [
        ("value(y) * a", ["a[q]", "value(y)", "value(y):a[q]"]),
        ("a:slope(y)", ["a[p]:slope(y)", "a[q]:slope(y)"]),
        ("ranef(y)", ["ranef(y)[Intercept]", "ranef(y)[t]"]),
        ("ranef(y, 't')", ["ranef(y)[t]"]),
        ("value(y) * ns(t, 2)", ["value(y)", "value(y):ns(t, 2)[1]", "value(y):ns(t, 2)[2]"]),
        ("a * t", ["a[q]", "a[q]:t"]),
        ("a + a:log(t)", ["a[q]", "a[q]:log(t)"]),  # the baseline holds log(t) for the reference level
    ],
)
def test_terms_of_a_hazard(right, labels):
    built = design(jm.Longitudinal("y ~ t + (t | id)"), jm.Event(f"Surv(end, dead) ~ {right}"))
    assert rows(built, "event") == labels


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "I(__import__('os').mkdir('ran'))",
        "eval(\"open('ran', 'w')\")",
        "ns(x, df=open('ran', 'w'))",
        "offset(open('ran', 'w'))",
        "(open('ran', 'w') | id)",
        "{open('ran', 'w')}",
        "np.log(x)",
    ],
)
def test_no_code_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for formula in (f"y ~ {code}", f"{code} ~ t"):
        with pytest.raises(jm.ModelError):
            jm.Longitudinal(formula)
    assert not list(tmp_path.iterdir())


MANY = [f"x{i}" for i in range(2500)]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ sqr(x)", "Did you mean 'sqrt'"),
        ("y ~ valeu(x)", "Did you mean 'value'"),
        ("y ~ ns(x, knot=1)", "Did you mean 'knots'"),
        ("y + x", "needs one '~'"),
        ("y ~ x +", "found the end"),
        ("y ~ (x", r"expected '\)'"),
        ("y ~ body mass", "backticks"),
        ("y ~ I(a = 'p')", "wrong number"),
        ("y ~ I(a == \u2018p\u2019)", "must be straight"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ 2 * x", r"inside I\(\)"),
        ("y ~ t + 1 | id", "go in brackets"),
        ("y ~ x > 2 + t + (1 | id)", "goes in brackets"),
        ("y ~ t + (x - 1)", "remove the intercept outside"),
        ("y ~ t - x", "removes x"),
        ("y ~ t + log(y)", "its own right side"),
        ("y ~ x:(1 | id)", "cannot be part of this interaction"),
        ("y ~ value(log(x))", r"as in value\(x\)"),
        ("y ~ log(offset(x))", "only among the terms"),
        ("y ~ I(x %in% [])", "list of constants"),
        ("y ~ I(x %in% [[1]])", "list of constants"),
        ("y ~ poly(x, 1e9)", "from 1 to 50"),
        (None, "needs a formula"),
        ("y ~ " + "x + " * 6000 + "x", "20,000 characters"),
        ("y ~ " + "(" * 5000 + "x" + ")" * 5000, "nested"),
        ("y ~ " + "*".join(MANY[:40]), "2,000 terms"),
        ("y ~ " + "+".join(MANY), "2,000 terms"),
        ("y ~ (" + "+".join(MANY[:40]) + ")^40", "2,000 terms"),
        ("y ~ " + ":".join(MANY), "operators in a row"),
        ("Surv(" + "+".join(MANY) + ", d) ~ x", "operators in a row"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_formulas(formula, cause):
    with pytest.raises(jm.ModelError, match=cause):
        jm.Longitudinal(formula)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: jm.Longitudinal("y ~ t", family="gausian"), "'gaussian'"),
        (lambda: jm.Longitudinal("y ~ t", famly="gamma"), "'family'"),
        (lambda: jm.Longitudinal("y ~ recall", hold={"recal": 0}), "'recall'"),
        (lambda: jm.Event("Surv(end, dead) ~ 1", baseline="weibul"), "'weibull'"),
        (lambda: model(jm.Longitudinal("bili ~ t"), jm.Event("Surv(end, dead) ~ value(billi)")), "'bili'"),
        (lambda: model(jm.Longitudinal("bili ~ (1 | id)"), correlate=[["billi"]]), "'bili'"),
    ],
)
def test_misspellings_suggest_the_nearest_name(make, cause):
    with pytest.raises(jm.ModelError, match=f"Did you mean {cause}"):
        make()


@pytest.mark.parametrize(
    ("outcomes", "cause"),
    [
        (lambda: [jm.Event("Surv(end, dead) ~ t")], "baseline hazard absorbs"),
        (lambda: [jm.Event("Surv(end, dead) ~ a - 1")], "part of its baseline"),
        (lambda: [jm.Event("dead ~ a")], r"must be Surv\(time, event\)"),
        (lambda: [jm.Longitudinal("y ~ value(x)"), jm.Longitudinal("x ~ value(y)")], "cycle"),
        (lambda: [jm.Longitudinal("y ~ t"), jm.Longitudinal("log(y) ~ t")], "named 'y'"),
        (lambda: [jm.Longitudinal("y ~ t", name="correlation")], "reserved"),
        (lambda: [jm.Longitudinal("y ~ C(id) * C(t)")], "over 2,000 columns"),
        (lambda: [jm.Longitudinal("y ~ (C(t) | id)")], "at most 100 random effects"),
    ],
)
def test_bad_models(outcomes, cause):
    with pytest.raises((jm.ModelError, jm.DataError), match=cause):
        design(*outcomes())


def random_expression(rng, depth):
    if not depth or rng.random() < 0.25:
        return rng.choice([*DATA, *"tt012", "1e999", "'p'", "TRUE", "[1, 2]", "value(y)", "slope(y)", "ranef(y)"])
    first, second = random_expression(rng, depth - 1), random_expression(rng, depth - 1)
    function = rng.choice(["log", "exp", "abs", "I", "C", "scale", "poly", "ns", "bs", "pmin", "offset", "-", "!", ""])
    operator = rng.choice(["+", "+", "-", "*", ":", "/", "^", "==", ">", "&", "|", "%in%"])
    forms = [f"{function}({first})", f"{function}({first}, {second})", f"{first} {operator} {second}"]
    return rng.choice([*forms, f"{function}({first})", f"({first} | id)"])


def test_random_formulas_are_built_or_refused():
    rng, n, n_built = random.Random(0), 1000, 0
    data, marker = DATA.assign(z=DATA.y + DATA.x), jm.Longitudinal("y ~ t + (t | id)")
    for _ in range(n):
        text = random_expression(rng, 3)
        kind, formula = rng.choice(
            [
                (jm.Longitudinal, f"z ~ {text}"),
                (jm.Longitudinal, f"{text} ~ 1"),
                (jm.Event, f"Surv(end, dead) ~ {text}"),
                (jm.Event, f"Surv(end, {text}) ~ 1"),
            ]
        )
        try:
            design(marker, kind(formula, name="other"), data=data).parts(0)
            n_built += 1
        except (jm.DataError, jm.ModelError):
            pass
        except Exception as error:
            pytest.fail(f"{formula}: {error!r}")
    assert n_built > n / 20
