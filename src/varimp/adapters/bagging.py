"""Which members of a bagged model left each row out. Only scikit-learn's public attributes are used."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from varimp.arrays import Flags, Floats, Ints
from varimp.data.presenting import as_array, as_given
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.trees.ensemble import Feature
from varimp.trees.importers.scikit_learn import BAGGING, FORESTS, categories_of

CHECKED_TREES = 20


class ScikitLearnBags:
    groups_ = None

    def __init__(self, model: Any) -> None:
        self._model = model

    @cached_property
    def _samples(self) -> Sequence[Ints]:
        """scikit-learn draws them all again each time that it is asked."""
        return list(self._model.estimators_samples_)

    def may_have_seen(self, n_rows: int) -> bool:
        """Rows past the last one that was ever drawn would be too lucky to have been there."""
        n_seen = max(drawn.max() for drawn in self._samples) + 1
        if n_seen > n_rows:
            return False
        return len(self._samples[0]) == n_rows or sum(map(len, self._samples)) * np.log(n_rows / n_seen) < 20

    def oob_mask(self, table: Table, target: Target) -> Flags | None:
        model, target = self._model, target.for_regressors
        first_tree = getattr(model.estimators_[0], "tree_", None)
        if isinstance(model, FORESTS) and first_tree and first_tree.n_node_samples[0] > len(table):
            return None  # Spares drawing all the samples again.
        if not self.may_have_seen(len(table)):
            return None
        absent = np.ones((len(self._samples), len(table)), bool)
        for member, drawn in enumerate(self._samples):
            absent[member, drawn] = False
        mask = np.ascontiguousarray(absent.T)
        same = (
            _same_leaves(model, table, target, self._samples) if first_tree else _same_oob(model, table, mask)
        )
        return mask if same and mask.any() else None

    def tree_weights(self, tree: int, target: Target) -> Floats:
        """Sample weights and most class weights are already in the chance of being drawn."""
        weight = np.bincount(self._samples[tree], minlength=len(target)).astype(np.float64)
        if getattr(self._model, "class_weight", None) == "balanced_subsample":
            weight *= compute_sample_weight("balanced", target.given, indices=self._samples[tree])
        elif own := getattr(self._model.estimators_[tree], "class_weight", None):
            weight *= compute_sample_weight(own, target.strata)
        return weight


def _matrix(model: Any, table: Table) -> Any:
    """The rows as the members get them. A forest codes the categories for its trees."""
    if levels := categories_of(model):
        columns = [
            Feature(name, levels.get(position)).read(table, position)
            for position, name in enumerate(table.names)
        ]
        return np.column_stack(columns).astype(np.float32)
    return as_given(table) if table.kind == "sparse" else as_array(table)


def _unchecked(estimator: Any) -> dict[str, bool]:
    """A forest's tree would try to code the categories again, and has nothing to do it with."""
    is_coded = (
        getattr(estimator, "is_categorical_", None) is not None
        and getattr(estimator, "_preprocessor", None) is None
    )
    return {"check_input": False} if is_coded else {}


def _member_columns(model: Any, member: int, matrix: Any) -> Any:
    return matrix[:, model.estimators_features_[member]] if isinstance(model, BAGGING) else matrix


def _same_leaves(model: Any, table: Table, target: Target, samples: Sequence[Ints]) -> bool:
    """A tree's own rows fill each leaf with the count that it stored, and span the leaf's value."""
    matrix = _matrix(model, table).astype(np.float32)
    for member, (estimator, drawn) in enumerate(
        zip(model.estimators_[:CHECKED_TREES], samples, strict=False)
    ):
        tree, rows = estimator.tree_, np.flatnonzero(np.bincount(drawn))
        leaves = estimator.apply(_member_columns(model, member, matrix[rows]), **_unchecked(estimator))
        is_leaf = tree.children_left < 0
        if not np.array_equal(
            np.bincount(leaves, minlength=tree.node_count)[is_leaf], tree.n_node_samples[is_leaf]
        ):
            return False
        if estimator.monotonic_cst is None and member < 3:
            y, value = target.values[rows, 0], tree.value[leaves, 0]
            if value.shape[1] > 1 or target.task.classes:
                column = np.searchsorted(estimator.classes_, y) if target.task.classes else y.astype(int)
                fits = value[np.arange(len(y)), column.clip(0, value.shape[1] - 1)] > 0
            else:
                slack = 1e-6 * np.abs(y).max()
                below, above = (
                    np.bincount(leaves, side) for side in (y <= value[:, 0] + slack, y >= value[:, 0] - slack)
                )
                fits = (below * above)[leaves] > 0
            if not fits.all():
                return False
    return True


def _same_oob(model: Any, table: Table, oob_mask: Flags) -> bool:
    """Members that aren't trees keep no trace of their rows, so only stored predictions can tell."""
    stored = getattr(model, "oob_decision_function_", getattr(model, "oob_prediction_", None))
    rows = np.flatnonzero(oob_mask.any(axis=1))
    if stored is None or len(stored) != len(table):
        return False
    ours = member_mean(model, table.take(rows), oob_mask[rows])
    return bool(np.allclose(ours, stored[rows].reshape(len(rows), -1)[:, -ours.shape[1] :]))


def member_mean(model: Any, table: Table, oob_mask: Flags) -> Floats:
    """Each row's mean prediction over the members that its mask has."""
    n_classes, matrix = len(getattr(model, "classes_", ())), _matrix(model, table)
    total = np.zeros((len(table), n_classes or getattr(model, "n_outputs_", 1)))
    for member in np.flatnonzero(oob_mask.any(axis=0)).tolist():
        rows, estimator = np.flatnonzero(oob_mask[:, member]), model.estimators_[member]
        seen = _member_columns(model, member, matrix[rows])
        if not n_classes:
            total[rows] += estimator.predict(seen, **_unchecked(estimator)).reshape(len(rows), -1)
        elif hasattr(estimator, "predict_proba"):
            total[np.ix_(rows, estimator.classes_.astype(int))] += estimator.predict_proba(
                seen, **_unchecked(estimator)
            )
        else:
            total[rows, estimator.predict(seen).astype(int)] += 1
    mean: Floats = total / oob_mask.sum(axis=1, keepdims=True)
    return mean[:, 1:] if n_classes == 2 else mean
