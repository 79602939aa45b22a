"""The commands' options and help."""

import argparse
import os
from functools import partial
from pathlib import Path
from typing import Any

import jointmodels as jm

_OVERVIEW = """\
examples:
  jointmodels demo
  jointmodels fit model.toml --visits visits.csv --subjects subjects.csv --save fit.jm
  jointmodels predict fit.jm --visits new.csv --subjects people.csv --times 5 8

`jointmodels fit --help` shows a model file.
"""
_FIT_HELP = """\
example:
  jointmodels fit model.toml --visits visits.csv --subjects subjects.csv \\
      --summary summary.csv --save fit.jm --report fit.html

model.toml mirrors the Python calls:
  id = "id"
  time = "year"

  [[longitudinal]]
  formula = "log(bili) ~ year + (1 + year | id)"

  [[event]]
  name = "death"
  formula = "Surv(years, status == 'dead') ~ drug + age + value(bili)"

Exits with 1 for bad data, a bad model or a file that cannot be written, and with
3 if the fit does not converge. Its outputs are then still written.
"""
_PREDICT_HELP = """\
example, for the risks by years 5 and 8 from the visits up to year 3:
  jointmodels predict fit.jm --visits new.csv --subjects people.csv \\
      --landmark 3 --times 5 8 --out risks.csv

Times are on the model's clock, not counted from the landmark.

Exits with 3 if the saved fit did not converge. Its outputs are then still written.
"""


def _time_or_column(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def user_path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def _add_shared(parser: argparse.ArgumentParser) -> Any:
    """The tables and threads. Returns the group of outputs."""
    tables = parser.add_argument_group("data, as CSV, TSV, Parquet, Excel, SAS, Stata or SPSS")
    repeated = partial(tables.add_argument, action="append", default=[], metavar="FILE")
    repeated("--visits", type=user_path, help="a row per visit; repeat it for outcomes in separate files")
    repeated("--subjects", help="a row per subject, or start-stop rows; or repeat it as EVENT=FILE for each event")
    tables.add_argument("--states", type=user_path, metavar="FILE", help="a row per change of state, if multi-state")
    parser.add_argument("--threads", type=int, metavar="N", help="by default, one for each core")
    return partial(parser.add_argument_group("outputs").add_argument, type=user_path)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=user_path, help="the model, as TOML")
    parser.add_argument("--method", help="auto, laplace, mcmc or ml, in place of the model file's")
    parser.add_argument("--seed", type=int, metavar="N", help="in place of the model file's")
    output = _add_shared(parser)
    output("--summary", metavar="CSV", help="the table of estimates")
    output("--save", metavar="FILE", help="the fit, for `jointmodels predict` or jm.load")
    output("--report", metavar="HTML", help="one page to share: estimates, diagnostics, plots and methods")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=user_path, help="a file from `jointmodels fit --save` or fit.save")
    time = partial(parser.add_argument, type=_time_or_column, metavar="T")
    time("--times", type=float, nargs="+", action="extend", required=True, help="when to predict")
    time("--landmark", help="ignore visits after this time, or column; by default, each subject's last visit")
    time("--at-risk-from", help="when the risk starts; by default, at the landmark")
    parser.add_argument("--ids", nargs="+", action="extend", metavar="ID", help="whom to predict for, or all")
    parser.add_argument("--kind", default="mean", help="of longitudinal prediction: mean, value or observation")
    rules = parser.add_argument_group("rules for the data, by default those of the fit")
    rules.add_argument("--missing", choices=("error", "drop"), help="for rows that lack a covariate or time")
    rules.add_argument("--after-event", choices=("error", "drop", "keep"), help="for visits after a terminal event")
    rules.add_argument("--duplicates", choices=("error", "drop", "keep"), help="for visits that are doubled")
    rules.add_argument("--check-units", action=argparse.BooleanOptionalAction, help="refuse values in other units")
    parser.add_argument("--level", type=float, default=0.95, metavar="P", help="of the intervals; by default 0.95")
    output = _add_shared(parser)
    output("--out", metavar="CSV", help="each event's risk; without events, each outcome's predicted mean")
    output("--out-longitudinal", metavar="CSV", help="each longitudinal outcome's predicted mean")
    output("--out-states", metavar="CSV", help="the chance of each state, if multi-state")


def make_parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    parser = argparse.ArgumentParser("jointmodels", description=jm.__doc__, epilog=_OVERVIEW, **style)
    parser.add_argument("--version", action="version", version=jm.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")

    def command(name: str, purpose: str, epilog: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, epilog=epilog, **style)

    command("demo", "Fit two markers and the risk of death to the bundled cohort.")
    _add_fit(command("fit", "Fit the model in a TOML file.", _FIT_HELP))
    _add_predict(command("predict", "Predict for new subjects from a saved fit.", _PREDICT_HELP))
    return parser
