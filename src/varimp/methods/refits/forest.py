"""The embedded forest's refits, all grown at once: out of bag, or per fold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.errors import InputError
from varimp.forest.estimators import Forest
from varimp.forest.growth import prepare
from varimp.forest.refits import Refits
from varimp.methods.contrast import Contrast
from varimp.methods.refits import Predictions, batches_of, refit_importance
from varimp.models.folds import Split, cross_fitted
from varimp.results.importance import Importance
from varimp.stats.estimate import sample_of
from varimp.stats.inference import REFIT_OVERLAP
from varimp.stats.metrics import Response
from varimp.tables.table import Table
from varimp.tables.target import Target
from varimp.work import Workers

_RESPONSES: tuple[Response, ...] = ("number", "probability", "score", "label")


class ForestRefits:
    """Without `splits`, rows are scored out of bag. No tree is grown until `grow_to`."""

    def __init__(
        self,
        forest: Forest,
        table: Table,
        target: Target,
        units: Sequence[Sequence[int]],
        splits: Sequence[Split] | None,
        seed: int,
        workers: Workers,
    ) -> None:
        self.target, self.splits, self.n_cells = (
            target,
            splits,
            len(table) * len(table.names) * len(splits or [0]),
        )
        self.overlap = REFIT_OVERLAP * (splits is None or cross_fitted(splits))
        self._growths: list[tuple[Refits, Ints]] = []
        parts: Sequence[tuple[Ints | slice, Ints | None]] = splits or [(slice(None), None)]
        for train, test in parts:
            rows = table.take(train)
            training = prepare(rows, target.take(train), workers, None if test is None else table.take(test))
            scored = np.arange(len(table)) if test is None else test
            self._growths.append((Refits(training, forest.rules(rows), seed, units, workers), scored))

    @property
    def n_trees(self) -> int:
        return self._growths[0][0].n_trees

    @property
    def scoring(self) -> str:
        return "out of bag" if self.splits is None else f"on {len(self.splits)} folds"

    @property
    def notes(self) -> list[str]:
        return [f"Each refit has {self.n_trees:,} trees and is scored {self.scoring}."]

    def grow_to(self, n_trees: int) -> None:
        for refits, _ in self._growths:
            refits.grow_to(n_trees)

    def folds(self, units: Ints, half: int | None = None) -> Iterator[Predictions]:
        for refits, rows in self._growths:
            full = refits.predictions(half=half)
            first = len(full) - len(rows)  # A fold's test rows follow its training rows.
            known = np.flatnonzero(~np.isnan(full[first:, 0]) & (self.target.weight[rows] > 0))
            if not len(known):
                raise InputError(
                    "No row was left out of any tree, so none can be scored. Use more rows or trees."
                )
            without = refits.predictions(units, half).take(first + known, axis=1)[:, None]
            both = (dict.fromkeys(_RESPONSES, part) for part in (full[first + known], without))
            yield Predictions(sample_of(self.target, rows[known]), *both)

    def importance(self, contrast: Contrast) -> Importance:
        """With the values from each half of the trees."""
        result = refit_importance(self, contrast)
        if self.n_trees < 2:
            return result
        halves = [
            np.concatenate([self._values(contrast, units, half) for units in batches_of(contrast)])
            for half in (0, 1)
        ]
        return replace(result, halves=np.column_stack(halves))

    def _values(self, contrast: Contrast, units: Ints, half: int) -> Floats:
        metric = contrast.metrics[0]
        scores = (fold.scores(metric, None) for fold in self.folds(units, half))
        return np.asarray(
            np.mean([contrast.change(metric, s.baseline.value, s.without.value) for s in scores], axis=0)
        )
