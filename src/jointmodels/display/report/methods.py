"""A methods paragraph for a paper. Every sentence is read off the fit."""

from collections import defaultdict
from importlib.metadata import version

from jointmodels.design.design import Design
from jointmodels.display.equations import baseline_variants, censoring, summands
from jointmodels.display.report.priors import prior_sentence
from jointmodels.display.report.words import (
    association_meaning,
    baseline_name,
    estimate_name,
    event_role,
    family_name,
    interval_name,
    listed,
    model_kind,
    survey_df,
)
from jointmodels.errors import counted
from jointmodels.inference.estimates import Wald
from jointmodels.inference.result import Findings
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.structure import Structure
from jointmodels.spec.terms import Term, term_label

# How the notes on the data begin, among those that a paper must mention. A saved fit has no other record of these.
UNCORRECTED = "Not corrected for measurement error"
_DELAYED = "Delayed entry"
_SURVEY = "Survey design: "
_LEFT_OUT = ("Dropped", "Kept")


def notes_on(design: Design, *beginnings: str) -> list[str]:
    return [note for note in design.synopsis.notes if note.startswith(beginnings)]


def _association(structure: Structure, association: Association) -> str:
    meaning = association_meaning(structure, association)
    if association.is_spline:
        meaning = f"a penalised spline in {meaning}"
    elif association.degree > 1:
        meaning = f"a polynomial of degree {association.degree} in {meaning}"
    if partners := [term_label(weight) for weight in association.weights if weight]:
        meaning += f" ({'also ' * (() in association.weights)}in interaction with {listed(partners)})"
    return meaning


def _random_part(outcome: Outcome, terms: list[Term]) -> list[str]:
    slopes = [term_label(term) for term in terms if term]
    intercept = "a log-normal frailty" if isinstance(outcome, Event) else "a random intercept"
    parts = [intercept] * (() in terms)
    return parts + ([f"{'random slopes' if slopes[1:] else 'a random slope'} for {listed(slopes)}"] if slopes else [])


def _right_side(structure: Structure, outcome: Outcome) -> str:
    fixed, random, _ = summands(structure, outcome)
    covariates = [term_label(term) for term in fixed if term]
    parts = [f"{'fixed effects' if covariates[1:] else 'a fixed effect'} of {listed(covariates)}"] if covariates else []
    parts += _random_part(outcome, random) + [f"the offset {offset}" for offset in outcome.right.offset_labels]
    text = f", with {listed(parts)}" if parts else ""
    if links := [_association(structure, each) for each in outcome.right.associations]:
        text += f"; it depended on {listed(links)}"
    return text


def _marker(design: Design, marker: Longitudinal) -> str:
    link = marker.family.link_words(marker.link)
    law = f"{family_name(marker)}{f' of {marker.trials} trials' * (marker.trials != 1)}{censoring(marker)}"
    size = counted(design.synopsis.extents[marker.name].size, "measurement")
    held = "".join(f" Between visits, {column} was held at {value}." for column, value in marker.hold.items())
    name = "" if marker.name in marker.response_columns else f"named {marker.name}; "
    right = _right_side(design.structure, marker)
    formulas = "".join(
        f" Its {each.parameter.name} had its own predictor ({each.link} link){_right_side(design.structure, each)}."
        for each in marker.submodels
    )
    return f"The outcome {marker.response} ({name}{size}) was modelled as {law} ({link} link){right}.{held}{formulas}"


def _event(design: Design, event: Event) -> str:
    size = counted(design.synopsis.extents[event.name].size, "event")
    size += ", interval-censored" * ("left" in event.left)
    return (
        f"The hazard of {event.name} (a {event_role(event)}; {size}) had {baseline_name(event)}"
        f"{baseline_variants(event)}{_right_side(design.structure, event)}."
    )


def _random_effects(design: Design) -> list[str]:
    covariance = design.covariance
    blocks = defaultdict(list)
    for user, block in sorted(zip(covariance.order, covariance.block_of, strict=True)):
        blocks[block].append(covariance.names[user])
    joined = [block for block in blocks.values() if len(block) > 1]
    if not joined:
        return [f"The random effects were normal{' and independent' * (len(blocks) > 1)}."] * bool(blocks)
    if len(blocks) == 1:
        return [f"The {len(joined[0])} random effects were jointly normal, with an unstructured covariance matrix."]
    sets = [listed(f"{outcome}:{term}" for outcome, term in block) for block in joined]
    return [
        f"The random effects were normal, and independent except for correlations among {'; and among '.join(sets)}."
    ]


def _delayed_entry(design: Design) -> list[str]:
    structure = design.structure
    origin = design.synopsis.origin
    if origin is None:
        terminal = filter(structure.is_terminal, structure.events.values())
        followed = dict.fromkeys(marker.name for event in terminal for marker in structure.followed(event))
        sentence = "Delayed entry was allowed for by starting each subject's model at their own entry"
        if followed:
            adjusted = "adjusted" if structure.origin is None else "not adjusted"
            sentence += (
                f"; {listed(followed)} {'were' if len(followed) > 1 else 'was'} {adjusted} for the time of entry"
            )
        return [f"{sentence}."]
    if not notes_on(design, _DELAYED):
        return []
    earliest = " (the earliest entry)" if structure.origin == "earliest" else ""
    return [
        f"Delayed entry was allowed for from a common origin at {structure.time} {origin:g}{earliest}, with a "
        "correction for selection: each subject's likelihood was conditioned on their reaching entry."
    ]


def _dependence(design: Design) -> list[str]:
    structure = design.structure
    sentences = _random_effects(design)
    for group in design.errors:
        sentences.append(f"Errors of {listed(group.members)} at the same visit were correlated (a Gaussian copula).")
    if len(structure.markers) > 1 and not design.errors:
        sentences.append(f"The outcomes were independent given the {'random effects' if sentences else 'covariates'}.")
    rivals = [name for name, event in structure.events.items() if not event.states and event.kind == "terminal"]
    if len(rivals) > 1:
        sentences.append(f"The events {listed(rivals)} were competing risks, with cause-specific hazards.")
    return sentences + _delayed_entry(design)


def _estimation(design: Design, findings: Findings) -> str:
    diagnostics = findings.diagnostics
    is_smoothed = bool(design.ledger.smooths)
    likelihood = "marginal " * bool(design.covariance.names) + "pseudo-" * bool(survey_df(findings)) + "likelihood"
    if findings.method == "ml":
        smoothing = ", with each smooth term's penalty chosen by marginal likelihood" * is_smoothed
        return f"Parameters were estimated by maximising the {likelihood}{smoothing}."
    if survey_df(findings):
        return f"Parameters were estimated by maximising the {likelihood} times the prior."
    if findings.method == "laplace":
        return f"The posterior distribution was computed by a {'nested ' * is_smoothed}Laplace approximation."
    return (
        f"The posterior distribution was sampled by the No-U-Turn Sampler ({counted(diagnostics['chains'], 'chain')} "
        f"of {diagnostics['draws']:,} draws after warm-up; largest R-hat {diagnostics['r_hat']:.3f}, smallest bulk "
        f"effective sample size {diagnostics['ess_bulk']:,.0f}, {counted(diagnostics['divergences'], 'divergence')})."
    )


def _inference(design: Design, findings: Findings, level: float) -> list[str]:
    sentences = [_estimation(design, findings)]
    if findings.prior_descriptions is not None:
        sentences.append(prior_sentence(design, findings.prior_descriptions))
    kind = "Wald " if isinstance(findings.estimates, Wald) else "equal-tailed "
    if df := survey_df(findings):
        sizes = "".join(f" ({note.removeprefix(_SURVEY).partition(';')[0]})" for note in notes_on(design, _SURVEY))
        sentences.append(
            f"The survey design{sizes} was followed: any sampling weights multiplied the subjects' log-likelihoods, "
            "and standard errors were design-based (sandwich), with a t distribution on "
            f"{counted(df, 'degree')} of freedom."
        )
    sentences.append(f"We report {estimate_name(findings)}s with {kind}{interval_name(findings, level)}s.")
    if findings.problems:
        sentences.append(f"THE FIT DID NOT CONVERGE: {'; '.join(findings.problems)}.")
    elif findings.method == "laplace" and findings.diagnostics.get("laplace_passed") is False:
        sentences.append("The approximation failed its test of accuracy.")
    return sentences


def methods_paragraph(design: Design, findings: Findings, level: float, is_loaded: bool) -> str:
    structure = design.structure
    package = f"version {version('jointmodels')}"
    sentences = [
        f"We fitted a {model_kind(design)} to {counted(design.synopsis.n_subjects, 'subject')}, "
        f"with time measured by {structure.time}.",
        *notes_on(design, UNCORRECTED, *_LEFT_OUT),
        *(_event(design, o) if isinstance(o, Event) else _marker(design, o) for o in structure.outcomes),
        *_dependence(design),
        *_inference(design, findings, level),
        f"The analysis used the Python package jointmodels ({package}{' read the saved fit' * is_loaded}).",
    ]
    return " ".join(sentences)
