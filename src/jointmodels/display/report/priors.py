"""The priors that a fit really had, in a sentence."""

from jointmodels.design.design import Design
from jointmodels.display.priors import readable_prior, used_priors
from jointmodels.display.report.words import listed
from jointmodels.spec.priors import Key

__all__ = ["prior_sentence", "readable_prior"]


def prior_sentence(design: Design, descriptions: dict[Key, str]) -> str:
    return f"The priors were {listed(used_priors(design, descriptions), '; ')}."
