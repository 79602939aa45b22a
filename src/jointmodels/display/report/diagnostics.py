"""How far a fit can be trusted, in plain words."""

from typing import NamedTuple

from jointmodels.design.design import Design
from jointmodels.display.report.methods import UNCORRECTED, notes_on
from jointmodels.errors import counted
from jointmodels.inference.result import Findings


class Alert(NamedTuple):
    """What a reader must see before any number."""

    heading: str
    text: str
    is_grave: bool = False


def alerts(design: Design, findings: Findings) -> list[Alert]:
    found = []
    if findings.problems:
        text = f"Do not rely on any estimate or interval here. The reason: {'; '.join(findings.problems)}."
        found.append(Alert("This fit did not converge", text, is_grave=True))
    if findings.method == "laplace" and findings.diagnostics.get("laplace_passed") is False:
        text = "Estimates and intervals may be inaccurate. Fit again with method='auto', which then samples instead."
        found.append(Alert("The approximation failed its test", text))
    if findings.diagnostics.get("singular"):
        text = (
            "A random effect has next to no spread of its own, so the SDs, correlations and associations that rest "
            "on it are unreliable. A simpler model may do as well."
        )
        found.append(Alert("The random effects are nearly redundant", text))
    for note in notes_on(design, UNCORRECTED):
        found.append(Alert(UNCORRECTED, f"In this naive fit,{note.partition(':')[2]}"))
    return found


def _sampler(findings: Findings) -> dict[str, str]:
    evidence = findings.diagnostics
    return {
        "Do the chains agree?": f"The largest R-hat is {evidence['r_hat']:.3f}, where 1 is perfect agreement.",
        "Are there enough draws?": (
            f"For the worst parameter, {counted(evidence['chains'], 'chain')} of {evidence['draws']:,} draws are worth "
            f"{evidence['ess_bulk']:,.0f} independent ones for its centre, and {evidence['ess_tail']:,.0f} for its "
            "interval. 400 or more is good."
        ),
        "Did the sampler stumble?": (
            f"{evidence['divergences']:,} of {evidence['chains'] * evidence['draws']:,} draws diverged. "
            "Over 1% would mean that it missed part of the posterior."
        ),
    }


def answers(findings: Findings) -> dict[str, str]:
    evidence = findings.diagnostics
    found = {"Did the fit converge?": f"NO: {'; '.join(findings.problems)}." if findings.problems else "Yes."}
    if findings.method == "mcmc":
        found |= _sampler(findings)
    elif "laplace_passed" in evidence:
        verdict = "Yes. It passed" if evidence["laplace_passed"] else "NO. It failed"
        found["Is the approximation accurate?"] = f"{verdict} a test against the exact posterior's shape."
    error = max(evidence.get("integration_error", 0.0), evidence.get("time_integration_error", 0.0))
    found["Are the integrals accurate?"] = (
        f"Finer ones move no estimate by more than {max(error, 0.001):.2g} of its standard deviation. "
        "Above 0.25, a fit counts as not converged."
    )
    return found | {"In technical terms": f"{findings.account}."}
