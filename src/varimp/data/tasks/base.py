"""`Task`: all that differs between one kind of target and another."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, get_args

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.coding import as_codes

# What a metric needs from a model. A label is given as a probability of 0 or 1. A score is anything
# that rises with the probability, and a margin is the model's own decision function.
Response = Literal["number", "probability", "score", "margin", "label"]
RESPONSES: tuple[Response, ...] = get_args(Response)


class Observed(Protocol):
    """What a task needs to know about some rows. A `Target` is one."""

    @property
    def values(self) -> Floats: ...
    @property
    def weight(self) -> Floats: ...
    @property
    def offset(self) -> Floats | None: ...
    @property
    def query(self) -> Ints | None: ...


@dataclass(frozen=True)
class Task(ABC):
    """The defaults suit a target of plain numbers. Predictions always have the shape (rows, outputs)."""

    classes: tuple[Hashable, ...] = ()  # the labels that each get figures of their own
    raw_link: str = "identity"  # from the raw score, to which an offset is added, to a predicted number

    estimator_type: ClassVar[str] = "regressor"  # as in scikit-learn's tags
    predicts: ClassVar[str] = "numbers"  # for messages
    # What its metrics may need. The first is the usual one, and the last is what `predict` gives.
    responses: ClassVar[tuple[Response, ...]] = ("number",)
    working_name: ClassVar[str] = "what the offset leaves"  # what `working` gives
    fits_working: ClassVar[bool] = True  # whether a user's plain regressor is fitted to that too

    @property
    def response(self) -> Response:
        return self.responses[0]

    @property
    def default_metrics(self) -> tuple[str, ...]:
        """The first that a model can serve is taken."""
        return ("mse",)

    @property
    def training_metric(self) -> str:
        """What a booster minimises."""
        return self.default_metrics[0]

    @property
    def description(self) -> str:
        """For a title. Empty for classes and plain numbers."""
        return ""

    @property
    def n_outputs(self) -> int:
        """For one column of targets."""
        return 1

    @property
    def link(self) -> str:
        """What usually turns a raw score into a prediction."""
        return self.raw_link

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

    def guess(self, rows: Observed) -> Floats:
        """(outputs,): the best prediction without any column, before the offset."""
        values, weight = self.working(rows) or (self.one_hot(rows.values), rows.weight)
        return np.asarray(np.average(values, axis=0, weights=weight))

    def working(self, rows: Observed) -> tuple[Floats, Floats] | None:
        """Numbers (rows, outputs) and weights for a learner that knows only squared error.

        None if the target will do as it is.
        """
        return None

    def floored(self, prediction: Floats) -> Floats:
        """Within what the task's loss can score."""
        return prediction

    def shifted(self, prediction: Floats, offset: Floats) -> Floats:
        """Predictions with an offset (rows, 1) added to their raw scores."""
        if self.link == "identity":
            return prediction + offset
        scaled = prediction * np.exp(offset)
        return scaled if self.link == "exp" else scaled / (scaled + (1 - prediction))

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

    def from_labels(self, labels: Any) -> Floats:
        """Predictions from what a classifier's `predict` gives."""
        return self.one_hot(as_codes(labels.ravel(), "the predictions", self.classes)[:, None])

    def check_learnable(self, values: Floats) -> None:  # noqa: B027  Most tasks have nothing to check.
        """Refuse targets that no model can be fitted to."""
