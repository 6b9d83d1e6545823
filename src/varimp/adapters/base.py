"""`ModelAdapter`: all that varimp needs to know about one library's models."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from sklearn.base import RegressorMixin, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from varimp.arrays import Flags, Floats, Ints
from varimp.data.presenting import Converter, as_array, as_frame, as_given, as_held
from varimp.data.rows import Split
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.data.tasks.base import Response, Task
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.labels import Labels
from varimp.data.tasks.regression import Regression
from varimp.errors import InputError
from varimp.trees.importers.base import Categories, Imported, labels_of

METHODS: Mapping[Response, tuple[str, ...]] = {
    "number": ("predict",),
    "label": ("predict",),
    "probability": ("predict_proba",),
    "score": ("predict_proba", "decision_function"),
    "margin": ("decision_function",),
}


class Bags(Protocol):
    """Which rows each member of a bagged model was trained on."""

    @property
    def groups_(self) -> Ints | None:
        """The training rows' groups, if they were drawn whole."""

    def may_have_seen(self, n_rows: int) -> bool: ...

    def oob_mask(self, table: Table, target: Target) -> Flags | None:
        """(rows, members), or None unless `table` provably holds the training rows, in order."""

    def tree_weights(self, tree: int, target: Target) -> Floats: ...


class WarmStart(Protocol):
    def predict_without(self, columns: Collection[int], table: Table, target: Target, split: Split) -> Floats:
        """The refit's numbers or probabilities for the split's test rows."""


class ModelAdapter:
    """A model that follows scikit-learn's conventions. A subclass overrides what its library does otherwise.

    Only `read_trees` may look into a model's insides. The rest comes from the library's public interface, so
    a model whose trees can't be read can still predict.
    """

    modules: ClassVar[tuple[str, ...]] = ()  # how the names of its library's modules begin
    can_predict = True

    def __init__(self, model: Any) -> None:
        self.model = model

    def comes_from(self, *modules: str) -> bool:
        """Whether the model's own class does. A user's subclass may do anything, so it doesn't count."""
        return type(self.model).__module__.startswith(modules or self.modules)

    # Fitting

    takes_any_labels = True
    takes_category_dtype = True
    offset_keyword = ""  # of its fit, if that takes one
    safe_settings: ClassVar[frozenset[str]] = frozenset()  # see `varimp.adapters.warm_start`

    @staticmethod
    def default_learner(task: Task, min_leaf: int) -> Any:
        """Small trees and gentle steps: the libraries' defaults overfit small tables."""
        raise NotImplementedError

    @property
    def is_fitted(self) -> bool:
        if callable(getattr(self.model, "is_fitted", None)):
            return bool(self.model.is_fitted())
        if not self.comes_from() or not hasattr(self.model, "fit"):
            return True  # A user's own estimator may keep its state anywhere.
        with suppress(NotFittedError):
            check_is_fitted(self.model)
            return True
        return False

    @property
    def learns(self) -> Task:
        """The task that it would be fitted for."""
        is_tagged = hasattr(self.model, "__sklearn_tags__") and is_classifier(self.model)
        says_so = getattr(self.model, "_estimator_type", None) == "classifier"
        is_one = is_tagged or says_so or hasattr(self.model, "predict_proba")
        return Classification() if is_one else self.objective

    @property
    def objective(self) -> Task:
        """For any model but a classifier, fitted or not: the task that its loss poses."""
        return Regression()

    @property
    def is_tree_learner(self) -> bool:
        """Whether it takes missing values and coded levels, and fits without holding the GIL."""
        return self.comes_from()

    def clone(self) -> Any:
        """An unfitted copy. It may raise RuntimeError if a part of it copies its arguments."""
        return clone(self.model, safe=False)

    def settings_from_fit(self) -> dict[str, Any]:
        """For a fitted model: settings that stand for what its fit was given, and for the rounds it used."""
        return {}

    def refit_settings(self, seed: int, one_thread: bool) -> dict[str, Any]:
        """What to change in a copy, so that its fits repeat and can run side by side."""
        given, changes = self.model.get_params(deep=False), {}
        if given.get("random_state", 0) is None and not given.keys() & {"seed", "random_seed"}:
            changes["random_state"] = seed
        if one_thread and "n_jobs" in given:
            changes["n_jobs"] = 1
        return changes

    def category_settings(self, positions: list[int]) -> dict[str, Any]:
        """What tells a learner that these columns hold codes of levels."""
        return {}

    def training_data(self, rows: Table) -> Any:
        return as_held(rows)

    def knows(self, target: Target) -> bool:
        """Whether it can be fitted for this target's task. Otherwise it gets plain numbers."""
        if target.offset is not None:
            return bool(self.offset_keyword) and self.learns.settled(target.given).link == target.task.link
        is_regressor = self.comes_from() or isinstance(self.model, RegressorMixin)
        return type(self.learns) is type(target.task) or not is_regressor

    def fit_arguments(self, target: Target) -> dict[str, Any]:
        """All but X, for a target that it `knows`. The rows of a query are together."""
        arguments = {"y": target.given, "sample_weight": target.weight if target.weighted else None}
        return arguments if target.offset is None else arguments | {self.offset_keyword: target.offset}

    def stops_early(self, keywords: Mapping[str, Any]) -> bool:
        """Whether its fit, with these further keywords, needs rows to stop on."""
        return False

    def stopping_arguments(self, data: Any, target: Target, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """What gives its fit the rows to stop on, from their own `fit_arguments`."""
        raise NotImplementedError

    def fit(self, data: Any, y: Any, keywords: Mapping[str, Any]) -> None:
        self.model.fit(data, y, **keywords)

    def warm_start(self) -> WarmStart | None:
        """A quicker way to refit this fitted model without some columns, if it has one."""
        return None

    # Predicting

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        """The columns that it was fitted on, as it stores them. None if they had no names."""
        names = getattr(self.model, "feature_names_in_", None)
        return None if names is None else tuple(names)

    @property
    def n_features(self) -> int:
        """0 if it doesn't say."""
        return int(getattr(self.model, "n_features_in_", 0))

    def spell(self, name: Hashable) -> Hashable:
        """A column's name as the library would store it."""
        return str(name)

    @property
    def categories(self) -> Categories:
        return {}

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        """None for numbers, for several outputs, and if it stores no labels."""
        return labels_of(self.model)

    @property
    def n_classes(self) -> int:
        return len(self.classes or ())

    @property
    def task(self) -> Task:
        """Classes without stored labels are numbered."""
        if self.n_classes:
            return Classification(self.classes or tuple(range(self.n_classes)))
        return Labels() if hasattr(self.model, "predict_proba") else self.objective

    @property
    def replaced_intercept(self) -> float:
        """The part of its raw score that an offset takes the place of."""
        return 0.0

    def prepare(self, table: Table) -> Table:
        """Its columns, in any dtypes that make many predictions quicker. Their values stay the same."""
        return table

    def converters(self, table: Table) -> list[Converter]:
        """The ways in which it may want rows of this table. They are tried in turn."""
        if table.n_steps:
            return [as_held]
        if self.names is not None:
            return [as_frame(self.names, {}), as_given]
        if self.n_features and table.kind != "sparse":
            return [as_array, as_given]
        return [as_given, as_array, as_frame(None, {})]

    @property
    def is_bare(self) -> bool:
        """Whether `predict` gives its numbers or class probabilities, whichever response is asked for."""
        return False

    def offers(self, response: Response) -> bool:
        if self.is_bare:
            return response != "margin"
        if (
            response in ("score", "margin")
            and getattr(self.model, "decision_function_shape", "") == "ovo"
            and self.n_classes > 2
        ):
            # Its scores are for pairs of classes.
            return response == "score" and self.offers("probability")
        return any(hasattr(self.model, name) for name in METHODS[response])

    def predict(self, data: Any, response: Response, threads: int) -> Any:
        """`data` comes from one of `converters`."""
        output = self._method(response)(data)
        is_per_label = response != "label" and isinstance(output, list) and np.ndim(output[0]) == 2
        return np.column_stack([one[:, -1] for one in output]) if is_per_label else output

    def _method(self, response: Response) -> Any:
        return next(getattr(self.model, name) for name in METHODS[response] if hasattr(self.model, name))

    # Looking inside

    @property
    def members(self) -> Sequence[Any]:
        """The models that it holds, if it is a result of cross-validation."""
        return ()

    @property
    def keeps_columns_apart(self) -> bool:
        """For a transformer: whether an output depends only on the inputs in its name."""
        return False

    @property
    def coefficients(self) -> Floats | None:
        """(features, outputs), for a linear model."""
        return None

    @property
    def bags(self) -> Bags | None:
        return None

    def row_weights(self, target: Target) -> Floats:
        """The weight of each row in a tree that sees them all."""
        return target.weight

    @property
    def has_trees(self) -> bool:
        """Whether it is a kind of model that `read_trees` takes. This doesn't read them."""
        return False

    def read_trees(self) -> Imported:
        raise NotImplementedError

    @cached_property
    def imported(self) -> Imported | None:
        """Its trees, read on first use. If that fails they have no ensemble, and `obstacle` says why."""
        if not self.has_trees:
            return None
        try:
            return self.read_trees()
        except MemoryError:
            raise
        except Exception as error:  # noqa: BLE001  A new release may have changed anything.
            cause = str(error).removeprefix("The model is damaged: ").rstrip(".")
            cause = cause if isinstance(error, InputError) else f"{type(error).__name__}: {cause}"
            obstacle = f"varimp can't read its trees ({cause})"
            return Imported(n_features=self.n_features, names=self.names, ensemble=None, obstacle=obstacle)
