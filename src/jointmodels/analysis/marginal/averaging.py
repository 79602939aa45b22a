"""Averages over a population, for every draw of θ, at a cost that is not their product.

The average at the estimate takes every subject and the finest rule. How each draw departs from that is far smaller,
and so is taken from a few subjects and a rougher rule.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jointmodels.analysis.marginal.forms import Draws
from jointmodels.analysis.marginal.means import Means, runs
from jointmodels.analysis.marginal.population import Members
from jointmodels.analysis.marginal.rules import FINE, MIDDLING, ROUGH, Rule
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats

_MOST_NUMBERS = 4_000_000  # held at once
_RULE_SUBJECTS, _RULE_ERROR = 16, 0.01  # the second is relative to the largest association
_POOL = 512
_PILOT_DRAWS = 32
_PILOT_PAIRS = 7
_FEW_SUBJECTS = 8
_FEW_DRAWS = 200
_MOST_STAND_INS = 24
_STAND_IN_ERROR = 0.01


def _stand_ins(departures: Floats, pool: Members) -> Members:
    """Few subjects whose weighted departures (draws, subjects, values) are the pool's, by matching pursuit."""
    target = np.einsum("dsv,s->dv", departures, pool.weights)
    sizes = np.sqrt((target**2).mean(axis=0))
    if not (np.isfinite(sizes).all() and sizes.any()):
        return pool.sample(_MOST_STAND_INS)
    sizes = np.maximum(sizes, 1e-3 * sizes.max())
    columns = (departures / sizes).swapaxes(0, 1).reshape(len(pool.subjects), -1)
    target = (target / sizes).ravel()
    lengths = np.linalg.norm(columns, axis=1) + 1e-300
    chosen = list[int]()
    rest = target
    for _ in range(_MOST_STAND_INS):
        chosen = sorted({*chosen, int((columns @ rest / lengths).argmax())})
        weights = np.linalg.lstsq(columns[chosen].T, target)[0]
        rest = target - weights @ columns[chosen]
        if np.linalg.norm(rest) <= _STAND_IN_ERROR * np.linalg.norm(target):
            break
    return Members(pool.subjects[chosen], weights)


@dataclass(frozen=True)
class Averager:
    design: Design
    means: Means
    members: Members
    centre: Floats
    report: Callable[[Floats], Floats]  # linear, along the axis of measurements; its last entry is the difference

    def _average(self, thetas: Floats, members: Members, rule: Rule) -> Floats:
        means = self.means
        averages = []
        at_once = _MOST_NUMBERS // (len(means.pairs) * len(means.measurements) * means.n_categories)
        for rows in runs(len(thetas), at_once):
            draws = Draws.of(self.design, thetas[rows])
            parts = (
                np.einsum("ds...,s->d...", means(draws, members.subjects[who], rule), members.weights[who])
                for who in runs(len(members.subjects), at_once // len(draws.naturals))
            )
            averages.append(self.report(np.asarray(sum(parts))))
        return np.concatenate(averages)

    def _rule(self) -> tuple[Rule, Floats | float]:
        """The roughest that is close to the finest at the estimate, and what it misses there."""
        if not self.means.needs_rule:
            return ROUGH, 0.0
        members = self.members.sample(_RULE_SUBJECTS)
        finest = self._average(self.centre[None], members, FINE)
        for rule in (ROUGH, MIDDLING):
            missed = finest - self._average(self.centre[None], members, rule)
            if np.abs(missed[..., -1, :]).max() <= _RULE_ERROR * np.abs(finest[..., -1, :]).max() + 1e-12:
                break
        return rule, missed

    def _few(self, thetas: Floats, rule: Rule) -> Members:
        pool = self.members.sample(_POOL)
        if len(pool.subjects) <= _FEW_SUBJECTS or len(thetas) <= _FEW_DRAWS:
            return pool
        # An even step, as neighbouring draws may be mirror images.
        pilot = np.vstack([self.centre, thetas[:: len(thetas) // _PILOT_DRAWS // 2 * 2]])
        pairs = self.means.pairs[np.unique(np.linspace(0, len(self.means.pairs) - 1, _PILOT_PAIRS).astype(int))]
        values = self.report(replace(self.means, pairs=pairs)(Draws.of(self.design, pilot), pool.subjects, rule))
        return _stand_ins((values[1:] - values[0]).reshape(len(pilot) - 1, len(pool.subjects), -1), pool)

    def _briefest(self, few: Members, rule: Rule) -> Rule:
        """The brief logit is too rough for a rare outcome."""
        rules = rule, rule._replace(is_brief=True)
        full, brief = (self._average(self.centre[None], few, each) for each in rules)
        return rules[np.allclose(brief, full, rtol=_RULE_ERROR, atol=1e-3 * np.abs(full[..., -1, :]).max())]

    def __call__(self, thetas: Floats) -> Floats:
        """Of shape (draws, pairs, comparisons, quantities, categories)."""
        rule, missed = self._rule()
        at_centre = self._average(self.centre[None], self.members, rule)
        few = self._few(thetas, rule)
        if len(thetas) > _FEW_DRAWS:
            rule = self._briefest(few, rule)
        values = self._average(np.vstack([self.centre, thetas]), few, rule)
        values += at_centre - values[:1] + missed
        return values[1:]
