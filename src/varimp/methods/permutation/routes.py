"""Choose how to permute, and run every trial that way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from varimp.arrays import Ints
from varimp.errors import InputError
from varimp.methods.contrast import BATCH_CELLS, Contrast, Fold
from varimp.methods.permutation.all_pairs import AllPairs
from varimp.methods.permutation.directions import order_key, with_directions
from varimp.methods.permutation.donors import AnyRow, Donors
from varimp.methods.permutation.predictors import Predictor, TreePredictor
from varimp.methods.permutation.shuffles import Shuffles
from varimp.methods.permutation.trials import Setup
from varimp.models.fitted import Fitted
from varimp.models.folds import Design
from varimp.models.trees import CHECKED_ROWS
from varimp.results.importance import Form, Importance
from varimp.stats.estimate import sample_of
from varimp.stats.inference import PERMUTATION_OVERLAP
from varimp.stats.metrics import MeanMetric
from varimp.tables.groups import Units
from varimp.work import Workers, blocks

DEFAULT_REPEATS = 5
MANY_ROWS = 1000


def permute(
    setup: Setup,
    units: Units,
    donors: Donors | int,
    form: Form,
    design: Design,
    workers: Workers,
    method: str = "permutation",
) -> Importance:
    """A number for `donors` means exact where possible, and otherwise is the seed of a few shuffles."""
    target, table = setup.target, setup.fitted.inputs
    overlap = PERMUTATION_OVERLAP * setup.shared_training
    contrast = Contrast(method, tuple(units), setup.metrics, form, target, overlap, design.clusters)
    place = {position: index for index, position in enumerate(setup.fitted.positions)}
    inputs = [[place[position] for position in unit if position in place] for unit in units.values()]
    predictors = [trial.predictor(workers) for trial in setup.trials]
    _check_predictions(setup.trials[0].head(CHECKED_ROWS).predictor(workers), setup)

    means = [metric for metric in setup.metrics if isinstance(metric, MeanMetric)]
    only_trees = all(isinstance(predictor, TreePredictor) for predictor in predictors)
    distinct = predictors[:1] if setup.sampled_by == "tree" else predictors  # Those share one layout.
    widths = [max(len(one.columns_of(unit)) for one in distinct) for unit in inputs]
    exact = only_trees and isinstance(donors, int) and len(means) == len(setup.metrics) and max(widths) <= 1
    if only_trees and not exact and len(target) >= MANY_ROWS and _predicts_faster_itself(setup.fitted):
        predictors, only_trees = (
            [replace(trial, trees=None).predictor(workers) for trial in setup.trials],
            False,
        )
    shuffled = AnyRow(len(target), DEFAULT_REPEATS, donors) if isinstance(donors, int) else donors
    n_repeats = 0 if exact else shuffled.n_repeats
    moves = np.zeros((len(units), target.ideal.shape[1], 2))

    def folds(positions: Ints) -> Iterator[Fold]:
        batch = [inputs[position] for position in positions]
        keys = [order_key(table.column(unit[0])) if len(unit) == 1 else None for unit in batch]
        for predictor in predictors:
            sample = sample_of(target, predictor.rows)
            fold: AllPairs | Shuffles
            if exact and isinstance(predictor, TreePredictor):
                fold = AllPairs(predictor, sample, batch, means)
            else:
                fold = Shuffles(predictor, sample, batch, shuffled, setup.metrics)
            moves[positions] += fold.moves(keys)
            yield fold

    cells_per_unit = len(target) * max(n_repeats, len(setup.metrics)) * target.ideal.shape[1]
    batches = _disjoint_batches(inputs, np.flatnonzero(widths), BATCH_CELLS // cells_per_unit)
    route = "exact" if exact else "tree shuffles" if only_trees else "model shuffles"
    how = {
        "exact": "Exact: the mean over all pairs of a row and a donor.",
        "tree shuffles": f"{n_repeats} shuffles per column, walked on the trees.",
        "model shuffles": f"{n_repeats} shuffles per column, through the model's own predict.",
    }
    result = contrast.importance(
        ((positions, folds(positions)) for positions in batches),
        [how[route], *setup.notes],
        route=route,
        sampled_by=setup.sampled_by or (None if exact else "repeat"),
    )
    return with_directions(result, moves)


def _predicts_faster_itself(fitted: Fitted) -> bool:
    """CatBoost evaluates its symmetric trees in vector lanes, which beats walking only part of them."""
    ensemble = fitted.imported.ensemble if fitted.imported else None
    return bool(ensemble and ensemble.symmetric and hasattr(fitted.model, "get_params"))


def _disjoint_batches(units: Sequence[Sequence[int]], wanted: Ints, size: int) -> Iterator[Ints]:
    """Batches of the wanted positions in which no two units share a column. There is at least one."""
    layers: list[tuple[list[int], set[int]]] = [([], set())]
    for position in wanted.tolist():
        if all(not taken.isdisjoint(units[position]) for _, taken in layers):
            layers.append(([], set()))
        members, taken = next(layer for layer in layers if layer[1].isdisjoint(units[position]))
        members.append(position)
        taken.update(units[position])
    for members, _ in layers:
        for part in blocks(max(len(members), 1), size):
            yield np.array(members[part], np.intp)


def _check_predictions(predictor: Predictor, setup: Setup) -> None:
    for metric in setup.metrics:
        prediction, wanted = predictor.own(metric.response), setup.target.ideal.shape[1]
        if prediction.shape[1] != wanted:
            raise InputError(
                f"The model gives {prediction.shape[1]} values per row, but y calls for {wanted}."
            )
        if metric.response == "probability" and not -1e-6 <= prediction.min() <= prediction.max() <= 1 + 1e-6:
            raise InputError(
                f"{metric.name} needs probabilities, but the model's aren't within 0 to 1. Try roc_auc."
            )
