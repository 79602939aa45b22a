"""Effects, against closed forms, brute force over draws, and a simulator that shares no code with the library."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm
from scipy.special import exprel

import jointmodels as jm

TIMES = np.array([1.0, 4.0])
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(30)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
WORLDS = [(0, 0), (1, 0), (1, 1)]  # the treatment in the hazard, and in the marker


def model(*outcomes):
    return jm.Model(*outcomes, id="id", time="t")


def event(terms, name="death", **options):
    return jm.Event(f"Surv(stop, {name}) ~ {terms}", baseline="exponential", name=name, **options)


def people(n=40):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"id": np.arange(n), "trt": np.arange(n) % 2, "x": rng.normal(0.5, 1, n)})


def stated(outcomes, parameters, subjects=None):
    flat = {(outcome, term): value for outcome, own in parameters.items() for term, value in own.items()}
    visits = [0, 1, 2, 3] if isinstance(outcomes[0], jm.Longitudinal) else None
    return model(*outcomes).at(flat, visits, people() if subjects is None else subjects, 5)


def split(worlds):
    """Direct, indirect and total, from the three worlds along the first axis."""
    return np.array([worlds[1] - worlds[0], worlds[2] - worlds[1], worlds[2] - worlds[0]])


def part(table, *key, column="estimate"):
    return table.loc[key, column].to_numpy().reshape(-1, table.index.get_level_values("time").nunique())


Y = jm.Longitudinal("y ~ t * trt + (1 + t | id)")
Y_VALUES = {"Intercept": 1, "t": 0.1, "trt": -0.3, "t:trt": -0.2, "sigma": 0.5, "sd(Intercept)": 0.8, "sd(t)": 0.2}
CONTROL, GAP, VARIANCE = 1 + 0.1 * TIMES, -0.3 - 0.2 * TIMES, 0.64 + 0.04 * TIMES**2


@pytest.mark.parametrize(
    ("term", "coefficients", "indirect"),
    [
        ("value(y)", {"value(y)": 0.5}, 0.5 * GAP),
        ("slope(y)", {"slope(y)": 2}, [-0.4, -0.4]),
        ("area(y)", {"area(y)": 0.1}, 0.1 * (-0.3 * TIMES - 0.1 * TIMES**2)),
        ("value(y, lag=2)", {"value(y, lag=2)": 1}, [-0.3, -0.7]),
        ("deviation(y)", {"deviation(y)": 1}, [0, 0]),
        ("value(y) + value(y):x", {"value(y)": 0.5, "value(y):x": 0.2}, (0.5 + 0.2 * people().x.mean()) * GAP),
        (
            "poly(value(y), 3)",
            {f"poly(value(y), 3)[{k}]": 0.1 * (k == 3) for k in (1, 2, 3)},
            0.1 * ((CONTROL + GAP) ** 3 - CONTROL**3 + 3 * GAP * VARIANCE),
        ),
    ],
)
def test_log_hazard_ratios_follow_each_association(term, coefficients, indirect):
    death = {"Intercept": -3, "trt": 0.25, **coefficients}
    table = stated([Y, event(f"trt + {term}")], {"y": Y_VALUES, "death": death}).effect("trt", times=TIMES)
    expected = [[0.25, 0.25], indirect, 0.25 + np.array(indirect)]
    np.testing.assert_allclose(part(table, "death", "log_hazard_ratio"), expected, atol=1e-8)


def test_a_chain_through_a_lognormal_mean():
    outcomes = [Y, jm.Longitudinal("z ~ trt + value(y) + (1 | id)", family="lognormal"), event("mean(z)")]
    z = {"Intercept": 0, "trt": 0.1, "value(y)": 0.5, "sigma": 0.4, "sd(Intercept)": 0.3}
    truth = stated(outcomes, {"y": Y_VALUES, "z": z, "death": {"Intercept": -4, "mean(z)": 0.2}})
    control = np.exp(0.5 * CONTROL + (0.25 * VARIANCE + 0.3**2 + 0.4**2) / 2)
    direct, indirect, _ = part(truth.effect("trt", times=TIMES), "death", "log_hazard_ratio")
    assert not direct.any()
    np.testing.assert_allclose(indirect, 0.2 * control * np.expm1(0.1 + 0.5 * GAP), rtol=1e-3)


def test_the_direct_effect_holds_the_marker_at_the_reference():
    death = {"Intercept": -3, "trt": 0.25, "value(y)": 0.5, "trt:value(y)": 0.3}
    table = stated([Y, event("trt * value(y)")], {"y": Y_VALUES, "death": death}).effect("trt", times=TIMES)
    np.testing.assert_allclose(part(table, "death", "log_hazard_ratio")[:2], [0.25 + 0.3 * CONTROL, 0.8 * GAP])


def test_standardised_competing_risks_of_a_large_cohort_match_quadrature():
    subjects = people(5000).assign(w=np.random.default_rng(1).exponential(size=5000))
    outcomes = [jm.Longitudinal("y ~ trt + x + (1 | id)"), event("trt + w + value(y)"), event("x + trt", "other")]
    parameters = {
        "y": {"Intercept": 0, "trt": -0.6, "x": 0.5, "sigma": 1, "sd(Intercept)": 1},
        "death": {"Intercept": -2.5, "trt": -0.3, "w": 0.4, "value(y)": 0.8},
        "other": {"Intercept": -2, "x": -0.5, "trt": 0.4},
    }
    table = stated(outcomes, parameters, subjects).effect("trt", times=TIMES)
    x, w = (subjects[name].to_numpy()[:, None, None] for name in "xw")
    found = []
    for own, through in WORLDS:
        rate = np.exp(-2.5 - 0.3 * own + 0.4 * w + 0.8 * (-0.6 * through + 0.5 * x + NODES))
        total, time = rate + np.exp(-2 - 0.5 * x + 0.4 * own), TIMES[:, None]
        alive = time * exprel(-total * time)
        curves = rate * alive, time - rate / total * (time - alive), np.exp(-total * time), alive
        found.append(np.mean(curves, axis=1) @ WEIGHTS)
    keys = [("death", "risk"), ("death", "rmst"), ("event_free", "survival"), ("event_free", "rmst")]
    for (name, measure), worlds in zip(keys, np.swapaxes(found, 0, 1), strict=True):
        unit = TIMES if measure == "rmst" else 1
        np.testing.assert_allclose(part(table, name, measure) / unit, worlds[::2] / unit, atol=1e-3)
        np.testing.assert_allclose(part(table, name, f"{measure}_difference") / unit, split(worlds) / unit, atol=3e-4)


def test_a_weibull_that_is_steep_at_zero():
    death = jm.Event("Surv(stop, death) ~ trt", baseline="weibull", name="death")
    table = stated([death], {"death": {"Intercept": -1, "trt": 0.5, "shape": 0.5}}).effect("trt", times=[0, *TIMES])
    rate = np.exp([[-1], [-0.5]])
    hazard = rate * np.sqrt([0, *TIMES])
    np.testing.assert_allclose(part(table, "death", "risk"), -np.expm1(-hazard), atol=1e-4)
    np.testing.assert_allclose(part(table, "death", "rmst"), 2 * (1 - np.exp(-hazard) * (1 + hazard)) / rate**2, 3e-4)
    np.testing.assert_allclose(part(table, "death", "log_hazard_ratio")[2], 0.5)


def test_recurrences_are_counted_until_death():
    flare = jm.Event("Surv(begin, end, flare) ~ trt + (1 | id)", "exponential", "flare", kind="recurrent")
    parameters = {"flare": {"Intercept": 0, "trt": -0.5, "sd(Intercept)": 0.6}, "death": {"Intercept": -2, "trt": -1}}
    table = stated([flare, event("trt")], parameters).effect("trt", "flare", TIMES)
    trt = np.array([[0], [1]])
    expected = np.exp(-0.5 * trt + 0.18) * TIMES * exprel(-np.exp(-2.0 - trt) * TIMES)
    np.testing.assert_allclose(part(table, "flare", "count"), expected, rtol=1e-3)


@pytest.mark.parametrize("clock", ["forward", "reset"])
def test_transitions_match_a_matrix_exponential(clock):
    moves = {"onset": ("well", "ill"), "early": ("well", "dead"), "late": ("ill", "dead")}
    outcomes = [jm.Event(f"Transition{pair} ~ trt", "exponential", name, clock=clock) for name, pair in moves.items()]
    lines = np.array([[-1, -0.5], [-3, 0.2], [-1.5, -0.3]])
    truth = stated(outcomes, {name: {"Intercept": a, "trt": b} for name, (a, b) in zip(moves, lines, strict=True)})
    expected = []
    for trt in (0, 1):
        onset, early, late = np.exp(lines @ [1, trt])
        rates = np.array([[-onset - early, onset, 0], [0, -late, late], [0, 0, 0]])
        expected.append([expm(rates * time)[0, 2] for time in TIMES])
    np.testing.assert_allclose(part(truth.effect("trt", "late", TIMES), "late", "risk"), expected, atol=2e-4)


def test_the_rough_grid_moves_no_interval(fits, monkeypatch):
    rough = fits["ml"].effect("trt", times=4)
    monkeypatch.setattr("jointmodels.analysis.prediction.risks.ROUGH", 1)
    fine = fits["ml"].effect("trt", times=4)
    assert not rough.equals(fine)
    np.testing.assert_allclose(rough[["estimate", "sd"]], fine[["estimate", "sd"]], rtol=2e-3)


def patients(rng, own, through, x):
    """Each one's line, and their time of death from the inverse of a Gompertz cumulative hazard."""
    level, slope = rng.normal(-0.4 * through, 0.8, len(x)), rng.normal(0.2 - 0.2 * through, 0.2, len(x))
    rate, growth = np.exp(-2.2 - 0.3 * own + 0.4 * x + 0.8 * level), 0.8 * slope
    inside = 1 + growth * rng.exponential(size=len(x)) / rate
    return level, slope, np.where(inside > 0, np.log(np.abs(inside)) / growth, np.inf)


@pytest.fixture(scope="module")
def trial():
    rng, subjects = np.random.default_rng(0), people(1500)
    trt = subjects.trt.to_numpy()
    level, slope, death = patients(rng, trt, trt, subjects.x.to_numpy())
    stop = np.minimum(death, rng.uniform(3, 6, len(trt)))
    who, time = np.nonzero(stop[:, None] > np.arange(6))
    visits = pd.DataFrame({"id": who, "t": time, "y": rng.normal(level[who] + slope[who] * time, 0.4)})
    return visits, subjects.assign(stop=stop, death=death == stop)


@pytest.fixture(scope="module")
def fits(trial):
    joint = model(Y, event("trt + x + value(y)"))
    return {method: joint.fit(*trial, method=method, threads=1) for method in ("laplace", "ml")}


@pytest.mark.parametrize("method", ["laplace", "ml"])
def test_a_simulated_truth_is_recovered(trial, fits, method):
    x = np.repeat(trial[1].x.to_numpy(), 200)
    deaths = np.array([patients(np.random.default_rng(1), *world, x)[2] for world in WORLDS])[..., None]
    truths = {
        "log_hazard_ratio": split([0 * TIMES, 0 * TIMES - 0.3, -0.3 + 0.8 * (-0.4 - 0.2 * TIMES)]),
        "risk_difference": split((deaths <= TIMES).mean(axis=1)),
        "rmst_difference": split(np.minimum(deaths, TIMES).mean(axis=1)),
    }
    table = fits[method].effect("trt", times=TIMES)
    for measure, truth in truths.items():
        sd = part(table, "death", measure, column="sd")
        assert (abs(part(table, "death", measure) - truth) < 3 * sd).all()
        assert (sd < 0.4 * abs(truth)).all()


@pytest.mark.parametrize("method", ["laplace", "ml"])
def test_uncertainty_matches_brute_force_over_draws(trial, fits, method):
    draws, few = fits[method].draws(2000), trial[1][:10]
    y, death = ({term: each.to_numpy()[:, None, None] for term, each in draws[name].items()} for name in ("y", "death"))
    rho, (nodes, weights) = draws["correlation"].to_numpy()[:, None], np.polynomial.hermite_e.hermegauss(7)
    first, second, weights = np.repeat(nodes, 7), np.tile(nodes, 7), np.outer(weights, weights).ravel() / (2 * np.pi)
    risks = []
    for own, through in WORLDS:
        level = y["Intercept"] + y["trt"] * through + y["sd(Intercept)"] * first
        slope = y["t"] + y["t:trt"] * through + y["sd(t)"] * (rho * first + np.sqrt(1 - rho**2) * second)
        eta = death["Intercept"] + death["trt"] * own + death["x"] * few[["x"]].to_numpy() + death["value(y)"] * level
        risks.append(-np.expm1(-np.exp(eta) * 4 * exprel(4 * death["value(y)"] * slope)).mean(axis=1) @ weights)
    table, differences = fits[method].effect("trt", times=4, subjects=few), split(risks)
    found, sd = table.loc["death", "risk_difference"], differences.std(axis=1)
    np.testing.assert_allclose(found["sd"], sd, rtol=0.06)  # 2,000 draws give an SD to 1.6%
    assert (abs(found["estimate"] - differences.mean(axis=1)) < 0.1 * sd).all()
    summary = fits[method].summary().loc[("death", "trt")]
    np.testing.assert_allclose(table.iloc[0, :5].astype(float), summary[:5].astype(float), rtol=1e-6)


def test_a_loaded_fit_takes_a_table_of_covariates(trial, fits, tmp_path):
    fits["ml"].save(tmp_path / "fit.jm")
    loaded, shuffled = jm.load(tmp_path / "fit.jm"), trial[1][["id", "trt", "x"]].sample(frac=1, random_state=0)
    expected = fits["ml"].effect("trt", times=TIMES)
    pd.testing.assert_frame_equal(loaded.effect("trt", times=TIMES, subjects=shuffled), expected, check_exact=True)
    with pytest.raises(jm.ModelError, match="pass subjects="):
        loaded.effect("trt", times=TIMES)


def test_survey_weights_count_as_copies(trial, fits):
    few = trial[1][:20].assign(weight=np.arange(20) % 3)
    copies = few.loc[few.index.repeat(few.weight)].reset_index(drop=True).assign(id=lambda table: table.index)
    weighted = fits["ml"].effect("trt", times=4, subjects=few, design=jm.Survey("weight"))
    pd.testing.assert_frame_equal(weighted, fits["ml"].effect("trt", times=4, subjects=copies), rtol=1e-6)


def test_a_continuous_covariate_moves_by_one_or_between_values(fits):
    slope = fits["ml"].summary().loc[("death", "x"), "estimate"]
    for values, change in ((None, 1), ((-1, 2.5), 3.5)):
        table = fits["ml"].effect("x", times=2, values=values)
        np.testing.assert_allclose(
            part(table, "death", "log_hazard_ratio").ravel(), np.array([1, 0, 1]) * change * slope
        )


@pytest.mark.parametrize(
    ("labels", "term", "names"),
    [
        (["a", "b", "c"], "arm", ["arm[b]", "arm[c]"]),
        ([1, 2, 5], "C(arm)", ["C(arm)[2]", "C(arm)[5]"]),
        (["a", "b", "c"], "strata(arm)", ["strata(arm)[b]", "strata(arm)[c]"]),
    ],
)
def test_each_level_of_a_factor_is_compared_with_the_first(trial, labels, term, names):
    subjects = trial[1].assign(arm=np.resize(labels, len(trial[1])))
    fit = model(event(term)).fit(None, subjects, method="ml", threads=1)
    table, coefficients = fit.effect("arm", times=2), fit.summary().loc["death", "estimate"]
    for label, name in zip(labels[1:], names, strict=True):
        assert part(table, label, "death", "log_hazard_ratio", "total") == pytest.approx(coefficients[name])
        rates = np.exp(coefficients["Intercept"] + np.array([0, coefficients[name]]))
        np.testing.assert_allclose(part(table, label, "death", "risk").ravel(), -np.expm1(-2 * rates))
    backward = fit.effect("arm", times=2, values=labels[1::-1])
    assert part(backward, "death", "log_hazard_ratio", "total") == pytest.approx(-coefficients[names[0]])
    with pytest.raises(jm.ModelError, match="Unknown value of arm: 'd'"):
        fit.effect("arm", times=2, values=(labels[0], "d"))


def test_covariates_that_change_stay_at_their_first_value_or_where_they_are_held(trial):
    visits, subjects = trial[0].query("id < 300"), trial[1][:300].assign(trt=lambda table: table.trt == 1)
    visits = visits.assign(dose=visits.id % 3 + visits.t % 2, lab=np.resize(["old", "new"], len(visits)))
    marker = jm.Longitudinal("y ~ trt + dose + lab + (1 | id)", hold={"lab": "old"})
    fit = model(marker, event("I(x > 0) + value(y)")).fit(visits, subjects, method="ml", threads=1)
    table, estimates = fit.effect("trt", times=2), fit.summary()["estimate"]
    indirect = estimates["y", "trt[True]"] * estimates["death", "value(y)"]
    assert part(table, "death", "log_hazard_ratio", "indirect") == pytest.approx(indirect)
    pd.testing.assert_frame_equal(table, fit.effect("trt", times=2, subjects=subjects.assign(dose=subjects.id % 3)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"covariate": "trtt"}, "Did you mean 'trt'"),
        ({"covariate": "t"}, "Unknown covariate"),
        ({"event": "deaht"}, "Did you mean 'death'"),
        ({"time": 3}, "Did you mean 'times'"),
        ({"times": [-1, 2]}, "after the start of risk"),
        ({"times": np.linspace(1, 2, 201)}, "at most 200"),
        ({"times": 1e6}, "different units"),
        ({"values": 1}, "the reference first"),
        ({"values": (1, 1)}, "must differ"),
        ({"values": (0, "yes")}, "trt is numeric"),
        ({"values": (0, np.nan)}, "finite numbers"),
        ({"subjects": people().drop(columns="x")}, "no column 'x'"),
        ({"subjects": people().assign(x=np.nan)}, "'x' is missing for ids 0, 1"),
        ({"subjects": people().assign(id=1)}, "one row for each subject"),
        ({"design": jm.Survey("x")}, "for a table given as subjects="),
    ],
)
def test_bad_requests_name_their_cause(fits, arguments, message):
    with pytest.raises((jm.DataError, jm.ModelError), match=message):
        fits["ml"].effect(**{"covariate": "trt", "times": 2} | arguments)


def test_times_past_follow_up_warn(fits):
    with pytest.warns(UserWarning, match="extrapolation"):
        fits["ml"].effect("trt", times=8)
