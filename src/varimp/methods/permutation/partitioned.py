"""Permutation on a Dask frame.

Once the rows are counted, the exact route reads them for an outline, which gives the donors, and for sums.
Any other route deals the rows into random piles. Each pile is a fair sample of the whole table, so a
shuffle within it draws donors from the whole table too.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from varimp.errors import InputError
from varimp.methods.permutation.outline import Outline, merged, outline_of
from varimp.methods.permutation.pair_sums import PairSums, sum_pairs
from varimp.methods.permutation.routes import Plan
from varimp.methods.permutation.trials import NOT_OUT_OF_BAG, Oob, Setup, as_fitted, check_oob
from varimp.models.bagging import is_bagged, may_be_training_size
from varimp.models.fitted import Fitted
from varimp.models.folds import Design
from varimp.models.grouping import partition_groups
from varimp.results.importance import Form, Importance
from varimp.stats.inference import infer
from varimp.tables.groups import units_of
from varimp.tables.partitions import Part, Partitions, stacked
from varimp.tables.table import Table, as_table
from varimp.tables.target import as_target
from varimp.work import Workers

PILE_CELLS, FEWEST_PILE_ROWS = 2**22, 20_000


@dataclass(frozen=True)
class Request:
    model: Any
    metric: Any
    groups: Any
    features: Iterable[Hashable] | None
    n_repeats: int | None
    form: Form
    oob: Oob
    seed: int
    classes: tuple[Hashable, ...] | None = None  # of the whole table, for a model that stores no labels

    def set_up(self, table: Table, y: Any, sample_weight: Any = None) -> Setup:
        fitted = Fitted(self.model, table)
        if self.classes:
            fitted.classes, fitted.n_classes = self.classes, len(self.classes)
        return as_fitted(fitted, y, self.metric, sample_weight, self.oob, Workers(1))

    def plan(self, setup: Setup) -> Plan:
        return Plan(
            setup, units_of(setup.fitted.names, self.groups, self.features), self.form, Design(), Workers(1)
        )


def permute_partitions(request: Request, parts: Partitions) -> Importance:
    check_oob(request.oob)
    fitted = Fitted(request.model, parts.header)
    request = replace(request, groups=partition_groups(request.groups, request.model, parts))
    if request.oob is not False and is_bagged(fitted) and may_be_training_size(fitted, len(parts)):
        return parts.on_one_worker(_of_pile, request)[0]  # Its training rows fitted in one machine.
    if request.oob:
        raise InputError(NOT_OUT_OF_BAG)

    outline = parts.total(outline_of, request.model, merge=merged)
    request = replace(request, oob=False)
    setup = request.set_up(*_example(outline))
    plan, request = request.plan(setup), replace(request, classes=setup.target.classes)
    if plan.can_be_exact and not request.n_repeats:
        sums = parts.total(_sums_of, request, outline, merge=_added)
        return plan.from_sums(sums, outline.census(setup.fitted, plan.on_trees[0].trees))

    n_piles = len(parts) // max(PILE_CELLS // len(parts.header.names), FEWEST_PILE_ROWS)
    if n_piles < 2:
        results = [parts.on_one_worker(_of_pile, request)]
    else:
        results = parts.on_piles(n_piles, request.seed, _of_pile, request)
    dealt = [f"The rows were dealt at random into {n_piles:,} piles."] * (n_piles > 1)
    return _pooled(results, [*setup.notes, *dealt])


def _example(outline: Outline) -> tuple[Table, Any]:
    """The outline as a table with a target that holds every label."""
    rows = np.arange(max(len(outline.table), len(outline.labels)))
    return outline.table.take(rows % len(outline.table)), outline.labels.iloc[rows % len(outline.labels)]


def _sums_of(part: Part, request: Request, outline: Outline) -> PairSums:
    """With the outline above its rows, every part lays the trees out alike."""
    (example, labels), own = _example(outline), np.flatnonzero(part.weight)
    table = as_table(stacked([example.data, part.X]))
    setup = request.set_up(table, labels.iloc[np.arange(len(table)) % len(labels)])
    plan, classes = request.plan(setup), setup.target.classes
    if not plan.can_be_exact:
        raise InputError("The model's trees give its predictions on only some partitions. Set n_repeats.")
    target = replace(
        as_target(part.y, len(part.X), classify=bool(classes), classes=classes), weight=part.weight
    )
    predictor = replace(plan.on_trees[0], rows=len(example) + own)
    return sum_pairs(
        predictor, target.take(own), plan.columns, outline.census(setup.fitted, predictor.trees), plan.means
    )


def _added(sums: Sequence[PairSums], *_: Any) -> PairSums:
    return PairSums._make(np.sum(field, axis=0) for field in zip(*sums, strict=True))


def _of_pile(part: Part, request: Request) -> tuple[Importance, dict[Hashable, float]]:
    """The result, and the weight of each class."""
    setup = request.set_up(part.table, part.y, part.given_weight)
    target = setup.target
    weights = np.bincount(target.strata, target.weight, target.n_strata).tolist()
    return request.plan(setup).run(request.seed, request.n_repeats), dict(
        zip(target.classes or [None], weights, strict=True)
    )


def _pooled(piles: Sequence[tuple[Importance, dict[Hashable, float]]], notes: Sequence[str]) -> Importance:
    """The piles are independent, so their weighted mean's variance is the weighted sum of theirs."""
    results, weights = [one for one, _ in piles], [weight for _, weight in piles]
    share = np.array([sum(weight.values()) for weight in weights])
    share, n_rows = share / share.sum(), sum(one.n_rows or 0 for one in results)

    def mean(name: str) -> Any:
        return np.tensordot(share, [getattr(one, name) for one in results], 1)

    values = results[0].null + share @ np.array([one.values - one.null for one in results])
    variance = share**2 @ np.square([one.errors for one in results])
    labels = [label for label in weights[0] if any(label in one.by_class for one in results)]
    by_class = [
        (
            label,
            _pooled(
                [(one.by_class[label], {label: of[label]}) for one, of in piles if label in one.by_class], ()
            ),
        )
        for label in labels
        if results[0].classes
    ]
    others = zip(*(one.other_metrics for one in results), strict=True)
    return replace(
        results[0],
        values=values,
        **(infer(values, variance, n_rows, null=results[0].null)._asdict() if len(piles) > 1 else {}),
        samples=mean("samples"),
        baseline=float(mean("baseline")),
        n_rows=n_rows,
        n_independent=n_rows,
        directions=tuple(map(_agreed, zip(*(one.directions for one in results), strict=True))),
        classes=tuple(by_class),
        other_metrics=tuple(_pooled(list(zip(each, weights, strict=True)), notes) for each in others),
        notes=tuple(dict.fromkeys([*results[0].notes, *notes])),
    )


def _agreed(directions: Sequence[str | None]) -> str | None:
    found = set(directions) - {None}
    return "mixed" if len(found) > 1 else next(iter(found), None)
