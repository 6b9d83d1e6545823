"""What a user can say about how a table is read."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from typing import Any

from varimp.errors import unknown
from varimp.tables.table import several


@dataclass(frozen=True)
class Reading:
    """None leaves a setting to be worked out from the file."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    categorical: tuple[Hashable, ...] = ()
    unused: tuple[Hashable, ...] = ()  # columns whose contents must never stop a run

    @classmethod
    def of(cls, unused: Iterable[Hashable] = (), /, **options: Any) -> Reading:
        names = [field.name for field in fields(cls) if field.name != "unused"]
        for name, choices in (("decimal", (".", ",")), ("dates", ("dmy", "mdy"))):
            if options.get(name) not in (None, *choices):
                raise unknown(f"{name} setting", options[name], choices)
        for name in options:
            if name not in names:
                raise unknown("option", name, names)
        missing, categorical = (tuple(several(options.pop(name, ()))) for name in ("missing", "categorical"))
        return cls(**options, missing=tuple(map(str, missing)), categorical=categorical, unused=tuple(unused))
