"""A path or a frame as typed rows. A Parquet table is never read whole unless all of it is asked for."""

from collections.abc import Hashable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from varimp.arrays import Ints
from varimp.data.table import Table, as_table
from varimp.errors import reading
from varimp.io.formats import read_table
from varimp.io.gaps import with_gaps
from varimp.io.parquet import Parquet, is_parquet
from varimp.io.settings import Reading
from varimp.io.type_inference import with_meaning


class TableSource:
    """`header` has the columns' names, and `notes` says what had to be decided in reading."""

    def __init__(self, given: Any, settings: Reading) -> None:
        self._settings, self.notes = settings, list[str]()
        self.parquet: Parquet | None = None
        if not isinstance(given, str | PathLike):
            self.header = with_meaning(as_table(given), settings)
            return
        with reading(given):
            if is_parquet(path := Path(given).expanduser()):
                self.parquet = Parquet(path, settings.workers.threads > 1)
                self.header = as_table(
                    pd.DataFrame(index=range(min(len(self), 1)), columns=self.parquet.names)
                )
            else:
                self.header = read_table(path, settings, self.notes)

    def __len__(self) -> int:
        return len(self.header if self.parquet is None else self.parquet)

    def column(self, name: Hashable, verbatim: bool = False) -> Any:
        position = self.header.position(name)
        if self.parquet is None:
            return self.header.column(position)
        if verbatim:
            return self.parquet.read([name]).column(0)
        settings = replace(
            self._settings, categorical=(name,) if name in self._settings.categorical else (), verbatim=None
        )
        return with_meaning(self.parquet.read([name]), settings).column(0)

    def target(self, name: Hashable) -> Any:
        """The column, in which words such as `NA` are missing unless they fit in with its classes."""
        column = self.column(name)
        return column if name in self._settings.categorical else with_gaps(column, name, self.notes)

    def take(self, rows: Ints) -> Table:
        """`rows` are distinct and rising."""
        if self.parquet is None:
            return self.header if len(rows) == len(self) else self.header.take(rows)
        return with_meaning(self.parquet.read(self.parquet.names, rows), self._settings)
