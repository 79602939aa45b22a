"""Tables as users bring them: the same result as clean data, used in full, or refused with the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jointmodels as jm

ALL_VISITS, ALL_SUBJECTS = jm.datasets.pbc()
VISITS, SUBJECTS = ALL_VISITS[ALL_VISITS.id <= 120], ALL_SUBJECTS[ALL_SUBJECTS.id <= 120]
BILI = "log(bili) ~ year + (1 | id)"
DEATH = "Surv(years, status == 'dead') ~ drug + age + value(bili)"


def death(formula=DEATH, name="death", baseline="exponential", **options):
    return jm.Event(formula, name=name, baseline=baseline, **options)


def model(*outcomes, **options):
    outcomes = [(death if o.startswith("Surv") else jm.Longitudinal)(o) if isinstance(o, str) else o for o in outcomes]
    return jm.Model(*(outcomes or [jm.Longitudinal(BILI), death()]), **{"id": "id", "time": "year"} | options)


def fit(*outcomes, visits=VISITS, subjects=SUBJECTS, **options):
    return model(*outcomes).fit(visits, subjects, method="ml", **options)


def changed(table, column, value, rows=0):
    """A copy with some cells replaced, by position."""
    table = table.astype({column: object})
    table.iloc[rows, table.columns.get_loc(column)] = value
    return table.infer_objects()


def assert_same(first, second):
    """Equal far within the noise: only the order of sums may differ."""
    first, second = first.summary(), second.summary()
    assert first.shape == second.shape
    assert_allclose((first["estimate"].to_numpy() - second["estimate"]) / second["sd"], 0, atol=1e-3)
    assert_allclose(first["sd"], second["sd"], rtol=1e-3)


@pytest.fixture(scope="module")
def clean():
    return fit()


# The same result as clean data


@pytest.mark.parametrize(
    ("in_visits", "in_subjects"),
    [
        (lambda id: "P" + id.astype(str),) * 2,
        (lambda id: ("P" + id.astype(str)).astype("category"),) * 2,
        (lambda id: 10**17 - 3 * id,) * 2,
        (lambda id: id / 4,) * 2,
        (lambda id: id.astype(float), lambda id: id),
        (lambda id: id.astype(str) + " ", lambda id: id),
        (lambda id: id.astype("category"), lambda id: id.astype("UInt8")),
    ],
)
def test_ids_of_any_type_are_matched_and_returned(clean, in_visits, in_subjects):
    ids = in_subjects(SUBJECTS.id)
    result = fit(visits=VISITS.assign(id=in_visits(VISITS.id)), subjects=SUBJECTS.assign(id=ids))
    assert_same(result, clean)
    effects = result.random_effects().reset_index().set_index("id")["estimate"]
    assert_allclose(effects.loc[list(ids)], clean.random_effects()["estimate"], atol=1e-3)


def test_rows_in_any_order(clean):
    assert_same(
        fit(visits=VISITS.sample(frac=1, random_state=0), subjects=SUBJECTS.sample(frac=1, random_state=1)), clean
    )


def test_single_precision_stands_for_its_decimals():
    subjects = SUBJECTS.assign(dose=np.resize([0.1, 0.3], len(SUBJECTS)))
    outcome = "Surv(years, status == 'dead') ~ age + (dose == 0.1)"
    single = subjects.astype({"dose": np.float32, "age": np.float32, "years": np.float32})
    assert_same(fit(outcome, visits=VISITS.merge(subjects), subjects=single), fit(outcome, subjects=subjects))


def test_order_of_covariates(clean):
    result = fit(BILI, "Surv(years, status == 'dead') ~ value(bili) + age + drug").summary()
    assert_allclose(result.loc[clean.summary().index, "estimate"], clean.summary()["estimate"], atol=1e-4)


@pytest.mark.parametrize("dtype", [bool, int, float, "boolean", "Int8", "category", object, str])
def test_status_as_flags(clean, dtype):
    subjects = SUBJECTS.assign(dead=(SUBJECTS.status == "dead").astype(dtype))
    assert_same(fit(BILI, DEATH.replace("status == 'dead'", "dead"), subjects=subjects), clean)


@pytest.mark.parametrize(
    ("codes", "advice"), [((1, 1, 2), "status == 2"), ((0, 1, 2), "status == 2"), (("no", "no", "yes"), "== 'yes'")]
)
def test_other_status_codes_show_the_comparison(codes, advice):
    status = SUBJECTS.status.map(dict(zip(["alive", "transplant", "dead"], codes, strict=True)))
    with pytest.raises(jm.DataError, match=advice):
        fit("Surv(years, status) ~ age", subjects=SUBJECTS.assign(status=status))


@pytest.mark.parametrize(
    "name", ["`age at entry`", "with.status", "âge", "value", "mean", "time", "sigma", "shape", "Intercept"]
)
def test_awkward_covariate_names(name):
    def with_covariate(term, subjects):
        event = death(f"Surv(years, status == 'dead') ~ {term} + value(bili)", baseline="weibull")
        return fit(f"{BILI} + {term}", event, subjects=subjects)

    result = with_covariate(name, SUBJECTS.rename(columns={"age": f" {name.strip('`')} "}))
    assert_same(result, with_covariate("age", SUBJECTS))
    assert result.summary().index.is_unique
    assert len(result.hazard_ratios()) == 2


@pytest.mark.parametrize("name", ["value", "mean", "sigma", "`serum bili`"])
def test_awkward_outcome_names(clean, name):
    visits = VISITS.rename(columns={"bili": name.strip("`")})
    assert_same(fit(BILI.replace("bili", name), DEATH.replace("bili", name), visits=visits), clean)


def test_visit_time_and_follow_up_may_share_a_name(clean):
    assert_same(fit(BILI, DEATH.replace("years", "year"), subjects=SUBJECTS.rename(columns={"years": "year"})), clean)


WIDE = VISITS.merge(SUBJECTS)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda table: pl.from_pandas(table).lazy(),
        lambda table: pl.from_pandas(table).with_columns(pl.col(pl.String).cast(pl.Categorical), nest=pl.struct("id")),
        lambda table: table.convert_dtypes(),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.astype(object),
        lambda table: table.set_axis([0] * len(table)),
        lambda table: table.set_index("id"),
        lambda table: table.assign(unused=pd.Timestamp("2020-01-01")),
    ],
)
@pytest.mark.filterwarnings("error")
def test_kinds_of_frame(convert):
    outcomes = "log(chol) ~ year + (1 | id)", DEATH.replace("bili", "chol")  # chol has empty cells
    assert_same(fit(*outcomes, visits=convert(VISITS), subjects=convert(SUBJECTS)), fit(*outcomes))


@pytest.mark.parametrize(
    ("visits", "subjects"),
    [
        (WIDE, None),
        (WIDE, WIDE),
        (WIDE, SUBJECTS),
        (WIDE.assign(status=WIDE.status.where(WIDE.year == 0)), None),
        (VISITS, pd.concat([SUBJECTS, SUBJECTS])),
        (VISITS, {"death": SUBJECTS}),
        ([VISITS], SUBJECTS),
    ],
)
def test_layouts(clean, visits, subjects):
    assert_same(fit(visits=visits, subjects=subjects), clean)


def test_a_table_for_each_outcome():
    markers = BILI, "log(chol) ~ year + (1 | id)"
    events = {"dead": SUBJECTS.status == "dead", "transplant": SUBJECTS.status == "transplant"}
    hazards = [death(f"Surv(years, status == '{name}') ~ value(bili)", name) for name in events]
    together = model(*markers, *hazards, errors="independent").fit(VISITS, SUBJECTS, method="ml")
    apart = fit(
        *markers,
        *(death("Surv(years, status) ~ value(bili)", name) for name in events),
        visits=[VISITS[["id", "year", "bili"]], VISITS[["id", "year", "chol"]].dropna()],
        subjects={name: SUBJECTS.assign(status=status) for name, status in events.items()},
    )
    assert_same(apart, together)
    assert f"{len(VISITS)} measurements" in str(together)
    assert f"{VISITS.chol.count()} measurements" in str(together)


def test_tables_are_not_modified():
    visits = changed(VISITS, "year", np.nan, 3).rename(columns={"chol": " chol "}).iloc[::-1]
    subjects = changed(SUBJECTS, "years", 0.0).astype({"drug": "category"}).set_index("id")
    before = visits.copy(deep=True), subjects.copy(deep=True)
    fit(visits=visits, subjects=subjects, missing="drop", after_event="drop")
    pd.testing.assert_frame_equal(visits, before[0], check_exact=True)
    pd.testing.assert_frame_equal(subjects, before[1], check_exact=True)


# Used in full


def test_every_row_counts_in_the_likelihood():
    """Ties, times before zero and at the event, and subjects never measured, against the closed form."""
    extra = pd.DataFrame({"id": [3, 3, 3, 3], "year": [0.0, 0.0, -0.5, SUBJECTS.years[2]], "bili": [1.0, 1.0, 3, 4]})
    visits = pd.concat([VISITS[VISITS.id > 2], extra])
    result = fit(BILI, "Surv(years, status == 'dead') ~ 1", visits=visits)
    intercept, slope, sigma, sd, log_rate = result.summary()["estimate"]
    expected = (SUBJECTS.status == "dead").sum() * log_rate - np.exp(log_rate) * SUBJECTS.years.sum()
    for _, rows in visits.groupby("id"):
        covariance = sd**2 + sigma**2 * np.eye(len(rows))
        expected += stats.multivariate_normal.logpdf(np.log(rows.bili), intercept + slope * rows.year, covariance)
    assert result.log_likelihood == pytest.approx(expected, abs=1e-5)


def test_subjects_never_measured_keep_their_survival():
    result = fit(visits=VISITS[VISITS.id > 20])
    assert len(result.random_effects()) == len(SUBJECTS)
    assert f"{(SUBJECTS.status == 'dead').sum()} events" in str(result)


def test_one_visit_for_each_subject():
    first = ALL_VISITS[ALL_VISITS.year == 0]
    with pytest.warns(jm.ConvergenceWarning, match="too far from normal"):  # the two SDs are barely told apart
        table = model("log(bili) ~ 1 + (1 | id)", DEATH).fit(first, ALL_SUBJECTS, method="laplace").summary()
    assert table.loc[("death", "value(bili)"), "lower"] > 0


def test_zero_follow_up():
    subjects = changed(SUBJECTS, "years", 0.0, [0, 1])  # one death and one censoring
    event = death("Surv(years, status == 'dead') ~ age", baseline="weibull")
    result = fit(event, visits=None, subjects=subjects)
    assert "follow-up is zero for 2 subjects" in str(result)
    by_rule = changed(subjects, "years", SUBJECTS.years[2:].min() / 2).drop(index=1)
    assert_same(result, fit(event, visits=None, subjects=by_rule))


def test_two_events_at_time_zero_do_not_clash():
    subjects = changed(changed(SUBJECTS, "years", 0.0), "years", 0.001, 2)
    subjects = subjects.assign(onset=np.where(subjects.index == 2, 0, subjects.years), ill=subjects.index % 2 == 0)
    illness = death("Surv(onset, ill) ~ 1", "illness", kind="nonterminal")
    assert "illness: follow-up is zero for 2" in str(
        fit("Surv(years, status == 'dead') ~ 1", illness, visits=None, subjects=subjects)
    )


def test_beta_scores_at_a_bound_are_censored():
    score = np.round(42 * np.random.default_rng(1).beta(0.9, 0.6, 300))
    visits = pd.DataFrame({"id": np.arange(300), "year": 0.0, "score": score})
    result = fit(jm.Longitudinal("score ~ 1", "beta", bounds=(0, 42)), visits=visits, subjects=None)
    logit, precision = result.summary()["estimate"]
    mean = 1 / (1 + np.exp(-logit))
    law = stats.beta(mean * precision, (1 - mean) * precision, scale=42)
    terms = np.select([score == 0, score == 42], [law.logcdf(0.5), law.logsf(41.5)], law.logpdf(score))
    assert result.log_likelihood == pytest.approx(terms.sum(), abs=1e-5)


@pytest.mark.parametrize("n_beyond", [0, 1])
def test_few_values_beyond_a_detection_limit(n_beyond):
    y = np.sort(np.random.default_rng(0).normal(size=60))
    low = y[n_beyond] - 0.01
    visits = pd.DataFrame({"id": np.arange(60), "year": 0.0, "y": y})
    result = fit(jm.Longitudinal("y ~ 1", limits=(low, None)), visits=visits, subjects=None)
    law = stats.norm(*result.summary()["estimate"])
    assert result.log_likelihood == pytest.approx(n_beyond * law.logcdf(low) + law.logpdf(y[n_beyond:]).sum(), abs=1e-5)


def test_events_that_begin_late():
    subjects = ALL_SUBJECTS.assign(years=ALL_SUBJECTS.years + 30)
    result = fit(death("Surv(years, status == 'dead') ~ age", baseline="spline"), visits=None, subjects=subjects)
    early, late = result.baseline_hazard([25, 40], cumulative=True)["estimate"]
    assert early < 0.02 * late


def test_changing_covariates_carry_forward_and_the_first_backward():
    """Without random effects, value() is the covariate, so the hazard is piecewise constant."""
    subjects = SUBJECTS.assign(early=SUBJECTS.id % 2, late=SUBJECTS.id % 3)
    first = subjects.assign(year=subjects.years / 4, dose=subjects.early)
    second = subjects.assign(year=subjects.years * 0.6, dose=subjects.late)
    visits = pd.concat([second, first])[["id", "year", "dose"]]
    visits["y"] = visits.dose + np.random.default_rng(0).normal(size=len(visits))
    result = fit("y ~ 0 + dose", "Surv(years, status == 'dead') ~ value(y)", visits=visits, subjects=subjects)
    slope, sigma, intercept, association = result.summary()["estimate"]
    early, late = (np.exp(intercept + association * slope * subjects[name]) for name in ("early", "late"))
    expected = np.log(late)[subjects.status == "dead"].sum() - subjects.years @ (0.6 * early + 0.4 * late)
    expected += stats.norm.logpdf(visits.y, slope * visits.dose, sigma).sum()
    assert result.log_likelihood == pytest.approx(expected, abs=1e-5)
    assert "the last value of dose is carried forward, and the first backward" in str(result)


def test_tied_visits_are_ordered_by_value():
    visits = pd.concat([VISITS.assign(dose=0), VISITS.assign(dose=VISITS.stage, bili=VISITS.bili * 1.1)])
    outcomes = f"{BILI} + dose", DEATH
    assert_same(fit(*outcomes, visits=visits), fit(*outcomes, visits=visits.iloc[::-1]))


@pytest.mark.parametrize(("labels", "held"), [((0, 1), (0, 1)), (("a", "b"), ("a", "b")), ((False, True), (False, 1))])
def test_hold_shifts_only_the_intercept_of_the_hazard(labels, held):
    visits = VISITS.assign(lab=np.where(VISITS.stage > 3, labels[1], labels[0]))
    low, high = (
        fit(jm.Longitudinal(f"{BILI} + lab", hold={"lab": value}), DEATH, visits=visits).summary()["estimate"]
        for value in held
    )
    shift = low["bili"].filter(like="lab").item() * low["death", "value(bili)"]
    assert low["death", "Intercept"] - high["death", "Intercept"] == pytest.approx(shift, rel=1e-2)
    assert low["death", "value(bili)"] == pytest.approx(high["death", "value(bili)"], abs=1e-4)


@pytest.mark.parametrize(("hold", "cause"), [({"drug": "plasebo"}, "'placebo'"), ({"stage": "x"}, "numeric")])
def test_bad_hold(hold, cause):
    with pytest.raises(jm.ModelError, match=cause):
        fit(jm.Longitudinal(f"{BILI} + drug + stage", hold=hold), DEATH)


def test_binomial_labels_name_the_success():
    outcome = jm.Longitudinal("spiders ~ year", "binomial")
    result = fit(outcome, visits=VISITS.assign(spiders=VISITS.spiders.map({0: "no", 1: "yes"})))
    assert_same(result, fit(outcome))
    assert "the success is 'yes'" in str(result)


# Refused, and the overrides

LATE = changed(VISITS, "year", 2.0, 1)  # subject 1 died at 1.1 years


def test_after_event():
    with pytest.raises(jm.DataError, match=r"bili: 1 measurement after.*id 1 .*after_event='drop'.*'keep'"):
        fit(visits=LATE)
    dropped = fit(visits=LATE, after_event="drop")
    assert_same(dropped, fit(visits=VISITS.drop(index=1)))
    assert "Dropped 1 measurement of bili" in str(dropped)
    assert len(fit(visits=LATE, after_event="keep").fitted()) == len(VISITS)


def test_visits_may_follow_censoring_or_a_nonterminal_event():
    assert len(fit(visits=LATE, subjects=changed(SUBJECTS, "status", "alive")).fitted()) == len(VISITS)
    assert len(fit(BILI, death(kind="nonterminal"), visits=LATE).fitted()) == len(VISITS)


@pytest.mark.parametrize("factor", [12, 365.25, 1 / 12])
def test_mismatched_units(factor):
    visits = VISITS.assign(year=VISITS.year * factor)
    with pytest.raises(jm.DataError, match=r"different units.*check_units=False"):
        fit(visits=visits)
    assert len(fit(visits=visits, check_units=False, after_event="keep").fitted()) == len(VISITS)


@pytest.mark.parametrize("column", ["age", "drug", "years", "status"])
def test_missing_value_of_a_subject(column):
    subjects = changed(SUBJECTS, column, None, 4)
    with pytest.raises(jm.DataError, match=f"death: '{column}' is missing for id 5.*missing='drop'"):
        fit(subjects=subjects)
    result = fit(subjects=subjects, missing="drop")
    assert_same(result, fit(visits=VISITS[VISITS.id != 5], subjects=SUBJECTS[SUBJECTS.id != 5]))
    assert "Dropped 1 subject" in str(result)


@pytest.mark.parametrize("column", ["year", "stage"])
def test_missing_value_at_a_visit(column):
    outcomes, visits = (f"{BILI} + stage", DEATH), changed(VISITS, column, np.nan, [3, 4])
    with pytest.raises(jm.DataError, match=rf"bili: '{column}' is missing for id 2 \(rows 3, 4"):
        fit(*outcomes, visits=visits)
    result, without = fit(*outcomes, visits=visits, missing="drop"), fit(*outcomes, visits=VISITS.drop(index=[3, 4]))
    assert_same(result, without)
    assert "Dropped 2 measurements" in str(result)
    assert_same(fit(*outcomes, visits=changed(visits, "bili", np.nan, [3, 4])), without)  # nothing was measured


def test_a_comparison_with_an_empty_cell_stays_missing():
    subjects = changed(SUBJECTS.assign(status=SUBJECTS.id % 3), "status", np.nan)
    with pytest.raises(jm.DataError, match="'status' is missing for id 1"):
        fit("Surv(years, status == 1) ~ age", subjects=subjects)


@pytest.mark.parametrize(
    ("visits", "subjects", "cause"),
    [
        (VISITS, SUBJECTS[1:], "visits has id 1, which subjects lacks"),
        (VISITS, pd.concat([SUBJECTS, changed(SUBJECTS[:1], "age", 20)]), "conflicting rows for id 1: 'age'"),
        (changed(WIDE, "age", 20, [0, 1]), SUBJECTS, "'age' is in both.*differ for id 1"),
        (changed(WIDE, "age", 20), None, r"'age' changes.*id 1.*value\(age\).*start-stop"),
        (VISITS, changed(SUBJECTS, "years", -1), "years is negative, for id 1"),
        (VISITS, changed(SUBJECTS, "years", np.inf), "years is not finite.*id 1"),
        (VISITS, SUBJECTS.assign(years=0), "zero for every subject"),
        (changed(VISITS, "bili", np.inf), SUBJECTS, "bili is inf, for id 1"),
        (changed(VISITS, "bili", 8.9e307), SUBJECTS, "too large.*id 1"),
        (changed(VISITS, "year", np.inf).astype({"year": str}), SUBJECTS, "year is not finite.*id 1"),
        (changed(VISITS, "bili", 0), SUBJECTS, r"log\(bili\) is not finite where bili is 0, for id 1"),
        (changed(VISITS, "bili", "<0.1"), SUBJECTS, "'<0.1', for id 1"),
        (changed(VISITS, "year", "baseline"), SUBJECTS, "'baseline', for id 1"),
        (changed(VISITS, "id", None), SUBJECTS, "id 'id' is missing in row 0"),
        (VISITS, changed(SUBJECTS, "age", "?"), r"age looks numeric, but holds the text '\?', for id 1"),
        (VISITS, changed(SUBJECTS, "drug", "Placebo"), "differ only in case"),
        (VISITS, changed(SUBJECTS, "drug", "placebo."), "differ only in case or punctuation"),
        (VISITS, changed(SUBJECTS, "status", "Dead"), "both 'dead' and 'Dead'"),
        (VISITS, changed(SUBJECTS, "status", "dead."), "both 'dead' and 'dead.'"),
        (VISITS, changed(SUBJECTS, "status", "#REF!"), r"status holds '#REF!', for id 1 \(row 0 "),
        (VISITS.assign(id=VISITS.id + 2.0**54), SUBJECTS, "stored as float64, which rounds"),
        (VISITS, SUBJECTS.assign(age=pd.Timestamp("1970-01-01").date()), "'age' holds dates"),
        (VISITS, SUBJECTS.replace("dead", "died"), "never 'dead'"),
        (VISITS, SUBJECTS.assign(age=50), "age is constant"),
        (VISITS, SUBJECTS.assign(drug="placebo"), "drug is constant"),
        (VISITS, SUBJECTS.assign(age=SUBJECTS.drug.eq("placebo") * 2), r"age is collinear with drug\[placebo\]"),
        (VISITS.assign(bili=1), SUBJECTS, "is constant"),
        (VISITS.assign(bili=np.nan), SUBJECTS, "no usable value"),
        (VISITS.assign(year=pd.Timestamp("2020-01-01")), SUBJECTS, "'year' holds dates"),
        (VISITS, SUBJECTS.assign(age=[[1]] * len(SUBJECTS)), "each cell of 'age'"),
        (VISITS.rename(columns={"bili": "Bili", "chol": "BILI"}), SUBJECTS, "no column 'bili'"),
        (VISITS.rename(columns={"bili": "bili_1", "chol": "bili_3"}), SUBJECTS, "a column for each visit.*melt"),
        (VISITS.rename(columns={"chol": "bili"}), SUBJECTS, "more than one column named 'bili'"),
        (VISITS[:0], SUBJECTS, "no rows"),
        (VISITS, None, "no column 'years'"),
        (None, SUBJECTS, "needs a table of visits"),
        (SUBJECTS, VISITS, "no column 'bili'"),
        (VISITS.to_numpy(), SUBJECTS, "must be a pandas or polars data frame"),
        ([VISITS, VISITS.copy()], SUBJECTS, "Stack the tables"),
        (VISITS, {"deaht": SUBJECTS}, "Did you mean 'death'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tables(visits, subjects, cause):
    with pytest.raises(jm.DataError, match=cause):
        fit(visits=visits, subjects=subjects)


def events_among(label, other, n_other=1, status="status"):
    subjects = changed(SUBJECTS.replace("dead", label), "status", other, slice(n_other))
    return fit(f"Surv(years, {status} == '{label}') ~ 1", visits=None, subjects=subjects)


@pytest.mark.parametrize(
    "pair",
    [
        *(f"dead/{typo}" for typo in ("daed", "edad", "ded", "deadd", "dead?", "**dead**", "dead\nsee notes")),
        *("DEAD/DAED", "relapse/relapsr", "liver death/liver deth"),
    ],
)
def test_a_mistyped_status_is_not_censoring(pair):
    label, typo = pair.split("/")
    with pytest.raises(jm.DataError, match=rf"looks like a slip for '{label}', for id 1\..*C\(status\)"):
        events_among(label, typo)
    assert events_among(label, typo, status="C(status)").converged


@pytest.mark.parametrize(
    "pair",
    [
        *("dead/deaf", "dead/died", "male/female", "type1/type2", "grade III/grade II", "stage iiia/stage iia"),
        *("typical/atypical", "STEMI/NSTEMI", "microvascular/macrovascular", "HFrEF/HFpEF", "AVNRT/AVRT"),
        *("CVD death/CHD death", "HER2+/HER2-", "arm a/arm s", "dead/not dead", "cause 12/cause 21"),
    ],
)
def test_real_labels_may_be_close(pair):
    assert events_among(*pair.split("/")).converged


def test_a_common_label_is_no_slip():
    assert events_among("form", "from", n_other=15).converged


def test_overlapping_start_stop_rows():
    rows = pd.concat([SUBJECTS.assign(start=0.0), SUBJECTS[1:2].assign(start=1.0)])
    with pytest.raises(jm.DataError, match="overlap, for id 2"):
        fit("Surv(start, years, status == 'dead') ~ age", visits=None, subjects=rows)


def test_a_fit_that_does_not_converge_names_the_weak_parameter():
    subjects = SUBJECTS.assign(spared=(SUBJECTS.status != "dead") & (SUBJECTS.id % 2 == 0))
    with pytest.warns(jm.ConvergenceWarning, match="spared"):
        assert not fit("Surv(years, status == 'dead') ~ age + spared", visits=None, subjects=subjects).converged


def test_text_on_an_unused_row_does_not_make_a_factor():
    with pytest.raises(jm.DataError, match="stage looks numeric, but holds the text 'x'"):
        fit(f"{BILI} + stage", visits=changed(changed(VISITS, "stage", "x"), "bili", np.nan))


def test_labels_may_differ_in_case_on_purpose():
    subjects = SUBJECTS.assign(gene=np.resize(["AA", "Aa", "aa"], len(SUBJECTS)), dead=SUBJECTS.status == "dead")
    result = fit("Surv(years, dead) ~ (C(gene) == 'Aa')", subjects=subjects)
    assert_same(result, fit("Surv(years, dead) ~ carrier", subjects=subjects.assign(carrier=subjects.gene == "Aa")))


@pytest.mark.parametrize(
    ("family", "value"),
    [("lognormal", 0), ("gamma", -1), ("beta", 1.5), ("binomial", 2), ("poisson", 0.5), ("poisson", -1)],
)
def test_response_outside_its_support(family, value):
    with pytest.raises(jm.DataError, match=f"y: a {family} outcome must be .* is {value}, for id 1"):
        fit(jm.Longitudinal("y ~ year", family), visits=changed(VISITS.assign(y=1.0), "y", value))


@pytest.mark.parametrize("copy", [VISITS.bili, VISITS.bili * 17.1, 1 / VISITS.bili, VISITS.bili.where(VISITS.id > 9)])
def test_copies_of_an_outcome(copy):
    with pytest.raises(jm.DataError, match="bili and twin are copies"):
        fit(BILI, "twin ~ year + (1 | id)", visits=VISITS.assign(twin=copy))


def test_follow_up_past_a_terminal_event():
    ascites = death("Surv(years / 2, sex == 'male') ~ age", "ascites")
    with pytest.raises(jm.DataError, match=r'death runs past ascites.*kind="nonterminal"'):
        fit("Surv(years, status == 'dead') ~ age", ascites)


def test_two_terminal_events_at_once():
    with pytest.raises(jm.DataError, match="both death and any happen, for ids 1, 3"):
        fit("Surv(years, status == 'dead') ~ age", death("Surv(years, status != 'alive') ~ age", "any"))


def test_an_event_that_never_happens():
    with pytest.raises(jm.DataError, match="death: the event never happens"):
        fit("Surv(years, age > 200) ~ drug")


SPIDERS = jm.Longitudinal("spiders ~ year + (1 | id)", "binomial")
SLOPES = "log(bili) ~ year + (1 + year | id)"


@pytest.mark.parametrize(
    ("outcomes", "cause"),
    [
        ((BILI, f"{DEATH} + log(years)"), "'years' is part of the outcome"),
        (("bili ~ year + (1 | centre)",), r"C\(centre\)"),
        (("bili ~ year + np.log(age)",), "cannot call 'np.log'"),
        ((SPIDERS, "Surv(years, status == 'dead') ~ slope(spiders)"), r"slope\(spiders\) cannot be.*random slope"),
        ((BILI, f"{DEATH} + ranef(bili)"), r"ranef\(bili\)\[Intercept\] cannot be.*value\(bili\)"),
        ((SLOPES, f"{DEATH} + slope(bili) + ranef(bili, 'year')"), r"cannot be told apart from.*slope\(bili\)"),
        (("log(bili) ~ year + age", DEATH), r"value\(bili\) cannot be identified"),
    ],
)
def test_models_that_the_data_cannot_support(outcomes, cause):
    with pytest.raises(jm.ModelError, match=cause):
        fit(*outcomes)


def test_an_association_that_a_correlation_absorbs():
    outcomes = BILI, "albumin ~ year + value(bili) + (1 | id)"
    with pytest.raises(jm.ModelError, match=r"albumin: the association value\(bili\).*correlate="):
        model(*outcomes, correlate=True).fit(VISITS, method="ml")
    assert model(*outcomes).fit(VISITS, method="ml").summary().loc[("albumin", "value(bili)"), "upper"] < 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"missing": "dorp"}, "'drop'"), ({"after_event": "kep"}, "'keep'"), ({"check_unit": False}, "'check_units'")],
)
def test_misspelt_options(options, cause):
    with pytest.raises(jm.ModelError, match=f"Did you mean {cause}"):
        fit(**options)


@pytest.mark.parametrize("scale", [0.0, 1e-300, 1.0, 1e90])
def test_rows_sort_as_they_would_on_every_key(scale):
    from jointmodels.data.cohort import _row_order

    rng = np.random.default_rng(0)
    subject, value = rng.choice([0, 1, 2, 10**9], 500), rng.choice([0, 1, 2, np.nan], 500)
    time = scale * rng.choice([-2, 0, 1, 1 + 1e-15, 2, np.nan], 500)
    expected = np.lexsort([value, time, subject])
    np.testing.assert_array_equal(_row_order(subject, time, [value]), expected)
    np.testing.assert_array_equal(_row_order(subject[expected], time[expected], [value[expected]]), np.arange(500))


def test_advice_can_be_pasted_into_a_formula():
    table = pd.DataFrame({"id": range(6), "Days in study": np.arange(1.0, 7), "Last status": ["dead", "alive"] * 3})
    with pytest.raises(jm.DataError) as refusal:
        jm.Model(jm.Event("Surv(`Days in study`, `Last status`) ~ 1"), id="id", time="t").fit(None, table)
    left = str(refusal.value).partition("as in ")[2].removesuffix(".")
    fit = jm.Model(jm.Event(f"{left} ~ 1", "exponential"), id="id", time="t").fit(None, table, method="ml")
    assert fit.summary()["estimate"].iloc[0] == pytest.approx(np.log(3 / 21), abs=1e-4)


def test_swapped_tables_and_unquoted_labels_are_named_as_such():
    visits, subjects = jm.datasets.pbc()
    with pytest.raises(jm.DataError, match="wrong order"):
        jm.Model(jm.Longitudinal("bili ~ year"), id="id", time="year").fit(subjects, visits)
    with pytest.raises(jm.DataError, match="a label goes in quotes: 'dead'"):
        jm.Model(jm.Event("Surv(years, status == dead) ~ age"), id="id", time="year").fit(None, subjects)
