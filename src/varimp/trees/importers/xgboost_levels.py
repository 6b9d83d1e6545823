"""The category levels that an XGBoost model stores, and which of them a column's values are."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from varimp.data.coding import factorize, is_categorical
from varimp.data.table import Table
from varimp.errors import InputError
from varimp.trees.importers.base import Categories
from varimp.trees.importers.xgboost_format import model_of, version_of

COUNTS_BYTES_SINCE = (3, 4, 1)

# By XGBoost's own numbers. Its binary format writes wide unsigned integers as signed ones.
_DTYPES = {9: "i1", 10: "u1", 11: "i2", 12: "u2", 13: "i4", 14: "u4", 15: "i8", 16: "u8"}


@dataclass(frozen=True)
class CutLevels:
    """Non-ASCII levels from a release that measured pandas' text in characters but stored that many bytes.

    Every level's length is known, but the end of their joined text is lost.
    """

    text: bytes
    offsets: tuple[int, ...]

    def match(self, column: pd.Series, name: Hashable) -> pd.Index:
        """The levels, completed from the column's. Any that it doesn't hold get a placeholder."""
        present = [level for level in factorize(column, name)[1] if isinstance(level, str)]
        pieces = [self.text[start:end] for start, end in pairwise(self.offsets)]
        if {level.encode() for level in present} <= set(pieces):  # Levels from polars were stored whole.
            codes = {level: pieces.index(level.encode()) for level in present}
        elif column.dtype == "category" and self._is_left_of(column.cat.categories):
            return column.cat.categories
        else:
            codes = self._codes_of(present, name)
        levels = {code: level for level, code in codes.items()}
        return pd.Index([levels.get(code, f"\ufffd{code}") for code in range(len(pieces))])

    def _is_left_of(self, levels: Iterable[Hashable]) -> bool:
        words = [str(level) for level in levels]
        same_lengths = [len(word) for word in words] == np.diff(self.offsets).tolist()
        return same_lengths and "".join(words).encode().startswith(self.text)

    def _codes_of(self, present: list[str], name: Hashable) -> dict[str, int]:
        text = self.text.decode(errors="ignore")  # The cut may fall inside a character.
        remains = [(text[start:end], end - start) for start, end in pairwise(self.offsets)]
        whole = {start: code for code, (start, length) in enumerate(remains) if len(start) == length}
        cut = {code: (start, length) for code, (start, length) in enumerate(remains) if len(start) < length}
        codes = {level: whole[level] for level in present if level in whole}
        for level in present:
            if level in whole:
                continue
            fits = [code for code, (start, n) in cut.items() if len(level) == n and level.startswith(start)]
            if len(fits) > 1 or any(code in codes.values() for code in fits):
                raise InputError(
                    "The XGBoost that saved this model cut off category levels that aren't ASCII. "
                    f"Give {name!r} the category dtype that it was fitted with."
                )
            if fits:
                codes[level] = fits[0]
        return codes


# By the position of each category column. None if the model was given codes, or stores no levels.
type StoredLevels = Mapping[int, pd.Index | CutLevels | None]


def text_levels(encoded: list[bytes]) -> pd.Index:
    try:
        return pd.Index([level.decode() for level in encoded])
    except UnicodeDecodeError:  # XGBoost also takes bytes as levels.
        return pd.Index(encoded)


def read_levels(document: Any) -> StoredLevels:
    encoders = model_of(document).get("cats", {}).get("enc", ())
    may_be_cut = version_of(document) < COUNTS_BYTES_SINCE
    return {
        position: _decoded(encoders[position], may_be_cut) if encoders else None
        for position, kind in enumerate(document["learner"].get("feature_types", ()))
        if kind == "c"
    }


def _decoded(encoder: Any, may_be_cut: bool) -> pd.Index | CutLevels | None:
    values = np.asarray(encoder["utf8_bytes" if "utf8_bytes" in encoder else "values"], np.int64)
    if "offsets" not in encoder:
        levels = pd.Index(values.astype(_DTYPES[encoder["type"]]))
    else:
        text = values.astype(np.uint8).tobytes()
        offsets = tuple(int(offset) for offset in encoder["offsets"])
        if may_be_cut and not text.isascii():
            return CutLevels(text, offsets)
        levels = text_levels([text[start:end] for start, end in pairwise(offsets)])
    if not levels.is_unique:
        raise ValueError("a category level is listed twice")
    return levels if len(levels) else None


def known_categories(stored: StoredLevels) -> Categories:
    return {
        position: tuple(levels.tolist())
        for position, levels in stored.items()
        if isinstance(levels, pd.Index)
    }


def levels_in(table: Table, stored: StoredLevels) -> dict[int, pd.Index]:
    """The levels that each column is matched against, in the order of their codes. The rest hold codes."""
    if not table.is_frame:
        return {}
    found = {
        position: _levels_for(table.column(position), table.names[position], levels)
        for position, levels in stored.items()
    }
    return {position: levels for position, levels in found.items() if levels is not None}


def _levels_for(column: pd.Series, name: Hashable, stored: pd.Index | CutLevels | None) -> pd.Index | None:
    if isinstance(stored, CutLevels):
        return stored.match(column, name)
    has_levels = column.dtype == "category"
    if stored is not None:
        held = pd.api.types.infer_dtype(column.cat.categories if has_levels else column)
        if held == "bytes" and stored.inferred_type == "string":
            return stored.map(str.encode)
        return stored
    if has_levels:
        return column.cat.categories
    if is_categorical(column):
        raise InputError(
            f"The model doesn't store its category levels. Give {name!r} the category dtype that it was "
            "fitted with."
        )
    return None
