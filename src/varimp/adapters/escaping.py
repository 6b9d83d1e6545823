"""Column names that LightGBM and XGBoost accept."""

import re
from collections.abc import Hashable, Sequence
from typing import Any
from urllib.parse import quote

from varimp.data.presenting import as_held
from varimp.data.table import Table

_REFUSED = re.compile(r'[",:\[\]{}<]')  # in names, by LightGBM or XGBoost


def needs_escaping(names: Sequence[Hashable]) -> bool:
    texts = [str(name).replace(" ", "_") for name in names]
    return len(set(texts)) < len(texts) or any(map(_REFUSED.search, texts))


def escaped(name: Hashable) -> str:
    return quote(str(name), safe="")


def with_escaped_names(rows: Table) -> Any:
    if rows.is_frame and needs_escaping(rows.names):
        return rows.data.set_axis(list(map(escaped, rows.names)), axis=1)
    return as_held(rows)
