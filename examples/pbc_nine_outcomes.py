"""Seven markers and two competing events in the PBC trial."""

import jointmodels as jm
from jointmodels import Event, Longitudinal

model = jm.Model(
    Longitudinal("bili ~ ns(year, knots=[1]) + (1 + ns(year, knots=[1]) | id)", family="lognormal"),
    Longitudinal("platelet ~ year * drug * sex + (1 + year | id)", family="poisson"),
    Longitudinal("ast ~ year + (1 | id)", family="lognormal"),
    Longitudinal("protime ~ year + (1 | id)", family="lognormal"),
    Longitudinal("albumin ~ year + (1 | id)"),
    Longitudinal("ascites ~ year + (1 | id)", family="binomial"),
    Longitudinal("spiders ~ year + (1 | id)", family="binomial"),
    Event("Surv(years, status == 'dead') ~ value(bili) + value(platelet) + ranef(ascites)", name="death"),
    Event(
        "Surv(years, status == 'transplant') ~ value(platelet) + value(ast) + ranef(albumin) + value(spiders)",
        name="transplant",
    ),
    id="id",
    time="year",
    errors="independent",
)
fit = model.fit(*jm.datasets.pbc())
print(fit)
print(fit.hazard_ratios().to_string())
