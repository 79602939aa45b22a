"""The report and the notebook displays, read as HTML. benchmarks/report_in_browser.py looks at them in a browser."""

import base64
import io
import re
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib import style
from matplotlib.image import imread

import jointmodels as jm

VISITS, SUBJECTS = (
    table[table["id"] <= 120].assign(id=lambda table: "patient-" + table["id"].astype(str))
    for table in jm.datasets.pbc()
)
BILI = jm.Longitudinal("log(bili) ~ year + (1 + year | id)")
DEAD = "Surv(years, status == 'dead')"
DEATH = jm.Event(f"{DEAD} ~ age + drug + value(bili)", name="death")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.rows, self.text, self.in_row = source, [], [], "", False
        self.feed(re.sub(r"<style>.*?</style>", "", source, flags=re.S))
        self.text = " ".join(self.text.split())
        self.methods = self.text.partition("written from this fit.")[2]
        self.sections = [attributes["id"] for attributes in self.all("section")]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        self.in_row = tag in ("td", "th")

    def handle_endtag(self, tag):
        self.in_row = False

    def handle_data(self, data):
        self.text += data
        if self.in_row:
            self.rows[-1].append(data)

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def model(*outcomes, **options):
    return jm.Model(*outcomes, id="id", time="year", **options)


def fitted(*outcomes, visits=VISITS, subjects=SUBJECTS, method="ml", priors=None, **options):
    return model(*outcomes, priors=priors).fit(visits, subjects, method, threads=1, progress=False, **options)


@cache
def joint():
    return fitted(BILI, DEATH, method="laplace")


@pytest.fixture
def report(tmp_path):
    def write(fit, plots=False, **options):
        fit.report(tmp_path / "fit.html", plots=plots, **options)
        return Page((tmp_path / "fit.html").read_text(encoding="utf-8"))

    return write


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    joint().report(path := tmp_path_factory.mktemp("private-folder") / "fit.html")
    return Page(path.read_text(encoding="utf-8"))


def number(cell):
    return float(cell.replace("−", "-"))


def test_the_page_needs_nothing_else_and_names_nobody(whole):
    assert not {"script", "iframe", "object", "embed", "form"} & {tag for tag, _ in whole.tags}
    links = [value for _, attributes in whole.tags for key, value in attributes.items() if key in ("src", "href")]
    assert all(link.startswith("data:") or link[1:] in whole.sections for link in links)
    assert any("default-src 'none'" in each.get("content", "") for each in whole.all("meta"))
    outside_images = re.sub(r'base64,[^"]*', "", whole.source)
    assert not re.search(r"url\(|@import|https?:|patient-|private-folder", outside_images)
    assert len(whole.source) < 600_000


def test_plots_decode_and_are_described(whole):
    assert len(whole.all("img")) == len(whole.all("figcaption")) >= 6
    for image in whole.all("img"):
        pixels = imread(io.BytesIO(base64.b64decode(image["src"].partition(",")[2])))
        assert pixels.std() > 0.01 and len(image["alt"]) > 20
        assert pixels.shape[1] / pixels.shape[0] == pytest.approx(int(image["width"]) / int(image["height"]), rel=0.01)


def test_the_same_fit_gives_the_same_bytes(whole, report):
    with style.context("dark_background"):
        assert report(joint(), plots=True).source == whole.source


@pytest.mark.parametrize("level", [0.95, 0.8])
def test_the_numbers_are_the_fits_own(report, level):
    page = report(joint(), level=level)
    (_, ratio, ratio_interval, per), (_, estimate, sd, interval), _, test = (
        row for row in page.rows if row[0] == "value(bili)"
    )
    key = "death", "value(bili)"
    row = joint().summary(level).loc[key]
    shown = [number(cell) for cell in (estimate, sd, *interval.split(" to "))]
    assert shown == pytest.approx(row[["estimate", "sd", "lower", "upper"]].tolist(), abs=row["sd"] / 20)
    shown = [number(cell) for cell in (ratio, *ratio_interval.split(" to "))]
    expected = joint().hazard_ratios(level).loc[key, ["estimate", "lower", "upper"]].tolist()
    assert shown == pytest.approx(expected, abs=0.005) and per == "1 unit of log(bili)"
    assert number(test[3]) == pytest.approx(joint().proportional_hazards().loc[key, "p_value"], abs=0.0005)
    assert f"{level:.0%} credible intervals" in page.methods
    assert ["death", "terminal event", str((SUBJECTS["status"] == "dead").sum()), "120"] in [r[:4] for r in page.rows]


def test_equations(whole):
    assert "ηi(t) = β0 + β1 t + b0i + b1i t" in whole.text
    assert "hi(t) = h0(t) exp{β1 age + β2 drug + α1 value(bili)}" in whole.text


def test_labels_stay_text(report):
    script, dollars, formula = "<script>alert(1)</script>", "$x$ {0} {{ 7*7 }}", "=1+1"
    subjects = SUBJECTS.assign(arm=np.where(SUBJECTS["drug"] == "placebo", formula, script))
    outcomes = (
        jm.Longitudinal("`<i>` ~ year + (1 | id)", name=dollars),
        jm.Event(f"{DEAD} ~ arm + value(`{dollars}`)", baseline="weibull", name=script),
    )
    fit = fitted(*outcomes, visits=VISITS.rename(columns={"albumin": "<i>"}), subjects=subjects)
    page = report(fit, plots=True, title='"><u>&amp;')
    assert '"><u>&amp;' in page.text and f"arm[{formula}]" in page.text
    assert {key for image in page.all("img") for key in image} == {"src", "alt", "width", "height"}
    for each in (page, Page(fit._repr_html_()), Page(model(*outcomes)._repr_html_())):
        assert not {"script", "i", "u"} & {tag for tag, _ in each.tags}
        assert all(label in each.text for label in (script, dollars, "<i>"))


def test_a_failure_to_converge_comes_first_and_reaches_the_methods(report):
    with pytest.warns(jm.ConvergenceWarning):
        fit = fitted(BILI, method="mcmc", chains=2, draws=20)
    page = report(fit, plots=True)
    assert page.text.startswith("NOT CONVERGED") and "The fit converged" not in page.text
    assert page.text.index("This fit did not converge") < page.text.index("Data")
    assert "DID NOT CONVERGE" in page.methods and "2 chains of 20 draws" in page.methods
    assert any("chain" in image["alt"] for image in page.all("img"))
    assert "hazards" not in page.sections and "Proportional" not in page.text
    assert "did not converge" in fit._repr_html_()


def test_estimates_that_are_not_finite_still_make_a_report(report, monkeypatch):
    fit = fitted(BILI, DEATH)
    estimates = replace(fit._findings.estimates, covariance=np.nan * fit._findings.estimates.covariance)
    monkeypatch.setattr(fit, "_findings", replace(fit._findings, estimates=estimates, problems=["no peak was found"]))
    page = report(fit, plots=True)
    assert "n/a to n/a" in page.text and "checks" not in page.sections and len(page.all("img")) == 1


@pytest.mark.parametrize("passed", [True, False])
def test_a_failed_approximation_is_flagged(report, monkeypatch, passed):
    findings = joint()._findings
    monkeypatch.setattr(joint(), "_findings", replace(findings, diagnostics={"laplace_passed": passed}))
    page = report(joint())
    assert bool(re.search('role="alert"', page.source)) == ("failed its test" in page.methods) == (not passed)


def test_a_loaded_fit_leaves_out_what_needs_subjects(whole, report, tmp_path):
    joint().save(tmp_path / "fit.jm")
    page = report(jm.load(tmp_path / "fit.jm"), plots=True)
    assert "holds no subject's data" in page.text and "holds no subject's data" not in whole.text
    assert page.sections == [section for section in whole.sections if section != "checks"]
    assert page.rows == whole.rows[: len(page.rows)] and 0 < len(page.all("img")) < len(whole.all("img"))


def test_a_large_cohort_is_sampled_and_says_so(report, monkeypatch):
    for name in ("page._WORK", "figures._WORK", "subjects._FEWEST"):
        monkeypatch.setattr(f"jointmodels.display.report.{name}", 80)
    page = report(joint(), plots=True)
    assert "From a random 80 of the 120 subjects" in page.text
    assert "random sample of 80 subjects" in page.text and "to 120 subjects" in page.methods
    assert len(joint().random_effects()) == 2 * 120


def multi_state():
    ill = SUBJECTS.iloc[::2].assign(year=lambda table: table["years"] / 2, state="ill")
    last = np.where(SUBJECTS["status"] == "dead", "dead", np.where(SUBJECTS["id"].isin(ill["id"]), "ill", "well"))
    states = pd.concat(
        [SUBJECTS.assign(year=0.0, state="well"), ill, SUBJECTS.assign(year=SUBJECTS["years"], state=last)]
    )
    return fitted(
        jm.Event("Transition('well', 'ill') ~ age", baseline="exponential", name="onset"),
        jm.Event("Transition('well', 'dead') ~ 1", baseline="rw1", intervals=4, name="early"),
        jm.Event("Transition('ill', 'dead') ~ age", baseline="weibull", name="late", clock="reset"),
        visits=None,
        states=states[["id", "year", "state"]],
    )


def survey(method):
    subjects = SUBJECTS.assign(weight=SUBJECTS["age"], site=np.arange(120) % 12, region=np.arange(120) % 2)
    return fitted(BILI, DEATH, subjects=subjects, method=method, design=jm.Survey("weight", "region", "site"))


def several_markers(**options):
    albumin = jm.Longitudinal("albumin ~ year + (1 | id)", family="gamma")
    return model(BILI, albumin, **options).fit(VISITS, method="ml", threads=1, progress=False)


def dropped():
    subjects = SUBJECTS.assign(age=SUBJECTS["age"].mask(np.arange(120) < 3), entry=np.arange(120) % 2 * 0.05)
    events = [
        jm.Event(f"Surv(entry, years, status == '{status}') ~ age", baseline="weibull", name=status)
        for status in ("dead", "transplant")
    ]
    return fitted(*events, visits=None, subjects=subjects, missing="drop")


# How to fit each, phrases that its methods paragraph has, and phrases that it must not have.
KINDS = {
    "joint": (
        joint,
        ["Laplace", "penalised cubic spline", "current underlying level of log(bili)", f"version {jm.__version__})"],
        ["competing", "copula", "survey", "Weibull", "likelihood", "Dropped"],
    ),
    "no covariate": (
        lambda: fitted(jm.Event(f"{DEAD} ~ 1", baseline="exponential"), visits=None),
        ["time-to-event model", "constant baseline", "maximising the likelihood.", "Wald 95% confidence"],
        ["random", "prior", "posterior"],
    ),
    "multi-state": (
        multi_state,
        ["multi-state model", "from ill to dead", "clock that restarts", "4 equal intervals", "first-order"],
        ["competing", "longitudinal"],
    ),
    "survey": (
        lambda: survey("auto"),
        ["12 clusters in 2 strata", "10 degrees", "posterior modes", "confidence", "priors were"],
        ["credible", "Laplace"],
    ),
    "survey, ml": (lambda: survey("ml"), ["marginal pseudo-likelihood", "design-based"], ["prior"]),
    "naive": (
        lambda: jm.naive(model(BILI, DEATH), VISITS, SUBJECTS, using="first", method="ml", threads=1),
        ["Not corrected for measurement error", "first"],
        ["joint model", "underlying", "random"],
    ),
    "correlated errors": (
        several_markers,
        ["gamma (log link)", "bili and albumin at the same visit were correlated", "3 random effects were jointly"],
        ["independent", "hazard"],
    ),
    "independent errors": (
        lambda: several_markers(errors="independent", correlate=False),
        ["independent given the random effects", "except for correlations among bili:Intercept and bili:year."],
        ["copula"],
    ),
    "dropped": (dropped, ["117 subjects", "Dropped 3 subjects", "competing risks", "Delayed entry"], ["random"]),
    "own priors": (
        lambda: fitted(BILI, DEATH, method="laplace", priors={("death", "age"): jm.priors.Normal(0, 0.1)}),
        ["Normal(mean=0, sd=0.1) for age in death", "for the other regression coefficients"],
        ["Wishart"],
    ),
    "inla": (
        lambda: fitted(BILI, DEATH, method="laplace", priors="inla"),
        ["Normal(mean=0, sd=10) for regression", "Wishart(df=3, scale=1)", "rate=5e-05) on the precision", "PC("],
        ["standardised", "LKJ"],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_methods_paragraph_is_true_of_the_fit(report, kind):
    make, present, absent = KINDS[kind]
    page = report(fit := make())
    assert [phrase for phrase in present if phrase not in page.methods] == []
    assert [phrase for phrase in absent if phrase in page.methods] == []
    assert ("priors" in page.sections) == (fit.method != "ml")
    assert ("No subject or measurement was dropped" in page.text) == (kind != "dropped")


@pytest.mark.parametrize("kind", ["no covariate", "multi-state", "survey", "naive"])
def test_every_kind_of_fit_has_plots(report, kind):
    assert report(KINDS[kind][0](), plots=True).all("img")


def test_bad_arguments_are_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr("jointmodels.fit.presentation.report_html", pytest.fail)
    (data := tmp_path / "visits.csv").write_text("id")
    good = tmp_path / "fit.html"
    for path, options, error, message in [
        (tmp_path / "absent" / "fit.html", {}, FileNotFoundError, "absent"),
        (tmp_path, {}, IsADirectoryError, tmp_path.name),
        (data, {}, jm.ModelError, "visits.html"),
        (None, {}, jm.ModelError, "path must name a file"),
        (good, {"titel": "a"}, jm.ModelError, "Did you mean 'title'"),
        (good, {"title": 3}, jm.ModelError, "title must be text"),
        (good, {"level": 95}, jm.ModelError, "level must"),
        (good, {"plots": "no"}, jm.ModelError, "plots must"),
    ]:
        with pytest.raises(error, match=message):
            joint().report(path, **options)
    assert list(tmp_path.iterdir()) == [data] and data.read_text() == "id"


def test_terms_that_name_subjects_are_refused(report):
    visits = VISITS[VISITS["id"].isin(["patient-2", "patient-4", "patient-5"])]
    with pytest.raises(jm.ModelError, match="nobody's id"):
        report(fitted(jm.Longitudinal("albumin ~ C(id)"), visits=visits, subjects=None))


def test_stated_parameters_show_as_text_and_have_no_report(report):
    stated = model(BILI).at(joint().summary().drop(index="death", level="outcome"), [0, 1], 10)
    assert stated._repr_html_() is None
    with pytest.raises(jm.ModelError, match="stated parameters"):
        report(stated)


def test_notebook_styles_are_scoped_and_take_the_themes_colours():
    for html in (joint()._repr_html_(), model(BILI, DEATH)._repr_html_()):
        style = re.sub(r"/\*.*?\*/", "", re.search("<style>(.*)</style>", html, re.S)[1])
        selectors = [each.strip() for rule in re.findall(r"([^{}]+)\{", style) for each in rule.split(",")]
        assert selectors and all(each.split()[0] == ".jm" for each in selectors)
        assert set(re.findall(r"[ {;]color: *([^;]+)", style)) <= {"inherit"}
        assert "value(bili)" in Page(html).text and "<html" not in html
