"""One method's value for each column."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.errors import InputError, listing, unknown, whole_number
from varimp.results.base import Result, feature_index
from varimp.stats.inference import LEVEL, adjust, infer
from varimp.views.document import (
    MOST_ROWS_SHOWN,
    Bar,
    Block,
    Column,
    Grid,
    Heading,
    Paragraph,
    figure,
    figures,
    percents,
    rest_note,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_FOLDS_SHOWN = 5

Form = Literal["difference", "ratio"]


class UnknownName(InputError, KeyError):
    """Also a KeyError, since it comes from a lookup."""

    __str__ = InputError.__str__


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Importance(Result):
    """How much each column matters, by one method.

    Arrays are read-only, follow `features`, and hold NaN where the method has no such figure.

    Attributes
    ----------
    features : tuple
        The user's own names of columns and groups, in input order.
    values : ndarray
        Above 0 (above 1 for a ratio) means that the column helps.
    low, high, errors : ndarray
        The 95% interval and the standard error, for other rows from the same source.
    p_values : ndarray
        One-sided for "helps", and unadjusted; see `adjusted`.
    samples : ndarray of shape (features, samples)
        The values per fold, repeat or tree, as `sampled_by` says. `values` is their mean.
    halves : ndarray of shape (features, 2) or (features, 0)
        The values from each half of a forest's trees, which show how much is seed noise.
    directions : tuple
        "raises", "lowers" or "mixed": how the prediction moves as the column rises. None if unknown.
    baseline : float or None
        The metric with every column in place.
    route : str or None
        How a method with several ways to compute it did so.
    n_rows, n_independent : int or None
        The rows scored, and how many independent rows, groups or stretches of time they make.
    beats_guessing : bool or None
        Whether the model does, for a method that scores rows. If not, the first note gives likely causes.
    """

    method: str
    features: tuple[Any, ...]
    values: Floats
    low: Floats
    high: Floats
    errors: Floats
    p_values: Floats
    samples: Floats
    halves: Floats
    directions: tuple[str | None, ...]
    metric: str | None = None
    form: Form = "difference"
    baseline: float | None = None
    sampled_by: Literal["fold", "repeat", "tree"] | None = None
    route: str | None = None
    n_rows: int | None = None
    n_independent: int | None = None
    beats_guessing: bool | None = None
    notes: tuple[str, ...] = ()
    classes: tuple[tuple[Any, Importance], ...] = ()
    other_metrics: tuple[Importance, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        vectors = (self.values, self.low, self.high, self.errors, self.p_values)
        matrices = (self.samples, self.halves)
        shapes = {v.shape for v in vectors} | {m.shape[:-1] for m in matrices} | {(len(self.directions),)}
        if shapes != {(len(set(self.features)),)} or not self.features:
            raise InputError("An importance needs distinct names and one entry per name in each array")

    @classmethod
    def of(cls, method: str, features: tuple[Hashable, ...], values: Floats, **known: Any) -> Self:
        """An importance with every figure that isn't given marked as unknown."""
        blank: dict[str, Any] = dict.fromkeys(
            ("low", "high", "errors", "p_values"), np.full(len(features), np.nan)
        )
        blank |= {
            "samples": values[:, None],
            "halves": values[:, None][:, :0],
            "directions": (None,) * len(features),
        }
        return cls(method=method, features=features, values=values, **(blank | known))

    @classmethod
    def with_intervals(
        cls,
        method: str,
        features: tuple[Hashable, ...],
        values: Floats,
        variance: Floats,
        n_rows: int,
        **known: Any,
    ) -> Self:
        """For a mean of sizes, which has an interval but is above 0 whether or not the column helps."""
        errors, low, high, _ = infer(values, variance, n_rows)
        return cls.of(
            method, features, values, errors=errors, low=low.clip(min=0), high=high, n_rows=n_rows, **known
        )

    def plain(self) -> Importance:
        """Without the extras that some methods add."""
        return Importance(**{field.name: getattr(self, field.name) for field in fields(Importance)})

    def label(self, position: int) -> str:
        return str(self.features[position])

    def __getitem__(self, name: Hashable) -> float:
        if name not in self.features:
            raise UnknownName(str(unknown("feature", name, self.features)))
        return float(self.values[self.features.index(name)])

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def by_class(self) -> Mapping[Hashable, Importance]:
        """The importance for each class. Empty where the method or metric has none."""
        return MappingProxyType(dict(self.classes))

    @property
    def by_metric(self) -> Mapping[str, Importance]:
        """The importance by each metric that was asked for."""
        each = (replace(self, other_metrics=()), *self.other_metrics)
        return MappingProxyType({result.metric: result for result in each if result.metric})

    @property
    def spread(self) -> Floats:
        """The standard deviation of `samples`. NaN if there is only one."""
        several = self.samples.shape[1] > 1
        return np.asarray(self.samples.std(axis=1, ddof=1)) if several else np.full(len(self), np.nan)

    @property
    def null(self) -> float:
        """The value of a column that makes no difference."""
        return 1.0 if self.form == "ratio" else 0.0

    @property
    def signal(self) -> float:
        """For shares: their total, the gain over guessing. NaN unless some column clearly has a part."""
        total = float(self.values.sum())
        return total if total > 0 and (self.adjusted() < LEVEL).any() else np.nan

    @property
    def order(self) -> Ints:
        """Positions from the most to the least important."""
        return np.argsort(-self.values, kind="stable")

    def renamed(self, features: Sequence[Hashable], labels: Sequence[Hashable] | None = None) -> Importance:
        """The same figures under other names, and with classes numbered 0, 1, ... under these labels."""
        numbered = labels is not None and not set(self.by_class) <= set(labels)
        classes = [
            (labels[code] if labels and numbered else code, one.renamed(features))
            for code, one in self.classes
        ]
        others = [one.renamed(features, labels) for one in self.other_metrics]
        return replace(self, features=tuple(features), classes=tuple(classes), other_metrics=tuple(others))

    def adjusted(self, method: str = "holm") -> Floats:
        """The p-values adjusted for the number of columns, by "holm" or "fdr" (Benjamini-Hochberg)."""
        return adjust(self.p_values, method)

    def to_frame(self) -> pd.DataFrame:
        """One row per feature, the most important first."""
        columns: dict[str, Any] = {
            "value": self.values,
            "low": self.low,
            "high": self.high,
            "p_value": self.p_values,
        }
        if self.sampled_by == "fold":
            columns["spread"] = self.spread
            columns |= {f"fold_{number}": values for number, values in enumerate(self.samples.T, 1)}
        if any(self.directions):
            columns["direction"] = self.directions
        return pd.DataFrame(columns, index=feature_index(self.features)).iloc[self.order]

    def plot(self, ax: Axes | None = None, *, kind: str = "bars", top: int = 30) -> Axes:
        """Draw the `top` features: as "bars" with intervals, or their "spread" over the samples."""
        from varimp.views import plots

        shown = self.order[: whole_number("top", top, 1)]
        names = [self.label(position) for position in shown.tolist()]
        if kind == "spread":
            return plots.spread(names, self.samples[shown], self.title, self.null, ax)
        if kind != "bars":
            raise unknown("kind of plot", kind, ("bars", "spread"))
        return plots.ranked_bars(
            names, self.values[shown], self.low[shown], self.high[shown], self.title, self.null, ax
        )

    @property
    def title(self) -> str:
        return f"{self.method} ({self.metric}, {self.form})" if self.metric else self.method

    def document(self, full: bool = False) -> list[Block]:
        baseline = "" if self.baseline is None else f": baseline {figure(self.baseline)}"
        notes, n_first = list(map(Paragraph, self.notes)), int(self.beats_guessing is False)
        return [Heading(self.title + baseline), *notes[:n_first], *self.ranking(full), *notes[n_first:]]

    def ranking(self, full: bool, **labels: tuple[str | None, ...]) -> list[Block]:
        """The ranked table, with one more column for each of `labels`."""
        shown = self.order[: None if full else MOST_ROWS_SHOWN]
        excess = self.values[shown] - self.null
        shares = excess / excess[0] if excess[0] > 0 else np.zeros(len(shown))
        values = self.values[shown].tolist()
        columns = [
            Column("column", [self.label(position) for position in shown.tolist()]),
            Column("value", figures(values), numeric=True),
        ]
        if not np.isnan(self.low).all():
            low, high = (figures(bound[shown].tolist(), like=values) for bound in (self.low, self.high))
            width = max(map(len, high))
            intervals = [
                f"{start} to {end:>{width}}" if start else "" for start, end in zip(low, high, strict=True)
            ]
            columns.append(Column("95% interval", intervals, numeric=True))
        elif self.sampled_by == "fold":
            columns.append(Column("spread", figures(self.spread[shown].tolist(), like=values), numeric=True))
            for number, fold in enumerate(
                self.samples.T if self.samples.shape[1] <= MOST_FOLDS_SHOWN else (), 1
            ):
                columns.append(
                    Column(f"fold {number}", figures(fold[shown].tolist(), like=values), numeric=True)
                )
        if self.method == "share":
            columns.append(Column("of signal", percents(values, self.signal), numeric=True))
        elif self.beats_guessing is not False:
            of_top = [f"{share:z.0%}" if excess[0] > 0 else "" for share in shares]
            columns.append(Column("of top", of_top, numeric=True))
        if self.beats_guessing is not False:
            columns.append(Column("", [Bar(share) for share in shares]))
        for title, cells in ({"direction": self.directions} | labels).items():
            if any(cells):
                columns.append(Column(title, [cells[position] or "" for position in shown]))
        return [Grid(columns), *rest_note(len(self) - len(shown))]


def across_folds(results: Sequence[Importance]) -> Importance:
    first = results[0]
    if len(methods := {result.method for result in results}) > 1:
        raise InputError(
            f"These models have different default kinds, {listing(sorted(methods))}. Choose a kind."
        )
    for result in results:
        if unshared := set(result.features) ^ set(first.features):
            raise InputError(
                f"The fold models must have the same columns, but only some have {listing(unshared)}."
            )
    by_name = [dict(zip(result.features, result.values, strict=True)) for result in results]
    samples = np.array([[values[name] for values in by_name] for name in first.features])
    labels = [label for label in first.by_class if all(label in result.by_class for result in results)]
    return Importance.of(
        first.method,
        first.features,
        samples.mean(axis=1),
        samples=samples,
        sampled_by="fold",
        classes=tuple(
            (label, across_folds([result.by_class[label] for result in results])) for label in labels
        ),
        notes=tuple(dict.fromkeys(note for result in results for note in result.notes)),
    )
