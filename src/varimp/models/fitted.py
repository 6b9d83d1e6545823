"""A fitted model facing one table: its columns, its task and its predictions."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from varimp.adapters import adapter_for
from varimp.adapters.base import Bags, ModelAdapter
from varimp.adapters.function import FunctionAdapter
from varimp.arrays import Floats, Ints, frozen
from varimp.data.coding import is_categorical, sorted_levels
from varimp.data.presenting import Converter, as_copy, as_given
from varimp.data.table import Table, as_table, default_names
from varimp.data.target import Target, as_column
from varimp.data.tasks.base import Response, Task
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.labels import Labels, are_labels
from varimp.data.tasks.regression import Regression
from varimp.errors import InputError, failing, listing
from varimp.forest.estimators import Forest
from varimp.models.learner import with_columns_at
from varimp.models.lineage import Origin, trace
from varimp.models.matching import match_columns
from varimp.models.wrappers import Unwrapped, objective_of, opened, unwrap
from varimp.trees.importers.base import Imported
from varimp.work.threads import clear_of_fork

PROBE_ROWS = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel:
    """Any model: an estimator, a pipeline, a bare booster, a model file or a function of the table."""

    whole: ModelAdapter  # what predicts
    parts: Unwrapped
    adapter: ModelAdapter  # of the final model, inside any pipeline or search
    first: ModelAdapter  # of what the rows meet first
    task: Task
    names: tuple[Hashable, ...]  # the user's for the table's columns or, without a table, the model's
    positions: list[int]  # where each of the model's columns is among `names`
    inputs: Table  # those columns, in the model's order. Without a table they have no rows.
    is_refit: bool

    @classmethod
    def of(cls, model: Any, table: Table | None = None, *, is_refit: bool = False) -> FittedModel:
        """A refit is one that varimp has just fitted on this kind of table, and wants only to predict."""
        whole = adapter_for(model := opened(model))
        parts = unwrap(model)
        adapter = whole if parts.final is model else adapter_for(parts.final)
        first = ModelAdapter(parts.steps[0]) if parts.steps else adapter
        own_names, n_features, *_ = clear_of_fork(lambda: (first.names, first.n_features, first.categories))
        if table is None:
            table = Table(np.empty((0, n_features)), own_names or default_names(n_features), "numpy")
        own_names = None if is_refit else own_names
        positions = match_columns(
            table, own_names, None if table.n_steps else n_features or None, first.spell
        )
        inputs = table.select(positions)
        task = (whole if parts.altered or (parts.steps and whole.n_classes) else adapter).task
        return cls(
            whole=whole,
            parts=parts,
            adapter=adapter,
            first=first,
            task=objective_of(model) if task == Regression() else task,
            names=table.names if table.is_frame else own_names or table.names,
            positions=positions,
            inputs=inputs if is_refit else first.prepare(inputs),
            is_refit=is_refit,
        )

    def take(self, rows: Ints) -> FittedModel:
        return replace(self, inputs=self.inputs.take(rows))

    def recipe(self) -> Any:
        """What to refit on its table. A bare model that counts its columns may meet them in another order."""
        model, is_in_order = self.whole.model, self.positions == list(range(len(self.positions)))
        return (
            model if is_in_order or self.parts.final is not model else with_columns_at(model, self.positions)
        )

    def facing(self, target: Target) -> FittedModel:
        """A model that varimp has fitted for this target. It may know it only as plain numbers."""
        if not target.task.classes:
            return replace(self, task=target.task)
        if self.task.classes != target.task.classes:
            raise InputError(
                f"The fitted model's classes, {listing(self.task.classes)}, aren't those of y in sorted "
                "order."
            )
        return self

    @property
    def imported(self) -> Imported | None:
        """The final model's trees, read on first use."""
        return clear_of_fork(lambda: self.adapter.imported)

    @property
    def bags(self) -> Bags | None:
        return None if self.parts.altered else self.adapter.bags

    def drawn_groups(self, target: Target) -> Ints | None:
        """The groups that its bags kept whole, if it had any and these are its training rows."""
        bags = self.bags if isinstance(self.parts.final, Forest) else None
        if (
            bags is None
            or bags.groups_ is None
            or bags.oob_mask(self.transformed(self.inputs), target) is None
        ):
            return None
        return bags.groups_

    @property
    def input_names(self) -> list[Hashable]:
        return [self.names[position] for position in self.positions]

    def inputs_at(self, positions: Iterable[int]) -> list[int]:
        """The model's own numbers for those of the table's columns that it reads."""
        return [self._input_at[position] for position in positions if position in self._input_at]

    @cached_property
    def _input_at(self) -> dict[int, int]:
        return {position: index for index, position in enumerate(self.positions)}

    @cached_property
    def origins(self) -> list[Origin]:
        """Where each of the final model's features comes from, among the inputs."""
        return trace(self.parts.steps, self.input_names, self.parts.final, self.adapter.n_features)

    @property
    def keeps_columns_apart(self) -> bool:
        return all(len(origin.inputs) == 1 and origin.certain for origin in self.origins)

    def transformed(self, rows: Table) -> Table:
        """Rows as the final model sees them."""
        if not self.parts.steps:
            return rows
        data = self.convert(rows.take(np.arange(len(rows))))  # A copy, since a step may work in place.
        with failing("The pipeline failed to transform the table"):
            for step in self.parts.steps:
                data = step.transform(data)
        return as_table(data)

    def labelled_by(self, y: Any, wants_classes: bool) -> tuple[FittedModel, list[str]]:
        """A model that stores no labels takes them from y. Also any note on that."""
        given = as_column(y)
        if are_labels(given) and (wants_classes or self.task.link in ("sigmoid", "softmax")):
            return replace(self, task=Labels()), []
        if self.whole.classes or given.ndim != 1 or given.dtype.names:
            return self, []
        if isinstance(self.whole, FunctionAdapter):
            gives_several = self._probe_output.size > len(self._probe_output)
            if wants_classes or is_categorical(given) or given.dtype == bool or gives_several:
                return replace(self, task=Classification().settled(given)), []
        elif numbered := self.task.classes:
            found = sorted_levels(given)
            if len(found) == len(numbered) and not set(found) <= set(numbered):
                note = f"The model stores no labels. Its classes are taken as {listing(found)}."
                return replace(self, task=Classification(tuple(found))), [note]
        return self, []

    @cached_property
    def offered(self) -> tuple[Response, ...]:
        """The responses that it can give."""
        if isinstance(self.whole, FunctionAdapter) and self._holds_labels(self._probe_output):
            return ("label",)
        offered = [response for response in self.task.responses if self.whole.offers(response)]
        if "score" in offered and "probability" not in offered and not self.adapter.offers("score"):
            offered.remove("score")  # A wrapper passes on scores that are of no use.
        return tuple(offered)

    def predict(self, rows: Table, response: Response, threads: int = 1) -> Floats:
        """Predictions (rows, outputs) for rows that have the columns of `inputs`."""
        with failing("The model failed to predict"):
            output = np.asarray(self._call(self.convert(rows), response, threads))
        if output.ndim == 0 or len(output) != len(rows):
            raise InputError(f"The model gave predictions of shape {output.shape} for {len(rows):,} rows.")
        is_function = isinstance(self.whole, FunctionAdapter)
        if response == "label" and (self._holds_labels(output) if is_function else not self.whole.is_bare):
            return self.task.from_labels(output)
        if output.dtype.kind not in "biuf":
            raise InputError("The model must give numbers or class probabilities, but it gave text.")
        return self.task.from_output(output.astype(np.float64, copy=False).reshape(len(rows), -1))

    def _holds_labels(self, output: Any) -> bool:
        """For two classes, a single column of floats is the second's probability."""
        if "label" not in self.task.responses or output.size != len(output):
            return False
        return self.task.n_outputs > 1 or output.dtype.kind != "f"

    def _call(self, data: Any, response: Response, threads: int = 1) -> Any:
        call = partial(self.whole.predict, data, response, threads)
        return clear_of_fork(call) if self.adapter.has_trees else call()

    @cached_property
    def _probe_output(self) -> Any:
        with failing("The model failed to predict"):
            return np.asarray(self._call(self.convert(self._first_rows()), "number"))

    def _first_rows(self) -> Table:
        """A copy, and read-only as the rows of a long run will be."""
        rows = self.inputs.take(np.arange(min(len(self.inputs), PROBE_ROWS)))
        return replace(rows, data=frozen(rows.data)) if rows.kind == "numpy" else rows

    @cached_property
    def convert(self) -> Converter:
        """Turns rows into the kind of table that the model was fitted on.

        A model remembers its columns' names but not its table's library, so the kinds are tried in turn.
        """
        if self.is_refit and self.inputs.kind in ("pandas", "numpy", "sparse"):
            return self.whole.training_data
        errors = []
        converters = (
            [self.whole.training_data, as_given] if self.is_refit else self.first.converters(self.inputs)
        )
        for convert in (*converters, *map(as_copy, converters)):
            try:
                self._call(convert(self._first_rows()), self.task.responses[-1])
            except InputError:
                raise
            except Exception as error:  # noqa: BLE001  A user's model may raise anything.
                errors.append(error)
            else:
                return convert
        raise InputError(f"The model can't predict on this table: {errors[0]}") from errors[0]
