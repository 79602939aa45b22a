"""The outcome's expected response, when the random effects are a mixture of normals."""

from functools import partial

import numpy as np
from scipy.special import factorial, gammainccinv, gammaincinv, ndtr, softmax

from jointmodels.analysis.marginal.conditioning import Mixture
from jointmodels.analysis.marginal.forms import Forms
from jointmodels.analysis.marginal.rules import Rule, lattice, mean_inverse_link
from jointmodels.engine.lanes import Floats

_DETERMINED = 1e-10  # what is left of a variance, as a share of it
_HERMITE_NODES, _HERMITE_TERMS = 40, 20


def _gamma_error(shape: Floats, mean: Floats, variance: Floats) -> Floats:
    """The mean of a gamma error whose normal score has this mean and variance, by its series in that score."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_NODES)
    shapes, which = np.unique(shape, return_inverse=True)
    tails = ndtr(-np.abs(nodes))
    errors = np.where(nodes < 0, gammaincinv(shapes[:, None], tails), gammainccinv(shapes[:, None], tails))
    series = (errors * weights) @ np.polynomial.hermite_e.hermevander(nodes, _HERMITE_TERMS)
    series = series / series[:, :1] / factorial(np.arange(_HERMITE_TERMS + 1))
    total, before, moment = np.ones_like(mean), np.ones_like(mean), mean
    for n in range(1, _HERMITE_TERMS + 1):
        total = total + series[which.reshape(shape.shape), n] * moment
        before, moment = moment, mean * moment - n * (1 - variance) * before
    return np.asarray(total)


class Responder:
    """With `correlation`, that of the two errors, the outcome's error score is one more variable."""

    def __init__(self, forms: Forms, directions: Floats, rule: Rule, correlation: Floats | None) -> None:
        self.forms, self.rule, self.has_score = forms, rule, correlation is not None
        self.means = forms.means
        self.covariance = np.einsum("vq...,wq...->vw...", forms.loadings, forms.loadings)
        self.slopes = np.einsum("vq...,dq...->vd...", forms.loadings, directions)
        if correlation is not None:
            one_more, same = (0, 1), (0, 0)
            self.means = np.pad(self.means, (one_more, same, same))
            self.covariance = np.pad(self.covariance, (one_more, one_more, same, same))
            self.slopes = np.pad(self.slopes, (one_more, one_more, same, same))
            self.covariance[-1, -1], self.slopes[-1, -1] = 1.0, correlation
        self.unseen = self.covariance - np.einsum("vd...,wd...->vw...", self.slopes, self.slopes)

    def _on_lattice(self, means: Floats, covariance: Floats) -> tuple[list[Floats], Floats, Floats]:
        """Each variable's mean at nodes for those that have no closed form; the covariance left; and the weights."""
        is_categorical, columns = self.forms.marker.family.name == "categorical", []
        for j in range(len(means) if is_categorical else self.forms.n_curves):
            if (is_random := covariance[j, j] > _DETERMINED * self.covariance[j, j] + 1e-300).any():
                columns.append(covariance[j] / np.sqrt(np.where(is_random, covariance[j, j], np.inf)))
                covariance = covariance - columns[-1] * columns[-1][:, None]
        nodes, weights = lattice(self.rule, len(columns))
        if not columns:
            return list(means[:, None]), covariance, weights
        shifts = np.tensordot(nodes, np.array(columns), (0, 0))
        return [mean + shifts[:, j] for j, mean in enumerate(means)], covariance, weights

    def _with_error(self, eta: Floats, score: Floats, covariance: Floats) -> Floats:
        family, noise = self.forms.marker.family.name, self.forms.parameters[0]
        (variance, shared), (_, score_variance) = covariance[-2:, -2:]
        if family == "gamma":  # weighting by exp(eta) moves the score's mean by their covariance
            return np.exp(eta + variance / 2) * _gamma_error(noise, score + shared, score_variance)
        variance = variance + 2 * noise * shared + noise * noise * score_variance
        return mean_inverse_link(self.forms.marker.link, eta + noise * score, variance)

    def _responses(self, variables: list[Floats], covariance: Floats) -> Floats:
        forms, marker, etas = self.forms, self.forms.marker, self.forms.predictors(variables)
        if marker.family.name == "categorical":
            return np.asarray(softmax([np.zeros_like(etas[0]), *etas], axis=0))
        if self.has_score:
            return self._with_error(etas[0], variables[-1], covariance)[None]
        variance = np.maximum(covariance[-1, -1], 0.0)
        inverse_link = partial(mean_inverse_link, marker.link, variance=variance, is_brief=self.rule.is_brief)
        if marker.family.name == "ordinal":
            below = np.array([inverse_link(cut - etas[0]) for cut in forms.parameters])
            return np.diff(below, axis=0, prepend=0.0, append=1.0)
        low, width = marker.response_range
        return low + width * inverse_link(etas[0] + forms.shift)[None]

    def expected(self, mixture: Mixture) -> Floats:
        """Of shape (categories, batch, times); an outcome without levels has one category."""
        means = self.means[:, None] + np.einsum("vd...,dm...->vm...", self.slopes, mixture.means)
        half = np.einsum("vd...,dem...->vem...", self.slopes, mixture.covariances)
        covariance = self.unseen[:, :, None] + np.einsum("vem...,we...->vwm...", half, self.slopes)
        variables, covariance, weights = self._on_lattice(means, covariance)
        by_component = np.einsum("n,kn...->k...", weights, self._responses(variables, covariance))
        return np.asarray((by_component * mixture.weights).sum(axis=1))
