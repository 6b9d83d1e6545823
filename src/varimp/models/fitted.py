"""A fitted model facing one table: its columns, its classes, its predictions and, if it has them, its trees."""

import warnings
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats
from varimp.errors import InputError
from varimp.models.matching import match_columns
from varimp.models.wrappers import opened, unwrap
from varimp.stats.metrics import Response
from varimp.tables.coding import as_codes, is_categorical
from varimp.tables.table import Table, default_names
from varimp.trees.importers import import_model
from varimp.trees.importers.base import labels_of

_METHODS: dict[Response, tuple[str, ...]] = {
    "number": ("predict",),
    "label": ("predict",),
    "probability": ("predict_proba",),
    "score": ("decision_function", "predict_proba"),
}
PROBE_ROWS = 4


class Fitted:
    """Any model: an estimator, a pipeline, a bare booster, a model file or a function of the table.

    Attributes
    ----------
    names : tuple
        The user's names for the table's columns or, without a table, for the model's.
    inputs : Table
        The model's own columns, in its order. Only with a table.
    positions : list of int
        Where each of the model's columns is among `names`.
    """

    def __init__(self, model: Any, table: Table | None) -> None:
        self.model = opened(model)
        self.steps, self.final, self.altered = unwrap(self.model)
        self.imported = import_model(self.final)
        self._direct = None if self.steps or self.altered else self.imported
        self.classes = self._direct.classes if self._direct else labels_of(self.model)
        self.n_classes = self._direct.n_classes if self._direct else len(self.classes or ())
        self._function = self._direct.predict if self._direct else None
        if self._function is None and not hasattr(self.model, "predict") and not self._direct:
            if not callable(self.model):
                raise InputError(
                    f"The model must have predict or be a function, not be a {type(model).__name__}."
                )
            self._function = self.model

        if self.imported and not self.steps:
            self._own_names, n_features, spell = (
                self.imported.names,
                self.imported.n_features,
                self.imported.spell,
            )
        else:
            first = self.steps[0] if self.steps else self.model
            self._own_names = tuple(first.feature_names_in_) if hasattr(first, "feature_names_in_") else None
            n_features, spell = getattr(first, "n_features_in_", 0), str
        self.names = self._own_names or default_names(n_features)
        self.positions = list(range(n_features))
        if table is not None:
            numbers = tuple(map(str, self.positions))
            if (
                self.imported
                and self.imported.numbered
                and not self.steps
                and set(map(str, table.names)) == set(numbers)
            ):
                self._own_names = numbers
            self.positions = match_columns(table, self._own_names, n_features or None, spell)
            self.inputs = table.select(self.positions)
            self.names = table.names if table.is_frame else self._own_names or table.names

    def offers(self, response: Response) -> bool:
        return self._function is not None or any(hasattr(self.model, name) for name in _METHODS[response])

    def predict(self, rows: Table, response: Response) -> Floats:
        """Predictions (rows, outputs) for rows that have the columns of `inputs`."""
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "X does not have valid feature names"
            )  # They were matched here.
            return self._shaped(self._call(self.present(rows), response), len(rows), response)

    def _call(self, data: Any, response: Response) -> Any:
        if self._function is not None:
            return self._function(data)
        if response == "number" and not self.n_classes and hasattr(self.model, "predict_proba"):
            chances = self.model.predict_proba(data)  # several yes-or-no outputs
            return np.column_stack([one[:, -1] for one in chances]) if isinstance(chances, list) else chances
        return next(getattr(self.model, name) for name in _METHODS[response] if hasattr(self.model, name))(
            data
        )

    def _shaped(self, output: Any, n_rows: int, response: Response) -> Floats:
        output = np.asarray(output)
        if output.ndim == 0 or len(output) != n_rows:
            raise InputError(f"The model gave predictions of shape {output.shape} for {n_rows:,} rows.")
        if response == "label" and self._function is None:
            codes = as_codes(output.ravel(), "the predictions", self.classes or ())[:, None]
            return (
                codes
                if self.n_classes <= 2
                else np.where(np.isnan(codes), np.nan, codes == np.arange(self.n_classes))
            )
        if output.dtype.kind not in "biuf":
            raise InputError("The model must give numbers or class probabilities, but it gave text.")
        numbers = output.astype(np.float64, copy=False).reshape(n_rows, -1)
        return numbers[:, 1:] if self.n_classes == 2 and numbers.shape[1] == 2 else numbers

    @cached_property
    def present(self) -> Callable[[Table], Any]:
        """Turns rows into the kind of table that the model was fitted on.

        A model remembers its columns' names but not its table's library, so the kinds are tried in turn.
        """
        table, errors = self.inputs, []
        forms: list[Callable[[Table], Any]] = [self._as_frame, _as_given, _as_array]
        if self._is_booster:
            forms = [self._as_frame] if table.is_frame else [self._as_booster_matrix]
        elif self._function is self.model or not hasattr(self.model, "n_features_in_"):
            forms = [_as_given, self._as_frame, _as_array]
        elif self._own_names is None:
            forms = [_as_given, _as_array] if table.kind == "sparse" else [_as_array, _as_given]
        for form in forms:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    self._call(form(table.take(slice(PROBE_ROWS))), "label" if self.n_classes else "number")
            except InputError:
                raise
            except Exception as error:  # noqa: BLE001  A user's model may raise anything.
                errors.append(error)
            else:
                return form
        raise InputError(f"The model can't predict on this table: {errors[0]}") from errors[0]

    @property
    def _is_booster(self) -> bool:
        return bool(self._direct and self._direct.needs_category_dtype and self._direct.ensemble)

    @cached_property
    def _levels(self) -> dict[int, tuple[Hashable, ...]]:
        """The columns that a booster must get as categories."""
        features = (
            self._direct.ensemble_for(self.inputs).features if self._direct and self._is_booster else ()
        )
        return {
            position: feature.levels
            for position, feature in enumerate(features)
            if feature.levels is not None
        }

    def _as_booster_matrix(self, rows: Table) -> Any:
        """Absent entries are missing to XGBoost. A model that was fitted on a frame saw them as zeros."""
        return _as_given(rows) if self._own_names is None else _as_array(rows)

    def _as_frame(self, rows: Table) -> Any:
        frame = rows.data if rows.is_frame else pd.DataFrame(_as_array(rows), copy=False).infer_objects()
        frame = frame.set_axis(
            list(self._own_names or (range(len(rows.names)) if self._is_booster else rows.names)), axis=1
        )
        for position, levels in self._levels.items():
            codes = np.nan_to_num(
                as_codes(rows.column(position), rows.names[position], levels), nan=-1
            ).astype(int)
            frame.isetitem(position, pd.Categorical.from_codes(codes, pd.Index(levels)))
        return frame


def _as_array(rows: Table) -> Any:
    if not rows.is_frame:
        return rows.data.toarray() if rows.kind == "sparse" else rows.data
    nullable = any(not isinstance(dtype, np.dtype) for dtype in rows.data.dtypes)
    if nullable and not any(is_categorical(rows.column(position)) for position in range(len(rows.names))):
        return rows.data.to_numpy(dtype=np.float64, na_value=np.nan)
    return rows.data.to_numpy()


def _as_given(rows: Table) -> Any:
    if rows.kind == "polars":
        import polars

        return polars.from_pandas(rows.data)
    if rows.kind == "arrow":
        import pyarrow

        return pyarrow.Table.from_pandas(rows.data, preserve_index=False)
    return rows.data.tocsr() if rows.kind == "sparse" else rows.data
