"""Terms that take a marker's history: all of it, a trailing window, or with less weight on what is older."""

from jointmodels.components.associations.base import AssociationTerm, Sum, Trajectory


class _Integral(AssociationTerm):
    options = ("lag", "window", "half_life")
    is_integral = True
    uses_origin = True


class Area(_Integral):
    name = "area"
    unit = "{scale} × {time}"
    meaning = "the area under the {level} {span}"
    equation = '<span class="jm-integral">∫</span>{weight}{eta}(<var>s</var>) d<var>s</var>'
    has_span = True

    def take(self, source: Trajectory[Sum]) -> Sum:
        return source.integral(is_average=False)


class Average(_Integral):
    name = "average"
    unit = "the average {scale}"
    meaning = "the average of the {level} {span}"
    keeps_level = True

    def take(self, source: Trajectory[Sum]) -> Sum:
        return source.integral(is_average=True)
