"""Several methods' views of one fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from varimp.errors import InputError
from varimp.results.base import Result
from varimp.results.comparison import Comparison
from varimp.results.importance import Importance
from varimp.views.document import Block, Heading, Paragraph

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Result):
    """`importances` by method, the reference first. There is no `comparison` for a single one."""

    importances: Mapping[str, Importance]
    comparison: Comparison | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.importances:
            raise InputError("An explanation needs at least one importance")

    @property
    def reference(self) -> Importance:
        return next(iter(self.importances.values()))

    def to_frame(self) -> pd.DataFrame:
        """One row per column and one column per method."""
        if self.comparison:
            return self.comparison.to_frame()
        return self.reference.to_frame()[["value"]].set_axis([self.reference.method], axis=1)

    def plot(self, ax: Axes | None = None, *, top: int = 30) -> Axes:
        """Draw the reference's ranking."""
        return self.reference.plot(ax, top=top)

    def document(self, full: bool = False) -> list[Block]:
        if self.comparison is None:
            return self.reference.document(full)
        first = (
            self.reference.document(full)
            if self.reference.metric
            else list(map(Paragraph, self.reference.notes))
        )
        return [*first, Heading("Every method, side by side"), *self.comparison.document(full)]
