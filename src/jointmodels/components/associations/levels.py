"""Terms that take a marker's level at one time."""

from jointmodels.components.associations.base import AssociationTerm, Sum, Trajectory


class Value(AssociationTerm):
    name = "value"
    unit = "{scale}"
    meaning = "the {current}{level}"
    equation = "{eta}({time})"
    keeps_level = True
    is_current_level = True
    is_observable = True

    def take(self, source: Trajectory[Sum]) -> Sum:
        return source.value(source.time)


class Mean(Value):
    name = "mean"
    on_response_scale = True


class Baseline(AssociationTerm):
    name = "baseline"
    unit = "{scale} at {start}"
    meaning = "the {level} at {start}"
    options = ("lag", "scale")
    is_constant = True
    uses_origin = True
    keeps_level = True
    is_observable = True

    def take(self, source: Trajectory[Sum]) -> Sum:
        return source.value(source.origin)


class Intercept(AssociationTerm):
    name = "intercept"
    unit = "the intercept of {scale}"
    meaning = "the subject's own intercept for {source}{on_scale}"
    options = ("lag", "scale")
    is_constant = True
    follows_trajectory = False
    carries_covariates = False
    is_observable = True
    needs_intercept = True

    def take(self, source: Trajectory[Sum]) -> Sum:
        return source.intercept()
