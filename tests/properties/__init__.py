"""Random models, and relations that their fits and predictions must obey.

One seed gives one case. `python benchmarks/properties.py --seed 7` prints it and checks it.

| To add | Edit |
|---|---|
| A family | `RESPONSES` in markers.py |
| A function of a covariate or of time, or an association | The tables in terms.py |
| An event structure | `STRUCTURES` in events.py |
| An option of `Event` or `Model` | `_draw_hazard` or `draw_case` in cases.py, and its name in `FEATURES` |
| A relation | `RELATIONS` in relations.py |

Cohorts are simulated here and not by the library. The relations hold for any data, so the truth need only be
near enough to the model for the fit to converge.
"""
