"""Models and fits in a notebook."""

import pandas as pd

from jointmodels.design.design import Design
from jointmodels.display.priors import describe_model_priors
from jointmodels.display.report.diagnostics import alerts
from jointmodels.display.report.mathematics import association_terms, equations
from jointmodels.display.report.rendering import render
from jointmodels.display.report.tables import data_table, estimate_table
from jointmodels.display.report.words import model_kind
from jointmodels.inference.result import Findings
from jointmodels.spec.priors import PriorChoices
from jointmodels.spec.structure import Structure


def model_html(structure: Structure, priors: PriorChoices) -> str:
    shared_errors = [structure.may_share_errors] * (len(structure.may_share_errors) > 1)
    return render(
        "model.html",
        structure=structure,
        equations=equations(structure, shared_errors),
        terms=association_terms(structure),
        priors=describe_model_priors(structure, priors),
    )


def fit_html(design: Design, findings: Findings, summary: pd.DataFrame, level: float) -> str:
    return render(
        "fit.html",
        kind=model_kind(design),
        synopsis=design.synopsis,
        account=findings.account,
        alerts=alerts(design, findings),
        data=data_table(design),
        estimates=estimate_table(design, findings, summary, level),
    )
