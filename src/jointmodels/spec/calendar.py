"""How dates become numbers on the model's clock."""

from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.arguments import checked_name

DAYS_IN = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}


def check_calendar(zero: object, unit: object) -> None:
    if unit is not None:
        require_choice("unit", unit, DAYS_IN)
    if zero is not None:
        checked_name("zero", zero)
        if unit is None:
            raise ModelError("zero= needs unit=, what to count dates in: 'days', 'weeks', 'months' or 'years'.")
