"""A survey's design, as columns of the subjects' table."""

from typing import Any

from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.arguments import checked_name, refuse_unknown


class Survey:
    """Names of the columns that hold sampling weights, strata, and clusters, which are nested in strata.

    `lonely` says what a stratum with one cluster adds to the variance: "error" refuses it, "certainty" adds nothing,
    "adjust" takes its distance from the mean of all clusters, and "average" adds what the other strata do on average.
    """

    def __init__(
        self,
        weights: str | None = None,
        strata: str | None = None,
        cluster: str | None = None,
        *,
        lonely: str = "error",
        **unknown: Any,
    ) -> None:
        refuse_unknown(Survey, "Survey", unknown)
        require_choice("setting of lonely=:", lonely, ("error", "certainty", "adjust", "average"))
        if weights is None and strata is None and cluster is None:
            raise ModelError("A Survey needs at least one of weights=, strata= and cluster=.")
        self.weights, self.strata, self.cluster = (
            None if name is None else checked_name(f"Survey's {role}", name)
            for role, name in (("weights", weights), ("strata", strata), ("cluster", cluster))
        )
        self.lonely = lonely

    def __repr__(self) -> str:
        return f"Survey({', '.join(f'{key}={value!r}' for key, value in vars(self).items() if value is not None)})"


def check_survey(design: object) -> None:
    if not isinstance(design, Survey | None):
        raise ModelError(f"design must be such as jm.Survey(weights='weight'), not {design!r}.")
