"""scikit-survival's estimators."""

from typing import Any

from varimp.adapters.base import ModelAdapter
from varimp.data.target import Target
from varimp.data.tasks.base import Task
from varimp.data.tasks.survival import Survival, as_records


class ScikitSurvivalAdapter(ModelAdapter):
    modules = ("sksurv.",)

    @property
    def is_tree_learner(self) -> bool:
        return False

    @property
    def objective(self) -> Task:
        """Its own `score` goes by this private flag, which a booster has only once it is fitted."""
        gives_risk = getattr(self.model, "loss", "coxph") == "coxph"
        return Survival(predicts_time=not getattr(self.model, "_predict_risk_score", gives_risk))

    def fit_arguments(self, target: Target) -> dict[str, Any]:
        return super().fit_arguments(target) | {"y": as_records(*target.values.T)}
