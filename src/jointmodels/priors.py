"""Priors that replace the defaults, in the data's own units.

jm.Model(..., priors={("death", "value(bili)"): jm.priors.Normal(0, 1), "correlation": jm.priors.LKJ(1)})
"""

from typing import NoReturn

from jointmodels.errors import suggestion
from jointmodels.spec.priors import LKJ, PC, Gamma, HalfT, InformativeWishart, Normal, Ridge, StudentT, Wishart

__all__ = ["LKJ", "PC", "Gamma", "HalfT", "InformativeWishart", "Normal", "Ridge", "StudentT", "Wishart"]


def __getattr__(name: str) -> NoReturn:
    # Not a ModelError: hasattr and the import system rely on this type.
    raise AttributeError(f"jm.priors has no {name!r}. {suggestion(name, __all__)}")
