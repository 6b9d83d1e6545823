"""Permutation importance: what a fitted model relies on."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from varimp.errors import InputError
from varimp.forest.estimators import Forest
from varimp.methods.contrast import BATCH_CELLS, Contrast
from varimp.methods.permutation.all_pairs import AllPairs
from varimp.results.importance import Form, Importance
from varimp.stats.estimate import sample_of
from varimp.stats.inference import PERMUTATION_OVERLAP
from varimp.stats.metrics import MeanMetric
from varimp.stats.scorers import read_metrics
from varimp.tables.groups import units_of
from varimp.tables.table import as_table
from varimp.tables.target import as_target
from varimp.trees.walk import walk_over
from varimp.work import Workers, blocks


def permutation(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: Any = None,
    features: Iterable[Hashable] | None = None,
    oob: bool | None = None,
    sample_weight: Any = None,
    form: Form = "difference",
    n_jobs: int | None = None,
    progress: bool = True,
) -> Importance:
    """How much worse the model does when a column's values are dealt to the rows at random."""
    if not isinstance(model, Forest) or not hasattr(model, "ensemble_"):
        raise InputError("permutation needs a fitted ForestClassifier or ForestRegressor.")
    table, ensemble, workers = as_table(X), model.ensemble_, Workers(n_jobs, progress)
    classes = model.classes_.tolist() if is_classifier(model) else None
    target = as_target(y, len(table), classify=bool(classes), classes=classes, sample_weight=sample_weight)
    metrics = [one for one in read_metrics(metric, target) if isinstance(one, MeanMetric)]
    units = units_of(table.names, None, features)
    voters = None if oob is False else model.out_of_bag(table, target)
    if oob and voters is None:
        raise InputError("oob needs the rows that the model was trained on, in the same order.")
    walk = walk_over(ensemble, table)
    contrast = Contrast(
        "permutation", tuple(units), metrics, form, target, 0 if voters is None else PERMUTATION_OVERLAP
    )
    voters = walk.voters(len(table), voters)
    rows = np.flatnonzero(voters.any(axis=1))
    _, positions, columns = np.intersect1d(
        [unit[0] for unit in units.values()], walk.used, return_indices=True
    )
    batches = (
        (
            positions[part],
            [AllPairs(walk, sample_of(target, rows), voters[rows], columns[part], metrics, workers)],
        )
        for part in blocks(max(len(columns), 1), BATCH_CELLS // len(table))
    )
    return contrast.importance(batches, [])
