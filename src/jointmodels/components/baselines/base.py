"""What a baseline hazard must say about itself.

log h0(t) is a sum of columns, each a function of time that may be multiplied by a coefficient. The hazard's intercept
is not among them. The coefficients follow from standardised coordinates, which are fitted and have the default priors.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from jointmodels.engine.lanes import Floats

MOST_INTERVALS = 200

# A role chooses a coordinate's default prior. Those that are "smooth" share a normal law, whose SD is estimated.
Role = Literal["coefficient", "log shape", "smooth"]


class Parameter(NamedTuple):
    """A row of the summary."""

    name: str
    title: str  # as in "Weibull shape", where priors are described
    role: Role  # "coefficient" for any real number, and "log shape" for a positive one


class TimeAtRisk(NamedTuple):
    """The data on the baseline's own clock, with all strata together."""

    start: Floats  # of each episode
    end: Floats
    event_times: Floats


class Value(NamedTuple):
    """offset + weights @ coordinates, or offset + weights @ exp(coordinates)."""

    weights: Sequence[float] = ()
    offset: float = 0.0
    is_exponential: bool = False


class Scaling(NamedTuple):
    """How the coefficients follow from the coordinates. Both lists begin with those of the `parameters`, in order."""

    coordinates: list[tuple[str, Role]]  # a label, with {} where the stratum goes, and a role
    coefficients: list[Value]
    intercept: Value = Value()  # added to the hazard's intercept, to keep it nearly independent of the coordinates


class Column(NamedTuple):
    """scale × values × a coefficient."""

    values: Floats | None  # None is a column of ones
    coefficient: int | None  # its place in `Scaling.coefficients`, or None if there is none
    scale: float = 1.0


class Quadrature(NamedTuple):
    """What integrating it over time takes."""

    n_nodes: int  # over the whole of a subject's follow-up
    least_nodes: int = 3  # between two breaks
    is_singular: bool = False  # it may be zero or infinite at time 0
    is_stepwise: bool = False  # it is constant between its breaks


class Words(NamedTuple):
    """How it is described."""

    equation: str  # in ASCII, for a printed model; {intervals} is the number of steps
    phrase: str  # for a sentence of the report; {intervals} describes the steps
    html: str | None  # the right side of h0(t) = ..., with {0} for t, if it has a closed form
    hidden_priors: tuple[str, ...] = ()  # the kinds of prior that it has beyond its `parameters` and its smoothing


class BaselineForm(ABC):
    """One kind of baseline hazard. A subclass may give any of the properties as a plain attribute.

    `breaks` are the ends of the time at risk with the knots between them. They are empty if it takes no knots.
    """

    @property
    @abstractmethod
    def parameters(self) -> tuple[Parameter, ...]:
        """Its rows in the summary."""

    @property
    @abstractmethod
    def derived(self) -> tuple[tuple[str, Callable[..., float]], ...]:
        """The coefficients that follow from its `parameters`: the name of each, and a function of those."""

    @property
    @abstractmethod
    def is_parametric(self) -> bool:
        """Whether its `parameters` determine it. If not, the summary also leaves out the hazard's intercept."""

    @property
    @abstractmethod
    def least_knots(self) -> int:
        """How many knots it needs, or 0 if it takes no `knots=`."""

    @property
    @abstractmethod
    def takes_intervals(self) -> bool:
        """Whether its default knots make equal `intervals=`. If not, they are at quantiles of the event times."""

    @property
    @abstractmethod
    def spline_degree(self) -> int | None:
        """If its columns are the B-splines on its breaks, their degree. The kernels have a faster path for those."""

    @property
    @abstractmethod
    def quadrature(self) -> Quadrature: ...

    @property
    @abstractmethod
    def words(self) -> Words: ...

    @abstractmethod
    def scaling(self, at_risk: TimeAtRisk, breaks: Floats) -> Scaling:
        """Its coordinates, which must not depend on the unit of time."""

    @abstractmethod
    def columns(self, time: Floats, breaks: Floats) -> list[Column]:
        """The terms of log h0 at these times."""

    @abstractmethod
    def spanned(self, time: Floats) -> list[Floats]:
        """The functions of time whose coefficients it leaves free, so that a formula cannot have them again."""

    @abstractmethod
    def saved(self, breaks: Floats, places: Sequence[int]) -> dict[str, Any]:
        """Its keys in a saved fit. `places` say where its coefficients are among the model's parameters."""

    @abstractmethod
    def restored(self, entry: Any, n_parameters: int) -> tuple[Floats, list[int]]:
        """The breaks and places again, from a `storage.entries.Entry`, which checks each value as it is read."""


class Parametric(BaselineForm):
    """A baseline with a few named parameters and no knots. It saves each coefficient under its name."""

    is_parametric = True
    least_knots = 0
    takes_intervals = False
    spline_degree = None

    @property
    def _names(self) -> list[str]:
        return [*(parameter.name for parameter in self.parameters), *(name for name, _ in self.derived)]

    def saved(self, breaks: Floats, places: Sequence[int]) -> dict[str, Any]:
        return dict(zip(self._names, places, strict=True))

    def restored(self, entry: Any, n_parameters: int) -> tuple[Floats, list[int]]:
        return np.empty(0), [entry[name].whole(n_parameters) for name in self._names]
