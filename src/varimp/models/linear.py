"""scikit-learn's linear models, whose raw score is a sum of one term for each input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.errors import failing
from varimp.models.fitted import Fitted
from varimp.models.lineage import trace
from varimp.models.trees import CHECKED_ROWS, transformed
from varimp.stats.metrics import Response
from varimp.tables.presenting import as_array
from varimp.trees.links import LINKS, usual_link


@dataclass(frozen=True, eq=False)
class Linear:
    matrix: Any  # what the coefficients multiply, dense or sparse
    coefficients: Floats  # (columns, outputs)
    raw: Floats  # (rows, outputs)
    columns_by_input: dict[int, list[int]]  # those whose coefficients aren't all 0
    link: str

    def term(self, columns: Sequence[int]) -> Floats:
        """(rows, outputs): these columns' part in the raw score."""
        return np.asarray(self.matrix[:, columns] @ self.coefficients[list(columns)])

    def respond(self, raw: Floats, response: Response) -> Floats:
        return raw if response == "margin" else LINKS[self.link](raw)


def linear_form(fitted: Fitted) -> Linear | None:
    """None unless the model is linear in its inputs' own outputs, and that gives its predictions."""
    model = fitted.final
    if not type(model).__module__.startswith("sklearn.linear_model.") or fitted.altered:
        return None
    if not isinstance(getattr(model, "coef_", None), np.ndarray) or (
        fitted.n_classes and not fitted.offers("probability")
    ):
        return None
    coefficients = np.atleast_2d(model.coef_).T.astype(np.float64)
    origins = trace(fitted.steps, fitted.input_names, model, len(coefficients))
    if any(len(origin.inputs) != 1 or not origin.certain for origin in origins):
        return None
    response: Response = "probability" if fitted.n_classes else "number"
    theirs = fitted.predict(fitted.inputs.take(np.arange(min(len(fitted.inputs), CHECKED_ROWS))), response)
    table = transformed(fitted, fitted.inputs)
    with failing("The model can't predict on this table"):
        matrix = table.data if table.kind == "sparse" else np.asarray(as_array(table), np.float64, order="F")
    columns: dict[int, list[int]] = {}
    for column in np.flatnonzero(coefficients.any(axis=1)).tolist():
        columns.setdefault(min(origins[column].inputs), []).append(column)
    link = usual_link(fitted.n_classes)
    linear = Linear(matrix, coefficients, matrix @ coefficients + model.intercept_, columns, link)
    ours = linear.respond(linear.raw[: len(theirs)], response)
    agrees = ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=0, atol=1e-5 * np.ptp(theirs))
    return linear if agrees and np.isfinite(linear.raw).all() else None
