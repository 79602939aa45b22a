"""How one patient's risk of death changes as their visits accumulate."""

import jointmodels as jm

visits, subjects = jm.datasets.pbc()
fit = jm.Model(
    jm.Longitudinal("log(bili) ~ age + year + (1 + year | id)"),
    jm.Event("Surv(years, status == 'dead') ~ age + value(bili)", name="death"),
    jm.Event("Surv(years, status == 'transplant') ~ age + value(bili)", name="transplant"),
    id="id",
    time="year",
).fit(visits, subjects)

patient = visits[visits.id == 2]
print(fit.predict(patient, subjects, landmark=3, times=[5, 8]))

updates = fit.predict(patient, subjects, landmark=[0, 1, 3, 5, 7], times=10).events
print(updates[updates.outcome == "death"].to_string(index=False))
