"""The map from θ to the parameters, the random effects' covariance and the errors' correlations."""

from typing import Any

import numpy as np

from jointmodels.design.covariance import MOST_EFFECTS, Covariance
from jointmodels.design.error_groups import MOST_MEMBERS, ErrorGroup
from jointmodels.design.parameters import Combination, Coordinate, Ledger, Link, Reported
from jointmodels.design.predictors import Predictor
from jointmodels.engine.layout import Squash
from jointmodels.spec.structure import Structure
from jointmodels.storage.entries import Entry
from jointmodels.storage.specification import read_key

_SQUASHES = [Squash.NONE, Squash.SHARE, Squash.LOG1P]  # in the order of their codes in the file
_ROLES = ("coefficient", "log sd", "log shape", "correlation", "unseen correlation", "smooth")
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
    indices = terms[:, :4]
    ends = [len(naturals), n_theta, n_theta, len(_SQUASHES)]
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
    kind = entry["kind"].choice(_KINDS)
    place = entry["coordinate"].whole(len(ledger.coordinates), least=-1)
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
    effects = [effect for predictor in predictors.values() for effect in predictor.effects]
    q = len(names)
    entry.require(q <= MOST_EFFECTS and sorted(effects) == list(range(q)), "have each outcome's random effects once")
    basis = entry["basis"].array(q, q)
    places = entry["coordinates"].square(q, n_theta, least=-1)
    entry["basis"].require(np.linalg.slogdet(basis).sign, "be invertible")
    blocks = entry["blocks"].wholes(q, q)
    are_paired = np.tril(np.equal.outer(blocks, blocks))
    entry["coordinates"].require(((places >= 0) == are_paired).all(), "fill the lower triangle of each block")
    for name, predictor in predictors.items():
        rows = [i for i, (outcome, _) in enumerate(names) if outcome == name]
        predictor.effect_basis = np.ascontiguousarray(basis[rows][:, predictor.effects])
    return Covariance(names, basis, np.argsort(effects).tolist(), blocks, places, entry["skewed"].whole(q + 1))


def write_error_group(group: ErrorGroup) -> dict[str, Any]:
    return {"members": group.members, "correlations": group.correlations.tolist(), "partials": group.partials.tolist()}


def read_error_groups(entry: Entry, structure: Structure, ledger: Ledger) -> list[ErrorGroup]:
    groups = []
    free = list(structure.may_share_errors)
    for saved in entry.each():
        members = [free.pop(free.index(member.choice(free))) for member in saved["members"].each()]
        saved["members"].require(2 <= (k := len(members)) <= MOST_MEMBERS, f"be from 2 to {MOST_MEMBERS} outcomes")
        correlations, partials = (saved[key].square(k, len(ledger.naturals)) for key in ("correlations", "partials"))
        saved["correlations"].require((correlations == correlations.T).all(), "be symmetric")
        are_free = all(ledger.naturals[natural].links for natural in partials[np.tril_indices(k, -1)])
        saved["partials"].require(are_free, "be free parameters below the diagonal")
        groups.append(ErrorGroup(tuple(members), correlations, partials))
    return groups
