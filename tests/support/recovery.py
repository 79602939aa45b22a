"""Simulators that share no code with the library, and the check that a fit recovers their truth."""

import numpy as np
import pandas as pd
import pytest

END = 6.0


def visit_times(rng, n, each=6):
    return np.column_stack([np.zeros(n), np.arange(1, each) + rng.uniform(-0.4, 0.4, (n, each - 1))])


def long_table(t, **columns):
    ids = np.repeat(np.arange(len(t)), t.shape[1])
    return pd.DataFrame({"id": ids, "t": t.ravel(), **{name: values.ravel() for name, values in columns.items()}})


def event_times(rng, hazard):
    """By inverting the cumulative hazard on a fine grid. Infinite for those who outlast it."""
    edges = np.linspace(0, END, 1201)
    cumulative = np.cumsum(hazard((edges[1:] + edges[:-1]) / 2) * edges[1], axis=1)
    return np.array([np.interp(rng.exponential(), [0, *row], edges, right=np.inf) for row in cumulative])


def assert_recovered(fit, truth, limit=3.5):
    """Each estimate is near the truth, and precise enough for that to mean something."""
    summary = fit.summary()
    assert fit.converged
    for row, value in truth.items():
        assert summary.loc[row, "estimate"] == pytest.approx(value, abs=limit * summary.loc[row, "sd"]), row
        assert summary.loc[row, "sd"] < abs(value) / 3, row
