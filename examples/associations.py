"""Ways in which bilirubin could act on the hazard of death in the PBC trial, compared by AIC."""

import jointmodels as jm

TERMS = ["value(bili)", "value(bili) + slope(bili)", "deviation(bili)", "ranef(bili)", "area(bili)"]
TERMS += ["area(bili, window=2)", "value(bili, lag=1)", "value(bili) * drug"]

fits = {}
for terms in TERMS:
    marker = jm.Longitudinal("log(bili) ~ age + year + (1 + year | id)")
    death = jm.Event(f"Surv(years, status == 'dead') ~ age + {terms}", baseline="weibull", name="death")
    fits[terms] = jm.Model(marker, death, id="id", time="year").fit(*jm.datasets.pbc(), method="ml")
    print(fits[terms].hazard_ratios()[["estimate", "lower", "upper", "per"]].to_string(), end="\n\n")
print(jm.compare(fits)[["aic", "aic_difference"]])
