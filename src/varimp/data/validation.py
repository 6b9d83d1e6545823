"""Input checks by scikit-learn's conventions, for varimp's estimators."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from varimp.data.table import Table, as_table
from varimp.errors import refusing


def checked_table(estimator: Any, X: Any, reset: bool, fewest_rows: int = 1) -> Table:
    """X as a table. The estimator records its columns if `reset`, and otherwise must have seen the same."""
    with refusing():
        if not isinstance(X, Table) and not hasattr(X, "columns"):
            X = X if hasattr(X, "shape") else np.asarray(X, dtype=object)
            X = check_array(
                X,
                accept_sparse=True,
                dtype=None if get_tags(estimator).input_tags.string else "numeric",
                ensure_all_finite=False,
                ensure_min_samples=fewest_rows,
            )
        table = as_table(X)
        if len({isinstance(name, str) for name in table.names}) == 1:
            validate_data(estimator, table.data, reset=reset, skip_check_array=True)
        elif reset:  # scikit-learn refuses names of mixed types.
            estimator.n_features_in_ = len(table.names)
    return table


def checked_column(y: Any, model: Any) -> Any:
    """y as one column, which for a classifier must hold labels."""
    with refusing(), np.errstate(invalid="ignore"):
        y = column_or_1d(y, warn=True)
        if is_classifier(model):
            check_classification_targets(y)
    return y
