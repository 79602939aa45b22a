"""The quick run. `benchmarks/properties.py` is the long one, and repeats any seed that fails here."""

from .cases import FEATURES, draw_case
from .relations import RELATIONS, draw_checks
from .verdicts import complaints, judge

_MOST_SEEDS = 400
_MOST_EFFECTS = 3  # With more, one fit can take minutes, so those are left to the long run.


def test_every_feature_and_relation_holds_in_some_random_model():
    """Seeds are taken in order, and one is run only if it has something that has not yet passed."""
    wanted = FEATURES | set(RELATIONS)
    verdicts = []
    for seed in range(_MOST_SEEDS):
        case = draw_case(seed)
        checks = draw_checks(case)
        assert case.cohort.features <= FEATURES
        if not wanted & (case.cohort.features | set(checks)):
            continue
        if sum(marker.random_effects.size for marker in case.markers) > _MOST_EFFECTS:
            continue
        found = judge(case, checks)
        verdicts += found
        if passed := {verdict.relation for verdict in found if verdict.result == "passed"} & set(checks):
            wanted -= passed | case.cohort.features
        if not wanted:
            break
    assert not complaints(verdicts), "\n".join(complaints(verdicts))
    assert not wanted
