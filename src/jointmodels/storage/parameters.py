"""The map from θ to the parameters in the data's units, and to the covariance of the random effects."""

from typing import Any

import numpy as np

from jointmodels.design.covariance import MOST_EFFECTS, Covariance
from jointmodels.design.parameters import Combination, Coordinate, Ledger, Link, Reported
from jointmodels.design.predictors import Predictor
from jointmodels.engine.layout import Squash
from jointmodels.storage.entries import Entry
from jointmodels.storage.specification import read_key

_SQUASHES = [Squash.NONE, Squash.SHARE, Squash.LOG1P]  # in the order of their codes in the file
_ROLES = ("coefficient", "log sd", "log shape", "correlation", "smooth")
_KINDS = ("coefficient", "association", "family", "probability", "cut", "sd", "correlation")


def write_ledger(ledger: Ledger) -> dict[str, Any]:
    terms = [
        (natural, link.source, link.partner, _SQUASHES.index(Squash(link.squash)), link.weight, link.power)
        for natural, value in enumerate(ledger.naturals)
        for link in value.links
    ]
    return {
        "coordinates": [
            {"outcome": each.outcome, "term": each.term, "role": each.role, "start": each.start}
            for each in ledger.coordinates
        ],
        "offsets": np.array([value.offset for value in ledger.naturals]),
        "terms": np.array(terms, dtype=float),
        "smooths": [
            {"outcome": outcome, "term": term, "coordinates": places}
            for (outcome, term), places in ledger.smooths.items()
        ],
        "rows": [
            {"outcome": row.outcome, "term": row.term, "kind": row.kind, "coordinate": row.place}
            | ({"effects": row.effects} if row.effects else {"parameter": row.natural})
            for row in ledger.reported
        ],
    }


def _read_naturals(entry: Entry, n_theta: int) -> list[Combination]:
    naturals = [Combination(offset) for offset in entry["offsets"].array(None).tolist()]
    terms = entry["terms"].array(None, 6)
    indices, ends = terms[:, :4], [len(naturals), n_theta, n_theta, len(_SQUASHES)]
    are_valid = (indices == np.floor(indices)) & (indices >= [0, 0, -1, 0]) & (indices < ends)
    entry["terms"].require(are_valid.all(), "name parameters, coordinates and functions that exist")
    for natural, source, partner, squash, weight, power in terms.tolist():
        naturals[int(natural)].links.append(Link(int(source), weight, power, int(partner), _SQUASHES[int(squash)]))
    return naturals


def read_ledger(entry: Entry) -> Ledger:
    """Without the summary's rows, which also need the random effects."""
    coordinates = [
        Coordinate(*read_key(each), each["role"].choice(_ROLES), each["start"].number())
        for each in entry["coordinates"].each()
    ]
    smooths = {read_key(each): each["coordinates"].wholes(len(coordinates)) for each in entry["smooths"].each()}
    return Ledger(coordinates, _read_naturals(entry, len(coordinates)), [], smooths)


def _read_row(entry: Entry, ledger: Ledger, outcomes: list[str], n_effects: int) -> Reported:
    kind, place = entry["kind"].choice(_KINDS), entry["coordinate"].whole(len(ledger.coordinates), least=-1)
    outcome = entry["outcome"].choice(["correlation"] if kind == "correlation" else outcomes)
    row = Reported(outcome, entry["term"].text(), kind, place)
    if kind == "sd" or (kind == "correlation" and "effects" in entry.value):
        return row._replace(effects=tuple(entry["effects"].wholes(n_effects, 1 if kind == "sd" else 2)))
    return row._replace(natural=entry["parameter"].whole(len(ledger.naturals)))


def read_rows(entry: Entry, ledger: Ledger, outcomes: list[str], n_effects: int) -> list[Reported]:
    return [_read_row(each, ledger, outcomes, n_effects) for each in entry.each()]


def write_covariance(covariance: Covariance) -> dict[str, Any]:
    return {
        "basis": covariance.basis,
        "coordinates": covariance.places.tolist(),
        "blocks": covariance.block_of,
        "skewed": covariance.n_skewed,
    }


def read_covariance(entry: Entry, predictors: dict[str, Predictor], n_theta: int) -> Covariance:
    """Also gives each predictor its part of the basis."""
    names = [(name, label) for name, predictor in predictors.items() for label in predictor.effect_labels]
    effects, q = [effect for predictor in predictors.values() for effect in predictor.effects], len(names)
    entry.require(q <= MOST_EFFECTS and sorted(effects) == list(range(q)), "have each outcome's random effects once")
    basis, places = entry["basis"].array(q, q), entry["coordinates"].square(q, n_theta, least=-1)
    entry["basis"].require(np.linalg.slogdet(basis).sign, "be invertible")
    blocks = entry["blocks"].wholes(q, q)
    are_paired = np.tril(np.equal.outer(blocks, blocks))
    entry["coordinates"].require(((places >= 0) == are_paired).all(), "fill the lower triangle of each block")
    for name, predictor in predictors.items():
        rows = [i for i, (outcome, _) in enumerate(names) if outcome == name]
        predictor.effect_basis = np.ascontiguousarray(basis[rows][:, predictor.effects])
    return Covariance(names, basis, np.argsort(effects).tolist(), blocks, places, entry["skewed"].whole(q + 1))
