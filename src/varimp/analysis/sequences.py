"""An array of (rows, steps, channels) as a table with one column per channel."""

from collections.abc import Hashable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varimp.data.table import Table, as_table, default_names
from varimp.errors import InputError, failing, listing, reading


def with_channels(source: Any, target: Any) -> tuple[Any, Any, Table | None]:
    """The source and the target as `analyze` reads them, and any sequences behind them.

    A channel's column is one blend of its steps. It serves only to screen and relate the channels.
    """
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".npz":
        array, others = _read_npz(Path(source).expanduser())
    elif isinstance(source, np.ndarray) and source.ndim == 3:
        if np.shape(target) != (len(source),):
            raise InputError(
                f"With an array of three axes, target must have a value for each of its {len(source):,} rows."
            )
        array, others, target = source, {"y": np.asarray(target)}, "y"
    else:
        return source, target, None
    with failing("The sequences must hold numbers"):
        blends = np.random.default_rng(0).random(array.shape[1]) @ np.nan_to_num(array.astype(float))
    return (
        pd.DataFrame(blends, columns=list(default_names(array.shape[2]))).assign(**others),
        target,
        as_table(array),
    )


def _read_npz(path: Path) -> tuple[Any, dict[str, Any]]:
    with reading(path):
        path.stat()
    with failing(f"Can't read {path} as NumPy arrays"), np.load(path, allow_pickle=False) as saved:
        arrays = dict(saved)
    cubes = [array for array in arrays.values() if array.ndim == 3]
    if len(cubes) != 1:
        raise InputError(
            f"{path} must hold one array of (rows, steps, channels), but it has {listing(arrays)}. Save a "
            "plain table as CSV or Parquet."
        )
    return cubes[0], {name: array for name, array in arrays.items() if array.shape == (len(cubes[0]),)}


def channels_of(sequences: Table) -> dict[Hashable, list[Hashable]]:
    """Each channel's columns."""
    width = sequences.n_steps
    return {
        sequences.shown(start): list(sequences.names[start : start + width])
        for start in range(0, len(sequences.names), width)
    }
