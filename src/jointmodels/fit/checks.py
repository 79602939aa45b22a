"""Residuals and predictive checks."""

from jointmodels.fit.base import FitBase


class Checking(FitBase):
    pass
