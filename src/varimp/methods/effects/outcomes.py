"""What an effect is on, and in which units."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from varimp.arrays import Floats
from varimp.data.positive import chance_of
from varimp.data.tasks.base import Response, Task
from varimp.data.tasks.ranking import Ranking
from varimp.data.tasks.survival import Survival


@dataclass(frozen=True)
class Outcomes:
    """One for each class, or for each of several outputs."""

    task: Task
    response: Response
    n_outputs: int  # of the model
    target: Hashable | None = None  # its name
    names: Sequence[Hashable] = ()  # of several targets
    unbend: Callable[[Floats], Floats] | None = None  # from the scale of the fit back to the target's own

    @property
    def labels(self) -> Sequence[Hashable]:
        return self.task.classes or (tuple(self.names or range(self.n_outputs)) if self.n_outputs > 1 else ())

    @property
    def is_chance(self) -> bool:
        return self.response in ("probability", "label")

    def in_units(self, predictions: Floats) -> Floats:
        return (
            100 * predictions if self.is_chance else self.unbend(predictions) if self.unbend else predictions
        )

    def output(self, place: int) -> tuple[int, int]:
        """Where a label's figures are among the model's outputs, and their sign. Two classes share one."""
        return (0, 2 * place - 1) if len(self.labels) > self.n_outputs else (place, 1)

    def sizes(self, mean_prediction: Floats) -> Floats:
        """How common each label is predicted to be."""
        if not self.is_chance or not self.task.classes:
            return np.arange(1.0, len(self.labels) + 1)[:: -1 if self.task.classes else 1]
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
