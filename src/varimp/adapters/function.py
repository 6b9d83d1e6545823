"""A function of the table, or an object with nothing but `predict`."""

from typing import Any

from varimp.adapters.base import ModelAdapter
from varimp.data.tasks.base import Response, Task
from varimp.data.tasks.regression import Regression


class FunctionAdapter(ModelAdapter):
    """It doesn't say whether it gives numbers, probabilities or labels. Its output has to show that."""

    @property
    def is_bare(self) -> bool:
        return True

    @property
    def task(self) -> Task:
        return Regression()

    def predict(self, data: Any, response: Response, threads: int) -> Any:
        return getattr(self.model, "predict", self.model)(data)
