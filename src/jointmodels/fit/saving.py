"""A fit as a file."""

from jointmodels.fit.base import FitBase


class Saving(FitBase):
    pass
