"""varimp inside scikit-learn: two transformers that pick columns, and an estimator with our importances."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from varimp.adapters import adapter_for
from varimp.analysis.choices import Method, TaskName
from varimp.analysis.select import select
from varimp.arrays import Flags
from varimp.data.validation import checked_column, checked_table
from varimp.errors import unknown
from varimp.evaluation.problem import Options, make_problem
from varimp.methods.conditional import conditional
from varimp.methods.discover import DEFAULT_FDR, discover
from varimp.methods.drop_column import drop_column
from varimp.methods.permutation.method import permutation
from varimp.models.learner import seeded_clone
from varimp.models.training import fit
from varimp.work import Seed

_METHODS: dict[str, Any] = {
    "permutation": permutation,
    "drop_column": drop_column,
    "conditional": conditional,
}
# And the option that each becomes.
_FIT_PARAMS = {"sample_weight": "sample_weight", "groups": "cv_groups", "offset": "offset", "query": "query"}


def _as_options(fit_params: dict[str, Any]) -> dict[str, Any]:
    for name in fit_params:
        if name not in _FIT_PARAMS:
            raise unknown("fit parameter", name, _FIT_PARAMS)
    return {_FIT_PARAMS[name]: value for name, value in fit_params.items()} | {"progress": False}


class _Wrapper(MetaEstimatorMixin, BaseEstimator):
    model: Any

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.model)
        tags.input_tags, tags.target_tags.required = inner.input_tags, True
        tags.input_tags.string |= isinstance(self.model, Pipeline)  # It may encode text, and doesn't say.
        return tags

    def _options(self, fit_params: dict[str, Any]) -> dict[str, Any]:
        settings = self.get_params(deep=False)
        shared = {key: settings[key] for key in ("metric", "cv", "n_jobs", "random_state")}
        return shared | _as_options(fit_params)


class Selector(SelectorMixin, _Wrapper):
    """`select` as a pipeline step. After `fit`, `selection_` has the whole result.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    >>> Selector(LinearRegression()).fit(np.column_stack([a, b]), a + noise).get_support()
    array([ True, False])
    """

    def __init__(
        self,
        model: Any,
        tolerance: float = 0.01,
        *,
        method: Method = "drop_column",
        metric: Any = None,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.model = model
        self.tolerance = tolerance
        self.method = method
        self.metric = metric
        self.cv, self.n_jobs, self.random_state = cv, n_jobs, random_state

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """It takes `sample_weight`, `offset`, `query`, and `groups` of rows that stay in one fold."""
        table = checked_table(self, X, reset=True, fewest_rows=2)
        options = self._options(fit_params)
        self.selection_ = select(
            self.model, table, checked_column(y, self.model), self.tolerance, method=self.method, **options
        )
        self.support_ = np.array([name in self.selection_.keep for name in table.names])
        return self

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return self.support_


class Discoverer(SelectorMixin, BaseEstimator):
    """`discover` as a pipeline step. After `fit`, `discovery_` has the whole result.

    Examples
    --------
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    >>> Discoverer().fit(np.column_stack([a, a + noise, b]), a).get_support()
    array([ True,  True, False])
    """

    def __init__(
        self,
        fdr: float = DEFAULT_FDR,
        *,
        task: TaskName | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.fdr, self.task, self.n_jobs, self.random_state = fdr, task, n_jobs, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """It takes `sample_weight`, `offset`, `query`, and `groups` of rows that are shuffled as one."""
        table = checked_table(self, X, reset=True, fewest_rows=2)
        self.discovery_ = discover(
            table, checked_column(y, self), **self.get_params(), **_as_options(fit_params)
        )
        found = set(self.discovery_.found)  # A column that names the groups or the offset isn't a feature.
        self.support_ = np.array([name in found for name in table.names])
        return self

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return self.support_


def _model_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "model_", self.model), method))


class WithImportance(_Wrapper):
    """Any model, with `feature_importances_` measured on held-out folds, for `RFE` and `SelectFromModel`.

    Those two square an importance or take its size, which would turn harm into help. So values below 0
    are given as 0. `importance_` has the whole result, and `model_` the model fitted to all rows.

    Parameters
    ----------
    method : "permutation", "drop_column" or "conditional"
    """

    def __init__(
        self,
        model: Any,
        method: str = "permutation",
        cv: Any = 5,
        *,
        metric: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.model, self.method, self.cv, self.metric = model, method, cv, metric
        self.n_jobs, self.random_state = n_jobs, random_state

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.model)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags = inner.classifier_tags
        tags.regressor_tags = inner.regressor_tags
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """It takes `sample_weight`, `offset`, `query`, and `groups` of rows that stay in one fold."""
        if self.method not in _METHODS:
            raise unknown("method", self.method, _METHODS)
        table = checked_table(self, X, reset=True, fewest_rows=2)
        y = checked_column(y, self.model)
        options = self._options(fit_params)
        problem = make_problem(self.model, table, y, Options.among(options), refit=True)
        learner = seeded_clone(self.model, problem.seed, one_thread=False)
        self.model_ = fit(learner, table, problem.target, problem.structure, "on all rows")
        self.importance_ = _METHODS[self.method](self.model_, table, y, **options)
        self.feature_importances_ = self.importance_.values.clip(min=0)
        return self

    @property
    def classes_(self) -> Any:
        return self.model_.classes_

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return adapter_for(self.model_).training_data(checked_table(self, X, reset=False))

    def predict(self, X: Any) -> Any:
        rows = self._rows(X)
        return self.model_.predict(rows)

    @_model_has("predict_proba")
    def predict_proba(self, X: Any) -> Any:
        rows = self._rows(X)
        return self.model_.predict_proba(rows)

    @_model_has("decision_function")
    def decision_function(self, X: Any) -> Any:
        rows = self._rows(X)
        return self.model_.decision_function(rows)

    def score(self, X: Any, y: Any, **score_params: Any) -> float:
        rows = self._rows(X)
        return float(self.model_.score(rows, y, **score_params))
