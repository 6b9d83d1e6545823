"""Line a table's columns up with those that a model was fitted on."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any
from urllib.parse import quote

from varimp.errors import InputError, listing, nearest
from varimp.tables.table import Table

_REFUSED = re.compile(r'[",:\[\]{}<]')  # in names, by LightGBM or XGBoost


def needs_escaping(names: Sequence[Hashable]) -> bool:
    texts = [str(name).replace(" ", "_") for name in names]
    return len(set(texts)) < len(texts) or any(map(_REFUSED.search, texts))


def escaped(name: Hashable) -> str:
    return quote(str(name), safe="")


def match_columns(
    table: Table,
    names: Sequence[Hashable] | None,
    n_features: int | None,
    spell: Callable[[Hashable], Hashable] = str,
) -> list[int]:
    """The table's position of each of the model's columns: by name where both have names, else in order."""
    n_columns = len(table.names)
    if names is None or not table.is_frame:
        if n_features not in (None, n_columns):
            raise InputError(
                f"The model was fitted on {n_features:,} columns, but the table has {n_columns:,}."
            )
        return list(range(n_columns))
    if needs_escaping(table.names) and tuple(names) == tuple(map(escaped, table.names)):  # varimp fitted it.
        return list(range(n_columns))
    spellings = Counter(map(spell, table.names))
    if alike := [
        name
        for name in table.names
        if spellings[spell(name)] > 1 and spell(name) in names and spell is not str
    ]:
        raise InputError(
            f"The model's library spells {listing(alike)} alike, so it isn't clear which it was fitted on."
        )
    positions = {spell(name): position for position, name in enumerate(table.names)}
    positions |= {name: position for position, name in enumerate(table.names)}
    if missing := [name for name in names if name not in positions]:
        spare = [name for name in table.names if name not in names and spell(name) not in names]
        hint = "".join(f" It has {name!r}." for name in nearest(missing[0], spare))
        raise InputError(f"The model needs {listing(missing)}, which the table lacks.{hint}")
    return [positions[name] for name in names]


def as_held(rows: Table, learner: Any) -> Any:
    """What varimp fits a learner on: a pandas frame for any frame, with names that the learner accepts."""
    if (
        rows.is_frame
        and type(learner).__module__.startswith(("lightgbm.", "xgboost."))
        and needs_escaping(rows.names)
    ):
        return rows.data.set_axis(list(map(escaped, rows.names)), axis=1)
    return rows.data.tocsr() if rows.kind == "sparse" else rows.data
