"""The numerical tests' only way into the library's internals."""

from pathlib import Path

import numba
import numpy as np
import pandas as pd
from scipy.optimize import brentq

from jointmodels.components.baselines import BASELINES
from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.design import design, hazard_parts, stitching
from jointmodels.design.baselines import Baseline
from jointmodels.design.design import make_design
from jointmodels.design.priors import SMOOTHING, SmoothPrior, resolve_priors
from jointmodels.design.quadrature import interval_nodes
from jointmodels.design.reporting import reported_values, row_index
from jointmodels.engine import jit, nuts, special
from jointmodels.engine.integral import integrate
from jointmodels.engine.joint import Joint
from jointmodels.engine.lanes import WIDTH, strip
from jointmodels.engine.layout import PartField
from jointmodels.engine.likelihood import Likelihood, evaluate_prior, from_lanes, to_lanes
from jointmodels.engine.workers import Workers
from jointmodels.inference import laplace, mode, sampling
from jointmodels.inference.chains import Chain

__all__ = [
    "ENGINE",
    "KERNEL",
    "JointDensity",
    "Problem",
    "count_evaluations",
    "limit_sampling",
    "make_sampling_seem_slow",
    "shrink_batches",
    "shrink_pilot",
    "shrink_probe",
    "smoothing_log_prior",
    "source_digest",
    "special_functions",
    "use_dense_baselines",
    "weibull_nodes",
]

ENGINE, KERNEL, source_digest = Path(jit.__file__).parent, integrate, jit.source_digest
smoothing_log_prior = SmoothPrior(("", ""), [], SMOOTHING).log_density
_SPECIAL = ["exp", "log", "log_gamma", "digamma", "log_series", "series_by_a", "series_by_b"]


@numba.njit(error_model="numpy")
def _special(arguments, results):
    for block in range(len(arguments)):
        x, out = strip(arguments[block]), strip(results[block])
        out[0], out[1] = special.exp(x[0]), special.log(x[0])
        out[2], out[3] = special.log_gamma(x[0])
        out[4], out[5], out[6] = special.log_beta_series(x[1], x[2], x[3])


def special_functions(x=1.0, series=(0.0, 1.0, 1.0)):
    """The kernels' functions of x, and their beta series at (x, a, b), as columns."""
    rows = np.column_stack(np.broadcast_arrays(x, *series))
    arguments = to_lanes(rows)
    results = np.zeros((len(arguments), len(_SPECIAL), arguments.shape[2]))
    _special(arguments, results)
    return pd.DataFrame(from_lanes(results)[: len(rows)], columns=_SPECIAL)


def weibull_nodes(ends, level):
    """The subject, time and weight of each node of a Weibull hazard's rule."""
    rule = Baseline.of(BASELINES["weibull"], np.empty(0), []).rule
    return interval_nodes(np.zeros(len(ends)), ends, (np.empty(0, dtype=np.intp), np.empty(0)), rule, level)


class Problem:
    """A model's likelihood and prior as functions of θ, in frames frozen at `theta`, a point near the start."""

    def __init__(self, model, visits, subjects=None, level=0, states=None, survey=None, threads=1):
        structure, self._priors = model._structure, model._priors
        cohort = assemble_cohort(structure, visits, subjects, DataRules(), states, survey)
        self._design = make_design(structure, cohort, self._priors.as_written(structure.blocks))
        self._likelihood = self._design.likelihood(Workers(threads))
        self.theta = self._design.start + np.random.default_rng(0).normal(0, 0.1, len(self._design.start))
        self._frames, self._rule = self._likelihood.frames(self.theta), self._likelihood.rule(level)

    @property
    def is_pooled(self):
        return bool(self._likelihood.layout.parts[:, PartField.POOLED].any())

    def parameters(self, thetas):
        """The summary's rows as columns, at each θ."""
        rows = self._design.reported
        return pd.DataFrame(reported_values(self._design, rows, np.atleast_2d(thetas)), columns=row_index(rows))

    def read(self, visits):
        """Other data under the same θ, for a model without random effects."""
        cohort = assemble_cohort(self._design.structure, visits, None, DataRules())
        self._likelihood = self._design.on(cohort).likelihood(Workers(1))
        self._frames = self._likelihood.frames(self.theta)

    def move(self, key, value):
        """Put a family's parameter at this value."""
        place = next(row.place for row in self._design.reported if (row.outcome, row.term) == key)

        def excess(coordinate):
            self.theta[place] = coordinate
            return np.log(self.parameters(self.theta)[key][0] / value)

        excess(brentq(excess, -12, 12))

    def log_likelihood(self, thetas):
        return self._likelihood.evaluate(np.atleast_2d(thetas), self._frames, self._rule)

    def by_subject(self, theta):
        return self._likelihood.by_subject(theta, self._frames, self._rule)

    def log_prior(self, thetas):
        return evaluate_prior(resolve_priors(self._design, self._priors).terms, np.atleast_2d(thetas))

    def log_prior_with_smoothing(self, thetas, log_sds):
        """Of θ but for the smooths' coordinates, and of the log SDs that those share."""
        terms = resolve_priors(self._design, self._priors).with_smoothing
        return evaluate_prior(terms, np.column_stack([thetas, log_sds]))[0]


class JointDensity:
    """What NUTS sees of a fit: a log density of the global coordinates, followed by the subjects'."""

    def __init__(self, fit):
        result = fit._result
        likelihood, transport = result.mode.target.likelihood, result.mixture.transport()
        model = likelihood.layout, likelihood.parameters, likelihood.lengths
        joint = Joint(*model, result.mode.target.frames, result.priors.with_smoothing, transport, *likelihood.rule(0))
        self._chain, self.n_global = Chain(joint, np.random.default_rng(0)), len(transport.origin)
        padding = np.arange(self.n_global, transport.axes.shape[1] * WIDTH)
        self._used = np.delete(np.arange(self._chain._state[nuts.CURRENT].size), padding)
        self.size = len(self._used)

    def __call__(self, position):
        state = self._chain._state.reshape(nuts.STATE_ROWS, -1)
        state[nuts.CURRENT, self._used] = position
        self._chain._transition(0.0)
        return self._chain._record[nuts.LOG_DENSITY], state[nuts.CURRENT + 1, self._used]


def make_sampling_seem_slow(monkeypatch):
    monkeypatch.setattr(sampling, "_QUICK_COST", 1e5)


def limit_sampling(monkeypatch, steps):
    """Let the default method take only so many leapfrog steps in each chain."""
    monkeypatch.setattr(sampling, "_MOST_COST", 0)
    monkeypatch.setattr(sampling, "_LEAST_MOST_STEPS", steps)


def shrink_batches(monkeypatch, size):
    """Pack so many subjects at a time. The list that is returned fills with whether each packing kept its batches."""
    kept = []

    def stitched(*arguments):
        packed = stitching.stitched(*arguments)
        kept.append(packed is not None)
        return packed

    monkeypatch.setattr(design, "stitched", stitched)
    monkeypatch.setattr(design, "BATCH", size)
    monkeypatch.setattr(stitching, "BATCH", size)
    return kept


def shrink_pilot(monkeypatch, size):
    """Take the first steps on so many subjects, if there are over four times as many."""
    monkeypatch.setattr(mode, "_PILOT", size)


def shrink_probe(monkeypatch):
    """Let the Laplace test find its draws costly, as in a huge cohort."""
    monkeypatch.setattr(laplace, "_TEST_COST", 0)


def use_dense_baselines(monkeypatch):
    monkeypatch.setattr(hazard_parts, "_band", lambda predictor, points: None)


def count_evaluations(monkeypatch):
    """A list that gains an item whenever a likelihood is evaluated."""
    calls, evaluate = [], Likelihood.evaluate
    monkeypatch.setattr(Likelihood, "evaluate", lambda *arguments: calls.append(None) or evaluate(*arguments))
    return calls
