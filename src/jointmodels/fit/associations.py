"""How one outcome changes with another."""

from jointmodels.fit.base import FitBase


class Associating(FitBase):
    pass
