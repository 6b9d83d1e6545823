"""Write results to disk."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from varimp.errors import InputError, listing

FORMAT_VERSION = 2
ENDINGS = (".html", ".md", ".csv", ".json")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_output(path: Path) -> None:
    """Refuse a path that can't be saved to."""
    if path.suffix.lower() not in ENDINGS:
        raise InputError(f"Can't tell the format of {path}. End its name with one of {listing(ENDINGS)}.")
    if path.is_dir():
        raise InputError(f"Can't write {path}: it is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"Can't write {path}: there is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"Can't write {path}: permission denied.")


def json_bytes(result: Any) -> bytes:
    saved = {"varimp_format": FORMAT_VERSION, "type": type(result).__name__, "result": result}
    return msgspec.json.format(msgspec.json.encode(saved, enc_hook=_plain), indent=1) + b"\n"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    safe = frame.reset_index().map(_as_text).rename(columns=_as_text)
    text = safe.to_csv(index=False)
    # Without the byte order mark, Excel garbles other scripts.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
