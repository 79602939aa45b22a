"""Stated parameters in the form of a fit's findings, so that whatever follows from a fit has a true value."""

from dataclasses import replace
from typing import Any

import numpy as np

from jointmodels.analysis.simulation.study import Study
from jointmodels.analysis.simulation.truth import Key, stated_design
from jointmodels.data.synopsis import Synopsis
from jointmodels.design.design import Design
from jointmodels.design.parameters import Combination
from jointmodels.engine.lanes import Floats, Integers
from jointmodels.engine.likelihood import partial_coordinates
from jointmodels.engine.nodes import finest_level
from jointmodels.errors import ModelError
from jointmodels.inference.estimates import Wald
from jointmodels.inference.result import Findings, Levels

_SINGULAR = 1e-7  # an effect's SD given those before it, as a share of its own


def _covariance_coordinates(places: Integers, root: Floats, start: Floats) -> Floats:
    """A θ that holds the log SDs, and the inverse hyperbolic tangents of the partial correlations."""
    theta = start.copy()
    lower = np.linalg.qr(root.T).R.T
    lower = lower * np.sign(np.diag(lower))
    if not (np.diag(lower) > _SINGULAR * np.linalg.norm(root, axis=1)).all():
        raise ModelError(
            "at() needs random effects whose covariance is positive definite: no SD of zero, and no correlation of 1 "
            "or -1. Leave the effect out of the model, or give it a small SD."
        )
    theta[places[places >= 0]] = partial_coordinates(lower)[places >= 0]
    return theta


def stated_findings(study: Study, values: dict[Key, Any], baselines: Any) -> tuple[Design, Findings]:
    """The design's naturals are constants, so that only the covariance depends on θ."""
    for outcome in study.structure.predicted:
        for association in (each for each in outcome.right.associations if each.is_spline):
            raise ModelError(
                f"{outcome.name}: at() cannot hold {association.node}, as no spline equals a given function. "
                f"State it as poly({association.inner}, degree), or work out the true values from the function."
            )
    design, truth = stated_design(study, values, baselines)
    ledger = replace(design.ledger, naturals=list(map(Combination, truth.naturals.tolist())))
    design = replace(design.on(study.cohort), ledger=ledger, synopsis=Synopsis.of(study.cohort))
    theta = _covariance_coordinates(design.covariance.places, truth.root, ledger.start)
    finest = min(2, finest_level(len(truth.root)))
    findings = Findings(
        method="stated",
        estimates=Wald(theta, np.zeros((len(theta), len(theta)))),
        levels=Levels(working=finest, finest=finest, time=1),
        account="Stated parameters, without uncertainty",
        problems=[],
        diagnostics={},
    )
    return design, findings
