"""What is drawn, against the tables that it comes from."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from io import BytesIO, StringIO
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import jointmodels as jm
from jointmodels import Event, Longitudinal
from jointmodels.analysis.prior_draws import prior_draws
from jointmodels.design.priors import resolve_priors
from jointmodels.display.plots import hazards, marks
from jointmodels.engine.likelihood import evaluate_prior
from jointmodels.priors import LKJ, Gamma, HalfT, Normal, Ridge, StudentT, Wishart
from jointmodels.spec.priors import choose_priors

VISITS, SUBJECTS = (table[table.id <= 150] for table in jm.datasets.pbc())
SAVED = Path(__file__).parents[1] / "fixtures" / "version1"
DEATH = "Surv(years, status == 'dead') ~ "
PRIORS = {("death", "age"): Normal(0.02, 0.015), ("bili", "sigma"): Gamma(400, 1100), "correlation": LKJ(3)}
LABELS = ["_hidden", "$x$", "=1+1", "100% <script>"]
LONG = "Bilirubin at the CENTRAL LABORATORY, in $\\frac$ per decilitre"


@cache
def fitted(method="laplace"):
    model = jm.Model(
        Longitudinal("log(bili) ~ year + (1 + year | id)"),
        Longitudinal("albumin ~ year + (1 | id)"),
        Event(DEATH + "age + drug + poly(value(bili), 2) + value(albumin)", "weibull", "death"),
        id="id",
        time="year",
        priors=None if method == "ml" else PRIORS,
    )
    return model.fit(VISITS, SUBJECTS, method=method, threads=1)


@cache
def awkward():
    visits = VISITS.assign(**{LONG: VISITS.bili, "grade": VISITS.stage.map(dict(enumerate(LABELS, 1)))})
    subjects = SUBJECTS.assign(arm=np.array(LABELS)[SUBJECTS.id % 4], **{"$age$": SUBJECTS.age})
    model = jm.Model(
        Longitudinal(f"log(`{LONG}`) ~ year + (1 | id)", name="_b"),
        Longitudinal("grade ~ year", "ordinal", levels=LABELS),
        Event(DEATH + "`$age$` + strata(arm) + value(`_b`)", "weibull", "_death of $any$ cause, in or out of hospital"),
        id="id",
        time="year",
    )
    return model.fit(visits, subjects, method="ml", threads=1), visits, subjects


def only_axes(figure):
    (ax,) = figure.axes
    return ax


def has_line(ax, x, y, **tolerance):
    wanted = np.column_stack([x, y]).astype(float)
    return any(
        line.get_xydata().shape == wanted.shape and np.allclose(line.get_xydata(), wanted, **tolerance)
        for line in ax.lines
    )


def has_band(ax, x, table, **tolerance):
    wanted = np.column_stack([np.tile(x, 2), np.append(table["lower"], table["upper"])])
    corners = [np.vstack([path.vertices for path in each.get_paths()]) for each in ax.collections]
    return any(np.isclose(wanted[:, None], own, **tolerance).all(axis=2).any(axis=1).all() for own in corners)


def has_curve(ax, x, table):
    return has_line(ax, x, table["estimate"]) and has_band(ax, x, table)


def key_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def saved_text(figure):
    """As the user would save it, later and with their own settings."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file := StringIO(), format="svg")
    return [each.text for each in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


def layout_faults(figure):
    FigureCanvasAgg(figure).draw()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for ax in figure.axes:
        texts += [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
        for axis in (ax.xaxis, ax.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = [
                tick for tick in axis.get_major_ticks(len(axis.get_majorticklocs())) if low <= tick.get_loc() <= high
            ]
            texts += [label for tick in ticks for label in (tick.label1, tick.label2)]
    boxes = [
        (text.get_text(), text.get_window_extent().padded(-1))
        for text in texts
        if text.get_visible() and text.get_text()
    ]
    clipped = [text for text, box in boxes if not all(figure.bbox.contains(*corner) for corner in box.get_points())]
    return clipped + [(a, b) for (a, first), (b, second) in combinations(boxes, 2) if first.overlaps(second)]


@pytest.mark.parametrize("method", ["laplace", "ml"])
def test_hazards_are_those_of_the_tables(method):
    fit = fitted(method)
    table, ax = fit.hazard_ratios(level=0.8), only_axes(fit.plot.hazard_ratios(level=0.8))
    bars = np.array(ax.collections[0].get_segments())
    assert_allclose(bars[:, :, 0], table[["lower", "upper"]])
    assert has_line(ax, table["estimate"], bars[:, 0, 1])
    labels = dict(zip(ax.get_yticks(), (label.get_text() for label in ax.get_yticklabels()), strict=True))
    assert [labels[y] for y in bars[:, 0, 1]] == list(table.loc["death"].index)
    assert all(per in labels[y + 1] for y, per in zip(bars[:, 0, 1], table["per"], strict=True))
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Hazard ratio (80% interval)")
    printed = [[float(word.strip("()")) for word in text.get_text().split() if word != "to"] for text in ax.texts]
    assert_allclose(printed, table[["estimate", "lower", "upper"]], rtol=0.05)

    table = fit.baseline_hazard(cumulative=True, typical=True)
    assert has_curve(only_axes(fit.plot.baseline_hazard(cumulative=True)), table["time"], table)
    table, ax = fit.hazard_curve(reference=0), only_axes(fit.plot.hazard_curve(reference=0))
    assert has_curve(ax, table["value"], table) and has_line(ax, [0], [1]) and ax.get_xlabel() == "log(bili)"


@pytest.mark.parametrize("method", ["laplace", "ml"])
def test_densities_hold_the_summarys_intervals(method):
    fit = fitted(method)
    summary, figure = fit.summary(level=0.9), fit.plot.posteriors(level=0.9)
    assert len(figure.axes) == len(summary) and ("Prior" in key_of(figure)) == (method != "ml")
    for ax, (_, row) in zip(figure.axes, summary.iterrows(), strict=True):
        (x, density), shaded = ax.lines[0].get_data(), ax.collections[0].get_paths()[0].vertices[:, 0]
        inside = (x >= row["lower"]) & (x <= row["upper"])
        assert_allclose([shaded.min(), shaded.max()], row[["lower", "upper"]].astype(float))
        # The interval's ends come from a few thousand draws, whose share has a standard error near 0.005.
        assert np.trapezoid(density[inside], x[inside]) == pytest.approx(0.9, abs=1e-3 if method == "ml" else 0.025)


@pytest.mark.parametrize(
    ("row", "law"),
    [
        (("death", "age"), stats.norm(0.02, 0.015)),
        (("bili", "sigma"), stats.gamma(400, scale=1 / 1100)),
        (("correlation", "bili:Intercept, bili:year"), stats.beta(3.5, 3.5, -1, 2)),
        (("correlation", "bili:error, albumin:error"), stats.beta(2, 2, -1, 2)),
    ],
)
def test_priors_are_exact_laws_in_the_users_units(row, law):
    x, density = only_axes(fitted().plot.posteriors(*row)).lines[1].get_data()
    assert_allclose(density, law.pdf(x), atol=0.04 * law.pdf(law.median()))


def test_the_default_prior_of_an_sd_is_the_stated_half_t():
    scale = float(fitted().priors().loc[("albumin", "sigma"), "prior"].split(", ")[1].rstrip(")"))
    x, density = only_axes(fitted().plot.posteriors("albumin", "sigma")).lines[1].get_data()
    assert_allclose(density, 2 * stats.t(3, 0, scale).pdf(x), rtol=0.02)


@pytest.mark.parametrize(
    "priors",
    [
        {
            ("death", "Intercept"): StudentT(6, -3, 2),
            ("albumin", "year"): Normal(1, 2),
            ("death", "shape"): HalfT(4, 1),
        },
        {"covariance": Wishart(6, [1, 0.1, 2]), ("death", "value(albumin)"): Normal(0, 1)},
    ],
)
def test_prior_draws_follow_the_density_that_the_fit_uses(priors):
    design = fitted()._design
    resolved = resolve_priors(design, choose_priors(priors, list(design.predictors)))
    thetas = prior_draws(design, resolved, 20_000, np.random.default_rng(1))
    scores = evaluate_prior(resolved.terms, thetas)[1]
    # Stein's identities, which hold for each coordinate only under the density whose gradient this is.
    for values, expected in ((scores, 0), (scores * (thetas - thetas.mean(axis=0)), -1)):
        assert (np.abs(values.mean(axis=0) - expected) < 4.5 * values.std(axis=0) / np.sqrt(len(values))).all()


def test_a_ridge_prior_shares_one_sd():
    design = fitted()._design
    resolved = resolve_priors(design, choose_priors({"associations": Ridge(0.4)}, list(design.predictors)))
    shrunk = prior_draws(design, resolved, 20_000, np.random.default_rng(1))[:, resolved.smooths[0].places]
    assert_allclose(np.abs(shrunk).mean(axis=0), 0.4 * np.sqrt(2 / np.pi), rtol=0.045)  # four standard errors


def test_trajectories_show_the_chosen_subjects_and_everyones_means():
    ax = only_axes(fitted().plot.trajectories("bili", ids=[2, 7]))
    own = [VISITS[VISITS.id == each] for each in (2, 7)]
    assert_allclose(ax.lines[0].get_xdata(), [*own[0].year, np.nan, *own[1].year])
    assert_allclose(ax.lines[0].get_ydata(), np.log([*own[0].bili, np.nan, *own[1].bili]))
    yearly = VISITS[VISITS.year < 5].assign(year=lambda table: table.year // 1)
    figure = fitted().plot.trajectories("albumin", by="death", lines=0, visits=yearly, subjects=SUBJECTS)
    means = yearly.merge(SUBJECTS).eval("dead = status == 'dead'").groupby(["dead", "year"]).albumin.mean()
    assert key_of(figure) == ["Mean, no death", "Mean, death"]
    assert_allclose([line.get_ydata() for line in only_axes(figure).lines], means.unstack())


def test_period_means_are_weighted_and_have_t_intervals():
    time, values = np.repeat([0.0, 1.0], 20), np.random.default_rng(0).normal(size=40)
    table = marks.period_means(time, values, np.ones(40))
    assert_allclose(table.loc[1, ["lower", "upper"]], stats.ttest_1samp(values[20:], 0).confidence_interval())
    weighted = marks.period_means(time, values, np.arange(40))
    assert weighted.loc[0, "estimate"] == pytest.approx(np.average(values[:20], weights=np.arange(20)))


def test_subjects_plots_are_those_of_the_tables():
    fit = fitted()
    table = fit.random_effects().query("term == 'year'").sort_values("estimate")
    assert has_curve(only_axes(fit.plot.random_effects("bili", "year")), np.arange(1, len(table) + 1), table)

    table, (by_time, normal) = fit.residuals(seed=3).query("outcome == 'bili'"), fit.plot.residuals("bili", seed=3).axes
    assert has_line(by_time, table["time"], table["residual"])
    assert has_line(normal, stats.norm.ppf((np.arange(len(table)) + 0.5) / len(table)), np.sort(table["residual"]))

    table = fit.residuals(kind="cox_snell").sort_values("residual")
    hazard = np.cumsum(table["observed"] / np.arange(len(table), 0, -1))
    assert has_line(
        only_axes(fit.plot.residuals(kind="cox_snell", against="expected")), [0, *table["residual"]], [0, *hazard]
    )

    table, ax = fit.residuals(kind="schoenfeld").query("term == 'age'"), only_axes(fit.plot.schoenfeld(term="age"))
    assert has_line(ax, table["time"], table["residual"])
    assert has_line(ax, [0, 1], [fit.summary().loc[("death", "age"), "estimate"]] * 2)

    table, ax = fit.exposure_density("albumin"), only_axes(fit.plot.exposure_density("albumin"))
    assert has_curve(ax, table["value"], table) and has_line(ax, table["value"], table["personal_mean"])

    table = fit.predictive_check(outcomes="bili", replicates=20).query("statistic == 'sd_by_time'")
    ax = only_axes(fit.plot.predictive_check("bili", "sd_by_time", replicates=20))
    assert has_curve(ax, table["at"], table) and has_line(ax, table["at"], table["observed"])


def test_marginal_associations_are_curves_or_a_map():
    fit, times = fitted(), [0, 2, 5]
    table = fit.marginal_association("albumin", "bili", 0, times)
    assert has_curve(only_axes(fit.plot.marginal_association("albumin", "bili", 0, times=times)), times, table)
    table = fit.marginal_association("albumin", "bili", 0, times, [0, 1])
    ax = fit.plot.marginal_association("albumin", "bili", 0, times=times, covariate_times=[0, 1]).axes[0]
    assert_allclose(ax.collections[0].get_array(), table["estimate"].to_numpy().reshape(2, 3))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("year of albumin", "year of bili")


def test_accuracy_curves_are_those_of_the_tables():
    fit, window = fitted("ml"), (VISITS[VISITS.id <= 80], SUBJECTS[SUBJECTS.id <= 80], 2, 7)
    table, ax = fit.roc(*window), only_axes(fit.plot.roc(*window))
    assert has_line(ax, 1 - table["specificity"], table["sensitivity"])
    assert (
        ax.get_legend().get_texts()[0].get_text()
        == f"AUC {fit.evaluate(*window).loc[('death', 'auc'), 'estimate']:.3f}"
    )
    table = fit.calibration(*window, groups=4)
    assert has_curve(only_axes(fit.plot.calibration(*window, groups=4)), table["predicted"], table)


def test_a_predictions_curves_pass_through_its_tables():
    prediction = fitted().predict(VISITS, SUBJECTS, landmark=[1, 3], times=[5, 8])
    assert "first 6 of" in prediction.plot(outcome="bili", landmark=1).get_suptitle()
    bili, _, risk = prediction.plot(7, landmark=3).axes
    seen = VISITS.query("id == 7 and year <= 3")
    assert has_line(bili, seen.year, np.log(seen.bili)) and bili.get_title() == "id 7, landmark 3"
    for ax, line, table, name in ((bili, 2, prediction.longitudinal, "bili"), (risk, 0, prediction.events, "death")):
        rows, (x, y) = (
            table[(table.id == 7) & (table.landmark == 3) & (table.outcome == name)],
            ax.lines[line].get_data(),
        )
        assert (x[0], x[-1]) == (3, 8) and len(x) > 20
        # Closer times refine the integral over time, by far less than a risk's Monte Carlo error.
        assert_allclose(np.interp([5, 8], x, y), rows["estimate"], atol=1e-4)
        assert has_band(ax, rows["time"], rows, atol=1e-4)
    with pytest.raises(jm.DataError, match="no id '7'"):
        prediction.plot("7")
    with pytest.raises(jm.DataError, match=r"no landmark 2\. It has 1, 3"):
        prediction.plot(7, landmark=2)


def test_states_are_drawn_and_sum_to_one():
    tables = {name: pd.read_csv(SAVED / "multi-state" / f"{name}.csv") for name in ("visits", "subjects", "states")}
    figure = jm.load(SAVED / "multi-state" / "fit.jm").predict(**tables, landmark=1, times=6).plot(2, "states")
    curves = [line.get_ydata() for line in only_axes(figure).lines if len(line.get_ydata()) > 2]
    assert len(curves) == 3 and "state: ill" in key_of(figure)
    assert_allclose(np.sum(curves, axis=0), 1)


def test_traces_are_the_chains():
    model = jm.Model(Longitudinal("albumin ~ year + (1 | id)"), id="id", time="year")
    fit = model.fit(VISITS[VISITS.id <= 30], method="mcmc", threads=1)
    chains = fit.to_datatree().posterior["albumin"].sel(albumin_term="sigma").to_numpy()
    assert_allclose(
        [line.get_ydata() for line in only_axes(fit.plot.traces(term="sigma")).lines[: len(chains)]], chains
    )


def test_a_loaded_fit_draws_the_same(tmp_path):
    fitted().save(tmp_path / "fit.jm")
    loaded = jm.load(tmp_path / "fit.jm")
    for name, options in (("posteriors", {"term": "year"}), ("hazard_curve", {}), ("baseline_hazard", {})):
        for ax, original in zip(*(getattr(fit.plot, name)(**options).axes for fit in (loaded, fitted())), strict=True):
            assert all(has_line(ax, *line.get_data()) for line in original.lines)
    with pytest.raises(jm.ModelError, match="visits=, subjects="):
        loaded.plot.residuals()
    assert len(loaded.plot.trajectories(visits=VISITS, subjects=SUBJECTS).axes) == 2


def test_axes_of_the_users_own():
    axes = (figure := Figure()).subfigures(1, 2)[0].subplots(2, 1)
    assert fitted().plot.trajectories(ax=axes) is figure and all(ax.lines for ax in axes)
    ax = Figure().subplots()
    with pytest.raises(jm.ModelError, match=r"2 panels, but ax= holds 1 Axes.*outcome="):
        fitted().plot.trajectories(ax=ax)
    assert not ax.lines
    assert fitted().plot.hazard_ratios(ax=ax) is ax.figure


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda plot: plot.traces(), "method='mcmc'"),
        (lambda plot: plot.posteriors("bilii"), "Did you mean 'bili'"),
        (lambda plot: plot.posteriors([]), "no outcome to draw"),
        (lambda plot: plot.hazard_ratios(axs=None), "Did you mean 'ax'"),
        (lambda plot: plot.baseline_hazard(levl=0.9), "Did you mean 'level'"),
        (lambda plot: plot.trajectories(VISITS), "tables by name"),
        (lambda plot: plot.trajectories(by="drug"), "event to group by"),
        (lambda plot: plot.trajectories(ax=Figure()), "must be a Matplotlib Axes"),
        (lambda plot: plot.residuals("death", against="expected"), "kind="),
        (lambda plot: plot(), r"\.hazard_ratios\(\)"),
    ],
)
def test_refusals_say_why(call, message):
    with pytest.raises(jm.ModelError, match=message):
        call(fitted().plot)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("trajectories", [f"grade: {label}" for label in LABELS]),
        ("hazard_ratios", ["$age$", "_death of $any$ cause"]),
        ("baseline_hazard", LABELS),
        ("posteriors", ["cut(_hidden|$x$)"]),
        ("schoenfeld", ["$age$"]),
        ("predictive_check", LABELS),
        ("prediction", [*LABELS, "_death of $any$ cause"]),
    ],
)
def test_awkward_labels_stay_text_and_fit(name, expected):
    fit, visits, subjects = awkward()
    if name == "prediction":
        figure = fit.predict(visits, subjects, landmark=3, times=8, ids=[2]).plot()
    else:
        figure = getattr(fit.plot, name)(**{"replicates": 20} if name == "predictive_check" else {})
    texts = saved_text(figure)
    assert [label for label in expected if not any(label in (text or "") for text in texts)] == []
    assert layout_faults(figure) == []


def test_a_forest_of_many_terms_has_room_for_each():
    ratios = np.exp(np.linspace(-2, 2, 60))
    columns = {
        "estimate": ratios,
        "lower": ratios / 2,
        "upper": ratios * 2,
        "per": f"1 unit of {LONG}",
        "direct": False,
    }
    table = pd.DataFrame({"outcome": "death", "term": [f"site[{k}]" for k in range(60)], **columns})
    table.loc[3, ["estimate", "lower", "upper"]] = 1e-10, 0, np.inf
    figure = hazards.forest(table, 0.95, None)
    assert layout_faults(figure) == [] and figure.axes[0].get_xlim()[0] > 0.01


def test_a_large_cloud_is_thinned_but_keeps_its_extremes():
    values, ax = np.random.default_rng(0).normal(size=300_000), Figure().subplots()
    drawn = (points := marks.cloud(ax, values, values)).get_ydata()
    assert len(drawn) < 5200 and points.get_rasterized() and set(np.sort(values)[-50:]) <= set(drawn)
    assert_allclose(np.quantile(drawn, [0.25, 0.75]), np.quantile(values, [0.25, 0.75]), atol=0.03)


def test_threads_draw_the_same_and_nothing_is_left_behind():
    def image(_):
        (figure := fitted().plot.hazard_curve()).savefig(file := BytesIO(), format="png", dpi=60)
        return file.getvalue(), weakref.ref(figure)

    settings, alone = mpl.rcParams.copy(), image(0)[0]
    with ThreadPoolExecutor(4) as pool:
        images, figures = zip(*pool.map(image, range(4)), strict=True)
    gc.collect()
    assert set(images) == {alone} and not any(figure() for figure in figures) and mpl.rcParams.copy() == settings


def test_pyplot_is_used_only_to_show():
    script = f"""
import sys, jointmodels as jm
assert "matplotlib" not in sys.modules
figure = jm.load({str(SAVED / "laplace" / "fit.jm")!r}).plot.hazard_ratios()
assert figure._repr_png_()[0].startswith(b"\\x89PNG") and "matplotlib.pyplot" not in sys.modules
import matplotlib.pyplot as plt
plt.switch_backend("agg")
figure.show(), figure.show()
assert plt.get_fignums() == [1] and plt.gcf() is figure
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)
