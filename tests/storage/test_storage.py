"""A loaded fit is the fit that was saved, and any other file is refused."""

import hashlib
import io
import json
import os
import warnings
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.pbc_models import BILI, DEATH, MODELS, TERMS
from support.saved_fits import METHODS, cohort, data_for, fitted, new_tables, predicted, recorded

import jointmodels as jm
from jointmodels import Event, Longitudinal
from jointmodels.data.fitted_labels import FittedLabels
from jointmodels.inference.estimates import COLUMNS
from jointmodels.inference.result import Findings
from jointmodels.priors import LKJ, PC, Gamma, HalfT, InformativeWishart, Normal, Ridge, StudentT, Wishart
from jointmodels.spec.outcomes import Submodel

pytestmark = pytest.mark.filterwarnings("ignore::jointmodels.ConvergenceWarning")
SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
FIXTURES = Path(__file__).parents[1] / "fixtures"
PATH = Path("fit.jm")
CURVED = ("s(value(", "poly(value(", "~ age + mean(bili)")  # the terms here that have a hazard curve


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def example(method="ml"):
    return fitted([BILI, Event(DEATH + "drug + value(bili)", name="death")], method)


def assert_identical(first, second, place="fit"):
    """Down to the last bit of every attribute, so that a field added to a fit cannot be left out of its file."""
    if isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second, check_exact=True, obj=place)
    elif isinstance(first, np.ndarray):
        np.testing.assert_array_equal(first, second, place, strict=True)
    elif isinstance(first, Submodel):  # It points back to its marker, which is compared in its own right.
        assert_identical(*(vars(each) | {"marker": each.marker.name} for each in (first, second)), place)
    elif isinstance(first, FittedLabels):
        assert first.without_rare() == second, place
    elif isinstance(first, dict):
        assert first.keys() == second.keys(), place
        for key in first:
            assert_identical(first[key], second[key], f"{place}.{key}")
    elif isinstance(first, list | tuple):
        assert_identical(dict(enumerate(first)), dict(enumerate(second)), place)
    elif type(first).__module__.startswith("jointmodels") and not isinstance(first, int) and not callable(first):
        assert type(first) is type(second), place
        names = {*vars(first), *vars(second)}
        assert_identical(*({name: getattr(each, name) for name in names} for each in (first, second)), place)
    else:
        assert first == second or (first != first and second != second), place


def state(fit):
    findings = {field.name: getattr(fit._findings, field.name) for field in fields(Findings)}
    return replace(fit._design, trajectories=None), fit._design.predictors, findings, fit._rules


def results(fit, data):
    """All that needs no fitted subject, and that applies to this model. A refusal fails the test."""
    structure = fit._design.structure
    found = {
        "text": (str(fit), fit.method, fit.converged, fit.diagnostics, fit.log_likelihood),
        "summary": fit.summary(0.8, variances=True),
        "draws": fit.draws(5, seed=3),
        "contrast": fit.contrast(*fit.summary().index[:2], joint=True),
    }
    if fit.method != "ml":
        found["priors"] = fit.priors()
    if structure.events:
        found["hazard_ratios"] = fit.hazard_ratios()
        found["baseline_hazard"] = fit.baseline_hazard([1, 30], cumulative=True)
    if any(term in event.formula for term in CURVED for event in structure.events.values()):
        found["hazard_curve"] = fit.hazard_curve(values=[0.5])
    new = {name: table[table.id <= 3] for name, table in data.items()}
    found["random_effects"] = fit.random_effects(**new)
    found["predict"] = predicted(fit, new)
    found["fitted"] = fit.fitted(**new)
    if not any(marker.formula.startswith("scale(") for marker in structure.markers.values()):
        found["simulate"] = fit.simulate(new["visits"] if structure.markers else None, new["subjects"])
    if len(structure.markers) > 1:
        outcome, given, *_ = structure.markers
        at = (structure.markers[given].levels or [1])[0]
        found["association"] = fit.marginal_association(
            outcome, given, at=at, times=[1], subjects=new["subjects"], draws=20
        )
    return found


def assert_round_trip(fit, data):
    fit.save(PATH)
    loaded = jm.load(PATH)
    assert_identical(state(fit), state(loaded))
    with warnings.catch_warnings(action="ignore"):
        assert_identical(results(fit, data), results(loaded, data))
    for each in (fit, loaded):
        each.save("again.jm")
        assert Path("again.jm").read_bytes() == PATH.read_bytes()


CASES = {name: outcomes for name, outcomes in MODELS.items() if name not in TERMS} | {
    "every basis": [
        Longitudinal("scale(albumin) ~ poly(year, 2) + I(bs(age, df=4)) + C(old, ref=TRUE) + (1 + year || id)"),
        Event(
            "Surv(years, status == 'dead') ~ log(scale(age) + 9):I(sex == 'female') + drug:year + slope(albumin)", "rw1"
        ),
    ],
    "labels": [
        Longitudinal("liver ~ year + (1 | id)", "binomial"),
        Longitudinal("grade ~ year + ranef(liver)", "ordinal", levels=["early", "später", "=late", "none"]),
    ],
    "held": [
        Longitudinal("bili ~ recall + year + (1 | id)", "lognormal", hold={"recall": np.int64(1)}, limits=(0.5, None)),
        Event(DEATH + "mean(bili)", "exponential", name="<script>"),
    ],
    "correlated errors": [
        Longitudinal("bili ~ year + (1 | id)", "lognormal"),
        Longitudinal("ast ~ year + (1 | id)", "gamma"),
        Longitudinal("albumin ~ year"),
    ],
    "no random effect": [Event(DEATH + "strata(drug)", "weibull")],
}


@pytest.mark.parametrize("name", CASES)
def test_each_structure_comes_back(name):
    fit = fitted(CASES[name], n=100 if name == "competing" else 60)
    assert_round_trip(fit, data_for(CASES[name]))


@pytest.mark.parametrize("term", TERMS)
def test_each_association_comes_back(term):
    assert_round_trip(fitted(MODELS[term]), data_for(MODELS[term]))


PRIORS = [
    "inla",
    {("event", "age"): Normal(0, np.float64(0.1)), ("bili", "sigma"): HalfT(4, 1), "correlation": LKJ(1)},
    {"covariance": Wishart(4, np.array([[1, 0.1], [0.1, 0.2]])), "associations": Ridge(), "smoothing": PC(1)},
    {"covariance": InformativeWishart(), ("bili", "year"): StudentT(), ("bili", "sigma"): Gamma(1, 2, "precision")},
]


@pytest.mark.parametrize("priors", PRIORS, ids=range(len(PRIORS)))
def test_each_prior_comes_back(priors):
    outcomes = [BILI, Event(DEATH + "value(bili)")]
    assert_round_trip(fitted(outcomes, "laplace", priors=priors), data_for(outcomes))


RESPONSES = [
    ("log(bili)", "gaussian"),
    ("bili", "lognormal"),
    ("albumin", "student"),
    ("ast", "gamma"),
    ("spiders", "binomial"),
    ("n", "poisson"),
    ("count", "negbinomial"),
]


@settings(SEEDED, max_examples=12)
@given(
    response=st.sampled_from(RESPONSES),
    trend=st.sampled_from(["year", "ns(year, 2)", "year * drug", "year + scale(age)"]),
    term=st.sampled_from(["value(m)", "mean(m)", "ranef(m)", "average(m)", "value(m, lag=1) * sex", "deviation(m)"]),
    baseline=st.sampled_from(["spline", "rw1", "rw2", "weibull", "exponential"]),
    covariate=st.sampled_from(["age", "strata(drug)", "poly(age, 2)", "old"]),
    method=st.sampled_from(list(METHODS)),
)
def test_any_model_comes_back(response, trend, term, baseline, covariate, method):
    outcomes = [
        Longitudinal(f"{response[0]} ~ {trend} + (1 | id)", response[1], name="m"),
        Longitudinal("score ~ year + (1 | id)"),
        Event(f"Surv(years, status == 'dead') ~ {covariate} + {term}", baseline),
    ]
    assert_round_trip(fitted(outcomes, method), data_for(outcomes))


@pytest.mark.parametrize("method", ["ml", "laplace"])
def test_a_survey_fit_comes_back(method):
    outcomes = [
        Longitudinal("log(bili) ~ year + (1 | id)"),
        Longitudinal("albumin ~ year"),
        Event(DEATH + "value(bili)"),
    ]
    priors = {"errors": LKJ(1)} if method == "laplace" else None
    assert_round_trip(fitted(outcomes, method, design=jm.Survey("w", cluster="psu"), priors=priors), data_for(outcomes))


def test_a_loaded_fit_is_a_start():
    example().save(PATH)
    model = jm.Model(BILI, Event(DEATH + "value(bili)", name="death"), id="id", time="year")
    fits = [model.fit(**data_for([]), method="ml", start=start) for start in (example(), jm.load(PATH))]
    assert_identical(fits[0].summary(), fits[1].summary())


def test_a_sampled_fit_keeps_its_chains():
    example("mcmc").save(PATH)
    assert jm.load(PATH).to_datatree().identical(example("mcmc").to_datatree())


def test_a_naive_fit_comes_back():
    model, data = jm.Model(BILI, Event(DEATH + "value(bili)"), id="id", time="year"), data_for([])
    fit = jm.naive(model, **data, method="ml")
    # To a naive fit, the observed value is a covariate.
    assert_round_trip(fit, data | {"subjects": data["subjects"].assign(**{"value(bili)": 0.5})})


def test_a_fit_that_did_not_converge_comes_back():
    outcomes = [Event(DEATH + "died", "weibull")]
    data = {"visits": cohort()[0], "subjects": cohort()[1].assign(died=lambda table: table.status == "dead")}
    fit = jm.Model(*outcomes, id="id", time="year").fit(None, data["subjects"], "ml")
    assert not fit.converged
    assert_round_trip(fit, data)


def test_the_same_fit_gives_the_same_bytes():
    example().save(PATH)
    example.__wrapped__().save("again.jm")
    assert Path("again.jm").read_bytes() == PATH.read_bytes()


def test_nothing_of_a_subject_is_saved():
    model, sizes = jm.Model(BILI, Event(DEATH + "value(bili)", "weibull"), id="id", time="year"), []
    for n in (40, 312):
        visits, subjects = (table.assign(id="patient" + table.id.astype(str)) for table in cohort(n)[:2])
        subjects = subjects[subjects.status != "transplant"]  # a label that only the larger cohort would save
        visits = visits[visits.id.isin(subjects.id)].copy()
        visits["bili"] *= np.random.default_rng(0).uniform(1, 1.01, len(visits))  # so that no value is a round one
        model.fit(visits, subjects, "ml").save(PATH)
        content, (document, numbers) = PATH.read_bytes(), unpacked()
        assert b"patient" not in content
        values = [*numbers, *(value for _, _, value in leaves(document) if isinstance(value, float))]
        assert not np.isin([*subjects.age, *visits.bili, *np.log(visits.bili)], values).any()
        sizes.append((len(numbers), len(list(leaves(document)))))
    assert sizes[0] == sizes[1]


def test_a_factor_of_ids_is_not_saved():
    with pytest.raises(jm.ModelError, match="belong to one or two subjects"):
        fitted([Longitudinal("albumin ~ C(id)")], n=9).save(PATH)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.criteria(),
        lambda fit: jm.compare({"a": example("laplace"), "b": fit}),
        lambda fit: fit.to_datatree(log_likelihood=True),
        lambda fit: fit.simulate(),
        lambda fit: fit.random_effects(),
        lambda fit: fit.fitted(),
    ],
)
def test_what_needs_the_subjects_says_so(call):
    example("laplace").save(PATH)
    with pytest.raises((jm.ModelError, jm.DataError), match=r"(saved|loaded) fit"):
        call(jm.load(PATH))


def unpacked(path=PATH):
    """By the description in docs/saving.md."""
    _, header, text, rest = path.read_bytes().split(b"\n", 3)
    return json.loads(text), np.frombuffer(rest[: json.loads(header)["numbers"]], "<f8").copy()


def repack(document, numbers, /, **header):
    text = (document if isinstance(document, str) else json.dumps(document)).encode() + b"\n"
    header = {"format": 1, "package": "0.1.0", "text": len(text), "numbers": numbers.nbytes} | header
    content = b"\x89jointmodels fit\x00\n" + json.dumps(header).encode() + b"\n" + text + numbers.tobytes()
    PATH.write_bytes(content + hashlib.sha256(content).digest())


def leaves(holder):
    """Every value at any depth, with what holds it and its key there."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key, value
        if isinstance(value, dict | list):
            yield from leaves(value)


def assert_refused(cause):
    with pytest.raises(jm.DataError, match=cause):
        jm.load(PATH)


def test_a_truncated_or_altered_file_is_refused():
    example().save(PATH)
    content = PATH.read_bytes()
    for at in [*range(1, 100), *range(100, len(content), 97), len(content) - 1]:
        PATH.write_bytes(content[:at])
        assert_refused("truncated")
        PATH.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        assert_refused("checksum" if at >= 100 else "fit.jm")
    PATH.write_bytes(content + b"\n")
    assert_refused("altered")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"id,year\n1,0\n", "not a fit"), (b"\x80\x04\x95", "not a fit")]
)
def test_another_file_is_refused(content, cause):
    assert_refused("Cannot read fit.jm")
    PATH.write_bytes(content)
    assert_refused(cause)


@pytest.mark.parametrize(
    ("text", "header", "cause"),
    [
        ("{}", {"format": 3, "package": "7.1"}, r"version 3, from jointmodels 7\.1.*up to format version 2"),
        ("{}", {"text": 2**24 + 1}, "too large"),
        ("{}", {"numbers": 2**40}, "too large"),
        ("[" * 100_000, {}, "cannot be read"),
        ("[]", {}, "must be an object"),
    ],
    ids=["later", "text", "numbers", "deep", "list"],
)
def test_the_header_is_checked_first(text, header, cause):
    repack(text, np.empty(0), **header)
    assert_refused(cause)


def test_a_formula_in_a_file_cannot_run_code():
    example().save(PATH)
    document, numbers = unpacked()
    document["model"]["outcomes"][0]["formula"] = "open('ran', 'w') ~ year"
    repack(document, numbers)
    assert_refused("cannot call 'open'")
    assert not Path("ran").exists()


@pytest.mark.parametrize(("column", "value"), [(0, 1e6), (0, -1), (1, 1e6), (1, 0.5), (2, -2), (2, 1e6), (3, 9)])
def test_the_map_from_theta_stays_within_its_arrays(column, value):
    example().save(PATH)
    document, numbers = unpacked()
    numbers[document["parameters"]["terms"]["start"] + column] = value
    repack(document, numbers)
    assert_refused("parameters.terms must name")


def test_a_failed_write_leaves_the_earlier_file(monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    example().save(PATH)
    content = PATH.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*fit\.jm"):
        example("laplace").save(PATH)
    assert PATH.read_bytes() == content
    assert os.listdir() == ["fit.jm"]


def test_saving_again_keeps_permissions_and_links():
    PATH.touch(0o600)
    Path("link.jm").symlink_to(PATH)
    example().save("link.jm")
    assert PATH.stat().st_mode & 0o777 == 0o600
    assert jm.load(PATH).method == "ml"


SAVED = [f"version1/{name}" for name in ("sampled", "survey", "laplace", "multi-state", "recurrent", "naive")]
SAVED += [f"version2/{name}" for name in ("formulas", "late entry")]


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_gives_what_it_gave(name):
    folder = FIXTURES / name
    found = recorded(jm.load(folder / "fit.jm"), new_tables(folder))
    for path in folder.glob("expected_*.csv"):
        what, expected = path.stem.removeprefix("expected_"), pd.read_csv(path)
        table = pd.read_csv(io.StringIO(found[what].to_csv(index=False)))[expected.columns]
        if what == "hazard_ratios" and name.startswith(
            "version1"
        ):  # these files hold a ratio's posterior mean, not its coefficient's exponential
            coefficients = pd.read_csv(folder / "expected_summary.csv")[["outcome", "term", "estimate"]]
            expected["estimate"] = np.exp(expected[["outcome", "term"]].merge(coefficients, "left")["estimate"])
        if what in ("summary", "hazard_ratios", "baselines"):
            pd.testing.assert_frame_equal(table, expected, rtol=1e-6, atol=0)
        else:  # these are Monte Carlo integrals, which a later release may take another way
            pd.testing.assert_frame_equal(*(each.drop(columns=COLUMNS) for each in (table, expected)))
            assert ((table.estimate - expected.estimate).abs() <= 0.1 * expected.sd + 1e-9).all(), what
    assert len(found) == len(list(folder.glob("expected_*.csv")))


def places(holder, path=""):
    """One entry of each kind, such as predictors.fixed.parameter."""
    found = {}
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        found[here := f"{path}.{key if isinstance(key, str) else '*'}"] = holder, key
        found |= places(value, here) if isinstance(value, dict | list) else {}
    return found


def test_every_index_and_shape_is_checked():
    document, numbers = unpacked(FIXTURES / "version1/sampled/fit.jm")
    indices = {
        path: (holder, key)
        for path, (holder, key) in places(document).items()
        if type(holder[key]) is int and not path.startswith((".model", ".priors", ".data", ".result.diagnostics"))
    }
    assert len(indices) > 40
    for holder, key in indices.values():
        for wrong in (-2, 10**6):
            repack(changed(document, holder, key, wrong), numbers)
            assert_refused("is not valid")


def changed(document, holder, key, value):
    kept, holder[key] = holder[key], value
    text, holder[key] = json.dumps(document), kept
    return text


@settings(SEEDED, max_examples=150)
@given(st.sampled_from(["sampled", "survey", "recurrent"]), st.data())
def test_wrong_contents_give_a_fit_or_an_error(name, data):
    document, numbers = unpacked(FIXTURES / "version1" / name / "fit.jm")
    holder, key = (entries := places(document))[data.draw(st.sampled_from(sorted(entries)))]
    shorter = [holder[key][1:]] if isinstance(holder[key], list) else []
    wrong = data.draw(st.sampled_from([*shorter, 0, None, "x", [], {}, True, 10**400, "nan"]))
    repack(changed(document, holder, key, wrong), numbers)
    with suppress(jm.DataError), warnings.catch_warnings(action="ignore"):
        assert str(jm.load(PATH))
