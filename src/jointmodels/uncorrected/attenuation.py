"""Uncorrected fits beside the joint fit, in the same units."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.hazards import association_unit, log_ratios
from jointmodels.analysis.summary import check_level
from jointmodels.errors import ModelError, first_few
from jointmodels.fit import Fit
from jointmodels.fit.unconverged import flagged
from jointmodels.inference.estimates import COLUMNS, LINEAR
from jointmodels.spec.arguments import refuse_unknown
from jointmodels.uncorrected.formulas import replaced_associations, stand_ins
from jointmodels.uncorrected.steps import check_per, step_of

_JOINT = "joint"


def _check_fits(joint: Any, naive: Any) -> None:
    fits = [joint, *naive.values()] if isinstance(naive, Mapping) else []
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits) or not joint._design.structure.markers:
        raise ModelError(
            "attenuation takes the joint fit and then named naive fits, as in "
            "jm.attenuation(fit, {'mean': jm.naive(model, visits, subjects)})."
        )
    if _JOINT in naive:
        raise ModelError(f"{_JOINT!r} names the first fit's rows; give the other fit another name.")
    own = set(log_ratios(joint._design).rows["unit"].items())
    for name, fit in naive.items():
        if unshared := sorted(own ^ set(log_ratios(fit._design).rows["unit"].items())):
            rows = first_few(f"({outcome}, {term}) per {per}" for (outcome, term), per in unshared)
            raise ModelError(f"{name!r} and the joint fit come from different models: only one of them has {rows}.")


def _units(joint: Fit, per: Any) -> pd.DataFrame:
    """For each hazard ratio: what it is to be per, and how many of the term's own units that is."""
    structure = joint._design.structure
    units = log_ratios(joint._design).rows[["per"]].assign(size=1.0)
    links = [
        (name, linked)
        for name, event in structure.events.items()
        for linked in joint._design.predictors[name].linked
        if linked.association in replaced_associations(structure, event)
    ]
    check_per(per, [linked.association.source for _, linked in links])
    for name, linked in links:
        if (unit := association_unit(structure, linked.association)) and (step := step_of(joint, linked, per)):
            label = step.label.replace("{unit}", unit.removeprefix("1 unit of "))
            for row in ((name, term) for term in linked.labels):
                units.loc[row, :] = label + units.loc[row, "per"].removeprefix(unit), step.size
    return units


def _typical(joint: Fit) -> dict[str, dict[str, float]]:
    """The joint fit's typical values, also under the names of the columns that stand in for its associations."""
    typical = {}
    for name in joint._design.structure.events:
        predictor = joint._design.predictors[name]
        typical[name] = dict(predictor.typical)
        for association in predictor.right.associations:
            if (value := predictor.typical.get(str(association.node))) is not None:
                typical[name] |= {column: value**power for power, column in enumerate(stand_ins(association), 1)}
    return typical


def _log_ratios(fit: Fit, typical: dict[str, dict[str, float]], level: float) -> pd.DataFrame:
    rows, values = log_ratios(fit._design, typical)
    return pd.DataFrame(fit._findings.estimates.summarise(values, [LINEAR] * len(rows), level), rows.index, COLUMNS)


@flagged
def attenuation(
    joint: Fit, naive: Mapping[str, Fit], per: Any = "term", level: float = 0.95, **unknown: Any
) -> pd.DataFrame:
    """Log hazard ratios and hazard ratios of a joint fit and of named `jm.naive` fits, in the same units.

    `per` is "term" (each term's own unit), "natural" (one more gram, say), "doubling", "sd" (of the usual value), or a
    mapping from markers to two values each. `relative` is a log hazard ratio over the joint fit's. With an
    interaction, every fit is taken at the joint fit's typical values.
    """
    refuse_unknown(attenuation, "attenuation()", unknown)
    _check_fits(joint, naive)
    check_level(level)
    units = _units(joint, per)
    typical = _typical(joint)
    tables = {
        name: _log_ratios(fit, typical, level).loc[units.index].mul(units["size"], axis="index")
        for name, fit in {_JOINT: joint, **naive}.items()
    }
    for table in tables.values():
        table[["ratio", "ratio_lower", "ratio_upper"]] = np.exp(table[["estimate", "lower", "upper"]])
        table["relative"] = table["estimate"] / tables[_JOINT]["estimate"]
        table["per"] = units["per"]
    stacked = pd.concat(tables, names=["method"]).reorder_levels(["outcome", "term", "method"])
    return stacked.iloc[np.arange(len(stacked)).reshape(len(tables), -1).T.ravel()]
