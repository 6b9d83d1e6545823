"""Settle which model predicts which rows: the given model, its out-of-bag members, or one model per fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from varimp.arrays import Flags, Ints
from varimp.errors import InputError
from varimp.methods.permutation.predictors import LinearPredictor, ModelPredictor, Predictor, TreePredictor
from varimp.models.bagging import is_bagged, left_out
from varimp.models.fitted import Fitted, metrics_for
from varimp.models.folds import Design, Split, cross_fitted
from varimp.models.linear import linear_form
from varimp.models.refitting import Recipe, fit_folds, target_for
from varimp.models.trees import Trees, transformed, trees_over
from varimp.models.wrappers import is_fitted
from varimp.stats.metrics import Metric
from varimp.stats.scorers import asks_for_classes
from varimp.tables.table import Table
from varimp.tables.target import Target
from varimp.work import Workers

type Oob = bool | Literal["per_tree"] | None
NONE_LEFT_OUT = "No row was left out of any tree, so none can be scored. Use more rows or trees."
NOT_OUT_OF_BAG = (
    "oob needs a bagged model and the rows that it was trained on, in the same order, and these can't be "
    "shown to be. Bagging of models other than trees must be fitted with oob_score=True."
)


@dataclass(frozen=True, eq=False)
class Trial:
    """One model and the rows that it is scored on."""

    fitted: Fitted
    trees: Trees | None
    rows: Ints
    voters: Flags | None = None  # (rows, members), out of bag
    fold: int | None = None

    def predictor(self, workers: Workers) -> Predictor:
        if self.trees is None and (linear := linear_form(self.fitted)):
            return LinearPredictor(linear, self.rows)
        if self.trees is None:
            return ModelPredictor(self.fitted, self.rows, self.voters, workers, self.fold)
        return TreePredictor(self.trees, self.rows, self.voters, workers)

    def per_member(self) -> Iterator[Trial]:
        assert self.voters is not None
        for member in np.flatnonzero(self.voters.any(axis=0)).tolist():
            rows = self.rows[self.voters[:, member]]
            if self.trees:
                yield Trial(self.fitted, replace(self.trees, walk=self.trees.walk.only(member)), rows)
            else:
                alone = np.arange(self.voters.shape[1]) == member
                yield Trial(self.fitted, None, rows, np.broadcast_to(alone, (len(rows), len(alone))))


@dataclass(frozen=True, eq=False)
class Setup:
    trials: Sequence[Trial]
    target: Target
    metrics: Sequence[Metric]
    shared_training: bool  # whether the scored rows also trained the models that score the others
    sampled_by: Literal["fold", "tree"] | None
    notes: Sequence[str]

    @property
    def fitted(self) -> Fitted:
        return self.trials[0].fitted


def set_up(
    model: Any,
    table: Table,
    y: Any,
    metric: Any,
    sample_weight: Any,
    cv: Any,
    design: Design,
    oob: Oob,
    seed: int,
    workers: Workers,
) -> Setup:
    check_oob(oob)
    if oob and (cv is not None or not design.independent):
        raise InputError("oob can't be combined with cv, time or cv_groups: out-of-bag rows ignore them.")
    if cv is None and (design.independent or is_fitted(model)):
        setup = as_fitted(Fitted(model, table), y, metric, sample_weight, oob, workers)
        if design.independent or not setup.shared_training:
            return setup
    target = target_for(model, y, len(table), sample_weight)
    splits = design.splits(cv, table, target, seed)
    return on_folds(
        fit_folds(Recipe(model, table, target, splits, seed), workers), splits, table, target, metric, workers
    )


def check_oob(oob: Oob) -> None:
    if oob not in (None, True, False, "per_tree"):
        raise InputError(f"oob must be None, True, False or 'per_tree', not {oob!r}.")


def on_folds(
    models: Sequence[Any],
    splits: Sequence[Split],
    table: Table,
    target: Target,
    metric: Any,
    workers: Workers,
) -> Setup:
    folds, notes = [Fitted(one, table) for one in models], list[str]()
    if any(one.classes != target.classes for one in folds):
        raise InputError("The fitted model's classes aren't those of y, in sorted order.")
    metrics = metrics_for(folds[0].offers, metric, target, table, notes)
    trials = [
        Trial(one, _trees(one, metrics, notes, workers), _weighed(splits[fold].test, target), fold=fold)
        for fold, one in enumerate(folds)
    ]
    notes.insert(0, f"The model was fitted to each of {len(splits)} folds and scored on the rows held out.")
    return Setup(trials, target, metrics, cross_fitted(splits), "fold", notes)


def as_fitted(fitted: Fitted, y: Any, metric: Any, sample_weight: Any, oob: Oob, workers: Workers) -> Setup:
    target, notes = fitted.read_target(y, sample_weight, asks_for_classes(metric))
    metrics = metrics_for(fitted.offers, metric, target, fitted.inputs, notes)
    trees, voters = _trees(fitted, metrics, notes, workers), None
    if oob is not False and is_bagged(fitted):
        voters = left_out(fitted, trees.table if trees else transformed(fitted, fitted.inputs), target)
    if voters is None:
        if oob:
            raise InputError(NOT_OUT_OF_BAG)
        notes.insert(
            0, "Scored on the given rows. If the model was trained on them, noise will look important."
        )
        return Setup(
            [Trial(fitted, trees, _weighed(np.arange(len(target)), target))],
            target,
            metrics,
            False,
            None,
            notes,
        )
    rows = _weighed(np.flatnonzero(voters.any(axis=1)), target)
    if not len(rows):
        raise InputError(NONE_LEFT_OUT)
    pooled, per_tree = Trial(fitted, trees, rows, voters[rows]), oob == "per_tree"
    notes.insert(
        0, f"These are the training rows, so they are scored out of bag{', tree by tree' * per_tree}."
    )
    return Setup(
        list(pooled.per_member()) if per_tree else [pooled],
        target,
        metrics,
        True,
        "tree" if per_tree else None,
        notes,
    )


def _weighed(rows: Ints, target: Target) -> Ints:
    return rows[target.weight[rows] > 0]


def _trees(fitted: Fitted, metrics: Sequence[Metric], notes: list[str], workers: Workers) -> Trees | None:
    responses = {metric.response for metric in metrics}
    trees: Trees | str
    if "margin" in responses and fitted.adapter.has_trees:
        trees = "the metric reads its decision function"
    elif "label" in responses and fitted.imported and fitted.imported.own_labels:
        trees = "it has its own probability threshold"
    else:
        trees = trees_over(fitted, fitted.inputs, workers)
    if isinstance(trees, Trees):
        return trees
    if trees and (note := f"The model's own predict is used, since {trees}.") not in notes:
        notes.append(note)
    return None
