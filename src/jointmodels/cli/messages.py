"""What goes to standard error, and the exit codes."""

import re
import sys

import jointmodels as jm

REFUSED = 1
NOT_CONVERGED = 3
INTERRUPTED = 130


def say(message: str) -> None:
    print(f"jointmodels: {message}", file=sys.stderr)


def describe_error(error: Exception, has_model_file: bool = True) -> str:
    """The library's advice is a Python argument, which here is a line of TOML or an option."""
    if isinstance(error, OSError):
        return f"Cannot write {error.filename or 'the output'}: {error.strerror or error}."
    if argument := re.search(r"((?<=needs )states|at_risk_from)=", message := str(error)):
        return f"{message}\nOn the command line, that is --{argument[1].replace('_', '-')}."
    if not (option := re.search(r"(missing|after_event|duplicates)='drop'|(check_units)=False", message)):
        return message
    if not has_model_file:
        flag = f"--{option[1]} drop" if option[1] else f"--no-{option[2]}"
        return f"{message}\nOn the command line, that is {flag.replace('_', '-')}."
    line = f'{option[1]} = "drop"' if option[1] else f"{option[2]} = false"
    return f"{message}\nIn the model file, that is a line above the first [[heading]]: {line}"


def convergence_code(fit: "jm.Fit") -> int:
    if not fit.converged:
        say(f"the fit did not converge: {'; '.join(fit.diagnostics['problems'])}.")
    return 0 if fit.converged else NOT_CONVERGED
