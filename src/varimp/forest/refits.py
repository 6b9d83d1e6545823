"""A forest and all its refits without some columns, grown together and open to more trees."""

from collections.abc import Sequence

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.forest.growth import Training, add_votes, grow_forest, tree_seeds
from varimp.kernels.forest import Votes
from varimp.kernels.grow import Rules
from varimp.work import Workers


class Refits:
    """Held-out predictions of every world, kept apart for the even and the odd trees."""

    def __init__(
        self, training: Training, rules: Rules, seed: int, dropped: Sequence[Sequence[int]], workers: Workers
    ) -> None:
        self.training, self.rules, self.seed, self.dropped, self.workers = (
            training,
            rules,
            seed,
            dropped,
            workers,
        )
        self.n_trees = 0
        self.halves: list[Votes] = []

    def grow_to(self, n_trees: int) -> None:
        new_seeds = tree_seeds(self.seed, n_trees)[self.n_trees :]
        for half, seeds in enumerate((new_seeds[0::2], new_seeds[1::2])):
            if not len(seeds):
                continue
            label = f"Refitting with {n_trees:,} trees, half {half + 1} of 2"
            votes, _ = grow_forest(self.training, self.rules, seeds.copy(), self.workers, self.dropped, label)
            if half < len(self.halves):
                add_votes(self.halves[half], votes)
            else:
                self.halves.append(votes)
        self.n_trees = n_trees

    def predictions(self, worlds: Ints | None = None, half: int | None = None) -> Floats:
        """The full forest's (rows, outputs), or some worlds' (worlds, rows, outputs)."""
        parts = self.halves if half is None else [self.halves[half]]
        n_trees = np.sum([votes.n_trees for votes in parts], axis=0)
        sums = np.sum([v.full if worlds is None else v.full + v.change[worlds] for v in parts], axis=0)
        return self.training.mean_vote(sums, n_trees)
