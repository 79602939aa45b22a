"""The `jointmodels` command."""

import argparse
import io
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import jointmodels as jm
from jointmodels.display.tables import write_csv
from jointmodels.modelfile import read_model

_REFUSED, _NOT_CONVERGED, _INTERRUPTED = 1, 3, 130


def _demo(_: argparse.Namespace) -> jm.Fit:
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
    return fit


def _check_output(path: Path, inputs: list[Path]) -> None:
    """Before the fit, so that no work is lost."""
    if path.is_dir() or not path.parent.is_dir():
        raise jm.DataError(
            f"Cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}."
        )
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise jm.DataError(f"Will not write {path}: it is one of the input files.")


def _fit(arguments: argparse.Namespace) -> jm.Fit:
    model, options = read_model(arguments.model)
    if arguments.method:
        options["method"] = arguments.method
    if arguments.summary:
        _check_output(
            arguments.summary,
            list(filter(None, [arguments.model, *arguments.visits, arguments.subjects, arguments.states])),
        )
    fit = model.fit(arguments.visits or None, arguments.subjects, states=arguments.states, **options)
    print(fit, flush=True)
    if arguments.summary:
        write_csv(fit.summary(), arguments.summary)
    return fit


def _in_model_file(message: str) -> str:
    """The library's advice is a Python argument, which here is a line of TOML or an option."""
    if "needs states=" in message:
        return "\nOn the command line, that is --states."
    if not (option := re.search(r"(missing|after_event)='drop'|(check_units)=False", message)):
        return ""
    line = f'{option[1]} = "drop"' if option[1] else f"{option[2]} = false"
    return f"\nIn the model file, that is a line above the first [[heading]]: {line}"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="jointmodels", description=jm.__doc__)
    parser.add_argument("--version", action="version", version=jm.__version__)
    commands = parser.add_subparsers(required=True, metavar="command")
    commands.add_parser("demo", help="fit two markers and two competing events to the bundled cohort").set_defaults(
        run=_demo
    )
    fit = commands.add_parser(
        "fit",
        help="fit the model in a TOML file",
        epilog="Exits with 1 for bad data or a bad model, and with 3 if the fit does not converge.",
    )
    fit.add_argument("model", type=Path, help="the model, as TOML")
    fit.add_argument(
        "--visits",
        type=Path,
        action="append",
        default=[],
        metavar="CSV",
        help="a row per visit; repeat for several tables",
    )
    fit.add_argument("--subjects", type=Path, metavar="CSV", help="a row per subject")
    fit.add_argument("--states", type=Path, metavar="CSV", help="a row per change of state, for a multi-state model")
    fit.add_argument("--summary", type=Path, metavar="CSV", help="write the table of estimates here")
    fit.add_argument("--method", help="overrides the method in the model file")
    fit.set_defaults(run=_fit)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console without Greek letters
    try:
        with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
            fit = arguments.run(arguments)
    except (jm.DataError, jm.ModelError, OSError) as error:
        print(f"jointmodels: {error}{_in_model_file(str(error))}", file=sys.stderr)
        return _REFUSED
    except KeyboardInterrupt:
        print("jointmodels: interrupted.", file=sys.stderr)
        return _INTERRUPTED
    if not fit.converged:
        print(f"jointmodels: the fit did not converge: {'; '.join(fit.diagnostics['problems'])}.", file=sys.stderr)
        return _NOT_CONVERGED
    return 0
