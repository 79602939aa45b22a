"""Event structures. Each simulates its follow-up, given a way to draw a hazard."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import jointmodels as jm

from .cohort import GRID, STEP, YEARS
from .terms import Factor

DOSE = Factor("dose", lambda cohort: np.zeros((1, 1)))


@dataclass
class Hazard:
    name: str
    left: str  # a template, in which {start} stands for "start, " where that column is needed
    table: str
    terms: list
    options: dict
    rate: np.ndarray  # by subject and time, apart from the baseline's shape
    shape: float
    frailty: bool = False

    def outcome(self, view, right_side, has_start):
        left = self.left.format(start="start, " * has_start, entry=", entry=start" * has_start)
        options = dict(self.options)
        if "knots" in options:
            clock = view["year"] if options.get("clock", "forward") == "forward" else view["year"].step
            options["knots"] = [clock(knot) for knot in options["knots"]]
        return jm.Event, f"{left} ~ {right_side}", {"name": self.name, **options}

    def next_time(self, cohort, start):
        """The time of each subject's first event after `start`, or infinity."""
        zero = start[:, None] if self.options.get("clock") == "reset" else 0.0
        exposure = np.clip(GRID + STEP - start[:, None], 0, STEP)
        steps = self.rate * ((np.maximum(GRID - zero, 0) + STEP) / 2) ** (self.shape - 1) * exposure
        cells = (steps.cumsum(axis=1) < cohort.rng.exponential(size=(cohort.n, 1))).sum(axis=1)
        times = np.maximum(cells * STEP, start) + STEP * cohort.rng.uniform(0.05, 1, cohort.n)
        return np.where(times < YEARS, cohort.recorded(times), np.inf)


@dataclass
class FollowUp:
    hazards: list
    tables: dict  # by name. "states" is the table of a multi-state model.
    end: np.ndarray  # of each subject's visits
    n_exact: int = 0  # events whose time is known, and so enters the likelihood by a density
    has_rows: set = field(default_factory=set)  # the tables that may hold several rows for a subject


def _rows(cohort, stop, status):
    return pd.DataFrame({"id": np.arange(cohort.n), "start": cohort.entry, "stop": stop, "status": status})


def _surv(name):
    return f"Surv({{start}}stop, status == '{name}')"


def _first_of(cohort, hazards, end):
    times = np.array([*(hazard.next_time(cohort, cohort.entry) for hazard in hazards), end])
    return _rows(cohort, times.min(axis=0), np.array([*(each.name for each in hazards), "none"])[times.argmin(axis=0)])


def _n_events(*tables):
    return sum(int((table["status"] != "none").sum()) for table in tables)


def split_rows(rng, table, share):
    """Cut a share of the start-stop rows in two."""
    chosen = table[rng.random(len(table)) < share]
    cuts = chosen["start"] + (chosen["stop"] - chosen["start"]) * rng.uniform(0.1, 0.9, len(chosen))
    parts = [table.drop(chosen.index), chosen.assign(stop=cuts, status="none"), chosen.assign(start=cuts)]
    return pd.concat(parts).sort_values(["id", "start"], ignore_index=True)


def split_states(rng, table, share):
    """Repeat a state part-way through a share of the stays."""
    following = table.groupby("id")["year"].shift(-1)
    cuts = table["year"] + (following - table["year"]) * rng.uniform(0.1, 0.9, len(table))
    repeats = table.assign(year=cuts)[following.notna() & (rng.random(len(table)) < share)]
    return pd.concat([table, repeats]).sort_values(["id", "year"], ignore_index=True)


def no_event(cohort, draw_hazard):
    return FollowUp([], {}, cohort.censoring)


def terminal(cohort, draw_hazard, names=("death",)):
    hazards = [draw_hazard(name, _surv(name), "ends") for name in names]
    ends = _first_of(cohort, hazards, cohort.censoring)
    return FollowUp(hazards, {"ends": ends}, ends["stop"].to_numpy(), _n_events(ends))


def competing(cohort, draw_hazard):
    return terminal(cohort, draw_hazard, ("death", "transplant"))


def start_stop(cohort, draw_hazard):
    """A dose changes between rows, and some subjects leave the risk set for a while."""
    follow_up = terminal(cohort, draw_hazard)
    follow_up.hazards[0].terms.append((DOSE,))
    rows = split_rows(cohort.rng, split_rows(cohort.rng, follow_up.tables["ends"], 0.8), 0.4)
    is_inner = rows.duplicated("id") & rows.duplicated("id", keep="last")
    rows = rows[~(is_inner & (cohort.rng.random(len(rows)) < 0.2))].reset_index(drop=True)
    follow_up.tables["ends"] = rows.assign(dose=cohort.rng.choice([0.0, 250.0, 500.0], len(rows)))
    follow_up.has_rows.add("ends")
    return follow_up


def nonterminal(cohort, draw_hazard):
    follow_up = terminal(cohort, draw_hazard)
    onset = draw_hazard("onset", _surv("onset"), "onsets", kind="nonterminal")
    follow_up.hazards.insert(0, onset)
    follow_up.tables["onsets"] = _first_of(cohort, [onset], follow_up.end)
    follow_up.n_exact += _n_events(follow_up.tables["onsets"])
    return follow_up


def recurrent(cohort, draw_hazard):
    """Flares, perhaps with a frailty, which death may share."""
    flare = draw_hazard("flare", _surv("flare"), "flares", kind="recurrent", clock=cohort.pick("clock", CLOCKS))
    death = draw_hazard("death", _surv("death"), "ends")
    flare.rate *= 2
    if cohort.chance(0.7, "frailty"):
        frailty = np.exp(cohort.rng.normal(0, 0.7, (cohort.n, 1)))
        flare.frailty = True
        flare.rate *= frailty
        if cohort.chance(0.6, "shared frailty"):
            death.terms.append((Factor("ranef(flare)"),))
            death.rate *= frailty**0.7
    ends = _first_of(cohort, [death], cohort.censoring)
    end = ends["stop"].to_numpy()
    rows = []
    start = cohort.entry
    while (start < end).any():
        # A cap keeps the frailest subjects from filling the table.
        time = flare.next_time(cohort, start) if len(rows) < 12 else np.full(cohort.n, np.inf)
        stop = np.minimum(time, end)
        rows.append(_rows(cohort, stop, np.where(time <= end, "flare", "none")).assign(start=start)[start < end])
        start = stop
    flares = pd.concat(rows).sort_values(["id", "start"], ignore_index=True)
    return FollowUp([flare, death], {"flares": flares, "ends": ends}, end, _n_events(flares, ends), {"flares"})


def interval(cohort, draw_hazard):
    """The event is looked for once a year. A few times are known exactly."""
    kind = cohort.one_of(["terminal", "nonterminal"])
    hazard = draw_hazard("onset", "Interval(left, right{entry})", "intervals", kind=kind)
    time = hazard.next_time(cohort, cohort.entry)
    happened = time <= cohort.censoring
    is_exact = happened & (cohort.rng.random(cohort.n) < 0.15)
    before = cohort.entry + np.floor(np.minimum(time, YEARS) - cohort.entry - 1e-6)
    left = np.select([is_exact, happened], [time, before], cohort.censoring)
    right = np.select([is_exact, happened], [time, np.minimum(before + 1, cohort.censoring)], np.nan)
    table = pd.DataFrame({"id": np.arange(cohort.n), "start": cohort.entry, "left": left, "right": right})
    return FollowUp([hazard], {"intervals": table}, left if kind == "terminal" else cohort.censoring, is_exact.sum())


def multi_state(cohort, draw_hazard):
    """Illness and death. The ill may recover, and some may be ill at entry."""
    moves = [("well", "ill"), ("ill", "dead"), ("well", "dead")]
    if cohort.chance(0.3, "recovery"):
        moves[2] = ("ill", "well")
    clock = cohort.pick("clock", CLOCKS)
    hazards = [draw_hazard(f"{a}_{b}", f"Transition('{a}', '{b}')", "states", clock=clock) for a, b in moves]
    hazards[0].rate *= 1.5
    hazards[1].rate *= 2
    share_ill = 0.2 * cohort.chance(0.4, "ill at entry")
    state = np.where(cohort.rng.random(cohort.n) < share_ill, "ill", "well")
    time = cohort.entry
    rows = [pd.DataFrame({"year": time, "state": state})]
    n_moves = 0
    while (is_followed := (state != "dead") & (time < cohort.censoring)).any():
        times = [
            np.where(state == a, h.next_time(cohort, time), np.inf) for (a, _), h in zip(moves, hazards, strict=True)
        ]
        has_moved = is_followed & (np.min(times, axis=0) <= cohort.censoring)
        state = np.where(has_moved, np.array([b for _, b in moves])[np.argmin(times, axis=0)], state)
        time = np.where(is_followed, np.minimum(np.min(times, axis=0), cohort.censoring), time)
        rows.append(pd.DataFrame({"year": time, "state": state})[is_followed])
        n_moves += has_moved.sum()
    states = pd.concat(rows).reset_index(names="id").sort_values(["id", "year"], ignore_index=True)
    return FollowUp(hazards, {"states": states}, time, n_moves)


CLOCKS = ("forward", "reset")
STRUCTURES = {
    "no event": no_event,
    "terminal": terminal,
    "competing": competing,
    "start-stop": start_stop,
    "nonterminal": nonterminal,
    "recurrent": recurrent,
    "interval": interval,
    "multi-state": multi_state,
}
OPTIONS = ("frailty", "shared frailty", "recovery", "ill at entry")
