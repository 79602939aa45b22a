"""The outcome's expected response, when the random effects are a mixture of normals."""

from functools import partial

import numpy as np

from jointmodels.analysis.marginal.conditioning import Mixture
from jointmodels.analysis.marginal.forms import Forms
from jointmodels.analysis.marginal.rules import Rule, lattice, mean_inverse_link
from jointmodels.analysis.response import Response
from jointmodels.engine.lanes import Floats

_DETERMINED = 1e-10  # what is left of a variance, as a share of it


class Responder:
    """With `correlation`, that of the two errors, the outcome's error score is one more variable."""

    def __init__(self, forms: Forms, directions: Floats, rule: Rule, correlation: Floats | None) -> None:
        self.forms = forms
        self.rule = rule
        self.has_score = correlation is not None
        self.means = forms.means
        self.covariance = np.einsum("vq...,wq...->vw...", forms.loadings, forms.loadings)
        self.slopes = np.einsum("vq...,dq...->vd...", forms.loadings, directions)
        if correlation is not None:
            one_more = (0, 1)
            same = (0, 0)
            self.means = np.pad(self.means, (one_more, same, same))
            self.covariance = np.pad(self.covariance, (one_more, one_more, same, same))
            self.slopes = np.pad(self.slopes, (one_more, one_more, same, same))
            self.covariance[-1, -1] = 1.0
            self.slopes[-1, -1] = correlation
        self.unseen = self.covariance - np.einsum("vd...,wd...->vw...", self.slopes, self.slopes)

    def _on_lattice(self, means: Floats, covariance: Floats) -> tuple[list[Floats], Floats, Floats]:
        """Each variable's mean at nodes for those that have no closed form; the covariance left; and the weights."""
        columns = []
        for j in range(len(means) if self.forms.marker.family.predicts_each_level else self.forms.n_bent):
            if (is_random := covariance[j, j] > _DETERMINED * self.covariance[j, j] + 1e-300).any():
                columns.append(covariance[j] / np.sqrt(np.where(is_random, covariance[j, j], np.inf)))
                covariance = covariance - columns[-1] * columns[-1][:, None]
        nodes, weights = lattice(self.rule, len(columns))
        if not columns:
            return list(means[:, None]), covariance, weights
        shifts = np.tensordot(nodes, np.array(columns), (0, 0))
        return [mean + shifts[:, j] for j, mean in enumerate(means)], covariance, weights

    def _responses(self, variables: list[Floats], covariance: Floats) -> Floats:
        forms = self.forms
        marker = self.forms.marker
        variance = np.maximum(covariance[-1, -1], 0.0)
        averaged = partial(mean_inverse_link, marker.link, variance=variance, is_brief=self.rule.is_brief)
        response = Response(marker, forms.predictors(variables), forms.parameters, inverse_link=averaged)
        if self.has_score:
            return response.mean_over_scores(variables[-1], covariance[-2:, -2:])[None]
        return response.chances() if marker.family.has_levels else response.mean()[None]

    def expected(self, mixture: Mixture) -> Floats:
        """Of shape (categories, batch, times); an outcome without levels has one category."""
        means = self.means[:, None] + np.einsum("vd...,dm...->vm...", self.slopes, mixture.means)
        half = np.einsum("vd...,dem...->vem...", self.slopes, mixture.covariances)
        covariance = self.unseen[:, :, None] + np.einsum("vem...,we...->vwm...", half, self.slopes)
        variables, covariance, weights = self._on_lattice(means, covariance)
        by_component = np.einsum("n,kn...->k...", weights, self._responses(variables, covariance))
        return np.asarray((by_component * mixture.weights).sum(axis=1))
