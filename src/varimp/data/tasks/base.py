"""`Task`: all that differs between one kind of target and another."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from varimp.arrays import Floats, Ints

# What a metric needs from a model. A label is given as a probability of 0 or 1. A score is anything
# that rises with the probability, and a margin is the model's own decision function.
Response = Literal["number", "probability", "score", "margin", "label"]
RESPONSES: tuple[Response, ...] = get_args(Response)


@dataclass(frozen=True)
class Task(ABC):
    """The defaults suit a target of plain numbers. Predictions always have the shape (rows, outputs)."""

    classes: tuple[Hashable, ...] = ()  # the labels that each get figures of their own

    estimator_type: ClassVar[str] = "regressor"  # as in scikit-learn's tags
    predicts: ClassVar[str] = "numbers"  # for messages
    # What its metrics may need. The first is the usual one, and the last is what `predict` gives.
    responses: ClassVar[tuple[Response, ...]] = ("number",)
    default_metrics: ClassVar[tuple[str, ...]] = ("mse",)  # The first that a model can serve is taken.
    training_metric: ClassVar[str] = "rmse"  # what boosters minimise by default

    @property
    def response(self) -> Response:
        return self.responses[0]

    @property
    def n_outputs(self) -> int:
        """For one column of targets."""
        return 1

    @property
    def link(self) -> str:
        """What usually turns a raw score into a prediction."""
        return "identity"

    @property
    def impurity_scale(self) -> float:
        """The usual impurity over the squared error of the outputs."""
        return 1.0

    def settled(self, y: Any) -> Task:
        """With whatever has to be learnt from all the targets, such as the classes."""
        return self

    @abstractmethod
    def encode(self, y: Any) -> Floats:
        """(rows, target columns), refusing values that don't suit the task."""

    def one_hot(self, values: Floats) -> Floats:
        """The perfect prediction for encoded targets."""
        return values

    def strata(self, values: Floats) -> Ints:
        """Each row's place among `classes`, or 0 without any. Folds keep their shares."""
        return np.zeros(len(values), np.intp)

    def centre_and_spread(self, values: Floats) -> tuple[float, float]:
        """What the embedded forest takes off its targets, and then divides them by."""
        centre = float(np.quantile(values, 0.5, method="lower"))
        return centre, float(np.abs(values - centre).max()) or 1.0

    def from_output(self, numbers: Floats) -> Floats:
        """Predictions from what a model's own method gives."""
        return numbers

    def check_learnable(self, values: Floats) -> None:  # noqa: B027  Most tasks have nothing to check.
        """Refuse targets that no model can be fitted to."""
