"""Which model predicts which rows: the given model, its out-of-bag members, or one model per split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from varimp.arrays import Flags, Floats, Ints
from varimp.data.rows import RowStructure, Split, cross_fitted, lies_within
from varimp.errors import InputError
from varimp.evaluation.differences import Scoring
from varimp.evaluation.fitting import fit_fold, run_fits
from varimp.evaluation.problem import Problem
from varimp.evaluation.soundness import guessing_score, seen_rows, unlike_notes
from varimp.models.fitted import FittedModel
from varimp.models.trees import ModelTrees, checked_trees
from varimp.stats.metrics import Metric
from varimp.stats.scorers import read_metrics

NONE_LEFT_OUT = "No row was left out of any tree, so none can be scored. Use more rows or trees."
ONE_MODEL = "The intervals are about this one fitted model. Another fit, to other rows, would differ by more."
NOT_OUT_OF_BAG = (
    "oob needs a bagged model and the rows that it was trained on, in the same order, and these can't be "
    "shown to be. Bagging of models other than trees must be fitted with oob_score=True."
)


@dataclass(frozen=True, eq=False)
class Fold:
    """One model and the rows that it is scored on."""

    model: FittedModel
    rows: Ints
    trees: ModelTrees | None  # if they can stand in for its predict
    oob_mask: Flags | None = None  # (rows, members): which members may vote on each row. By default all do.
    number: int | None = None  # among the problem's splits
    trained_on: Ints = field(default_factory=lambda: np.zeros(0, np.intp))  # if it has a number

    def within(self, marked: Flags) -> Fold:
        kept = marked[self.rows]
        return replace(
            self, rows=self.rows[kept], oob_mask=None if self.oob_mask is None else self.oob_mask[kept]
        )

    def per_member(self) -> Iterator[Fold]:
        assert self.oob_mask is not None
        for member in np.flatnonzero(self.oob_mask.any(axis=0)).tolist():
            rows = self.rows[self.oob_mask[:, member]]
            if self.trees:
                yield Fold(self.model, rows, self.trees.only(member))
            else:
                alone = np.arange(self.oob_mask.shape[1]) == member
                yield Fold(self.model, rows, None, np.broadcast_to(alone, (len(rows), len(alone))))


class Folds(NamedTuple):
    each: Sequence[Fold]
    scoring: Scoring
    splits: Sequence[Split] = ()
    halves: Sequence[tuple[Fold, Fold]] = ()  # see `varimp.evaluation.halves`
    halves_share: float = 0.0

    def within(self, marked: Flags) -> Folds:
        """The same models, on only the marked rows."""
        each = [part for fold in self.each if len((part := fold.within(marked)).rows)]
        if not each:
            raise InputError("None of its rows is held out.")
        halves = [
            (one.within(marked), other.within(marked)) for one, other in self.halves if marked[one.rows].any()
        ]
        return self._replace(each=each, scoring=self.scoring._replace(guessing=np.nan), halves=halves)


def make_folds(problem: Problem) -> Folds:
    if problem.oob and (problem.cv is not None or problem.structure.time is not None):
        raise InputError("oob can't be combined with cv or time: out-of-bag rows ignore them.")
    if problem.fitted:
        folds = folds_of_fitted(problem, problem.fitted)
        if not folds.scoring.cross_fitted or _bags_respect(problem.structure, problem.fitted):
            return folds
    if problem.oob:
        raise InputError("oob can't be combined with cv_groups, unless the model's bags keep them whole.")
    problem = problem.with_splits()
    models = dict(run_fits(fit_fold, problem, range(len(problem.splits))))
    return folds_of_splits(problem, [models[number] for number in range(len(models))])


def _bags_respect(structure: RowStructure, model: FittedModel) -> bool:
    if structure.time is not None or structure.groups is None:
        return structure.independent
    drawn = model.bags.groups_ if model.bags else None
    return drawn is not None and lies_within(structure.groups, drawn)


def folds_of_splits(problem: Problem, learners: Sequence[Any]) -> Folds:
    """From a learner that is fitted to each of the problem's splits."""
    models = [FittedModel.of(learner, problem.table).facing(problem.target) for learner in learners]
    metrics, notes = read_metrics(problem.metric, problem.target, problem.table, models[0].offered)
    folds = [
        Fold(
            model,
            _weighed(split.test, problem),
            _trees(model, metrics, notes, problem),
            number=number,
            trained_on=split.train,
        )
        for number, (model, split) in enumerate(zip(models, problem.splits, strict=True))
    ]
    how = f"The model was fitted to each of {len(folds)} folds and scored on the rows held out."
    scoring = Scoring(
        metrics, [how, *notes], cross_fitted(problem.splits), "fold", guessing_score(problem, metrics[0])
    )

    def first_refit() -> list[Floats]:
        first, each = models[0], (problem.splits[0].test, seen_rows(problem))
        return [first.predict(first.inputs.take(rows), metrics[0].response) for rows in each]

    return Folds(
        folds, scoring._replace(warnings=unlike_notes(problem, metrics[0], first_refit)), problem.splits
    )


def folds_of_fitted(problem: Problem, model: FittedModel) -> Folds:
    metrics, notes = read_metrics(problem.metric, problem.target, model.inputs, model.offered)
    notes = [ONE_MODEL, *problem.notes, *notes]
    trees, oob_mask = _trees(model, metrics, notes, problem), None
    if trees and trees.table.kind == "sparse" and np.isnan(trees.ensemble.features[0].absent):
        notes.insert(
            0, "Absent entries count as missing, as in XGBoost. If it was fitted on dense zeros, pass those."
        )
    if problem.oob is not False and model.bags:
        oob_mask = model.bags.oob_mask(
            trees.table if trees else model.transformed(model.inputs), problem.target
        )
    if oob_mask is None:
        if problem.oob:
            raise InputError(NOT_OUT_OF_BAG)
        how = "Scored on the given rows. If the model was trained on them, noise will look important."
        fold = Fold(model, np.flatnonzero(problem.target.weight), trees)
        return Folds([fold], Scoring(metrics, [how, *notes], guessing=guessing_score(problem, metrics[0])))
    if not len(rows := _weighed(np.flatnonzero(oob_mask.any(axis=1)), problem)):
        raise InputError(NONE_LEFT_OUT)
    fold, how = (
        Fold(model, rows, trees, oob_mask[rows]),
        "These are the training rows, so they are scored out of bag",
    )
    if problem.oob == "per_tree":
        return Folds(
            list(fold.per_member()), Scoring(metrics, [f"{how}, tree by tree.", *notes], True, "tree")
        )
    return Folds(
        [fold], Scoring(metrics, [f"{how}.", *notes], True, None, guessing_score(problem, metrics[0], rows))
    )


def _weighed(rows: Ints, problem: Problem) -> Ints:
    return np.compress(problem.target.weight[rows] > 0, rows)


def _trees(
    model: FittedModel, metrics: Sequence[Metric], notes: list[str], problem: Problem
) -> ModelTrees | None:
    """If there are trees that can't be used, why not is added to `notes`."""
    responses = {metric.response for metric in metrics}
    trees: ModelTrees | str
    if "margin" in responses and model.adapter.has_trees:
        trees = "the metric reads its decision function"
    elif "label" in responses and model.imported and model.imported.own_labels:
        trees = "it has its own probability threshold"
    else:
        trees = checked_trees(model, problem.workers)
    if isinstance(trees, ModelTrees):
        return trees
    if trees and (note := f"The model's own predict is used, since {trees}.") not in notes:
        notes.append(note)
    return None
