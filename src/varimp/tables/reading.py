"""Read a delimited text file into a frame."""

import csv
import io
from os import PathLike
from pathlib import Path

import pandas as pd

from varimp.errors import InputError, reading
from varimp.tables.meaning import typed

SNIFFED_LINES = 50


def read_frame(path: str | PathLike[str]) -> pd.DataFrame:
    """Read UTF-8 text with a header row, and give each column its type."""
    try:
        with reading(path):
            text = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} isn't UTF-8 text. Save it as CSV in UTF-8.") from error
    if not text.strip():
        raise InputError(f"{path} is empty.")
    try:
        head = "\n".join(line for line in text.split("\n", SNIFFED_LINES)[:SNIFFED_LINES] if line.strip())
        separator = csv.Sniffer().sniff(head, delimiters=",;\t|").delimiter
        cells = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            header=None,
            dtype=str,
            keep_default_na=False,
            skipinitialspace=True,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"Can't read {path} as a table with a header row: {str(error).strip()}.") from error
    cells = cells.apply(lambda column: column.str.strip())
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    names = [name or f"column_{position + 1}" for position, name in enumerate(cells.iloc[0])]
    rows = cells.iloc[1:].reset_index(drop=True)
    frame = pd.concat([typed(rows[label], decimal_comma=separator == ";") for label in rows], axis=1)
    return frame.set_axis(names, axis=1)
