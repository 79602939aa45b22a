"""A fitted model. Each module here adds the methods of one topic."""

from jointmodels.fit.associations import Associating
from jointmodels.fit.checks import Checking
from jointmodels.fit.criteria import compare
from jointmodels.fit.effects import Effects
from jointmodels.fit.evaluation import Evaluating
from jointmodels.fit.exposure import Exposures
from jointmodels.fit.prediction import Predicting
from jointmodels.fit.presentation import Presenting
from jointmodels.fit.saving import Saving
from jointmodels.fit.simulation import Simulating
from jointmodels.fit.subjects import Subjects

__all__ = ["Fit", "compare"]


class Fit(Presenting, Saving, Evaluating, Effects, Predicting, Associating, Checking, Exposures, Simulating, Subjects):
    """What `Model.fit` returns.

    Its tables have the columns `estimate` (posterior mean or MLE), `sd`, `lower`, `median` and `upper`,
    in the data's own units. `level` is the probability between `lower` and `upper`.
    """
