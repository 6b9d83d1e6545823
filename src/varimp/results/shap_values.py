"""Mean |SHAP|, and on request every row's values."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.errors import InputError
from varimp.results.importance import Importance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShapValues(Importance):
    """Both arrays are empty unless `per_row` was asked for.

    Attributes
    ----------
    row_values : ndarray of shape (rows, features) or (rows, features, outputs)
    base_values : ndarray of shape (outputs,)
        Added to a row's values, they give its raw score.
    """

    row_values: Floats = field(default_factory=lambda: np.empty(0))
    base_values: Floats = field(default_factory=lambda: np.empty(0))

    def to_explanation(self, X: Any = None) -> Any:
        """A `shap.Explanation`, for that package's plots. X, with these columns, colours them."""
        if not self.row_values.size:
            raise InputError("This result has no per-row values. Ask for them with per_row=True.")
        base = np.tile(self.base_values, (len(self.row_values), 1))
        return import_module("shap").Explanation(
            self.row_values.copy(),
            base[:, 0] if self.row_values.ndim == 2 else base,
            None if X is None else np.asarray(X),
            feature_names=list(map(str, self.features)),
        )
