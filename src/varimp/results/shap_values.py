"""Mean |SHAP|, and on request every row's values."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from varimp.arrays import Floats
from varimp.data.coding import level_text
from varimp.data.points import FEWEST_ROWS
from varimp.data.positive import chance_of, positive_place
from varimp.data.table import Table, as_table
from varimp.errors import InputError, whole_number
from varimp.results.contributions import Contributions
from varimp.results.importance import Importance
from varimp.views.document import Block, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Scale = Literal["prediction", "chance", "log-odds", "log", "raw"]
REST = "(other columns, less any overlap)"
SCALES = {
    "prediction": "{}",
    "chance": "the chance of {}",
    "log-odds": "the log-odds of {}",
    "log": "the logarithm of {}",
    "raw": "the raw score for {}",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShapValues(Importance):
    """The arrays are empty unless `per_row` was asked for.

    Attributes
    ----------
    row_values : ndarray of shape (rows, features) or (rows, features, outputs)
    row_errors : ndarray
        The standard errors of sampled values, in the same shape. Empty if they are exact.
    base_values : ndarray of shape (outputs,)
        Added to a row's values, they give its raw score, or its probability.
    """

    row_values: Floats = field(default_factory=lambda: np.empty(0))
    base_values: Floats = field(default_factory=lambda: np.empty(0))
    row_errors: Floats = field(default_factory=lambda: np.empty(0))
    row_rest: Floats = field(
        default_factory=lambda: np.empty(0)
    )  # (rows, outputs): what `features` leave or count twice
    scale: Scale | None = None  # of the values. Format 1 doesn't say.

    def with_cells(self, table: Table) -> Self:
        """For `row`, with a column for each feature that is one. A saved file leaves them out."""
        vars(self)["_cells"] = table.take(np.arange(len(table)))
        return self

    def row(self, row: int, positive: Hashable | None = None) -> Contributions:
        """One row's signed contributions, counting from 0.

        They are toward the class or output `positive`: by default as for effects if there are two
        classes, and otherwise the one that is predicted highest.
        """
        values = np.atleast_3d(self._row_values())
        if whole_number("row", row, 0) >= len(values):
            raise InputError(f"There is no row {row:,}. They count from 0 to {len(values) - 1:,}.")
        own, base, classes = values[row], self.base_values, list(self.by_class)
        own = np.vstack([own, self.row_rest[row]]) if self.row_rest.size else own
        if len(classes) == 2 and len(base) == 1:
            own, base = np.hstack([-own, own]), np.append((self.scale == "chance") - base, base)
        labels = classes or list(range(len(base) * (len(base) > 1)))
        place = int((own.sum(axis=0) + base).argmax())
        if len(classes) == 2 or positive is not None:
            place = positive_place(labels, FEWEST_ROWS + base - base.min(), positive)
        subject = (
            chance_of(labels[place], 2) if classes else f"output {place}" if labels else "the prediction"
        )
        notes = []
        if self.scale == "log-odds":
            notes.append(f"That is a chance of {expit(base[place] + own[:, place].sum()):.1%} for this row.")
        return Contributions(
            row=row,
            features=(*self.features, *[REST] * bool(self.row_rest.size)),
            values=own[:, place],
            cells=(*self._texts(row), *[""] * bool(self.row_rest.size)),
            base=float(base[place]),
            scale=SCALES[self.scale or "raw"].format(subject.removeprefix("the chance of ")),
            notes=(*notes, *self.notes),
        )

    def _texts(self, row: int) -> tuple[str, ...]:
        table: Table | None = vars(self).get("_cells")
        if table is None or table.n_steps:
            return ("",) * len(self)
        one = table.take(np.array([row]))
        cells = {name: pd.Series(one.column(place)).iloc[0] for place, name in enumerate(table.names)}
        return tuple(_text(cells[name]) if name in cells else "" for name in self.features)

    def _row_values(self) -> Floats:
        if not self.row_values.size:
            raise InputError("This result has no per-row values. Ask for them with per_row=True.")
        return self.row_values

    def document(self, full: bool = False) -> list[Block]:
        """For a single row, its signs matter more than its sizes."""
        return self.row(0).document(full) if len(self.row_values) == 1 else super().document(full)

    def plot(self, ax: Axes | None = None, *, kind: str = "bars", top: int = 30) -> Axes:
        if len(self.row_values) == 1 and kind == "bars":
            return self.row(0).plot(ax, top=top)
        return super().plot(ax, kind=kind, top=top)

    def to_explanation(self, X: Any = None) -> Any:
        """A `shap.Explanation`, for that package's plots. X, with these columns, colours them."""
        base = np.tile(self.base_values, (len(self._row_values()), 1))
        return import_module("shap").Explanation(
            self.row_values.copy(),
            base[:, 0] if self.row_values.ndim == 2 else base,
            None if X is None else self._columns_of(as_table(X)),
            feature_names=list(map(str, self.features)),
        )

    def _columns_of(self, table: Table) -> Any:
        """By name, where it has names. A group has no one value."""
        if not table.is_frame and len(table.names) == len(self):
            table = replace(table, names=self.features)
        n_rows, shared = len(self.row_values), set(table.names) & set(self.features)
        if len(table) != n_rows or not shared:
            raise InputError(f"X must have the {n_rows:,} rows and the columns that were explained.")
        columns = [
            table.column(table.position(one)) if one in shared else [np.nan] * n_rows for one in self.features
        ]
        return pd.DataFrame(dict(enumerate(map(np.asarray, columns)))).to_numpy()


def _text(cell: Any) -> str:
    if np.ndim(cell) == 0 and pd.isna(cell):
        return "missing"
    return (
        short(float(cell), abs(float(cell)) / 1e4)
        if isinstance(cell, float | np.floating)
        else level_text(cell)
    )
