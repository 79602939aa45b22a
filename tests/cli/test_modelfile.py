"""Model files mirror the Python calls, and whatever else they hold is refused."""

import json
from contextlib import suppress
from datetime import date
from math import inf
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jointmodels as jm
from jointmodels import modelfile
from jointmodels.priors import LKJ, PC, Gamma, HalfT, InformativeWishart, Normal, Ridge, StudentT, Wishart

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
PLAIN = {
    "id": "id",
    "time": "year",
    "longitudinal": [{"formula": "bili ~ year + (1 + year | id)"}],
    "event": [{"formula": "Surv(years, dead) ~ age + value(bili)", "name": "death"}],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def read(document):
    if isinstance(document, dict):
        document = "\n".join(f"{toml(key)} = {toml(value)}" for key, value in document.items())
    Path("model.toml").write_bytes(document.encode() if isinstance(document, str) else document)
    return modelfile.read_model(Path("model.toml"))


def contents(model):
    structure = model._structure
    return [vars(outcome) for outcome in structure.outcomes], str(model), structure.origin, model._priors


def test_every_heading_and_kind_of_value():
    model, options = read("""
        id = "id"
        time = "year"
        correlate = [["bili"], ["score", "stage"]]
        errors = "independent"
        origin = -1
        method = "mcmc"
        chains = 2
        check_units = false

        [[longitudinal]]
        formula = "bili ~ year + recall + (1 + year | id)"
        limits = [0.3, inf]
        hold = { recall = 0 }

        [[longitudinal]]
        formula = "score ~ year + (1 | id)"
        family = "beta"
        bounds = [0, 42]

        [[longitudinal]]
        formula = "stage ~ year + (1 | id)"
        family = "ordinal"
        levels = ["low", "middle", "high"]

        [[event]]
        name = "death"
        formula = "Surv(years, dead) ~ age + value(bili)"

        [priors]
        preset = "inla"
        smoothing = "jm.priors.PC(1, probability=0.05)"
        bili.covariance = "Wishart(4, [[1, -0.5], [-0.5, 2]])"

        [priors.death]
        "value(bili)" = "Normal(-1, sd=2.5)"

        [design]
        weights = "w"
        cluster = "psu"
        lonely = "adjust"
    """)
    expected = jm.Model(
        jm.Longitudinal("bili ~ year + recall + (1 + year | id)", limits=(0.3, None), hold={"recall": 0}),
        jm.Longitudinal("score ~ year + (1 | id)", "beta", bounds=(0, 42)),
        jm.Longitudinal("stage ~ year + (1 | id)", "ordinal", levels=["low", "middle", "high"]),
        jm.Event("Surv(years, dead) ~ age + value(bili)", name="death"),
        id="id",
        time="year",
        correlate=[["bili"], ["score", "stage"]],
        errors="independent",
        origin=-1,
        priors={
            "preset": "inla",
            "smoothing": PC(1, 0.05),
            ("bili", "covariance"): Wishart(4, [[1, -0.5], [-0.5, 2]]),
            ("death", "value(bili)"): Normal(-1, 2.5),
        },
    )
    assert contents(model) == contents(expected)
    assert vars(options.pop("design")) == vars(jm.Survey("w", cluster="psu", lonely="adjust"))
    assert options == {"method": "mcmc", "chains": 2, "check_units": False}


def one_of(*values):
    return st.sampled_from(values)


POSITIVE = st.floats(1e-9, 1e9) | st.integers(1, 9)
LAWS = st.one_of(
    st.builds(Normal, st.floats(-1e9, 1e9), POSITIVE),
    st.builds(StudentT, POSITIVE, st.integers(-9, 9), POSITIVE),
    st.builds(HalfT, POSITIVE, POSITIVE),
    st.builds(Gamma, POSITIVE, POSITIVE, one_of("value", "precision")),
    st.builds(PC, POSITIVE, st.floats(0.001, 0.9)),
    st.builds(LKJ, POSITIVE),
    st.builds(Wishart, st.none() | POSITIVE, POSITIVE | st.lists(POSITIVE, min_size=2, max_size=2)),
    st.builds(InformativeWishart, st.none() | POSITIVE),
    st.builds(Ridge, POSITIVE),
)
PRIOR_KEYS = one_of(
    "correlation", "errors", "associations", "smoothing", ("death", "value(bili)"), ("bili", "sd(year)")
)
FAMILIES = one_of(
    {},
    {"family": "gamma", "limits": [-inf, 9]},
    {"family": "student", "limits": [1.5, inf]},
    {"family": "beta", "bounds": [0, 42], "link": "probit"},
    {"family": "betabinomial", "trials": "n"},
    {"family": "binomial", "trials": 7, "link": "cloglog"},
    {"family": "ordinal", "levels": [3, "two", 1.5]},
    {"hold": {"recall": "first"}},
)
HAZARDS = one_of({}, {"baseline": "rw1", "intervals": 4}, {"kind": "recurrent", "clock": "reset"})
ARGUMENTS = st.fixed_dictionaries(
    {},
    optional={
        "correlate": one_of(True, False, "auto", [["bili"]]),
        "errors": one_of("auto", "independent"),
        "origin": st.floats(-9, 9),
    },
)


@settings(SEEDED, max_examples=100)
@given(FAMILIES, HAZARDS, ARGUMENTS, st.dictionaries(PRIOR_KEYS, LAWS))
def test_a_model_file_equals_the_python_call(family, hazard, arguments, priors):
    marker = {"formula": "bili ~ year + recall + (1 + year | id)"} | family
    event = {"formula": "Surv(start, stop, dead) ~ age + value(bili)", "name": "death"} | hazard
    written = {key: str(law) for key, law in priors.items() if isinstance(key, str)}
    written |= {key[0]: {key[1]: str(law)} for key, law in priors.items() if isinstance(key, tuple)}
    model, options = read(PLAIN | {"longitudinal": [marker], "event": [event], "priors": written} | arguments)
    priors = dict(sorted(priors.items(), key=lambda item: isinstance(item[0], tuple)))
    expected = jm.Model(jm.Longitudinal(**marker), jm.Event(**event), id="id", time="year", priors=priors, **arguments)
    assert contents(model) == contents(expected)
    assert options == {}


KEYS = {
    "top": sorted(modelfile._TOP_KEYS | {"event", "longitudinal"}),
    "longitudinal": ["formula", "family", "link", "name", "bounds", "limits", "trials", "levels", "hold", "unknown"],
    "event": ["formula", "baseline", "name", "kind", "clock", "intervals", "self"],
    "priors": ["preset", "correlation", "smoothing", "bili", "death", "*"],
    "design": ["weights", "strata", "cluster", "lonely"],
}
WORDS = one_of("bili", "year", "beta", "ordinal", "rw1", "mcmc", "inla", "Normal()", "Wishart(scale={})", "PC()", "")
VALUES = st.recursive(
    WORDS | st.integers() | st.floats() | st.booleans() | st.text(max_size=5) | st.just(date(2020, 1, 1)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
CHANGES = st.tuples(one_of(*((place, key) for place, keys in KEYS.items() for key in keys)), VALUES)


def document_with(family, hazard, changes):
    tables = {"longitudinal": PLAIN["longitudinal"][0] | family, "event": PLAIN["event"][0] | hazard, "top": {}}
    tables["event"]["formula"] = "Surv(start, stop, dead) ~ value(bili)"
    tables["longitudinal"]["formula"] += " + recall"
    for (place, key), value in changes:
        tables.setdefault(place, {})[key] = value
    top = tables.pop("top")
    return PLAIN | tables | {key: [tables[key]] for key in ("longitudinal", "event")} | top


def assert_accepted(document):
    model, options = read(document)
    assert str(model)
    with pytest.raises(jm.DataError, match="needs a table"):  # the options are checked before the data
        model.fit(**options)


def test_any_toml_gives_a_model_or_a_model_error():
    accepted = []

    @settings(SEEDED, max_examples=400)
    @given(FAMILIES, HAZARDS, st.lists(CHANGES, min_size=1, max_size=2))
    def check(family, hazard, changes):
        assert_accepted(document_with(family, hazard, []))  # so a refusal is due to the changes
        with suppress(jm.ModelError):
            assert_accepted(document_with(family, hazard, changes))
            accepted.append(changes)

    check()
    assert 0 < len(accepted) < 200  # Most of the changes are nonsense, but not all.


@settings(SEEDED, max_examples=100)
@given(st.binary(max_size=20) | st.text("[]{}=.,\"'\n\\ae1", max_size=20))
def test_any_other_bytes_give_a_model_error(content):
    with pytest.raises(jm.ModelError):
        read(content)


@pytest.mark.parametrize(
    ("priors", "cause"),
    [
        ({"smoothing": "__import__('pathlib').Path('ran').touch()"}, "Unknown prior"),
        ({"smoothing": "PC(__import__('pathlib').Path('ran').touch())"}, "must be written as"),
        ({"smoothing": "PC(9**9**9)"}, "must be written as"),
        ({"smoothing": "PC(" + "-" * 9000 + "1)"}, "must be written as"),
        ({"smoothing": "PC(upper=1, upper=2)"}, "each setting once"),
        ({"smoothing": "PC(1" + "0" * 400 + ")"}, "too large"),
        ({"smoothing": 3}, "must be written as"),
        ({"smoothing": "Gama(1, 2)"}, "Did you mean 'Gamma'"),
        ({"smoothing": "Gamma(1, rat=2)"}, "Did you mean 'rate'"),
        ({"smoothing": "Gamma(1)"}, "needs shape, rate"),
        ({"smoothing": "PC(1, 0.1, 3)"}, "takes upper, probability"),
        ({"smoothing": "PC(1, upper=2)"}, "once each"),
        ({"smoothing": "PC(-1)"}, "not a proper prior"),
        ({"covariance": f"Wishart(scale={[1] * 30_000})"}, "at most 100 rows"),
        ({"smothing": "PC(1)"}, "Did you mean 'smoothing'"),
        ({"deth": {"age": "Normal()"}}, "Did you mean 'death'"),
        ({"method": "ml"}, "before the first"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_priors(priors, cause):
    with pytest.raises(jm.ModelError, match=cause):
        read(PLAIN | {"priors": priors})
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("#" * 200_001, "too large"),
        ("a" + ".a" * 90_000 + " = 1", "nested over"),
        ("a = {a" + ' . "\\""' * 20_000 + " = 1}", "nested over"),
        ("a = " + "[" * 90_000 + "]" * 90_000, "nested over"),
        ("origin = 1" + "0" * 400, "64 bits"),
        ("origin = 1" + "0" * 9000, "64 bits"),
        (PLAIN | {"event": PLAIN["event"] * 201}, "at most 200"),
        (PLAIN | {"design": "w"}, r"heading \[design\]"),
        (PLAIN | {"design": {"weight": "w"}}, "Did you mean 'weights'"),
        (PLAIN | {"start": True}, "must name a saved fit"),
        (PLAIN | {"visits": "visits.csv"}, "with --visits"),
        ("id = \u201cid\u201d", "curly"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_documents(document, cause):
    with pytest.raises(jm.ModelError, match=cause):
        read(document)
