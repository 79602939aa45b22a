"""What an outcome's formula learnt from the fitted data: levels, compared labels, knots and scalings."""

from typing import Any

from jointmodels.data.columns import label_text
from jointmodels.data.fitted_labels import FittedLabels, labels_in
from jointmodels.design.matrices import Encoder
from jointmodels.design.predictors import Predictor
from jointmodels.spec.functions import MOST_BASIS_COLUMNS, bind
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.syntax import Call, Node, is_call, walk
from jointmodels.storage.entries import Entry

_BASES = ("scale", "poly", "ns", "bs")


def _learnt_bases(predictor: Predictor) -> dict[str, Call]:
    left = [predictor.outcome.response] if isinstance(predictor.outcome, Longitudinal) else []
    calls = [node for part in (*left, *predictor.right.factors) for node in walk(part) if isinstance(node, Call)]
    return {str(call): call for call in calls if call.function in _BASES and not bind(call)[1].get("raw")}


def _write_labels(labels: FittedLabels) -> dict[str, Any]:
    public = labels.without_rare()
    return {"shared": public.shared, "complete": public.complete}


def _read_labels(entry: Entry) -> FittedLabels:
    shared = entry["shared"].texts()
    entry["shared"].require(len(set(map(label_text, shared))) == len(shared), "be different labels")
    return FittedLabels(shared, [], entry["complete"].flag())


def write_encoding(predictor: Predictor) -> dict[str, Any]:
    encoder = predictor.encoder
    return {
        "bases": {text: encoder.frozen[text] for text in _learnt_bases(predictor)},
        "comparisons": sorted(text for text, value in encoder.frozen.items() if value is True),
        "labels": {key: _write_labels(labels) for key, labels in labels_in(encoder.frozen).items()},
        "units": {key: value for key, value in encoder.frozen.items() if isinstance(value, str)},
        "factors": [
            {"expression": str(factor), "levels": encoder.levels.get(factor), "columns": encoder.labels[factor]}
            for factor in predictor.right.factors
        ],
    }


def _read_basis(entry: Entry, call: Call) -> list[Any]:
    if call.function == "poly":
        return [_shift_and_divisor(step) for step in entry.each(bind(call)[1].get("degree", 1) + 1)]
    return _shift_and_divisor(entry) if call.function == "scale" else entry.breaks(MOST_BASIS_COLUMNS + 2)


def _shift_and_divisor(entry: Entry) -> list[float]:
    pair = entry.finite_numbers(2)
    entry.require(pair[1], "not divide by zero")
    return pair


def _read_levels(entry: Entry) -> list[Any]:
    levels = entry.value if entry.value in ([False, True], [True, False]) else entry.texts()
    entry.require(len(set(levels)) == len(levels) >= 2, "be two or more different labels")
    return [level if isinstance(level, str) else bool(level) for level in levels]


def _width(factor: Node, encoder: Encoder) -> int:
    if factor in encoder.levels:
        return len(encoder.levels[factor])
    while isinstance(factor, Call) and factor.function in ("(", "I"):
        factor = factor.arguments[0]
    if not (isinstance(factor, Call) and is_call(factor, "poly", "ns", "bs")):
        return 1
    options = bind(factor)[1]
    if factor.function == "poly":
        return int(options.get("degree", 1))
    without_knots = (1 if factor.function == "ns" else options.get("degree", 3)) + options.get("intercept", False)
    return int(without_knots + len(encoder.frozen[str(factor)]) - 2)


def read_encoding(entry: Entry, predictor: Predictor) -> None:
    """Fill the predictor's encoder."""
    encoder = predictor.encoder
    factors = predictor.right.factors
    encoder.frozen = dict.fromkeys(entry["comparisons"].texts(), True)
    encoder.frozen |= {key: _read_labels(labels) for key, labels in entry["labels"].members().items()}
    encoder.frozen |= {key: unit.text() for key, unit in entry["units"].members().items()}
    encoder.frozen |= {text: _read_basis(entry["bases"][text], call) for text, call in _learnt_bases(predictor).items()}
    by_expression = {saved["expression"].text(): saved for saved in entry["factors"].each(len(factors))}
    for factor in factors:
        entry["factors"].require(str(factor) in by_expression, f"describe {factor}")
        saved = by_expression[str(factor)]
        if not saved["levels"].is_null or is_call(factor, "C", "factor", "strata") or factor == predictor.category:
            encoder.levels[factor] = _read_levels(saved["levels"])
        encoder.labels[factor] = saved["columns"].texts(_width(factor, encoder))
