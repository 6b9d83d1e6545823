"""Permutation on a Dask frame.

Once the rows are counted, the exact route reads them for an outline, which gives the donors, and for sums.
Any other route deals the rows into random piles. Each pile is a fair sample of the whole table, so a
shuffle within it draws donors from the whole table too.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from varimp.data.positive import positive_place
from varimp.data.table import Table, as_table
from varimp.data.target import as_target
from varimp.data.tasks.base import Task
from varimp.data.tasks.counts import Counts
from varimp.data.tasks.regression import Regression
from varimp.errors import InputError
from varimp.evaluation.folds import NOT_OUT_OF_BAG, make_folds
from varimp.evaluation.partitioned import for_workers
from varimp.evaluation.problem import Options, Problem, make_problem
from varimp.evaluation.soundness import guessed
from varimp.methods.permutation.directions import toward
from varimp.methods.permutation.outline import Outline, merged, outline_of
from varimp.methods.permutation.pair_sums import PairSums, sum_pairs
from varimp.methods.permutation.routes import Routes, run
from varimp.models.fitted import FittedModel
from varimp.partitions import Part, Partitions, stacked
from varimp.results.importance import Importance
from varimp.stats.estimate import Estimate
from varimp.stats.inference import infer
from varimp.stats.metrics import MeanMetric

PILE_CELLS, FEWEST_PILE_ROWS = 2**22, 20_000


type ProblemMaker = Callable[..., Problem]  # from X, y and options
type Summed = tuple[PairSums, float]  # with their part in the mean loss of guessing the mean target
type Pile = tuple[Importance, dict[Hashable, float]]  # a result, and the weight of each class


def permute_partitions(
    model: Any, parts: Partitions, options: Options, n_repeats: int | None, positive: Hashable | None
) -> Importance:
    result = _permuted(model, parts, options, n_repeats)
    # A metric with no figures by class hasn't counted the classes, so the second stays the default.
    sizes = {label: one.n_rows or 0 for label, one in result.classes}
    if not sizes and positive is None:
        return result
    sizes = sizes or dict.fromkeys(FittedModel.of(model, parts.header).task.classes, 1)
    place = positive_place(list(sizes), np.array(list(sizes.values())), positive)
    return toward(result, list(sizes)[place])


def _permuted(model: Any, parts: Partitions, options: Options, n_repeats: int | None) -> Importance:
    options = for_workers(model, parts, options)
    make, bags = partial(make_problem, model), FittedModel.of(model, parts.header).bags
    if options.oob is not False and bags and bags.may_have_seen(len(parts)):
        return parts.on_one_worker(_of_pile, make, options, n_repeats)[0]  # It was trained on one machine.
    if options.oob:
        raise InputError(NOT_OUT_OF_BAG)

    options, outline = replace(options, oob=False), parts.total(outline_of, model, merge=merged)
    problem = make(*_example(outline), options)
    make, folds = partial(make, task=problem.target.task), make_folds(problem)  # A part may lack a class.
    routes = Routes(problem, folds)
    if routes.can_be_exact and not n_repeats:
        sums, mean_loss = parts.total(_sums_of, make, options, outline, merge=_added)
        guessing = _guessing(problem.target.task, routes.means[0], sums, mean_loss)
        routes = Routes(problem, folds._replace(scoring=folds.scoring._replace(guessing=guessing)))
        return routes.from_sums(sums, outline.census(folds.each[0].model, routes.on_trees[0].trees))

    n_piles = len(parts) // max(PILE_CELLS // len(parts.header.names), FEWEST_PILE_ROWS)
    if n_piles < 2:
        return _pooled([parts.on_one_worker(_of_pile, make, options, n_repeats)], folds.scoring.notes)
    piles = parts.on_piles(n_piles, options.seed, _of_pile, make, options, n_repeats)
    return _pooled(piles, [*folds.scoring.notes, f"The rows were dealt at random into {n_piles:,} piles."])


def _example(outline: Outline) -> tuple[Table, Any]:
    """The outline as a table with a target that holds every label."""
    rows = np.arange(max(len(outline.table), len(outline.labels)))
    return outline.table.take(rows % len(outline.table)), outline.labels.iloc[rows % len(outline.labels)]


def _sums_of(part: Part, make: ProblemMaker, options: Options, outline: Outline) -> Summed:
    """With the outline above its rows, every part lays the trees out alike."""
    (example, labels), own = _example(outline), np.flatnonzero(part.weight)
    table = as_table(stacked([example.data, part.X]))
    problem = make(table, labels.iloc[np.arange(len(table)) % len(labels)], options)
    routes = Routes(problem, folds := make_folds(problem))
    if not routes.can_be_exact:
        raise InputError("The model's trees give its predictions on only some partitions. Set n_repeats.")
    target = replace(as_target(part.y, len(part.X), problem.target.task), weight=part.weight)
    predictor = replace(routes.on_trees[0], rows=len(example) + own)
    census = outline.census(folds.each[0].model, predictor.trees)
    scored = target.take(own)
    by_mean = routes.means[0].losses(np.full(scored.one_hot.shape, outline.mean_target), scored.one_hot)
    sums = sum_pairs(predictor, scored, routes.columns, census, routes.means)
    return sums, float(scored.weight @ by_mean) / outline.total_weight


def _added(parts: Sequence[Summed], *_: Any) -> Summed:
    sums, losses = zip(*parts, strict=True)
    return PairSums._make(np.sum(field, axis=0) for field in zip(*sums, strict=True)), sum(losses)


def _guessing(task: Task, metric: MeanMetric, sums: PairSums, mean_loss: float) -> float:
    """The score of the best constant. NaN where sums can't give that, as for a quantile."""
    weights, _, spreads = sums.common[0].T
    if task.classes:
        each = as_target(np.array(task.classes), len(task.classes), task, weights)
        return float(guessed(metric, each, each, np.flatnonzero(weights)).value)
    if type(task) not in (Regression, Counts) or sums.moves.shape[1] > 1:
        return np.nan
    loss, spread = (Estimate(np.array(one), np.zeros(1)) for one in (mean_loss, spreads[0] / weights[0]))
    return float(metric.finish(loss, lambda: spread).value)


def _of_pile(part: Part, make: ProblemMaker, options: Options, n_repeats: int | None) -> Pile:
    problem = make(part.table, part.y, replace(options, sample_weight=part.given_weight))
    target = problem.target
    weights = np.bincount(target.strata, target.weight, target.n_strata).tolist()
    result = run(problem, make_folds(problem), n_repeats)
    return result, dict(zip(target.task.classes or [None], weights, strict=True))


def _pooled(piles: Sequence[Pile], notes: Sequence[str]) -> Importance:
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
    # One pile's buckets say nothing of the whole table's errors.
    together = infer(values, variance, n_rows, null=results[0].null)._asdict()
    together |= {"buckets": np.empty(0), "rows_digest": ""}
    return replace(
        results[0],
        values=values,
        **(together if len(piles) > 1 else {}),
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
