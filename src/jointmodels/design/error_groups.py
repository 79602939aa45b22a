"""Outcomes whose errors at one visit are correlated."""

from typing import NamedTuple

from jointmodels.engine.lanes import Integers


class ErrorGroup(NamedTuple):
    """A Gaussian copula joins the normal scores of its members' errors."""

    members: tuple[str, ...]
    correlations: Integers  # (members, members): places among the naturals, the diagonal's holding 1
    partials: Integers  # the naturals that those are made from; see `engine.parameters`
