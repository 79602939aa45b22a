"""How many points of a 0-42 score go with one more unit of a protein, now and years later? The data are simulated."""

import numpy as np
import pandas as pd

import jointmodels as jm

protein = jm.Longitudinal("protein ~ age + (1 + age | id)")
formulas = {"mixed": "score ~ age + (1 + age | id)", "scaled": "score ~ age + value(protein) + (1 + age | id)"}
models = {
    name: jm.Model(protein, jm.Longitudinal(formula, family="beta", bounds=(0, 42)), id="id", time="age")
    for name, formula in formulas.items()
}

truth = {
    ("protein", "Intercept"): 12.108,
    ("protein", "age"): -0.166,
    ("protein", "sigma"): 0.22,
    ("protein", "sd(Intercept)"): 0.49,
    ("protein", "sd(age)"): 0.063,
    ("correlation", "protein:Intercept, protein:age"): -0.61,
    ("score", "Intercept"): -26.45,
    ("score", "age"): 0.149,
    ("score", "value(protein)"): 2.57,
    ("score", "precision"): 32.77,
    ("score", "sd(Intercept)"): 2.45,
    ("score", "sd(age)"): 0.204,
    ("correlation", "score:Intercept, score:age"): -0.76,
}
# 65 boys with 12 visits each, at which either measurement may be missing.
rng = np.random.default_rng(1)
plan = pd.DataFrame({"id": np.repeat(range(1, 66), 12), "age": rng.uniform(3, 26, 65 * 12)})
visits, _ = models["scaled"].simulate(truth, plan, 65, seed=1)
visits["protein"] = visits.protein.mask(rng.random(len(visits)) < 0.28)
visits["score"] = visits.score.round(2).mask(rng.random(len(visits)) < 0.45)

fits = {name: model.fit(visits) for name, model in models.items()}
for name, fit in fits.items():
    print(f"\nJoint {name} model\n{fit.summary(modes=True).round(3).to_string()}")
    print(fit.criteria().round(1).to_string())
print(f"\n{jm.compare(fits).round(1).to_string()}")

fits["truth"] = models["scaled"].at(truth, plan, 65)
ages = [10, 12, 14, 16, 18, 20]


def associations(**options):
    tables = {
        name: fit.marginal_association("score", on="protein", times=ages, **options) for name, fit in fits.items()
    }
    return pd.concat(tables, names=["model"]).droplevel(1).reset_index().round(2)


print("\nAt the same age, from a protein of 9 to 10")
print(associations(at=9).to_string(index=False))
print("\nAveraged over ages 10 to 20, from three starting values")
print(associations(at=[8, 9, 10], average=True).to_string(index=False))
print("\nBy the protein's age (rows) and the score's (columns)")
lagged = associations(at=9, covariate_times=ages).query("time >= covariate_time")
print(lagged.pivot(index=["model", "covariate_time"], columns="time", values="estimate").to_string(na_rep=""))
