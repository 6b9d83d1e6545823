"""Conditional permutation: what a model gets from a column beyond what the other columns say about it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from varimp.arrays import Floats, Ints
from varimp.data.coding import factorize
from varimp.data.features import Groups
from varimp.data.rows import lies_within
from varimp.dependence.relations import Dependence
from varimp.errors import whole_number
from varimp.evaluation.folds import Folds
from varimp.evaluation.halves import scored_folds
from varimp.evaluation.problem import Oob, Options, Problem, make_problem
from varimp.methods.permutation.routes import DEFAULT_REPEATS, Routes
from varimp.results.importance import Form, Importance
from varimp.stats.estimate import Estimate
from varimp.work import Seed
from varimp.work.memory import require_memory

DETERMINED = 0.9999
LARGEST_CIRCLE = 10
JITTER = 0.05
CALIPER = 0.3  # Rows trade only if their predictions differ by less than this share of the prediction error.
ROWS_PER_CANDIDATE, MOST_CANDIDATES = 10, 60


def conditional(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: Any = None,
    groups: Groups | Literal["auto"] | None = None,
    features: Iterable[Hashable] | None = None,
    n_repeats: int | None = None,
    form: Form = "difference",
    sample_weight: Any = None,
    offset: Any = None,
    query: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    oob: Oob = None,
    cv: Any = None,
    cv_groups: Any = None,
    time: Any = None,
    gap: int = 0,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Importance:
    """Permutation with donors that resemble the row in the other columns.

    Rows trade a column's values only with rows for which the other columns predict nearly the same value.
    A column that merely follows a cause scores near 0, and so do both of two copies. The arguments are
    those of `permutation`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> a, b = np.random.default_rng(0).normal(size=(2, 500))
    >>> X = np.column_stack([a, a, b])
    >>> conditional(LinearRegression().fit(X, a + b), X, a + b).values.round()
    array([0., 0., 2.])
    """
    problem = make_problem(model, X, y, Options.among(locals()))
    n_repeats = DEFAULT_REPEATS if n_repeats is None else whole_number("n_repeats", n_repeats, 1)
    return run(problem, scored_folds(problem), n_repeats)


def run(problem: Problem, folds: Folds, n_repeats: int) -> Importance:
    n_rows, n_columns = problem.table.data.shape
    require_memory(
        n_rows * (32 * n_columns + 64 * n_repeats),
        f"Matching {n_rows:,} rows on {n_columns:,} columns, {n_repeats:,} times,",
        "Give fewer rows or columns, or lower n_repeats.",
    )
    dependence = Dependence(folds.each[0].model.inputs, problem.workers)
    donors = SimilarRows(
        dependence, n_repeats, problem.seed, not problem.structure.independent, problem.target.query
    )
    # Each row helps to match the others, much as it helps to fit their models in K folds.
    folds = folds._replace(scoring=folds.scoring._replace(cross_fitted=True))
    result = Routes(problem, folds, "conditional").shuffled(donors)
    return replace(result, directions=(None,) * len(result))


class _Line(NamedTuple):
    order: Ints
    predicted: Floats
    reach: float


class SimilarRows:
    """Rows are lined up by their predicted value of the feature, and pass values round small circles."""

    def __init__(
        self, dependence: Dependence, n_repeats: int, seed: int, clustered: bool, query: Ints | None
    ) -> None:
        self._clustered, self._query = clustered, query
        self._dependence, self.n_repeats, self._seed = dependence, n_repeats, seed
        n_rows = len(dependence.table)
        size = min(n_repeats + 1, LARGEST_CIRCLE, n_rows)
        self._circle = np.minimum(np.arange(n_rows) // size, n_rows // size - 1)  # The last takes the rest.
        self._starts = np.flatnonzero(np.diff(self._circle, prepend=-1))
        self._lines: dict[tuple[int, ...], _Line] = {}

    def _line_up(self, columns: Sequence[int]) -> _Line:
        dependence, n_rows = self._dependence, len(self._circle)
        target = np.hstack([dependence.coded[column].linear for column in columns])
        fit = dependence.fit(
            target, dependence.candidates(columns, min(n_rows // ROWS_PER_CANDIDATE + 1, MOST_CANDIDATES))
        )
        # A leave-one-out prediction leans slightly away from the row's own value. Jitter drowns that out.
        error = np.sqrt(1 - min(fit.share, DETERMINED))
        points = fit.prediction + np.random.default_rng(self._seed).normal(0, JITTER * error, target.shape)
        if fit.share > DETERMINED:
            return _Line(np.arange(n_rows), points[:, 0], 0.0)
        if points.shape[1] > 1:  # In several dimensions no neighbour is that close.
            return _Line(np.asarray(KDTree(points, leafsize=2).indices), points[:, 0], np.inf)
        return _Line(np.argsort(points[:, 0]), points[:, 0], CALIPER * error)

    def of(self, column_sets: Sequence[Sequence[int]]) -> Ints:
        new = [tuple(columns) for columns in column_sets if tuple(columns) not in self._lines]
        self._dependence.warm_up()
        self._lines |= zip(
            new, self._dependence.workers.map(self._line_up, new, "Matching rows"), strict=True
        )
        places = np.arange(len(self._circle))
        first, size = self._starts[self._circle], np.bincount(self._circle)[self._circle]
        shifts = np.arange(self.n_repeats)[:, None] % np.maximum(size - 1, 1) + 1
        neighbours = first + (places - first + shifts) % size
        donors = np.tile(places, (len(column_sets), self.n_repeats, 1))
        for columns, mine in zip(column_sets, donors, strict=True):
            order, predicted, reach = self._lines[tuple(columns)]
            theirs = order[neighbours.astype(np.intp)]
            mine[:, order] = np.where(np.abs(predicted[theirs] - predicted[order]) < reach, theirs, order)
            mine[:] = mine[:, self._leaders(columns)]
        return donors

    def _leaders(self, columns: Sequence[int]) -> Ints | slice:
        """Where the columns are constant within each query, all its rows take its first row's donor."""
        if self._query is None:
            return slice(None)
        table = self._dependence.table
        if not all(
            lies_within(self._query, factorize(table.column(one), table.names[one])[0]) for one in columns
        ):
            return slice(None)
        _, firsts, members = np.unique(self._query, return_index=True, return_inverse=True)
        return firsts[members]

    def pool(self, changes: Estimate, column_sets: Sequence[Sequence[int]]) -> Estimate:
        """Rows depend on each other only within a circle, so its first row stands for it.

        Circles cut across groups and time, so then each row keeps its part, counted again as a donor.
        """
        per_row = changes.influence.mean(axis=1)
        influence = np.zeros(changes.influence.shape[::2])
        for place, columns in enumerate(column_sets):
            order = self._lines[tuple(columns)].order
            totals = np.add.reduceat(per_row[place, order], self._starts)
            influence[place, order[self._starts]] = totals
        return Estimate(changes.value.mean(axis=1), 2**0.5 * per_row if self._clustered else influence)
