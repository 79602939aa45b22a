"""The fitting methods, and the test by which the default chooses between two of them."""

from dataclasses import dataclass, replace

import numpy as np

from jointmodels.design.design import Design
from jointmodels.design.priors import Priors, resolve_priors
from jointmodels.engine.lanes import Floats
from jointmodels.engine.workers import Workers
from jointmodels.errors import ModelError
from jointmodels.inference.estimates import Wald
from jointmodels.inference.laplace import Laplace, approximate, laplace_result
from jointmodels.inference.likelihood_fit import maximise_likelihood
from jointmodels.inference.mode import Mode, find_mode
from jointmodels.inference.quadratic import LOG_SD_GRID, Smooth
from jointmodels.inference.result import (
    Result,
    integral_account,
    is_singular,
    make_result,
    mode_diagnostics,
    mode_problems,
    name_worst,
)
from jointmodels.inference.sampling import is_quick_to_sample, sample
from jointmodels.inference.survey_fit import design_based
from jointmodels.inference.tails import tail_widths
from jointmodels.spec.priors import PriorChoices

METHODS = ("auto", "laplace", "mcmc", "ml")
_CHAINS = 4
_DRAWS = 1000
# Past either of these, an interval's end was out by half an SD or more in every fit measured. See docs/methods.md.
_GROSS_TAIL = 1.25
_GROSS_ROUGHNESS = 3.0


@dataclass(frozen=True)
class Settings:
    method: str
    seed: int
    chains: int | None
    draws: int | None
    start: Floats | None = None


def _priors(design: Design, choices: PriorChoices, workers: Workers) -> Priors:
    if not choices.needs_likelihood_fit:
        return resolve_priors(design, choices)
    _, roots = design.expand(maximise_likelihood(design, workers).estimates.centre[None])
    return resolve_priors(design, choices, np.linalg.norm(roots[0], axis=1))


def _is_worth_sampling(design: Design, priors: Priors, mode: Mode, laplace: Laplace) -> bool:
    """A singular covariance calls for another model, so its user should not wait long to hear of it."""
    return not is_singular(design, mode.model.theta) or is_quick_to_sample(design, priors, mode, laplace.mixture)


def _judged_by_tails(design: Design, result: Result, advice: str, roughness: Floats | None = None) -> Result:
    """A normal approximation that is grossly wrong has not converged. One that is mildly wrong has."""
    if not result.mode.is_peak:
        return result  # which is a problem already
    widths = tail_widths(design, result.mode)
    excess = widths / _GROSS_TAIL
    if roughness is not None:
        excess = np.maximum(excess, roughness / _GROSS_ROUGHNESS)
    problems = list(result.problems)
    if names := name_worst(design, excess, 1.0):
        problems.append(f"the posterior is too far from normal for the Laplace approximation in {names}. {advice}")
    return replace(result, problems=problems, diagnostics=result.diagnostics | {"laplace_tail": float(widths.max())})


def _posterior(design: Design, priors: Priors, mode: Mode, settings: Settings) -> Result:
    laplace = approximate(mode)
    faults = laplace.faults
    excess = laplace.excess()
    # No result shows a correlation that the data never bear on.
    is_unseen = np.array([coordinate.role == "unseen correlation" for coordinate in design.ledger.coordinates])
    excess[is_unseen] = 0.0
    passed = bool(mode.is_peak and excess.max() <= 1)
    test = {"laplace_passed": passed} | {f"laplace_{name}": float(fault.max()) for name, fault in faults.items()}

    if settings.method == "mcmc":
        draws = settings.draws or _DRAWS
        result = sample(design, priors, mode, laplace.mixture, settings.seed, settings.chains or _CHAINS, draws)
    elif settings.method == "auto" and not passed and _is_worth_sampling(design, priors, mode, laplace):
        result = sample(design, priors, mode, laplace.mixture, settings.seed, _CHAINS, None)
        result = replace(result, account=f"The Laplace approximation failed its test, so {result.account}")
    else:
        result = laplace_result(design, mode, laplace)
        if passed:
            bound = max(faults["stretch"].max(), faults["roughness"].max() ** 2, 0.01)
            verdict = f"passed its test: means and SDs are right to about {bound:.2f} SD"
        else:
            verdict = f"failed its test for {name_worst(design, excess, 1.0) or 'the mode'}"
            if settings.method == "auto":
                problem = (
                    "the Laplace approximation failed its test, and the random effects' covariance is nearly singular, "
                    "which makes sampling slow. Simplify the model, or wait for method='mcmc'"
                )
                result = replace(result, problems=[*result.problems, problem])
            else:
                verdict += ": use method='auto'"
                roughness = np.where(is_unseen, 0.0, faults["roughness"])
                result = _judged_by_tails(design, result, "Use method='auto', which then samples", roughness)
        result = replace(result, account=f"Laplace approximation, which {verdict}; {result.account}")
    return replace(result, diagnostics=result.diagnostics | test)


def _bayesian(design: Design, choices: PriorChoices, settings: Settings, workers: Workers) -> Result:
    priors = _priors(design, choices, workers)
    smooths = [Smooth(smooth.places, smooth.log_density(LOG_SD_GRID)) for smooth in priors.smooths]
    mode = find_mode(design, priors.terms, priors.terms, smooths, workers, settings.start)
    if design.cohort.survey:
        estimates = Wald(mode.model.theta, mode.model.covariance)
        account = f"Posterior mode; {integral_account(mode)}"
        result = make_result("laplace", mode, estimates, account, mode_problems(design, mode), mode_diagnostics(mode))
        advice = "A survey fit cannot be sampled, so simplify those terms or give them tighter priors"
        result = _judged_by_tails(design, result, advice)
    else:
        result = _posterior(design, priors, mode, settings)
    return replace(result, priors=priors, prior_descriptions=priors.descriptions)


def estimate(design: Design, choices: PriorChoices, settings: Settings, workers: Workers) -> Result:
    if settings.method != "ml":
        result = _bayesian(design, choices, settings, workers)
    elif choices != PriorChoices():
        raise ModelError("method='ml' uses no priors. Remove priors=, or choose another method.")
    else:
        result = maximise_likelihood(design, workers, settings.start)
    if design.cohort.survey:
        result = design_based(result, design.cohort.survey)
    singular = is_singular(design, result.estimates.centre)
    account = result.account
    if singular:
        account += ". The random effects' covariance is nearly singular, so what rests on it is unreliable"
        if len(design.structure.markers) > 1 and design.structure.errors == "independent":
            account += "; errors that are correlated at a visit can cause this, and errors='auto' allows for them"
    return replace(result, account=account, diagnostics=result.diagnostics | {"singular": singular})
