"""What goes into a report."""

from importlib.metadata import version
from typing import Any

import pandas as pd

from jointmodels.analysis.checks.proportional import OVERALL
from jointmodels.design.design import Design
from jointmodels.display.report import tables, words
from jointmodels.display.report.diagnostics import alerts, answers
from jointmodels.display.report.figures import figures
from jointmodels.display.report.mathematics import association_terms, equations
from jointmodels.display.report.methods import methods_paragraph
from jointmodels.display.report.rendering import render
from jointmodels.display.report.subjects import refuse_ids, sampled, testable_events
from jointmodels.inference.result import Result

_WORK = 100_000
_SIGNIFICANCE = 0.05


def _proportional_hazards(fit: Any) -> dict[str, Any]:
    tested = sampled(fit, _WORK)
    if not testable_events(tested._design):
        return {"tests": None}
    tests: pd.DataFrame = tested.proportional_hazards()
    doubtful = tests.index[tests["p_value"] < _SIGNIFICANCE]
    return {
        "tests": tables.proportionality_table(tests),
        "doubts": [f"{event} overall" if term == OVERALL else f"{term} on {event}" for event, term in doubtful],
        "untested": tests["p_value"].isna().any(),
        "significance": _SIGNIFICANCE,
        "n_tested": len(tested._design.cohort.ids),
    }


def report_html(fit: Any, title: str | None, level: float, plots: bool) -> str:
    """`fit` is a `Fit`, which this layer cannot import."""
    design: Design = fit._design
    findings = fit._findings
    structure = design.structure
    is_loaded = not isinstance(fit._findings, Result)
    refuse_ids(design)
    summary = fit.summary(level)
    ratios = fit.hazard_ratios(level) if structure.events else pd.DataFrame()
    return render(
        "page.html",
        title=title or f"A model of {words.listed(design.structure.names)}",
        kind=words.model_kind(design),
        structure=structure,
        synopsis=design.synopsis,
        is_loaded=is_loaded,
        converged=fit.converged,
        alerts=alerts(design, findings),
        estimate_name=words.estimate_name(findings),
        interval_name=words.interval_name(findings, level),
        is_anything_dropped=any(note.startswith("Dropped") or "left out" in note for note in design.synopsis.notes),
        data=tables.data_table(design),
        equations=equations(structure, [group.members for group in design.errors]),
        terms=association_terms(structure),
        estimates=tables.estimate_table(design, findings, summary, level),
        priors=None if findings.prior_descriptions is None else tables.prior_table(fit.priors()),
        answers=answers(findings),
        pictures=figures(fit, ratios, level) if plots else {},
        methods=methods_paragraph(design, findings, level, is_loaded),
        version=version("jointmodels"),
        ratios=tables.ratio_table(ratios, level) if len(ratios) else None,
        has_direct=any(ratios.get("direct", [])),
        **(_proportional_hazards(fit) if fit.converged and not is_loaded else {"tests": None}),
    )
