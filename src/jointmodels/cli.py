"""The `jointmodels` command."""

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jointmodels as jm
from jointmodels.data.files import split_sheet
from jointmodels.display.tables import write_csv
from jointmodels.modelfile import read_model

_REFUSED, _NOT_CONVERGED, _INTERRUPTED = 1, 3, 130
_MOST_PRINTED_ROWS = 40  # of a table that also goes to a file
_PREDICT_OPTIONS = (
    "times",
    "landmark",
    "at_risk_from",
    "ids",
    "kind",
    "level",
    "missing",
    "after_event",
    "check_units",
)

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
      --summary summary.csv --save fit.jm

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
"""


def _say(message: str) -> None:
    print(f"jointmodels: {message}", file=sys.stderr)


def _describe(error: Exception, has_model_file: bool = True) -> str:
    """The library's advice is a Python argument, which here is a line of TOML or an option."""
    if isinstance(error, OSError):
        return f"Cannot write {error.filename or 'the output'}: {error.strerror}."
    if "needs states=" in (message := str(error)):
        return f"{message}\nOn the command line, that is --states."
    if not (option := re.search(r"(missing|after_event)='drop'|(check_units)=False", message)):
        return message
    if not has_model_file:
        flag = f"--{option[1]} drop" if option[1] else f"--no-{option[2]}"
        return f"{message}\nOn the command line, that is {flag.replace('_', '-')}."
    line = f'{option[1]} = "drop"' if option[1] else f"{option[2]} = false"
    return f"{message}\nIn the model file, that is a line above the first [[heading]]: {line}"


def _is_same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Before the work, so that none is lost."""
    taken = dict.fromkeys(filter(None, inputs), "one of the input files")
    for path in filter(None, outputs):
        target = Path(os.path.realpath(path))
        if path.is_dir():
            raise jm.DataError(f"Cannot write {path}: it is a folder.")
        if not target.parent.is_dir():
            raise jm.DataError(f"Cannot write {path}: its folder does not exist.")
        needed = [path] * path.exists() + [target.parent] * (path.is_file() or not path.exists())
        if not all(os.access(each, os.W_OK) for each in needed):
            raise jm.DataError(f"Cannot write {path}: permission is denied.")
        for other, role in taken.items():
            if _is_same(path, other):
                raise jm.DataError(f"Will not write {path}: it is {role}.")
        taken[path] = "given for two outputs"


def _write_each(*outputs: tuple[Path | None, Callable[[Path], None]]) -> int:
    """One failure does not cost the other files."""
    code = 0
    for path, write in outputs:
        try:
            if path is not None:
                write(path)
        except (jm.DataError, jm.ModelError, OSError) as error:
            _say(_describe(error))
            code = _REFUSED
    return code


def _convergence(fit: jm.Fit) -> int:
    if not fit.converged:
        _say(f"the fit did not converge: {'; '.join(fit.diagnostics['problems'])}.")
    return 0 if fit.converged else _NOT_CONVERGED


def _subjects(given: list[str]) -> Any:
    """One file, or a file for each event, as NAME=FILE."""
    if len(given) < 2 and all("=" not in each or os.path.exists(each) for each in given):
        return _path(given[0]) if given else None
    tables = {name: _path(file) for name, _, file in (each.partition("=") for each in given) if file}
    if len(tables) < len(given):
        raise jm.DataError("Give --subjects once, or once for each event, as in --subjects death=deaths.csv.")
    return tables


def _tables(arguments: argparse.Namespace) -> tuple[dict[str, Any], list[Path]]:
    """As the library's arguments, and as a list of files."""
    visits, subjects = arguments.visits, _subjects(arguments.subjects)
    tables = {"visits": visits[0] if len(visits) == 1 else visits or None, "subjects": subjects}
    files = [*visits, *(subjects.values() if isinstance(subjects, dict) else [subjects]), arguments.states]
    return tables | {"states": arguments.states}, [split_sheet(file)[0] for file in files if file]


def _demo(_: argparse.Namespace) -> int:
    model = jm.Model(
        jm.Longitudinal("log(bili) ~ year + (1 + year | id)"),
        jm.Longitudinal("albumin ~ year + (1 + year | id)"),
        jm.Event("Surv(years, status == 'dead') ~ age + value(bili) + value(albumin)", name="death"),
        jm.Event("Surv(years, status == 'transplant') ~ value(bili)", baseline="weibull", name="transplant"),
        id="id",
        time="year",
    )
    print(
        "The Mayo Clinic trial in primary biliary cholangitis (Murtaugh et al. 1994)", model, "", sep="\n", flush=True
    )
    fit = model.fit(*jm.datasets.pbc())
    print(fit)
    return _convergence(fit)


def _fit(arguments: argparse.Namespace) -> int:
    (model, options), (tables, files) = read_model(arguments.model), _tables(arguments)
    if arguments.method and arguments.method != "mcmc":
        options = {key: value for key, value in options.items() if key not in ("chains", "draws")}
    options |= {key: value for key in ("method", "seed", "threads") if (value := getattr(arguments, key)) is not None}
    _check_outputs([arguments.save, arguments.summary], [arguments.model, options.get("start"), *files])
    if "start" in options:
        options["start"] = jm.load(options["start"])
    fit = model.fit(**tables, **options)
    # Files first, as a closed pipe ends the run.
    code = _write_each(
        (arguments.save, fit.save),
        (arguments.summary, lambda path: write_csv(fit.summary(), path)),
    )
    print(fit, flush=True)
    convergence = _convergence(fit)
    return code or convergence


def _wanted(fit: jm.Fit, arguments: argparse.Namespace) -> list[tuple[Path | None, str]]:
    """The tables that go to files; or if none does, all that the model has."""
    structure = fit._design.structure
    parts = {"events": structure.events, "states": structure.transitions, "longitudinal": structure.markers}
    names, wanted = [name for name, part in parts.items() if part], list[tuple[Path | None, str]]()
    for path, name in (
        (arguments.out, names[0]),
        (arguments.out_states, "states"),
        (arguments.out_longitudinal, "longitudinal"),
    ):
        if path is not None and name not in names:
            raise jm.ModelError(f"This model has no {name} predictions for --out-{name}.")
        wanted += [(path, name)] * (path is not None)
    return wanted or [(None, name) for name in names]


def _predict(arguments: argparse.Namespace) -> int:
    tables, files = _tables(arguments)
    _check_outputs([arguments.out, arguments.out_states, arguments.out_longitudinal], [arguments.fit, *files])
    fit = jm.load(arguments.fit, arguments.threads)
    wanted, options = _wanted(fit, arguments), {key: getattr(arguments, key) for key in _PREDICT_OPTIONS}
    prediction = fit.predict(**tables, **options | ({"ids": "all"} if arguments.ids == ["all"] else {}))
    code = _write_each(*((path, partial(write_csv, getattr(prediction, name))) for path, name in wanted))
    for note in prediction.notes:
        _say(note)
    for path, name in wanted:
        style = {"max_rows": path and _MOST_PRINTED_ROWS, "float_format": "{:.4g}".format, "na_rep": ""}
        print(name, getattr(prediction, name).to_string(index=False, **style), "", sep="\n", flush=True)
    convergence = _convergence(fit)
    return code or convergence


def _time_or_column(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def _add_shared(parser: argparse.ArgumentParser) -> Any:
    """The tables and threads. Returns the group of outputs."""
    tables = parser.add_argument_group("data, as CSV, TSV, Parquet, Excel, SAS, Stata or SPSS")
    repeated = partial(tables.add_argument, action="append", default=[], metavar="FILE")
    repeated("--visits", type=_path, help="a row per visit; repeat it for outcomes in separate files")
    repeated("--subjects", help="a row per subject, or start-stop rows; or repeat it as EVENT=FILE for each event")
    tables.add_argument("--states", type=_path, metavar="FILE", help="a row per change of state, if multi-state")
    parser.add_argument("--threads", type=int, metavar="N", help="by default, one for each core")
    return partial(parser.add_argument_group("outputs").add_argument, type=_path)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=_path, help="the model, as TOML")
    parser.add_argument("--method", help="auto, laplace, mcmc or ml, in place of the model file's")
    parser.add_argument("--seed", type=int, metavar="N", help="in place of the model file's")
    output = _add_shared(parser)
    output("--summary", metavar="CSV", help="the table of estimates")
    output("--save", metavar="FILE", help="the fit, for `jointmodels predict` or jm.load")
    parser.set_defaults(run=_fit)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=_path, help="a file from `jointmodels fit --save` or fit.save")
    time = partial(parser.add_argument, type=_time_or_column, metavar="T")
    time("--times", type=float, nargs="+", action="extend", required=True, help="when to predict")
    time("--landmark", help="ignore visits after this time, or column; by default, each subject's last visit")
    time("--at-risk-from", help="when the risk starts; by default, at the landmark")
    parser.add_argument("--ids", nargs="+", action="extend", metavar="ID", help="whom to predict for, or all")
    parser.add_argument("--kind", default="mean", help="of longitudinal prediction: mean, value or observation")
    rules = parser.add_argument_group("rules for the data, by default those of the fit")
    rules.add_argument("--missing", choices=("error", "drop"), help="for rows that lack a covariate or time")
    rules.add_argument("--after-event", choices=("error", "drop", "keep"), help="for visits after a terminal event")
    rules.add_argument("--check-units", action=argparse.BooleanOptionalAction, help="refuse times in other units")
    parser.add_argument("--level", type=float, default=0.95, metavar="P", help="of the intervals; by default 0.95")
    output = _add_shared(parser)
    output("--out", metavar="CSV", help="each event's risk; without events, each outcome's predicted mean")
    output("--out-longitudinal", metavar="CSV", help="each longitudinal outcome's predicted mean")
    output("--out-states", metavar="CSV", help="the chance of each state, if multi-state")
    parser.set_defaults(run=_predict)


def _parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    parser = argparse.ArgumentParser("jointmodels", description=jm.__doc__, epilog=_OVERVIEW, **style)
    parser.add_argument("--version", action="version", version=jm.__version__)
    commands = parser.add_subparsers(required=True, metavar="command")

    def command(name: str, purpose: str, epilog: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, epilog=epilog, **style)

    command("demo", "Fit two markers and two competing events to the bundled cohort.").set_defaults(run=_demo)
    _add_fit(command("fit", "Fit the model in a TOML file.", _FIT_HELP))
    _add_predict(command("predict", "Predict for new subjects from a saved fit.", _PREDICT_HELP))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console without Greek letters
    try:
        with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            return int(arguments.run(arguments))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return _REFUSED
    except (jm.DataError, jm.ModelError, OSError) as error:
        _say(_describe(error, "model" in arguments))
        return _REFUSED
    except KeyboardInterrupt:
        _say("interrupted.")
        return _INTERRUPTED
