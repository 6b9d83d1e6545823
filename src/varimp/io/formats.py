"""Pick the reader for a file by its ending."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from varimp.data.table import Table, as_table
from varimp.errors import InputError, failing
from varimp.io.labelled import read_labelled
from varimp.io.reading import read_text
from varimp.io.records import read_arff, read_feather, read_json_lines
from varimp.io.settings import Reading
from varimp.io.type_inference import with_meaning
from varimp.io.unpacking import WORKBOOKS, format_ending, sheet_as_text, text_of

type Reader = Callable[[Path, Reading, list[str]], pd.DataFrame]

_READERS: dict[tuple[str, ...], tuple[str, Reader]] = {
    (".dta",): ("Stata", read_labelled),
    (".sav", ".zsav", ".por"): ("SPSS", read_labelled),
    (".sas7bdat", ".xpt"): ("SAS", read_labelled),
    (".feather", ".arrow", ".ipc"): ("Feather", read_feather),
    (".jsonl", ".ndjson", ".json"): ("JSON lines", read_json_lines),
    (".arff",): ("ARFF", read_arff),
}
_NOT_READ = {
    (".pkl", ".pickle", ".joblib"): "pickles, since opening one can run any code",
    (".rds", ".rda", ".rdata"): "R's own files",
    (".h5", ".hdf", ".hdf5", ".nc"): "HDF or NetCDF files",
    (".npy", ".npz"): "NumPy's own files",
    (".sqlite", ".sqlite3", ".duckdb", ".mdb", ".accdb", ".dbf"): "databases",
    (".orc", ".avro"): "ORC or Avro files",
    (".pdf", ".doc", ".docx", ".numbers", ".html", ".htm", ".xml"): "documents of this kind",
    (".7z", ".rar", ".tar", ".tgz"): "archives of this kind",
}


def read_table(path: Path, settings: Reading, notes: list[str]) -> Table:
    """Any file but Parquet. What had to be decided is added to `notes`."""
    path.stat()
    ending = format_ending(path)
    for endings, kind in _NOT_READ.items():
        if ending in endings:
            raise InputError(
                f"Can't read {path}: varimp doesn't read {kind}. Save the table as CSV or Parquet."
            )
    for endings, (kind, read) in _READERS.items():
        if ending in endings:
            with failing(f"Can't read {path} as {kind}"):
                frame = read(path, settings, notes)
            if frame.empty:
                raise InputError(f"{path} is empty.")
            return with_meaning(as_table(frame), settings)
    if path.suffix.lower() in WORKBOOKS:
        as_commas = replace(settings, separator=",")
        return as_table(read_text(sheet_as_text(path, settings.sheet, notes), str(path), as_commas, notes))
    with text_of(path, settings.encoding) as text:
        return as_table(read_text(text, str(path), settings, notes))
