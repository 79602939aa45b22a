"""The families of longitudinal outcomes. To add one, subclass `Family` in a new file and list it here."""

from collections.abc import Callable

from jointmodels.components.families import (
    beta,
    binomial,
    counts,
    gamma,
    gaussian,
    hurdle,
    inverse_gaussian,
    levels,
    student,
)
from jointmodels.components.families.base import Family
from jointmodels.components.families.dispatch import define_kernels

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        gaussian.Gaussian(),
        gaussian.Lognormal(),
        student.Student(),
        gamma.Gamma(),
        inverse_gaussian.InverseGaussian(),
        hurdle.Hurdle(gaussian.Lognormal()),
        hurdle.Hurdle(gamma.Gamma()),
        beta.Beta(),
        binomial.Binomial(),
        binomial.BetaBinomial(),
        counts.Poisson(),
        counts.NegativeBinomial(),
        counts.ZeroInflatedPoisson(),
        counts.ZeroInflatedNegativeBinomial(),
        levels.Ordinal(),
        levels.Categorical(),
    )
}
# The number by which the engine asks for each kernel.
CODES = define_kernels(FAMILIES.values())


def family_names(has_trait: Callable[[Family], bool]) -> str:
    """Those with some trait, for a message: "the ordinal and categorical families"."""
    *most, last = (name for name, family in FAMILIES.items() if has_trait(family))
    return f"the {', '.join(most)} and {last} families" if most else f"the {last} family"
