"""What moves one row's prediction."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.errors import InputError, unknown, whole_number
from varimp.results.base import Result, UnknownName, drawn, feature_index
from varimp.views.charts import Bars
from varimp.views.document import (
    MOST_ROWS_SHOWN,
    Block,
    Column,
    Figure,
    Grid,
    Heading,
    Paragraph,
    counted,
    figures,
    rest_note,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_STEPS = 10
MEANING = (
    "A contribution is the column's SHAP value: its fair part of the way from the average row to this one."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Contributions(Result):
    """One row's SHAP values. `result["age"]` gives one of them.

    Attributes
    ----------
    values : ndarray
        Signed, for each of `features`. With `base`, they add up to `prediction`.
    cells : tuple of str
        The row's own values, as text.
    scale : str
        What is predicted, in words.
    """

    row: int
    features: tuple[Any, ...]
    values: Floats
    cells: tuple[str, ...]
    base: float
    scale: str
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.features or not self.values.shape == (len(self.features),) == (len(self.cells),):
            raise InputError("Contributions need one value per column")

    @property
    def prediction(self) -> float:
        return self.base + float(self.values.sum())

    @property
    def order(self) -> Ints:
        """Positions from the largest contribution, either way, to the smallest."""
        return np.argsort(-np.abs(self.values), kind="stable")

    def __getitem__(self, name: Hashable) -> float:
        if name not in self.features:
            raise UnknownName(str(unknown("feature", name, self.features)))
        return float(self.values[self.features.index(name)])

    def to_frame(self) -> pd.DataFrame:
        """Each column's `value` in this row and its `contribution`, the largest first."""
        columns = {"value": self.cells, "contribution": self.values}
        return pd.DataFrame(columns, index=feature_index(self.features)).iloc[self.order]

    def plot(self, ax: Axes | None = None, *, top: int = MOST_STEPS) -> Axes:
        """Draw a waterfall from the average to this row's prediction."""
        return drawn(self._waterfall(whole_number("top", top, 1)), ax)

    def _waterfall(self, top: int) -> Bars:
        shown, rest = np.split(self.order, [top if len(self.order) > top + 1 else len(self.order)])
        names = [f"{self.features[one]}{' = ' * bool(self.cells[one])}{self.cells[one]}" for one in shown]
        steps = self.values[shown]
        if len(rest):
            names, steps = (
                [*names, f"the other {counted(len(rest), 'column')}"],
                np.append(steps, self.values[rest].sum()),
            )
        ends, (start, end) = self.base + np.cumsum(steps), figures([self.base, self.prediction])
        label = f"From the average, {start}, to this row's {end}: {self.scale}"
        texts = figures(steps.tolist(), signed=True)
        return Bars(names, ends, texts, label, starts=ends - steps, origin=self.base, signed=True)

    def document(self, full: bool = False) -> list[Block]:
        shown = self.order[: None if full else MOST_ROWS_SHOWN].tolist()
        values, (base, prediction) = self.values[shown].tolist(), figures([self.base, self.prediction])
        columns = [Column("column", [str(self.features[one]) for one in shown])]
        if any(self.cells):
            columns.append(Column("value", [self.cells[one] for one in shown]))
        columns.append(Column("contribution", figures(values, signed=True), values))
        return [
            Heading(f"Row {self.row:,}: {self.scale} is {prediction}, against {base} on average"),
            *(Paragraph(note, "note") for note in (*self.notes, *[MEANING] * full)),
            Figure(self._waterfall(MOST_STEPS)),
            Grid(columns),
            *rest_note(len(self.features) - len(shown)),
        ]
