"""Parquet files and folders, read only as far as they are needed."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from varimp.arrays import Ints
from varimp.data.table import Table, as_table
from varimp.errors import InputError, failing, listing, option
from varimp.work.memory import require_memory

ENDINGS = (".parquet", ".pq")
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def is_parquet(path: Path) -> bool:
    return any(_files(path)) if path.is_dir() else path.suffix.lower() in ENDINGS


def _files(folder: Path) -> list[Path]:
    """In the order that people number them, without those that writers keep for themselves."""
    found = [
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in ENDINGS
        and file.is_file()
        and not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
    ]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file)))


def named_columns(schema: Any) -> list[str]:
    return [name for name in schema.names if not _UNNAMED_INDEX.fullmatch(name)]


class Parquet:
    def __init__(self, path: Path, use_threads: bool) -> None:
        path.stat()
        self._path, self._use_threads = path, use_threads
        self._files = [str(file.resolve()) for file in (_files(path) if path.is_dir() else [path])]
        with self._reading():
            folders = (
                {"partitioning": "hive", "partition_base_dir": str(path.resolve())} if path.is_dir() else {}
            )
            first = pyarrow.dataset.dataset(self._files, **folders)
            schemas = [file.physical_schema for file in first.get_fragments()]
            for file, schema in zip(self._files, schemas, strict=True):
                if unshared := set(named_columns(schema)) ^ set(named_columns(schemas[0])):
                    raise InputError(
                        f"Of {self._files[0]} and {file}, only one has {listing(sorted(unshared))}."
                    )
            schema = pa.unify_schemas([first.schema, *schemas], promote_options="permissive")
            self._dataset = pyarrow.dataset.dataset(self._files, schema.remove_metadata(), **folders)
            self._sizes = [file.count_rows() for file in self._dataset.get_fragments()]
        self.names = named_columns(schema)

    def __len__(self) -> int:
        return sum(self._sizes)

    def read(self, names: list[Any], rows: Ints | None = None) -> Table:
        n_rows = len(self) if rows is None else len(rows)
        require_memory(
            20 * n_rows * len(names),
            f"Reading {n_rows:,} rows and {len(names):,} columns of {self._path}",
            f"Give fewer files, lower {option('max_rows')}, or run explain on a Dask cluster.",
        )
        with self._reading():
            scanner = self._dataset.scanner(
                columns=names, batch_readahead=1, fragment_readahead=1, use_threads=self._use_threads
            )
            return as_table(
                (scanner.to_table() if n_rows == len(self) else scanner.take(rows)).to_pandas(
                    use_threads=self._use_threads
                )
            )

    def on_workers(self) -> Any:
        """A Dask frame with a partition for each row group. The workers must see the same files."""
        import dask.dataframe

        schema, names = self._dataset.schema, self.names
        groups = [group for file in self._dataset.get_fragments() for group in file.split_by_row_group()]
        empty: pd.DataFrame = schema.empty_table().select(names).to_pandas()
        return dask.dataframe.from_map(
            _read_group, groups, schema=schema, names=names, meta=empty, enforce_metadata=False
        )

    def _reading(self) -> Any:
        return failing(f"Can't read {self._path} as Parquet")


def _read_group(group: Any, schema: Any, names: list[str]) -> Any:
    with failing(f"A worker can't read {group.path}"):
        return group.to_table(schema, names).to_pandas()
