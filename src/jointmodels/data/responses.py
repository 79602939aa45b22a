"""The left sides of formulas as numbers, within their supports."""

import numpy as np
from numpy.typing import NDArray

from jointmodels.data.columns import as_numbers, is_labels, is_truth, label_text, quoted_values, spelling_key
from jointmodels.data.expressions import Evaluator
from jointmodels.errors import DataError, first_few
from jointmodels.spec.outcomes import Event, Longitudinal

Floats = NDArray[np.float64]


def marker_response(marker: Longitudinal, evaluator: Evaluator) -> tuple[Floats, str | None]:
    """The response, and for a binary one with labels, which of them is the success."""
    value, success = evaluator.value(marker.response), None
    if marker.family.name == "binomial" and is_labels(value) and as_numbers(value)[1].any():
        value = value.remove_unused_categories()
        levels = list(value.categories)
        if len(levels) > 2 or len(set(map(spelling_key, levels))) < len(levels):
            raise DataError(f"{marker.name}: a binomial outcome has two labels, not {first_few(map(repr, levels))}.")
        response, success = value.codes.astype(float), levels[-1]
    else:
        response = evaluator.numbers(marker.response)
    low, high = marker.bounds
    if (outside := ~marker.family.allows((response - low) / (high - low))).any():
        raise evaluator.fail(
            f"a {marker.family.name} outcome must be {marker.family.support}, but {marker.response} is "
            f"{quoted_values(response, outside)}",
            outside,
        )
    if response.min() == response.max():
        raise DataError(f"{marker.name}: {marker.response} is constant: always {quoted_values(value, slice(1))}.")
    if marker.family.name == "beta" and np.isin(response, marker.bounds).all():
        raise DataError(f"{marker.name}: every score is at a bound. For two values, use family='binomial'.")
    return response, success


def event_response(event: Event, evaluator: Evaluator) -> tuple[Floats, NDArray[np.bool_]]:
    time = evaluator.numbers(event.time)
    if (time < 0).any():
        raise evaluator.fail(f"the follow-up {event.time} is negative", time < 0)
    if not time.any():
        raise DataError(f"{event.name}: the follow-up {event.time} is zero for every subject.")
    status = evaluator.value(event.status)
    numbers, is_text = as_numbers(status if is_labels(status) else evaluator.numbers(event.status))
    if not is_truth(status) and not np.isin(numbers, (0, 1)).all():
        codes = sorted(set(np.asarray(status) if is_text.any() else numbers))
        shown = [repr(code) if is_text.any() else label_text(code) for code in codes]
        raise DataError(
            f"{event.name}: the status {event.status} must be 0/1 or true/false, but holds {first_few(shown)}. "
            f"Say which value is the event, as in Surv({event.time}, {event.status} == {shown[-1]})."
        )
    if not numbers.any():
        raise DataError(f"{event.name}: the event never happens: {event.status} holds for no subject.")
    return time, numbers == 1
