"""Diet and death, corrected for the day-to-day noise of two 24-hour recalls.

python examples/dietary.py [SIZE | visits.csv subjects.csv]

Without files it simulates a cohort, of 2,500 unless told. `visits` needs id, year, recall (0 or 1) and the four
intakes. `subjects` needs id, years, dead, female, age_z, bmi_z, black, diabetes and wave. With weight, stratum and
psu, it is also fitted as a survey.
"""

import sys
from itertools import combinations

import numpy as np
import pandas as pd

import jointmodels as jm

NUTRIENTS = ["cholesterol", "fiber", "fat", "energy"]


def dietary_model(term, covariates="female + bmi_z + age_z + black + recall + wave", baseline="spline"):
    intakes = [
        jm.Longitudinal(f"{name} ~ {covariates} + (1 | id)", family="gamma", hold={"recall": 0}) for name in NUTRIENTS
    ]
    links = " + ".join(term.format(name) for name in NUTRIENTS)
    death = jm.Event(f"Surv(years, dead) ~ diabetes + female + age_z + {links}", baseline=baseline, name="death")
    return jm.Model(*intakes, death, id="id", time="year")


def simulated_cohort(n):
    rng = np.random.default_rng(1)
    subjects = pd.DataFrame({"id": range(n), "wave": rng.choice(["2009-2012", "2013-2016"], n)})
    subjects[["age_z", "bmi_z"]] = rng.normal(size=(n, 2))
    subjects[["female", "black", "diabetes"]] = (rng.random((n, 3)) < [0.5, 0.2, 0.15]).astype(int)
    visits = pd.DataFrame({"id": np.repeat(range(n), 2), "recall": [0, 1] * n, "year": 0.0})
    truth = {("death", "Intercept"): -2.3, ("death", "diabetes"): 0.4, ("death", "female"): -0.4, ("death", "age_z"): 1}
    rows = zip(
        NUTRIENTS, [320, 18, 85, 22], [2.3, 4.3, 4.3, 8.5], [0.35, 0.37, 0.27, 0.25], [0, -1, 0, 0.8], strict=True
    )
    for name, mean, shape, sd, association in rows:
        own = {"Intercept": np.log(mean), "female": -0.25, "recall": -0.04, "shape": shape, "sd(Intercept)": sd}
        truth |= {(name, term): value for term, value in own.items()} | {("death", f"value({name})"): association}
    for first, second in combinations(NUTRIENTS, 2):
        truth["correlation", f"{first}:Intercept, {second}:Intercept"] = 0.4
        truth["correlation", f"{first}:error, {second}:error"] = 0.5  # a big meal raises every intake
    visits, outcomes = dietary_model("value({})", "female + recall", "exponential").simulate(
        truth, visits, subjects, 10
    )
    return visits, subjects.merge(outcomes[["id", "years", "dead"]])


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}")


def per_unit(fit, naive, per):
    table = jm.attenuation(fit, naive, per=per).loc["death"]
    return table[["estimate", "sd", "ratio", "ratio_lower", "ratio_upper", "per"]]


match sys.argv[1:]:
    case []:
        visits, subjects = simulated_cohort(2500)
    case [size] if size.isdigit():
        visits, subjects = simulated_cohort(int(size))
    case [_, _] as files:
        visits, subjects = map(pd.read_csv, files)
    case _:
        sys.exit(__doc__)

# The hazard follows the log of usual intake.
model = dietary_model("value({})")
fit = model.fit(visits, subjects)
print(fit)
show("Usual intake, beside single days and personal means", fit.usual_exposure(percentiles=[5, 50, 95]))
show("Reliability of one recall, and of the mean of two", fit.reliability())

# The naive fit takes logs too, so the two differ only by the correction.
mean = jm.naive(model, visits, subjects, using="mean")
show("Joint model against the mean method", per_unit(fit, {"mean": mean}, "doubling"))
show("The same in natural units", per_unit(fit, {"mean": mean}, "natural"))
show("Proportional hazards", fit.proportional_hazards())

# The hazard follows each subject's intercept, in natural units.
model = dietary_model("intercept({}, scale='response')")
first = jm.naive(model, visits, subjects, using="first", order="recall")
baseline = model.fit(visits, subjects, start=fit)
show("Baseline intake: joint model against the first recall", per_unit(baseline, {"first": first}, "natural"))

if {"weight", "stratum", "psu"} <= set(subjects):
    design, model = jm.Survey(weights="weight", strata="stratum", cluster="psu"), dietary_model("value({})")
    weighted = model.fit(visits, subjects, design=design, start=fit)
    mean = jm.naive(model, visits, subjects, design=design)
    show("Under the survey's design", per_unit(weighted, {"mean": mean}, "doubling"))
