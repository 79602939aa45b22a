"""The priors that a user can choose, and the keys that say what they are for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from math import isfinite
from numbers import Real
from typing import Any, Self

import numpy as np

from jointmodels.errors import ModelError, require_choice, suggestion


@dataclass(frozen=True)
class Prior:
    """Every setting is a finite number, and all but a location are positive, so that the prior is proper."""

    def __new__(cls, *_: Any, **settings: Any) -> Self:
        # The generated __init__ would raise a TypeError, with no suggestion.
        for name in settings:
            require_choice(f"setting of {cls.__name__}:", name, (setting.name for setting in fields(cls)))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for setting in fields(self):
            if setting.type is float:
                self._check(setting.name, getattr(self, setting.name))

    def _check(self, name: str, value: Any) -> None:
        if not isinstance(value, Real) or not isfinite(value) or (name != "mean" and value <= 0):
            wanted = "a finite number" if name == "mean" else "finite and above zero"
            raise ModelError(f"{type(self).__name__} is not a proper prior: {name} must be {wanted}, not {value!r}.")


@dataclass(frozen=True)
class Normal(Prior):
    """On a positive parameter it is truncated at zero."""

    mean: float = 0.0
    sd: float = 1.0


@dataclass(frozen=True)
class StudentT(Prior):
    """On a positive parameter it is truncated at zero."""

    df: float = 3.0
    mean: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class HalfT(Prior):
    """For a positive parameter: Student's t, folded at zero."""

    df: float = 3.0
    scale: float = 1.0


@dataclass(frozen=True)
class Gamma(Prior):
    """With `on="precision"`, it is the law of 1 / SD²."""

    shape: float
    rate: float
    on: str = "value"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("setting of on=:", self.on, ("value", "precision"))


@dataclass(frozen=True)
class PC(Prior):
    """Penalised complexity: an exponential law for an SD, with P(SD > upper) = probability."""

    upper: float
    probability: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.probability >= 1:
            raise ModelError(f"PC is not a proper prior: probability must be below 1, not {self.probability!r}.")


@dataclass(frozen=True)
class LKJ(Prior):
    """For a correlation matrix. 1 is uniform, and more favours small correlations."""

    shape: float = 2.0


@dataclass(frozen=True)
class Wishart(Prior):
    """The inverse of the covariance is Wishart(df, inverse of scale), as in INLA.

    `scale` is a number, a diagonal or a matrix, in units of variance.
    `df` defaults to one more than the number of random effects.
    """

    df: float | None = None
    scale: Any = 1.0

    def __post_init__(self) -> None:
        if self.df is not None:
            self._check("df", self.df)
        try:
            matrix = np.asarray(self.scale, dtype=float)
            matrix = matrix if matrix.ndim > 1 else np.diag(matrix.reshape(-1))
            is_proper = np.allclose(matrix, matrix.T) and np.isfinite(np.linalg.cholesky(matrix)).all()
        except (TypeError, ValueError):
            is_proper = False
        if not is_proper:
            raise ModelError(f"Wishart is not a proper prior: scale must be positive definite, not {self.scale!r}.")


@dataclass(frozen=True)
class InformativeWishart(Prior):
    """A Wishart whose scale has the maximum-likelihood SDs on its diagonal. It uses the data twice.

    `df` defaults to q (q + 1) / 2 + 1 for q random effects.
    """

    df: float | None = None

    def __post_init__(self) -> None:
        if self.df is not None:
            self._check("df", self.df)


@dataclass(frozen=True)
class Ridge(Prior):
    """An outcome's standardised associations share a normal prior, whose SD is learnt and has this prior mean."""

    scale: float = 0.5


Key = tuple[str, str]
EVERY = "*"


@dataclass(frozen=True)
class PriorChoices:
    """Keys are (outcome, term). "associations", "smoothing" and "covariance" stand for groups, and "*" for all."""

    preset: str = "default"
    overrides: dict[Key, Prior] = field(default_factory=dict)

    @property
    def needs_likelihood_fit(self) -> bool:
        return any(isinstance(prior, InformativeWishart) for prior in self.overrides.values())

    def first(self, *keys: Key) -> Prior | None:
        """The user's prior under the first of these keys that has one."""
        return next((self.overrides[key] for key in keys if key in self.overrides), None)

    def as_written(self, blocks: tuple[tuple[str, ...], ...]) -> set[str]:
        """The outcomes with a prior on SDs or correlations, whose random effects must not be orthogonalised."""
        lkj = {name for (name, term), law in self.overrides.items() if isinstance(law, LKJ) and term != "errors"}
        whole = {name for block in blocks if lkj & {EVERY, *block} for name in block}
        return whole | {name for name, term in self.overrides if term.startswith("sd(")}


def _key(key: Any) -> Key:
    if isinstance(key, str):
        if key not in (words := ("correlation", "covariance", "errors", "associations", "smoothing", "preset")):
            groups = "'covariance', 'correlation', 'errors', 'associations' or 'smoothing'"
            raise ModelError(
                f"A prior's key is (outcome, term), as in the summary, or {groups}; not {key!r}. "
                f"{suggestion(key, words)}"
            )
        key = EVERY, key
    if not (isinstance(key, tuple) and len(key) == 2 and all(isinstance(part, str) for part in key)):
        raise ModelError(f"A prior's key is a pair of names, (outcome, term), not {key!r}.")
    return key[0], "covariance" if key[1] == "correlation" else key[1]


def choose_priors(priors: Any, outcomes: list[str]) -> PriorChoices:
    given = {"preset": priors} if isinstance(priors, str) else {} if priors is None else priors
    if not isinstance(given, Mapping):
        raise ModelError(f"priors must be 'inla', or a mapping from parameters to jm.priors objects, not {priors!r}.")
    preset = given.get("preset", "default")
    overrides = {}
    require_choice("set of priors", preset, ("default", "inla"))
    for written, prior in given.items():
        if written == "preset":
            continue
        if (key := _key(written))[0] == "correlation":
            raise ModelError("Correlations share a prior: use the key 'correlation', or (outcome, 'correlation').")
        if key[0] != EVERY:
            require_choice("outcome in priors=:", key[0], outcomes)
        if not isinstance(prior, Prior):
            raise ModelError(f"The prior for {written!r} must be such as jm.priors.Normal(0, 1), not {prior!r}.")
        if key in overrides:
            raise ModelError(f"priors= has two entries for {written!r}: a block takes LKJ or Wishart, not both.")
        overrides[key] = prior
    return PriorChoices(preset, overrides)
