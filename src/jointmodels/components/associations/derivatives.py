"""Terms that take how fast a marker changes."""

from jointmodels.components.associations.base import AssociationTerm, Sum, Trajectory


class Slope(AssociationTerm):
    name = "slope"
    unit = "{scale} per {time}"
    meaning = "the {current}rate of change in the {level}"
    equation = "d{eta}({time}) / d{t}"
    derivative = 1

    def take(self, source: Trajectory[Sum]) -> Sum:
        return source.derivative(self.derivative)


class Acceleration(Slope):
    name = "acceleration"
    unit = "{scale} per {time}²"
    meaning = "the {current}acceleration of the {level}"
    equation = "d²{eta}({time}) / d{t}²"
    derivative = 2
