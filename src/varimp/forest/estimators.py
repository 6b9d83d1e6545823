"""The embedded forest as scikit-learn estimators."""

import hashlib
import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted

from varimp.arrays import Flags, Floats, Ints
from varimp.data.rows import as_groups
from varimp.data.table import Table
from varimp.data.target import Target, as_column, as_target
from varimp.data.tasks.base import Task
from varimp.data.tasks.classification import Classification, per_class
from varimp.data.tasks.labels import are_labels
from varimp.data.tasks.regression import Regression
from varimp.data.validation import checked_column, checked_table
from varimp.errors import InputError, whole_number
from varimp.forest.export import to_ensemble
from varimp.forest.growth import bootstrap_draws, grow_forest, out_of_bag, prepare, tree_seeds
from varimp.kernels.forest.grow import Rules
from varimp.trees.bound import bind_ensemble
from varimp.trees.ensemble import Ensemble
from varimp.trees.importances import totals
from varimp.trees.importers.base import Imported
from varimp.work import Seed, Workers, seed_from
from varimp.work.memory import require_memory

BYTES_PER_LEAF = 400


class Forest(BaseEstimator):
    """What the classifier and the regressor share."""

    _task: ClassVar[Task]

    def __init__(
        self,
        n_estimators: int,
        max_features: int | float | str | None,
        min_samples_leaf: int | float,
        min_samples_split: int | float,
        max_depth: int | None,
        random_state: Seed,
        n_jobs: int | None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.min_samples_split = min_samples_split
        self.max_depth = max_depth
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the trees. Weights count in the splits and leaves, and not in the bootstrap draws.

        Rows with the same value of `groups` are drawn together, and so are out of bag together.
        """
        table, has_labels = (
            checked_table(self, X, reset=True),
            is_classifier(self) and are_labels(as_column(y)),
        )
        y = y if has_labels else checked_column(y, self)
        target = as_target(y, len(table), self._task, sample_weight)
        groups = None if groups is None else as_groups(groups, len(table), "groups")
        return self.grow(table, target, Workers(self.n_jobs), groups)

    def grow(self, table: Table, target: Target, workers: Workers, groups: Ints | None = None) -> Self:
        """Fit to rows that are already checked."""
        rules = self.rules(len(table), len(checked_table(self, table, reset=True).names))
        seeds = tree_seeds(seed_from(self.random_state), whole_number("n_estimators", self.n_estimators, 1))
        training = prepare(table, target, workers, groups=groups)
        # Only the trees of a regression are sure to grow until their leaves are small.
        most_leaves = min(len(table) / (2 * rules.min_split), 2.0 ** min(rules.max_depth, 62))
        n_leaves = 0 if is_classifier(self) else most_leaves
        require_memory(
            BYTES_PER_LEAF * n_leaves * len(seeds),
            f"Keeping {len(seeds):,} trees of {len(table):,} rows",
            "Lower n_estimators or raise min_samples_leaf.",
        )
        votes, grown = grow_forest(training, rules, seeds, workers)

        self.ensemble_ = to_ensemble(training, grown)
        self._seeds, self._leaders, self._named = seeds, training.leaders, table.is_frame
        self.groups_ = groups
        self._fingerprint = _fingerprint(self.ensemble_, table, target)
        self._keep_out_of_bag(training.mean_vote(votes.full, votes.n_trees), target)
        return self

    def _keep_out_of_bag(self, prediction: Floats, target: Target) -> None:
        raise NotImplementedError

    @property
    def feature_importances_(self) -> Floats:
        """Mean decrease in impurity, as scikit-learn's forests define it."""
        check_is_fitted(self)
        return totals(self.imported(), "impurity")[0].ravel()

    def imported(self) -> Imported:
        """This forest as the tree methods see any model."""
        names = tuple(feature.name for feature in self.ensemble_.features)
        return Imported(
            n_features=len(names),
            names=names if self._named else None,
            ensemble=self.ensemble_,
            default_kind="impurity",
            impurity="per_tree",
        )

    def rules(self, n_rows: int, n_columns: int) -> Rules:
        """The growth parameters, checked and turned into counts."""
        named = {"sqrt": math.isqrt(n_columns), "log2": n_columns.bit_length() - 1, None: n_columns}
        if self.max_features in ("sqrt", "log2", None):
            n_candidates = named[self.max_features]
        else:
            n_candidates = math.floor(_count_or_share("max_features", self.max_features, 1, n_columns))
        min_leaf = math.ceil(_count_or_share("min_samples_leaf", self.min_samples_leaf, 1, n_rows))
        min_split = math.ceil(_count_or_share("min_samples_split", self.min_samples_split, 2, n_rows))
        max_depth = n_rows if self.max_depth is None else whole_number("max_depth", self.max_depth, 1)
        return Rules(min(max(n_candidates, 1), n_columns), max(min_split, 2 * min_leaf), min_leaf, max_depth)

    def oob_mask(self, table: Table, target: Target) -> Flags | None:
        """(rows, trees): which trees left each row out. None unless these are the training rows, in order."""
        if (
            not self.may_have_seen(len(table))
            or _fingerprint(self.ensemble_, table, target) != self._fingerprint
        ):
            return None
        return out_of_bag(self._seeds, self._leaders)

    def may_have_seen(self, n_rows: int) -> bool:
        return n_rows == len(self._leaders)

    def tree_weights(self, tree: int, target: Target) -> Floats:
        """The weight that a tree gave each training row."""
        draws = bootstrap_draws(self._seeds[tree : tree + 1], self._leaders)
        return np.asarray(draws.ravel() * target.weight)

    def _predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        table = checked_table(self, X, reset=False)
        if self._named and table.is_frame:  # scikit-learn checks only names that are text.
            table = table.select(table.positions(feature.name for feature in self.ensemble_.features))
        workers = Workers(self.n_jobs)
        return bind_ensemble(self.ensemble_, table, workers).predict(workers)


class ForestClassifier(ClassifierMixin, Forest):
    """A random forest for two or more classes that takes missing values and text columns as they are.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_features : int, float, "sqrt", "log2" or None
        How many columns each node tries: a count, a share, a rule, or all.
    min_samples_leaf, min_samples_split : int or float
        The fewest distinct rows in a leaf, and in a node that is split: a count or a share.
    max_depth : int or None
    random_state : int, RandomState, Generator or None
        None is the fixed seed 0.
    n_jobs : int or None
        Threads. None is all cores. The forest never depends on it.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    oob_decision_function_ : ndarray of shape (rows, classes)
        Each training row's probabilities from the trees that left it out; NaN if none did.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> ForestClassifier().fit(*load_iris(return_X_y=True)).predict([[5.0, 3.5, 1.4, 0.2]])
    array([0])
    """

    _task = Classification()

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: int | float | str | None = "sqrt",
        min_samples_leaf: int | float = 1,
        min_samples_split: int | float = 2,
        max_depth: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_estimators, max_features, min_samples_leaf, min_samples_split, max_depth, random_state, n_jobs
        )

    def _keep_out_of_bag(self, prediction: Floats, target: Target) -> None:
        labels = target.task.classes
        self.classes_ = (
            np.array(labels, target.given.dtype) if labels else np.tile([0, 1], (prediction.shape[1], 1))
        )
        self.oob_decision_function_ = self._per_class(prediction)

    def _per_class(self, prediction: Floats) -> Floats:
        """Several labels each have one column."""
        return per_class(prediction, len(self.classes_)) if self.classes_.ndim == 1 else prediction

    def predict_proba(self, X: Any) -> Floats:
        """The mean over trees of the class shares in each row's leaf."""
        return self._per_class(self._predict(X))

    def predict(self, X: Any) -> Any:
        """The most probable class."""
        chances = self.predict_proba(X)
        return (
            self.classes_[chances.argmax(axis=1)] if self.classes_.ndim == 1 else (chances > 0.5).astype(int)
        )


class ForestRegressor(RegressorMixin, Forest):
    """A random forest for one numeric target. See `ForestClassifier` for the parameters.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (rows,)
        Each training row's prediction from the trees that left it out; NaN if none did.
    """

    _task = Regression()

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: int | float | str | None = 1.0,
        min_samples_leaf: int | float = 1,
        min_samples_split: int | float = 2,
        max_depth: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_estimators, max_features, min_samples_leaf, min_samples_split, max_depth, random_state, n_jobs
        )

    def _keep_out_of_bag(self, prediction: Floats, target: Target) -> None:
        self.oob_prediction_ = prediction[:, 0]

    def predict(self, X: Any) -> Floats:
        """The mean over trees of the mean target in each row's leaf."""
        return self._predict(X)[:, 0]


def _count_or_share(name: str, value: object, least: int, whole: int) -> float:
    if isinstance(value, Integral):
        return whole_number(name, value, least)
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"{name} must be a count of at least {least} or a share in (0, 1], not {value!r}.")
    return float(value) * whole


def _fingerprint(ensemble: Ensemble, table: Table, target: Target) -> bytes:
    """A digest of the rows, in order. Single precision lets a lighter copy of them match too."""
    digest = hashlib.sha256()
    columns = (feature.read(table, position) for position, feature in enumerate(ensemble.features))
    for values in (target.working.values[:, 0], *columns):
        with np.errstate(over="ignore"):
            digest.update(np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float32).tobytes())
    return digest.digest()
