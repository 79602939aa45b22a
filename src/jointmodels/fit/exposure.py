"""Usual exposure, apart from day-to-day noise."""

from jointmodels.fit.base import FitBase


class Exposures(FitBase):
    pass
