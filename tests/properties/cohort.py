"""The subjects of a simulated study. Whatever changes in time is an array of subjects by `GRID`."""

import numpy as np
import pandas as pd

YEARS = 6.0
GRID = np.linspace(0, YEARS, 145)
STEP = GRID[1]


def standardised(values):
    return (values - values.mean()) / (values.std() or 1.0)


def cell(times):
    return np.clip(np.round(times / STEP).astype(int), 0, len(GRID) - 1)


class Cohort:
    def __init__(self, rng, has_late_entry):
        self.rng = rng
        self.features = set()
        self.n = n = int(rng.integers(90, 145))
        self.has_late_entry = has_late_entry
        # Times on a calendar of months tie with each other, with landmarks and with the steps in formulas.
        self.is_monthly = self.chance(0.5, "tied times")
        self.entry = self.recorded(rng.uniform(0.25, 2.0, n)) if has_late_entry else np.zeros(n)
        self.censoring = self.recorded(np.minimum(rng.uniform(3.0, 9.0, n), YEARS))
        self.subjects = pd.DataFrame(
            {
                "id": np.arange(n),
                "age": rng.normal(62, 9, n).round(1),
                "arm": rng.choice(["control", "treated"], n),
                "group": rng.choice(["a", "b", "c"], n),
                "centre": rng.choice(["north", "south"], n),
                "load": rng.normal(0, 0.3, n),
                "switch": self.recorded(rng.uniform(0.5, 5.0, n)),
                "lived": rng.uniform(50, 60, n),  # by time zero
            }
        )

    def recorded(self, times):
        return np.ceil(times * 12) / 12 if self.is_monthly else times

    def column(self, name):
        return self.subjects[name].to_numpy()[:, None]

    def chance(self, probability, feature=None):
        happens = bool(self.rng.random() < probability)
        if happens and feature:
            self.features.add(feature)
        return happens

    def one_of(self, options):
        options = list(options)
        return options[self.rng.integers(len(options))]

    def pick(self, kind, options):
        """One of the options, noted as a feature of the case."""
        option = self.one_of(options)
        self.features.add(f"{kind} {option}")
        return option

    def planned_visits(self):
        gaps = np.tile([0, 0.5, 0.5, 0.5, 0.5, 1, 1, 1], (self.n, 1))
        if not self.is_monthly:
            gaps = gaps * self.rng.uniform(0.6, 1.4, gaps.shape)
        times = self.entry[:, None] + gaps.cumsum(axis=1)
        visits = pd.DataFrame({"id": np.repeat(np.arange(self.n), gaps.shape[1]), "year": times.ravel()})
        visits["fasting"] = self.rng.choice(["no", "yes"], len(visits))
        return visits
