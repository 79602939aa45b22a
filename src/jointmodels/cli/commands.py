"""What each command does. It returns its exit code."""

import argparse
from functools import partial
from pathlib import Path

import jointmodels as jm
from jointmodels.cli.files import check_csv, check_outputs, given_tables, write_each
from jointmodels.cli.messages import convergence_code, say
from jointmodels.display.report.destination import check_destination
from jointmodels.display.tables import write_csv
from jointmodels.display.unconverged import MARK
from jointmodels.modelfile import read_model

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
    "duplicates",
)


def _demo(_: argparse.Namespace) -> int:
    model = jm.Model(
        jm.Longitudinal("log(bili) ~ year + (1 + year | id)"),
        jm.Longitudinal("albumin ~ year + (1 + year | id)"),
        jm.Event("Surv(years, status == 'dead') ~ drug + age + value(bili) + value(albumin)", name="death"),
        id="id",
        time="year",
    )
    print(
        "The Mayo Clinic trial in primary biliary cholangitis (Murtaugh et al. 1994)", model, "", sep="\n", flush=True
    )
    fit = model.fit(*jm.datasets.pbc())
    print(fit)
    return convergence_code(fit)


def _fit(arguments: argparse.Namespace) -> int:
    model, options = read_model(arguments.model)
    tables, files = given_tables(arguments)
    if arguments.method and arguments.method != "mcmc":
        options = {key: value for key, value in options.items() if key not in ("chains", "draws")}
    options |= {key: value for key in ("method", "seed", "threads") if (value := getattr(arguments, key)) is not None}
    outputs = [arguments.save, arguments.summary, arguments.report]
    check_outputs(outputs, [arguments.model, options.get("start"), *files])
    check_csv(arguments.summary)
    if arguments.report:
        check_destination(arguments.report)
    if "start" in options:
        options["start"] = jm.load(options["start"])
    fit = model.fit(**tables, **options)
    # Files first, as a closed pipe ends the run.
    code = write_each(
        (arguments.save, fit.save),
        (arguments.summary, lambda path: write_csv(fit.summary(), path)),
        (arguments.report, fit.report),
    )
    print(fit, flush=True)
    convergence = convergence_code(fit)
    return code or convergence


def _wanted(fit: jm.Fit, arguments: argparse.Namespace) -> list[tuple[Path | None, str]]:
    """The tables that go to files; or if none does, all that the model has."""
    structure = fit._design.structure
    parts = {"events": structure.events, "states": structure.transitions, "longitudinal": structure.markers}
    names = [name for name, part in parts.items() if part]
    wanted = list[tuple[Path | None, str]]()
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
    tables, files = given_tables(arguments)
    outputs = [arguments.out, arguments.out_states, arguments.out_longitudinal]
    check_csv(*outputs)
    check_outputs(outputs, [arguments.fit, *files])
    fit = jm.load(arguments.fit, arguments.threads)
    wanted = _wanted(fit, arguments)
    options = {key: getattr(arguments, key) for key in _PREDICT_OPTIONS}
    options["ids"] = "all" if arguments.ids == ["all"] else arguments.ids
    prediction = fit.predict(**tables, **options)
    code = write_each(*((path, partial(write_csv, getattr(prediction, name))) for path, name in wanted))
    for note in prediction.notes:
        say(note)
    for problem in fit.diagnostics["problems"]:
        print(f"{MARK}: {problem}.")  # for a reader who keeps only standard output
    for path, name in wanted:
        style = {"max_rows": path and _MOST_PRINTED_ROWS, "float_format": "{:.4g}".format, "na_rep": ""}
        print(name, getattr(prediction, name).to_string(index=False, **style), "", sep="\n", flush=True)
    convergence = convergence_code(fit)
    return code or convergence


COMMANDS = {"demo": _demo, "fit": _fit, "predict": _predict}
