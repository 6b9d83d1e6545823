"""Two columns at a time: which pairs act together, and their joint effect."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from varimp.arrays import Floats, Ints, sampled_rows
from varimp.data.points import Points
from varimp.data.swapping import ColumnSwapper
from varimp.data.table import Table
from varimp.evaluation.folds import Fold
from varimp.evaluation.predictors import CELLS_PER_CALL, predictor_for
from varimp.evaluation.problem import Problem
from varimp.methods.effects.moves import Kind, moves_across
from varimp.methods.effects.outcomes import Outcomes
from varimp.models.fitted import FittedModel
from varimp.models.trees import required_trees
from varimp.stats.local_effects import Changes
from varimp.work import Workers, blocks

SEARCHED_ROWS, SEARCHED_COLUMNS = 400, 8
MOVED_CELLS, FEWEST_MOVED, MOST_MOVED = 10**6, 500, 2000  # Whole rows are copied, so wide ones are dear.

type Pair = tuple[Hashable, Hashable]


def strongest_pairs(
    problem: Problem, fold: Fold, outcomes: Outcomes, names: Sequence[Hashable], n_pairs: int
) -> list[Pair]:
    """Those whose joint swap is least like the sum of their single ones, among the columns that move most."""
    fold = _sampled(fold, SEARCHED_ROWS, problem)
    predictor, response = predictor_for(fold, problem.workers), outcomes.response
    donors, own = np.random.default_rng(problem.seed).permutation(fold.rows), predictor.own(response)

    def changes(*sets: Sequence[Hashable]) -> Floats:
        inputs = [
            fold.model.inputs_at([one for name in members for one in problem.features[name]])
            for members in sets
        ]
        return np.asarray(predictor.swapped(inputs, np.tile(donors, (len(sets), 1, 1)), response)[:, 0] - own)

    read = [name for name in names if predictor.columns_of(fold.model.inputs_at(problem.features[name]))]
    if len(read) < 2:
        return []
    alone = dict(zip(read, changes(*([name] for name in read)), strict=True))
    leading = sorted(read, key=lambda name: -np.square(alone[name]).sum())[
        : max(SEARCHED_COLUMNS, n_pairs + 1)
    ]
    excess = {
        pair: np.square(changes(pair)[0] - alone[pair[0]] - alone[pair[1]]).sum()
        for pair in combinations(leading, 2)
    }
    rounding = 1e-10 * np.square(alone[leading[0]]).sum()
    return [pair for pair in sorted(excess, key=lambda pair: -excess[pair]) if excess[pair] > rounding][
        :n_pairs
    ]


def joint_effects(
    problem: Problem, fold: Fold, outcomes: Outcomes, points: Mapping[Hashable, Points], kind: Kind
) -> tuple[Floats, Ints]:
    """(outputs, the first's points, the second's), and how many rows lie at each pair of points."""
    (first, second), model = points.values(), fold.model
    columns = [model.inputs_at(problem.features[name]) for name in points]
    moves, weight = moves_across(first, second, kind), problem.target.weight
    n_moved = min(max(MOVED_CELLS // model.inputs.width, FEWEST_MOVED), MOST_MOVED)
    changes, moved = Changes(moves, outcomes.n_outputs), _sampled(fold, n_moved, problem).rows
    n_stops = moves.points.shape[1]
    for rows in (
        moved[part] for part in blocks(len(moved), CELLS_PER_CALL // (n_stops * model.inputs.width))
    ):
        stops = np.divmod(moves.points[moves.cell_of_row[rows]].T, len(second))
        swapper = ColumnSwapper(model.inputs, np.tile(rows, n_stops))
        table = swapper.copied(columns[0], first.donors(rows, stops[0]).ravel())
        table = swapper.onto(table, columns[1], second.donors(rows, stops[1]).ravel())
        predictions = _predictions(model, table, outcomes, problem.workers)
        changes.add(rows, weight[rows], outcomes.in_units(predictions).reshape(n_stops, len(rows), -1))
    places, shape = first.of_row * len(second) + second.of_row, (len(first), len(second))
    shares = np.bincount(places, weight, len(first) * len(second)) / weight.sum()
    return changes.fitted(shares).effects.reshape(-1, *shape), np.bincount(
        places, minlength=len(shares)
    ).reshape(shape)


def _predictions(model: FittedModel, rows: Table, outcomes: Outcomes, workers: Workers) -> Floats:
    """A model file may be open without its library."""
    if model.adapter.can_predict:
        return model.predict(rows, outcomes.response, workers.threads)
    return required_trees(replace(model, inputs=rows), workers, "A pair's effect").predict(workers)


def _sampled(fold: Fold, n_rows: int, problem: Problem) -> Fold:
    marked = np.zeros(len(problem.table), bool)
    marked[fold.rows[sampled_rows(len(fold.rows), n_rows, problem.seed)]] = True
    return fold.within(marked)
