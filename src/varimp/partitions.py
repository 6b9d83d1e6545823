"""A Dask frame with its target and weights, worked on where it lies."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.data.table import Table, as_table
from varimp.data.target import checked_weights, no_weight
from varimp.errors import InputError
from varimp.work import Workers, blocks
from varimp.work.backends import sending_to_cluster

FAN_IN = 8  # how many results one task merges


def is_partitioned(table: Any) -> bool:
    return hasattr(table, "map_partitions") and hasattr(table, "ndim")


class Part(NamedTuple):
    """Some rows, on a worker."""

    X: pd.DataFrame
    y: Any
    given_weight: Any

    @property
    def table(self) -> Table:
        return as_table(self.X)

    @property
    def weight(self) -> Floats:
        return checked_weights(self.given_weight, len(self.X))


class Partitions:
    """Rows pair up by position, as they do in memory, however each of the three is cut."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, workers: Workers) -> None:
        import dask

        self._dask: Any = dask
        self._workers, given = workers, {"X": X, "y": y, "sample_weight": sample_weight}
        given = {name: one for name, one in given.items() if one is not None}
        for name, one in given.items():
            if not is_partitioned(one) or (one.ndim != 2 and name == "X"):
                raise InputError(
                    f"X must be a Dask frame and y and sample_weight Dask series, but {name} isn't."
                )
        pieces = self._planned_together(given)
        facts = self._compute(*map(self._task(_facts), pieces))
        places = {name: [place for place, fact in enumerate(facts) if fact.role == name] for name in given}
        starts = {
            name: np.cumsum([0, *(facts[place].n_rows for place in own)]) for name, own in places.items()
        }
        self._starts = np.unique(starts["X"])  # This leaves out the empty partitions.
        if not len(self) or not len(X.columns):
            raise InputError(f"The table is empty: it has {len(self):,} rows and {len(X.columns)} columns.")
        for name, own in starts.items():
            if own[-1] != len(self):
                raise InputError(f"X has {len(self):,} rows, but {name} has {own[-1]:,}.")
        if sample_weight is not None and not any(fact.has_weight for fact in facts):
            raise no_weight()
        cut = {name: self._recut([pieces[place] for place in places[name]], starts[name]) for name in given}
        absent = [None] * len(cut["X"])
        triples = zip(cut["X"], cut.get("y", absent), cut.get("sample_weight", absent), strict=True)
        self._parts = [self._task(Part)(*triple) for triple in triples]
        self.header = as_table(pd.DataFrame(index=[0], columns=X.columns))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def total[Found](
        self, function: Callable[..., Found], *common: Any, merge: Callable[..., Found]
    ) -> Found:
        """Merge `function(part, *common)` over the parts in order."""
        shared = [self._shared(one) for one in common]
        found = [self._task(function)(part, *shared) for part in self._parts]
        while len(found) > 1:
            merged = self._task(merge)
            found = [merged(found[some], *shared) for some in blocks(len(found), FAN_IN)]
        return self._compute(*found)[0]  # type: ignore[no-any-return]

    def on_one_worker[Found](
        self, function: Callable[..., Found], *common: Any, rows: Ints | None = None
    ) -> Found:
        """Call `function(part, *common)` with these rising rows, or all, as one part."""
        parts = self._parts
        if rows is not None:
            within = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
            parts = [self._task(_taken)(*one) for one in zip(parts, within, self._starts, strict=False)]
        whole = self._task(_joined)(parts)
        return self._compute(self._task(function)(whole, *map(self._shared, common)))[0]  # type: ignore[no-any-return]

    def on_piles[Found](
        self, n_piles: int, seed: int, function: Callable[..., Found], *common: Any
    ) -> list[Found]:
        """Deal the rows into piles at random, by their position alone, and call the function with each."""
        import dask.dataframe

        keys = self._starts + (seed % 2**20 << 40)
        frames = [self._task(_as_frame)(part, key) for part, key in zip(self._parts, keys, strict=False)]
        (empty,) = self._compute(frames[0].head(0))
        joined: Any = dask.dataframe.from_delayed(frames, meta=empty, verify_meta=False)
        piles = joined.shuffle(
            "key", npartitions=n_piles, ignore_index=True, shuffle_method="tasks"
        ).to_delayed()
        shared, names = [self._shared(one) for one in common], self.header.data.columns
        return self._compute(
            *(self._task(function)(self._task(_as_part)(pile, names), *shared) for pile in piles)
        )

    def _planned_together(self, given: dict[str, Any]) -> list[Any]:
        """Every partition of all three, boxed, from one plan.

        Planned apart, each would get its own copy of any sort or shuffle, with the rows in another order.
        """
        import dask.dataframe

        empty = pd.Series(dtype=object)
        boxed = [
            one.map_partitions(_boxed, role, meta=empty).clear_divisions() for role, one in given.items()
        ]
        return list(dask.dataframe.concat(boxed).to_delayed())

    def _recut(self, partitions: Sequence[Any], starts: Ints) -> list[Any]:
        """The same rows, cut where X is."""
        cut = []
        for start, end in zip(self._starts[:-1], self._starts[1:], strict=True):
            touched = range(np.searchsorted(starts, start, "right") - 1, np.searchsorted(starts, end))
            pieces = [partitions[one] for one in touched]
            cut.append(self._task(_between)(pieces, start - starts[touched[0]], end - starts[touched[0]]))
        return cut

    def _task(self, function: Callable[..., Any]) -> Any:
        return self._dask.delayed(function, pure=False)

    def _shared(self, value: Any) -> Any:
        """One task gives it to all others, so that it is sent once and Dask doesn't look inside."""
        return self._task(partial(operator.getitem, [value], 0))()

    def _compute(self, *tasks: Any) -> list[Any]:
        with sending_to_cluster:
            return list(self._dask.compute(*tasks, num_workers=self._workers.threads))


def stacked(frames: Sequence[Any]) -> Any:
    """Frames or series end to end, with the levels of their categories united."""
    from dask.dataframe.dispatch import concat

    return frames[0] if len(frames) == 1 else concat(list(frames), uniform=True, ignore_index=True)


class _Facts(NamedTuple):
    role: str
    n_rows: int
    has_weight: bool


def _boxed(rows: Any, role: str) -> pd.Series:
    return pd.Series([(role, rows)], dtype=object)


def _facts(box: pd.Series) -> _Facts:
    role, rows = box.item()
    return _Facts(role, len(rows), role == "sample_weight" and bool(np.any(rows != 0)))


def _between(boxes: Sequence[pd.Series], start: int, end: int) -> Any:
    return stacked([box.item()[1] for box in boxes]).iloc[start:end]


def _taken(part: Part, rows: Ints, start: int) -> Part:
    return Part._make(None if one is None else one.iloc[rows - start] for one in part)


def _joined(parts: Sequence[Part]) -> Part:
    return Part._make(None if each[0] is None else stacked(each) for each in zip(*parts, strict=True))


def _as_frame(part: Part, first_key: int) -> pd.DataFrame:
    """Everything in one frame, with columns named by their role and position."""
    frames = {role: pd.DataFrame(one) for role, one in part._asdict().items() if one is not None}
    columns = {
        f"{role} {position}": frame.iloc[:, position].reset_index(drop=True)
        for role, frame in frames.items()
        for position in range(frame.shape[1])
    }
    return pd.DataFrame(columns).assign(key=first_key + np.arange(len(part.X)))


def _as_part(pile: pd.DataFrame, names: pd.Index) -> Part:
    pile = pile.sort_values("key", ignore_index=True)
    X, y, weight = (pile.filter(regex=f"^{role} ") for role in Part._fields)
    return Part(X.set_axis(names, axis=1), y, weight.iloc[:, 0] if weight.shape[1] else None)
