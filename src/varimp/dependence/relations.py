"""Which columns predict which, alone or together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet, fcluster, linkage
from scipy.spatial.distance import squareform

from varimp.arrays import Floats, sampled_rows
from varimp.data.table import Table
from varimp.data.target import as_target
from varimp.data.tasks.regression import Regression
from varimp.dependence.association import code, predictability
from varimp.dependence.lags import find_lags
from varimp.errors import InputError
from varimp.forest.growth import Training, grow_forest, joined, prepare, tree_seeds
from varimp.kernels.forest.grow import Rules, new_data
from varimp.work import Workers
from varimp.work.memory import require_memory

# Shares of a column's variance that others explain.
HINT, RELATED, TIGHT, COPY = 0.03, 0.5, 0.9, 0.98

SAMPLED_ROWS = 2000
FEW_COLUMNS = 25  # Up to this many, all are tried together, even if none hints at the column alone.
BENT_CANDIDATES = 3
N_TREES, MOST_FOREST_OUTPUTS = 24, 3
MAX_COLUMNS = 20_000


class Fit(NamedTuple):
    prediction: Floats  # for each row, from the other rows
    share: float
    parts: Floats  # each candidate's part in it


class StandIns(NamedTuple):
    columns: tuple[int, ...]  # the closest first
    share: float
    is_copy: bool  # whether one of them alone all but determines the column


class Dependence:
    """The relations among a table's columns, measured on all its rows."""

    def __init__(self, table: Table, workers: Workers, lags: Sequence[tuple[int, int]] = ()) -> None:
        if len(table.names) > MAX_COLUMNS:
            raise InputError(
                f"Dependence is measured among at most {MAX_COLUMNS:,} columns, not {len(table.names):,}."
            )
        require_memory(
            32 * len(table.names) ** 2,
            f"Relating {len(table.names):,} columns to each other",
            "Give fewer columns.",
        )
        self.table, self.workers, self._lags = table, workers, lags
        self.coded = [code(table.column(position)) for position in range(len(table.names))]

    @classmethod
    def sampled(cls, table: Table, workers: Workers, in_order: Table | None = None) -> Dependence:
        """`in_order` has neighbouring rows, if the table's own are a sample."""
        lags = [] if len(table.names) > MAX_COLUMNS else find_lags(in_order or table)
        return cls(table.take(sampled_rows(len(table), SAMPLED_ROWS)), workers, lags)

    @cached_property
    def pairwise(self) -> Floats:
        """[j, k]: how well column k alone predicts column j."""
        return predictability(self.coded, self.workers)

    @cached_property
    def _training(self) -> Training:
        return prepare(
            self.table, as_target(np.zeros(len(self.table)), len(self.table), Regression()), Workers(1)
        )

    def warm_up(self) -> None:
        """Compute what all fits share, before threads each start on it."""
        _ = self.pairwise, self._training

    def candidates(self, columns: Sequence[int], most: int) -> list[int]:
        """The other columns that are most likely to predict these."""
        closest = np.argsort(-self.pairwise[list(columns)].max(axis=0), kind="stable")[: most + len(columns)]
        return [other for other in closest.tolist() if other not in columns][:most]

    def fit(self, target: Floats, candidates: Sequence[int]) -> Fit:
        """Predict a centred target by ridge regression, then by a small forest on what is left."""
        total = float(np.square(target).sum())
        if not candidates or not total:
            return Fit(np.zeros_like(target), 0.0, np.zeros(len(candidates)))
        prediction, parts = self._ridge(target, candidates)
        left = np.square(target - prediction).sum(axis=0)
        for output in np.argsort(-left)[:MOST_FOREST_OUTPUTS]:
            if left[output] > (1 - COPY) / 10 * total:
                more, gains = self._forest(target[:, output] - prediction[:, output], candidates)
                gained = left[output] - np.square(target[:, output] - prediction[:, output] - more).sum()
                if gained > HINT * left[output]:
                    prediction[:, output] += more
                    parts += gained * gains / gains.sum()
        return Fit(prediction, max(1 - float(np.square(target - prediction).sum()) / total, 0), parts / total)

    def _ridge(self, target: Floats, candidates: Sequence[int]) -> tuple[Floats, Floats]:
        """Leave-one-out predictions, and the sum of squares of each candidate's term."""
        straight = [self.coded[candidate].linear for candidate in candidates]
        bent = [_with_bends(term) if place < BENT_CANDIDATES else term for place, term in enumerate(straight)]
        fits = [_leave_one_out(terms, target) for terms in (straight, bent)]
        errors = [np.square(target - prediction).sum() for prediction, _ in fits]
        return fits[int(errors[1] < (1 - HINT) * errors[0])]

    def _forest(self, values: Floats, candidates: Sequence[int]) -> tuple[Floats, Floats]:
        """Out-of-bag predictions, and each candidate's gain."""
        whole = self._training.data
        spread = float(np.abs(values).max())
        chosen = list(candidates[:FEW_COLUMNS])
        data = new_data(
            whole.bins[chosen], whole.columns["categorical"][chosen], whole.weight, values / spread
        )
        training = replace(self._training, data=data, spread=spread)
        min_leaf = min(max(len(values) // 100, 2), 8)
        rules = Rules(max(len(chosen) // 2, min(len(chosen), 3)), 2 * min_leaf, min_leaf, len(values))
        votes, grown = grow_forest(training, rules, tree_seeds(0, N_TREES), Workers(1))
        trees = joined(grown)
        gains = np.bincount(trees.trees.nodes["column"].clip(min=0), trees.gains, len(candidates)).astype(
            np.float64
        )
        return np.nan_to_num(training.mean_vote(votes.full, votes.n_trees)[:, 0]), gains

    @cached_property
    def stand_ins(self) -> list[StandIns]:
        """For each column, the others that predict it. There are none unless they explain half of it."""
        self.warm_up()
        return list(self.workers.map(self._stand_ins, range(len(self.coded)), "Finding related columns"))

    def _stand_ins(self, column: int) -> StandIns:
        alone, target = self.pairwise[column], self.coded[column].ranked
        closest = self.candidates([column], max(FEW_COLUMNS, int(np.sum(alone >= RELATED))))
        named = [other for other in closest if alone[other] >= RELATED]
        share = float(alone.max())
        chance = 6 * np.sqrt(2 * 40) / len(target)  # far in the tail of what 40 cells explain by luck
        tried = [
            k for k in closest[:FEW_COLUMNS] if len(alone) <= FEW_COLUMNS or alone[k] > max(HINT, chance)
        ]
        if share < COPY and (first := self.fit(target, tried)).share >= 3 * HINT:
            main = _main_parts(tried, first)
            main = _main_parts(main, self.fit(target, main))  # A lucky column fades once its rivals are gone.
            if (joint := self.fit(target, main).share) >= max(RELATED, share + HINT):
                return StandIns(
                    tuple(dict.fromkeys([*named, *main])), joint, len(main) == 1 and joint >= COPY
                )
        return StandIns(tuple(named), share, share >= COPY)

    @cached_property
    def _linkage(self) -> Floats:
        closeness = np.maximum(*(squareform(one, checks=False) for one in (self.pairwise, self.pairwise.T)))
        return np.asarray(linkage(1 - closeness, "average"), np.float64)

    def _linked(self, least: float, pairs: Iterable[tuple[int, int]] = ()) -> Any:
        """Sets of columns that explain this share of each other on average, with `pairs` joined too."""
        sets, first = DisjointSet(range(len(self.coded))), dict[int, int]()
        labels = fcluster(self._linkage, 1 - least, "distance").tolist() if len(self.coded) > 1 else []
        for column, label in enumerate(labels):
            sets.merge(column, first.setdefault(label, column))
        for pair in pairs:
            sets.merge(*pair)
        return sets

    @cached_property
    def families(self) -> list[list[int]]:
        """Sets of two or more columns that are related on average, or are lags of one series."""
        return _with_several(self._linked(RELATED, self._lags))

    @cached_property
    def twins(self) -> list[list[int]]:
        """Sets of columns that are nearly the same. Each lies within a family."""
        return _with_several(self._linked(TIGHT))

    @cached_property
    def clusters(self) -> list[list[int]]:
        """The families, joined further where columns tightly predict a member."""
        sets = self._linked(RELATED, self._lags)
        for column, found in enumerate(self.stand_ins):
            jointly = found.share > self.pairwise[column].max()
            for other in found.columns if found.share >= TIGHT else ():
                if jointly or self.pairwise[column, other] >= TIGHT:
                    sets.merge(column, other)
        return _with_several(sets)


def _with_several(sets: Any) -> list[list[int]]:
    return sorted(sorted(members) for members in sets.subsets() if len(members) > 1)


def _main_parts(candidates: Sequence[int], fit: Fit) -> list[int]:
    return [
        candidates[place] for place in np.argsort(-fit.parts) if fit.parts[place] >= 0.05 * fit.parts.sum()
    ]


def _with_bends(term: Floats) -> Floats:
    """A number's term, with hinges that let its line bend. Indicators gain nothing from them."""
    values = term[:, :1]
    hinges = np.maximum(values - np.unique(np.quantile(values, [0.03, 0.15, 0.35, 0.5, 0.65, 0.85, 0.97])), 0)
    return np.hstack([term, hinges - hinges.mean(axis=0)]) if len(np.unique(values)) > 2 else term


def _leave_one_out(terms: Sequence[Floats], target: Floats) -> tuple[Floats, Floats]:
    design = np.hstack(terms)
    variances, axes = np.linalg.eigh(design.T @ design)
    rotated, fits = design @ axes, []
    for penalty in (1e-6 * len(design), 0.03 * len(design), len(design)):
        weights = rotated.T @ target / (variances + penalty)[:, None]
        leverage = np.square(rotated) @ (1 / (variances + penalty)) + 1 / len(
            design
        )  # The mean has some too.
        errors = (target - rotated @ weights) / np.maximum(1 - leverage, 1e-3)[:, None]
        fits.append((np.square(errors).sum(), errors, axes @ weights))
    _, errors, weights = min(fits, key=lambda one: one[0])
    per_term = np.split(weights, np.cumsum([term.shape[1] for term in terms])[:-1])
    return target - errors, np.array([np.square(t @ w).sum() for t, w in zip(terms, per_term, strict=True)])
