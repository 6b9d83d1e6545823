"""Models of two halves of a fold's training rows. How they differ shows what other rows would change."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.rows import Split, cross_fitted
from varimp.errors import InputError
from varimp.evaluation.fitting import fit_fold, run_fits
from varimp.evaluation.folds import ONE_MODEL, Folds, folds_of_splits, make_folds
from varimp.evaluation.problem import Problem
from varimp.results.importance import Importance
from varimp.stats.estimate import Estimate
from varimp.stats.inference import Inference, with_training
from varimp.stats.scorers import Scorer

N_PAIRS = 5
ALLOWED = "The intervals allow for other training rows too, by {} more fits to halves of them."
NOT_ALLOWED = (
    "The model can't be fitted to half the training rows, so the intervals are about these fits alone."
)


def scored_folds(problem: Problem) -> Folds:
    """With halves, if varimp fits the models and the metric has intervals."""
    folds = make_folds(problem)
    is_refitted = folds.scoring.sampled_by == "fold" and not all(
        isinstance(one, Scorer) for one in folds.scoring.metrics
    )
    return with_halves(replace(problem, splits=folds.splits), folds) if is_refitted else folds


def with_halves(problem: Problem, folds: Folds) -> Folds:
    """For folds whose models varimp fitted. A model that is scored out of bag gets folds for this alone."""
    notes, splits = [note for note in folds.scoring.notes if note != ONE_MODEL], problem.with_splits().splits
    chosen = [splits[place] for place in np.linspace(0, len(splits) - 1, N_PAIRS).round().astype(int)]
    rng = np.random.default_rng([problem.seed, 2])
    halved = [Split(half, split.test) for split in chosen for half in _halves(problem, split.train, rng)]
    halving = replace(
        problem, splits=halved, original=None, metric=problem.metric or folds.scoring.metrics[0].name
    )
    with suppress(InputError):
        models = dict(run_fits(fit_fold, halving, range(len(halved))))
        each = folds_of_splits(halving, [models[number] for number in range(len(halved))]).each
        # Cross-fitted models together have seen every row, and their mean varies as a fit to all would.
        n_seen = len(problem.target) if cross_fitted(splits) else np.mean([len(one.train) for one in chosen])
        share = float(np.mean([len(one.train) for one in halved]) / n_seen)
        scoring = folds.scoring._replace(notes=[*notes, ALLOWED.format(len(halved))])
        return folds._replace(
            scoring=scoring, halves=list(zip(each[::2], each[1::2], strict=True)), halves_share=share
        )
    return folds._replace(scoring=folds.scoring._replace(notes=[*notes, NOT_ALLOWED]))


def _halves(problem: Problem, rows: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Rows that hang together stay together, and each class is halved."""
    clusters = problem.structure.clusters
    units = rows if clusters is None else np.atleast_2d(clusters)[-1][rows]
    _, firsts, members = np.unique(units, return_index=True, return_inverse=True)
    order = np.lexsort([rng.random(len(firsts)), problem.target.strata[rows[firsts]]])
    is_second = (np.argsort(order) % 2 == 1)[members]
    return rows[~is_second], rows[is_second]


def training_variance(pairs: Sequence[Estimate], share: float) -> Floats:
    """From each pair's difference, less what the scored rows alone put into that."""
    squares = np.mean([np.square(one.value) - np.nan_to_num(one.variance) for one in pairs], axis=0)
    return np.asarray(np.maximum(np.nan_to_num(squares), 0) / 2 * share)


def with_training_error(result: Importance, differences: Sequence[Floats], share: float) -> Importance:
    """For a method that gives only each pair's `differences`, and not the scored rows' part in them."""
    if not differences:
        return result
    training = training_variance([Estimate(one, np.zeros((len(one), 1))) for one in differences], share)
    found = Inference(result.errors, result.low, result.high, result.p_values)
    return replace(
        result, **with_training(found, result.values, training, 0, result.n_observations)._asdict()
    )
