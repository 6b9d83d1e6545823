"""The outcome of the main job."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from varimp.errors import unknown, whole_number
from varimp.results.base import drawn, feature_index
from varimp.results.findings import SHARE, Findings
from varimp.results.report import report, share_bars
from varimp.results.screen import screen
from varimp.views.charts import Heat
from varimp.views.document import Block

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(Findings):
    """Which columns matter for a target, and how far the quick methods can be trusted on this table.

    Attributes
    ----------
    score, no_information_score : float
        The metric on rows that the model wasn't trained on, and for always guessing the mean.
    explained, auc : float or None
        The share of the target's variance that the model explains on those rows; and for classes its ROC AUC.
    repeatability : float or None
        The expected Spearman agreement of the shares with those from as many other rows.
    accuracy, no_information_accuracy : float or None
        For classes. `classes` has each class's own.
    columns : tuple of ColumnReport
        Every input column but the target.
    importances : mapping of str to Importance
        By method name, over the columns that weren't set aside.
    groups : tuple of GroupReport
        Families of related columns, and any groups that were asked for, each followed by those within it.
    effects : Effects or None
        How the model's prediction moves with each of the 50 leading columns.
    dependence : ndarray
        [j, k] is how well column `mapped[k]` predicts column `mapped[j]`: up to 40, grouped ones first.
    """

    def to_frame(self) -> pd.DataFrame:
        """One row per input column, the most important first: its verdict, and each method's value."""
        names = [self.ranking.features[position] for position in self.ranking.order]
        names += [column.name for column in self.columns if column.verdict == "set aside"]
        by_method = {
            method: dict(zip(one.features, one.values, strict=True))
            for method, one in sorted(self.importances.items(), key=lambda entry: entry[0] != SHARE)
        }
        columns: dict[str, Mapping[Any, Any]] = {"verdict": self.verdicts, **by_method}
        if SHARE in self.importances:
            percents = 100 * self.ranking.values / self.ranking.signal
            columns["share_percent"] = dict(zip(self.ranking.features, percents, strict=True))
        cells = {
            title: [by_name.get(name, float("nan")) for name in names] for title, by_name in columns.items()
        }
        return pd.DataFrame(cells, index=feature_index(names))

    def plot(self, ax: Axes | None = None, *, kind: str = "ranking", top: int = 30) -> Axes:
        """Draw the "ranking" with its intervals, the "methods" side by side, or the "dependence" map."""
        top = whole_number("top", top, 1)
        if kind == "ranking":
            return drawn(share_bars(self, top), ax)
        if kind == "methods":
            return self.comparison.plot(ax, top=top)
        if kind != "dependence":
            raise unknown("kind of plot", kind, ("ranking", "methods", "dependence"))
        names = self.mapped[:top]
        places = ([names.index(name) for name in group.members if name in names] for group in self.groups)
        frames = [
            range(min(found), max(found) + 1)
            for found in places
            if len(found) > 1 and max(found) - min(found) < len(found)
        ]
        labels, shares = (
            list(map(str, names)),
            np.where(np.eye(len(names)), np.nan, self.dependence[:top, :top]),
        )
        return drawn(
            Heat(labels, labels, shares, "share of variance explained", "", "predicted from", frames), ax
        )

    def document(self, full: bool = False) -> list[Block]:
        return report(self) if full else screen(self)
