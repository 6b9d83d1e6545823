"""A fitted model facing one table: its columns, its classes and its predictions."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from varimp.adapters import adapter_for
from varimp.adapters.base import ModelAdapter
from varimp.arrays import Floats, frozen
from varimp.errors import InputError, failing, listing, refusing
from varimp.models.matching import as_held, match_columns
from varimp.models.wrappers import opened, unwrap
from varimp.stats.metrics import ACCURACY, ROC_AUC, Metric, Response
from varimp.stats.scorers import read_metrics
from varimp.tables.coding import as_codes, is_categorical
from varimp.tables.presenting import Form, as_copy
from varimp.tables.table import Table, default_names
from varimp.tables.target import Target, as_target, sorted_levels
from varimp.trees.importers.base import Imported
from varimp.work.threads import clear_of_fork

PROBE_ROWS = 4


class Fitted:
    """Any model: an estimator, a pipeline, a bare booster, a model file or a function of the table.

    Attributes
    ----------
    names : tuple
        The user's names for the table's columns or, without a table, for the model's.
    positions : list of int
        Where each of the model's columns is among `names`.
    inputs : Table
        Those columns, in the model's order. Only with a table.
    """

    def __init__(self, model: Any, table: Table | None, just_fitted: bool = False) -> None:
        self.model = opened(model)
        self._just_fitted = just_fitted  # by us, on this kind of table, and wanted only for its predictions
        self.steps, self.final, self.altered = unwrap(self.model)
        self.adapter = adapter_for(self.final)
        clear_of_fork(lambda: (self.adapter.names, self.adapter.n_classes, self.adapter.categories))
        self._outer = self.adapter if self.model is self.final else ModelAdapter(self.model)
        self._front = self._outer if self.steps or self.altered else self.adapter  # what the rows meet
        self.classes, self.n_classes = self._front.classes, self._front.n_classes
        self._function = None if self._outer.is_bare else _plain_function(self._outer.model)

        first = ModelAdapter(self.steps[0]) if self.steps else self.adapter
        own_names, n_features = None if just_fitted else first.names, first.n_features
        self._first = first
        self.names = own_names or default_names(n_features)
        self.positions = list(range(n_features))
        if table is not None:
            self.positions = match_columns(table, own_names, n_features or None, first.spell)
            self.inputs = table.select(self.positions)
            self.inputs = self.inputs if just_fitted else first.prepare(self.inputs)
            self.names = table.names if table.is_frame else own_names or table.names

    @property
    def imported(self) -> Imported | None:
        """The final model's trees, read on first use."""
        return clear_of_fork(lambda: self.adapter.imported)

    @property
    def input_names(self) -> list[Hashable]:
        return [self.names[position] for position in self.positions]

    def read_target(self, y: Any, sample_weight: Any, wants_classes: bool) -> tuple[Target, list[str]]:
        """y as the model sees it, and notes. A model that stores no labels takes them from y."""
        with refusing("y isn't a column of values: "):
            notes, given = [], np.asarray(y).squeeze()
        if self.n_classes == 1 or len(self.inputs) < 2:
            raise InputError("Importance needs at least two rows and, for a classifier, two classes.")
        if self.inputs.kind == "sparse" and not self.steps and self._absent_is_missing():
            notes.append(
                "Absent entries count as missing, as in XGBoost. If it was fitted on dense zeros, pass those."
            )
        if self.classes is None and given.ndim == 1:
            if self._function is not None and (wants_classes or self._gives_classes(given)):
                self.classes = tuple(sorted_levels(given))
            elif self.n_classes:
                self.classes, found = tuple(range(self.n_classes)), sorted_levels(given)
                if len(found) == self.n_classes and not set(found) <= set(self.classes):
                    self.classes = tuple(found)
                    notes.append(f"The model stores no labels. Its classes are taken as {listing(found)}.")
            self.n_classes = len(self.classes or ())
        target = as_target(
            y,
            len(self.inputs),
            classify=bool(self.n_classes),
            classes=self.classes,
            sample_weight=sample_weight,
        )
        several_labels = (
            not self.n_classes and hasattr(self.final, "predict_proba") and self._function is None
        )
        if several_labels and not np.isin(target.values, (0, 1)).all():
            raise InputError("A classifier with several outputs can be scored only if each holds 0 and 1.")
        return target, notes

    def _absent_is_missing(self) -> bool:
        ensemble = self.imported and self.imported.ensemble
        return bool(ensemble and np.isnan(ensemble.features[0].absent))

    def _gives_classes(self, y: Any) -> bool:
        return is_categorical(y) or y.dtype == bool or self._probe_output.size > len(self._probe_output)

    @cached_property
    def _probe_output(self) -> Any:
        return np.asarray(self._call(self.present(self._first_rows()), "number"))

    def offers(self, response: Response) -> bool:
        if (
            response == "score"
            and self.n_classes > 2
            and getattr(self.final, "decision_function_shape", "") == "ovo"
        ):
            return self.offers("probability")  # Its scores are for pairs of classes.
        if self._function is None:
            return self._outer.offers(response)
        gives_labels = self._holds_labels(self._probe_output)
        return response == "label" if gives_labels else response != "margin"

    def predict(self, rows: Table, response: Response, threads: int = 1) -> Floats:
        """Predictions (rows, outputs) for rows that have the columns of `inputs`."""
        with failing("The model failed to predict"):
            output = np.asarray(self._call(self.present(rows), response, threads))
        if output.ndim == 0 or len(output) != len(rows):
            raise InputError(f"The model gave predictions of shape {output.shape} for {len(rows):,} rows.")
        gives_labels = self._holds_labels(output) if self._function else not self._outer.is_bare
        if response == "label" and gives_labels:
            codes = as_codes(output.ravel(), "the predictions", self.classes or ())[:, None]
            return (
                codes
                if self.n_classes <= 2
                else np.where(np.isnan(codes), np.nan, codes == np.arange(self.n_classes))
            )
        if output.dtype.kind not in "biuf":
            raise InputError("The model must give numbers or class probabilities, but it gave text.")
        numbers: Floats = output.astype(np.float64, copy=False).reshape(len(rows), -1)
        return numbers[:, 1:] if self.n_classes == 2 and numbers.shape[1] == 2 else numbers

    def _holds_labels(self, output: Any) -> bool:
        """For two classes, a single column of floats is the second's probability."""
        return bool(
            self.n_classes and output.size == len(output) and (self.n_classes > 2 or output.dtype.kind != "f")
        )

    def _call(self, data: Any, response: Response, threads: int = 1) -> Any:
        call = partial(self._ask, data, response, threads)
        return clear_of_fork(call) if self.adapter.has_trees else call()

    def _ask(self, data: Any, response: Response, threads: int) -> Any:
        if self._function is not None:
            return self._function(data)
        if response == "number" and not self.n_classes and hasattr(self._outer.model, "predict_proba"):
            chances = self._outer.predict(data, "probability", threads)  # several yes-or-no outputs
            return np.column_stack([one[:, -1] for one in chances]) if isinstance(chances, list) else chances
        return self._outer.predict(data, response, threads)

    def _first_rows(self) -> Table:
        """A copy, and read-only as the rows of a long run will be."""
        rows = self.inputs.take(np.arange(min(len(self.inputs), PROBE_ROWS)))
        return replace(rows, data=frozen(rows.data)) if rows.kind == "numpy" else rows

    @cached_property
    def present(self) -> Form:
        """Turns rows into the kind of table that the model was fitted on.

        A model remembers its columns' names but not its table's library, so the kinds are tried in turn.
        """
        if self._just_fitted:
            return partial(as_held, learner=self.model)
        errors, forms = [], self._first.forms(self.inputs)
        for form in (*forms, *map(as_copy, forms)):
            try:
                self._call(form(self._first_rows()), "label" if self.n_classes else "number")
            except InputError:
                raise
            except Exception as error:  # noqa: BLE001  A user's model may raise anything.
                errors.append(error)
            else:
                return form
        raise InputError(f"The model can't predict on this table: {errors[0]}") from errors[0]


def metrics_for(
    offers: Callable[[Response], bool], metric: Any, target: Target, table: Table, notes: list[str]
) -> list[Metric]:
    """The metrics, checked against what a model can give. Adds to `notes`."""
    chances = target.classes is None or offers("probability")
    default = None if chances else ROC_AUC if offers("score") else ACCURACY
    if default and metric is None:
        notes.append(f"The model gives no probabilities, so the metric is {default.name}.")
    metrics = read_metrics(metric, target, table, default, chances)
    for one in metrics:
        if not offers(one.response):
            raise InputError(f"{one.name} needs each row's {one.response}, which this model doesn't give.")
    return metrics


def _plain_function(model: Any) -> Callable[[Any], Any] | None:
    """The one way to call a model that doesn't follow scikit-learn's conventions."""
    if hasattr(model, "predict"):
        return None if hasattr(model, "__sklearn_tags__") or hasattr(model, "classes_") else model.predict
    if not callable(model):
        raise InputError(
            f"The model must have predict or be a function, and a {type(model).__name__} is neither."
        )
    return cast(Callable[[Any], Any], model)
