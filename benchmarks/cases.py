"""The benchmark cases: a model, a cohort and a time budget each."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import jointmodels as jm
from jointmodels import Event, Longitudinal

# Budgets hold on a machine where JMbayes2's default run of pbc1 takes this long.
REFERENCE_SECONDS = 19.0


@dataclass(frozen=True)
class Case:
    cohort: str
    time: str
    budget: float  # seconds for fit(), on two cores and with compiled kernels
    markers: list[Longitudinal]
    events: dict[str, str]  # formulas by name
    errors: str = "auto"

    def model(self, baseline: str = "spline") -> jm.Model:
        events = [Event(formula, baseline=baseline, name=name) for name, formula in self.events.items()]
        return jm.Model(*self.markers, *events, id="id", time=self.time, errors=self.errors)

    def load(self, data_folder: str | Path | None) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """COHORT_visits.csv, and COHORT_subjects.csv if there are events. PBC needs no folder."""
        if data_folder is None:
            if self.cohort != "pbc":
                raise FileNotFoundError(f"the {self.cohort} cohort is not bundled; name its folder")
            return jm.datasets.pbc()
        visits = pd.read_csv(Path(data_folder, f"{self.cohort}_visits.csv"))
        return visits, pd.read_csv(Path(data_folder, f"{self.cohort}_subjects.csv")) if self.events else None


_DEAD = "Surv(years, status == 'dead')"
_BILI = Longitudinal("log(bili) ~ year + (1 + year | id)")
_PROTEIN = Longitudinal("protein ~ age + (1 + age | id)")
_NUTRIENTS = ["cholesterol", "fiber", "fat", "energy"]
_INTAKES = [
    Longitudinal(f"{name} ~ female + bmi_z + age_z + black + recall + wave + (1 | id)", family="gamma")
    for name in _NUTRIENTS
]
_MORTALITY = {
    "death": "Surv(years, dead) ~ diabetes + female + age_z + " + " + ".join(f"value({n})" for n in _NUTRIENTS)
}

CASES = {
    "trial": Case(
        "trial",
        "time",
        0.6,
        [Longitudinal("y ~ time * trt + (1 + time | id)")],
        {"event": "Surv(stop, event) ~ trt + value(y)"},
    ),
    "pbc1": Case("pbc", "year", 0.4, [_BILI], {"death": f"{_DEAD} ~ drug + age + value(bili)"}),
    "pbc3": Case(
        "pbc",
        "year",
        2.5,
        [
            _BILI,
            Longitudinal("albumin ~ year + (1 + year | id)"),
            Longitudinal("spiders ~ year + (1 | id)", family="binomial"),
        ],
        {"death": f"{_DEAD} ~ age + value(bili) + value(albumin) + value(spiders)"},
        errors="independent",
    ),
    "pbc9": Case(
        "pbc",
        "year",
        20.0,
        [
            Longitudinal("bili ~ ns(year, knots=[1]) + (1 + ns(year, knots=[1]) | id)", family="lognormal"),
            Longitudinal("platelet ~ year * drug * sex + (1 + year | id)", family="poisson"),
            Longitudinal("ast ~ year + (1 | id)", family="lognormal"),
            Longitudinal("protime ~ year + (1 | id)", family="lognormal"),
            Longitudinal("albumin ~ year + (1 | id)"),
            Longitudinal("ascites ~ year + (1 | id)", family="binomial"),
            Longitudinal("spiders ~ year + (1 | id)", family="binomial"),
        ],
        {
            "death": f"{_DEAD} ~ value(bili) + value(platelet) + ranef(ascites)",
            "transplant": "Surv(years, status == 'transplant') ~ "
            "value(platelet) + value(ast) + ranef(albumin) + value(spiders)",
        },
        errors="independent",
    ),
    "nafld": Case(
        "nafld",
        "year",
        4.0,
        [Longitudinal("log(hdl) ~ year + age + male + (1 + year | id)")],
        {"death": "Surv(years, dead) ~ age + male + value(hdl)"},
    ),
    "diet": Case("diet", "year", 15.0, _INTAKES, _MORTALITY, errors="independent"),
    "nhanes": Case("nhanes", "year", 30.0, _INTAKES, _MORTALITY),
    "dmd_mixed": Case(
        "dmd_mixed", "age", 2.0, [_PROTEIN, Longitudinal("score ~ age + (1 + age | id)", family="beta")], {}
    ),
    "dmd_scaled": Case(
        "dmd_scaled",
        "age",
        4.0,
        [_PROTEIN, Longitudinal("score ~ age + value(protein) + (1 + age | id)", family="beta")],
        {},
    ),
}
