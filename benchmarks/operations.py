"""Time everything but the fit itself, through Python and the command line, on a small and a large simulated cohort.

python benchmarks/operations.py [text that the names must contain ...] [--subjects 300 20000] [--profile]

The cohort has a Gaussian and a binary marker, and two competing events. Each operation runs once untimed on a tiny
cohort, which loads its libraries and kernels; a command pays for those every time. It needs the extra [all].
"""

import argparse
import cProfile
import io
import os
import pstats
import subprocess
import sys
import tempfile
import time
from copy import copy
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

import jointmodels as jm
from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.modelfile import read_model

MODEL = """
id = "id"
time = "year"
[[longitudinal]]
formula = "y ~ year * trt + (1 + year | id)"
[[longitudinal]]
formula = "sign ~ year + (1 | id)"
family = "binomial"
[[event]]
name = "death"
formula = "Surv(years, status == 'dead') ~ trt + age + value(y) + value(sign)"
[[event]]
name = "transplant"
formula = "Surv(years, status == 'transplant') ~ age + value(y)"
baseline = "weibull"
"""
TRUTH = {
    "y": {"Intercept": 0.5, "year": 0.15, "trt": 0.0, "year:trt": -0.1, "sigma": 0.4}
    | {"sd(Intercept)": 0.9, "sd(year)": 0.2},
    "sign": {"Intercept": -0.7, "year": 0.1, "sd(Intercept)": 1.4},
    "correlation": {"y:Intercept, y:year": 0.3, "y:Intercept, sign:Intercept": 0.4},
    "death": {"trt": -0.2, "age": 0.3, "value(y)": 0.6, "value(sign)": 0.15},
    "transplant": {"Intercept": -4.0, "age": -0.4, "value(y)": 0.4, "shape": 1.2},
}
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "csv.gz": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "xpt": lambda table, path: pyreadstat.write_xport(table, str(path)),
    "dta": lambda table, path: table.to_stata(path, write_index=False),
    "sav": lambda table, path: pyreadstat.write_sav(table, str(path)),
}
WINDOW, TIMES, LAGS = {"landmark": 3, "horizon": 6}, [4, 6, 8], np.linspace(0, 8, 21)
TINY, SMALL = 150, 300


class Case:
    """A cohort, and what operations need of it. All that is made before the clock starts."""

    def __init__(self, n, folder):
        rng, self.folder = np.random.default_rng(n), Path(folder)
        self.path("model.toml").write_text(MODEL)
        self.model, _ = read_model(self.path("model.toml"))
        people = {
            "id": range(n),
            "trt": rng.integers(0, 2, n),
            "age": rng.normal(size=n),
            "exit": rng.uniform(4, 10, n),
        }
        years = np.arange(9) + rng.uniform(-0.2, 0.2, (n, 9)) * (np.arange(9) > 0)
        plan = pd.DataFrame({"id": np.repeat(range(n), 9), "year": years.ravel()})
        truth = {(outcome, term): value for outcome, terms in TRUTH.items() for term, value in terms.items()}
        hazards = {"death": lambda t: 0.02 + 0.004 * t}
        self.tables = self.model.simulate(truth, plan, pd.DataFrame(people), "exit", baselines=hazards)
        self.early = self.tables[0].query("year <= 3"), self.tables[1].query("years > 3")[["id", "trt", "age"]]
        self.early = self.early[0][self.early[0]["id"].isin(self.early[1]["id"])], self.early[1]

    def path(self, name):
        return self.folder / name

    def files(self, suffix, early=False):
        paths = [self.path(f"{'early_' * early}{name}.{suffix}") for name in ("visits", "subjects")]
        for table, path in zip(self.early if early else self.tables, paths, strict=True):
            if not path.exists():
                WRITERS[suffix](table, path)
        return paths

    @cached_property
    def _fit(self):
        fit = self.model.fit(*self.tables, method="laplace", progress=False)
        copy(fit).save(self.path("fit.jm"))
        return fit

    @property
    def fit(self):
        """A copy, which remembers nothing of earlier operations."""
        return copy(self._fit)

    @property
    def saved(self):
        return self._fit and self.path("fit.jm")

    def variant(self, old, new):
        self.path("variant.toml").write_text(MODEL.replace(old, new))
        return read_model(self.path("variant.toml"))[0]

    def small_fit(self, association="value(y)", **options):
        """For plots of parameters that need another model or method, and do not grow with the cohort."""
        tables = (table[table["id"] < SMALL] for table in self.tables)
        return self.variant("value(y) +", f"{association} +").fit(*tables, progress=False, **options)


def run(*arguments):
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)


def command(*arguments, tables=()):
    options = [part for pair in zip(("--visits", "--subjects"), tables, strict=False) for part in pair]
    return run("-m", "jointmodels", *arguments, *options)


def method(name, *arguments, **options):
    return lambda case: partial(getattr(case.fit, name), *arguments, **options)


def on_tables(name, **options):
    return lambda case: partial(getattr(case.fit, name), *case.tables, **options)


def drawn(plot, *arguments, **options):
    return lambda: plot(*arguments, **options).savefig(io.BytesIO(), format="png")


def plot(name, *arguments, **options):
    return lambda case: drawn(getattr(case.fit.plot, name), *arguments, **options)


def reading(suffix):
    return lambda case: partial(assemble_cohort, case.model._structure, *case.files(suffix), DataRules())


def prediction(case, ids=None):
    return partial(case.fit.predict, *case.early, landmark=3, times=TIMES, ids=ids)


def predicted(table):
    return lambda case: partial(lambda predict: getattr(predict(), table), prediction(case))


def fit_command(*outputs):
    def prepare(case):
        options = [part for option, name in outputs for part in (option, case.path(name))]
        return command("fit", case.path("model.toml"), "--method", "laplace", *options, tables=case.files("csv"))

    return prepare


def predict_command(case):
    options = "--landmark", 3, "--times", *TIMES, "--out", case.path("risks.csv")
    return command("predict", case.saved, *options, tables=case.files("csv", early=True))


# Each takes a case, and gives the call to time.
START_UP = {
    "import": lambda case: run("-c", "import jointmodels"),
    "import, and a Model": lambda case: run("-c", "from jointmodels import Model"),
    "command --help": lambda case: command("--help"),
    "command demo": lambda case: command("demo"),
}
COMMANDS = {
    "command fit --summary --save": fit_command(("--summary", "summary.csv"), ("--save", "saved.jm")),
    "command fit --report": fit_command(("--report", "fit.html")),
    "command predict": predict_command,
}
CALLS = {
    "check frames": lambda case: partial(assemble_cohort, case.model._structure, *case.tables, DataRules()),
    **{f"read and check {suffix}": reading(suffix) for suffix in WRITERS},
    "fit, for scale": lambda case: partial(case.model.fit, *case.tables, method="laplace", progress=False),
    **{name: method(name) for name in ("summary", "hazard_ratios", "baseline_hazard", "criteria", "random_effects")},
    **{name: method(name) for name in ("fitted", "residuals", "proportional_hazards", "predictive_check")},
    "residuals, Schoenfeld": method("residuals", kind="schoenfeld"),
    "predict events": predicted("events"),
    "predict longitudinal": predicted("longitudinal"),
    "evaluate": on_tables("evaluate", **WINDOW),
    "effect": method("effect", "trt", times=TIMES),
    "marginal_association": method("marginal_association", "sign", "y", at=1),
    "marginal_association, binary": method("marginal_association", "y", "sign"),
    "marginal_association, lags": method("marginal_association", "sign", "y", 1, LAGS, LAGS),
    "usual_exposure": method("usual_exposure"),
    "usual_exposure by subject": method("usual_exposure", by="subject"),
    "reliability": method("reliability"),
    "naive": lambda case: partial(jm.naive, case.variant("value(sign)", "mean(sign)"), *case.tables, "last"),
    "simulate": method("simulate"),
    **{f"plot {name}": plot(name) for name in ("trajectories", "posteriors", "hazard_ratios", "baseline_hazard")},
    **{f"plot {name}": plot(name) for name in ("random_effects", "residuals", "schoenfeld")},
    **{f"plot {name}": plot(name) for name in ("predictive_check", "exposure_density")},
    "plot marginal_association": plot("marginal_association", "sign", "y", at=1, times=LAGS, covariate_times=LAGS),
    "plot traces": lambda case: drawn(case.small_fit(method="mcmc", draws=300).plot.traces),
    "plot hazard_curve": lambda case: drawn(case.small_fit("s(value(y))", method="laplace").plot.hazard_curve),
    "plot roc": lambda case: drawn(case.fit.plot.roc, *case.tables, **WINDOW),
    "plot calibration": lambda case: drawn(case.fit.plot.calibration, *case.tables, **WINDOW),
    "plot prediction": lambda case: drawn(prediction(case, case.early[1]["id"].iloc[:2].tolist())().plot),
    "report": lambda case: partial(case.fit.report, case.path("fit.html")),
    "save": lambda case: partial(case.fit.save, case.path("again.jm")),
    "load": lambda case: partial(jm.load, case.saved),
}


def timed(call, is_profiled):
    """Wall and CPU seconds, the second with those of any child process."""
    profile, wall, cpu = cProfile.Profile(), time.perf_counter(), sum(os.times()[:4])
    profile.runcall(call) if is_profiled else call()
    cells = f"{time.perf_counter() - wall:>10.2f}{sum(os.times()[:4]) - cpu:>7.2f}"
    if is_profiled:
        pstats.Stats(profile, stream=sys.stderr).sort_stats("cumulative").print_stats(30)
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--subjects", type=int, nargs="+", default=[300, 10_000])
    parser.add_argument("--profile", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tiny, *cases = (Case(n, tempfile.mkdtemp(dir=folder)) for n in (TINY, *arguments.subjects))
        print(f"{'Subjects':<30}", *(f"{n:>17,}" for n in arguments.subjects), sep="")
        print(f"{'Seconds':<30}" + f"{'wall':>10}{'CPU':>7}" * len(cases))
        for name, prepare in (START_UP | COMMANDS | CALLS).items():
            if not arguments.names or any(text in name for text in arguments.names):
                if name in CALLS:
                    prepare(tiny)()
                cells = [timed(prepare(case), arguments.profile) for case in cases[: 1 if name in START_UP else None]]
                print(f"{name:<30}", *cells, sep="", flush=True)


if __name__ == "__main__":
    main()
