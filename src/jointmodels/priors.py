"""Priors that replace the defaults, in the data's own units.

jm.Model(..., priors={("death", "value(bili)"): jm.priors.Normal(0, 1), "correlation": jm.priors.LKJ(1)})
"""

from jointmodels.spec.priors import LKJ, PC, Gamma, HalfT, InformativeWishart, Normal, Ridge, StudentT, Wishart

__all__ = ["LKJ", "PC", "Gamma", "HalfT", "InformativeWishart", "Normal", "Ridge", "StudentT", "Wishart"]
