"""What every association term has, and what it may ask of the outcome that it takes from."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol, TypeVar

from jointmodels.engine.lanes import Floats

Sum = TypeVar("Sum", covariant=True)  # a predictor's summands, in whatever form the caller keeps them


class Trajectory(Protocol[Sum]):
    """The source's linear predictor for some subjects, as one term reads it. Arrays have an entry for each."""

    @property
    def time(self) -> Floats:
        """The time at which the term is wanted, less any lag."""

    @property
    def origin(self) -> Floats:
        """Where the subject's model starts."""

    def value(self, time: Floats) -> Sum: ...

    def derivative(self, order: int) -> Sum: ...

    def integral(self, is_average: bool) -> Sum: ...

    def random_effect(self) -> Sum: ...

    def random_part(self) -> Sum: ...

    def intercept(self) -> Sum: ...

    def expression(self) -> Sum: ...


class AssociationTerm(ABC):
    """A function of another outcome that can stand in a formula, such as value() or slope().

    Its words are templates, which `analysis.hazards` and `display.report.words` fill.
    """

    options: ClassVar[tuple[str, ...]] = ("lag",)
    equation: ClassVar[str | None] = None  # in HTML, with {eta}, {time} and {t}; None if words say it better

    is_constant: ClassVar[bool] = False  # over time, for one subject
    on_response_scale: ClassVar[bool] = False
    derivative: ClassVar[int] = 0  # its order in time
    is_integral: ClassVar[bool] = False
    uses_origin: ClassVar[bool] = False
    follows_trajectory: ClassVar[bool] = True  # It needs the source's covariates, and not only its random effects.
    carries_covariates: ClassVar[bool] = True  # The source's fixed effects act through it.
    keeps_level: ClassVar[bool] = False  # It rises by 1 if the whole trajectory does.
    is_current_level: ClassVar[bool] = False  # It has the centre and spread of the marker itself.
    has_span: ClassVar[bool] = False  # It rises with the time covered if the whole trajectory rises by 1.
    is_observable: ClassVar[bool] = False  # One measurement can stand for it in a naive fit.
    names_effect: ClassVar[bool] = False  # It takes random effects, of which a second argument may name one.
    splits_effects: ClassVar[bool] = False  # Each random effect has a coefficient of its own.
    needs_intercept: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def unit(self) -> str:
        """What a hazard ratio is per."""

    @property
    @abstractmethod
    def meaning(self) -> str:
        """A phrase for a methods paragraph."""

    @abstractmethod
    def take(self, source: Trajectory[Sum]) -> Sum:
        """What it adds to a predictor, for a coefficient of 1."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.name)
