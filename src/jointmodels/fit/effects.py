"""What a covariate does to an event, directly and through markers."""

from jointmodels.fit.base import FitBase


class Effects(FitBase):
    pass
