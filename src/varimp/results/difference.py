"""How each column's importance changed between two results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.errors import InputError
from varimp.results.importance import Importance
from varimp.stats.inference import LEVEL
from varimp.views.document import (
    MOST_ROWS_SHOWN,
    Block,
    Column,
    Grid,
    Heading,
    Paragraph,
    figures,
    first_few,
    p_text,
    rest_note,
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Difference(Importance):
    """`values` are after - before, for the columns that both have. `p_values` are two-sided.

    Attributes
    ----------
    before, after : ndarray
    percent : ndarray
        The change as a percent of the value before. NaN unless that was clearly above 0.
    only_before, only_after : tuple
        The columns that just one result has.
    """

    before: Floats
    after: Floats
    percent: Floats
    only_before: tuple[Any, ...] = ()
    only_after: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if {self.before.shape, self.after.shape, self.percent.shape} != {self.values.shape}:
            raise InputError("A difference needs each column's value before and after")

    @property
    def order(self) -> Ints:
        """Positions from the largest change, either way, to the smallest."""
        return np.argsort(-np.abs(self.values), kind="stable")

    @property
    def changed(self) -> tuple[Any, ...]:
        """The columns whose Holm-adjusted test passes, the largest change first."""
        passed = self.adjusted() < LEVEL
        return tuple(self.features[place] for place in self.order if passed[place])

    @property
    def title(self) -> str:
        return f"Change in {self.route}" + (f" ({self.metric})" if self.metric else "")

    def to_frame(self) -> pd.DataFrame:
        """One row per column that both have, the largest change first."""
        frame = super().to_frame()[["value", "low", "high", "p_value"]]
        more = {
            "adjusted": self.adjusted(),
            "before": self.before,
            "after": self.after,
            "percent": self.percent,
        }
        return frame.assign(**{name: values[self.order] for name, values in more.items()})

    def document(self, full: bool = False) -> list[Block]:
        shown, adjusted = self.order[: None if full else MOST_ROWS_SHOWN].tolist(), self.adjusted()
        like = [*self.before[shown], *self.after[shown]]
        before, after, change, low, high = (
            figures(one[shown].tolist(), like)
            for one in (self.before, self.after, self.values, self.low, self.high)
        )
        columns = [
            Column("column", list(map(self.label, shown))),
            Column("before", before, numeric=True),
            Column("after", after, numeric=True),
            Column("change", change, numeric=True),
            Column(
                "percent",
                ["" if np.isnan(one) else f"{one:+z,.0f}%" for one in self.percent[shown]],
                numeric=True,
            ),
        ]
        if not np.isnan(adjusted).all():
            verdicts = np.where(adjusted < LEVEL, np.where(self.values > 0, "rose", "fell"), "")
            columns += [
                Column(
                    "95% interval",
                    [
                        f"{start} to {end:>{max(map(len, high))}}"
                        for start, end in zip(low, high, strict=True)
                    ],
                    numeric=True,
                ),
                Column("adjusted p", [p_text(adjusted[place]) for place in shown], numeric=True),
                Column("verdict", verdicts[shown].tolist()),
            ]
        lone = {"Only before": self.only_before, "Only after": self.only_after}
        return [
            Heading(self.title),
            Paragraph(self._answer(full)),
            Grid(columns),
            *rest_note(len(self) - len(shown)),
            *(
                Paragraph(f"{lead}: {first_few(list(map(str, names)), len(names) if full else 8)}.")
                for lead, names in lone.items()
                if names
            ),
            *map(Paragraph, self.notes),
        ]

    def _answer(self, full: bool) -> str:
        if np.isnan(self.p_values).all():
            return "One of the results has no intervals, so the changes can't be tested."
        changed = [f"{name} {'rose' if self[name] > 0 else 'fell'}" for name in self.changed]
        return (
            f"{first_few(changed, len(changed) if full else 8)}."
            if changed
            else "No column's change can be told from chance."
        )
