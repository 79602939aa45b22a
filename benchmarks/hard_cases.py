"""Small simulated cohorts whose posteriors are far from Gaussian."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import jointmodels as jm


@dataclass(frozen=True)
class HardCase:
    """A marker 1 - 0.2 t + b0 + b1 t with noise SD 0.5, seen yearly; the hazard is rate × exp(association × marker)."""

    n: int = 200
    sds: tuple[float, float] = (1.0, 0.3)
    correlation: float = 0.3
    rate: float = 0.08
    association: float = 0.5
    most_events: int | None = None  # follow-up ends for everyone at this event
    rare_logit: float | None = None  # adds a binary marker with this intercept and a random one of SD 1.5
    rare_in_hazard: bool = False  # its association is then barely identified

    def model(self):
        outcomes = [jm.Longitudinal("y ~ time + (1 + time | id)")]
        terms = "trt + value(y)"
        if self.rare_logit is not None:
            outcomes.append(jm.Longitudinal("rare ~ time + (1 | id)", family="binomial"))
            terms += " + value(rare)" * self.rare_in_hazard
        return jm.Model(*outcomes, jm.Event(f"Surv(stop, event) ~ {terms}"), id="id", time="time")

    def load(self, seed=0):
        rng = np.random.default_rng(seed)
        effects = rng.multivariate_normal([0, 0], [[1, self.correlation], [self.correlation, 1]], self.n) * self.sds
        level, slope = 1 + effects[:, 0], -0.2 + effects[:, 1]
        grid = np.linspace(0, 6, 2401)
        hazard = self.rate * np.exp(self.association * (level[:, None] + slope[:, None] * grid))
        cumulative = np.cumsum(hazard, axis=1) * grid[1] - hazard[:, :1] * grid[1]
        times = np.array([np.interp(rng.exponential(), row, grid, right=np.inf) for row in cumulative])
        end = 6.0 if self.most_events is None else np.sort(times)[self.most_events - 1]
        subjects = pd.DataFrame({"id": range(self.n), "stop": np.minimum(times, end), "event": times <= end})
        subjects["trt"] = rng.integers(2, size=self.n)
        ids, time = np.nonzero(np.arange(6) <= subjects["stop"].to_numpy()[:, None])
        visits = pd.DataFrame({"id": ids, "time": time, "y": rng.normal(level[ids] + slope[ids] * time, 0.5)})
        if self.rare_logit is not None:
            visits["rare"] = rng.random(len(ids)) < expit(self.rare_logit + rng.normal(0, 1.5, self.n)[ids])
        return visits, subjects


HARD_CASES = {
    "40 subjects": HardCase(n=40),
    "10 events": HardCase(rate=0.007, most_events=10),
    "rare binary": HardCase(rare_logit=-5.0),
    "rare in hazard": HardCase(rare_logit=-5.0, rare_in_hazard=True),
    "zero variance": HardCase(sds=(1.0, 0.0)),
    "correlation 0.95": HardCase(correlation=0.95),
    "constant hazard": HardCase(rate=0.15, association=0.0),
}
