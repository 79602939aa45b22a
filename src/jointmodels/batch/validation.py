"""Cross-validation by subject."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.analysis.accuracy.fates import scorable_events
from jointmodels.analysis.accuracy.requests import Windows, checked, places_among, risk_sets, with_outside_scores
from jointmodels.analysis.accuracy.tables import RiskSet, calibration_table, metric_table, risk_table, roc_table
from jointmodels.analysis.summary import check_level
from jointmodels.batch.inputs import IN_A_TASK, check_options, data_rules, options_identity, portable, require_model
from jointmodels.batch.runner import Finished, Runner, converged
from jointmodels.batch.starts import start_of, starting
from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.data.columns import Indices, is_missing, label_text
from jointmodels.data.expressions import name_ids
from jointmodels.data.fitted_labels import FittedLabels, labels_in
from jointmodels.data.records import Cohort
from jointmodels.data.sources import Sources, gather
from jointmodels.design.design import make_design
from jointmodels.errors import ConvergenceWarning, DataError, ModelError, counted
from jointmodels.fit.evaluation import foretold
from jointmodels.model import Model
from jointmodels.spec.arguments import whole_number


def _dealt(cohort: Cohort, n_folds: int, seed: int) -> Indices:
    """Subjects who had the same events are shuffled and dealt in turn. Their order is that of their ids."""
    n = len(cohort.ids)
    if n_folds > n:
        raise DataError(f"folds={n_folds} is more than the {counted(n, 'subject')}.")
    had = [np.bincount(each.subject[each.happened], minlength=n) > 0 for each in cohort.events.values()]
    return np.argsort(np.lexsort([np.random.default_rng(seed).permutation(n), *had])) % n_folds


def _folds(folds: Any, sources: Sources, cohort: Cohort, seed: int) -> tuple[Indices, list[Any]]:
    """Each subject's fold, and the folds' labels."""
    if not isinstance(folds, str):
        return _dealt(cohort, whole_number("folds", folds, 2), seed), list(range(1, int(folds) + 1))
    column = sources.per_subject("folds", folds, "A subject is in one fold.")
    column = column[places_among(sources.ids, cohort.ids, "subjects")]
    if is_missing(column).any():
        raise DataError(f"folds: {folds!r} is missing for {name_ids(cohort.ids, np.flatnonzero(is_missing(column)))}.")
    fold, labels = pd.factorize(column, sort=True)
    if len(labels) < 2:
        raise DataError(f"folds: {folds!r} must have at least two values.")
    return fold, list(labels)


@dataclass(frozen=True)
class _Fold:
    model: Model
    sources: Sources
    rules: DataRules
    options: dict[str, Any]
    sets: list[RiskSet]
    ids: NDArray[Any]
    fold: Indices
    labels: dict[str, dict[str, FittedLabels]]  # by outcome, from all the subjects

    def __call__(self, number: int, seed: int, start: Any = None) -> dict[str, Any]:
        fold = np.append(self.fold, -1)[places_among(self.ids, self.sources.ids, "subjects")]
        options = starting(self.options, start) | IN_A_TASK
        fit = converged(self.model.fit(**self.sources.as_arguments(fold != number), seed=seed, **options))
        # A rare label may be in this fold alone. The comparisons then read it as a fit to everyone would.
        for name, labels in self.labels.items():
            fit._design.predictors[name].encoder.frozen |= labels
        held_out = [each.select(self.fold == number) for each in self.sets]
        risks = foretold(fit, self.sources.as_arguments(), self.rules, held_out, self.ids)
        return {"risks": risks, "method": fit.method, "start": None if start else start_of(fit)}

    def pooled(self, results: list[Finished]) -> list[RiskSet]:
        """Of the folds that succeeded."""
        done = [each for each in results if each.reason is None]
        pooled = []
        for place, whole in enumerate(self.sets):
            own = checked(whole.select(np.isin(self.fold, [each.key for each in done])))
            risks = np.full(len(own.subject), np.nan)
            for each in done:
                risks[self.fold[own.subject] == each.key] = each.value["risks"][place]
            pooled.append(own.with_risks(risks, self.ids))
        return pooled


class Validation:
    """What `cross_validate` returns.

    `metrics` is the table of `Fit.evaluate`, from the pooled held-out `risks`. `folds` has a row for each fold, with
    the `reason` why any failed.
    """

    def __init__(self, sets: list[RiskSet], metrics: pd.DataFrame, risks: pd.DataFrame, folds: pd.DataFrame) -> None:
        self._sets = sets
        self.metrics = metrics
        self.risks = risks
        self.folds = folds

    def roc(self) -> pd.DataFrame:
        """As `Fit.roc`, from the held-out risks."""
        return roc_table(self._sets)

    def calibration(self, groups: int | None = 10, level: float = 0.95) -> pd.DataFrame:
        """As `Fit.calibration`, from the held-out risks."""
        return calibration_table(self._sets, groups, level)

    def __repr__(self) -> str:
        heading = f"Cross-validation of {counted(self.folds['subjects'].sum(), 'subject')} in {len(self.folds)} folds"
        return "\n".join([heading, *_failures(self.folds), "", self.metrics.to_string(float_format="{:.3f}".format)])


def _failures(folds: pd.DataFrame) -> list[str]:
    return [
        f"Fold {label_text(label)} failed, so its {counted(row.subjects, 'subject')} cannot be scored. {row.reason}"
        for label, row in folds[folds["reason"].notna()].iterrows()
    ]


def _fold_table(results: list[Finished], fold: Indices, labels: list[Any]) -> pd.DataFrame:
    methods = [each.value and each.value["method"] for each in results]
    reasons = [each.reason for each in results]
    columns = {"subjects": np.bincount(fold), "method": methods, "reason": reasons}
    table = pd.DataFrame(columns, pd.Index(labels, name="fold"))
    if all(reason is not None for reason in reasons):
        raise ModelError(f"Every fold failed. The first reason: {reasons[0]}")
    if failures := _failures(table):
        warnings.warn(" ".join(failures), ConvergenceWarning, stacklevel=3)
    return table


def cross_validate(
    model: Model,
    visits: Any = None,
    subjects: Any = None,
    landmark: Any = None,
    horizon: Any = None,
    *,
    folds: int | str = 5,
    states: Any = None,
    event: Any = None,
    scores: Any = None,
    level: float = 0.95,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
    checkpoint: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> Validation:
    """Predict each fold of subjects from a fit to the others, and score the pooled risks as `Fit.evaluate` does.

    `folds` is their number, which are then balanced in events; or a column that gives each subject's, such as a
    centre. `workers`, `client` and `checkpoint` are as in `study`, and other `options` are those of `Model.fit`.
    """
    require_model("cross_validate()", model)
    check_options(cross_validate, model, options)
    check_level(level)
    runner = Runner(seed, workers, client, checkpoint, progress)
    structure = model._structure
    events = scorable_events(structure, event)
    windows = Windows.of(landmark, horizon)
    rules = data_rules(options)
    options = portable(options)
    sources = gather(structure, visits, subjects, states)
    cohort = assemble_cohort(structure, **sources.as_arguments(), rules=rules, survey=options.get("design"))
    design = make_design(structure, cohort)  # a slip in the model is one error, and not a table of failures
    sets = risk_sets(structure, cohort, events, windows)
    if scores is not None:
        sets = with_outside_scores(sets, scores, sources, structure.id, cohort.ids)
    fold, labels = _folds(folds, sources, cohort, seed)
    compared = {name: labels_in(predictor.encoder.frozen) for name, predictor in design.predictors.items()}
    work = _Fold(model, sources, rules, options, sets, cohort.ids, fold, compared)

    identity = {"model": model, **sources.as_arguments(), "folds": fold, "landmarks and horizons": windows.pairs}
    identity |= {"events": [each.name for each in events]} | options_identity(options)
    results = runner.run("Cross-validation", work, range(len(labels)), identity)
    table = _fold_table(results, fold, labels)
    pooled = work.pooled(results)
    risks = risk_table(pooled, {"id": cohort.ids, "fold": np.array(labels)[fold]})
    return Validation(pooled, metric_table(pooled, windows.are_listed, level), risks, table)
