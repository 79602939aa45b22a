"""Small fits to save, and the results that are recorded with them."""

from functools import cache

import jointmodels as jm
from jointmodels import Event
from support.pbc_models import tables

METHODS = {"ml": {}, "laplace": {}, "mcmc": {"chains": 2, "draws": 20}}


@cache
def cohort(n=60):
    visits, subjects, episodes, states = (table[table.id <= n] for table in tables())
    visits = visits.assign(
        liver=visits.hepato.map({0: "normal", 1: "<large>"}),
        grade=visits.stage.map({1: "early", 2: "early", 3: "später", 4: "=late"}),
        recall=(visits.year > 0).astype(int),
    )
    return visits, subjects.assign(old=subjects.age > 50, w=1 + subjects.id % 3, psu=subjects.id % 8), episodes, states


def data_for(outcomes, n=60):
    (visits, subjects, episodes, states), events = cohort(n), [each for each in outcomes if isinstance(each, Event)]
    data = {"visits": visits, "subjects": episodes if any(each.kind == "recurrent" for each in events) else subjects}
    return data | ({"states": states} if any(each.states for each in events) else {})


def fitted(outcomes, method="ml", n=60, design=None, **arguments):
    options = METHODS[method] | ({"design": design} if design else {})
    model = jm.Model(*outcomes, id="id", time="year", **arguments)
    return model.fit(**data_for(outcomes, n), method=method, threads=1, **options)


def predicted(fit, data):
    prediction = fit.predict(**data, landmark=1, times=[2, 5])
    return {name: table for name in ("events", "states", "longitudinal") if len(table := getattr(prediction, name))}


def new_tables(folder):
    return {role: path for role in ("visits", "subjects", "states") if (path := folder / f"{role}.csv").exists()}


def recorded(fit, data):
    found = {
        "summary": fit.summary().reset_index(),
        "hazard_ratios": fit.hazard_ratios().reset_index(),
        "baselines": fit.baseline_hazard([1, 5]),
    }
    if data:
        found["random_effects"] = fit.random_effects(**data)
        found |= predicted(fit, data)
    return found
