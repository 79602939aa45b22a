"""A label that the fit never saw must not pass for false in a comparison."""

import numpy as np
import pandas as pd
import pytest

import jointmodels as jm
from jointmodels.data.typos import is_typo

VISITS, SUBJECTS = jm.datasets.pbc()
SUBJECTS = SUBJECTS[["id", "years", "status", "age"]].astype({"status": str})
SUBJECTS = SUBJECTS.assign(sex=np.where(SUBJECTS.id % 3 == 0, "male", "female"))
VISITS = VISITS[["id", "year", "bili"]].assign(grade=np.array(["low", "middle", "high"])[VISITS.index % 3])
PATIENT = pd.DataFrame({"id": ["new"], "sex": ["M"]})
WINDOW = {"landmark": 3, "horizon": 7}


def hazard_model(right="I(sex == 'male')", status="status == 'dead'"):
    return jm.Model(jm.Event(f"Surv(years, {status}) ~ {right}", baseline="exponential"), id="id", time="year")


def hazard_fit(subjects=SUBJECTS, **parts):
    return hazard_model(**parts).fit(None, subjects, method="ml")


def marker_fit(formula, visits=VISITS, *events, **options):
    model = jm.Model(jm.Longitudinal(formula, **options), *events, id="id", time="year")
    return model.fit(visits, SUBJECTS, method="ml")


def risk(fit, subjects):
    return fit.predict(None, subjects, landmark=0, times=5).events["estimate"].iloc[0]


def relabelled(column, label, ids, table=SUBJECTS):
    return table.assign(**{column: table[column].mask(table.id.isin(ids), label)})


def reloaded(fit, folder):
    fit.save(folder / "fit.jm")
    return jm.load(folder / "fit.jm")


def saved_text(folder):
    return (folder / "fit.jm").read_bytes()


@pytest.mark.parametrize("status", ["status == 'dead'", "status != 'alive'", "C(status) %in% c('dead', 'transplant')"])
def test_a_new_status_is_refused(status, tmp_path):
    fit = hazard_fit(status=status)
    for each in (fit, reloaded(fit, tmp_path)):
        with pytest.raises(jm.DataError, match=r"status is 'died', which the fit never saw, for ids 1, 3\..*'alive'"):
            each.evaluate(None, relabelled("status", "died", [1, 3]), **WINDOW)


@pytest.mark.parametrize("right", ["I(sex == 'male')", "I('male' != sex)", "I(sex %in% c('male'))"])
@pytest.mark.parametrize("label", ["M", 1])
def test_a_new_label_in_a_hazard_is_refused(right, label, tmp_path):
    fit = hazard_fit(right=right)
    for each in (fit, reloaded(fit, tmp_path)):
        with pytest.raises(jm.DataError, match=rf"sex is '{label}'.*for id new\..*'female', 'male'"):
            risk(each, PATIENT.assign(sex=label))


@pytest.mark.parametrize(
    ("formula", "family"),
    [("grade == 'high' ~ year + (1 | id)", "binomial"), ("log(bili) ~ I(grade == 'high') + (1 | id)", "gaussian")],
)
def test_a_new_label_on_either_side_of_a_marker_is_refused(formula, family):
    fit = marker_fit(formula, family=family)
    with pytest.raises(jm.DataError, match="grade is 'severe', which the fit never saw, for id 2"):
        fit.predict(relabelled("grade", "severe", [2], VISITS.query("id < 4")), times=15)


def test_a_declared_level_that_nobody_had_is_new():
    sexes = pd.CategoricalDtype(["female", "male", "M"])
    with pytest.raises(jm.DataError, match="never saw"):
        risk(hazard_fit(SUBJECTS.astype({"sex": sexes})), PATIENT.astype({"sex": sexes}))


def test_a_label_on_a_visit_with_no_measurement_is_fitted():
    visits = VISITS.copy()
    visits.loc[3, ["bili", "grade"]] = [np.nan, "not graded"]
    death = jm.Event("Surv(years, status == 'dead') ~ value(bili)", baseline="exponential")
    assert marker_fit("log(bili) ~ I(grade == 'high') + (1 | id)", visits, death).converged


def test_each_events_table_has_labels_of_its_own():
    events = [jm.Event("Surv(years, status == 'dead') ~ 1", name="death", baseline="exponential")]
    events += [jm.Event("Surv(years, status == 'ill') ~ 1", name="illness", kind="nonterminal", baseline="exponential")]
    tables = {"death": SUBJECTS, "illness": SUBJECTS.assign(status=np.where(SUBJECTS.id % 2, "ill", "well"))}
    fit = jm.Model(*events, id="id", time="year").fit(None, tables, method="ml")
    with pytest.raises(jm.DataError, match="death: status is 'well', which the fit never saw"):
        fit.evaluate(None, tables | {"death": relabelled("status", "well", [2])}, **WINDOW)


def test_numbered_labels_may_come_back_as_numbers():
    fit = hazard_fit(SUBJECTS.assign(sex=np.array(["01", "02", "X"])[SUBJECTS.id % 3]), right="I(sex == 'X')")
    assert risk(fit, PATIENT.assign(sex=1)) == risk(fit, PATIENT.assign(sex="02"))
    with pytest.raises(jm.DataError, match="never saw"):
        risk(fit, PATIENT.assign(sex=3))


def test_a_rare_label_is_not_saved(tmp_path):
    subjects = relabelled("status", "moved in with Jane", [2])
    fit = hazard_fit(subjects)
    loaded = reloaded(fit, tmp_path)
    assert b"transplant" in saved_text(tmp_path)
    assert b"Jane" not in saved_text(tmp_path)
    with pytest.warns(UserWarning, match="'moved in with Jane', which the fit has no record of, for id 2"):
        pd.testing.assert_frame_equal(loaded.evaluate(None, subjects, **WINDOW), fit.evaluate(None, subjects, **WINDOW))
    with pytest.raises(jm.DataError, match="never saw"):
        fit.evaluate(None, relabelled("status", "died", [1]), **WINDOW)


def test_free_text_may_be_new_and_is_not_saved(tmp_path):
    fit = hazard_fit(SUBJECTS.assign(sex=SUBJECTS.sex.where(SUBJECTS.sex == "male", "Ms " + SUBJECTS.id.astype(str))))
    with pytest.warns(UserWarning, match="'Ms New', which the fit has no record of"):
        assert risk(fit, PATIENT.assign(sex="Ms New")) == risk(hazard_fit(), PATIENT.assign(sex="female"))
    fit.save(tmp_path / "fit.jm")
    assert b"Ms " not in saved_text(tmp_path)


def test_cross_validation_scores_a_label_that_one_fold_holds():
    def risks(subjects):
        return jm.cross_validate(hazard_model(), None, subjects, **WINDOW, folds=2, method="ml", workers=1).risks

    rare = relabelled("sex", "unknown", [2], relabelled("status", "emigrated", [2]))
    pd.testing.assert_frame_equal(risks(rare), risks(SUBJECTS))


def test_a_fit_reads_its_own_simulated_tables():
    fit = hazard_fit()
    simulated = fit.simulate(seed=1)[1]
    expected = fit.evaluate(None, simulated.replace("censored", "alive"), **WINDOW)
    pd.testing.assert_frame_equal(fit.evaluate(None, simulated, **WINDOW), expected)
    with pytest.raises(jm.DataError, match="never saw"):  # Here it would count as an event.
        hazard_fit(status="status != 'alive'").evaluate(None, simulated, **WINDOW)


def test_stated_parameters_hold_to_their_covariates_labels():
    stated = hazard_model().at(hazard_fit().summary(), subjects=SUBJECTS, censoring=10)
    with pytest.raises(jm.DataError, match="never saw"):
        risk(stated, PATIENT)


def test_a_fitted_label_is_no_slip_where_it_is_rare():
    fit = hazard_fit(SUBJECTS.replace({"male": "form", "female": "from"}), right="I(sex == 'form')")
    assert 0 < risk(fit, pd.DataFrame({"id": [1, 2, 3], "sex": ["from", "form", "form"]})) < 1


@pytest.mark.parametrize("pair", ["hypertension/hypotension", "abduction/adduction", "ileum/ilium"])
def test_clinical_neighbours_are_no_slips(pair):
    assert not is_typo(*pair.split("/"))
