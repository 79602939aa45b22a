"""The random effects: their order in the kernels, their blocks, and their place in θ."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from jointmodels.design.identification import whitening
from jointmodels.design.matrices import Columns
from jointmodels.design.parameters import Ledger, Reported
from jointmodels.design.predictors import Predictor
from jointmodels.engine.lanes import Floats, Integers
from jointmodels.errors import ModelError
from jointmodels.spec.outcomes import Event, Outcome, Submodel
from jointmodels.spec.structure import Structure

MOST_EFFECTS = 100
_START_SD = (0.7, 0.3)  # an outcome's first effect and its others, in units of its spread


@dataclass(frozen=True)
class Covariance:
    """The user's effects run outcome by outcome. The kernels' are scaled, orthogonalised and reordered."""

    names: list[tuple[str, str]]  # outcome and term of each of the user's effects
    basis: Floats  # user's = basis @ kernels'
    order: list[int]  # the user's effect that each of the kernels' stands for
    block_of: list[int]  # in the kernels' order, as are the next two
    places: Integers
    n_skewed: int


def _groups(predictor: Predictor) -> list[int]:
    """Fill the predictor's random columns, and number the sets among them that may correlate."""
    groups: list[int] = []
    for random in predictor.right.random:
        recipes = [recipe for columns in predictor.encoder.recipes(random.terms) for recipe in columns]
        first = groups[-1] + 1 if groups else 0
        groups += [first] * len(recipes) if random.correlated else range(first, first + len(recipes))
        predictor.random += recipes
    return groups


def _skew(outcome: Outcome) -> int:
    """A rank of how far from Gaussian its random effects' likelihood can be."""
    if isinstance(outcome, Event):
        return 2
    if isinstance(outcome, Submodel):
        return 2
    family = outcome.family
    return (not family.has_normal_errors) + (family.takes_trials or family.has_levels)


def declare_covariance(
    structure: Structure,
    predictors: dict[str, Predictor],
    columns: dict[str, Columns],
    ledger: Ledger,
    as_written: Collection[str],
) -> Covariance:
    """An outcome's first set of random effects joins its block. Further sets, as from `||`, stand alone."""
    skew = {name: _skew(predictor.outcome) for name, predictor in predictors.items()}
    groups = {name: _groups(predictors[name]) for name in predictors}
    names = [(name, label) for name in predictors for label in predictors[name].effect_labels]
    if (q := len(names)) > MOST_EFFECTS:
        raise ModelError(f"A model may have at most {MOST_EFFECTS} random effects; this has {q}.")
    block_of_outcome = {name: number for number, block in enumerate(structure.blocks) for name in block}
    block_numbers: dict[object, int] = {}
    block_of: list[int] = []
    terms = []
    starts = []
    # Integration is most exact in the last dimensions, so the least Gaussian effects go there.
    for name in sorted(predictors, key=skew.__getitem__):
        predictor = predictors[name]
        group = np.array(groups[name])
        labels = predictors[name].effect_labels
        matrix = columns[name].matrix(predictor.random)
        whitening(name, "random effect", matrix, labels)
        predictor.effects = list(range(len(block_of), len(block_of) + len(labels)))
        predictor.effect_basis = np.zeros((len(labels),) * 2)
        whitened_together = np.arange(len(labels)) if name in as_written else group
        for number in np.unique(whitened_together):
            inside = np.flatnonzero(whitened_together == number)
            basis = whitening(name, "random effect", matrix[:, inside], [labels[i] for i in inside])
            predictor.effect_basis[np.ix_(inside, inside)] = (
                1.0 if name in structure.events else predictor.spread
            ) * basis
        for i, label in enumerate(labels):
            key = (name, group[i]) if group[i] else block_of_outcome[name]
            block_of.append(block_numbers.setdefault(key, len(block_numbers)))
            terms.append((name, label))
            starts.append(np.log(_START_SD[i > 0]))

    places = np.full((q, q), -1, dtype=np.int64)
    for i, (name, label) in enumerate(terms):
        places[i, i] = ledger.add_coordinate(name, f"sd({label})", "log sd", starts[i])
        for j in (j for j in range(i) if block_of[j] == block_of[i]):
            pair = sorted((terms[i], terms[j]), key=names.index)
            places[i, j] = ledger.add_coordinate("correlation", _pair_label(*pair), "correlation")

    basis = np.zeros((q, q))
    for name in predictors:
        rows = [i for i, (outcome, _) in enumerate(names) if outcome == name]
        basis[np.ix_(rows, predictors[name].effects)] = predictors[name].effect_basis
    at = [terms.index(name) for name in names]
    for i, (name, label) in enumerate(names):
        ledger.reported.append(Reported(name, f"sd({label})", "sd", int(places[at[i], at[i]]), effects=(i,)))
    ledger.reported += [
        Reported("correlation", _pair_label(names[i], names[j]), "correlation", place, effects=(i, j))
        for i, j in combinations(range(q), 2)
        if (place := int(max(places[at[i], at[j]], places[at[j], at[i]]))) >= 0
    ]
    return Covariance(
        names,
        basis,
        list(map(names.index, terms)),
        block_of,
        places,
        sum(skew[name] > 0 for name, _ in names),
    )


def _pair_label(*effects: tuple[str, str]) -> str:
    return ", ".join(f"{outcome}:{term}" for outcome, term in effects)
