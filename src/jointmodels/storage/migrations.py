"""Documents of earlier formats, rewritten as the current one. Only this module knows that those formats existed."""

from jointmodels.storage.entries import Entry


def _add(entry: Entry, **defaults: object) -> None:
    entry.members()  # This refuses anything but an object.
    entry.value.update(defaults)


def _from_version_1(document: Entry) -> None:
    _add(document["model"], zero=None, unit=None)
    for predictor in document["predictors"].each():
        _add(predictor, labels={}, typical={})


_STEPS = {1: _from_version_1}


def migrate(document: Entry, version: int) -> None:
    while version in _STEPS:
        _STEPS[version](document)
        version += 1
