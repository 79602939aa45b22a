"""Simulation studies: a model, its truth and a design give bias, RMSE and coverage."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from inspect import signature
from typing import Any

import pandas as pd

from jointmodels.analysis.simulation.truth import parameter_values
from jointmodels.analysis.summary import check_level
from jointmodels.batch.inputs import (
    check_options,
    in_memory,
    options_identity,
    portable,
    require_model,
    warn_if_all_failed,
)
from jointmodels.batch.performance import MEASURED, performance
from jointmodels.batch.quantities import given_truth
from jointmodels.batch.replicates import Experiment, Plan
from jointmodels.batch.runner import Finished, Runner, task_seed
from jointmodels.errors import ModelError, counted, require_choice
from jointmodels.model import Model
from jointmodels.spec.arguments import is_number, whole_number

MOST_REPLICATES = 1_000_000
_SHOWN = ["truth", "bias", "bias_mcse", "rmse", "empirical_sd", "mean_sd", "coverage", "coverage_mcse"]
_REDEFINED = (
    "Some parameters have no truth, as each fit learnt its own knots or scalings. State those in the formula, or "
    "study a derived quantity."
)


class StudyResult:
    """What `study` returns. Failed replicates are in `replicates` and `failures`, and in no other table."""

    def __init__(self, experiment: Experiment, results: list[Finished]) -> None:
        self._experiment = experiment
        self._results = results
        self._values = {each.key: each.value for each in results if each.reason is None}

    @property
    def replicates(self) -> pd.DataFrame:
        """Each replicate's seed, the method that ran, whether it converged, and otherwise the reason."""
        rows = [(key, seed, value and value["method"], why is None, why) for key, seed, value, why in self._results]
        return pd.DataFrame(rows, columns=["replicate", "seed", "method", "converged", "reason"]).set_index("replicate")

    @property
    def failures(self) -> pd.DataFrame:
        return self.replicates.query("not converged")[["seed", "reason"]]

    def estimates(self, derived: str | None = None) -> pd.DataFrame:
        """Each replicate's estimates beside the truth: of the parameters, or of the derived quantity so named."""
        names = list(self._experiment.derived)
        if derived is not None:
            require_choice("derived quantity", derived, names)
        tables = {
            replicate: value["parameters"] if derived is None else value["derived"][names.index(derived)]
            for replicate, value in self._values.items()
        }
        if not tables:
            empty = pd.DataFrame(columns=["replicate", "outcome", "term", *MEASURED])
            return empty.astype(dict.fromkeys(MEASURED, float))
        return pd.concat(tables, names=["replicate"]).reset_index("replicate").reset_index(drop=True)

    def summary(self, derived: str | None = None) -> pd.DataFrame:
        """Bias, RMSE, coverage, and the mean reported SD beside the empirical one, each with its Monte Carlo error."""
        rows = self.estimates(derived)
        return performance(rows, list(rows.columns[1 : -len(MEASURED)]))

    def data(self, replicate: int) -> tuple[Any, ...]:
        """The tables that a replicate was fitted to, drawn again."""
        if whole_number("replicate", replicate, 0) >= len(self._results):
            raise ModelError(f"The replicates are numbered from 0 to {len(self._results) - 1}, not {replicate}.")
        experiment = self._experiment
        seed = self._results[replicate].seed
        plan = experiment.planned(seed)
        return experiment.model.simulate(experiment.values, *plan, seed, baselines=experiment.baselines)

    def __repr__(self) -> str:
        reasons = Counter(each.reason for each in self._results if each.reason is not None)
        lines = [
            f"Simulation study of {counted(len(self._results), 'replicate')}, of which {len(self._values):,} "
            f"converged; {100 * self._experiment.level:g}% intervals"
        ]
        for name in (None, *self._experiment.derived) if self._values else ():
            lines += ["", name or "Parameters", self.summary(name)[_SHOWN].to_string(float_format="{:.3g}".format)]
        notes = [f"{count:,} failed: {reason}" for reason, count in reasons.most_common(5)]
        notes += [_REDEFINED] * any(value["is_redefined"] for value in self._values.values())
        return "\n".join(lines + [""] * bool(notes) + notes)


def _checked_derived(derived: Any) -> dict[str, Callable[[Any], Any]]:
    derived = {} if derived is None else derived
    if not isinstance(derived, Mapping) or not all(isinstance(k, str) and callable(f) for k, f in derived.items()):
        raise ModelError("derived must map names to functions of a fit, as in {'ratios': lambda f: f.hazard_ratios()}.")
    return dict(derived)


def _checked_truths(truths: Any, derived: Mapping[str, Any]) -> dict[Any, Any]:
    if not isinstance(truths := {} if truths is None else truths, Mapping):
        raise ModelError("truths must map names in derived=, or (outcome, term), to true values.")
    for key, value in truths.items():
        if not (isinstance(key, tuple) and len(key) == 2):
            require_choice("derived quantity in truths=:", key, derived)
        elif not is_number(value):
            raise ModelError(f"truths[{key!r}] must be a number, not {value!r}.")
    return {key: value if isinstance(key, tuple) else given_truth(key, value) for key, value in truths.items()}


def _check_analysis(analysis: Any, options: dict[str, Any]) -> None:
    if isinstance(analysis, Model):
        return check_options(study, analysis, options)
    if "threads" in options or not callable(analysis):
        raise ModelError("analysis must be a Model, or a function such as jm.naive; and its fits have one thread.")
    try:
        signature(analysis).bind("model", "visits", "subjects", **options)
    except TypeError as error:
        raise ModelError(f"analysis is called with the model, visits, subjects and any options: {error}.") from None


def _prepared(experiment: Experiment, seed: int) -> Experiment:
    """Try the first plan here, so that a slip in it is one error and not a table of failures."""
    plan = experiment.planned(task_seed(seed, 0))
    experiment.stated(plan)
    truths = experiment.derived_truths(plan)
    return experiment if experiment.is_random else replace(experiment, truths=experiment.truths | truths)


def study(
    model: Model,
    parameters: Any,
    visits: Any = None,
    subjects: Any = None,
    censoring: Any = None,
    replicates: int = 200,
    *,
    baselines: Any = None,
    plan: Callable[..., Any] | None = None,
    analysis: Model | Callable[..., Any] | None = None,
    derived: Mapping[str, Callable[[Any], Any]] | None = None,
    truths: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
    checkpoint: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> StudyResult:
    """Simulate from the model at `parameters`, fit, and repeat. Other `options` are those of `Model.fit`.

    `visits`, `subjects`, `censoring` and `baselines` are as in `Model.simulate`. To draw a design anew for each
    replicate, make any of the first three a function of a NumPy generator, or give a `plan` that returns them together.

    `derived` maps names to functions from a fit to a table of estimates. Their true values come from `Model.at`,
    unless they are in `truths`. `analysis` is another Model to fit, or a function called as `jm.naive` is.

    Fits run on `workers` local processes, or on a Dask `client`. With a `checkpoint` file, a repeated call resumes.
    """
    require_model("study()", model)
    check_level(level)
    if whole_number("replicates", replicates, 1) > MOST_REPLICATES:
        raise ModelError(f"A study may have at most {MOST_REPLICATES:,} replicates.")
    if plan is not None and not callable(plan):
        raise ModelError("plan must be a function of a random generator. Give a fixed design as visits= and subjects=.")
    runner = Runner(seed, workers, client, checkpoint, progress)
    analysis = model if analysis is None else analysis
    _check_analysis(analysis, options)
    values = parameter_values(parameters)
    derived = _checked_derived(derived)
    id = model._structure.id
    fixed = Plan(in_memory(visits, "visits", id), in_memory(subjects, "subjects", id), censoring)
    given = _checked_truths(truths, derived)
    options = portable(options)
    experiment = Experiment(model, values, baselines, fixed, plan, analysis, options, level, derived, given)
    identity = {"model": model, "parameters": values, "baselines": baselines, **fixed._asdict(), "plan": plan}
    identity |= {"analysis": None if analysis is model else analysis, "level": level, "truths": given}
    identity |= {"derived quantities": list(derived.items())} | options_identity(options)
    results = runner.run("Simulation study", _prepared(experiment, int(seed)), range(replicates), identity)
    warn_if_all_failed(results)
    return StudyResult(experiment, results)
