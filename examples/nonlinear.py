"""Is the log hazard of death a straight line in log bilirubin?"""

import numpy as np

import jointmodels as jm

fits = {}
for term in ["value(bili)", "poly(value(bili), 2)", "s(value(bili))"]:
    marker = jm.Longitudinal("log(bili) ~ age + year + (1 + year | id)")
    death = jm.Event(f"Surv(years, status == 'dead') ~ age + {term}", baseline="weibull", name="death")
    fits[term] = jm.Model(marker, death, id="id", time="year").fit(*jm.datasets.pbc(), method="ml")
print(jm.compare(fits)[["aic", "aic_difference"]])

# Hazard ratios against a bilirubin of 1 mg/dl.
print(fits["s(value(bili))"].hazard_curve(values=np.log([0.5, 2, 5, 10, 20]), reference=0).to_string())
