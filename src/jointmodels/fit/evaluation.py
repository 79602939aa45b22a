"""How far predictions can be trusted."""

from jointmodels.fit.base import FitBase


class Evaluating(FitBase):
    pass
