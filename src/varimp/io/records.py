"""Feather, JSON lines and ARFF files."""

import json
import re
from pathlib import Path

import pandas as pd
import pyarrow.dataset

from varimp.errors import needs_package
from varimp.io.layout import lines_of
from varimp.io.parquet import named_columns
from varimp.io.settings import Reading
from varimp.io.unpacking import require_unpacked, text_of

_DATE_ATTRIBUTE = re.compile(
    r"""^(@attribute\s+('[^']*'|"[^"]*"|\S+))\s+date\b.*""", re.IGNORECASE | re.MULTILINE
)
_ARFF_TYPES = {"NUMERIC": "float64", "REAL": "float64", "INTEGER": "float64", "STRING": "str"}


def read_feather(path: Path, settings: Reading, notes: list[str]) -> pd.DataFrame:
    require_unpacked(path)
    use_threads, file = settings.workers.threads > 1, pyarrow.dataset.dataset(path, format="feather")
    table = file.to_table(named_columns(file.schema), use_threads=use_threads)
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, use_threads=use_threads)
    return frame


def read_json_lines(path: Path, settings: Reading, notes: list[str]) -> pd.DataFrame:
    """Nested objects give columns such as `address.city`."""
    with text_of(path, settings.encoding) as text:
        lines, records = list(lines_of(text)), []
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line) if line.strip() else {}
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number:,} isn't one whole object ({error.msg}).") from error
        if not isinstance(record, dict):
            raise ValueError(f"line {number:,} isn't one object. Each row needs a line of its own.")
        records.append(record)
    frame = pd.json_normalize(list(filter(None, records)))
    # A column of mixed kinds, such as numbers and "NA", is then read as it would be from a CSV.
    return frame.astype({name: "str" for name, dtype in frame.dtypes.items() if dtype == "object"})


def read_arff(path: Path, settings: Reading, notes: list[str]) -> pd.DataFrame:
    try:
        import arff
    except ImportError as error:
        raise needs_package(path, "liac-arff") from error
    with text_of(path, settings.encoding) as encoded:
        text = str(encoded, "utf-8").replace("\r\n", "\n")
    # The library has no dates. As text, they are read like those of any other file.
    content = arff.loads(_DATE_ATTRIBUTE.sub(r"\1 string", text))
    kinds = dict(content["attributes"])
    types = {
        name: "category" if isinstance(kind, list) else _ARFF_TYPES[kind] for name, kind in kinds.items()
    }
    return pd.DataFrame(content["data"], columns=list(kinds)).astype(types)
