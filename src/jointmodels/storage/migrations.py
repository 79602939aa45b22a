"""Documents of earlier formats, rewritten as the current one. Only this module knows that those formats existed."""

from jointmodels.storage.entries import Entry


def _add(entry: Entry, **defaults: object) -> None:
    entry.members()  # This refuses anything but an object.
    entry.value.update(defaults)


def _from_version_1(document: Entry) -> None:
    model = document["model"]
    data = document["data"]
    _add(model, zero=None, unit=None)
    if model["origin"].is_null:
        _add(model, origin="earliest")
    ends = []
    for outcome in model["outcomes"].each():
        extent = data["outcomes"][outcome["name"].text()]
        _add(extent, ranges={})
        if outcome["type"].value != "event":
            _add(outcome, parameters={})
        else:
            _add(outcome, knots=None, timescale=None)
            ends.append(extent["times"].span()[1] - data["origin"].number())
    _add(data, longest=max(ends, default=0.0))
    _add(document["rules"], duplicates="error")
    for predictor in document["predictors"].each():
        _add(predictor, labels={}, typical={})


_STEPS = {1: _from_version_1}


def migrate(document: Entry, version: int) -> None:
    while version in _STEPS:
        _STEPS[version](document)
        version += 1
