"""What the fit found: draws or a Wald covariance, the evidence for them, and counts of the data."""

from typing import Any

import numpy as np
import pandas as pd

from jointmodels.data.synopsis import Extent, Synopsis
from jointmodels.design.design import Design
from jointmodels.engine import nuts
from jointmodels.engine.nodes import finest_level
from jointmodels.inference.estimates import Estimates, Posterior, Wald
from jointmodels.inference.mixture import Mixture
from jointmodels.inference.quadratic import LOG_SD_GRID
from jointmodels.inference.result import Findings, Levels
from jointmodels.storage.entries import NOT_FINITE, Entry
from jointmodels.storage.specification import read_key

_RECORDS = {
    "log_density": nuts.LOG_DENSITY,
    "energy": nuts.ENERGY,
    "steps": nuts.STEPS,
    "summed_acceptance": nuts.ACCEPTANCE,
    "diverged": nuts.DIVERGED,
}
_TIME_LEVELS = 4
_GRID = [LOG_SD_GRID[0], LOG_SD_GRID[-1]]


def write_synopsis(synopsis: Synopsis) -> dict[str, Any]:
    outcomes = {
        name: {
            "count": each.size,
            "subjects": each.n_subjects,
            "times": each.times,
            "elapsed": each.elapsed,
            "ranges": each.ranges,
        }
        for name, each in synopsis.extents.items()
    }
    return {
        "subjects": synopsis.n_subjects,
        "origin": synopsis.origin,
        "longest": synopsis.longest,
        "notes": synopsis.notes,
        "outcomes": outcomes,
    }


def _read_extent(entry: Entry) -> Extent:
    ranges = {name: span.span() for name, span in entry["ranges"].members().items()}
    return Extent(
        entry["count"].whole(), entry["subjects"].whole(), entry["times"].span(), entry["elapsed"].span(), ranges
    )


def read_synopsis(entry: Entry, outcomes: list[str]) -> Synopsis:
    return Synopsis(
        entry["subjects"].whole(),
        None if entry["origin"].is_null else entry["origin"].number(),
        entry["longest"].number(),
        entry["notes"].texts(),
        {name: _read_extent(entry["outcomes"][name]) for name in outcomes},
    )


def _write_estimates(estimates: Estimates) -> dict[str, Any]:
    if isinstance(estimates, Wald):
        return {"estimate": estimates.centre, "covariance": estimates.covariance, "df": estimates.df}
    written: dict[str, Any] = {"draws": estimates.draws, "log_smoothing_sds": estimates.log_sds}
    if estimates.records is not None:
        written["sampler"] = {name: estimates.records[..., place] for name, place in _RECORDS.items()}
    return written


def _read_estimates(entry: Entry, method: str, p: int, n_smooths: int, finite: bool) -> Estimates:
    if method == "ml" or (method == "laplace" and "estimate" in entry.value):
        entry["df"].require((df := entry["df"].any_number()) >= 1, "be 1 or more")
        return Wald(entry["estimate"].array(p, finite=finite), entry["covariance"].array(p, p, finite=finite), df)
    draws = entry["draws"].array(None, p, finite=finite)
    records = None
    if method == "mcmc":
        chains, length = entry["sampler"]["steps"].array(None, None).shape
        entry["draws"].require(len(draws) == chains * length, "have a row for each of the sampler's records")
        records = np.empty((chains, length, len(_RECORDS)))
        for name, place in _RECORDS.items():
            records[..., place] = entry["sampler"][name].array(chains, length, finite=False)
    return Posterior(draws, entry["log_smoothing_sds"].array(len(draws), n_smooths, finite=finite), records)


def _write_mixture(mixture: Mixture) -> dict[str, Any]:
    return {
        "origin": mixture.origin,
        "axes": mixture.axes,
        "smooth_of": mixture.smooth_of.tolist(),
        "information": mixture.information,
        "pull": mixture.pull,
        "grid": _GRID,
        "log_masses": mixture.log_masses,
    }


def _read_mixture(entry: Entry, p: int, finite: bool) -> Mixture:
    n_smooths = entry["log_masses"]["shape"].each(2)[0].whole(p + 1)
    smooth_of = np.array(entry["smooth_of"].wholes(n_smooths), dtype=np.int64)
    entry["smooth_of"].require(len(smooth_of) <= p, f"have at most {p} items")
    entry["grid"].require(entry["grid"].finite_numbers(2) == _GRID, f"run from {_GRID[0]:g} to {_GRID[1]:g}")
    return Mixture(
        entry["origin"].array(p, finite=finite),
        entry["axes"].array(p, p, finite=finite),
        smooth_of,
        entry["information"].array(len(smooth_of), finite=finite),
        entry["pull"].array(len(smooth_of), finite=finite),
        entry["log_masses"].array(n_smooths, len(LOG_SD_GRID), finite=False),
    )


def _write_diagnostic(value: Any) -> Any:
    if not isinstance(value, pd.DataFrame):
        return value
    rows = [{"outcome": outcome, "term": term} for outcome, term in value.index]
    return {"rows": rows, "columns": list(value.columns), "values": value.to_numpy(dtype=float)}


def _read_diagnostic(entry: Entry) -> Any:
    if not isinstance(entry.value, dict):
        return entry.any_number() if entry.value in NOT_FINITE else entry.value
    rows = list(map(read_key, entry["rows"].each()))
    columns = entry["columns"].texts()
    index = pd.MultiIndex.from_tuples(rows, names=["outcome", "term"])
    return pd.DataFrame(entry["values"].array(len(rows), len(columns), finite=False), index, columns, copy=False)


def write_findings(findings: Findings) -> dict[str, Any]:
    written = {
        "method": findings.method,
        "account": findings.account,
        "problems": findings.problems,
        "diagnostics": {name: _write_diagnostic(value) for name, value in findings.diagnostics.items()},
        "effort": {"working": findings.levels.working, "finest": findings.levels.finest, "time": findings.levels.time},
        **_write_estimates(findings.estimates),
    }
    if (priors := findings.prior_descriptions) is not None:
        written["priors"] = [{"outcome": key[0], "term": key[1], "text": text} for key, text in priors.items()]
    if findings.mixture is not None:
        written["mixture"] = _write_mixture(findings.mixture)
    return written


def read_findings(entry: Entry, design: Design) -> Findings:
    method = entry["method"].choice(("laplace", "mcmc", "ml"))
    problems = entry["problems"].texts()
    p = len(design.start)
    n_levels = finest_level(len(design.covariance.names)) + 1
    effort = entry["effort"]
    mixture = None
    priors = None
    finite = not problems
    if "draws" in entry.value or "mixture" in entry.value:
        mixture = _read_mixture(entry["mixture"], p, finite)
    if method != "ml":
        priors = {read_key(each): each["text"].text() for each in entry["priors"].each()}
        entry["priors"].require(all((row.outcome, row.term) in priors for row in design.reported), "cover every row")
    return Findings(
        method=method,
        estimates=_read_estimates(entry, method, p, len(mixture.log_masses) if mixture else 0, finite),
        levels=Levels(
            effort["working"].whole(n_levels), effort["finest"].whole(n_levels), effort["time"].whole(_TIME_LEVELS)
        ),
        account=entry["account"].text(),
        problems=problems,
        diagnostics={name: _read_diagnostic(value) for name, value in entry["diagnostics"].members().items()},
        mixture=mixture,
        prior_descriptions=priors,
    )
