"""A function of other terms, such as abs(slope(m)). It has no name of its own in a formula."""

from jointmodels.components.associations.base import AssociationTerm, Sum, Trajectory


class Expression(AssociationTerm):
    name = "expression"
    unit = "{written}"
    meaning = "{written}"

    def take(self, source: Trajectory[Sum]) -> Sum:
        return source.expression()
