"""A whole fit, to a file and back."""

import io
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jointmodels.atomic import write_whole
from jointmodels.data.cohort import DataRules
from jointmodels.data.records import Cohort, Measurements
from jointmodels.data.survey import ReadSample
from jointmodels.design.design import Design
from jointmodels.design.predictors import Predictor
from jointmodels.design.trajectories import Trajectories
from jointmodels.errors import DataError, ModelError
from jointmodels.inference.result import Findings
from jointmodels.spec.priors import PriorChoices
from jointmodels.spec.structure import Structure
from jointmodels.spec.survey import Survey
from jointmodels.storage import parameters, specification
from jointmodels.storage.container import from_file, to_bytes
from jointmodels.storage.entries import Entry, Invalid
from jointmodels.storage.findings import read_findings, read_synopsis, write_findings, write_synopsis
from jointmodels.storage.predictors import read_predictors, write_predictor


class SavedFit(NamedTuple):
    design: Design
    findings: Findings
    priors: PriorChoices
    rules: DataRules
    log_likelihood: float


def _document(fit: SavedFit) -> dict[str, Any]:
    design = fit.design
    sample = fit.design.cohort.survey
    return {
        "model": specification.write_structure(design.structure),
        "priors": specification.write_priors(fit.priors),
        "rules": specification.write_rules(fit.rules),
        **({"design": specification.write_survey(sample.columns)} if isinstance(sample, ReadSample) else {}),
        "data": write_synopsis(design.synopsis),
        "parameters": parameters.write_ledger(design.ledger),
        "predictors": list(map(write_predictor, design.predictors.values())),
        "random_effects": parameters.write_covariance(design.covariance),
        "errors": list(map(parameters.write_error_group, design.errors)),
        "result": write_findings(fit.findings),
        "log_likelihood": fit.log_likelihood,
    }


def _nobody(structure: Structure, predictors: dict[str, Predictor], origin: float, survey: Survey | None) -> Cohort:
    rows = np.empty(0, dtype=np.intp)
    values = np.empty(0)
    markers = {}
    for name, marker in structure.markers.items():
        levels = predictors[name].levels if marker.family.has_levels else []
        markers[name] = Measurements(rows, values, values, values, levels, {}, {}, {}, rows)
    sample = ReadSample(values, rows, rows, survey.lonely, survey) if survey else None
    return Cohort(np.empty(0, dtype=object), markers, {}, origin=origin, survey=sample)


def _read_design(document: Entry) -> Design:
    structure = specification.read_structure(document["model"])
    ledger = parameters.read_ledger(document["parameters"])
    n_theta = len(ledger.coordinates)
    n_naturals = len(ledger.naturals)
    synopsis = read_synopsis(document["data"], [*structure.markers, *structure.events])
    predictors = read_predictors(document["predictors"], structure, synopsis.origin, n_theta, n_naturals)
    covariance = parameters.read_covariance(document["random_effects"], predictors, n_theta)
    rows = document["parameters"]["rows"]
    ledger.reported = parameters.read_rows(rows, ledger, list(predictors), len(covariance.names))
    survey = specification.read_survey(document["design"]) if "design" in document.value else None
    trajectories = Trajectories(predictors, _nobody(structure, predictors, synopsis.origin or 0.0, survey))
    errors = parameters.read_error_groups(document["errors"], structure, ledger)
    return Design(structure, trajectories, ledger, covariance, synopsis, errors)


def _read(document: Entry) -> SavedFit:
    try:
        design = _read_design(document)
        priors = specification.read_priors(document["priors"], design.structure)
        rules = specification.read_rules(document["rules"])
    except (ModelError, DataError, OverflowError) as error:
        raise Invalid(f"holds a model that is not valid: {str(error).removesuffix('.')}") from None
    findings = read_findings(document["result"], design)
    return SavedFit(design, findings, priors, rules, document["log_likelihood"].any_number())


def _checked_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"path must name a file, such as 'fit.jm', not {type(path).__name__}.")
    return Path(path).expanduser()


def _refuse_ids(design: Design) -> None:
    """A factor whose levels are mostly single subjects' is a list of ids or names, whatever its column is called."""
    for name, predictor in design.predictors.items():
        for factor in predictor.encoder.personal:
            raise ModelError(
                f"{name}: most levels of {factor} belong to one or two subjects, and a saved fit holds nobody's id or "
                "name. Group the levels, or keep the fit in memory."
            )


def write_fit(path: Any, fit: SavedFit) -> None:
    _refuse_ids(fit.design)
    content = to_bytes(_document(fit))
    try:
        _read(from_file(io.BytesIO(content)))  # so that nobody finds out later
    except Invalid as problem:
        raise ModelError(f"This fit cannot be saved, as the file would not load: it {problem}.") from None
    write_whole(_checked_path(path), content)


def read_fit(path: Any) -> SavedFit:
    try:
        with _checked_path(path).open("rb") as file:
            return _read(from_file(file))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from None
    except Invalid as problem:
        raise DataError(f"{path} {problem}.") from None
