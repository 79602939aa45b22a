"""Terms that take only an outcome's random effects."""

from jointmodels.components.associations.base import AssociationTerm, Sum, Trajectory


class Deviation(AssociationTerm):
    name = "deviation"
    unit = "the deviation of {scale} from its fixed part"
    meaning = "the subject's {current}deviation from the fixed part of {source}"
    carries_covariates = False
    names_effect = True

    def take(self, source: Trajectory[Sum]) -> Sum:
        return source.random_part()


class RandomEffect(AssociationTerm):
    name = "ranef"
    unit = "the random {effect} of {scale}"
    meaning = "the subject's random effects in {source}"
    is_constant = True
    follows_trajectory = False
    carries_covariates = False
    names_effect = True
    splits_effects = True

    def take(self, source: Trajectory[Sum]) -> Sum:
        return source.random_effect()
