"""The `jointmodels` command."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

import jointmodels as jm
from jointmodels.cli.messages import INTERRUPTED, REFUSED, describe_error, say
from jointmodels.cli.options import make_parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console without Greek letters
    try:
        with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            from jointmodels.cli.commands import COMMANDS  # slow to import, and not needed for --help

            return COMMANDS[arguments.command](arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return REFUSED
    except (jm.DataError, jm.ModelError, OSError) as error:
        say(describe_error(error, arguments.command == "fit"))
        return REFUSED
    except KeyboardInterrupt:
        say("interrupted.")
        return INTERRUPTED
