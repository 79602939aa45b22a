"""Dates give what the same times give as numbers, or a message that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import jointmodels as jm
from jointmodels.cli import main
from jointmodels.data.sources import gather

# The numbers come first, as whole days, and the dates are made from them.
_visits, _subjects = (table[table.id <= 80] for table in jm.datasets.pbc())
_visit_day = np.floor(_visits.year * 365.25)
_exit_day = np.ceil(_subjects.years * 365.25)
VISITS = _visits[["id", "bili"]].assign(visit=_visit_day / 365.25)
SUBJECTS = _subjects[["id", "age", "status"]].assign(exit=_exit_day / 365.25)


def date(id, days):
    return pd.Timestamp("2001-01-20") + pd.to_timedelta(11 * id + days, unit="D")


DATED_VISITS = VISITS.assign(visit=date(VISITS.id, _visit_day))
DATED_SUBJECTS = SUBJECTS.assign(exit=date(SUBJECTS.id, _exit_day), randomised=date(SUBJECTS.id, 0))
DATED = DATED_VISITS, DATED_SUBJECTS
MARKER = "log(bili) ~ visit + (1 | id)"
DEATH = "Surv(exit, status == 'dead') ~ age + value(bili)"


def model(marker=MARKER, event=DEATH, **calendar):
    return jm.Model(jm.Longitudinal(marker), jm.Event(event, "weibull"), id="id", time="visit", **calendar)


ON_DATES = model(zero="randomised", unit="years")


def stored(convert):
    return [table.assign(**{name: convert(table[name]) for name in table.select_dtypes("datetime")}) for table in DATED]


def spelt(format):
    return stored(lambda dates: dates.dt.strftime(format))


def assert_times(visits, subjects, model=ON_DATES, in_a_year=1.0):
    sources = gather(model._structure, visits, subjects, None)
    assert_allclose(sources.visits[0].column("visit"), VISITS.visit * in_a_year, rtol=1e-12)
    assert_allclose(sources.subjects[0].column("exit"), SUBJECTS.exit * in_a_year, rtol=1e-12)


TYPES = {
    "nanoseconds": lambda dates: dates.dt.as_unit("ns"),
    "Python dates": lambda dates: dates.dt.date,
    "categories": lambda dates: dates.astype("category"),
    "Arrow dates": lambda dates: dates.dt.date.astype(pd.ArrowDtype(pa.date32())),
    "Arrow times": lambda dates: dates.dt.tz_localize("Asia/Tokyo").astype(
        pd.ArrowDtype(pa.timestamp("s", "Asia/Tokyo"))
    ),
    "midnights across summer time": lambda dates: dates.dt.tz_localize("Europe/London"),
    "the same as text": lambda dates: dates.dt.tz_localize("America/New_York").astype(str),
    "whole numbers": lambda dates: dates.dt.strftime("%Y%m%d").astype(int),
}


@pytest.mark.parametrize("convert", TYPES.values(), ids=TYPES)
def test_typed_dates(convert):
    assert_times(*stored(convert))


@pytest.mark.parametrize("type", [pl.Date, pl.Datetime("ms"), pl.Datetime("us", "Asia/Tokyo")])
def test_polars_dates(type):
    assert_times(*(pl.from_pandas(table).with_columns(pl.col(pl.Datetime).cast(type)) for table in DATED))


@pytest.mark.parametrize(
    "format",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y"),
        *("%m/%d/%y 12:00 AM", "%d%b%Y", "%d%b%Y:00:00:00", "%d-%b-%y", "%B %d, %Y", "%A, %dth of %B %Y"),
    ],
)
def test_spellings(format):
    assert_times(*spelt(format))


WRITERS = {
    ".csv": lambda table, path: table.to_csv(path, index=False, sep=";", date_format="%d.%m.%Y"),
    ".parquet": pd.DataFrame.to_parquet,
    ".xlsx": lambda table, path: table.to_excel(path, index=False),
    ".sas7bdat": pyreadstat.write_sas7bdat,
    ".xpt": pyreadstat.write_xport,
    ".dta": pyreadstat.write_dta,
    ".sav": pyreadstat.write_sav,
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("tables", [DATED, stored(TYPES["Python dates"])], ids=["times", "days"])
def test_files(tmp_path, suffix, tables):
    paths = [tmp_path / f"{name}{suffix}" for name in ("visits", "subjects")]
    for table, path in zip(tables, paths, strict=True):
        WRITERS[suffix](table, path)
    assert_times(*paths)


def test_a_stata_date_with_a_display_format_of_its_own(tmp_path):
    days = DATED_VISITS.assign(visit=(DATED_VISITS.visit - pd.Timestamp("1960-01-01")).dt.days)
    pyreadstat.write_dta(days, path := tmp_path / "visits.dta", variable_format={"visit": "%tdnn/dd/CCYY"})
    assert_times(path, DATED_SUBJECTS)


@pytest.mark.parametrize(("unit", "in_a_year"), {"days": 365.25, "weeks": 365.25 / 7, "months": 12}.items())
def test_units(unit, in_a_year):
    assert_times(*DATED, model(zero="randomised", unit=unit), in_a_year)


@pytest.mark.parametrize("type", ["timedelta64[s]", object, str, pd.ArrowDtype(pa.duration("s"))])
def test_durations_need_only_a_unit(type):
    visits = VISITS.assign(visit=pd.to_timedelta(_visit_day, unit="D").astype(type))
    assert_times(visits, SUBJECTS, model(unit="years"))
    with pytest.raises(jm.DataError, match=r"'visit' holds durations.*unit='years'"):
        assert_times(visits, SUBJECTS, model())


def test_instants_in_different_time_zones():
    visits, subjects = stored(lambda dates: dates.dt.tz_localize("UTC"))
    visits["visit"] = visits.visit.dt.tz_convert("Australia/Sydney")
    subjects["exit"] = subjects.exit.dt.tz_convert("America/St_Johns").astype(str)
    assert_times(visits, subjects)


def test_numbers_beside_dates_are_on_the_clock():
    assert_times(DATED_VISITS, DATED_SUBJECTS.assign(exit=SUBJECTS.exit))
    in_days = model(event=DEATH.replace("exit", "days / 365.25"), zero="randomised", unit="years")
    assert_times(DATED_VISITS, SUBJECTS.assign(randomised=DATED_SUBJECTS.randomised, days=_exit_day), in_days)


def test_intervals_and_states():
    dates = pd.DataFrame({"id": [1, 2], "start": "2020-01-01", "well": "2020-01-11", "ill": ["2020-01-31", ""]})
    interval = jm.Model(jm.Event("Interval(well, ill) ~ 1"), id="id", time="t", zero="start", unit="days")
    table = gather(interval._structure, None, dates, None).subjects[0]
    assert_allclose([table.column(name) for name in ("start", "well", "ill")], [[0, 0], [10, 10], [30, np.nan]])
    states = pd.DataFrame({"id": [1, 1, 2], "t": ["2020-01-01", "2020-03-01", "2020-01-02"], "state": [*"aba"]})
    transition = jm.Model(jm.Event("Transition('a', 'b') ~ 1"), id="id", time="t", zero="start", unit="days")
    assert list(gather(transition._structure, None, dates, states).states.column("t")) == [0, 60, 1]


@pytest.fixture(scope="module")
def fits():
    return ON_DATES.fit(*DATED, method="ml"), model().fit(VISITS, SUBJECTS, method="ml")


def test_a_saved_fit_predicts_and_is_evaluated_from_dates(fits, tmp_path):
    dated, plain = fits
    assert_frame_equal(dated.summary(), plain.summary())
    dated.save(tmp_path / "fit.jm")
    loaded = jm.load(tmp_path / "fit.jm")
    expected = plain.predict(VISITS, SUBJECTS, landmark=2, times=[5], ids=[2, 4]).events
    assert_frame_equal(loaded.predict(*spelt("%d/%m/%Y"), landmark=2, times=[5], ids=[2, 4]).events, expected)
    assert_frame_equal(dated.evaluate(*DATED, 2, 5), plain.evaluate(VISITS, SUBJECTS, 2, 5))
    assert DATED_VISITS.visit.dtype.kind == "M"


def test_cross_validation_naive_fits_and_simulation(fits):
    options = {"folds": 2, "method": "ml", "workers": 1}
    assert_frame_equal(
        jm.cross_validate(ON_DATES, *DATED, 2, 5, **options).risks,
        jm.cross_validate(model(), VISITS, SUBJECTS, 2, 5, **options).risks,
    )
    assert_frame_equal(
        jm.naive(ON_DATES, *DATED, method="ml").summary(), jm.naive(model(), VISITS, SUBJECTS, method="ml").summary()
    )
    simulated, expected = (fit.simulate(seed=1) for fit in fits)
    assert_frame_equal(simulated[0], expected[0])
    assert ON_DATES.fit(*simulated, method="ml").converged


def test_the_command_line(fits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for table, name in zip(spelt("%d%b%Y"), ("visits.csv", "subjects.csv"), strict=True):
        table.to_csv(name, index=False)
    (tmp_path / "model.toml").write_text(
        'id = "id"\ntime = "visit"\nzero = "randomised"\nunit = "years"\nmethod = "ml"\n'
        f'[[longitudinal]]\nformula = "{MARKER}"\n[[event]]\nformula = "{DEATH}"\nbaseline = "weibull"\n'
    )
    assert main(["fit", "model.toml", "--visits", "visits.csv", "--subjects", "subjects.csv", "--save", "fit.jm"]) == 0
    assert_frame_equal(jm.load("fit.jm").summary(), fits[1].summary())


def test_the_time_between_two_dates_is_a_covariate():
    days = np.round(SUBJECTS.age * 365.25)
    subjects = DATED_SUBJECTS.assign(born=date(SUBJECTS.id, -days).astype(str))
    dated = model(event=DEATH.replace("age", "I(randomised - born)"), zero="randomised", unit="years")
    expected = model().fit(VISITS, SUBJECTS.assign(age=days / 365.25), method="ml").summary()["estimate"]
    assert_allclose(dated.fit(DATED_VISITS, subjects, method="ml").summary()["estimate"], expected, rtol=1e-6)


def with_exit(first, rest="2030-01-15"):
    return DATED_SUBJECTS.assign(exit=pd.Series([first] + [rest] * (len(SUBJECTS) - 1), SUBJECTS.index, dtype=object))


REFUSED = {
    r"'01/02/2024' \(row 0\) could have the day or the month first": with_exit("01/02/2024", "03/04/2024"),
    "'13/02/2024'.*has the day first, but '02/13/2024'": with_exit("13/02/2024", "02/13/2024"),
    "year first or last": with_exit("24/01/15", "24/02/03"),
    "either century": with_exit("15-Jan-68"),
    "'2024-02-30'.*is not a date": with_exit("2024-02-30"),
    "'ongoing'.*is not a date": with_exit("ongoing"),
    "'2024-03'.*is not a date": with_exit("2024-03"),
    "may then have swapped": with_exit("13/02/2024", pd.Timestamp("2024-01-02")),
    "over 115 years from 'randomised' for id 1 ": with_exit("9999-12-31"),
    "45366.*codes for dates": DATED_SUBJECTS.assign(exit=45366),
    "must be a column of dates, but it holds 2001": DATED_SUBJECTS.assign(randomised=2001),
    "Did you mean 'randomized'": DATED_SUBJECTS.rename(columns={"randomised": "randomized"}),
    "one date for each subject.*id 1": pd.concat([DATED_SUBJECTS, DATED_SUBJECTS[:1].assign(randomised=date(0, 0))]),
    r"'age' holds dates, which cannot be a covariate.*I\(randomised - age\)": DATED_SUBJECTS.assign(age="1 May 1950"),
}


@pytest.mark.parametrize(("cause", "subjects"), REFUSED.items(), ids=range(len(REFUSED)))
def test_refused_with_the_cause(cause, subjects):
    with pytest.raises(jm.DataError, match=cause):
        ON_DATES.fit(DATED_VISITS, subjects, method="ml")


@pytest.mark.parametrize("tables", [DATED, spelt("%d/%m/%Y")], ids=["typed", "text"])
def test_without_a_zero_the_error_shows_the_call(tables):
    with pytest.raises(jm.DataError, match=r"Model\(\.\.\., time='visit', zero='randomised', unit='years'\)"):
        model().fit(*tables)


def test_the_zero_is_no_covariate():
    with pytest.raises(jm.DataError, match="'randomised' holds dates, which cannot be a covariate"):
        model(MARKER + " + randomised", zero="randomised", unit="years").fit(*DATED)


def test_a_column_of_dates_as_the_landmark(fits):
    dated = DATED_SUBJECTS.assign(today=date(SUBJECTS.id, 400).dt.strftime("%d %b %Y"))
    expected = fits[1].predict(VISITS, SUBJECTS, landmark=400 / 365.25, times=[5], ids=[2, 4]).events
    assert_frame_equal(fits[0].predict(DATED_VISITS, dated, landmark="today", times=[5], ids=[2, 4]).events, expected)


def test_a_missing_zero_is_named_or_dropped():
    subjects = DATED_SUBJECTS.assign(randomised=DATED_SUBJECTS.randomised.where(SUBJECTS.id != 3))
    with pytest.raises(jm.DataError, match="'randomised' is missing for id 3"):
        ON_DATES.fit(DATED_VISITS, subjects, method="ml")
    expected = model().fit(VISITS.query("id != 3"), SUBJECTS.query("id != 3"), method="ml").summary()
    assert_frame_equal(ON_DATES.fit(DATED_VISITS, subjects, method="ml", missing="drop").summary(), expected)


def test_simulating_on_a_schedule_of_dates(fits):
    simulated = fits[0].simulate(*stored(TYPES["Python dates"]), censoring="exit", seed=1)
    expected = fits[1].simulate(VISITS, SUBJECTS, censoring="exit", seed=1)
    assert_frame_equal(simulated[0], expected[0])
    assert_frame_equal(simulated[1].drop(columns="randomised"), expected[1])


def test_effects_and_naive_fits_read_dates(fits):
    shouting = DATED_SUBJECTS.rename(columns=str.upper)
    assert_frame_equal(
        fits[0].effect("age", values=[50, 60], times=[2], subjects=shouting),
        fits[1].effect("age", values=[50, 60], times=[2], subjects=SUBJECTS),
    )
    dated = jm.naive(ON_DATES, *DATED, using="first", order="visit", method="ml")
    plain = jm.naive(model(), VISITS, SUBJECTS, using="first", method="ml")
    values = {"value(bili)": 1.0}
    assert_frame_equal(
        dated.evaluate(None, DATED_SUBJECTS.assign(**values), 2, 5),
        plain.evaluate(None, SUBJECTS.assign(**values), 2, 5),
    )
