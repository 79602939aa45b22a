"""The baseline hazards, by the name that `Event(baseline=...)` takes. To add one, write its file and list it here."""

from jointmodels.components.baselines import exponential, gompertz, penalised, weibull
from jointmodels.components.baselines.base import BaselineForm

BASELINES: dict[str, BaselineForm] = {
    "spline": penalised.Spline(),
    "rw1": penalised.RandomWalk(order=1),
    "rw2": penalised.RandomWalk(order=2),
    "weibull": weibull.Weibull(),
    "exponential": exponential.Exponential(),
    "gompertz": gompertz.Gompertz(),
}
