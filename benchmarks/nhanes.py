"""Check fits to the NHANES cohort against R's survival package and direct quadrature.

python benchmarks/nhanes.py FOLDER [naive] [hazards] [gamma] [lognormal] [independent]
"""

import argparse
import sys
import time
import warnings

from cases import CASES

import jointmodels as jm

NUTRIENTS = ["cholesterol", "fiber", "fat", "energy"]
# coxph(Surv(years, dead) ~ diabetes + female + age_z + the four intakes), as estimate and standard error.
COX_TERMS = ["mean(fiber)", "mean(fat)", "mean(energy)", "diabetes", "female", "age_z"]
COX = {
    "mean": [(-0.0435, 0.0043), (-0.0027, 0.0017), (0.0418, 0.0089), (0.415, 0.058), (-0.395, 0.055), (1.639, 0.042)],
    "first": [(-0.0306, 0.0035), (-0.0031, 0.0013), (0.0371, 0.0065), (0.420, 0.058), (-0.387, 0.054), (1.641, 0.042)],
}
# cox.zph of the mean method.
CHI_SQUARES = {"overall": 5.64, "mean(fiber)": 2.96}
# Maximum likelihood with correlated errors and a Weibull baseline, by adaptive quadrature.
ASSOCIATIONS = {
    "gamma": [(0.00, 0.15), (-1.17, 0.12), (-0.64, 0.44), (1.50, 0.45)],
    "lognormal": [(-0.06, 0.14), (-1.01, 0.10), (-0.12, 0.27), (0.97, 0.32)],
}
LOG_LIKELIHOODS = {"gamma": -651626.5, "lognormal": -656831.9}
FAT_AND_ENERGY = {"gamma": 0.91, "lognormal": 0.90}
GAMMA = {"shape": ([2.26, 4.29, 4.32, 8.46], 0.005), "sd(Intercept)": ([0.353, 0.369, 0.267, 0.249], 0.0005)}
COX_TOLERANCE, JOINT_TOLERANCE = 0.15, 0.3  # in standard errors


def model(term="value", family="gamma", baseline="spline", errors="auto"):
    intakes = [jm.Longitudinal(marker.formula, family=family) for marker in CASES["nhanes"].markers]
    formula = CASES["nhanes"].events["death"].replace("value(", f"{term}(")
    return jm.Model(*intakes, jm.Event(formula, baseline, "death"), id="id", time="year", errors=errors)


def verdict(label, passed, detail=""):
    print(f"{'pass' if passed else 'FAIL'}  {label:<44}{detail}", flush=True)
    return passed


def agrees(label, found, expected, tolerance):
    return verdict(label, abs(found - expected) <= tolerance, f"{found:>14.8g} against {expected} ± {tolerance:.2g}")


def naive(tables):
    for using, expected in COX.items():
        estimates = jm.naive(model("mean"), *tables, using, order="recall").summary().loc["death", "estimate"]
        for term, (value, error) in zip(COX_TERMS, expected, strict=True):
            yield agrees(f"{using}: {term}", estimates[term], value, COX_TOLERANCE * error)
    logs = jm.naive(model(), *tables).summary().loc["death", "estimate"]
    yield agrees("mean: value(fiber)", logs["value(fiber)"], -0.63, COX_TOLERANCE * 0.06)


def hazards(tables):
    tests = jm.naive(model("mean"), *tables).proportional_hazards().loc["death"]
    for term, expected in CHI_SQUARES.items():
        yield agrees(f"proportional hazards: {term}", tests.loc[term, "chi_square"], expected, 0.3)
    yield agrees("proportional hazards: degrees of freedom", tests.loc["overall", "df"], 7, 0)


def joint(tables, family):
    fit = model(family=family, baseline="weibull").fit(*tables, method="ml")
    summary = fit.summary()

    def rounded(row, expected, rounding):
        """No standard error is on record for these, so the fit's own stands in."""
        estimate, error = summary.loc[row, ["estimate", "sd"]]
        return agrees(f"{family}: {' '.join(row)}", estimate, expected, JOINT_TOLERANCE * error + rounding)

    yield verdict(f"{family}: converged", fit.converged)
    for name, (value, error) in zip(NUTRIENTS, ASSOCIATIONS[family], strict=True):
        found = summary.loc[("death", f"value({name})"), "estimate"]
        yield agrees(f"{family}: value({name})", found, value, JOINT_TOLERANCE * error)
    yield rounded(("correlation", "fat:Intercept, energy:Intercept"), FAT_AND_ENERGY[family], 0.005)
    for term, (values, rounding) in GAMMA.items() if family == "gamma" else ():
        for name, value in zip(NUTRIENTS, values, strict=True):
            yield rounded((name, term), value, rounding)
    # The tolerance is that for references which are themselves approximate.
    yield agrees(f"{family}: log-likelihood", fit.log_likelihood, LOG_LIKELIHOODS[family], 0.5)


def independent(tables):
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
        fit = model(errors="independent").fit(*tables)
    seconds = time.perf_counter() - started
    yield verdict("independent errors: ends within 2 minutes", seconds < 120, f"{seconds:.0f} s")
    yield verdict("independent errors: says nearly singular", "nearly singular" in repr(fit))


PARTS = {
    "naive": naive,
    "hazards": hazards,
    "gamma": lambda tables: joint(tables, "gamma"),
    "lognormal": lambda tables: joint(tables, "lognormal"),
    "independent": independent,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds nhanes_visits.csv and nhanes_subjects.csv")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part named {', '.join(sorted(unknown))}")
    tables = CASES["nhanes"].load(arguments.folder)
    verdicts = [passed for part in arguments.parts or PARTS for passed in PARTS[part](tables)]
    print(f"{sum(verdicts)} of {len(verdicts)} checks passed")
    sys.exit(not all(verdicts))
