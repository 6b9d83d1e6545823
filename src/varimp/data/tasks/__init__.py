"""One file per kind of target."""

from varimp.data.tasks.base import Task
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.regression import Regression

TASKS: dict[str, Task] = {"classification": Classification(), "regression": Regression()}
