"""A quick forest's held-out predictions, for choices that should rest on evidence."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.table import Table
from varimp.data.target import Target, as_target
from varimp.data.tasks.base import Task
from varimp.forest.growth import grow_forest, prepare, tree_seeds
from varimp.kernels.forest.grow import Rules
from varimp.work import Workers

N_TREES, MIN_LEAF, MOST_ROWS, MOST_CELLS, FEWEST_ROWS = 24, 5, 4000, 200_000, 500
EXTREME_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Trial:
    """A sample that has the most extreme targets, weighted to stand for the table."""

    table: Table
    rows: Ints
    weight: Floats
    groups: Ints | None
    workers: Workers

    @classmethod
    def of(cls, table: Table, weight: Floats, groups: Ints | None, workers: Workers, y: Floats) -> Trial:
        size = max(min(MOST_ROWS, MOST_CELLS // len(table.names)), FEWEST_ROWS)
        rows, chance = np.arange(len(y)), np.ones(len(y))
        if len(y) > size:
            chance *= size / len(y)
            chance[np.argsort(-np.abs(y - np.median(y)))[: int(EXTREME_SHARE * min(len(y), 5 * size))]] = 1
        rows = rows[(np.random.default_rng(0).random(len(y)) < chance) & (weight > 0)]
        return cls(
            table.take(rows), rows, (weight / chance)[rows], None if groups is None else groups[rows], workers
        )

    def target(self, y: Floats, task: Task) -> Target:
        return as_target(y[self.rows], len(self.rows), task, self.weight)

    def predict(self, target: Target) -> Floats:
        """Out of bag."""
        training = prepare(self.table, target, self.workers, groups=self.groups)
        rules = Rules(math.ceil(0.7 * len(self.table.names)), 2 * MIN_LEAF, MIN_LEAF, len(target))
        votes = grow_forest(training, rules, tree_seeds(0, N_TREES), self.workers)[0]
        prediction = training.mean_vote(votes.full, votes.n_trees)
        return np.where(np.isnan(prediction), target.guess, prediction)


type Trials = Callable[[Floats], Trial]  # gives the trial for these targets


def explained(target: Target, prediction: Floats) -> float:
    """The share of the variance, once the prediction is shrunk to undo any overfitting."""
    ours, truth = (each - target.guess for each in (prediction, target.one_hot))
    together, spread, total = (
        target.weight @ (a * b).sum(axis=1) for a, b in ((ours, truth), (ours, ours), (truth, truth))
    )
    return float(together**2 / spread / total) if together > 0 else 0.0
