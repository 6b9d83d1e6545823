"""scikit-learn's linear models, whose raw score is a sum of one term for each input."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.presenting import as_array
from varimp.data.tasks.base import Response
from varimp.errors import failing
from varimp.models.fitted import FittedModel
from varimp.trees.links import LINKS

CHECKED_ROWS = 128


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

    @cached_property
    def terms(self) -> dict[int, Floats]:
        """Each input's."""
        return {position: self.term(columns) for position, columns in self.columns_by_input.items()}

    def respond(self, raw: Floats, response: Response) -> Floats:
        return raw if response == "margin" else LINKS[self.link](raw)


def linear_form(model: FittedModel) -> Linear | None:
    """None unless the model is linear in its inputs' own outputs, and that gives its predictions."""
    coefficients, response = model.adapter.coefficients, model.task.response
    if coefficients is None or model.parts.altered or response not in model.offered:
        return None
    if not model.keeps_columns_apart:
        return None
    theirs = model.predict(model.inputs.take(np.arange(min(len(model.inputs), CHECKED_ROWS))), response)
    table = model.transformed(model.inputs)
    with failing("The model can't predict on this table"):
        matrix = table.data if table.kind == "sparse" else np.asarray(as_array(table), np.float64, order="F")
    columns: dict[int, list[int]] = {}
    for column in np.flatnonzero(coefficients.any(axis=1)).tolist():
        columns.setdefault(min(model.origins[column].inputs), []).append(column)
    raw = matrix @ coefficients + model.parts.final.intercept_
    linear = Linear(matrix, coefficients, raw, columns, model.adapter.task.link)
    ours = linear.respond(raw[: len(theirs)], response)
    agrees = ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=0, atol=1e-5 * np.ptp(theirs))
    return linear if agrees and np.isfinite(raw).all() else None
