"""Drop-column importance: what a refit loses without each column."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from varimp.arrays import Floats, Ints
from varimp.errors import InputError, whole_number
from varimp.forest.estimators import Forest
from varimp.forest.growth import prepare
from varimp.forest.refits import Refits
from varimp.methods.contrast import BATCH_CELLS, Contrast, Scores, rows_of
from varimp.results.importance import Form, Importance
from varimp.stats.estimate import Sample, sample_of
from varimp.stats.inference import REFIT_OVERLAP
from varimp.stats.metrics import Metric
from varimp.stats.scorers import read_metrics
from varimp.tables.groups import Groups, units_of
from varimp.tables.table import as_table
from varimp.tables.target import as_target
from varimp.work import Seed, Workers, blocks, seed_from


def drop_column(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: Any = None,
    groups: Groups | None = None,
    features: Iterable[Hashable] | None = None,
    sample_weight: Any = None,
    form: Form = "difference",
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Importance:
    """How much worse the model does when it is fitted again without each column.

    The model is a recipe: it need not be fitted, and it is left as it is. All refits of the embedded
    forest grow at once and are scored out of bag. Each equals a fresh fit, with the same seed, on the
    table with that column made constant.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from varimp import ForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> sorted(drop_column(ForestRegressor(300), X, y).to_frame().index[:2])
    ['bmi', 's5']
    """
    if not isinstance(model, Forest):
        raise InputError(
            f"drop_column takes ForestClassifier or ForestRegressor, not {type(model).__name__}."
        )
    table = as_table(X)
    target = as_target(y, len(table), classify=is_classifier(model), sample_weight=sample_weight)
    units = units_of(table.names, groups, features)
    contrast = Contrast(
        "drop_column", tuple(units), read_metrics(metric, target, table), form, target, REFIT_OVERLAP
    )
    workers = Workers(model.n_jobs if n_jobs is None else n_jobs, progress)
    seed = seed_from(random_state if model.random_state is None else model.random_state)
    refits = Refits(prepare(table, target, workers), model.rules(table), seed, list(units.values()), workers)
    refits.grow_to(whole_number("n_estimators", model.n_estimators, 1))
    return out_of_bag_importance(refits, contrast)


@dataclass(frozen=True, eq=False)
class Predictions:
    """Held-out predictions of the full model (rows, outputs) and of a batch of refits."""

    sample: Sample
    full: Floats
    refits: Floats

    def scores(self, metric: Metric, label: int | None) -> Scores:
        rows = rows_of(self.sample, label)
        sample = self.sample.take(rows)
        return Scores(
            metric.measure(self.full[rows], sample), metric.measure(self.refits.take(rows, axis=1), sample)
        )


def out_of_bag_importance(refits: Refits, contrast: Contrast) -> Importance:
    """Score the refits as they stand, and each half of their trees apart."""

    def batches(half: int | None) -> Iterator[tuple[Ints, list[Predictions]]]:
        full = refits.predictions(half=half)
        rows = np.flatnonzero(~np.isnan(full[:, 0]) & (contrast.target.weight > 0))
        if not len(rows):
            raise InputError(
                "No row was left out of any tree, so none can be scored. Use more rows or trees."
            )
        sample = sample_of(contrast.target, rows)
        for worlds in blocks(len(contrast.names), BATCH_CELLS // full.size):
            predictions = Predictions(sample, full[rows], refits.predictions(worlds, half).take(rows, axis=1))
            yield np.arange(worlds.start, worlds.stop), [predictions]

    def values_of(half: int) -> Floats:
        metric = contrast.metrics[0]
        scores = (fold.scores(metric, None) for _, (fold,) in batches(half))
        return np.concatenate([contrast.change(metric, s.baseline.value, s.without.value) for s in scores])

    result = contrast.importance(
        batches(None), [f"Each refit has {refits.n_trees:,} trees and is scored out of bag."]
    )
    if len(refits.halves) < 2:
        return result
    return replace(result, halves=np.column_stack([values_of(0), values_of(1)]))
