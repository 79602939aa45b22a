"""The integral of a hazard that is used after a fit is the one in the fitting kernels."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm
from support.saved_fits import fitted

from jointmodels import Event, Longitudinal
from jointmodels.analysis.simulation.truth import truth_at
from jointmodels.design.pieces import Form
from jointmodels.engine.workers import Workers
from jointmodels.posterior.hazards import BaselineTable, Hazard

DEATH = "Surv(years, status == 'dead') ~ age"
FLARE = "Surv(start, stop, flare) ~ dose"
EVENTS = {
    **{name: Event(DEATH + " + drug:year", name) for name in ("exponential", "weibull", "spline", "rw1")},
    "strata": Event(DEATH + " + strata(drug)", "weibull"),
    "delayed entry": Event("Surv(entry, years, status == 'dead') ~ age"),
    "gap times": Event(FLARE, "weibull", kind="recurrent", clock="reset"),
    "frailty": Event(FLARE + " + (1 | id)", "weibull", kind="recurrent"),
}


def at_estimates(outcomes):
    """The design, its parameters, and each subject's log-likelihood from the kernels, with fine rules."""
    fit = fitted(outcomes)
    design, theta = fit._design, fit._findings.estimates.centre
    likelihood = design.likelihood(Workers(1), time_level=2)
    rule = likelihood.rule(4 if design.covariance.names else 0)
    return design, truth_at(design, theta), likelihood.by_subject(theta, likelihood.frames(theta), rule)[0]


def event_log_likelihood(design, truth, event, effects):
    """Each subject's: the log hazard at each of their events, less their cumulative hazard."""
    episodes = design.cohort.events[event.name]
    hazard = Hazard(truth.trajectories, truth.naturals, design.structure, event, episodes)
    every = np.arange(len(episodes.subject))
    log_hazard = np.log(hazard.at(every, episodes.time, effects))
    cumulative = hazard.cumulative(every, episodes.start, episodes.time)(effects)
    return np.bincount(episodes.subject, episodes.happened * log_hazard - cumulative)


def over_one_effect(log_likelihood, truth, n_subjects):
    """The log of the likelihood's mean over a random effect, if there is one, by the trapezoid rule."""
    scores = np.linspace(-8, 8, 161)
    values = [log_likelihood(np.tile(score * np.diag(truth.root), (n_subjects, 1))) for score in scores]
    return logsumexp(values - scores[:, None] ** 2 / 2, axis=0) - logsumexp(-(scores**2) / 2)


@pytest.mark.parametrize("name", EVENTS)
def test_the_kernels_give_the_same_log_likelihood(name):
    design, truth, expected = at_estimates([EVENTS[name]])
    (event,) = design.structure.events.values()
    found = over_one_effect(lambda effects: event_log_likelihood(design, truth, event, effects), truth, len(expected))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def test_the_kernels_give_the_same_joint_log_likelihood():
    marker = Longitudinal("albumin ~ year + (1 | id)")
    design, truth, expected = at_estimates([marker, Event(DEATH + " + value(albumin)", name="death")])
    rows = design.cohort.markers["albumin"]
    (mean,) = truth.forms(marker, design.trajectories.observed_points(marker))
    (sigma,) = truth.naturals[design.predictors["albumin"].parameters]

    def joint(effects):
        measured = np.bincount(rows.subject, norm.logpdf(rows.response, mean(effects), sigma))
        return measured + event_log_likelihood(design, truth, design.structure.events["death"], effects)

    np.testing.assert_allclose(over_one_effect(joint, truth, len(expected)), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("baseline", ["weibull", "spline", "rw1"])
def test_a_baselines_table_is_its_cumulative_hazard(baseline):
    design, truth, _ = at_estimates([Event("Surv(years, status == 'dead') ~ 1", baseline, "death")])
    episodes = design.cohort.events["death"]
    times = np.union1d(14 * np.linspace(0, 1, 257) ** 2, episodes.time)
    table = BaselineTable(design.predictors["death"].strata[0].baseline, times)
    no_effects = np.empty((len(episodes.time), 0))
    hazard = Hazard(truth.trajectories, truth.naturals, design.structure, design.structure.events["death"], episodes)
    expected = hazard.cumulative(np.arange(len(episodes.time)), episodes.start, episodes.time)(no_effects)
    found = table.cumulative(Form(table.pieces, table.subject, truth.naturals)(no_effects))
    # The intercept is not part of the baseline, so the two agree up to one factor.
    ratio = found[times.searchsorted(episodes.time)] / expected
    np.testing.assert_allclose(ratio, ratio.mean(), rtol=1e-4)
