"""What an effect is on, and in which units."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.points import FEWEST_ROWS
from varimp.data.positive import chance_of
from varimp.data.tasks.base import Response, Task
from varimp.data.tasks.ranking import Ranking
from varimp.data.tasks.survival import Survival
from varimp.evaluation.folds import Fold
from varimp.evaluation.predictors import predictor_for
from varimp.evaluation.problem import Problem

PROBED_ROWS = 64


@dataclass(frozen=True)
class Outcomes:
    """One for each class, or for each of several outputs."""

    task: Task
    response: Response
    n_outputs: int  # of the model
    is_chance: bool
    target: Hashable | None = None  # its name
    names: Sequence[Hashable] = ()  # of several targets
    unbend: Callable[[Floats], Floats] | None = None  # from the scale of the fit back to the target's own

    @classmethod
    def of(cls, fold: Fold, problem: Problem, **known: Any) -> Outcomes:
        response = fold.model.offered[0]
        own = predictor_for(fold, problem.workers).of(slice(PROBED_ROWS)).own(response)
        # XGBoost's logitraw calls its raw scores probabilities.
        is_chance = response in ("probability", "label") and bool(np.abs(own - 0.5).max() <= 0.501)
        return cls(known.pop("task", fold.model.task), response, own.shape[1], is_chance, **known)

    @property
    def labels(self) -> Sequence[Hashable]:
        return self.task.classes or (tuple(self.names or range(self.n_outputs)) if self.n_outputs > 1 else ())

    def in_units(self, predictions: Floats) -> Floats:
        predictions = self.unbend(predictions) if self.unbend else predictions
        return 100 * predictions if self.is_chance else predictions

    def output(self, place: int) -> tuple[int, int]:
        """Where a label's figures are among the model's outputs, and their sign. Two classes share one."""
        return (0, 2 * place - 1) if len(self.labels) > self.n_outputs else (place, 1)

    def sizes(self, mean_prediction: Floats) -> Floats:
        """How common each label is predicted to be."""
        if not self.is_chance or not self.task.classes:
            return np.arange(FEWEST_ROWS, FEWEST_ROWS + len(self.labels), dtype=float)[
                :: -1 if self.task.classes else 1
            ]
        return np.append(1 - mean_prediction, mean_prediction) if self.n_outputs == 1 else mean_prediction

    def words(self, place: int) -> str:
        if not self.labels:
            return self._plain_words()
        label = self.labels[place]
        if self.task.classes:
            chance = chance_of(label, len(self.labels), self.target)
            return chance if self.is_chance else chance.replace("the chance", "the score", 1)
        name = str(label) if self.names else f"output {label}"
        return f"the chance of {name}" if self.is_chance else name

    def _plain_words(self) -> str:
        if isinstance(self.task, Survival) and not self.task.predicts_time:
            return "the risk score"
        if isinstance(self.task, Ranking):
            return "the ranking score"
        return "the prediction" if self.target is None else str(self.target)
