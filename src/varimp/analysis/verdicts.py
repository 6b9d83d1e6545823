"""One word per column, from the tests that the methods gave."""

from collections.abc import Hashable

from varimp.results.analysis import Verdict
from varimp.results.importance import Importance
from varimp.stats.inference import LEVEL, adjust, p_above

# Any noise column costs a forest a little, so harm must exceed this share of the loss.
HARM_MARGIN = 0.01


def give_verdicts(refits: Importance, reliance: Importance) -> dict[Hashable, Verdict]:
    """The first verdict whose Holm-adjusted test passes."""
    harm = -refits.values - HARM_MARGIN * abs(refits.baseline or 0)
    tests: dict[Verdict, list[bool]] = {
        "needed": list(refits.adjusted() < LEVEL),
        "harmful": list(adjust(p_above(harm, refits.errors, refits.n_independent or 0), "holm") < LEVEL),
        "used": list(reliance.adjusted() < LEVEL),
        "no evidence": [True] * len(refits),
    }
    return {
        name: next(verdict for verdict, passed in tests.items() if passed[position])
        for position, name in enumerate(refits.features)
    }
