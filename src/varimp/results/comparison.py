"""How far each method's ranking is from a reference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats
from varimp.errors import InputError, unknown, whole_number
from varimp.results.base import Result, drawn, feature_index
from varimp.results.meanings import METHODS
from varimp.stats import agreement
from varimp.views.charts import Dots
from varimp.views.document import (
    MOST_BARS,
    MOST_ROWS_SHOWN,
    Block,
    Column,
    Figure,
    Grid,
    Heading,
    Paragraph,
    Terms,
    figures,
    rest_note,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AGREEMENT = {
    "Spearman, Kendall": (
        "two measures of how alike the rankings are. 1 is the same order, and 0 is no relation"
    ),
    "same top": "how many of the leading places go to the same columns",
    "sign errors": "columns that one method calls helpful and the other harmful",
    "largest miss": "the column whose rank differs most",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """Several methods' rankings of the same columns, each set against the reference's.

    Attributes
    ----------
    values : mapping of str to ndarray
        Each method's values along `features`. A ratio has had 1 taken off.
    top : int
        How many leading places `top_overlap` looks at.
    reliability : float or None
        How well the reference would agree with itself under another seed, if it has halves.
    """

    features: tuple[Any, ...]
    reference: str
    values: Mapping[str, Floats]
    top: int
    reliability: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        shapes = {values.shape for values in self.values.values()}
        if (
            shapes != {(len(self.features),)}
            or self.reference not in self.values
            or not 0 < self.top <= len(self.features)
        ):
            raise InputError("A comparison needs a reference, and one value per feature from each method")

    @property
    def ceiling(self) -> float | None:
        """About the best Spearman agreement that the reference's seed noise allows any method."""
        return None if self.reliability is None else math.sqrt(self.reliability)

    @property
    def summary(self) -> pd.DataFrame:
        """One row per method but the reference: spearman, kendall, top_overlap and sign_errors."""
        reference = self.values[self.reference]
        rows = {
            method: (
                agreement.spearman(reference, values),
                agreement.kendall(reference, values),
                agreement.top_overlap(reference, values, self.top),
                int((~self.table(method)["same_sign"]).sum()),
            )
            for method, values in self.values.items()
            if method != self.reference
        }
        columns = ["spearman", "kendall", "top_overlap", "sign_errors"]
        return pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="method"), columns=columns)

    def table(self, method: str) -> pd.DataFrame:
        """One row per feature, in the reference's order.

        `shift` is the method's rank minus the reference's, so above 0 means underrated. Ties share the
        mean of their ranks. For `same_sign`, 0 counts as positive.
        """
        if method not in self.values:
            raise unknown("method", method, self.values)
        reference, values = self.values[self.reference], self.values[method]
        reference_rank, rank = agreement.ranks(reference), agreement.ranks(values)
        columns = {
            "reference_rank": reference_rank,
            "rank": rank,
            "shift": rank - reference_rank,
            "same_sign": (reference >= 0) == (values >= 0),
        }
        return pd.DataFrame(columns, index=feature_index(self.features)).iloc[
            np.argsort(reference_rank, kind="stable")
        ]

    def to_frame(self) -> pd.DataFrame:
        """The methods' values side by side, in the reference's order."""
        frame = pd.DataFrame(dict(self.values), index=feature_index(self.features))
        return frame.iloc[np.argsort(-self.values[self.reference], kind="stable")]

    def plot(self, ax: Axes | None = None, *, shifts: str | None = None, top: int = 30) -> Axes:
        """Draw the methods side by side or, with `shifts` naming one, how it moves each column's rank."""
        top = whole_number("top", top, 1)
        if shifts is None:
            return drawn(self.chart(top), ax)
        table = self.table(shifts).iloc[:top]
        ranks, names = table[["reference_rank", "rank"]].to_numpy(), list(map(str, table.index))
        return drawn(Dots(names, ranks, [self.reference, shifts], "rank", None, joined=True), ax)

    def chart(self, top: int) -> Dots:
        frame = self.to_frame()
        scaled = (100 * frame / frame.abs().max().replace(0, 1)).iloc[:top]
        others, label = scaled.drop(columns=self.reference), "Percent of each method's largest value"
        names, reference = list(map(str, scaled.index)), scaled[self.reference].to_numpy()
        return Dots(
            names, others.to_numpy(), list(others.columns), label, bars=reference, bars_name=self.reference
        )

    def document(self, full: bool = False) -> list[Block]:
        return [Heading("Every method, side by side"), *self.blocks(full)]

    def blocks(self, full: bool) -> list[Block]:
        frame = self.to_frame()
        shown = frame.iloc[: None if full else MOST_ROWS_SHOWN]
        columns = [Column("column", list(map(str, shown.index)))]
        columns += [
            Column(method.replace("_", " "), figures(shown[method].tolist()), shown[method])
            for method in self.values
        ]
        meanings = Terms(
            {method.replace("_", " "): METHODS[method] for method in self.values if method in METHODS}
        )
        picture, summary = Figure(self.chart(MOST_BARS)), self.summary_blocks()
        if full:
            return [meanings, picture, *summary, Terms(AGREEMENT), Heading("Their values"), Grid(columns)]
        return [picture, Grid(columns), *rest_note(len(frame) - len(shown)), *summary]

    def summary_blocks(self) -> list[Block]:
        """The summary, the closest method first."""
        summary = self.summary.sort_values("spearman", ascending=False, kind="stable")
        columns = [
            Column("method", list(summary.index)),
            Column("Spearman", [_two_places(value) for value in summary["spearman"]], summary["spearman"]),
            Column("Kendall", [_two_places(value) for value in summary["kendall"]], summary["kendall"]),
            Column(
                f"same top {self.top}",
                [f"{share:.0%}" for share in summary["top_overlap"]],
                summary["top_overlap"],
            ),
            Column("sign errors", [str(count) for count in summary["sign_errors"]], summary["sign_errors"]),
            Column("largest miss", [self._largest_miss(method) for method in summary.index]),
        ]
        blocks: list[Block] = [Heading(f"Agreement with {self.reference}"), Grid(columns)]
        if self.reliability is not None:
            noise = (
                f"reliability {self.reliability:.2f} with itself, so a ceiling {self.ceiling:.2f} for the "
                "others"
            )
            blocks.append(
                Paragraph(
                    f"Under another seed, {self.reference} has {noise}. Other rows move it more.", "note"
                )
            )
        return blocks

    def _largest_miss(self, method: str) -> str:
        table = self.table(method)
        worst = int(table["shift"].abs().to_numpy().argmax())
        rank = table["rank"].iloc[worst]
        reference_rank = table["reference_rank"].iloc[worst]
        return "" if rank == reference_rank else f"{table.index[worst]} #{rank:g}, not #{reference_rank:g}"


def _two_places(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:z.2f}"
