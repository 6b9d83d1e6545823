"""scikit-learn's own estimators."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.linear_model import GammaRegressor, PoissonRegressor, QuantileRegressor, TweedieRegressor
from sklearn.preprocessing import FunctionTransformer, Normalizer
from sklearn.utils.class_weight import compute_sample_weight

from varimp.adapters.bagging import ScikitLearnBags
from varimp.adapters.base import Bags, ModelAdapter
from varimp.arrays import Floats
from varimp.data.target import Target
from varimp.data.tasks.base import Task
from varimp.data.tasks.counts import Counts, for_power
from varimp.data.tasks.quantiles import MEDIAN, Quantiles
from varimp.data.tasks.regression import Regression
from varimp.trees.importers import scikit_learn
from varimp.trees.importers.base import Imported
from varimp.trees.importers.scikit_learn import BAGGING, FORESTS

_TREE_LEARNERS = ("sklearn.tree.", "sklearn.ensemble._forest", "sklearn.ensemble._hist")
_COLUMN_BY_COLUMN = ("sklearn.preprocessing.", "sklearn.feature_selection.", "sklearn.impute._base")


class ScikitLearnAdapter(ModelAdapter):
    modules = ("sklearn.",)
    safe_settings = frozenset(
        {"loss", "learning_rate", "max_iter", "max_leaf_nodes", "max_depth", "min_samples_leaf", "max_bins"}
        | {"l2_regularization", "early_stopping", "random_state", "categorical_features", "class_weight"}
    )

    @staticmethod
    def default_learner(task: Task, min_leaf: int) -> Any:
        kind = getattr(ensemble, f"HistGradientBoosting{task.estimator_type.title()}")
        learner = kind(
            max_leaf_nodes=16, min_samples_leaf=4 * min_leaf, learning_rate=0.06, early_stopping=False
        )
        if isinstance(task, Counts):
            return learner.set_params(loss="gamma" if task.power == 2 else "poisson")
        return (
            learner.set_params(loss="quantile", quantile=task.levels[0])
            if isinstance(task, Quantiles)
            else learner
        )

    @property
    def objective(self) -> Task:
        model = self.model
        loss = getattr(model, "loss", None) or getattr(model, "criterion", None)
        if isinstance(model, QuantileRegressor) or loss == "quantile":
            return Quantiles(levels=(float(model.quantile if hasattr(model, "quantile") else model.alpha),))
        if isinstance(model, TweedieRegressor):
            return for_power(model.power)
        if isinstance(model, PoissonRegressor | GammaRegressor) or loss in ("poisson", "gamma"):
            return Counts(power=2.0 if isinstance(model, GammaRegressor) or loss == "gamma" else 1.0)
        return MEDIAN if loss == "absolute_error" else Regression()

    def settings_from_fit(self) -> dict[str, Any]:
        model = self.model
        if getattr(model, "do_early_stopping_", False) and model.n_iter_ < model.max_iter:
            return {"max_iter": model.n_iter_, "early_stopping": False}
        if getattr(model, "n_iter_no_change", None) and hasattr(model, "n_estimators_"):
            return {"n_estimators": model.n_estimators_, "n_iter_no_change": None}
        return {}

    @property
    def is_tree_learner(self) -> bool:
        return self.comes_from(*_TREE_LEARNERS)

    def refit_settings(self, seed: int, one_thread: bool) -> dict[str, Any]:
        """Its own n_jobs=None already means one thread."""
        is_serial = self.comes_from() and getattr(self.model, "n_jobs", None) is None
        return super().refit_settings(seed, one_thread and not is_serial)

    @property
    def keeps_columns_apart(self) -> bool:
        """Many transformers keep the names of what they mix."""
        return self.comes_from(*_COLUMN_BY_COLUMN) and not isinstance(
            self.model, FunctionTransformer | Normalizer
        )

    @property
    def coefficients(self) -> Floats | None:
        if self.comes_from("sklearn.linear_model.") and isinstance(
            getattr(self.model, "coef_", None), np.ndarray
        ):
            return np.array(self.model.coef_, np.float64, ndmin=2).T
        return None

    @cached_property
    def bags(self) -> Bags | None:
        resamples = isinstance(self.model, BAGGING) or (
            isinstance(self.model, FORESTS) and self.model.bootstrap
        )
        return ScikitLearnBags(self.model) if resamples else None

    def row_weights(self, target: Target) -> Floats:
        class_weight = getattr(self.model, "class_weight", None)
        if isinstance(self.model, FORESTS) and isinstance(class_weight, str) and target.n_strata > 1:
            # Unlike a single tree, a forest balances the classes' weights and not their counts.
            totals = np.bincount(target.strata, target.weight)
            return np.asarray(target.weight * totals.mean() / totals[target.strata])
        if class_weight is None:
            return target.weight
        rule = "balanced" if isinstance(class_weight, str) else class_weight
        return np.asarray(target.weight * compute_sample_weight(rule, target.given))

    @property
    def has_trees(self) -> bool:
        return scikit_learn.is_made_of_trees(self.model)

    def read_trees(self) -> Imported:
        return scikit_learn.read(self.model)
