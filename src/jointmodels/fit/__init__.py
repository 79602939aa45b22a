"""A fitted model. Each module here adds the methods of one topic."""

import os

from jointmodels.engine.workers import Workers, available_cores
from jointmodels.errors import ConvergenceWarning, warn
from jointmodels.fit.associations import Associating
from jointmodels.fit.checks import Checking
from jointmodels.fit.criteria import compare
from jointmodels.fit.effects import Effects
from jointmodels.fit.evaluation import Evaluating
from jointmodels.fit.exposure import Exposures
from jointmodels.fit.plots import Plotting
from jointmodels.fit.prediction import Predicting
from jointmodels.fit.presentation import Presenting
from jointmodels.fit.saving import Saving
from jointmodels.fit.simulation import Simulating
from jointmodels.fit.subjects import Subjects
from jointmodels.spec.arguments import whole_number
from jointmodels.storage.saved import read_fit

__all__ = ["Fit", "compare", "load"]


class Fit(
    Presenting,
    Saving,
    Evaluating,
    Effects,
    Predicting,
    Associating,
    Checking,
    Exposures,
    Simulating,
    Subjects,
    Plotting,
):
    """What `Model.fit` returns.

    Its tables have the columns `estimate` (posterior mean or MLE), `sd`, `lower`, `median` and `upper`,
    in the data's own units. `level` is the probability between `lower` and `upper`.
    """


def load(path: str | os.PathLike[str], threads: int | None = None) -> Fit:
    """The fit that `Fit.save` wrote. It summarises and predicts as it did, but holds none of the fitted subjects.

    Loading a fit that did not converge gives a `ConvergenceWarning`.
    """
    workers = Workers(available_cores() if threads is None else whole_number("threads", threads, 1))
    saved = read_fit(path)
    fit = Fit(saved.design, saved.findings, saved.priors, saved.rules, workers, None)
    fit._log_likelihood = saved.log_likelihood
    if not fit.converged:
        warn(f"The fit in {path} did not converge: {'; '.join(fit._problems)}.", ConvergenceWarning)
    return fit
