"""A forest and all its refits without some columns, grown together and open to more trees."""

from collections.abc import Sequence

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.forest.growth import Training, add_votes, grow_forest, tree_seeds
from varimp.kernels.bits import Words
from varimp.kernels.forest.grow import Rules
from varimp.kernels.forest.worlds import Votes
from varimp.work import Workers, blocks
from varimp.work.memory import require_memory

CELLS_PER_CHECKPOINT, FEWEST_PER_CHECKPOINT = 2**24, 8  # a few seconds' work


class Growth:
    """Held-out predictions of every world, kept apart for the even and the odd trees."""

    def __init__(
        self, training: Training, rules: Rules, seed: int, dropped: Sequence[Sequence[int]], workers: Workers
    ) -> None:
        require_memory(
            4 * training.vote_bytes(len(dropped)),
            f"Growing {len(dropped):,} refits of the forest on {training.n_scored:,} rows",
            "Measure fewer columns with features or groups, or give fewer rows.",
        )
        self._training = training
        self._rules = rules
        self._seed = seed
        self._dropped = dropped
        self._workers = workers
        self._cache = workers.cache.about(
            training.data.bins,
            training.data.columns["categorical"],
            training.data.weight,
            training.data.target,
            training.leaders,
            training.n_outputs,
            rules,
            dropped,
        )
        self.n_trees = 0
        self.cells_per_tree = len(training.data.weight) * rules.n_candidates
        self._halves: list[Votes] = []

    def grow_to(self, n_trees: int) -> None:
        new_seeds = tree_seeds(self._seed, n_trees)[self.n_trees :]
        for half in range(min(len(new_seeds), 2)):
            label = f"Refitting with {n_trees:,} trees, half {half + 1} of 2"
            votes = self._votes(new_seeds[half::2].copy(), label)
            if half < len(self._halves):
                add_votes(self._halves[half], votes)
            else:
                self._halves.append(votes)
        self.n_trees = n_trees

    def _votes(self, seeds: Words, label: str) -> Votes:
        """With a cache, the sums so far are saved every few trees."""
        entry = self._cache.about(seeds)
        saved = entry.load()
        n_done, total = (int(saved.pop("n_done")), Votes(**saved)) if saved else (0, None)
        stride = max(CELLS_PER_CHECKPOINT // self.cells_per_tree, FEWEST_PER_CHECKPOINT * self._workers.width)
        for part in blocks(len(seeds) - n_done, stride if entry.folder else len(seeds)):
            chosen = seeds[n_done:][part]
            votes, _ = grow_forest(self._training, self._rules, chosen, self._workers, self._dropped, label)
            total = add_votes(total, votes)
            entry.save({"n_done": n_done + part.stop, **total._asdict()})
        assert total is not None
        return total

    def predictions(self, worlds: Ints | None = None, half: int | None = None) -> Floats:
        """The full forest's (rows, outputs), or some worlds' (worlds, rows, outputs), for the scored rows."""
        parts = self._halves if half is None else [self._halves[half]]
        sums = sum(votes.full for votes in parts)
        for votes in parts if worlds is not None else ():
            sums = votes.change[worlds] + sums
        return self._training.mean_vote(np.asarray(sums), np.sum([votes.n_trees for votes in parts], axis=0))
