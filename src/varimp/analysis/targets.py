"""Find what a table's columns say is to be predicted, and the rows that have it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Flags, Floats, Ints
from varimp.data.coding import as_codes, as_numbers, level_text, sorted_levels
from varimp.data.rows import is_name
from varimp.data.table import Table
from varimp.data.tasks.survival import as_records
from varimp.errors import InputError, listing, option, unknown
from varimp.io.sources import TableSource

LEFT_OUT = "Rows left out for having no target: {:,}."
EVENTS = {
    "1",
    "true",
    "yes",
    "y",
    "event",
    "dead",
    "died",
    "death",
    "deceased",
    "failed",
    "failure",
    "relapse",
}
CENSORED = {"0", "false", "no", "n", "censored", "censor", "alive", "living", "survived", "none"}


@dataclass(frozen=True, eq=False)
class Outcome:
    """All but `rows` and `used` are for just those rows."""

    name: Hashable
    rows: Ints
    y: Any  # a column, records of (event, time), or a matrix of labels
    offset: Floats | None
    used: dict[Hashable, str]  # the columns that went into it, and what each does. A target's text is empty.
    notes: list[str]

    def y_of(self, places: Ints) -> Any:
        return self.y.take(places, axis=0)


def target_name(table: Table, wanted: Hashable) -> Hashable:
    """The column's own name. Another letter case will do, if only one column fits."""
    alike = [name for name in table.names if str(name).casefold() == str(wanted).strip().casefold()]
    return alike[0] if len(alike) == 1 else table.names[table.position(wanted)]


def target_names(table: Table, wanted: Any) -> list[Hashable]:
    """A list names several. A tuple is one name."""
    if not (names := list(dict.fromkeys(target_name(table, one) for one in as_list(wanted)))):
        raise InputError("target is empty. Name the column to explain.")
    return names


def as_list(target: Any) -> list[Any]:
    return target if isinstance(target, list) else [target]


def event_name(table: Table, event: Hashable) -> tuple[Hashable, str | None]:
    """The column and, from `column=value`, the value that marks an event."""
    if event in table.names or "=" not in str(event):
        return target_name(table, event), None
    name, _, value = str(event).rpartition("=")
    return target_name(table, name), value.strip()


def read_outcome(
    whole: TableSource,
    names: Sequence[Hashable],
    columns: Sequence[Any],
    event: Any,
    offset: Any,
    exposure: Any,
    fewest: int,
) -> Outcome:
    """`columns` are the targets', as they were read."""
    used, notes = dict.fromkeys(names, ""), list[str]()
    is_known = ~np.any([pd.isna(column) for column in columns], axis=0)
    if event is not None:
        if len(names) > 1:
            raise InputError(f"{option('event')} goes with one target, the time.")
        name, marker = event_name(whole.header, event)
        used[name], status = "", whole.target(name)
        is_known &= ~np.asarray(pd.isna(status))
    if not is_known.all():
        notes.append(LEFT_OUT.format(np.count_nonzero(~is_known)))
    offsets = _offsets(whole, offset, exposure, used)
    if offsets is not None and (unfit := is_known & ~np.isfinite(offsets)).any():
        notes.append(
            f"Rows left out for having no {'offset' if exposure is None else 'exposure'}: {unfit.sum():,}."
        )
        is_known &= ~unfit
    rows, title = np.flatnonzero(is_known), names[0] if len(names) == 1 else ", ".join(map(str, names))
    if len(rows) < fewest:
        raise InputError(
            f"Too few rows: {len(rows)} have a value for {title!r}, and at least {fewest} are needed."
        )
    if event is not None:
        y = as_records(
            as_numbers(columns[0].take(rows), title), _events(status.take(rows), name, marker, notes)
        )
    elif len(names) > 1:
        y = np.column_stack(
            [_as_label(column.take(rows), one) for one, column in zip(names, columns, strict=True)]
        )
    else:
        y = columns[0].take(rows)
    return Outcome(title, rows, y, None if offsets is None else offsets[rows], used, notes)


def _offsets(whole: TableSource, offset: Any, exposure: Any, used: dict[Hashable, str]) -> Floats | None:
    if offset is not None and exposure is not None:
        raise InputError(f"Give {option('offset')} or {option('exposure')}, not both.")
    given, what = (offset, "offset") if exposure is None else (exposure, "exposure")
    if given is None:
        return None
    if is_name(given):
        used[given], given = f"is the {what}", whole.column(given)
    elif np.shape(given) != (len(whole),):
        raise InputError(f"{what} must name a column, or have one value for each of the {len(whole):,} rows.")
    values = as_numbers(pd.Series(given), what)
    if exposure is None:
        return values
    if (values < 0).any():
        raise InputError(
            f"The exposure is negative in {np.sum(values < 0):,} rows. If it is a log, give it as "
            f"{option('offset')}."
        )
    with np.errstate(divide="ignore"):
        return np.log(values)


def _events(status: Any, name: Hashable, marker: str | None, notes: list[str]) -> Flags:
    levels = sorted_levels(status)
    texts = [level_text(level).strip().casefold() for level in levels]
    if marker is not None:
        if marker.casefold() not in texts:
            raise unknown(f"value of {name!r}", marker, levels)
        place = texts.index(marker.casefold())
    elif "cens" in str(name).casefold() and "censored" not in texts:  # Such a flag is set either way.
        raise _unclear(name, levels)
    elif texts == ["1", "2"]:  # as R codes them
        place = 1
    elif len(texts) <= 2 and sum(marked := [one in EVENTS for one in texts]) == 1:
        place = marked.index(True)
    elif len(texts) == 2 and sum(marked := [one in CENSORED for one in texts]) == 1:
        place = marked.index(False)
    else:
        raise _unclear(name, levels)
    events = as_codes(status, name, levels) == place
    notes.append(
        f"{events.sum():,} rows have an event ({name} is {level_text(levels[place])}), and the others are "
        "censored."
    )
    return np.asarray(events)


def _unclear(name: Hashable, levels: Sequence[Hashable]) -> InputError:
    example = option("event", f"{name}={level_text(levels[-1])}")
    return InputError(f"{name!r} holds {listing(levels)}. Say which marks an event, as in {example}.")


def _as_label(column: Any, name: Hashable) -> Ints:
    if len(levels := sorted_levels(column)) != 2:
        raise InputError(
            f"Each of several targets must have two values, but {name!r} has {len(levels):,}. Analyse it "
            "alone."
        )
    return as_codes(column, name, levels).astype(np.intp)
