"""Which fits count as not converged, and that every result of one says so."""

import warnings
from functools import cache
from inspect import isfunction

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import optimize

import jointmodels as jm
from jointmodels.fit.plots import Plots

VISITS, SUBJECTS = jm.datasets.pbc()
BILI = jm.Longitudinal("log(bili) ~ year + (1 | id)")
MARK = "NOT CONVERGED"
PROBLEM = "R-hat"


def model(*outcomes, **options):
    return jm.Model(*outcomes, id="id", time="year", **options)


def death(right):
    return jm.Event(f"Surv(years, status == 'dead') ~ {right}", name="death")


FEW = VISITS[VISITS["id"] <= 80], SUBJECTS[SUBJECTS["id"] <= 80]
JOINT = model(BILI, jm.Longitudinal("albumin ~ 1 + (1 | id)"), death("age + poly(value(bili), 2) + value(albumin)"))


@cache
def too_short():
    """Its estimates are tame enough for every method to run."""
    with pytest.warns(jm.ConvergenceWarning, match=PROBLEM):
        return JOINT.fit(*FEW, method="mcmc", chains=2, draws=20, threads=1)


def warned_once(call, problem=PROBLEM):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = call()
    (warning,) = (each for each in caught if issubclass(each.category, jm.ConvergenceWarning))
    assert problem in str(warning.message)
    assert warning.filename == __file__
    return result


def is_stamped(ax):
    return [text.get_text() for text in ax.texts].count(MARK) == 1


WINDOW = (*FEW, 2, 6)
ARGUMENTS = {
    "calibration": WINDOW,
    "contrast": (("death", "age"),),
    "effect": ("age", None, [5]),
    "evaluate": WINDOW,
    "marginal_association": ("bili", "albumin", 3),
    "predict": (*FEW, 2, [5]),
    "roc": WINDOW,
}
QUIET = {"converged", "diagnostics", "method", "plot", "report", "save"}


def public(cls):
    return [name for name in dir(cls) if not name.startswith("_")]


@pytest.mark.parametrize("name", sorted(set(public(jm.Fit)) - QUIET))
def test_every_result_warns_once_at_the_users_line(name):
    fit = too_short()
    if isfunction(getattr(jm.Fit, name)):
        result = warned_once(lambda: getattr(fit, name)(*ARGUMENTS.get(name, ())))
    else:
        warned_once(lambda: getattr(fit, name))
        result = warned_once(lambda: getattr(fit, name))  # a cached value still warns
    if isinstance(result, pd.DataFrame):
        assert str(result.head().round(2)).startswith(MARK)
        assert MARK in result._repr_html_()
        assert MARK not in result.to_csv()


@pytest.mark.parametrize("name", public(Plots))
def test_every_plot_warns_once_and_is_marked(name):
    plot = getattr(too_short().plot, name)
    figure = warned_once(lambda: plot(*ARGUMENTS.get(name, ())))
    assert figure.axes and all(map(is_stamped, figure.axes))


def test_only_the_given_axes_are_marked():
    ours, theirs = Figure().subplots(2)
    warned_once(lambda: too_short().plot.hazard_ratios(ax=ours))
    assert is_stamped(ours) and not theirs.texts


def test_a_method_added_later_warns_too():
    class Extended(jm.Fit):
        def twice(self):
            return self.summary() + self.summary()

    fit = object.__new__(Extended)
    vars(fit).update(vars(too_short()))
    assert MARK in str(warned_once(lambda: fit.twice()))


def test_a_call_that_fails_does_not_silence_the_next():
    with pytest.warns(jm.ConvergenceWarning), pytest.raises(jm.ModelError):
        too_short().criteria(by="nothing")
    warned_once(lambda: too_short().summary())


def test_what_states_the_problems_does_not_warn_and_loading_does(tmp_path):
    fit = too_short()
    assert not fit.converged and PROBLEM in fit.diagnostics["problems"][0]
    assert MARK in str(fit) and PROBLEM in fit._repr_html_()
    fit.report(tmp_path / "fit.html", plots=False)
    fit.save(tmp_path / "fit.jm")
    loaded = warned_once(lambda: jm.load(tmp_path / "fit.jm"))
    warned_once(lambda: loaded.predict(*FEW, 2, [5]))


def test_a_prediction_carries_the_mark():
    prediction = warned_once(lambda: too_short().predict(*FEW, 2, [5], ids=[2]))
    assert MARK in str(prediction) and PROBLEM in str(prediction)
    for table in (prediction.events, prediction.longitudinal, prediction.hazards):
        assert MARK in str(table)
    assert all(map(is_stamped, prediction.plot().axes))


def test_a_comparison_names_the_fit_at_fault():
    sound = JOINT.fit(*FEW, method="mcmc", chains=2, draws=500, threads=1)
    assert type(sound.summary()) is pd.DataFrame and not sound.plot.hazard_ratios().axes[0].findobj(is_mark)
    table = warned_once(lambda: jm.compare({"sound": sound, "short": too_short()}), "'short', that did not converge")
    assert MARK in str(table)


def test_attenuation_warns_once():
    plain = model(BILI, death("age + value(bili)"))
    with pytest.warns(jm.ConvergenceWarning):
        short = plain.fit(*FEW, method="mcmc", chains=2, draws=20, threads=1)
    naive = {"mean": jm.naive(plain, *FEW, method="ml")}
    assert MARK in str(warned_once(lambda: jm.attenuation(short, naive)))


def test_other_warnings_still_point_at_the_users_line():
    fit = model(BILI, death("age + value(bili)")).fit(*FEW, method="ml", threads=1)
    with pytest.warns(UserWarning, match="extrapolation|nobody has the event") as caught:
        fit.predict(*FEW, 2, [30])
        fit.effect("age", times=[30])
        fit.evaluate(*FEW, 2, 2.001)
    assert [warning.filename for warning in caught] == [__file__] * 3


def is_mark(artist):
    return hasattr(artist, "get_text") and artist.get_text() == MARK


def test_a_study_fails_a_replicate_whose_analysis_hides_its_fit():
    def analysis(truth, visits, subjects):
        return truth.fit(visits, subjects, method="mcmc", chains=2, draws=20, threads=1).summary()

    truth = model(jm.Longitudinal("y ~ 1 + (1 | id)"))
    values = {("y", "Intercept"): 0, ("y", "sigma"): 1, ("y", "sd(Intercept)"): 1}
    with pytest.warns(jm.ConvergenceWarning, match=f"Every fit failed.*{PROBLEM}"):
        study = jm.study(truth, values, visits=[0, 1, 2], subjects=30, replicates=2, analysis=analysis, workers=1)
    assert not study.replicates["converged"].any()


def ascites():
    marker = jm.Longitudinal("ascites ~ year + (1 + year | id)", family="binomial")
    return model(marker, death("age + value(ascites)"), priors={"correlation": jm.priors.LKJ(1)})


def test_a_gross_failure_of_laplace_is_not_converged():
    """Against the sampler, the upper end of the association's interval is 0.9 SD too low."""
    with pytest.warns(jm.ConvergenceWarning, match=r"too far from normal.*\(death, value\(ascites\)\).*'auto'"):
        assert not ascites().fit(VISITS, SUBJECTS, method="laplace", threads=1).converged


def test_a_survey_fit_is_held_to_the_same_test():
    subjects = SUBJECTS.assign(weight=1.0)
    with pytest.warns(jm.ConvergenceWarning, match=r"too far from normal.*\(death, value\(ascites\)\).*survey"):
        assert not ascites().fit(VISITS, subjects, design=jm.Survey("weight"), threads=1).converged


@pytest.mark.parametrize(
    "outcomes",
    [
        [
            jm.Longitudinal("log(bili) ~ ns(year, 3) * sex + (1 + ns(year, 3) | id)"),
            death("age + value(bili)"),
        ],
        [
            jm.Longitudinal("log(bili) ~ year + (1 + year | id)"),
            death("age + drug + value(bili)"),
            jm.Event("Surv(years, status == 'transplant') ~ age + drug + value(bili)", name="transplant"),
        ],
    ],
)
def test_a_mild_failure_of_laplace_is_converged(outcomes):
    """Against the sampler, no interval's end is out by more than 0.2 SD."""
    fit = model(*outcomes, priors={"correlation": jm.priors.LKJ(1)}).fit(VISITS, SUBJECTS, method="laplace", threads=1)
    assert fit.converged and not fit.diagnostics["laplace_passed"]


def test_the_tail_is_that_of_the_exact_profile():
    """Two groups of counts. Under flat priors the log rate ratio has the profile of a binomial's log odds."""
    counts = pd.DataFrame({"id": range(40), "year": 0.0, "x": np.repeat([0, 1], 20), "y": 0})
    counts.loc[[*range(20), 20, 21], "y"] = 1
    flat = {("y", term): jm.priors.Normal(0, 1000) for term in ("Intercept", "x")}
    with pytest.warns(jm.ConvergenceWarning, match=r"\(y, x\)"):
        fit = model(jm.Longitudinal("y ~ x", family="poisson"), priors=flat).fit(counts, method="laplace")

    def loss(log_ratio):
        return 22 * np.logaddexp(0, log_ratio) - 2 * log_ratio

    peak = optimize.minimize_scalar(loss).x
    fall = loss(peak - 3 * np.sqrt(1 / 2 + 1 / 20)) - loss(peak)
    assert fit.diagnostics["laplace_tail"] == pytest.approx(3 / np.sqrt(2 * fall), abs=0.005)
