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
        frame.isetitem(position, _as_hashed(model, replace(table, data=frame), position, notes))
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
    if_empty = -1 if "" in cells else exact.get("", -1)  # Text files don't tell an empty level from a gap.
    found_codes = np.append(np.where(blank, -1, found), if_empty).astype(int)[codes]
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


def _described(name: Hashable, cells: Any) -> str:
    return f"{len(cells):,} cells of {name!r}, such as {listing(cells.unique().tolist()[:3])},"


def _report(
    name: Hashable, strangers: Any, n_known: int, levels: Collection[Hashable], notes: list[str]
) -> None:
    if not len(strangers):
        return
    found = _described(name, strangers)
    if len(strangers) > n_known:
        raise InputError(f"{found} match none of the model's levels, which are {listing(levels, 5)}.")
    notes.append(f"{found} match none of the model's levels, and count as missing.")


def _as_hashed(model: Any, table: Table, position: int, notes: list[str]) -> Any:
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
    chosen = {cell: next((one for one in each if one in known), cell) for cell, each in spellings.items()}
    strangers = column[column.isin([cell for cell, spelt in chosen.items() if spelt not in known])]
    figures = fitted.imported.own_figures if fitted.imported else {}
    if len(strangers) and "prediction_change" in figures and figures["prediction_change"]()[position] > 0:
        # One-hot splits leave out the levels that don't matter. Target statistics cover them all.
        knows_all = fitted.imported is not None and fitted.imported.ensemble is None and len(commonest) > 2
        if not known or (knows_all and 2 * len(strangers) > len(column)):
            raise InputError(f"{_described(name, strangers)} match none of the model's levels.")
        if knows_all or strangers.nunique() > 1:
            notes.append(f"{_described(name, strangers)} are new to the model, or make no difference to it.")
    return column.map(lambda cell: chosen.get(cell, cell)).to_numpy(object)


def _spellings(cell: str) -> list[str]:
    """What the model may have been shown. Whole numbers are hashed without a point, and flags as 1 and 0."""
    meaning, text = _meaning(cell), cell.strip()
    if meaning == "":
        return [cell, "", "nan", "None", "NA", "missing", "Missing", "unknown", "Unknown"]
    cases = [text.capitalize(), text.title(), text.upper(), text.removesuffix(" 00:00:00")]
    return [cell, text, level_text(meaning), str(meaning), *cases]


def as_labels(column: Any, model: Any, settings: Reading) -> Any:
    """A classifier's target, as it was written. Without stored labels, only their order can match them up."""
    if model.classes:
        labels, strangers = match_levels(column, model.classes, settings)
        return column if strangers.any() else labels
    if column.dtype.kind in "biuf":
        return column
    text = column.astype("str").str.strip()
    column = column.mask(text.isin(["", *settings.missing]))
    numbers = pd.to_numeric(text, errors="coerce")
    is_gap = text.str.casefold().isin(MISSING_NUMBERS) | column.isna()
    if (numbers.notna() | is_gap).all():
        return numbers.mask(is_gap)
    return column.mask(is_gap) if column.nunique() > model.n_classes else column
