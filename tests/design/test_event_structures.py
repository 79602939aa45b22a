"""Baselines, censoring, delayed entry, recurrences and states. The simulators share no code with the library."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import jointmodels as jm
from jointmodels.cli import main

END = 6.0
EDGES = np.linspace(0, END, 601)
MIDDLES = (EDGES[1:] + EDGES[:-1]) / 2
ROW = ["id", "start", "stop", "event"]
MARKER = jm.Longitudinal("y ~ t + (1 | id)")


def model(*outcomes, **options):
    return jm.Model(*outcomes, id="id", time="t", **options)


def weibull(formula, **options):
    return jm.Event(formula, "weibull", **options)


def first_event(rng, hazard):
    """From each subject's hazard at MIDDLES. Infinite for those who outlast it."""
    cumulative = np.cumsum(hazard * EDGES[1], axis=1)
    return np.array([np.interp(rng.exponential(), np.append(0, row), EDGES, right=np.inf) for row in cumulative])


def people(rng, n):
    """A covariate and a random intercept, each a column. The marker is b + 0.2 t."""
    return rng.normal(size=(n, 1)), rng.normal(size=(n, 1))


def measured(rng, b, stop, start=0.0, sigma=0.5):
    t = np.zeros_like(b) + np.reshape(start, (-1, 1)) + np.arange(END)
    ids = np.repeat(np.arange(len(b)), t.shape[1])
    visits = pd.DataFrame({"id": ids, "t": t.ravel(), "y": rng.normal(b + 0.2 * t, sigma).ravel()})
    return visits[(t < stop[:, None]).ravel()]


def followed(time, **columns):
    columns = {name: np.ravel(values) for name, values in columns.items()}
    return pd.DataFrame({"id": np.arange(len(time)), "stop": np.minimum(time, END), "event": time < END, **columns})


def assert_recovered(fit, **truth):
    """Each estimate is near the truth, and precise enough for that to mean something."""
    summary = fit.summary()
    assert fit.converged
    for outcome, terms in truth.items():
        for term, value in terms.items():
            estimate, sd = summary.loc[(outcome, term), ["estimate", "sd"]]
            assert estimate == pytest.approx(value, abs=3.5 * sd), (outcome, term)
            assert sd < abs(value) / 3, (outcome, term)


# Simulated truth


@pytest.mark.parametrize("baseline", ["rw1", "rw2"])
def test_random_walk_follows_a_hump(baseline):
    def hump(t):
        return 0.05 * np.exp(1.5 * np.exp(-0.5 * (t - 2.5) ** 2))

    rng = np.random.default_rng(1)
    _, b = people(rng, 1200)
    time = first_event(rng, hump(MIDDLES) * np.exp(0.6 * (b + 0.2 * MIDDLES)))
    event = jm.Event("Surv(stop, event) ~ value(y)", baseline, intervals=12)
    fit = model(MARKER, event).fit(measured(rng, b, time), followed(time), method="ml")
    assert_recovered(fit, event={"value(y)": 0.6})
    found = fit.baseline_hazard([0.75, 1.75, 2.25, 3.75, 4.75])
    assert (np.abs(found["estimate"] - hump(found["time"])) < 3.5 * found["sd"]).all()
    assert (found["sd"] < 0.2 * found["estimate"]).all()
    steps = fit.baseline_hazard([1.01, 1.5, 1.51])["estimate"]
    assert steps[0] == steps[1] != steps[2]


@pytest.mark.parametrize("baseline", ["weibull", "spline"])
def test_strata_have_their_own_baselines(baseline):
    def hazard(site, t):
        return np.where(site == "north", 0.25 * 0.8 * t**-0.2, 0.03 * 2 * t)

    rng = np.random.default_rng(2)
    (x, b), site = people(rng, 1000), rng.choice(["north", "south"], (1000, 1))
    time = first_event(rng, hazard(site, MIDDLES) * np.exp(0.5 * x + 0.6 * (b + 0.2 * MIDDLES)))
    event = jm.Event("Surv(stop, event) ~ x + value(y) + strata(site)", baseline)
    fit = model(MARKER, event).fit(measured(rng, b, time), followed(time, x=x, site=site), method="ml")
    assert_recovered(fit, event={"x": 0.5, "value(y)": 0.6})
    found = fit.baseline_hazard([1, 2.5, 4])
    assert list(found["stratum"]) == ["north"] * 3 + ["south"] * 3
    assert (np.abs(found["estimate"] - hazard(found["stratum"], found["time"])) < 3.5 * found["sd"]).all()
    assert (found["sd"] < 0.2 * found["estimate"]).all()


@cache
def exposure_cohort(n):
    """An exposure that is drawn afresh every two years."""
    rng = np.random.default_rng(3)
    (_, b), dose = people(rng, n), rng.normal(size=(n, 3))
    eta = -2.5 + 0.7 * dose[:, (MIDDLES // 2).astype(int)] + 0.6 * (b + 0.2 * MIDDLES)
    time = first_event(rng, 1.3 * MIDDLES**0.3 * np.exp(eta))
    rows = [
        (i, 2 * k, min(time[i], 2 * k + 2), time[i] < 2 * k + 2, dose[i, k])
        for i in range(n)
        for k in range(3)
        if time[i] > 2 * k
    ]
    data = {"visits": measured(rng, b, time), "subjects": pd.DataFrame(rows, columns=[*ROW, "dose"])}
    return model(MARKER, weibull("Surv(start, stop, event) ~ dose + value(y)")), data


def test_external_covariate_on_start_stop_rows():
    joint, data = exposure_cohort(600)
    truth = {"Intercept": -2.5, "dose": 0.7, "value(y)": 0.6, "shape": 1.3}
    assert_recovered(joint.fit(**data, method="ml"), event=truth)


@cache
def inspected_cohort(n, every=1.5):
    """Some events are seen as they happen, and the rest at the next inspection."""
    rng = np.random.default_rng(4)
    x, b = people(rng, n)
    time = first_event(rng, 1.4 * MIDDLES**0.4 * np.exp(-2.2 + 0.5 * x + 0.8 * (b + 0.2 * MIDDLES)))
    exact, left = rng.random(n) < 0.15, np.floor(np.minimum(time, END) / every) * every
    left, right = np.where(exact, np.minimum(time, END), left), np.where(exact, time, left + every)
    subjects = followed(time, x=x, left=np.where(left > 0, left, np.nan), right=np.where(time < END, right, np.inf))
    event = weibull("Interval(left, right) ~ x + value(y)", kind="nonterminal")
    return model(MARKER, event), {"visits": measured(rng, b, np.full(n, END)), "subjects": subjects}


@pytest.mark.parametrize("every", [1.5, 3.0])
def test_left_and_interval_censoring(every):
    joint, data = inspected_cohort(600, every)
    assert data["subjects"]["left"].isna().mean() > 0.15
    truth = {"Intercept": -2.2, "x": 0.5, "value(y)": 0.8, "shape": 1.4}
    assert_recovered(joint.fit(**data, method="ml"), event=truth)


@cache
def late_cohort(n, seed=5):
    """Only those who are alive at their entry are seen. They have lower markers than the population."""
    rng = np.random.default_rng(seed)
    (_, b), entry = people(rng, n), rng.uniform(0, 4, n)
    rate = np.exp(-1.8 + 1.5 * b[:, 0])  # and it grows as exp(1.5 * 0.2 t)
    time = np.log1p(0.3 * rng.exponential(size=n) / rate) / 0.3
    b, entry, time = (values[time > entry] for values in (b, entry, time))
    data = {"visits": measured(rng, b, np.minimum(time, END), entry), "subjects": followed(time, start=entry)}
    return model(MARKER, jm.Event("Surv(start, stop, event) ~ value(y)", "exponential"), origin=0), data


def test_delayed_entry_is_unbiased_only_with_the_correction():
    truth = {("y", "Intercept"): 0, ("y", "t"): 0.2, ("y", "sd(Intercept)"): 1}
    truth = pd.Series(truth | {("event", "Intercept"): -1.8, ("event", "value(y)"): 1.5})
    truth.index.names = ["outcome", "term"]
    # With the origin after every entry, subjects join the risk set late but count as a random sample.
    uncorrected = model(MARKER, jm.Event("Surv(start, stop, event) ~ value(y)", "exponential"), origin=4)

    def errors(joint, replicates):
        fits = (
            joint.fit(**late_cohort(500, seed)[1], method="ml").summary().loc[truth.index] for seed in range(replicates)
        )
        return pd.DataFrame([(fit["estimate"] - truth) / fit["sd"] for fit in fits])

    corrected = errors(late_cohort(500)[0], 30)
    assert (corrected.mean().abs() < 3 / np.sqrt(30)).all()
    assert corrected.std().between(0.6, 1.4).all()
    biases = errors(uncorrected, 4).mean()
    assert biases["y", "Intercept"] < -3
    assert biases["y", "sd(Intercept)"] < -2


def test_sampler_agrees_with_laplace_under_delayed_entry():
    joint, data = late_cohort(2000)  # heavy selection skews the posterior of a small cohort
    laplace, sampled = joint.fit(**data, method="laplace"), joint.fit(**data, method="mcmc", chains=2, draws=700)
    assert sampled.converged
    laplace, sampled = laplace.summary(), sampled.summary()
    assert ((laplace["estimate"] - sampled["estimate"]).abs() < 0.2 * sampled["sd"]).all()
    assert (laplace["sd"] / sampled["sd"]).between(0.85, 1.15).all()


@cache
def relapse_cohort(n):
    rng = np.random.default_rng(6)
    x, b = people(rng, n)
    death = first_event(rng, np.exp(-2.7 + 0.7 * (b + 0.2 * MIDDLES)))
    relapse = first_event(rng, 1.5 * MIDDLES**0.5 * np.exp(-2 + 0.5 * x - 0.6 * (b + 0.2 * MIDDLES)))
    stop = np.minimum(death, END)
    subjects = followed(death, x=x, free=np.minimum(relapse, stop), relapsed=relapse < stop)
    joint = model(
        MARKER,
        weibull("Surv(free, relapsed) ~ x + value(y)", name="relapse", kind="nonterminal"),
        jm.Event("Surv(stop, event) ~ value(y)", "exponential", name="death"),
    )
    return joint, {"visits": measured(rng, b, stop), "subjects": subjects}


def test_nonterminal_event():
    joint, data = relapse_cohort(600)
    relapse = {"Intercept": -2, "x": 0.5, "value(y)": -0.6, "shape": 1.5}
    assert_recovered(joint.fit(**data, method="ml"), relapse=relapse, death={"Intercept": -2.7, "value(y)": 0.7})


def weibull_time(rng, eta, shape, since=0.0):
    return (since**shape + rng.exponential() / np.exp(eta)) ** (1 / shape)


@cache
def admissions_cohort(n, clock):
    """Nobody can be admitted while in hospital, but they can die there."""
    rng = np.random.default_rng(7)
    (x, b), frailty = people(rng, n), rng.normal(0, 0.7, n)
    death = first_event(rng, np.exp(-2.5 + 0.9 * frailty[:, None] + 0.5 * (b + 0.2 * MIDDLES)))
    stop, rows = np.minimum(death, END), []
    for i in range(n):
        now, eta = 0.0, -1 + 0.4 * x[i, 0] + 0.5 * b[i, 0] + frailty[i]
        while now < stop[i]:
            time = now + weibull_time(rng, eta, 1.4) if clock == "reset" else weibull_time(rng, eta, 1.4, now)
            rows.append((i, now, min(time, stop[i]), time < stop[i], x[i, 0]))
            now = time + rng.uniform(0.1, 0.5)
    joint = model(
        MARKER,
        weibull("Surv(start, stop, event) ~ x + ranef(y) + (1 | id)", name="stay", kind="recurrent", clock=clock),
        jm.Event("Surv(stop, event) ~ value(y) + ranef(stay)", "exponential", name="death"),
    )
    subjects = {"stay": pd.DataFrame(rows, columns=[*ROW, "x"]), "death": followed(death)}
    return joint, {"visits": measured(rng, b, stop), "subjects": subjects}


@pytest.mark.parametrize("clock", ["forward", "reset"])
def test_recurrences_with_gaps_and_a_shared_frailty(clock):
    joint, data = admissions_cohort(600, clock)
    assert_recovered(
        joint.fit(**data, method="ml"),
        stay={"Intercept": -1, "x": 0.4, "ranef(y)[Intercept]": 0.5, "shape": 1.4, "sd(Intercept)": 0.7},
        death={"Intercept": -2.5, "value(y)": 0.5, "ranef(stay)[Intercept]": 0.9},
    )


MOVES = {  # the intercept, the effects of x and of the marker's random intercept, and the shape
    ("well", "ill"): (-1.5, 0.5, 0.6, 1.3),
    ("ill", "well"): (-1.2, -0.4, -0.5, 0.8),
    ("well", "dead"): (-3.0, 0.6, 0.5, 1.2),
    ("ill", "dead"): (-2.5, 0.4, 0.7, 1.6),
}


def transitions(right, clock="forward", pairs=MOVES):
    return [weibull(f"Transition('{a}', '{b}') ~ {right}", name=f"{a}_{b}", clock=clock) for a, b in pairs]


@cache
def illness_cohort(n, clock):
    rng = np.random.default_rng(8)
    (x, b), rows, stop = people(rng, n), [], np.empty(n)
    for i in range(n):
        now, state = 0.0, "well"
        while now < END and state != "dead":
            rows.append((i, now, state))
            zero, ahead = now if clock == "reset" else 0.0, [(END, state)]
            for (source, target), (intercept, beta, alpha, shape) in MOVES.items():
                if source == state:
                    eta = intercept + beta * x[i, 0] + alpha * b[i, 0]
                    ahead.append((zero + weibull_time(rng, eta, shape, now - zero), target))
            now, state = min(ahead)
        rows.append((i, now, state))
        stop[i] = now
    data = {"visits": measured(rng, b, stop), "subjects": pd.DataFrame({"id": np.arange(n), "x": x[:, 0]})}
    states = pd.DataFrame(rows, columns=["id", "t", "state"])
    return model(MARKER, *transitions("x + ranef(y)", clock)), data | {"states": states}


@pytest.mark.parametrize("clock", ["forward", "reset"])
def test_reversible_illness_and_death(clock):
    joint, data = illness_cohort(800, clock)
    terms = ["Intercept", "x", "ranef(y)[Intercept]", "shape"]
    truth = {"_".join(pair): dict(zip(terms, values, strict=True)) for pair, values in MOVES.items()}
    assert_recovered(joint.fit(**data, method="ml"), **truth)


# R's survival package, on the PBC cohort

PBC = jm.datasets.pbc()[1].assign(dead=lambda s: s.status == "dead")


def assert_agrees(fit, log_likelihood, **expected):
    found = fit.summary().loc["event"].loc[list(expected)]
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-3)
    assert ((found["estimate"] - list(expected.values())).abs() < 0.005 * found["sd"]).all()


YEARS, DEAD = PBC["years"], PBC["dead"]
# survreg(Surv(left, right, type = "interval2") ~ age), with a left of 0 as NA. Then shape = 1 / scale, and the
# coefficients are -coef * shape.
CENSORINGS = {
    "right": (YEARS, YEARS, [-497.4181803, -5.14267595, 0.044386357, 1.10077280]),
    "left": (YEARS.mask(DEAD & (YEARS < 2)), YEARS.clip(lower=2), [-474.6013511, -5.22658064, 0.044346006, 1.14128969]),
    "interval": (YEARS.mask(DEAD, YEARS // 1), YEARS // 1 + 1, [-497.7432456, -5.07940254, 0.044211811, 1.07447097]),
}


@pytest.mark.parametrize("kind", CENSORINGS)
def test_censoring_agrees_with_survreg(kind):
    left, right, (log_likelihood, intercept, age, shape) = CENSORINGS[kind]
    subjects = PBC.assign(left=left, right=right.where(DEAD))
    for response in ["Interval(left, right)"] + ["Surv(years, dead)"] * (kind == "right"):
        fit = model(weibull(f"{response} ~ age")).fit(None, subjects, method="ml")
        assert_agrees(fit, log_likelihood, Intercept=intercept, age=age, shape=shape)


ENTERED = PBC.assign(entry=PBC["id"] % 4).query("years > entry")
# survSplit(Surv(entry, years, dead) ~ age + id, cut = c(2, 5), episode = "period")
SPLIT = pd.concat(
    ENTERED.assign(
        entry=ENTERED["entry"].clip(lower=low),
        years=ENTERED["years"].clip(upper=high),
        dead=ENTERED["dead"] & (ENTERED["years"] <= high),
        treated=((ENTERED["id"] + period) % 3 == 0) * 1,
    ).query("years > entry")
    for period, low, high in [(1, 0, 2), (2, 2, 5), (3, 5, 99)]
)


def test_entry_and_start_stop_rows_agree_with_poisson_regression():
    # glm(dead ~ age + offset(log(years - entry)), poisson); its logLik less sum(dead * log(years - entry))
    for response in ["Surv(entry, years, dead)", "Interval(years, right, entry=entry)"]:
        subjects = ENTERED.assign(right=ENTERED["years"].where(ENTERED["dead"]))
        fit = model(jm.Event(f"{response} ~ age", "exponential")).fit(None, subjects, method="ml")
        assert_agrees(fit, -387.054179, Intercept=-4.86696785, age=0.042832460)
    # The same, with + treated
    fit = model(jm.Event("Surv(entry, years, dead) ~ age + treated", "exponential")).fit(None, SPLIT, method="ml")
    assert_agrees(fit, -386.851844, Intercept=-4.84519419, age=0.043233199, treated=-0.131064645)
    assert fit.summary().loc[("event", "treated"), "sd"] == pytest.approx(0.207635802, rel=1e-3)


@pytest.mark.parametrize("baseline", ["spline", "rw1", "rw2"])
def test_flexible_baselines_agree_with_cox(baseline):
    # coxph(Surv(entry, years, dead) ~ age + treated). A smooth baseline is near Cox's, not equal to it.
    fit = model(jm.Event("Surv(entry, years, dead) ~ age + treated", baseline)).fit(None, SPLIT, method="ml")
    found = fit.summary().loc["event"].loc[["age", "treated"]]
    assert ((found["estimate"] - [0.043846268, -0.135521524]).abs() < 0.1 * found["sd"]).all()
    assert list(found["sd"]) == pytest.approx([0.009612412, 0.207869620], rel=0.02)


# Brute force

Z = np.linspace(-7, 7, 561)


def brute_force(fit, visits, subjects, origin=0.0):
    """The log-likelihood of a Weibull hazard, on a grid in the random intercept."""
    estimates = fit.summary()["estimate"]
    beta, alpha = estimates["y"], estimates["event"]
    level, weights = beta["Intercept"] + beta["sd(Intercept)"] * Z, stats.norm.pdf(Z) * (Z[1] - Z[0])
    u, w = np.polynomial.legendre.leggauss(200)

    def hazard(t):
        eta = alpha["Intercept"] + alpha["value(y)"] * (level + beta["t"] * t)
        return alpha["shape"] * t ** (alpha["shape"] - 1) * np.exp(eta)

    def survival(t):
        low, high = np.sqrt(origin), np.sqrt(max(t, origin))
        root = low + (high - low) * (u + 1) / 2
        return np.exp(-(high - low) * (w * root) @ hazard(root[:, None] ** 2)) if high > low else np.ones(len(Z))

    total = 0.0
    for s in subjects.itertuples():
        rows = visits[visits["id"] == s.id]
        means = level + beta["t"] * rows[["t"]].to_numpy()
        density = stats.norm.pdf(rows[["y"]].to_numpy(), means, beta["sigma"]).prod(axis=0)
        chance = survival(s.left) * (hazard(s.left) if s.left == s.right else 1.0)
        if s.left < s.right < np.inf:
            chance = chance - survival(s.right)
        total += np.log(weights @ (density * chance)) - np.log(weights @ survival(s.start))
    return total


@pytest.mark.parametrize("origin", [0, "earliest"])
@pytest.mark.parametrize("bracketed", [False, True])
def test_delayed_entry_likelihood(origin, bracketed):
    visits, subjects = late_cohort(120)[1].values()
    subjects = subjects.copy()
    # Some leave on the day that they enter, and their one measurement is still that of a survivor.
    subjects.loc[:4, "stop"], subjects.loc[:4, "event"] = subjects["start"], False
    left, right = subjects["stop"], subjects["stop"]
    if bracketed:
        left, right = left.mask(subjects["event"], np.maximum(left // 1, subjects["start"])), right // 1 + 1
    subjects = subjects.assign(left=left, right=right.where(subjects["event"], np.inf))
    response = "Interval(left, right, entry=start)" if bracketed else "Surv(start, stop, event)"
    fit = model(MARKER, weibull(f"{response} ~ value(y)"), origin=origin).fit(visits, subjects, method="ml")
    expected = brute_force(fit, visits, subjects, subjects["start"].min() if origin == "earliest" else origin)
    assert fit.log_likelihood == pytest.approx(expected, abs=0.02)


def test_interval_likelihood():
    visits, subjects = inspected_cohort(80)[1].values()
    event = weibull("Interval(left, right) ~ value(y)", kind="nonterminal")
    fit = model(MARKER, event).fit(visits, subjects, method="ml")
    expected = brute_force(fit, visits, subjects.assign(start=0.0, left=subjects["left"].fillna(0)))
    assert fit.log_likelihood == pytest.approx(expected, abs=0.02)


# What must not matter

COHORTS = {
    "start-stop": lambda: exposure_cohort(80),
    "interval": lambda: inspected_cohort(80),
    "entry": lambda: late_cohort(120),
    "nonterminal": lambda: relapse_cohort(80),
    "recurrent": lambda: admissions_cohort(80, "reset"),
    "states": lambda: illness_cohort(120, "reset"),
}


def each_table(change, data):
    return {k: each_table(change, v) if isinstance(v, dict) else change(v) for k, v in data.items()}


def assert_same(first, second):
    assert_frame_equal(first.summary(), second.summary(), check_exact=True)


def split(table, share=0.4):
    if "start" not in table and "state" not in table:
        return table
    if "state" in table:
        following = table.groupby("id")["t"].shift(-1)
        return pd.concat([table, table.assign(t=table["t"] + share * (following - table["t"])).dropna()])
    cut = table["start"] + share * (table["stop"] - table["start"])
    return pd.concat([table.assign(stop=cut, event=False), table.assign(start=cut)])


# Some of these small cohorts are too skewed for Laplace, which does not bear on invariance.
@pytest.mark.filterwarnings("ignore:.*too far from normal:jointmodels.ConvergenceWarning")
@pytest.mark.parametrize("name", COHORTS)
def test_row_order_splits_and_criteria(name):
    joint, data = COHORTS[name]()
    fit = joint.fit(**data, method="laplace")
    rearranged = each_table(lambda table: split(table).sample(frac=1, random_state=0), data)
    assert_same(fit, joint.fit(**rearranged, method="laplace"))
    found, classical = fit.criteria(), joint.fit(**data, method="ml").criteria().loc["overall"]
    assert np.isfinite(found[["dic", "waic"]]).all(axis=None)
    assert found["waic"].iloc[1:].sum() == pytest.approx(found.loc["overall", "waic"])
    # Both estimate the deviance of a new subject.
    assert found.loc["overall", "loo"] == pytest.approx(classical["aic"], abs=0.6 * classical["df"])


def test_an_empty_first_row_keeps_the_correction_for_entry():
    joint, data = late_cohort(120)
    assert_same(
        *(joint.fit(data["visits"], rows, method="ml") for rows in (data["subjects"], split(data["subjects"], 0)))
    )


def test_an_event_on_an_empty_last_row_stays_at_its_time():
    rows = pd.concat([SPLIT.assign(dead=False), SPLIT[SPLIT["dead"]].assign(entry=lambda s: s.years, treated=1)])
    fit = model(jm.Event("Surv(entry, years, dead) ~ age", "exponential")).fit(None, rows, method="ml")
    assert_agrees(fit, -387.054179, Intercept=-4.86696785, age=0.042832460)
    assert "follow-up is zero" not in str(fit)


def test_events_at_the_steps_of_a_random_walk_in_any_unit():
    walk, months = model(jm.Event("Surv(years, dead) ~ age", "rw1")), 12 * np.ceil(YEARS)
    in_months = walk.fit(None, PBC.assign(years=months), method="ml")
    for unit in (10, 100, 365.25):  # dividing rounds an event and its step's end differently
        fit = walk.fit(None, PBC.assign(years=months / unit), method="ml")
        assert fit.log_likelihood - DEAD.sum() * np.log(unit) == pytest.approx(in_months.log_likelihood, abs=1e-3)


def test_a_transition_needs_covariates_only_where_it_can_happen():
    states = illness_cohort(120, "reset")[1]["states"]
    states = states.assign(grade=np.where(states["id"] % 3 == 0, "high", "low"), dose=np.sin(states["t"]))
    sparse = states.copy()
    sparse.loc[(states["state"] != "ill") | ~states["id"].duplicated(keep="last"), ["grade", "dose"]] = None
    joint = model(*transitions("1", pairs=list(MOVES)[:3]), *transitions("grade + dose", pairs=[("ill", "dead")]))
    full, found = (joint.fit(states=table, method="ml") for table in (states, sparse))
    assert found.log_likelihood == pytest.approx(full.log_likelihood, abs=1e-6)
    sparse.loc[sparse["dose"].first_valid_index(), "dose"] = np.nan
    with pytest.raises(jm.DataError, match="ill_dead: 'dose' is missing for id"):
        joint.fit(states=sparse, method="ml")


def test_states_from_the_command_line(tmp_path, capsys):
    states = illness_cohort(120, "reset")[1]["states"]
    expected = model(*transitions("1", "reset")).fit(states=states, method="ml").summary()
    numbers = {"well": 1, "ill": 2, "dead": 3}
    states.assign(state=states["state"].map(numbers)).to_csv(tmp_path / "states.csv", index=False)
    text = 'id = "id"\ntime = "t"\nmethod = "ml"\n' + "".join(
        f'[[event]]\nname = "{a}_{b}"\nbaseline = "weibull"\nclock = "reset"\n'
        f'formula = "Transition({numbers[a]}, {numbers[b]}) ~ 1"\n'
        for a, b in MOVES
    )
    (tmp_path / "model.toml").write_text(text)
    command = ["fit", str(tmp_path / "model.toml"), "--summary", str(tmp_path / "out.csv")]
    assert main([*command, "--states", str(tmp_path / "states.csv")]) == 0
    assert list(pd.read_csv(tmp_path / "out.csv")["estimate"]) == pytest.approx(list(expected["estimate"]))
    assert main(command) == 1
    assert "--states" in capsys.readouterr().err


# Refusals


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: [jm.Event("Surv(stop, event) ~ (1 | id)")], "frailty cannot be identified"),
        (lambda: [jm.Event("Surv(stop, event) ~ 1", kind="recurrent")], "needs start-stop rows"),
        (lambda: [jm.Event("Surv(stop, event) ~ 1", clock="reset")], "for recurrent events and transitions"),
        (lambda: [jm.Event("Surv(stop, event) ~ 1", kind="recurent")], "recurrent"),
        (lambda: [jm.Event("Surv(stop, event) ~ 1", intervals=5)], "for the rw1 and rw2"),
        (lambda: [jm.Event("Surv(stop, event) ~ 1", "rw1", intervals=2.5)], "whole number"),
        (lambda: [jm.Event("Surv(stop, event) ~ strata(a) + strata(b)")], "one strata"),
        (lambda: [jm.Event("Surv(stop, event) ~ strata(t > 2)")], "running clock"),
        (lambda: [jm.Event("Interval(left) ~ 1")], "left side must be"),
        (lambda: [jm.Event("Transition('a', 'a') ~ 1")], "two different states"),
        (lambda: [jm.Event("Transition(a, b) ~ 1")], r"Transition\('ill', 'dead'\)"),
        (lambda: [jm.Event("Transition('a', 'b') ~ 1", kind="recurrent")], "takes no kind"),
        (lambda: [jm.Event("Transition('a', 'b') ~ 1", name=name) for name in "pq"], "more than once"),
    ],
)
def test_bad_models(make, cause):
    with pytest.raises(jm.ModelError, match=cause):
        model(*make())


SURV, INTERVAL = "Surv(start, stop, event) ~ x", "Interval(start, stop) ~ x"


@pytest.mark.parametrize(
    ("formula", "rows", "cause"),
    [
        (SURV, [(3, 2, 1, 0)], "reversed: start is after stop, for id 9"),
        (SURV, [(0, 2, 0, 0), (1, 3, 1, 0)], "overlap, for id 9"),
        (SURV, [(0, 2, 0, 0), (0, 2, 1, 0)], "overlap, for id 9"),
        (SURV, [(0, 2, 1, 0), (0, 2, 1, 1)], r"'x' changes within one episode.*id 9.*value\(x\)"),
        (SURV, [(0, 2, 1, 0), (2, 3, 1, 0)], "more than once, for id 9.*recurrent"),
        (SURV, [(0, 2, 1, 0), (2, 3, 0, 0)], "runs past event, for id 9"),
        (SURV, [(-1, 2, 1, 0)], "negative, for id 9"),
        (SURV, [(0, np.inf, 0, 0)], "not finite.*id 9"),
        (SURV, [(0, 2, 0, 0), (None, 3, 1, 0)], "'start' is missing for id 9"),
        (SURV, [(0, 2, 0, 0), (2, 3, 1, None)], "'x' is missing for id 9"),
        (SURV, [(0, 2, 2, 0)], r"Surv\(start, stop, event == 2\)"),
        (INTERVAL, [(3, 2, 1, 0)], "reversed: start is after stop, for id 9"),
        (INTERVAL, [(np.inf, 2, 1, 0)], "start is not finite.*id 9"),
        (INTERVAL, [(None, None, 1, 0)], "missing for id 9"),
        (INTERVAL, [(-np.inf, np.inf, 1, 0)], "neither end.*id 9"),
        (INTERVAL, [(1, ">5", 1, 0)], "must be numeric.*id 9"),
        (INTERVAL, [(1, 2, 1, 0), (2, 3, 1, 0)], "conflicting rows for id 9"),
        ("Interval(start, stop, entry=x) ~ 1", [(1, 3, 1, 2)], "before the entry, x, for id 9"),
    ],
)
def test_bad_episodes(formula, rows, cause):
    good = [(i, 0, i + 1, 1, i % 2) for i in range(6)]
    with pytest.raises(jm.DataError, match=cause):
        model(weibull(formula)).fit(None, pd.DataFrame(good + [(9, *row) for row in rows], columns=[*ROW, "x"]))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(0, "well"), (1, "dead"), (2, "ill")], "no transition from 'dead' to 'ill', for id 999"),
        ([(0, "well"), (1, "il")], "no transition has the state 'il', for id 999.*'ill'"),
        ([(0, "well"), (1, "ill"), (1, "dead")], "same t, for id 999"),
        ([(0, "well"), (None, "ill")], "'t' is missing for id 999"),
        ([(0, "well"), ("soon", "ill")], "must be numeric.*id 999"),
        ([(0, "well"), (1, None)], "'state' is missing for id 999"),
        ([(-1, "well"), (1, "ill")], "negative, for id 999"),
    ],
)
def test_bad_states(rows, cause):
    states = illness_cohort(120, "reset")[1]["states"]
    states = pd.DataFrame([*states.itertuples(index=False), *((999, *row) for row in rows)], columns=states.columns)
    with pytest.raises(jm.DataError, match=cause):
        model(*transitions("1")).fit(states=states)


def test_a_stratum_without_events_is_named():
    subjects = PBC.assign(site=np.where(~DEAD & (PBC["id"] % 9 == 0), "quiet", "busy"))
    with pytest.warns(jm.ConvergenceWarning, match=r"strata\(site\)\[quiet\]"):
        model(weibull("Surv(years, dead) ~ strata(site)")).fit(None, subjects, method="ml")


def test_tables_that_do_not_suit_the_model():
    joint, data = illness_cohort(120, "reset")
    states = data["states"]
    for table, cause in [
        (None, "needs states="),
        (states.drop(columns="state"), "no column 'state'"),
        (states[states["id"] != 3], "missing for id 3"),
        (states[states["state"] != "dead"], "well_dead: the event never happens"),
        (states.drop_duplicates("id"), "never happens"),
    ]:
        with pytest.raises(jm.DataError, match=cause):
            joint.fit(**data | {"states": table})
    with pytest.raises(jm.DataError, match="states= is for models with Transition"):
        model(MARKER).fit(data["visits"], states=states)
    competing = model(weibull("Interval(left, right) ~ 1", name="a"), weibull("Surv(stop, !event) ~ 1", name="b"))
    with pytest.raises(jm.DataError, match="cannot compete"):
        competing.fit(None, inspected_cohort(80)[1]["subjects"])


def test_a_frailty_needs_a_transition_that_can_repeat():
    onset = jm.Event("Transition('well', 'ill') ~ (1 | id)", name="onset")
    with pytest.raises(jm.ModelError, match="frailty cannot be identified"):
        jm.Model(onset, jm.Event("Transition('ill', 'dead') ~ 1", name="death"), id="id", time="t")
    reversible = jm.Model(onset, jm.Event("Transition('ill', 'well') ~ 1", name="cure"), id="id", time="t")
    assert "hazard(t) = h0(t)\n" in str(reversible)
