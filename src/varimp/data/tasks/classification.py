"""One label per row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets

from varimp.arrays import Floats, Ints
from varimp.data.coding import as_codes, sorted_levels
from varimp.data.tasks.base import Observed, Task
from varimp.data.tasks.labels import Labels
from varimp.data.tasks.regression import matching_total
from varimp.errors import InputError, listing, refusing
from varimp.work.memory import require_memory


@dataclass(frozen=True)
class Classification(Task):
    """Two classes have one output, the probability of the second. More have one each."""

    estimator_type = "classifier"
    predicts = "classes"
    responses = ("probability", "score", "margin", "label")

    @property
    def default_metrics(self) -> tuple[str, ...]:
        return ("brier", "roc_auc", "accuracy")

    @property
    def training_metric(self) -> str:
        return "log_loss"

    @property
    def n_outputs(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    @property
    def link(self) -> str:
        return "softmax" if self.n_outputs > 1 else "sigmoid"

    @property
    def impurity_scale(self) -> float:
        """One output holds half of two classes' Gini impurity."""
        return 2.0 if len(self.classes) == 2 else 1.0

    def settled(self, y: Any) -> Task:
        if y.ndim > 1:
            return Labels()
        return self if self.classes else Classification(tuple(sorted_levels(y)))

    def encode(self, y: Any) -> Floats:
        codes = as_codes(y, "y", self.classes)
        if len(strangers := pd.unique(y[np.isnan(codes)])):
            raise InputError(
                f"y holds {listing(strangers.tolist())}, but the model's classes are {listing(self.classes)}."
            )
        return codes[:, None]

    def one_hot(self, values: Floats) -> Floats:
        if self.n_outputs == 1:
            return values
        require_memory(
            48 * len(values) * self.n_outputs,
            f"Scoring {len(values):,} rows on {self.n_outputs:,} classes",
            "Give fewer rows, or merge the rare classes.",
        )
        return np.where(np.isnan(values), np.nan, values == np.arange(self.n_outputs))

    def guess(self, rows: Observed) -> Floats:
        return super().guess(rows) if rows.offset is None else matching_total(self, rows)

    def working(self, rows: Observed) -> tuple[Floats, Floats] | None:
        if rows.offset is None:
            return None
        return rows.values - self.shifted(self.guess(rows), rows.offset[:, None]), rows.weight

    def strata(self, values: Floats) -> Ints:
        return values[:, 0].astype(np.intp)

    def centre_and_spread(self, values: Floats) -> tuple[float, float]:
        return 0.0, 1.0

    def from_output(self, numbers: Floats) -> Floats:
        return numbers[:, 1:] if len(self.classes) == numbers.shape[1] == 2 else numbers

    def check_learnable(self, values: Floats) -> None:
        with refusing():
            check_classification_targets(np.array(self.classes)[self.strata(values)])
        if len(self.classes) < 2:
            raise InputError(f"y has only one class, {self.classes[0]!r}, so there is nothing to predict.")


def per_class(prediction: Floats, n_classes: int) -> Floats:
    """A prediction with one column for every class, as predict_proba gives it."""
    if n_classes > 2:
        return prediction
    return np.column_stack([1 - prediction, prediction])[:, :n_classes]
