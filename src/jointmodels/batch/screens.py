"""Marker screens: one model over many candidate columns, with control of the false-discovery rate."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.summary import check_level
from jointmodels.batch.inputs import (
    IN_A_TASK,
    check_options,
    data_rules,
    options_identity,
    portable,
    require_model,
    warn_if_all_failed,
)
from jointmodels.batch.runner import Finished, Runner, converged
from jointmodels.batch.starts import start_of, starting
from jointmodels.data.cohort import assemble_cohort
from jointmodels.data.sources import gather, used_columns
from jointmodels.data.tables import Table
from jointmodels.design.design import Design, make_design
from jointmodels.errors import DataError, ModelError, first_few, require_choice, suggestion
from jointmodels.inference.estimates import COLUMNS
from jointmodels.model import Model
from jointmodels.spec.arguments import is_number
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import plain_name
from jointmodels.spec.term_names import as_listed

Key = tuple[str, str]


def _placeholder(structure: Structure, tables: list[Table], given: Any) -> str:
    """The column that each candidate takes the place of."""
    columns = {name: name for marker in structure.markers.values() for name in marker.response_columns}
    if given is not None:
        columns = {name: marker.response_columns[0] for name, marker in structure.markers.items()} | columns
        require_choice("longitudinal outcome in placeholder=:", given, columns)
        return columns[given]
    if not columns:
        raise ModelError("screen() needs a model with a longitudinal outcome, for the candidates to stand in.")
    likely = [name for name in columns if not any(name in table for table in tables)] or list(columns)
    if len(likely) > 1:
        raise ModelError(f"Say with placeholder= which of {first_few(map(repr, likely))} the candidates stand in for.")
    return likely[0]


def _candidates(markers: Any, tables: list[Table]) -> dict[str, int]:
    """Which table each is in."""
    if isinstance(markers, str) or not isinstance(markers, Iterable) or not (names := list(map(plain_name, markers))):
        raise ModelError(f"markers must list the candidates' columns, not {markers!r}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ModelError(f"markers lists {first_few(map(repr, repeated))} more than once.")
    homes = {}
    for name in names:
        if not (holders := [place for place, table in enumerate(tables) if name in table]):
            columns = [column for table in tables for column in table.frame.columns]
            raise DataError(f"visits has no column {name!r}. {suggestion(name, columns)}")
        if len(holders) > 1:
            raise DataError(f"The candidate {name!r} is in several tables of visits. Stack them, or keep it in one.")
        homes[name] = holders[0]
    return homes


def _association_terms(design: Design, column: str) -> list[Key]:
    sources = [name for name, marker in design.structure.markers.items() if column in marker.response_columns]
    linked = [(name, each) for name, p in design.predictors.items() for each in p.linked]
    labels = {
        (name, label)
        for name, each in linked
        if any(plain.source in sources for plain in each.association.plain_terms)
        for label in each.labels
    }
    keys = [(row.outcome, row.term) for row in design.reported]
    return [(outcome, term) for outcome, term in keys if (outcome, term.replace("[trend]", "")) in labels]


@dataclass(frozen=True)
class _Screen:
    model: Model
    placeholder: str
    tables: list[Table]  # of visits
    shared: list[Table]  # the same, without the candidates
    homes: dict[str, int]
    subjects: Any
    options: dict[str, Any]
    terms: list[Key] | None
    level: float

    def _visits(self, marker: str) -> Any:
        tables = list(self.shared)
        home = self.homes[marker]
        frame = tables[home].frame.copy()
        frame[self.placeholder] = self.tables[home].series(marker)
        tables[home] = tables[home].holding(frame)
        return tables

    def _tested(self, design: Design) -> list[Key]:
        if not (terms := self.terms or _association_terms(design, self.placeholder)):
            raise ModelError(f"No outcome takes a term such as value({self.placeholder}). Add one, or give terms=.")
        terms = [as_listed(key, [(row.outcome, row.term) for row in design.reported]) for key in terms]
        for outcome, term in terms:
            require_choice("outcome in terms=:", outcome, (row.outcome for row in design.reported))
            require_choice(f"term of {outcome}:", term, (row.term for row in design.reported if row.outcome == outcome))
        return terms

    def check(self) -> None:
        """A slip in the model or the shared columns is one error, and not a table of failures."""
        structure = self.model._structure
        options = self.options
        rules = data_rules(self.options)
        errors = []
        for marker in self.homes:
            try:
                tables = self._visits(marker), self.subjects
                cohort = assemble_cohort(structure, *tables, rules, options.get("states"), options.get("design"))
                design = make_design(structure, cohort)
            except (DataError, ModelError) as error:
                errors.append(error)
            else:
                self._tested(design)
                return
        if len(errors) > 1 and len(set(map(str, errors))) == 1:
            raise errors[0]

    def __call__(self, marker: str, seed: int, start: Any = None) -> dict[str, Any]:
        options = starting(self.options, start) | IN_A_TASK
        fit = converged(self.model.fit(self._visits(marker), self.subjects, seed=seed, **options))
        terms = self._tested(fit._design)
        test = fit.contrast(terms, joint=True)
        return {
            "terms": terms,
            "start": None if start else start_of(fit),
            "estimates": fit.summary(self.level).loc[terms, COLUMNS].to_numpy(),
            "test": {name: test[name].iloc[0] for name in ("df", "p_value")} | {"method": fit.method},
        }


def _checked_terms(terms: Any) -> list[Key] | None:
    if terms is None:
        return None
    keys = [terms] if isinstance(terms, tuple) and all(isinstance(part, str) for part in terms) else terms
    if not isinstance(keys, list | tuple) or not keys or not all(isinstance(k, tuple) and len(k) == 2 for k in keys):
        raise ModelError(f"terms must list rows of the summary, as in [('death', 'value(marker)')], not {terms!r}.")
    return list(dict.fromkeys(keys))


def _estimate_columns(results: list[Finished]) -> pd.DataFrame:
    """With several terms, each has its own set of columns."""
    values = [each.value or {"terms": [], "estimates": []} for each in results]
    is_single = len({tuple(key) for value in values for key in value["terms"]}) <= 1
    rows = [
        {
            column if is_single else f"{outcome}: {term} {column}": number
            for (outcome, term), numbers in zip(value["terms"], value["estimates"], strict=True)
            for column, number in zip(COLUMNS, numbers, strict=True)
        }
        for value in values
    ]
    return pd.DataFrame(rows, columns=COLUMNS if is_single else None, dtype=float)


def _table(results: list[Finished], fdr: float, correction: Any) -> pd.DataFrame:
    from scipy.stats import false_discovery_control

    tests = pd.DataFrame([r.value["test"] if r.value else {} for r in results], columns=["df", "p_value", "method"])
    p_values = tests.p_value.astype(float)
    # A failed candidate was tried, so it counts, as one with no evidence.
    q_values = np.where(p_values.isna(), np.nan, false_discovery_control(p_values.fillna(1.0), method=correction))
    return _estimate_columns(results).assign(
        df=tests.df.astype("Int64"),
        p_value=p_values,
        q_value=q_values,
        discovery=q_values <= fdr,
        method=tests.method,
        reason=[each.reason for each in results],
    )


def screen(
    model: Model,
    visits: Any = None,
    subjects: Any = None,
    markers: Any = None,
    *,
    placeholder: str | None = None,
    terms: Any = None,
    fdr: float = 0.05,
    correction: str = "bh",
    level: float = 0.95,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
    checkpoint: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Fit the model once for each column in `markers`. Returns a row for each, the smallest p-value first.

    Each takes the place of the `placeholder`: by default the outcome that `visits` lacks, or the only one. The test is
    Wald's, of all association terms taken from it, or of `terms`. A `discovery` has a `q_value` of at most `fdr`, by
    Benjamini and Hochberg's `correction`, or by "by" (Benjamini and Yekutieli's). A failed fit has its `reason`.

    `workers`, `client` and `checkpoint` are as in `study`, and other `options` are those of `Model.fit`.
    """
    require_model("screen()", model)
    check_level(level)
    if not is_number(fdr) or not 0 < fdr < 1:
        raise ModelError(f"fdr must lie between 0 and 1, as in 0.05, not {fdr!r}.")
    require_choice("correction", correction, ("bh", "by"))
    runner = Runner(seed, workers, client, checkpoint, progress)
    structure = model._structure
    check_options(screen, model, options)
    sources = gather(structure, visits, subjects, options.get("states"))
    tables = sources.visits
    column = _placeholder(structure, sources.visits, placeholder)
    markers = list(markers) if isinstance(markers, Iterable) and not isinstance(markers, str) else markers
    homes = _candidates(markers, tables)
    terms = _checked_terms(terms)
    is_wide = all(table is sources.states for table in sources.subjects)
    subjects = None if is_wide else sources.by_event or sources.subjects[0]
    options = portable(options) | ({"states": sources.states} if sources.states else {})
    without = homes.keys() - used_columns(structure) | {column}
    shared = [table.holding(table.frame.loc[:, ~table.frame.columns.isin(without)]) for table in tables]
    work = _Screen(model, column, tables, shared, homes, subjects, options, terms, level)
    work.check()
    identity = {"model": model, "visits": tables, "subjects": subjects, "level": level}
    identity |= {"placeholder": column, "terms": terms} | options_identity(options)
    results = runner.run("Marker screen", work, list(homes), identity)
    warn_if_all_failed(results)
    table = _table(results, fdr, correction).set_axis(pd.Index(markers, name="marker", tupleize_cols=False))
    return table.sort_values("p_value", kind="stable")
