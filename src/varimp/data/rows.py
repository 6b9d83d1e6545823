"""How rows hang together, and the folds that respect it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold, check_cv

from varimp.arrays import Floats, Ints
from varimp.data.coding import as_numbers, is_categorical, is_date
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.errors import InputError, failing, refusing, whole_number

DEFAULT_FOLDS, FEW_EFFECTIVE = 5, 30
TIME_BLOCKS = 24  # Intervals treat this many stretches of time as independent.
LONGEST_GROUPS = 0.1  # of the whole time


class Split(NamedTuple):
    train: Ints
    test: Ints  # distinct and rising


@dataclass(frozen=True, eq=False)
class RowStructure:
    """How the rows hang together: in time, in groups, or not at all."""

    time: Floats | None = None
    groups: Ints | None = None
    gap: int = 0
    notes: tuple[str, ...] = ()  # on what was noticed, and not given

    @property
    def independent(self) -> bool:
        return self.time is None and self.groups is None

    @cached_property
    def is_panel(self) -> bool:
        """Whether groups last through much of the time, so that no cut in time leaves them whole."""
        if self.time is None or self.groups is None:
            return False
        places = pd.Series(self.time).rank(pct=True).groupby(self.groups)
        return bool((places.transform("max") - places.transform("min")).mean() > LONGEST_GROUPS)

    @cached_property
    def clusters(self) -> Ints | None:
        """For each row, the set of rows that its error may go with. A panel has two, as (2, rows)."""
        if self.time is None:
            return self.groups
        stretches = stretches_of(self.time, TIME_BLOCKS)
        return np.array([stretches, self.groups]) if self.is_panel else stretches

    def take(self, rows: Ints) -> RowStructure:
        time, groups = (None if labels is None else labels[rows] for labels in (self.time, self.groups))
        return RowStructure(time, groups, self.gap, self.notes)  # type: ignore[arg-type]

    def with_queries(self, query: Ints | None) -> RowStructure:
        """A query's rows stay together, at the time of its first."""
        if query is None:
            return self
        if self.groups is not None and not lies_within(query, self.groups):
            raise InputError("cv_groups parts the rows of a query. Each query must lie within one group.")
        time = None if self.time is None else pd.Series(self.time).groupby(query).transform("min").to_numpy()
        return replace(self, time=time, groups=query if self.groups is None else self.groups)

    def splits(self, cv: Any, table: Table, target: Target, seed: int) -> list[Split]:
        """A number of folds goes forward in time, or else is shuffled and keeps groups or class shares."""
        cv = DEFAULT_FOLDS if cv is None else cv
        if isinstance(cv, Integral) and self.time is not None:
            splits = _forward(self.time, whole_number("cv", cv, 1))
            if self.groups is not None and self.is_panel:
                splits = _by_halves(splits, self.groups, seed)
        else:
            splits = self._from_splitter(cv, table, target, seed)
        if self.time is not None:
            splits = [self._kept_apart(self.time, split, number) for number, split in enumerate(splits, 1)]
        try:
            _check(splits, target)
        except InputError as error:  # If the caller didn't ask for such folds, the notes say why they came.
            raise InputError(" ".join([str(error), *self.notes])) from None
        return splits

    def one_of_each(self, n_rows: int) -> Ints:
        """Each group's first row, in the table's order."""
        return np.sort(np.unique(np.arange(n_rows) if self.groups is None else self.groups, True)[1])

    def n_independent(self, rows: Ints, weight: Floats) -> int:
        """How many observations these rows make. If a few hold nearly all the weight, it is those few."""
        if self.clusters is None:
            return _n_effective(weight[rows])
        return min(_n_effective(np.bincount(way[rows], weight[rows])) for way in np.atleast_2d(self.clusters))

    def _from_splitter(self, cv: Any, table: Table, target: Target, seed: int) -> list[Split]:
        if isinstance(cv, Integral):
            n_folds = whole_number("cv", cv, 2)
            stratify = target.n_strata > 1 and np.bincount(target.strata).max() >= n_folds
            if (
                stratify
                and self.groups is not None
                and (splits := _by_class(self.groups, target, n_folds, seed))
            ):
                return splits
            kind = GroupKFold if self.groups is not None else StratifiedKFold if stratify else KFold
            cv = kind(n_folds, shuffle=True, random_state=seed)
        everything = np.arange(len(table))
        with refusing("The folds can't be made: "):
            pairs = list(check_cv(cv).split(table.data, target.given, self.groups))
        try:
            splits = [Split(everything[train], np.unique(everything[test])) for train, test in pairs]
        except IndexError as error:
            raise InputError(f"cv must give pairs of row positions below {len(table):,}: {error}.") from error
        if self.groups is not None and parts_groups(splits, self.groups):
            raise InputError(
                "This cv puts rows of one group on both sides. Give a number, or a group splitter."
            )
        return splits

    def _kept_apart(self, time: Floats, split: Split, number: int) -> Split:
        """Leave out the last `gap` rows before the test rows, and any of their groups' earlier rows."""
        train, start = split.train, time[split.test].min(initial=np.inf)
        if (time[train] >= start).any():
            raise InputError(f"With time, folds must go forward, and fold {number} doesn't.")
        earlier = np.sort(time[time < start])
        if self.gap:
            train = train[time[train] < earlier[max(len(earlier) - self.gap, 0)]] if len(earlier) else train
            if len(split.train) and not len(train):
                raise InputError(f"The gap leaves fold {number} no training rows. Lower gap or cv.")
        if self.groups is not None:
            train = train[~np.isin(self.groups[train], self.groups[split.test])]
        return Split(train, split.test)


def _n_effective(totals: Floats) -> int:
    effective, n_clusters = 1 / np.square(totals / totals.sum()).sum(), np.count_nonzero(totals)
    return round(effective) if effective < min(FEW_EFFECTIVE, n_clusters / 4) else int(n_clusters)


def _by_halves(splits: Sequence[Split], groups: Ints, seed: int) -> list[Split]:
    """Each split once for each half of the groups, which is then tested on the other half's past."""
    distinct, members = np.unique(groups, return_inverse=True)
    halves = np.random.default_rng(seed).permutation(len(distinct))[members] % 2
    parts = (Split(train, test[halves[test] == half]) for train, test in splits for half in (0, 1))
    return [split for split in parts if len(split.test)]


def _by_class(groups: Ints, target: Target, n_folds: int, seed: int) -> list[Split]:
    """Stratified folds of whole groups, if each group is of one class, as copies are."""
    _, firsts, members = np.unique(groups, return_index=True, return_inverse=True)
    strata = target.strata[firsts]
    if (strata[members] != target.strata).any() or np.bincount(strata).min() < n_folds:
        return []
    folds = StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(strata, strata)
    return [Split._make(np.flatnonzero(np.isin(members, side)) for side in fold) for fold in folds]


def stretches_of(time: Floats, n_stretches: int) -> Ints:
    """Each row's stretch of time. They have like numbers of rows, and ties stay together."""
    return np.searchsorted(np.sort(time), time) * n_stretches // len(time)


def lies_within(groups: Ints, others: Ints) -> bool:
    """Whether each of the groups is part of just one of the others."""
    _, firsts, members = np.unique(groups, return_index=True, return_inverse=True)
    return bool((others[firsts[members]] == others).all())


def parts_groups(splits: Sequence[Split], groups: Ints) -> bool:
    return any(np.isin(groups[test], groups[train]).any() for train, test in splits)


def read_structure(
    table: Table, time: Any = None, gap: int = 0, cv_groups: Any = None
) -> tuple[RowStructure, Table]:
    """The structure, and the table without a named column of groups or of dates."""
    time, cv_groups = (option if is_given(option) else None for option in (time, cv_groups))
    gap, withheld = whole_number("gap", gap, 0), set()
    if gap and time is None:
        raise InputError("gap counts rows in time order, so it needs time.")
    times = groups = None
    if time is not None:
        column = per_row(table, time, "time")
        if is_name(time) and (is_date(column) or is_categorical(column)):
            withheld.add(time)
        if is_categorical(column):
            raise InputError(
                "time must hold numbers or dates, but it holds text. Convert it with pandas.to_datetime."
            )
        if np.isnan(times := as_numbers(column, "time")).any():
            raise InputError(f"time is missing in {np.isnan(times).sum():,} rows. Every row needs one.")
    if cv_groups is not None:
        groups = as_groups(per_row(table, cv_groups, "cv_groups"), len(table), "cv_groups")
        if is_name(cv_groups):
            withheld.add(cv_groups)
    return RowStructure(times, groups, gap), table.without(withheld)


def among(cv: Any, rows: Ints, n_rows: int) -> Any:
    """`cv` for just these rows of a table: pairs of positions follow their rows."""
    cv = list(cv.split()) if isinstance(cv, PredefinedSplit) else cv
    if cv is None or isinstance(cv, Integral | str) or hasattr(cv, "split") or len(rows) == n_rows:
        return cv
    with failing("cv must give pairs of row positions"):
        return [[np.flatnonzero(np.isin(rows, np.arange(n_rows)[side])) for side in pair] for pair in cv]


def is_given(option: Any) -> bool:
    """None leaves it to varimp to notice how rows hang together, and False says that they don't."""
    return option is not None and option is not False


def is_name(option: Any) -> bool:
    """Whether an option names a column, rather than giving a value for each row."""
    return is_given(option) and np.ndim(option) == 0


def as_groups(labels: Any, n_rows: int, name: str) -> Ints:
    """Missing is a label like any other."""
    if np.shape(labels) != (n_rows,):
        raise InputError(f"{name} must have one value for each of the {n_rows:,} rows.")
    return np.asarray(pd.factorize(pd.Series(labels), use_na_sentinel=False)[0])


def per_row(table: Table, option: Any, name: str) -> Any:
    """The values of an option that names a column or gives one for each row."""
    if is_name(option):
        return table.column(table.position(option))
    if np.shape(option) != (len(table),):
        raise InputError(f"{name} must name a column, or have one value for each of the {len(table):,} rows.")
    return pd.Series(option if isinstance(option, pd.Series | pd.Index) else np.asarray(option))


def _forward(time: Floats, n_folds: int) -> list[Split]:
    """Cut time into n + 1 stretches with like numbers of rows, and test on each but the first."""
    stretch = stretches_of(time, n_folds + 1)
    if len(tested := np.unique(stretch)[1:]) == 0:
        raise InputError("time has too few distinct values to make folds.")
    return [Split(np.flatnonzero(stretch < one), np.flatnonzero(stretch == one)) for one in tested]


def _check(splits: list[Split], target: Target) -> None:
    if not splits:
        raise InputError("cv gave no folds. A generator of splits can be used only once.")
    for number, (train, test) in enumerate(splits, 1):
        if not target.weight[train].any() or not target.weight[test].any():
            raise InputError(f"Fold {number} has no training rows or no test rows that carry weight.")
        if np.isin(test, train).any():
            raise InputError(f"Fold {number} tests on rows that it trains on.")
        if not (seen := np.bincount(target.strata[train], minlength=target.n_strata)).all():
            raise InputError(
                f"Fold {number} has no training rows of class {target.task.classes[seen.argmin()]!r}. "
                "Merge or remove that class, or use other folds."
            )


def cross_fitted(splits: Sequence[Split]) -> bool:
    """Whether rows train the models that score one another, as in K folds and unlike forward ones."""
    return any(np.isin(test, splits[0].train).any() for _, test in splits)
