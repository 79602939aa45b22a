"""Time the benchmark cases, and the R peers beside them where those are installed.

    python benchmarks/run.py --data COHORTS --peers SCRIPTS [CASE ...]

Exits with 1 if a case could not run, did not converge or missed its budget.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

from cases import CASES, REFERENCE_SECONDS, Case

import jointmodels as jm

PEERS = {"JMbayes2": "jmbayes2.R", "INLAjoint": "inlajoint.R"}
# Threaded BLAS spins against the peers' own parallel chains.
PEER_ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1"}


class Timing(NamedTuple):
    seconds: float
    label: str  # the method that ran, or the peer's version
    effective_draws: float | None  # of the worst parameter
    converged: bool = True

    @property
    def draws_a_second(self) -> float | None:
        return self.effective_draws / self.seconds if self.effective_draws else None


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def time_case(case: Case, data: Path | None, method: str, repeats: int) -> Timing:
    """The median wall time of fit(), after one fit that loads the kernels."""
    model, tables, seconds = case.model(), case.load(data), []
    with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
        for _ in range(1 + repeats):
            started = time.perf_counter()
            fit = model.fit(*tables, method=method, progress=False)
            seconds.append(time.perf_counter() - started)
    return Timing(statistics.median(seconds[1:]), fit.method, fit.diagnostics.get("ess_bulk"), fit.converged)


def run_r(rscript: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([rscript, *arguments], env=PEER_ENVIRONMENT, capture_output=True, text=True, errors="replace")


def why_unavailable(package: str, script: Path, rscript: str) -> str | None:
    if not script.is_file():
        return f"there is no {script}"
    if shutil.which(rscript) is None:
        return f"{rscript} was not found; name it with --rscript"
    if run_r(rscript, "-e", f"library({package})").returncode:
        return f"it is not installed for {rscript}"
    return None


def time_peer(package: str, script: Path, rscript: str, name: str, data: Path) -> Timing | None:
    note(f"Running {package} on {name}")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "result.json")
        finished = run_r(rscript, script, name, data, output)
        if finished.returncode or not output.exists():
            note(f"{package} failed on {name}: {finished.stderr.strip()[-500:]}")
            return None
        result = json.loads(output.read_text(encoding="utf-8"))
    worst = min((row["ess"] for row in result.get("parameters", [])), default=None)
    return Timing(result["seconds"], result["version"], worst)


def time_peers(arguments: argparse.Namespace) -> dict[tuple[str, str], Timing]:
    """By package and case."""
    timings = {}
    for package, file in PEERS.items():
        script = arguments.peers / file
        if reason := why_unavailable(package, script, arguments.rscript):
            note(f"Skipping {package}: {reason}.")
            continue
        for name in arguments.peer_cases:
            if timing := time_peer(package, script, arguments.rscript, name, arguments.data):
                timings[package, name] = timing
    return timings


def cell(value: float | None, decimals: int) -> str:
    return "" if value is None else f"{value:.{decimals}f}"


def ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def print_table(rows: list[dict[str, str]]) -> None:
    """As Markdown, without empty columns."""
    if not rows:
        return
    widths = {key: max(len(key), *(len(row[key]) for row in rows)) for key in rows[0] if any(row[key] for row in rows)}
    print()
    for row in [{key: key for key in widths}, {key: "-" * width for key, width in widths.items()}, *rows]:
        print("|", " | ".join(row[key].ljust(width) for key, width in widths.items()), "|")


def own_row(name: str, timing: Timing, budget: float) -> dict[str, str]:
    return {
        "case": name,
        "method": timing.label,
        "converged": "yes" if timing.converged else "NO",
        "seconds": cell(timing.seconds, 3),
        "budget": cell(budget, 2),
        "within budget": "yes" if timing.seconds <= budget else "NO",
        "worst effective draws": cell(timing.effective_draws, 0),
        "a second": cell(timing.draws_a_second, 1),
    }


def peer_row(package: str, name: str, timing: Timing, ours: Timing | None) -> dict[str, str]:
    return {
        "case": name,
        "peer": f"{package} {timing.label}",
        "seconds": cell(timing.seconds, 1),
        "its time / ours": cell(ratio(timing.seconds, ours.seconds if ours else None), 1),
        "worst effective draws": cell(timing.effective_draws, 0),
        "a second": cell(timing.draws_a_second, 1),
        "our draws a second / its": cell(ratio(ours.draws_a_second if ours else None, timing.draws_a_second), 1),
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; by default all but nhanes")
    parser.add_argument("--method", default="auto", help="passed to fit() (default: auto)")
    parser.add_argument("--repeats", type=int, default=3, help="timed fits of each case (default: 3)")
    parser.add_argument("--data", type=Path, help="folder of cohorts; without it only the PBC cases run")
    parser.add_argument("--peers", type=Path, help=f"folder of the peers' scripts, {' and '.join(PEERS.values())}")
    parser.add_argument("--rscript", default="Rscript", help="the program that runs them")
    parser.add_argument(
        "--peer-cases",
        nargs="+",
        default=["pbc1"],
        choices=[name for name, case in CASES.items() if case.events],
        metavar="CASE",
        help="what the peers fit (default: pbc1, which scales the budgets)",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"no case is called {unknown[0]}; choose from {', '.join(CASES)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    if arguments.peers and not arguments.data:
        parser.error("--peers needs --data")
    arguments.cases = arguments.cases or [
        name for name, case in CASES.items() if arguments.data or case.cohort == "pbc"
    ]
    return arguments


def main() -> int:
    arguments, ours = parse_arguments(), {}
    for name in arguments.cases:
        note(f"Fitting {name}")
        try:
            ours[name] = time_case(CASES[name], arguments.data, arguments.method, arguments.repeats)
        except (OSError, jm.DataError, jm.ModelError) as error:
            note(f"Could not run {name}: {error}")
    peers = time_peers(arguments) if arguments.peers else {}

    print(f"jointmodels {jm.__version__}; median wall time of fit() over {arguments.repeats} runs after a warm-up.")
    if yardstick := peers.get(("JMbayes2", "pbc1")):
        scale = yardstick.seconds / REFERENCE_SECONDS
        print(f"Budgets are scaled by {scale:.2f}: JMbayes2's time on pbc1 against {REFERENCE_SECONDS:g} s.")
    else:
        scale = 1.0
        print("Budgets are not scaled to this machine, since JMbayes2 did not run on pbc1.")
    budgets = {name: scale * CASES[name].budget for name in ours}
    print_table([own_row(name, timing, budgets[name]) for name, timing in ours.items()])
    print_table([peer_row(package, name, timing, ours.get(name)) for (package, name), timing in peers.items()])
    passed = {name for name, timing in ours.items() if timing.converged and timing.seconds <= budgets[name]}
    return 0 if passed == set(arguments.cases) else 1


if __name__ == "__main__":
    sys.exit(main())
