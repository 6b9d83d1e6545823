"""One word per column, from the tests that the methods gave."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from varimp.arrays import Flags, Floats
from varimp.dependence.relations import Dependence
from varimp.evaluation.problem import Problem
from varimp.evaluation.refits.base import Refits
from varimp.results.findings import Verdict
from varimp.results.importance import Importance
from varimp.stats.inference import LEVEL, REFIT_OVERLAP, adjust, infer, p_above

# Any noise column costs a forest a little, so harm must exceed this share of the loss.
HARM_MARGIN = 0.01

# Every further test is another chance for noise. So without a share, a column must pass one at this level.
STRICT_LEVEL = 0.002

# A replaceable column's own drop is at most these shares of its joint drop and of the model's loss.
SMALL_PART, BEARABLE = 0.1, 0.5


@dataclass(frozen=True, eq=False)
class Relatives:
    """The sets of columns to drop together, and for each column the one that it is judged against."""

    sets: list[list[int]]
    set_of: list[int | None]
    clusters: list[int]  # the sets that are worth reporting
    is_copy: list[bool]


def find_relatives(
    dependence: Dependence, asked: Sequence[Sequence[int]] = (), clocks: Collection[int] = ()
) -> Relatives:
    """Each column is dropped with its stand-ins. `asked` and the clusters are dropped whole.

    `clocks` tell the time. They predict any column that drifts, which is no sign that it matters.
    """
    places: dict[tuple[int, ...], int] = {
        tuple(members): place for place, members in enumerate(dependence.clusters)
    }
    others = [{*found.columns} - {*(() if found.is_copy else clocks)} for found in dependence.stand_ins]
    set_of = [
        places.setdefault(tuple(sorted({column, *members})), len(places)) if members else None
        for column, members in enumerate(others)
    ]
    found = (*dependence.clusters, *dependence.families, *dependence.twins)
    reported = [places.setdefault(tuple(members), len(places)) for members in (*asked, *found)]
    copies = [one.is_copy for one in dependence.stand_ins]
    return Relatives(list(map(list, places)), set_of, list(dict.fromkeys(reported)), copies)


def joint_excess(refits: Refits, sets: Sequence[Sequence[int]], widening: float) -> tuple[Floats, Floats]:
    """Each set of features' joint drop, and the p-value of its exceeding the sum of their single drops."""
    found, singles = np.zeros((2, len(sets))), list(refits.problem.features.items())
    overlap = REFIT_OVERLAP * refits.scoring.cross_fitted
    for place, members in enumerate(sets):
        features = {object(): columns_of(refits.problem, members), **dict(singles[one] for one in members)}
        drops = refits.differences(features)[0, None]
        excess = drops.combined(np.append(1, -np.ones(len(members)))[None]).estimate
        inference = infer(excess.value, widening * excess.variance, drops.n_independent, overlap=overlap)
        found[:, place] = drops.estimate.value[0], inference.p_values[0]
    return found[0], found[1]


def columns_of(problem: Problem, members: Iterable[int]) -> list[int]:
    """The columns of the features at these places."""
    features = list(problem.features.values())
    return [column for member in members for column in features[member]]


def give_verdicts(
    shares: Importance,
    refits: Importance,
    loss: float,
    reliance: Importance | None,
    relatives: Relatives,
    joint: Floats,
    excess_p: Floats,
    discovered: Flags,
) -> list[Verdict]:
    """For each column, the first verdict whose Holm-adjusted test passes, or `used` if discovered."""
    place = np.array([-1 if one is None else one for one in relatives.set_of])
    joint = np.append(joint, 0)[place]
    excess_p = np.append(excess_p, 1)[place]
    is_copy = np.array(relatives.is_copy)
    harm = -refits.values - HARM_MARGIN * loss
    has_share = shares.adjusted() < LEVEL
    level = np.where(has_share, LEVEL, STRICT_LEVEL)
    is_relied_on = reliance is not None and reliance.adjusted() < level
    tests: dict[Verdict, Sequence[bool]] = {
        "replaceable": list(
            (adjust(excess_p, "holm") < level)
            & (joint > 0)
            & (is_copy | (refits.values <= np.minimum(SMALL_PART * joint, BEARABLE * loss)))
        ),
        "needed": list((refits.adjusted() < level) & (~is_copy | (refits.values > joint / 2))),
        "harmful": list(
            ~has_share & (adjust(p_above(harm, refits.errors, refits.n_independent or 0), "holm") < level)
        ),
        "used": list(has_share | discovered | (is_relied_on & np.isfinite(refits.errors))),
        "no evidence": [True] * len(refits),
    }
    return [
        next(verdict for verdict, passed in tests.items() if passed[column]) for column in range(len(refits))
    ]
