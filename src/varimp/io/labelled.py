"""Stata, SPSS and SAS files, with their value labels."""

from pathlib import Path
from typing import Any

import pandas as pd

from varimp.data.coding import level_text
from varimp.errors import listing, needs_package, option
from varimp.io.settings import Reading
from varimp.io.unpacking import require_unpacked

_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_labelled(path: Path, settings: Reading, notes: list[str]) -> pd.DataFrame:
    require_unpacked(path)
    try:
        import pyreadstat
    except ImportError as error:
        raise needs_package(path, "pyreadstat") from error
    encoding = {"encoding": settings.encoding} if settings.encoding else {}
    read = getattr(pyreadstat, _READERS[path.suffix.lower()])
    frame, about = read(path, dates_as_pandas_datetime=True, **encoding)
    label_sets = about.value_labels
    if path.suffix.lower() == ".sas7bdat":  # SAS keeps its labels in a file of their own.
        for catalog in filter(
            Path.is_file, (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat"))
        ):
            label_sets |= pyreadstat.read_sas7bcat(catalog, settings.encoding)[1].value_labels
    columns = {}
    for name, column in frame.items():
        labels = label_sets.get(about.variable_to_label.get(name))
        if labels:
            column = _labelled(column, labels, settings, notes)
        elif column.dtype == object:  # Times of day, or whole numbers with gaps.
            column = column.astype("str")
        columns[name] = column
    return pd.DataFrame(columns)


def _labelled(column: pd.Series, labels: dict[Any, str], settings: Reading, notes: list[str]) -> pd.Series:
    """Labels in place of codes. A measure with only a few, such as 99 for "refused", stays a number."""
    gaps = [code for code, label in labels.items() if {level_text(code), label} & set(settings.missing)]
    column = column.mask(column.isin([*gaps, ""])).infer_objects()
    values = sorted(column.dropna().unique())
    named = [value for value in values if value in labels]
    if 2 * len(named) > len(values) or column.dtype.kind not in "if" or column.name in settings.categorical:
        levels = {value: labels.get(value) or level_text(value) for value in values}
        return column.map(levels).astype(pd.CategoricalDtype(list(dict.fromkeys(levels.values()))))
    if named:
        notes.append(
            f"{column.name!r} is read as numbers, as few of its values have labels: "
            f"{listing((f'{level_text(value)} = {labels[value]}' for value in named), 4)}. "
            f"Name any that mean missing with {option('missing')}."
        )
    return column
