"""What comes next for a subject."""

from jointmodels.fit.base import FitBase


class Predicting(FitBase):
    pass
