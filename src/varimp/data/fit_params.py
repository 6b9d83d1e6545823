"""The user's own keywords for every fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from varimp.arrays import Ints
from varimp.errors import InputError

# varimp must know these, since they count in the scores too.
_OWN_OPTIONS = {
    **dict.fromkeys(("init_score", "base_margin", "baseline"), "offset"),
    **dict.fromkeys(("group", "qid", "group_id"), "query"),
}


@dataclass(frozen=True, eq=False)
class FitParams:
    shared: Mapping[str, Any] = field(default_factory=dict)
    per_row: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Any, n_rows: int) -> FitParams:
        if given is None:
            return cls()
        if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
            raise InputError(f"fit_params must map the names of fit's arguments to values, not {given!r}.")
        for key in given:
            if (name := last_part(key)) in _OWN_OPTIONS:
                raise InputError(
                    f"{key} counts in the scores too. Give it as {_OWN_OPTIONS[name]}, not in fit_params."
                )
        per_row = {key: np.asarray(value) for key, value in given.items() if _is_per_row(key, value, n_rows)}
        return cls({key: value for key, value in given.items() if key not in per_row}, per_row)

    def __bool__(self) -> bool:
        return bool(self.shared or self.per_row)

    def take(self, rows: Ints | slice) -> FitParams:
        return FitParams(self.shared, {key: value[rows] for key, value in self.per_row.items()})

    @property
    def keywords(self) -> dict[str, Any]:
        return {**self.shared, **self.per_row}

    @property
    def may_point_at_columns(self) -> bool:
        """As a list of categories or a validation set does."""
        return any(
            not (value is None or np.isscalar(value) or callable(value)) and last_part(key) != "callbacks"
            for key, value in self.shared.items()
        )


def last_part(key: str) -> str:
    """Without the names of a pipeline's steps."""
    return key.rpartition("__")[2]


def _is_per_row(key: str, value: Any, n_rows: int) -> bool:
    is_about_other_rows = last_part(key).startswith("eval_") or key.endswith("_val")
    is_array = isinstance(value, list) or bool(getattr(value, "shape", ()))
    return (
        is_array
        and not is_about_other_rows
        and (len(value) if isinstance(value, list) else value.shape[0]) == n_rows
    )
