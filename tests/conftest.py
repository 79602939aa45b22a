"""Under pytest-xdist, the kernels are compiled once before the workers start, and not by each of them."""

import warnings

import jointmodels as jm


def pytest_sessionstart(session):
    if not session.config.getoption("numprocesses", None):  # as in a worker
        return
    visits, subjects = jm.datasets.pbc()
    model = jm.Model(
        jm.Longitudinal("log(bili) ~ year + (1 | id)"),
        jm.Longitudinal("spiders ~ year + (1 | id)", family="binomial"),
        jm.Event("Surv(years, status == 'dead') ~ value(bili)", baseline="exponential"),
        id="id",
        time="year",
    )
    with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
        fit = model.fit(visits[visits.id < 50], subjects[subjects.id < 50], "mcmc", chains=2, draws=100)
        fit.criteria()
        fit.marginal_association("bili", on="spiders", times=1)
        repr(fit.predict(visits[visits.id == 2], subjects, landmark=3, times=5))
