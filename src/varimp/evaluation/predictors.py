"""Predictions for rows whose columns are swapped: from its trees or coefficients, or by calling the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from varimp.adapters.bagging import member_mean
from varimp.arrays import Flags, Floats, Ints
from varimp.data.swapping import ColumnSwapper
from varimp.data.table import Table
from varimp.data.tasks.base import Response
from varimp.errors import InputError, failing, listing
from varimp.evaluation.folds import Fold
from varimp.models.linear import Linear, linear_form
from varimp.models.trees import ModelTrees
from varimp.trees.curves import ROWS_PER_JOB, Curves, in_sixty_fours, terms_if_quicker
from varimp.trees.tracing import Tracer
from varimp.work import Workers, blocks

# Large enough to hide a call's overhead, and small enough for the model to work in cache.
CELLS_PER_CALL = 2**20
ROWS_PER_CALL = 2**14
MOST_REWALKS = 7  # For more donors per row, tracing its whole step functions is quicker.


@dataclass(frozen=True, eq=False)
class TreePredictor:
    """`oob_mask` (rows, trees) says which trees predict each of the table's `rows`. By default all do."""

    trees: ModelTrees
    rows: Ints
    oob_mask: Flags | None
    workers: Workers

    @cached_property
    def sums(self) -> Floats:
        return self.trees.sums(self.rows, self.workers, self.oob_mask)

    @cached_property
    def n_trees(self) -> Ints:
        if self.oob_mask is None:
            return np.full((len(self.rows), 1), self.trees.n_trees)
        return np.asarray(np.count_nonzero(self.oob_mask, axis=1))[:, None]

    def of(self, part: slice) -> TreePredictor:
        """For some of the rows."""
        return replace(
            self, rows=self.rows[part], oob_mask=None if self.oob_mask is None else self.oob_mask[part]
        )

    def columns_of(self, inputs: Sequence[int]) -> list[int]:
        """The trees' columns that come from these inputs of the model."""
        return [column for position in inputs for column in self.trees.columns_by_input.get(position, ())]

    def column_of_each(self, column_sets: Sequence[Sequence[int]]) -> Ints:
        """For sets of inputs that reach the trees as at most one column: that column, or -1."""
        return np.array([max(self.columns_of(one), default=-1) for one in column_sets], np.intp)

    def own(self, response: Response) -> Floats:
        return self.trees.ensemble.finish(self.sums, self.n_trees)

    def swapped(self, column_sets: Sequence[Sequence[int]], donors: Ints, response: Response) -> Floats:
        """(sets, repeats, rows, outputs), for donors (sets, repeats, rows), or 1 in place of the rows."""
        trees, columns = self.trees, [self.columns_of(one) for one in column_sets]
        lone, are_lone = self.column_of_each(column_sets), max(map(len, columns), default=0) == 1
        if are_lone and (terms := terms_if_quicker(trees, lone[lone >= 0], len(self.rows), self.oob_mask)):
            sums = self._read_off(Curves(trees, terms, lone[lone >= 0]), lone, self._steps(lone, donors))
        elif are_lone and donors.shape[1] > MOST_REWALKS:
            sums = self._look_up(Tracer(trees, lone[lone >= 0]), self._steps(lone, donors))
        else:
            donors = np.broadcast_to(donors, (*donors.shape[:2], len(self.rows)))
            sums = trees.swap_changes(self.rows, self.oob_mask, donors, columns, self.workers) + self.sums
        return trees.ensemble.finish(sums, self.n_trees)

    def _steps(self, columns: Ints, donors: Ints) -> Ints:
        """The donors' steps. For a set that the trees don't use, it is the last step, which is empty."""
        steps = np.full(donors.shape, self.trees.first_step[-1] - 1, np.int32)
        for place in np.flatnonzero(columns >= 0):
            steps[place] = np.ascontiguousarray(self.trees.steps(columns[place]))[donors[place]]
        return steps

    def _look_up(self, tracer: Tracer, steps: Ints) -> Floats:
        """Among each row's pieces. Where it has none, it keeps its own sum."""
        trees, n_steps = self.trees, self.trees.first_step[-1]
        steps = np.broadcast_to(steps, (*steps.shape[:2], len(self.rows)))
        sums = np.empty((*steps.shape, trees.ensemble.n_outputs))

        def one_job(job: slice) -> None:
            jumps = tracer.jumps(trees.slots[self.rows[job]], trees.block_mask(job, self.oob_mask))
            for rows, pieces in tracer.curves(jumps):
                places, starts = (
                    slice(job.start + rows.start, job.start + rows.stop),
                    np.arange(rows.stop - rows.start) * n_steps,
                )
                wanted, offsets = steps[:, :, places].T + starts[:, None, None], starts.repeat(pieces.per_row)
                piece = np.searchsorted(offsets + pieces.low, wanted, "right") - 1
                inside = wanted < np.append(offsets + pieces.high, 0)[piece]
                source = np.where(inside, piece, len(offsets) + np.arange(len(starts))[:, None, None])
                sums[:, :, places] = np.concatenate([pieces.sums, jumps.sums[rows]]).take(source.T, axis=0)

        self.workers.run(one_job, trees.row_blocks(len(self.rows)), "Permuting")
        return sums

    def _read_off(self, curves: Curves, columns: Ints, steps: Ints) -> Floats:
        """With whole curves at hand, a swap is a look-up at the donor's step."""
        trees = self.trees
        sums = np.empty((*steps.shape[:2], len(self.rows), trees.ensemble.n_outputs))
        own_sums = np.empty(sums.shape[2:])

        def one_job(job: slice) -> None:
            for rows, filled in in_sixty_fours(job.stop - job.start):
                places = slice(job.start + rows.start, job.start + rows.stop)
                filled = job.start + filled
                own, stretches = curves.of(
                    trees.slots[self.rows[filled]], None if self.oob_mask is None else self.oob_mask[filled]
                )
                lanes = np.arange(rows.stop - rows.start)
                sums[columns < 0, :, places] = own_sums[places] = own[lanes]
                for stretch in stretches:
                    inside = np.flatnonzero(
                        (stretch.columns.start <= columns) & (columns < stretch.columns.stop)
                    )
                    first = stretch.first_step[0]
                    sums[inside, :, places] = (
                        stretch.sums[steps[inside, :, places] - first, lanes]
                        if steps.shape[2] > 1
                        else stretch.sums[steps[inside, :, 0] - first, : len(lanes)]
                    )

        self.workers.run(one_job, blocks(len(self.rows), ROWS_PER_JOB), "Permuting")
        vars(self)["sums"] = own_sums  # They came for free.
        return sums


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """A swap trades the row's term of the raw score for the donor's."""

    linear: Linear
    rows: Ints

    def of(self, part: slice) -> LinearPredictor:
        return replace(self, rows=self.rows[part])

    def columns_of(self, inputs: Sequence[int]) -> list[int]:
        return [column for position in inputs for column in self.linear.columns_by_input.get(position, ())]

    def own(self, response: Response) -> Floats:
        return self.linear.respond(self.linear.raw[self.rows], response)

    def swapped(self, column_sets: Sequence[Sequence[int]], donors: Ints, response: Response) -> Floats:
        """(sets, repeats, rows, outputs), for donors (sets, repeats, rows)."""
        raw = np.empty((*donors.shape[:2], len(self.rows), self.linear.raw.shape[1]))
        for columns, theirs, out in zip(column_sets, donors, raw, strict=True):
            term = self.linear.term(self.columns_of(columns))
            np.subtract(term.take(theirs, axis=0), term[self.rows], out=out)
        raw += self.linear.raw[self.rows]
        return self.linear.respond(raw, response)


class ModelPredictor:
    """With `oob_mask`, each row is predicted by those members of a bagged model."""

    def __init__(self, fold: Fold, workers: Workers) -> None:
        self.model, self.rows, self.oob_mask, self.workers = fold.model, fold.rows, fold.oob_mask, workers
        self._own: dict[Response, Floats] = {}
        self._fold, self._rows_per_call = (
            fold,
            max(min(CELLS_PER_CALL // fold.model.inputs.width, ROWS_PER_CALL), 1),
        )

    def of(self, part: slice) -> ModelPredictor:
        oob_mask = None if self.oob_mask is None else self.oob_mask[part]
        return ModelPredictor(replace(self._fold, rows=self.rows[part], oob_mask=oob_mask), self.workers)

    def columns_of(self, inputs: Sequence[int]) -> list[int]:
        return list(inputs)

    def own(self, response: Response) -> Floats:
        if response not in self._own:
            places, table = np.arange(len(self.rows)), self.model.inputs
            parts = blocks(len(places), self._rows_per_call)
            self._own[response] = np.concatenate(
                [self._predict(table.take(self.rows[part]), places[part], response, ()) for part in parts]
            )
        return self._own[response]

    def swapped(self, column_sets: Sequence[Sequence[int]], donors: Ints, response: Response) -> Floats:
        """(sets, repeats, rows, outputs), for donors (sets, repeats, rows). One call serves all repeats."""
        own, n_repeats = self.own(response), donors.shape[1]
        donors = np.broadcast_to(donors, (*donors.shape[:2], len(own)))
        predictions = np.empty((len(column_sets), n_repeats, *own.shape))
        parts = blocks(len(own), self._rows_per_call // n_repeats)
        with self.workers.bar("Permuting", len(parts) * len(column_sets)) as advance:
            for part in parts:
                places = np.tile(np.arange(len(own))[part], n_repeats)
                swaps, unchanged = ColumnSwapper(self.model.inputs, self.rows[places]), own[places]
                for position, columns in enumerate(column_sets):
                    prediction = unchanged.copy()
                    with swaps.of(columns, donors[position, :, part].ravel()) as (changed, rows):
                        if len(rows):
                            prediction[changed] = self._predict(rows, places[changed], response, columns)
                    predictions[position, :, part] = prediction.reshape(n_repeats, -1, own.shape[1])
                    advance()
        return predictions

    def _predict(self, rows: Table, places: Ints, response: Response, columns: Sequence[int]) -> Floats:
        when = (
            f" with {listing(rows.names[column] for column in columns)} shuffled"
            if len(columns)
            else " with nothing shuffled"
        )
        when += "" if self._fold.number is None else f" on fold {self._fold.number + 1}"
        try:
            if self.oob_mask is None:
                prediction = self.model.predict(rows, response, self.workers.threads)
            else:
                with failing("The model failed to predict"):
                    prediction = member_mean(
                        self.model.parts.final, self.model.transformed(rows), self.oob_mask[places]
                    )
        except InputError as error:
            raise InputError(f"{error} That was{when}.") from error
        if not np.isfinite(prediction).all():
            raise InputError(f"The model predicted NaN or infinity{when}.")
        return prediction


type Predictor = TreePredictor | LinearPredictor | ModelPredictor


def predictor_for(fold: Fold, workers: Workers) -> Predictor:
    if fold.trees:
        return TreePredictor(fold.trees, fold.rows, fold.oob_mask, workers)
    linear = linear_form(fold.model)
    return LinearPredictor(linear, fold.rows) if linear else ModelPredictor(fold, workers)
