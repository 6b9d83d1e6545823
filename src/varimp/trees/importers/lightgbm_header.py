"""What a LightGBM model says about its columns and outputs, apart from its trees."""

import json
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from varimp.data.coding import is_categorical
from varimp.data.table import Table
from varimp.errors import InputError
from varimp.trees.importers.base import MAX_OUTPUTS, bounded

type Levels = tuple[Hashable, ...]

UNUSED = "none"  # in place of the values of a column that had nothing to split on


@dataclass(frozen=True, kw_only=True)
class Header:
    feature_names: tuple[str, ...]
    # Per column: "[low:high]" for numbers, "-1:2:0:1" for the codes of categories, or UNUSED.
    feature_infos: tuple[str, ...]
    # The levels of the training frame's category columns, in order. Which columns those were isn't stored.
    level_lists: tuple[Levels, ...]
    objective: str
    n_outputs: int

    @property
    def names(self) -> tuple[str, ...] | None:
        defaults = tuple(f"Column_{position}" for position in range(len(self.feature_names)))
        return None if self.feature_names == defaults else self.feature_names

    @property
    def n_classes(self) -> int:
        if self.n_outputs > 1:
            return self.n_outputs
        return 2 if self.objective == "binary" else 0

    @property
    def categories(self) -> dict[int, Levels]:
        """The levels of those columns whose position can be told without a table.

        They are normally the columns that are split as categories. But an ordered category is split as a
        number, and a column of whole numbers can be declared a category without having any levels.
        """
        for candidates in (self._declared, range(len(self.feature_infos))):
            earliest = self._first_fits(self.level_lists, candidates)
            if len(earliest) == len(self.level_lists):
                latest = self._first_fits(self.level_lists[::-1], reversed(candidates))[::-1]
                spans = zip(earliest, latest, self.level_lists, strict=True)
                return {first: levels for first, last, levels in spans if first == last}
        return {}

    def categories_in(self, table: Table) -> dict[int, Levels]:
        """The levels of all category columns of a table that has the model's columns."""
        if not self.level_lists or not table.is_frame:
            return {}
        columns = {position: table.column(position) for position in range(len(table.names))}
        typed = {at for at, column in columns.items() if isinstance(column.dtype, pd.CategoricalDtype)}
        labelled = {at for at, column in columns.items() if is_categorical(column)}
        guesses = (labelled, typed, labelled.union(self._declared), labelled.union(self.categories))
        for positions in guesses:
            if len(positions) == len(self.level_lists):
                return dict(zip(sorted(positions), self.level_lists, strict=True))
        raise InputError(
            f"The model was fitted on {len(self.level_lists)} category columns, and it isn't clear which of "
            "these they are. Give them the pandas category dtype."
        )

    @property
    def _declared(self) -> Sequence[int]:
        infos = enumerate(self.feature_infos)
        return [position for position, info in infos if info != UNUSED and not info.startswith("[")]

    def _first_fits(self, level_lists: Sequence[Levels], candidates: Iterable[int]) -> list[int]:
        """For each list in turn, the next candidate that could hold its codes, until they run out."""
        positions: list[int] = []
        for position in candidates:
            if len(positions) == len(level_lists):
                break
            if _could_be_codes(self.feature_infos[position], len(level_lists[len(positions)])):
                positions.append(position)
        return positions


def _could_be_codes(info: str, n_levels: int) -> bool:
    if info == UNUSED:
        return True
    lowest = 0 if info.startswith("[") else -1  # The code -1 stands for missing values.
    values = [float(value) for value in info.strip("[]").split(":")]
    return all(value.is_integer() and lowest <= value < n_levels for value in values)


def spell(name: Hashable) -> str:
    return str(name).replace(" ", "_")


def header_fields(text: str) -> dict[str, str]:
    head = text.partition("\nTree=")[0].partition("\nend of trees")[0]
    lines = filter(None, head.split("\n"))  # Unlike splitlines, it leaves odd characters in names alone.
    return dict(line.partition("=")[::2] for line in lines)


def read_header(text: str) -> Header:
    fields = header_fields(text)
    names, infos = fields["feature_names"].split(" "), fields["feature_infos"].split(" ")
    if not len(names) == len(infos) == int(fields["max_feature_idx"]) + 1:
        raise ValueError("the columns don't match their count")
    _, has_levels, stored = text.rpartition("\npandas_categorical:")
    level_lists = json.loads(stored) if has_levels else None
    return Header(
        feature_names=tuple(names),
        feature_infos=tuple(infos),
        level_lists=tuple(tuple(levels) for levels in level_lists or ()),
        objective=fields.get("objective", "custom").partition(" ")[0],
        n_outputs=bounded("outputs", fields["num_tree_per_iteration"], MAX_OUTPUTS),
    )
