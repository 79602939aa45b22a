"""The priors that a fit really had, in a sentence."""

import re
from collections import Counter, defaultdict

import numpy as np

from jointmodels.design import priors
from jointmodels.design.design import Design
from jointmodels.design.parameters import Reported
from jointmodels.display.report.words import listed
from jointmodels.spec.priors import Key

_NORMAL = f"normal({priors.COEFFICIENT.mean:g}, {priors.COEFFICIENT.sd:g})"
_HALF_T = f"half-t({priors.SD.df:g}, {priors.SD.scale:g})"
_STANDARDISED = " on a standardised scale"
# For each kind of parameter, its name in the plural and its default prior.
_KINDS = {
    "coefficient": ("regression coefficients", _NORMAL + _STANDARDISED),
    "association": ("association coefficients", _NORMAL + _STANDARDISED),
    "sd": ("random-effect SDs", _HALF_T + _STANDARDISED),
    "family": ("dispersions", _HALF_T + _STANDARDISED),
    "cut": ("ordinal cut points", f"{_NORMAL} (the middle one) and {_HALF_T} (the gaps){_STANDARDISED}"),
    "probability": ("chances of an extra zero", f"{_NORMAL} on the logit scale"),
    "shape": ("Weibull shapes", f"normal({priors.LOG_SHAPE.mean:g}, {priors.LOG_SHAPE.sd:g}) on the log scale"),
    "correlation": ("random-effect correlations", ""),
    "errors": ("error correlations", ""),
    "smoothing": ("smoothing SDs", ""),
}


def readable_prior(description: str) -> str:
    """Without the quirks of a Python repr."""
    text = description.replace(", on='value'", "").replace(", on='precision')", ") on the precision")
    return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.6g}", text)


def _kind(design: Design, row: Reported | None) -> str:
    if row is None:
        return "smoothing"
    if row.kind == "family" and row.outcome in design.structure.events:
        return "shape"
    return "errors" if row.kind == "correlation" and not row.effects else row.kind


def prior_sentence(design: Design, descriptions: dict[Key, str]) -> str:
    """Each kind of parameter goes under its commonest law, and the exceptions are named."""
    rows = {(row.outcome, row.term): row for row in design.reported}
    laws: dict[str, dict[Key, str]] = {kind: {} for kind in _KINDS}
    for key, text in descriptions.items():
        kind = _kind(design, rows.get(key))
        laws[kind][key] = _KINDS[kind][1] if text.startswith("default:") else readable_prior(text)
    if np.count_nonzero(basis := design.covariance.basis) > len(basis):  # LKJ is then of orthogonalised effects
        laws["correlation"] = {key: law + _STANDARDISED * ("LKJ" in law) for key, law in laws["correlation"].items()}
    users = defaultdict(list)
    for kind, own in ((kind, own) for kind, own in laws.items() if own):
        counts = Counter(own.values())
        common = _KINDS[kind][1] if _KINDS[kind][1] in counts else counts.most_common(1)[0][0]
        for (outcome, term), law in own.items():
            if law != common:
                users[law].append(f"the correlation of {term}" if outcome == "correlation" else f"{term} in {outcome}")
        users[common].append("the other " * (len(counts) > 1) + _KINDS[kind][0])
    return f"The priors were {listed((f'{law} for {listed(names)}' for law, names in users.items()), '; ')}."
