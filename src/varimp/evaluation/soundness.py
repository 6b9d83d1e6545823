"""Two checks on a model: is it better than guessing, and are its refits like it?"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from varimp.arrays import Floats, Ints, sampled_rows
from varimp.data.target import Target
from varimp.data.tasks.counts import Counts
from varimp.data.tasks.survival import Survival
from varimp.errors import InputError, listing, option
from varimp.evaluation.posing import offset_for
from varimp.evaluation.problem import Problem
from varimp.results.importance import Importance
from varimp.stats.estimate import Estimate, sample_of
from varimp.stats.metrics import Metric
from varimp.stats.scorers import Scorer
from varimp.views.document import figures

CHECKED_ROWS = 2000
NOTABLE, SURE = 0.2, 3  # A gap counts if it is this share of the gain over guessing, and so many errors.

NO_BETTER = "The model is no better than guessing ({} {}, against {}), so don't act on this ranking. "
IF_NO_OFFSET = "It may need the {} that it was trained with. "
IF_OFFSET = (
    "It may have been trained on rates, and not with this offset: then score rates, weighted by exposure. "
)
IF_GIVEN = (
    "Or the target's scale or labels, the columns' units or a marker of missing values may have changed."
)
IF_REVERSED = (
    "Events and censoring may be swapped. Or it predicts times where a risk is expected: then negate it."
)
IF_REFITTED = "The columns may hold too little signal for this number of rows, or the model may overfit them."
IF_SHIFTED = " If it was trained with class weights, its probabilities are shifted: use roc_auc."
UNLIKE = "On the same rows, a refit on all columns has {} {}, and the given model {}. "
IF_WORSE = (
    "The refits lack something that it had: more rows, or arguments to its fit. Pass those as {}, {} or {}."
)
IF_BETTER = "So it was fitted in another way, or to other rows, and these figures aren't about it."


def guessed(metric: Metric, trained: Target, target: Target, rows: Ints) -> Estimate:
    """The score on these rows of the best prediction that ignores the columns."""
    sample, shape = sample_of(target, rows), (len(rows), target.one_hot.shape[1])
    guesses = np.broadcast_to(trained.guess, shape)
    if isinstance(metric, Scorer):  # Many have no value for a constant.
        mixed_up = np.random.default_rng(0).permutation(sample.target.one_hot)
        guesses = mixed_up if metric.response == "label" else guesses + 1e-9 * (mixed_up - guesses)
    return metric.measure(guesses, sample)


def guessing_score(problem: Problem, metric: Metric, rows: Ints | None = None) -> float:
    """The mean over the problem's folds or, without any, on `rows`. NaN if the metric has none."""
    target = problem.target
    every = [(target.take(train), test) for train, test in problem.splits] or [
        (target, np.arange(len(target)) if rows is None else rows)
    ]
    with suppress(InputError), np.errstate(all="ignore"):
        return float(
            np.mean(
                [
                    guessed(metric, trained, target, test[target.weight[test] > 0]).value
                    for trained, test in every
                ]
            )
        )
    return np.nan


def no_better(problem: Problem, metric: Metric, score: float, guessing: float) -> str:
    """The warning, with its likely causes."""
    target, causes = problem.target, IF_REFITTED
    if problem.fitted and isinstance(target.task, Survival):
        causes = IF_REVERSED
    elif problem.fitted:
        causes = (IF_NO_OFFSET.format(option("offset")) if target.offset is None else IF_OFFSET) + IF_GIVEN
    shifted = IF_SHIFTED if metric.response in ("probability", "label") else ""
    return NO_BETTER.format(metric.name, *figures([score, guessing])) + causes + shifted


def offset_notes(problem: Problem, result: Importance) -> list[str]:
    """A model of counts keeps no trace of its offset. A column that does harm is the usual sign of one."""
    harmful = [name for name, high in zip(result.features, result.high, strict=True) if high < result.null]
    if (
        not (harmful and problem.fitted and isinstance(problem.target.task, Counts))
        or problem.target.offset is not None
    ):
        return []
    return [
        f"The model does better with {listing(harmful, 3)} shuffled. If it was trained with an exposure, "
        f"give {option('offset')}."
    ]


def seen_rows(problem: Problem) -> Ints:
    """Some of the first fold's training rows. Queries stay whole."""
    train, query = problem.splits[0].train, problem.target.query
    train = train[problem.target.weight[train] > 0]
    if query is None:
        return train[sampled_rows(len(train), CHECKED_ROWS)]
    return np.compress(query[train] <= np.sort(query[train])[:CHECKED_ROWS][-1], train)


def unlike_notes(problem: Problem, metric: Metric, refit: Callable[[], Sequence[Floats]]) -> list[str]:
    """`refit` gives the first fold's predictions for its test rows, and for its `seen_rows`.

    The given model may have been trained on these rows. Then it should do as the refit does on its own.
    """
    original, target = problem.original, problem.target
    if original is None:
        return []
    test, seen = problem.splits[0].test, seen_rows(problem)
    try:
        original = original.facing(target)
        own = offset_for(original, target)
        given, given_seen = (
            metric.measure(
                original.predict(original.inputs.take(rows), metric.response), sample_of(own, rows)
            )
            for rows in (test, seen)
        )
        held_out, trained = (
            metric.measure(one, sample_of(target, rows))
            for one, rows in zip(refit(), (test, seen), strict=True)
        )
        guessing = guessed(metric, target, target, test)
    except InputError, ValueError:  # It is only a recipe then.
        return []
    way = -1 if metric.higher_is_better else 1
    gain = max(way * (guessing.value - given.value), way * (guessing.value - held_out.value))

    def is_clearly_worse(one: Estimate, other: Estimate) -> bool:
        error = np.nan_to_num(np.sqrt((one - other).clustered(problem.structure.clusters).variance))
        return bool(gain > 0 and way * (one.value - other.value) > max(NOTABLE * gain, SURE * error))

    has_seen_them = way * (given_seen.value - trained.value) < way * (held_out.value - trained.value) / 2
    if is_clearly_worse(trained, given_seen) or (is_clearly_worse(held_out, given) and not has_seen_them):
        cause = IF_WORSE.format(*map(option, ("sample_weight", "offset", "fit_params")))
    elif is_clearly_worse(given, held_out):
        cause = IF_BETTER
    else:
        return []
    return [UNLIKE.format(metric.name, *figures([float(held_out.value), float(given.value)])) + cause]
