"""Several yes-or-no labels per row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.tasks.base import Task
from varimp.data.tasks.regression import as_finite
from varimp.errors import InputError


@dataclass(frozen=True)
class Labels(Task):
    """Each label has one output, its probability."""

    estimator_type = "classifier"
    predicts = "several labels"
    responses = ("probability", "score", "label")

    @property
    def default_metrics(self) -> tuple[str, ...]:
        return ("mse", "roc_auc", "accuracy")

    @property
    def training_metric(self) -> str:
        return "log_loss"

    @property
    def description(self) -> str:
        return "several labels"

    @property
    def link(self) -> str:
        return "sigmoid"

    def encode(self, y: Any) -> Floats:
        if not are_labels(y):
            raise InputError("A classifier with several outputs can be scored only if each holds 0 and 1.")
        return as_finite(y)

    def from_labels(self, labels: Any) -> Floats:
        return np.asarray(labels, np.float64)


def are_labels(y: Any) -> bool:
    return bool(y.ndim == 2 and np.isin(y, (0, 1)).all())
