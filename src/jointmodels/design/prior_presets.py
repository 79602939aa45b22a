"""The kinds of parameter, and the prior of each by default and under `priors="inla"`."""

from dataclasses import dataclass
from math import sqrt

from jointmodels.design.design import Design
from jointmodels.design.parameters import Reported
from jointmodels.spec import priors as laws
from jointmodels.spec.priors import Prior

# The defaults are on the internal scale, where a marker and each of its columns have a spread of 1.
COEFFICIENT = laws.Normal(0.0, 2.5)
SD = laws.HalfT(3.0, 2.5)
LOG_SHAPE = laws.Normal(0.0, 1.0)
SMOOTHING = laws.Gamma(1.0, 2.0)
# A joint mixed model's association rests on these correlations, so a larger shape would pull it toward zero.
CORRELATION = laws.LKJ(1.0)
ERROR_CORRELATION = laws.LKJ(2.0)


@dataclass(frozen=True)
class Transformed:
    """A normal law for a parameter's log or logit."""

    law: laws.Normal
    scale: str

    def __str__(self) -> str:
        return f"{self.law} on its {self.scale}"


# INLAjoint 26.6.19 sets some of these, and leaves the rest to R-INLA. Both give a normal law by its precision.
_INLA_PRECISION = laws.Gamma(1.0, 5e-5, on="precision")
_INLA: dict[str, Prior | Transformed] = {
    "marker coefficient": laws.Normal(0.0, 10.0),
    "event coefficient": laws.Normal(0.0, 10.0),
    "association": laws.Normal(0.0, 10.0),
    "ranef association": laws.Normal(0.0, 1.0),
    "correlation": laws.Wishart(),  # It is also the law of that block's SDs.
    "lone sd": _INLA_PRECISION,
    "frailty sd": laws.Gamma(4.0, 1.0, on="precision"),
    "sigma": _INLA_PRECISION,
    "gamma shape": laws.Gamma(1.0, 0.01),
    "beta precision": laws.Gamma(1.0, 0.1),
    # INLA's law is for the logit of the correlation between trials, which is minus the log of this precision.
    "betabinomial precision": Transformed(laws.Normal(0.0, sqrt(1 / 0.4)), "log"),
    "probability": Transformed(laws.Normal(-1.0, sqrt(1 / 0.2)), "logit"),
    "smoothing": laws.PC(0.5, 0.01),
}
PRESETS = {"default": {}, "inla": _INLA}


def family_kind(family: str, parameter: str) -> str:
    """The kind of a marker family's parameter, such as "gamma shape"."""
    return "sigma" if parameter == "sigma" else f"{family} {parameter}"


def prior_kind(design: Design, row: Reported) -> str:
    """Rows of one kind have one prior, unless the user gives them another."""
    is_event = row.outcome in design.structure.events
    for stratum in design.predictors[row.outcome].strata if is_event else ():
        parameters = design.structure.events[row.outcome].baseline_form.parameters
        for parameter, natural in zip(parameters, stratum.baseline.coefficients, strict=False):
            if natural == row.natural:
                return parameter.title
    match row.kind:
        case "coefficient":
            return "event coefficient" if is_event else "marker coefficient"
        case "association":
            return "ranef association" if "ranef(" in row.term else "association"
        case "family":
            return family_kind(design.structure.markers[row.outcome].family.name, row.term)
        case "sd" if len(block_effects(design, row)) > 1:
            return "correlated sd"
        case "sd":
            return "frailty sd" if is_event else "lone sd"
        case "correlation" if not row.effects:
            return "errors"
    return row.kind


def block_effects(design: Design, row: Reported) -> list[int]:
    """The user's random effects that share a covariance with those of this row."""
    block_of = dict(zip(design.covariance.order, design.covariance.block_of, strict=True))
    return [effect for effect, block in block_of.items() if block == block_of[row.effects[0]]]


def inla_wishart(design: Design) -> laws.Wishart:
    """INLAjoint gives every block one df, which it takes from the largest block or marker."""
    blocks = design.covariance.block_of
    sizes = [blocks.count(block) for block in blocks]
    sizes += [len(design.predictors[name].effects) for name in design.structure.sources]
    return laws.Wishart(max(sizes) + 1.0)


def has_no_prior(row: Reported) -> bool:
    """A main effect of time can follow from other coefficients, with no coordinate of its own."""
    return row.kind == "coefficient" and row.place < 0
