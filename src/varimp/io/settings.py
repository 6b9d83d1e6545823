"""What a user can say about how a table is read."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from varimp.data.table import several
from varimp.errors import unknown
from varimp.work import Workers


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
    # Given the columns' names, it picks those whose text is wanted exactly as it is written.
    verbatim: Callable[[Sequence[Hashable]], Collection[Hashable]] | None = None
    workers: Workers = Workers()  # noqa: RUF009  It is frozen.

    @classmethod
    def of(cls, workers: Workers, unused: Iterable[Hashable] = (), /, **options: Any) -> Reading:
        names = [field.name for field in fields(cls) if field.name not in ("unused", "verbatim", "workers")]
        for name, choices in (("decimal", (".", ",")), ("dates", ("dmy", "mdy"))):
            if options.get(name) not in (None, *choices):
                raise unknown(f"{name} setting", options[name], choices)
        for name in options:
            if name not in names:
                raise unknown("option", name, names)
        missing, categorical = (tuple(several(options.pop(name, ()))) for name in ("missing", "categorical"))
        return cls(
            **options,
            missing=tuple(map(str, missing)),
            categorical=categorical,
            unused=tuple(unused),
            workers=replace(workers, progress=False),
        )
