"""Comparing two fits of one study, within the accuracy that docs/methods.md and docs/prediction.md state."""

import numpy as np
import pandas as pd

from .estimates import multiplier, row_key

# All in SDs of the quantity compared.
_SEARCH = 0.03  # a fit refines its integrals until no estimate moves by this much
_LAPLACE = 0.25  # how far an approximation that passes its test may be from the posterior
_MONTE_CARLO = 0.15  # over three standard errors of the difference of two means, each of 1,024 independent draws

TABLES = ("events", "states", "hazards", "longitudinal")
_ESTIMATES = ["estimate", "sd", "lower", "median", "upper"]


class Broken(AssertionError):
    """A relation does not hold."""


def require(holds, message):
    if not holds:
        raise Broken(message)


def tolerance(fit, other, has_new_coordinates):
    """In SDs. A Laplace approximation is the same in any units, but not under another order or reference level."""
    errors = [each.diagnostics[key] for each in (fit, other) for key in ("integration_error", "time_integration_error")]
    return _SEARCH + sum(errors) + (_LAPLACE if has_new_coordinates and fit.method == "laplace" else 0.0)


def compare_log_likelihoods(case, view, fit, other, allowed):
    log_jacobian = case.follow_up.n_exact * np.log(view["year"].scale)
    log_jacobian += sum(each.n_densities(case.visits) * np.log(view[each.name].scale) for each in case.markers)
    difference = other.log_likelihood + log_jacobian - fit.log_likelihood
    # A prior or a penalty holds the estimate about an SD from the peak, where the slope is about 1 for each SD.
    require(abs(difference) <= 0.02 + allowed, f"the log-likelihood moves by {difference:.3g}")


def compare_estimates(case, view, fit, other, allowed):
    found = {row_key(*label): row for label, row in other.summary().iterrows()}
    summary = fit.summary()
    require(len(found) == len(summary), f"the summary has {len(found)} rows, and had {len(summary)}")
    for label, row in summary.iterrows():
        key = row_key(*label)
        factor = multiplier(case, view, key, row["kind"])
        # A fit that reports a singular covariance also says that its correlations are unreliable.
        if factor is None or (row["kind"] == "correlation" and fit.diagnostics["singular"]):
            continue
        require(key in found, f"the summary has lost {label}")
        estimate = found[key]["estimate"] / factor
        sd = found[key]["sd"] / factor
        message = f"{label} is {estimate:.5g} ({sd:.3g}), and was {row['estimate']:.5g} ({row['sd']:.3g})"
        require(abs(estimate - row["estimate"]) <= allowed * max(sd, row["sd"]), message)
        # At the edge of a parameter's range the likelihood is flat, and a standard error has no stated accuracy.
        is_at_edge = fit.diagnostics["singular"] or row["kind"] in ("family", "probability")
        require(is_at_edge or abs(np.log(sd / row["sd"])) <= 0.1 + allowed, message)


def predicted(case, view, prediction):
    """Every table of a prediction as one, in the units in which the study was simulated."""
    year = view["year"]
    tables = []
    for name in TABLES:
        table = getattr(prediction, name)
        if table.empty:
            continue
        values = table[_ESTIMATES].astype(float)
        if name == "hazards":
            values *= year.scale
        if name == "longitudinal":
            units = [view[each if case.kind == "mean" else f"{each}_link"] for each in table["outcome"]]
            values.loc[:, values.columns != "sd"] -= np.array([[each.shift] for each in units])
            values /= np.array([[each.scale] for each in units])
        labels = table.reindex(columns=["id", "outcome", "state", "level"]).astype(object).fillna("").astype(str)
        labels = labels.assign(table=name, time=((table["time"] - year.shift) / year.scale).round(6))
        tables.append(values.set_index(pd.MultiIndex.from_frame(labels)))
    return pd.concat(tables).sort_index()


def compare_predictions(expected, found, allowed):
    require(
        found.index.equals(expected.index), f"rows differ: {list(found.index.symmetric_difference(expected.index))[:2]}"
    )
    require(np.isfinite(found.to_numpy()).all(), "a prediction is not finite")
    errors = (found["estimate"] - expected["estimate"]).abs()
    # Predictions are stated to about six digits.
    excess = errors / (allowed * np.maximum(found["sd"], expected["sd"]) + 1e-5 * expected["estimate"].abs() + 1e-12)
    worst = excess.idxmax()
    now, before = (f"{each['estimate'][worst]:.6g} ({each['sd'][worst]:.3g})" for each in (found, expected))
    require(excess.max() <= 1, f"the prediction {' '.join(filter(None, map(str, worst)))} is {now}, and was {before}")


def compare_fits(original, view, other, has_new_coordinates):
    case, fit = original.case, original.fit
    allowed = tolerance(fit, other, has_new_coordinates)
    compare_estimates(case, view, fit, other, allowed)
    compare_log_likelihoods(case, view, fit, other, allowed)
    compare_predictions(original.predicted, predicted(case, view, case.predict(other, view)), allowed + _MONTE_CARLO)
