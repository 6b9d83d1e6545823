"""What every result can do: print itself, become a frame, and be saved."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import fields as dataclass_fields
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from varimp.arrays import frozen
from varimp.errors import InputError
from varimp.results.files import check_output, csv_bytes, json_bytes
from varimp.views.charts import Chart
from varimp.views.document import Block
from varimp.views.markdown import as_markdown
from varimp.views.page import as_fragment, as_page
from varimp.views.text import as_text
from varimp.work.files import write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NOTEBOOK_ROWS = 500


class UnknownName(InputError, KeyError):
    """Also a KeyError, since it comes from a lookup."""

    __str__ = InputError.__str__


class Result(ABC):
    """Subclasses are frozen dataclasses. Their fields are what JSON holds."""

    __hash__: ClassVar[None]  # type: ignore[assignment]

    def __post_init__(self) -> None:
        for name, value in self.fields().items():
            object.__setattr__(self, name, _immutable(value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and json_bytes(self) == json_bytes(other)

    def __repr__(self) -> str:
        return as_text(self.document())

    def _repr_html_(self) -> str:
        return as_fragment(self.document(full=len(self.to_frame()) <= MOST_NOTEBOOK_ROWS))

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: dict(value) if isinstance(value, Mapping) else value
            for name, value in self.fields().items()
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _immutable(value) for name, value in state.items()})

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclass_fields(self)}  # type: ignore[arg-type]

    @abstractmethod
    def document(self, full: bool = False) -> list[Block]:
        """What the result shows: on a screen, or in `full` for a file."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The result as a new pandas frame."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write `.html`, `.md`, `.csv` or `.json`. An earlier file is replaced only by a whole one."""
        path = Path(path).expanduser()
        check_output(path)
        writers = {
            ".html": lambda: as_page(self.document(full=True)).encode(),
            ".md": lambda: as_markdown(self.document(full=True)).encode(),
            ".csv": lambda: csv_bytes(self.to_frame()),
            ".json": lambda: json_bytes(self),
        }
        write_whole(path, writers[path.suffix.lower()]())


def drawn(chart: Chart, ax: Axes | None) -> Axes:
    from varimp.views.plots import draw  # matplotlib takes long to import.

    return draw(chart, ax)


def feature_index(names: Iterable[Hashable]) -> pd.Index:
    return pd.Index(list(names), name="feature", tupleize_cols=False)


def hashable(name: Any) -> Any:
    """JSON has no tuples, so a name that was one comes back as a list."""
    return tuple(map(hashable, name)) if isinstance(name, list | tuple) else name


def _immutable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return frozen(value.astype(np.float64))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return MappingProxyType({key: _immutable(item) for key, item in value.items()})
    if type(value) in (list, tuple):
        return tuple(map(_immutable, value))
    return value
