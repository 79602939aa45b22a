"""Maximum likelihood on the PBC cohort, against values from R and from direct quadrature.

Estimates must agree within 0.1 standard errors, standard errors within 5%, and log-likelihoods within 0.1,
or 0.5 where the reference is itself a Laplace approximation.
"""

from typing import NamedTuple

import pytest

import jointmodels as jm

BILI = jm.Longitudinal("log(bili) ~ year + (1 + year | id)")
DEATH = "Surv(years, status == 'dead') ~ drug + age"


class Reference(NamedTuple):
    outcomes: list
    log_likelihood: float
    tolerance: float
    estimates: dict  # an estimate, or an estimate and its standard error


REFERENCES = {
    # lme4, by maximum likelihood
    "gaussian": Reference(
        [BILI],
        -1525.93,
        0.1,
        {
            ("bili", "Intercept"): (0.4958, 0.0580),
            ("bili", "year"): 0.1774,
            ("bili", "sd(Intercept)"): 0.9973,
            ("bili", "sd(year)"): 0.1711,
            ("correlation", "bili:Intercept, bili:year"): 0.419,
            ("bili", "sigma"): 0.3490,
        },
    ),
    # lme4, with 25 nodes
    "binomial": Reference(
        [jm.Longitudinal("ascites ~ year + (1 | id)", family="binomial")],
        -493.28,
        0.1,
        {
            ("ascites", "Intercept"): (-4.493, 0.396),
            ("ascites", "year"): (0.2874, 0.0487),
            ("ascites", "sd(Intercept)"): 2.668,
        },
    ),
    # glmmTMB
    "poisson": Reference(
        [jm.Longitudinal("platelet ~ year + (1 + year | id)", family="poisson")],
        -13735.5,
        0.5,
        {
            ("platelet", "Intercept"): (5.4846, 0.0220),
            ("platelet", "year"): (-0.0807, 0.0099),
            ("platelet", "sd(Intercept)"): 0.3853,
            ("platelet", "sd(year)"): 0.1557,
        },
    ),
    # glmmTMB
    "gamma": Reference(
        [jm.Longitudinal("ast ~ year + (1 | id)", family="gamma")],
        -9939.5,
        0.5,
        {
            ("ast", "Intercept"): (4.7680, 0.0278),
            ("ast", "year"): (-0.00796, 0.00270),
            ("ast", "sd(Intercept)"): 0.4537,
            ("ast", "shape"): 10.57,
        },
    ),
    # survival
    "weibull": Reference(
        [jm.Event(DEATH, baseline="weibull")],
        -496.97,
        0.1,
        {("event", "drug[placebo]"): 0.1637, ("event", "age"): 0.04597, ("event", "shape"): 1.1016},
    ),
    # Direct quadrature. JM gives -1892.29, and 1.351 for the association.
    "joint": Reference(
        [BILI, jm.Event(f"{DEATH} + value(bili)", baseline="weibull")],
        -1892.27,
        0.1,
        {
            ("event", "value(bili)"): (1.3557, 0.1017),
            ("event", "age"): (0.06323, 0.00875),
            ("event", "drug[placebo]"): (0.037, 0.184),
            ("event", "shape"): 1.118,
            ("bili", "Intercept"): (0.4926, 0.0582),
            ("bili", "year"): (0.1847, 0.0132),
            ("bili", "sd(Intercept)"): 1.0018,
            ("bili", "sd(year)"): 0.1794,
            ("bili", "sigma"): 0.3473,
        },
    ),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_maximum_likelihood_agrees_with_the_reference(name):
    reference, (visits, subjects) = REFERENCES[name], jm.datasets.pbc()
    model = jm.Model(*reference.outcomes, id="id", time="year")
    fit = model.fit(None if name == "weibull" else visits, subjects, method="ml")
    summary = fit.summary()
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(reference.log_likelihood, abs=reference.tolerance)
    for row, expected in reference.estimates.items():
        estimate, error = expected if isinstance(expected, tuple) else (expected, None)
        found = summary.loc[row]
        assert found["estimate"] == pytest.approx(estimate, abs=0.1 * (error or found["sd"])), row
        if error is not None:
            assert found["sd"] == pytest.approx(error, rel=0.05), row
