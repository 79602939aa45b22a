"""Several fits of the same data, side by side."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.analysis.criteria import Criteria
from jointmodels.data.columns import label_text
from jointmodels.design.design import Design
from jointmodels.design.marker_parts import censored_side
from jointmodels.errors import DataError, ModelError


class _Scored(NamedTuple):
    """What one outcome's likelihood is a likelihood of."""

    label: str
    rows: NDArray[Any]  # the subjects of its measurements or events
    values: NDArray[Any]
    is_probability: NDArray[Any]  # a density cannot be compared with a probability


def _scored(design: Design) -> list[_Scored]:
    scored = []
    for name, marker in design.structure.markers.items():
        rows = design.cohort.markers[name]
        order = np.lexsort([rows.response, rows.time, rows.subject])
        is_probability = (censored_side(marker, rows.response) != 0) | marker.family.has_mass(rows.response)
        label = f"{marker.response} ({marker.family.name})"
        scored.append(_Scored(label, rows.subject[order], rows.response[order], is_probability[order]))
    for name, event in design.structure.events.items():
        follow_up = design.cohort.events[name]
        n = len(design.cohort.ids)
        cases = follow_up.select(follow_up.happened)
        # Splitting an episode changes nothing, so only events and each subject's time at risk count.
        times = np.concatenate(
            [cases.time, cases.end, np.bincount(follow_up.subject, follow_up.time - follow_up.start, n)]
        )
        scored.append(_Scored(str(event.response), cases.subject, times, ~np.isnan(cases.upper)))
    return scored


def _same(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first.shape == second.shape and bool(np.allclose(first, second, rtol=1e-6, atol=0))


def check_comparable(fits: dict[str, tuple[Design, str]]) -> None:
    (base_name, (base, base_method)), *others = fits.items()
    for name, (design, method) in others:
        pair = f"{base_name!r} and {name!r}"
        if (method == "ml") != (base_method == "ml"):
            raise ModelError(f"{pair} share no criterion: only one is a maximum-likelihood fit.")
        if list(map(label_text, base.cohort.ids)) != list(map(label_text, design.cohort.ids)):
            raise DataError(f"{pair} were fitted to different data: their subjects differ.")
        unmatched = _scored(design)
        if len(unmatched) != len(base.predictors):
            raise DataError(f"{pair} were fitted to different data: they have different numbers of outcomes.")
        for outcome in _scored(base):
            matches = [i for i, other in enumerate(unmatched) if all(map(_same, outcome[1:], other[1:]))]
            if matches:
                del unmatched[matches[0]]
            elif similar := [other.label for other in unmatched if _same(outcome.rows, other.rows)]:
                raise DataError(
                    f"{pair} have different data or response scales: {outcome.label} against {similar[0]}. "
                    "To compare log(y) with y, use family='lognormal'."
                )
            else:
                raise DataError(f"{pair} were fitted to different data: the rows of {outcome.label} differ.")


def comparison(fits: dict[str, Criteria]) -> pd.DataFrame:
    """Differences are from the fit that is best by the first criterion. Standard errors treat subjects as the units."""
    overall = pd.DataFrame([criteria.overall for criteria in fits.values()], pd.Index(list(fits), name="model"))
    names = ["aic", "bic"] if "aic" in overall else ["loo", "waic", "dic"]
    overall = overall.sort_values(names[0], kind="stable")
    best = fits[overall.index[0]].subjects
    table = pd.DataFrame(index=overall.index)
    for name in names:
        differences = np.array([fits[model].subjects[name].to_numpy() - best[name].to_numpy() for model in table.index])
        table[name] = overall[name]
        table[f"{name}_difference"] = differences.sum(axis=1)
        table[f"{name}_se"] = differences.std(axis=1, ddof=1) * np.sqrt(len(best))
    if "aic" in overall:
        return table.join(overall[["log_likelihood", "df"]])
    evidence = overall["log_evidence"]
    error = overall["log_evidence_error"]
    table["log_evidence"] = evidence
    table["log_evidence_difference"] = evidence - evidence.iloc[0]
    table["log_evidence_se"] = np.hypot(error, error.iloc[0]) * (np.arange(len(table)) > 0)
    return table.join(overall[["pareto_k", "unreliable_subjects"]])
