"""Every column that carries information, at a stated false-discovery rate."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from varimp.arrays import Floats, Ints
from varimp.data.shuffling import Shuffler
from varimp.data.target import Target, as_target
from varimp.data.tasks.regression import Regression
from varimp.errors import InputError, option
from varimp.evaluation.problem import Options, Problem
from varimp.forest.growth import prepare
from varimp.forest.judges import Judges
from varimp.forest.tournament import HEAT, Tournament
from varimp.methods.without_model import problem_without_model, with_all_parts
from varimp.results.discovery import Discovery
from varimp.stats.false_discoveries import q_values
from varimp.work import Seed
from varimp.work.memory import require_memory

DEFAULT_FDR, LOWEST_FDR, FEWEST_COPIES = 0.1, 0.001, 20
BYTES_PER_ENTRANT = 100  # for its places in the rankings
IN_TIME = (
    "The target is compared with its mean in each of {} stretches of time, so a column that shares only a "
    "trend or a slow cycle with it isn't found."
)


def discover(
    X: Any,
    y: Any,
    fdr: float = DEFAULT_FDR,
    *,
    task: Literal["classification", "regression"] | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    query: Any = None,
    cv_groups: Any = None,
    time: Any = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Discovery:
    """Find the columns that tell more about y than those of shuffled copies of the table do.

    A column that is correlated with a cause carries information too. `select` tells which can go.

    Parameters
    ----------
    fdr : float
        The share of the columns found that may be noise, on average. Below 0.1, time grows as 1 / fdr.
    task : "classification" or "regression", optional
        By default it is told from y, as in `analyze`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 40))
    >>> discover(X, 2 * X[:, 7] + X[:, 3] ** 2).found[:2]
    ('x7', 'x3')
    """
    return run(problem_without_model(X, y, task, Options.among(locals())), fdr)


def run(problem: Problem, fdr: float) -> Discovery:
    if not isinstance(fdr, Real) or not LOWEST_FDR <= fdr < 1:
        raise InputError(f"{option('fdr')} must be from {LOWEST_FDR} to below 1, such as 0.1, not {fdr!r}.")
    problem = with_all_parts(replace(problem, target=_working(problem.target)))
    if not problem.target.weight.all():
        problem = problem.take(np.flatnonzero(problem.target.weight))
    # A lone column is then found even if one copy beats it.
    n_rows, n_copies = len(problem.table), max(math.ceil(2 / fdr), FEWEST_COPIES)
    require_memory(
        (n_copies + 1) * (16 * n_rows + BYTES_PER_ENTRANT * len(problem.table.names))
        + 4 * HEAT * n_rows * problem.workers.threads,
        f"Shuffling {n_rows:,} rows {n_copies:,} times",
        f"Give fewer rows, or raise {option('fdr')}.",
    )
    rng, shuffler = np.random.default_rng(problem.seed), Shuffler(problem.structure, n_rows)
    donors = np.array([np.arange(n_rows), *(shuffler.donors(rng) for _ in range(n_copies))])
    by_part = Tournament(_judges(problem, shuffler.stretches), donors, rng, problem.workers).places()
    places = np.column_stack([by_part[:, list(parts)].min(axis=1) for parts in problem.features.values()])
    on_time = [IN_TIME.format(shuffler.stretches.max() + 1)] if shuffler.stretches.any() else []
    return Discovery(
        features=tuple(problem.features),
        q_values=q_values(places[0], places[1:]),
        ranks=tuple(np.argsort(np.argsort(places[0])) + 1),
        fdr=float(fdr),
        n_rows=n_rows,
        n_copies=n_copies,
        notes=(*problem.notes, *problem.structure.notes, *on_time),
    )


def _working(target: Target) -> Target:
    """Plain numbers become normal scores, so that a few wild ones can't hide the rest.

    Weighted ones stay as they are: a rate's rank goes with its weight, even where its mean doesn't.
    """
    if type(target.task) is not Regression or target.weighted or target.working is not target:
        return target.working
    scores = ndtri(rankdata(target.values, axis=0) / (len(target) + 1))
    return as_target(scores, len(target), Regression())


def _judges(problem: Problem, stretches: Ints) -> Judges:
    """The forest takes one target as it is. Several, or what is left of one in time, it takes in turn."""
    target, outputs = problem.target, _centred(problem.target, stretches)
    if target.values.shape[1] == 1 and not stretches.any():
        return Judges.of([prepare(problem.table, target, problem.workers)], outputs)
    first = as_target(outputs[:, 0], len(target), Regression(), target.weight)
    training = prepare(problem.table, first, problem.workers)
    each = [replace(training, data=training.data._replace(target=one.copy())) for one in outputs.T]
    return Judges.of(each, outputs)


def _centred(target: Target, stretches: Ints) -> Floats:
    """Each output less its stretch's mean, within [-1, 1].

    Any two slow series go together, and no shuffle mimics that.
    """
    outputs = target.one_hot / np.abs(target.one_hot).max(axis=0).clip(min=1e-300) / 2
    weight = target.weight
    means = [np.bincount(stretches, weight * one) / np.bincount(stretches, weight) for one in outputs.T]
    left = outputs - np.transpose(means)[stretches]
    return np.asarray(left / (np.abs(left).max() or 1))
