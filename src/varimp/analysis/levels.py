"""Read a file's cells as the levels that a saved model knows."""

import unicodedata
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Flags, sampled_rows
from varimp.data.coding import factorize, level_text
from varimp.data.table import Table
from varimp.errors import InputError, listing
from varimp.io.dates import as_dates
from varimp.io.settings import Reading
from varimp.io.type_inference import MISSING_NUMBERS
from varimp.models.fitted import FittedModel

FLAGS = {"true": 1.0, "false": 0.0}
PROBED_ROWS, PROBED_LEVELS = 16, 2000
NEVER_SEEN = "\ue000"  # a private-use character


def with_known_levels(model: Any, table: Table, settings: Reading, notes: list[str]) -> Table:
    """`table` has the model's columns in its order, with category columns as they were written."""
    frame, hashed = table.data.copy(deep=False), []
    for position, levels in model.categories.items():
        name, column = table.names[position], table.column(position)
        if levels is None:
            hashed.append(position)
            frame.isetitem(position, column.astype(object).fillna("").map(level_text).to_numpy(object))
            continue
        known, strangers = match_levels(column, levels, settings)
        _report(name, column[strangers], int(known.notna().sum()), levels, notes)
        frame.isetitem(position, known.array)
    for position in hashed:
        frame.isetitem(position, _as_hashed(model, replace(table, data=frame), position))
    return replace(table, data=frame)


def match_levels(column: Any, levels: Sequence[Hashable], settings: Reading) -> tuple[pd.Series, Flags]:
    """The column as a category with these levels, and where it has a value that is none of them."""
    codes, cells = factorize(column, column.name)
    exact: dict[Hashable, int] = {level: code for code, level in enumerate(levels) if isinstance(level, str)}
    alike: dict[Hashable, int] = {}
    for code, level in enumerate(levels):
        meaning = _meaning(level)
        alike[meaning] = -1 if meaning in alike else code  # Only its own spelling tells such a level apart.
    meanings = [_meaning(cell, settings.decimal) for cell in cells]
    if any(isinstance(level, date) for level in levels):
        meanings = _with_dates(meanings, column.name, settings.dates)
    found = [exact.get(cell, alike.get(meaning, -1)) for cell, meaning in zip(cells, meanings, strict=True)]
    blank = [
        str(cell).strip() in settings.missing or (code < 0 and meaning in ("", *MISSING_NUMBERS))
        for cell, code, meaning in zip(cells, found, meanings, strict=True)
    ]
    found_codes = np.append(np.where(blank, -1, found), exact.get("", -1)).astype(int)[codes]
    known = pd.Categorical.from_codes(found_codes, pd.Index(list(levels), tupleize_cols=False))
    return pd.Series(known), (found_codes < 0) & ~np.append(blank, True).astype(bool)[codes]


def _meaning(value: Any, decimal: str | None = None) -> Any:
    """What is left of a value however a file spells it."""
    if isinstance(value, date):
        return pd.Timestamp(value).tz_localize(None) if pd.notna(value) else ""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split()).casefold()
    if text in FLAGS:
        return FLAGS[text]
    try:
        number = float(text.replace(",", ".") if decimal == "," else text)
    except ValueError:
        return text
    return number if abs(number) < 2**53 else text


def _with_dates(meanings: list[Any], name: Hashable, order: str | None) -> list[Any]:
    texts = [one for one in meanings if isinstance(one, str) and one not in ("", *MISSING_NUMBERS)]
    dates = as_dates([text.upper() for text in texts], name, order) if texts else None
    by_text = {} if dates is None else dict(zip(texts, map(pd.Timestamp, dates), strict=True))
    return [by_text.get(one, one) for one in meanings]


def _report(
    name: Hashable, strangers: Any, n_known: int, levels: Collection[Hashable], notes: list[str]
) -> None:
    if not len(strangers):
        return
    found = f"{len(strangers):,} cells of {name!r}, such as {listing(strangers.unique().tolist()[:3])},"
    if len(strangers) > n_known:
        raise InputError(f"{found} match none of the model's levels, which are {listing(levels, 5)}.")
    notes.append(f"{found} match none of the model's levels, and count as missing.")


def _as_hashed(model: Any, table: Table, position: int) -> Any:
    """A model that keeps only hashes can't list its levels, but it tells a known one from a new one."""
    name, column = table.names[position], table.column(position)
    commonest = column.value_counts().index[:PROBED_LEVELS]
    spellings = {cell: _spellings(cell) for cell in commonest}
    tried = [NEVER_SEEN, *dict.fromkeys(one for each in spellings.values() for one in each)]
    rows = sampled_rows(len(table), PROBED_ROWS)
    probes = table.take(np.tile(rows, len(tried))).data.reset_index(drop=True)
    probes.isetitem(position, np.repeat(np.array(tried, object), len(rows)))
    fitted = FittedModel.of(model, replace(table, data=probes))
    predictions = fitted.predict(fitted.inputs, fitted.task.response)
    predictions = predictions.reshape(len(tried), -1)
    known = {one for one, own in zip(tried, predictions, strict=True) if (own != predictions[0]).any()}
    figures = fitted.imported.own_figures if fitted.imported else {}
    if not known and "prediction_change" in figures and figures["prediction_change"]()[position] > 0:
        raise InputError(
            f"The model uses {name!r}, but knows none of its cells, such as {listing(commonest[:3])}."
        )
    chosen = {cell: next((one for one in each if one in known), cell) for cell, each in spellings.items()}
    return column.map(lambda cell: chosen.get(cell, cell)).to_numpy(object)


def _spellings(cell: str) -> list[str]:
    """What the model may have been shown. Whole numbers are hashed without a point, and flags as 1 and 0."""
    meaning = _meaning(cell)
    others = ["nan", "None"] if meaning == "" else [level_text(meaning), cell.strip().capitalize()]
    return [cell, cell.strip(), *others]
