"""One method's value for each column."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints, frozen
from varimp.data.positive import chance_of
from varimp.errors import InputError, listing, unknown, whole_number
from varimp.results.base import Result, UnknownName, drawn, feature_index
from varimp.results.meanings import INTERVAL, METHODS, RANK
from varimp.stats.inference import LEVEL, adjust, infer, p_unequal
from varimp.stats.ranks import rank_ranges, settled_tops
from varimp.views.charts import Bars, Dots
from varimp.views.document import (
    MOST_BARS,
    MOST_ROWS_SHOWN,
    Bar,
    Block,
    Column,
    Figure,
    Grid,
    Heading,
    Paragraph,
    Terms,
    figure,
    figures,
    intervals,
    names,
    p_text,
    percents,
    rest_note,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_FOLDS_SHOWN, MOST_SEGMENTS_DRAWN, MANY = 5, 6, 1000
SMALL_SEGMENT = 100
BY_SEGMENT = "Each figure is from the same models, fitted to all segments, and scored on one segment's rows."

IN_PERCENT = " Percents are of the whole table's signal, so a segment's needn't add up to 100."

Form = Literal["difference", "ratio"]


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
    positive : label or None
        The class that `directions` are about.
    baseline : float or None
        The metric with every column in place.
    route : str or None
        How a method with several ways to compute it did so.
    n_rows, n_independent : int or None
        The rows scored, and how many independent rows, groups or stretches of time they make.
    beats_guessing : bool or None
        Whether the model does, for a method that scores rows. If not, the first note gives likely causes.
    buckets, rows_digest : ndarray of shape (features, 48) or (0,), and str
        Each value's error over hashed buckets of the rows, and a digest of those rows' targets. They pair
        columns for the ranks, and results for `difference`.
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
    segments: tuple[tuple[Any, Importance], ...] = ()
    buckets: Floats = field(default_factory=lambda: np.empty(0))
    rows_digest: str = ""
    positive: Any = None
    higher_levels: tuple[str, ...] = ()  # for each column of two labels, the one that its direction is about

    def __post_init__(self) -> None:
        super().__post_init__()
        vectors = (self.values, self.low, self.high, self.errors, self.p_values)
        matrices = (self.samples, self.halves)
        shapes = {v.shape for v in vectors} | {m.shape[:-1] for m in matrices} | {(len(self.directions),)}
        shapes |= {self.buckets.shape[:-1]} if self.buckets.size else set()
        shapes |= {(len(self.higher_levels),)} if self.higher_levels else set()
        shapes |= {(len(one),) for _, one in self.segments}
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
        return Importance(**{one.name: getattr(self, one.name) for one in fields(Importance)})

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
    def by_segment(self) -> Mapping[Hashable, Importance]:
        """The importance on each segment's rows. Empty unless `segments` was given."""
        return MappingProxyType(dict(self.segments))

    @property
    def segment_p_values(self) -> Floats:
        """For "it differs between the segments", adjusted for the number of columns by Holm's method."""
        if len(each := list(self.by_segment.values())) < 2:
            return np.full(len(self), np.nan)
        values, errors = (np.array([getattr(one, name) for one in each]) for name in ("values", "errors"))
        sizes = np.array([one.n_observations for one in each], float)
        # A small segment's errors are too often small by luck, so they count as at least the table's.
        usual = self.errors * np.sqrt(self.n_observations / sizes)[:, None] * (sizes < SMALL_SEGMENT)[:, None]
        return adjust(p_unequal(values, np.maximum(errors, usual), sizes), "holm")

    @property
    def n_observations(self) -> int:
        """For degrees of freedom. A few methods of format 1 don't say, and had many."""
        return self.n_independent or self.n_rows or MANY

    @property
    def rank_low(self) -> Floats:
        """Each column's best rank, 1 being the top. With `rank_high`, all ranges hold together at 95%."""
        return np.asarray(self._ranks[0])

    @property
    def rank_high(self) -> Floats:
        """Each column's worst rank. Both are NaN where there are no intervals."""
        return np.asarray(self._ranks[1])

    @cached_property
    def _ranks(self) -> Floats:
        if not self.has_ranks:
            return frozen(np.full((2, len(self)), np.nan))
        return frozen(
            np.array(rank_ranges(self.values, self.errors, self.buckets, self.n_observations), float)
        )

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
        classes = [
            (labels[code] if labels else code, one.renamed(features, labels)) for code, one in self.classes
        ]
        others = [one.renamed(features, labels) for one in self.other_metrics]
        segments = tuple((label, one.renamed(features, labels)) for label, one in self.segments)
        return replace(
            self,
            features=tuple(features),
            classes=tuple(classes),
            other_metrics=tuple(others),
            segments=segments,
            positive=labels[self.positive] if labels and self.positive is not None else self.positive,
        )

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
        if self.has_ranks:
            columns |= {"rank_low": self.rank_low.astype(int), "rank_high": self.rank_high.astype(int)}
        columns |= {f"segment {label}": one.values for label, one in self.segments}
        if self.segments:
            columns["segment_p_value"] = self.segment_p_values
        return pd.DataFrame(columns, index=feature_index(self.features)).iloc[self.order]

    def plot(self, ax: Axes | None = None, *, kind: str = "bars", top: int = 30) -> Axes:
        """Draw the `top` features: as "bars" with intervals, or their "spread" over the samples."""
        shown = self.order[: whole_number("top", top, 1)]
        if kind not in ("bars", "spread"):
            raise unknown("kind of plot", kind, ("bars", "spread"))
        if kind == "bars":
            return drawn(self.bars(shown), ax)
        return drawn(
            Dots(self.labels(shown), self.samples[shown], (), self.title, self.null, self.values[shown]), ax
        )

    def labels(self, places: Ints) -> list[str]:
        return [self.label(place) for place in places.tolist()]

    def bars(self, places: Ints) -> Bars:
        values, low, high = self.values[places], self.low[places], self.high[places]
        return Bars(
            self.labels(places), values, figures(values.tolist()), self.title, low, high, origin=self.null
        )

    @property
    def has_ranks(self) -> bool:
        return not np.isnan(self.errors).any()

    def rank_text(self, position: int) -> str:
        low, high = int(self.rank_low[position]), int(self.rank_high[position])
        return str(low) if low == high else f"{low}-{high}"

    def settled(self) -> str:
        """Which leading places are sure, in a sentence."""
        tops = settled_tops(self.rank_high.astype(int))
        n_places = sum(top == place for place, top in enumerate(tops, 1))
        if n_places == len(self) - 1:
            return "Every place is settled."
        places = "First place is" if n_places == 1 else f"Places 1 to {n_places} are"
        if not (sets := [top for top in tops if top > n_places]):
            return f"{places} settled." if n_places else "No leading place is settled."
        if n_places:
            return f"{places} settled, and so is which columns make the top {sets[0]}."
        return f"It is settled which columns make the top {sets[0]}, but not which comes first."

    def segment_blocks(self, full: bool, whole: float = np.nan) -> list[Block]:
        """The values by segment: as percents of `whole`, if that is given."""
        if not self.segments:
            return []
        shown, p_values = self.order[: None if full else MOST_ROWS_SHOWN], self.segment_p_values
        values = np.column_stack([one.values[shown] for _, one in self.segments])
        titles, like = [str(label) for label, _ in self.segments], values.ravel().tolist()
        columns = [Column("column", self.labels(shown))]
        for title, own in zip(titles, values.T.tolist(), strict=True):
            columns.append(Column(title, percents(own, whole) if whole > 0 else figures(own, like), own))
        differs = p_values[shown] < LEVEL
        texts = [f"yes (p {p_text(one)})" if one < LEVEL else "" for one in p_values[shown]]
        label, scale = ("Share of the signal, in percent", 100 / whole) if whole > 0 else (self.title, 1)
        picture = Dots(self.labels(shown[:MOST_BARS]), scale * values[:MOST_BARS], titles, label, self.null)
        found = names("These matter more in some segments than in others", self.labels(shown[differs]), full)
        return [
            Heading("By segment"),
            *(
                (found or [Paragraph("No difference between the segments can be told from chance.")])
                if full
                else []
            ),
            *[Figure(picture)] * (len(titles) <= MOST_SEGMENTS_DRAWN),
            Grid([*columns, Column("differs", texts)]),
            Paragraph(BY_SEGMENT + IN_PERCENT * (whole > 0), "note"),
        ]

    @property
    def title(self) -> str:
        return f"{self.method} ({self.metric}, {self.form})" if self.metric else self.method

    def document(self, full: bool = False) -> list[Block]:
        baseline = "" if self.baseline is None else f": baseline {figure(self.baseline)}"
        n_warnings = int(self.beats_guessing is False)
        return [
            Heading(self.title + baseline),
            *(Paragraph(note, "warning") for note in self.notes[:n_warnings]),
            *([Paragraph(METHODS[self.method], "lead")] if full and self.method in METHODS else []),
            *([] if n_warnings else [Figure(self.bars(self.order[:MOST_BARS]))]),
            *self.ranking(full),
            *(Paragraph(note, "note") for note in self.notes[n_warnings:]),
            *self.segment_blocks(full),
        ]

    def ranking(self, full: bool) -> list[Block]:
        """The ranked table, and what its columns mean."""
        shown = self.order[: None if full else MOST_ROWS_SHOWN]
        excess = self.values[shown] - self.null
        shares = excess / excess[0] if excess[0] > 0 else np.zeros(len(shown))
        values, terms = self.values[shown].tolist(), dict[str, str]()

        def like_values(title: str, numbers: Floats) -> Column:
            return Column(title, figures(numbers[shown].tolist(), like=values), numbers[shown])

        columns = [Column("column", self.labels(shown)), like_values("value", self.values)]
        if not np.isnan(self.low).all():
            low, high = (figures(bound[shown].tolist(), like=values) for bound in (self.low, self.high))
            columns.append(Column("95% interval", intervals(low, high), self.low[shown]))
            terms |= {"95% interval": INTERVAL} if full else {}
        elif self.sampled_by == "fold":
            folds = self.samples.T if self.samples.shape[1] <= MOST_FOLDS_SHOWN else ()
            columns.append(like_values("spread", self.spread))
            columns += [like_values(f"fold {number}", fold) for number, fold in enumerate(folds, 1)]
        if is_ranked := self.has_ranks and self.beats_guessing is not False and len(self) > 1:
            columns.append(self.rank_column(shown))
            terms |= {"rank": RANK} if full else {}
        if self.method == "share":
            columns.append(Column("of signal", percents(values, self.signal), values))
        elif self.beats_guessing is not False:
            columns.append(
                Column("of top", [f"{share:z.0%}" if excess[0] > 0 else "" for share in shares], values)
            )
        if self.beats_guessing is not False:
            columns.append(Column("", [Bar(share) for share in shares]))
        if any(self.directions):
            columns.append(Column("direction", list(map(self.direction_text, shown.tolist()))))
            outcome = "the prediction" if self.positive is None else chance_of(self.positive, 2)
            terms["direction"] = f"what a higher value, or the label named, does to {outcome}"
        return [
            Grid(columns),
            *rest_note(len(self) - len(shown)),
            *([Paragraph(self.settled())] if is_ranked else []),
            *([Terms(terms)] if terms else []),
        ]

    def rank_column(self, places: Ints) -> Column:
        return Column(
            "rank", list(map(self.rank_text, places.tolist())), (self.rank_low + self.rank_high)[places]
        )

    def direction_text(self, position: int) -> str:
        word, level = (
            self.directions[position] or "",
            self.higher_levels[position] if self.higher_levels else "",
        )
        return f"{level} {word}".strip() if word in ("raises", "lowers") else word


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
