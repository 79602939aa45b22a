"""`fit.plot`: each method draws the table of the same name."""

from __future__ import annotations

from collections.abc import Callable
from inspect import signature
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np
import pandas as pd

from jointmodels.analysis.checks.terms import regressors
from jointmodels.analysis.densities import marginal_table, values_by_row
from jointmodels.analysis.measurements import measurement_table
from jointmodels.design.parameters import Reported
from jointmodels.design.priors import Priors, restore_priors
from jointmodels.design.reporting import row_index
from jointmodels.display.plots import accuracy, associations, checks, exposure, hazards, observed, parameters
from jointmodels.display.plots.panels import listed, selected
from jointmodels.engine.nuts import DIVERGED
from jointmodels.errors import ModelError, require_choice
from jointmodels.fit.base import FitBase
from jointmodels.fit.unconverged import Flagged
from jointmodels.fit.weighting import Weighting
from jointmodels.inference.estimates import Wald
from jointmodels.inference.result import Result
from jointmodels.spec.arguments import refuse_unknown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jointmodels.fit import Fit

_LEVEL = 0.95
_TABLES = ("visits", "subjects", "states")
_CROWDED = 48  # parameters, past which the correlations are drawn only when asked for


def _table(plot: Callable[..., Any], method: Callable[..., Any], *tables: Any, **options: Any) -> pd.DataFrame:
    """A misspelt option may have been meant for the plot or for its table."""
    found = [*signature(plot).parameters.values(), *signature(method).parameters.values()]
    for name in options:
        require_choice(f"argument of plot.{plot.__name__}():", name, (p.name for p in found if p.kind < p.VAR_KEYWORD))
    return method(*tables, **options)


class Plots(Flagged):
    """Each method returns a Matplotlib Figure, and draws on `ax` if given one Axes for each of its panels.

    `outcome` and `term` select panels, by one name or a list. Further `options` are those of the fit's method that
    makes the table, such as `level`, or the `visits` and `subjects` that a loaded fit needs.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._design = fit._design
        self._structure = fit._design.structure

    @property
    def _problems(self) -> list[str]:
        return self._fit._problems

    def __repr__(self) -> str:
        return f"Plots of a fit: {', '.join(f'.{name}()' for name in vars(Plots) if name[0] != '_')}"

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ModelError(f"Choose a plot, as in fit.plot.posteriors(). {self}.")

    def _of_subjects(self, options: dict[str, Any]) -> dict[str, Any]:
        if not len(self._design.cohort.ids) and not any(options.get(name) is not None for name in _TABLES):
            raise ModelError("A saved fit holds no subject's data, so pass the tables by name: visits=, subjects=.")
        return options

    def _rows(self, outcome: Any, term: Any) -> tuple[list[Reported], str]:
        """The summary's chosen rows, and a note if some are left out unasked."""
        names = row_index(rows := self._design.reported).to_frame(index=False)
        note = ""
        if outcome is None and term is None and len(rows) > _CROWDED and rows[-1].outcome == "correlation":
            names = names[names["outcome"] != "correlation"]
            note = "Without the correlations, which outcome='correlation' draws"
        return [rows[place] for place in selected(names, outcome=outcome, term=term).index], note

    def _priors(self) -> Priors | None:
        """A saved fit has only a record of its priors."""
        findings = self._fit._findings
        choices = self._fit._priors
        if isinstance(findings, Result):
            return findings.priors
        recorded = findings.prior_descriptions
        return None if recorded is None else restore_priors(self._design, choices, recorded)

    def _weighted(self, table: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
        """Subjects carry their survey weights into trends."""
        if self._design.cohort.survey is None and options.get("design") is None:
            return table.assign(weight=1.0)
        visits, subjects, states = (options.get(name) for name in _TABLES)
        cohort = self._fit._weighted_design_for(visits, subjects, states, options.get("design")).cohort
        weighted = table.assign(weight=table["id"].map(pd.Series(cohort.weights, cohort.ids)))
        return weighted.dropna(subset="weight")  # the cohort leaves out subjects of weight 0

    def trajectories(
        self,
        outcome: Any = None,
        *,
        by: str | None = None,
        ids: Any = None,
        lines: int = 50,
        visits: Any = None,
        subjects: Any = None,
        states: Any = None,
        design: Weighting = None,
        ax: Any = None,
        **unknown: Any,
    ) -> Figure:
        """The measurements of a sample of `lines` subjects, or of `ids`, under everyone's mean by period.

        `by` names an event, and sets apart those who had it. Means are weighted as in `Fit.usual_exposure`.
        """
        refuse_unknown(self.trajectories, "plot.trajectories()", unknown)
        names = listed(
            "longitudinal outcome", outcome, [n for n in self._design.predictors if n in self._structure.markers]
        )
        tables = self._of_subjects({"visits": visits, "subjects": subjects, "states": states})
        table = measurement_table(self._fit._weighted_design_for(**tables, design=design), names, by, ids, lines)
        return observed.trajectories(table, self._structure, {n: self._design.predictors[n].levels for n in names}, ax)

    def posteriors(
        self, outcome: Any = None, term: Any = None, *, level: float = _LEVEL, ax: Any = None, **unknown: Any
    ) -> Figure:
        """Each parameter's posterior density beside its prior's; or, without a posterior, its Wald approximation."""
        refuse_unknown(self.posteriors, "plot.posteriors()", unknown)
        estimates = self._fit._findings.estimates
        rows, note = self._rows(outcome, term)
        if isinstance(estimates, Wald) and not estimates.covariance.any():
            raise ModelError("Stated parameters have no uncertainty, so there is no density to draw.")
        is_wald = isinstance(estimates, Wald)
        with self._fit._workers.running():
            table = marginal_table(self._design, self._fit._findings, rows, None if is_wald else self._priors(), level)
        return parameters.marginals(table, "Wald approximation" if is_wald else "Posterior", level, note, ax)

    def traces(self, outcome: Any = None, term: Any = None, *, ax: Any = None, **unknown: Any) -> Figure:
        """Each parameter's draws in order, chain by chain, with any divergences."""
        refuse_unknown(self.traces, "plot.traces()", unknown)
        estimates = self._fit._findings.estimates
        rows, note = self._rows(outcome, term)
        if isinstance(estimates, Wald) or estimates.records is None:
            raise ModelError(f"Traces need chains, and this fit ({self._fit.method}) has none. Use method='mcmc'.")
        values = values_by_row(self._design, rows, estimates.draws).reshape(len(rows), *estimates.records.shape[:2])
        return parameters.traces(rows, values, estimates.records[..., DIVERGED] > 0, note, ax)

    def hazard_ratios(self, outcome: Any = None, term: Any = None, *, ax: Any = None, **options: Any) -> Figure:
        """A forest on one Axes, with what each ratio is per."""
        if not len(table := _table(self.hazard_ratios, self._fit.hazard_ratios, **options).reset_index()):
            raise ModelError("No term of this model has a single hazard ratio. For curves, see plot.hazard_curve().")
        return hazards.forest(selected(table, outcome=outcome, term=term), options.get("level", _LEVEL), ax)

    def baseline_hazard(
        self, outcome: Any = None, *, cumulative: bool = False, typical: bool = True, ax: Any = None, **options: Any
    ) -> Figure:
        """Each event's hazard at typical values, or else with every term at zero. Each stratum has a line."""
        options |= {"cumulative": cumulative, "typical": typical}
        table = _table(self.baseline_hazard, self._fit.baseline_hazard, **options)
        level = options.get("level", _LEVEL)
        return hazards.baselines(selected(table, outcome=outcome), self._structure, cumulative, level, ax)

    def hazard_curve(self, term: Any = None, *, outcome: Any = None, ax: Any = None, **options: Any) -> Figure:
        """Each non-linear association's hazard ratio against a `reference` value."""
        table = _table(self.hazard_curve, self._fit.hazard_curve, **options)
        table = selected(table, outcome=outcome, term=term)
        return hazards.ratio_curves(table, hazards.curve_units(self._design), options.get("level", _LEVEL), ax)

    def random_effects(self, outcome: Any = None, term: Any = None, *, ax: Any = None, **options: Any) -> Figure:
        """Each random effect's estimates in rank order, with their intervals."""
        if not self._design.covariance.names:
            raise ModelError("This model has no random effect.")
        table = _table(self.random_effects, self._fit.random_effects, **self._of_subjects(options))
        return observed.random_effects(selected(table, outcome=outcome, term=term), options.get("level", _LEVEL), ax)

    def residuals(self, outcome: Any = None, *, against: str | None = None, ax: Any = None, **options: Any) -> Figure:
        """Residuals of a `kind`, `against` "time", or their "expected" distribution, or by default both."""
        if options.get("kind") == "schoenfeld" and against in (None, "time"):
            return self.schoenfeld(outcome, ax=ax, **{key: value for key, value in options.items() if key != "kind"})
        table = selected(_table(self.residuals, self._fit.residuals, **self._of_subjects(options)), outcome=outcome)
        return checks.residuals(self._weighted(table, options), self._structure, against, ax)

    def schoenfeld(self, outcome: Any = None, term: Any = None, *, ax: Any = None, **options: Any) -> Figure:
        """Scaled Schoenfeld residuals, whose trend is the course of a coefficient over time."""
        if not len(
            table := _table(self.schoenfeld, self._fit.residuals, **self._of_subjects(options) | {"kind": "schoenfeld"})
        ):
            raise ModelError("Schoenfeld residuals need an event that happened, with a covariate or an association.")
        naturals = self._design.expand(self._fit._findings.estimates.centre[None])[0][0]
        coefficients = {
            (name, column.label): column.coefficient(naturals)
            for name, event in self._structure.events.items()
            for column in regressors(self._design, event)
        }
        table = self._weighted(selected(table, outcome=outcome, term=term), options)
        return checks.schoenfeld(table, self._structure, coefficients, ax)

    def predictive_check(self, outcome: Any = None, statistic: Any = None, *, ax: Any = None, **options: Any) -> Figure:
        """Observed statistics over their replicates: up to three for each outcome, or those named, or "all"."""
        table = _table(
            self.predictive_check, self._fit.predictive_check, **{"outcomes": outcome} | self._of_subjects(options)
        )
        return checks.predictive_check(table, self._structure, statistic, options.get("level", _LEVEL), ax)

    def exposure_density(
        self, outcome: Any = None, *, cumulative: bool = False, ax: Any = None, **options: Any
    ) -> Figure:
        """The density of usual exposure, beside those of one measurement and of personal means."""
        table = _table(
            self.exposure_density,
            self._fit.exposure_density,
            outcome,
            cumulative=cumulative,
            **self._of_subjects(options),
        )
        return exposure.densities(table, self._structure, cumulative, options.get("level", _LEVEL), ax)

    def marginal_association(
        self, outcome: str, on: Any = None, at: Any = None, *, outcome_level: Any = None, ax: Any = None, **options: Any
    ) -> Figure:
        """The association over `times`; or, with several `covariate_times` too, a heat map of lags.

        `outcome_level` selects among the panels of an ordinal or categorical outcome.
        """
        table = _table(self.marginal_association, self._fit.marginal_association, outcome, on, at, **options)
        if outcome_level is not None:
            if "level" not in table:
                raise ModelError(f"outcome_level= is for an outcome with levels, and {outcome} has none.")
            table = selected(table, level=[str(each) for each in np.atleast_1d(outcome_level)])
        pair = self._structure.markers[outcome], self._structure.markers[on]
        change = f"by {options.get('delta', 1):.4g}" if options.get("to") is None else f"to {options['to']}"
        return associations.marginal(table, pair, self._structure.time, change, options.get("level", _LEVEL), ax)

    def roc(self, *tables: Any, ax: Any = None, **options: Any) -> Figure:
        """ROC curves with their areas, for each event, landmark and horizon. The arguments are those of `Fit.roc`."""
        return accuracy.roc(self._fit.roc(*tables, **options), self._structure.time, ax)

    def calibration(self, *tables: Any, ax: Any = None, **options: Any) -> Figure:
        """Observed against predicted risk. The arguments are those of `Fit.calibration`."""
        table = self._fit.calibration(*tables, **options)
        return accuracy.calibration(table, self._structure.time, options.get("level", _LEVEL), ax)


class Plotting(FitBase):
    @property
    def plot(self) -> Plots:
        """Figures, as in `fit.plot.hazard_ratios()`."""
        return Plots(cast("Fit", self))
