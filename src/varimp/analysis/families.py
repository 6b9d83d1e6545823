"""Related columns as nested families: who enters share's orders together, and what each family holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from varimp.analysis.verdicts import columns_of
from varimp.arrays import Flags, Ints
from varimp.dependence.groups import group_name
from varimp.dependence.relations import Dependence
from varimp.evaluation.refits.base import Refits
from varimp.methods import drop_column
from varimp.methods.share import Shares
from varimp.results.findings import GroupReport, Verdict
from varimp.stats.inference import LEVEL, adjust


def family_labels(dependence: Dependence, asked: Iterable[Sequence[int]]) -> list[Ints]:
    """Each column's family, and its twins within that. A user's group takes in the families it meets."""
    n_columns = len(dependence.coded)
    families, twins = np.arange(n_columns), np.arange(n_columns)
    for number, members in enumerate([*dependence.families, *asked], n_columns):
        families[np.isin(families, families[list(members)])] = number
    for number, members in enumerate(dependence.twins, n_columns):
        twins[list(members)] = number
    return [families, families * 2 * n_columns + twins]


def group_reports(
    sets: Sequence[Sequence[int]],
    titles: Mapping[tuple[int, ...], str],
    shares: Shares,
    refits: Refits,
    widening: float,
    discovered: Flags,
) -> tuple[GroupReport, ...]:
    """The largest share comes first, and each set is followed by those within it."""
    if not sets:
        return ()
    problem, names, alone = refits.problem, list(shares.problem.features), shares.importance().values
    keys = [object() for _ in sets]
    joint = shares.importance(dict(zip(keys, sets, strict=True)))
    groups = {
        key: [problem.table.shown(one) for one in columns_of(problem, members)]
        for key, members in zip(keys, sets, strict=True)
    }
    drops = drop_column.run(
        replace(problem, groups=groups, wanted=keys, segments=None), refits, widening=widening
    )
    needed = adjust(np.append(drops.p_values, np.ones(max(len(names) - len(sets), 0))), "holm") < LEVEL
    reports = []
    for place, depth in _nested(list(map(set, sets)), joint.order.tolist()):
        members = tuple(names[one] for one in sorted(sets[place], key=lambda one: -alone[one]))
        drop = drops.features.index(keys[place])
        is_used = joint.adjusted()[place] < LEVEL or discovered[list(sets[place])].any()
        verdict: Verdict = "needed" if needed[drop] else "used" if is_used else "no evidence"
        reports.append(
            GroupReport(
                name=titles.get(tuple(sets[place])) or group_name(members),
                members=members,
                value=float(drops.values[drop]),
                low=float(drops.low[drop]),
                high=float(drops.high[drop]),
                verdict=verdict,
                share=float(joint.values[place]),
                share_low=float(joint.low[place]),
                share_high=float(joint.high[place]),
                depth=depth,
            )
        )
    return tuple(reports)


def _nested(sets: Sequence[set[int]], order: Sequence[int], depth: int = 0) -> Iterator[tuple[int, int]]:
    """Places and depths, as in an outline. A set that lies within two others goes under the first."""
    left = list(order)
    for place in [one for one in order if not any(sets[one] < sets[other] for other in order)]:
        inside = [one for one in left if sets[one] < sets[place]]
        left = [one for one in left if one not in inside]
        yield place, depth
        yield from _nested(sets, inside, depth + 1)
