"""Which members of a bagged model left each row out. Only scikit-learn's public attributes are used."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from varimp.arrays import Flags, Floats, Ints
from varimp.forest.estimators import Forest
from varimp.models.fitted import Fitted
from varimp.tables.presenting import as_array, as_given
from varimp.tables.table import Table
from varimp.tables.target import Target
from varimp.trees.ensemble import Feature
from varimp.trees.importers.scikit_learn import BAGGING, FORESTS, categories_of

CHECKED_TREES = 20


def is_bagged(fitted: Fitted) -> bool:
    model = fitted.final
    resamples = isinstance(model, (Forest, *BAGGING)) or (isinstance(model, FORESTS) and model.bootstrap)
    return bool(resamples) and not fitted.altered


def may_be_training_size(fitted: Fitted, n_rows: int) -> bool:
    """Whether a bagged model may have been trained on this many rows."""
    model = fitted.final
    return (
        model.n_rows == n_rows
        if isinstance(model, Forest)
        else _could_be_drawn(model.estimators_samples_, n_rows)
    )


def left_out(fitted: Fitted, table: Table, target: Target) -> Flags | None:
    """(rows, members), or None unless `table` provably holds the model's training rows, in order.

    `table` is what the bagged model itself sees, after any transformers.
    """
    model = fitted.final
    if isinstance(model, Forest):
        return model.out_of_bag(table, target)
    first_tree = getattr(model.estimators_[0], "tree_", None)
    if (
        first_tree is not None
        and model.bootstrap
        and isinstance(model, FORESTS)
        and first_tree.n_node_samples[0] > len(table)
    ):
        return None  # Spares drawing all the samples again.
    samples = model.estimators_samples_
    if not _could_be_drawn(samples, len(table)):
        return None
    absent = np.ones((len(samples), len(table)), bool)
    for member, drawn in enumerate(samples):
        absent[member, drawn] = False
    voters = np.ascontiguousarray(absent.T)
    same = (
        _same_leaves(model, table, target, samples)
        if first_tree is not None
        else _same_oob(model, table, voters)
    )
    return voters if same and voters.any() else None


def draws_of(fitted: Fitted, target: Target) -> Callable[[int], Floats]:
    """The weight that each member gave each training row."""
    model = fitted.final
    if isinstance(model, Forest):
        return lambda member: model.draws(member) * target.weight
    samples = model.estimators_samples_

    def weights(member: int) -> Floats:
        """Sample weights and most class weights are already in the chance of being drawn."""
        weight = np.bincount(samples[member], minlength=len(target)).astype(np.float64)
        if getattr(model, "class_weight", None) == "balanced_subsample":
            weight *= compute_sample_weight("balanced", target.given, indices=samples[member])
        elif own := getattr(model.estimators_[member], "class_weight", None):
            weight *= compute_sample_weight(own, target.codes)
        return weight

    return weights


def class_weighted(model: Any, target: Target) -> Floats:
    """The weight of each row in a tree that sees them all."""
    class_weight = getattr(model, "class_weight", None)
    if class_weight is None:
        return target.weight
    if isinstance(model, FORESTS) and isinstance(class_weight, str) and target.classes:
        # Unlike a single tree, a forest balances the classes' weights and not their counts.
        totals = np.bincount(target.codes, target.weight)
        return np.asarray(target.weight * totals.mean() / totals[target.codes])
    rule = "balanced" if isinstance(class_weight, str) else class_weight
    return np.asarray(target.weight * compute_sample_weight(rule, target.given))


def _could_be_drawn(samples: Sequence[Ints], n_rows: int) -> bool:
    """Rows past the last one that was ever drawn would be too lucky to have been there."""
    n_seen = max(drawn.max() for drawn in samples) + 1
    n_draws = sum(map(len, samples))
    return bool(n_seen <= n_rows and (len(samples[0]) == n_rows or n_draws * np.log(n_rows / n_seen) < 20))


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
            if value.shape[1] > 1 or target.classes:
                column = np.searchsorted(estimator.classes_, y) if target.classes else y.astype(int)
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


def _same_oob(model: Any, table: Table, voters: Flags) -> bool:
    """Members that aren't trees keep no trace of their rows, so only stored predictions can tell."""
    stored = getattr(model, "oob_decision_function_", getattr(model, "oob_prediction_", None))
    rows = np.flatnonzero(voters.any(axis=1))
    if stored is None or len(stored) != len(table):
        return False
    ours = member_mean(model, table.take(rows), voters[rows])
    return bool(np.allclose(ours, stored[rows].reshape(len(rows), -1)[:, -ours.shape[1] :]))


def member_mean(model: Any, table: Table, voters: Flags) -> Floats:
    """Each row's mean prediction over its own voters."""
    n_classes, matrix = len(getattr(model, "classes_", ())), _matrix(model, table)
    total = np.zeros((len(table), n_classes or getattr(model, "n_outputs_", 1)))
    for member in np.flatnonzero(voters.any(axis=0)).tolist():
        rows, estimator = np.flatnonzero(voters[:, member]), model.estimators_[member]
        seen = _member_columns(model, member, matrix[rows])
        if not n_classes:
            total[rows] += estimator.predict(seen, **_unchecked(estimator)).reshape(len(rows), -1)
        elif hasattr(estimator, "predict_proba"):
            total[np.ix_(rows, estimator.classes_.astype(int))] += estimator.predict_proba(
                seen, **_unchecked(estimator)
            )
        else:
            total[rows, estimator.predict(seen).astype(int)] += 1
    mean: Floats = total / voters.sum(axis=1, keepdims=True)
    return mean[:, 1:] if n_classes == 2 else mean
