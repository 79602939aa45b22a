"""Marginal associations at stated parameters, against a published design, closed forms and brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit, ndtr, softmax

import jointmodels as jm
from jointmodels.analysis.marginal.rules import mean_inverse_link

INVERSE = {"logit": expit, "probit": ndtr, "cloglog": lambda x: -np.expm1(-np.exp(np.minimum(x, 50)))}


def stated(outcomes, parameters, subjects=30, **options):
    options = {"errors": "independent"} | options
    return jm.Model(*outcomes, id="id", time="t", **options).at(parameters, [0, 1, 2, 3], subjects)


def own(name, **values):
    return {(name, term): value for term, value in values.items()}


def effects(names, covariance):
    sds = np.sqrt(np.diag(covariance))
    parameters = {(name, f"sd({term})"): sd for (name, term), sd in zip(names, sds, strict=True)}
    for i, j in zip(*np.nonzero(np.triu(covariance, 1)), strict=True):
        label = f"{':'.join(names[i])}, {':'.join(names[j])}"
        parameters["correlation", label] = covariance[i][j] / sds[i] / sds[j]
    return parameters


LINES = [("v", "Intercept"), ("v", "t"), ("y", "Intercept"), ("y", "t")]
DMD = np.array(
    [
        [0.243, -0.019, 0.65399, -0.05638],
        [-0.019, 0.004, -0.032162, 0.005315],
        [0.65399, -0.032162, 6.004, -0.38],
        [-0.05638, 0.005315, -0.38, 0.0416],
    ]
)
APART = np.kron(np.eye(2), np.ones((2, 2)))


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [(0, [0.2818, 0.1530, 0.1297, 0.1142, 0.1472, 0.1102]), (2.57, [0.2991, 0.3485, 0.3395, 0.2822, 0.3182, 0.2291])],
)
def test_the_muscular_dystrophy_design(scaling, expected):
    term = "+ value(v)" if scaling else ""
    outcomes = jm.Longitudinal("v ~ t + (1 + t | id)"), jm.Longitudinal(f"y ~ t {term} + (1 + t | id)", "beta")
    parameters = own("v", Intercept=12.108, t=-0.166, sigma=0.22) | effects(LINES, DMD * APART if scaling else DMD)
    parameters |= own("y", Intercept=4.666 - scaling * 12.108, t=-0.278 + scaling * 0.166, precision=32.77)
    fit = stated(outcomes, parameters | ({("y", "value(v)"): scaling} if scaling else {}))
    now = fit.marginal_association("y", on="v", at=9, times=[5, 10, 15, 20])
    later = fit.marginal_association("y", on="v", at=9, times=[14, 18], covariate_times=10)
    assert [*now.estimate, *later.estimate] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("scaling", "rho"), [(0, 0), (1.5, 0), (0, 0.6)])
def test_two_gaussians(scaling, rho):
    term, covariance = ("+ value(v)", DMD * APART) if scaling else ("", DMD)
    outcomes = jm.Longitudinal("v ~ t + (1 + t | id)"), jm.Longitudinal(f"y ~ t {term} + (1 + t | id)")
    parameters = own("v", Intercept=12, t=-0.2, sigma=0.3) | own("y", Intercept=4, t=-0.3, sigma=2)
    parameters |= effects(LINES, covariance) | ({("y", "value(v)"): scaling} if scaling else {})
    parameters |= {("correlation", "v:error, y:error"): rho} if rho else {}
    fit = stated(outcomes, parameters, errors="auto" if rho else "independent")
    for same_visit in (True, False):
        table = fit.marginal_association("y", "v", [9, 30], [2, 5, 11], [5, 2], -2.5, same_visit=same_visit)
        for s, t, estimate in table[["covariate_time", "time", "estimate"]].to_numpy():
            v, y = np.array([1, s, 0, 0]), np.array([scaling, scaling * t, 1, t])
            shared = v @ covariance @ y + rho * 0.3 * 2 * (s == t and same_visit)
            assert estimate == pytest.approx(-2.5 * shared / (v @ covariance @ v + 0.09), abs=1e-10)


@pytest.mark.parametrize("link", INVERSE)
@pytest.mark.parametrize("sd", [0.01, 1, 40])
def test_a_link_is_averaged_at_any_spread(link, sd):
    for mean in np.linspace(-9, 5, 15):
        steps = np.unique(np.clip((np.array([-30, -5, 0, 5, 30]) - mean) / sd, -9, 9))
        exact = integrate.quad(lambda z, m=mean: INVERSE[link](m + sd * z) * np.exp(-z * z / 2), -9, 9, points=steps)
        assert mean_inverse_link(link, mean, sd * sd) == pytest.approx(exact[0] / np.sqrt(2 * np.pi), abs=6e-7)


def ordinal(eta, link="logit"):
    return np.diff([INVERSE[link](cut - eta) for cut in (-1, 0.5, 2)], axis=0, prepend=0, append=1)


def beta(eta):
    return stats.beta(np.maximum(25 * expit(eta), 1e-300), np.maximum(25 * expit(-eta), 1e-300))


def negbinomial(eta):
    return stats.nbinom(3, 3 / (3 + np.exp(eta)))


CUTS = {"cut(a|b)": -1, "cut(b|c)": 0.5, "cut(c|d)": 2}
# A family's options, its parameters, its mean, two of its values, and the likelihood of one.
FAMILIES = {
    "gaussian": ({}, {"sigma": 0.4}, lambda e: e, (0.5, 1.5), lambda a, e: stats.norm.pdf(a, e, 0.4)),
    "gaussian censored": (
        {"limits": (-1, 2)},
        {"sigma": 0.4},
        lambda e: e,
        (-1, 2),
        lambda a, e: ndtr(np.sign(a) * (e - a) / 0.4),
    ),
    "lognormal": (
        {},
        {"sigma": 0.4},
        lambda e: np.exp(e + 0.08),
        (0.5, 3),
        lambda a, e: stats.lognorm.pdf(a, 0.4, scale=np.exp(e)),
    ),
    "student": ({}, {"sigma": 0.1, "df": 3}, lambda e: e, (0, 6), lambda a, e: stats.t.pdf(a, 3, e, 0.1)),
    "gamma": ({}, {"shape": 4}, np.exp, (0.2, 5), lambda a, e: stats.gamma.pdf(a, 4, scale=np.exp(e) / 4)),
    "beta": (
        {"bounds": (2, 42)},
        {"precision": 25},
        lambda e: 2 + 40 * expit(e),
        (10, 41),
        lambda a, e: beta(e).pdf((a - 2) / 40),
    ),
    "binomial": ({}, {}, expit, (0, 1), lambda a, e: expit((2 * a - 1) * e)),
    "binomial cloglog": (
        {"trials": 12, "link": "cloglog"},
        {},
        lambda e: 12 * INVERSE["cloglog"](e),
        (3, 12),
        lambda a, e: stats.binom.pmf(a, 12, INVERSE["cloglog"](e)),
    ),
    "betabinomial": (
        {"trials": 9},
        {"precision": 25},
        lambda e: 9 * expit(e),
        (0, 5),
        lambda a, e: stats.betabinom.pmf(a, 9, *beta(e).args),
    ),
    "poisson": ({}, {}, np.exp, (0, 200), lambda a, e: stats.poisson.pmf(a, np.exp(e))),
    "negbinomial": ({}, {"size": 3}, np.exp, (1, 7), lambda a, e: negbinomial(e).pmf(a)),
    "zipoisson": (
        {},
        {"zero": 0.2},
        lambda e: 0.8 * np.exp(e),
        (0, 1),
        lambda a, e: 0.2 * (a == 0) + 0.8 * stats.poisson.pmf(a, np.exp(e)),
    ),
    "zinegbinomial": (
        {},
        {"zero": 0.2, "size": 3},
        lambda e: 0.8 * np.exp(e),
        (0, 4),
        lambda a, e: 0.2 * (a == 0) + 0.8 * negbinomial(e).pmf(a),
    ),
    "ordinal": ({"levels": list("abcd")}, CUTS, ordinal, ("b", "d"), lambda a, e: ordinal(e)["abcd".index(a)]),
    "ordinal probit": (
        {"levels": list("abcd"), "link": "probit"},
        CUTS,
        lambda e: ordinal(e, "probit"),
        ("a", "c"),
        lambda a, e: ordinal(e, "probit")["abcd".index(a)],
    ),
}
Z = np.linspace(-8.5, 8.5, 851)
DENSITY = stats.norm.pdf(Z)


def declared(name, family, sd, terms=""):
    """Its predictor is 0.3 t, plus a random intercept if it has an SD."""
    options, values = FAMILIES[family][:2]
    outcome = jm.Longitudinal(f"{name} ~ t {terms} {'+ (1 | id)' if sd else ''}", family.split()[0], **options)
    parameters = own(name, t=0.3, **values) | ({(name, "sd(Intercept)"): sd} if sd else {})
    return outcome, parameters | ({} if "ordinal" in family else {(name, "Intercept"): 0})


def conditional_means(fit, values, outcome="y", on="v", **options):
    """Given the covariate at time 1, by default at time 2."""
    options = {"times": 2, "covariate_times": 1} | options
    table = fit.marginal_association(outcome, on, values[0], to=values[1], means=True, **options)
    first, second, difference = table.estimate.to_numpy().reshape(3, -1)
    assert difference == pytest.approx(second - first, abs=1e-12)
    return np.array([first, second])


def brute_force(likelihood, values, eta, mean):
    """`eta` runs over the normals that the covariate sees, and `mean` over those last."""
    weights = [likelihood(value, eta) * DENSITY for value in values]
    return np.array([np.atleast_1d(mean @ each / each.sum()) for each in weights])


def averaged(values):
    """Over the last axis, a standard normal."""
    return values @ DENSITY / DENSITY.sum()


PAIRS = [(family, "gaussian") for family in FAMILIES] + [("beta", family) for family in FAMILIES]


@pytest.mark.parametrize(("outcome", "covariate"), [*PAIRS, ("poisson", "binomial"), ("ordinal", "ordinal probit")])
def test_every_family_in_a_joint_mixed_model(outcome, covariate):
    (v, first), (y, second) = declared("v", covariate, 1.3), declared("y", outcome, 1.5)
    fit = stated([v, y], first | second | {("correlation", "v:Intercept, y:Intercept"): 0.6})
    mean = averaged(FAMILIES[outcome][2](0.6 + 1.5 * (0.6 * Z[:, None] + 0.8 * Z)))
    values, likelihood = FAMILIES[covariate][3:]
    expected = brute_force(likelihood, values, 0.3 + 1.3 * Z, mean)
    assert conditional_means(fit, values) == pytest.approx(expected, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(("covariate", "sd"), [("binomial", 12), ("gaussian", 1), ("zipoisson", 3), ("student", 1)])
def test_steep_curves(covariate, sd):
    (v, first), (y, second) = declared("v", covariate, sd), declared("y", "binomial", 0, "+ value(v)")
    fit = stated([v, y], first | second | {("y", "value(v)"): 15 / sd})
    values, likelihood = FAMILIES[covariate][3:]
    expected = brute_force(likelihood, values, 0.3 + sd * Z, expit(0.6 + 15 / sd * (0.6 + sd * Z)))
    assert conditional_means(fit, values) == pytest.approx(expected, abs=1e-5)


def test_a_score_at_a_bound_is_censored():
    (v, first), (y, second) = declared("v", "beta", 1.3), declared("y", "gaussian", 0, "+ deviation(v)")
    fit = stated([v, y], first | second | {("y", "deviation(v)"): 1})
    low, high = fit._design.predictors["v"].edges
    expected = brute_force(
        lambda a, e: beta(e).cdf(low) if a == 2 else beta(e).sf(high), (2, 42), 0.3 + 1.3 * Z, 0.6 + 1.3 * Z
    )
    assert conditional_means(fit, (2, 42)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("covariate", ["gaussian", "binomial", "gamma"])
def test_curved_associations_in_both_directions(covariate):
    term = "poly(value(v), 2)" if covariate == "gaussian" else "mean(v)"
    (v, first), (y, second) = declared("v", covariate, 0.8), declared("y", "beta", 0.7, f"+ {term}")
    weights = {f"{term}[1]": 0.9, f"{term}[2]": -0.4} if covariate == "gaussian" else {term: -0.7}
    fit = stated([v, y], first | second | own("y", **weights))
    mean_of, values, likelihood = FAMILIES[covariate][2:]

    def eta(t):
        u = 0.3 * t + 0.8 * Z[:, None]
        return 0.3 * t + 0.7 * Z + (0.9 * u - 0.4 * u * u if covariate == "gaussian" else -0.7 * mean_of(u))

    expected = brute_force(likelihood, values, 0.3 + 0.8 * Z, averaged(2 + 40 * expit(eta(2))))
    assert conditional_means(fit, values) == pytest.approx(expected, rel=1e-5)
    backward = brute_force(lambda a, e: averaged(beta(e).pdf((a - 2) / 40)), (10, 30), eta(1), mean_of(0.6 + 0.8 * Z))
    assert conditional_means(fit, (10, 30), "v", "y") == pytest.approx(backward, rel=1e-5)


@pytest.mark.parametrize("sd", [0, 0.5])
def test_a_chain_with_a_lag(sd):
    v, first = declared("v", "poisson", 1.0)
    w, second = declared("w", "gaussian", sd, "+ poly(value(v), 2)")
    y, third = declared("y", "binomial", 0, "+ value(w, lag=0.5)")
    links = own("w", **{"poly(value(v), 2)[1]": 1.0, "poly(value(v), 2)[2]": 0.3}) | {("y", "value(w, lag=0.5)"): -0.8}
    fit = stated([v, w, y], first | second | third | links)

    def middle(t):
        u = 0.3 * t + Z[:, None]
        return 0.3 * t + u + 0.3 * u * u + sd * Z

    chance = expit(0.6 - 0.8 * middle(1.5))
    expected = brute_force(FAMILIES["poisson"][4], (1, 4), 0.3 + Z, averaged(chance))
    assert conditional_means(fit, (1, 4)) == pytest.approx(expected, abs=1e-6)
    weights = [stats.norm.pdf(a, middle(1), 0.4) for a in (0, 2)]
    expected = [averaged(averaged(each * chance)) / averaged(averaged(each)) for each in weights]
    assert conditional_means(fit, (0, 2), on="w").ravel() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("n_levels", [3, 4, 5])
def test_categories_as_outcome_and_as_covariate(n_levels):
    levels, k = list("abcde")[:n_levels], n_levels - 1
    v, parameters = declared("v", "gaussian", 1.0)
    names = [("v", "Intercept")] + [("y", f"y[{level}]") for level in levels[1:]]
    covariance, intercepts = 0.6 + np.diag([0.4, 2.0, 1.0, 0.5, 1.5][:n_levels]), np.linspace(-1, 0.5, k)
    parameters |= effects(names, covariance) | dict(zip(names[1:], intercepts, strict=True))
    fit = stated([v, jm.Longitudinal("y ~ 1 + (1 | id)", "categorical", levels=levels)], parameters)
    b = stats.qmc.MultivariateNormalQMC(np.zeros(n_levels), covariance, seed=1).random(2**18).T
    chances = softmax(np.vstack([0 * b[0], intercepts[:, None] + b[1:]]), axis=0)
    weights = [stats.norm.pdf(a, 0.3 + b[0], 0.4) for a in (0, 1)]
    assert conditional_means(fit, (0, 1)) == pytest.approx(np.array([chances @ w / w.sum() for w in weights]), abs=3e-4)
    backward = (chances @ (0.6 + b[0]) / chances.sum(axis=1))[[2, 0], None]
    assert conditional_means(fit, ("c", "a"), "v", "y") == pytest.approx(backward, abs=1e-3)


ERRORS = {
    "gaussian": lambda e: stats.norm(e, 0.4),
    "lognormal": lambda e: stats.lognorm(0.4, scale=np.exp(e)),
    "gamma": lambda e: stats.gamma(4, scale=np.exp(e) / 4),
}


@pytest.mark.parametrize("covariate", ERRORS)
@pytest.mark.parametrize("outcome", ERRORS)
def test_errors_at_one_visit_are_joined_by_their_copula(outcome, covariate):
    (v, first), (y, second) = declared("v", covariate, 0.6), declared("y", outcome, 0.5)
    joined = own("correlation", **{"v:Intercept, y:Intercept": 0.6, "v:error, y:error": -0.7})
    fit, expected = stated([v, y], first | second | joined, errors="auto"), []
    nodes, weights = np.polynomial.hermite_e.hermegauss(16)
    weights, law = weights / weights.sum(), ERRORS[covariate](0.3 + 0.6 * Z)
    for value in (0.7, 2.5):
        score = -0.7 * stats.norm.isf(law.sf(value)).clip(-7, 7)[:, None] + np.sqrt(0.51) * nodes
        error, eta = (
            ERRORS[outcome](0).isf(ndtr(-score.clip(-8, 8))) @ weights,
            0.3 + 0.5 * (0.6 * Z[:, None] + 0.8 * nodes),
        )
        mean = eta @ weights + error if outcome == "gaussian" else np.exp(eta) @ weights * error
        expected.append(averaged(mean * law.pdf(value)) / averaged(law.pdf(value)))
    assert conditional_means(fit, (0.7, 2.5), times=1).ravel() == pytest.approx(expected, rel=1e-5)
    apart = stated([v, y], first | second | {("correlation", "v:Intercept, y:Intercept"): 0.6})
    assert conditional_means(fit, (0.7, 2.5)) == pytest.approx(conditional_means(apart, (0.7, 2.5)), rel=1e-6)


def test_simulated_visits_show_the_association():
    """Among simulated subjects, with no integral at all. The errors' correlation alone moves these by about 0.3."""
    (v, first), (y, second) = declared("v", "gamma", 0.4), declared("y", "gaussian", 0.5)
    joined = own("correlation", **{"v:Intercept, y:Intercept": 0.5, "v:error, y:error": 0.7})
    fit = stated([v, y], first | second | joined, errors="auto")
    visits = fit.simulate([0, 1], 150_000)[0].query("t == 1")
    for value, (mean,) in zip((0.6, 2.5), conditional_means(fit, (0.6, 2.5), times=1), strict=True):
        near = visits.y[np.abs(np.log(visits.v / value)) < 0.05]
        assert near.mean() == pytest.approx(mean, abs=4 * near.sem())


def test_the_cohort_s_average_holds_each_subject_s_covariates_fixed():
    subjects = pd.DataFrame({"id": range(40), "x": np.linspace(-2, 2, 40) ** 3, "arm": list("ab") * 20})
    (v, first), (y, second) = declared("v", "gaussian", 1, "+ x"), declared("y", "binomial", 0, "+ x + arm * value(v)")
    links = own("y", x=0.4, **{"arm[b]": -1, "value(v)": 1, "arm[b]:value(v)": 0.5})
    fit = stated([v, y], first | second | links | {("v", "x"): 0.2}, subjects)

    def expected(table):
        means = []
        for x, b in zip(table.x, table.arm == "b", strict=True):
            chance = expit(0.6 + 0.4 * x - b + (1 + 0.5 * b) * (0.6 + 0.2 * x + Z))
            means.append(brute_force(FAMILIES["gaussian"][4], (0, 1), 0.3 + 0.2 * x + Z, chance))
        return pytest.approx(np.mean(means, axis=0), abs=1e-6)

    assert conditional_means(fit, (0, 1)) == expected(subjects)
    assert conditional_means(fit, (0, 1), profile={"arm": "b"}) == expected(subjects.assign(arm="b"))
    assert conditional_means(fit, (0, 1), profile={"arm": "a", "x": 3}) == expected(subjects[:1].assign(x=3))
    others = pd.DataFrame({"x": [1, 1, -4], "arm": ["b", "b", "a"]})
    assert conditional_means(fit, (0, 1), subjects=others) == expected(others)
