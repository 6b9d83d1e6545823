"""LightGBM's text format, from a live model or a file."""

import json
import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from varimp.arrays import Ints
from varimp.errors import InputError
from varimp.tables.coding import is_categorical
from varimp.tables.table import Table, default_names
from varimp.trees.ensemble import LEAF, NUMERIC, Ensemble, Feature
from varimp.trees.importers.base import MAX_OUTPUTS, Imported, bounded, labels_of, parsing, starts_of
from varimp.trees.importers.libraries import Once, library, try_apart

ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0.
CATEGORICAL_BIT, DEFAULT_LEFT_BIT = 1, 2
MISSING_NONE, MISSING_ZERO = 0, 1
LINEAR_LEAVES = "its leaves are linear models"

_TRIAL = "model = lightgbm.Booster(model_file=given); model.predict([[0.0] * model.num_feature()])"
_LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "sigmoid"),
    "multiclass": "softmax",
    "cross_entropy_lambda": "softplus",
}


def read(model: Any) -> Imported:
    booster = getattr(model, "booster_", model)
    imported = read_text(booster.model_to_string())
    if booster is model:
        return replace(imported, predict=booster.predict)
    classes = labels_of(model)
    return replace(imported, predict=None, classes=classes, n_classes=len(classes or ()))


def read_text(text: str) -> Imported:
    @Once
    def booster() -> Any:
        try_apart("lightgbm", _TRIAL, text.encode())
        return library("lightgbm", "Predicting with this model").Booster(model_str=text)

    with parsing("LightGBM"):
        body, found_end, tail = text.partition("\nend of trees")
        if not found_end or ("\npandas_categorical:" not in tail and "\nend of parameters" not in tail):
            raise InputError("The LightGBM model is cut off.")
        head, _, trees = body.partition("\nTree=")
        header = dict(line.partition("=")[::2] for line in head.splitlines())
        names = tuple(header["feature_names"].split(" "))
        unnamed = names == tuple(f"Column_{position}" for position in range(len(names)))
        objective, *settings = header.get("objective", "custom").split()
        n_outputs = bounded("outputs", header["num_tree_per_iteration"], MAX_OUTPUTS)
        nodes, zero_is_missing, obstacle = _read_nodes(trees, len(names))
        n_trees = len(nodes["starts"]) - 1
        if n_trees != len(header["tree_sizes"].split()) or len(names) != int(header["max_feature_idx"]) + 1:
            raise ValueError("the header doesn't match the trees")
        ensemble = Ensemble(
            **nodes,
            features=tuple(
                Feature(name, missing=(-ZERO, ZERO) if zero else None)
                for name, zero in zip(
                    default_names(len(names)) if unnamed else names, zero_is_missing, strict=True
                )
            ),
            first_output=np.arange(n_trees) % n_outputs,
            base=np.zeros(n_outputs),
            steepness=float(dict(setting.partition(":")[::2] for setting in settings).get("sigmoid", 1)),
            average="average_output" in header,
            link="signed_square" if "sqrt" in settings else _LINKS.get(objective, "identity"),
            second_only=n_outputs == 2,
        )
        stored = tail.rpartition("\npandas_categorical:")
        level_lists = [tuple(levels) for levels in (json.loads(stored[2]) if stored[1] else None) or ()]
        declared = [
            info != "none" and not info.startswith("[") for info in header["feature_infos"].split(" ")
        ]
    return Imported(
        n_features=len(names),
        names=None if unnamed else names,
        ensemble=ensemble,
        obstacle=obstacle or ("" if objective in _LINKS else f"its objective {objective} is unknown"),
        constant_leaves=obstacle != LINEAR_LEAVES,
        n_classes=2 if objective == "binary" else n_outputs if n_outputs > 1 else 0,
        spell=lambda name: str(name).replace(" ", "_"),
        bind=partial(_bind_levels, level_lists, declared),
        needs_category_dtype=True,
        predict=lambda X: booster().predict(X),
    )


def _reader(trees: str) -> Callable[[str, type], Any]:
    """A function that gives one field's numbers from all trees, end to end."""
    lines: dict[str, list[str]] = {}
    for key, numbers in re.findall(r"\n(\w+)=(.*)", trees):
        lines.setdefault(key, []).append(numbers)

    def field(key: str, dtype: type) -> Any:
        """Arrow parses numbers several times faster than NumPy."""
        words = pc.ascii_split_whitespace(" ".join(filter(None, lines.get(key, ()))).strip()).values
        return np.asarray(words.filter(pc.not_equal(words, "")).cast(np.dtype(dtype).name))

    return field


def _read_nodes(trees: str, n_features: int) -> tuple[dict[str, Any], Ints, str]:
    """Node arrays with each tree's leaves after its splits, where 0 is missing, and any obstacle."""
    field = _reader(trees)
    n_leaves = field("num_leaves", np.int64)
    leaf_values = field("leaf_value", np.float64)
    if (
        n_leaves.min(initial=1) < 1
        or n_leaves.max(initial=0) > len(leaf_values)
        or n_leaves.sum() != len(leaf_values)
    ):
        raise ValueError("the leaves don't match their count")
    starts = starts_of(2 * n_leaves - 1)
    tree = np.repeat(np.arange(len(n_leaves)), n_leaves - 1)
    is_split = np.repeat(
        np.tile([True, False], len(n_leaves)), np.column_stack([n_leaves - 1, n_leaves]).ravel()
    )

    def per_node(at_splits: Any, at_leaves: Any = 0) -> Any:
        values = np.zeros(len(is_split), np.result_type(at_splits, at_leaves))
        values[is_split], values[~is_split] = at_splits, at_leaves
        return values

    def children(key: str) -> Any:
        child = field(key, np.int64)
        return per_node(starts[tree] + np.where(child < 0, n_leaves[tree] - 1 + ~child, child), LEAF)

    feature = field("split_feature", np.int64)
    decision = field("decision_type", np.int64)
    threshold = field("threshold", np.float64)
    if not len(feature) == len(decision) == len(threshold) == len(tree) or feature.min(initial=0) < 0:
        raise ValueError("the splits don't match their count")
    by_level, missing_type = decision & CATEGORICAL_BIT > 0, decision >> 2 & 3
    missing_left = (
        np.where(missing_type == MISSING_NONE, threshold >= 0, decision & DEFAULT_LEFT_BIT > 0) & ~by_level
    )
    near_zero = np.where(threshold < 0, np.nextafter(-ZERO, -1), ZERO)

    # Each tree's bounds start at 0 and have one entry more than it has sets.
    n_sets, bounds = field("num_cat", np.int64), field("cat_boundaries", np.int64)
    words = field("cat_threshold", np.int64).astype("<u4")
    set_sizes = np.diff(bounds)[bounds[1:] > 0]
    zero_splits, numeric_splits = (np.zeros(n_features, bool) for _ in range(2))
    zero_splits[feature[(missing_type == MISSING_ZERO) & ~by_level]] = True
    numeric_splits[feature[missing_type != MISSING_ZERO]] = True
    nodes = {
        "starts": starts,
        "feature": per_node(feature, LEAF),
        "left": children("left_child"),
        "right": children("right_child"),
        "threshold": per_node(np.where(np.abs(threshold) <= ZERO, near_zero, threshold)),
        "missing_left": per_node(missing_left, False),
        "level_set": per_node(
            np.where(by_level, starts_of(n_sets)[tree] + threshold, NUMERIC).astype(int), NUMERIC
        ),
        "set_starts": 4 * starts_of(set_sizes),
        "set_bytes": words.view(np.uint8),
        "value": per_node(0, leaf_values)[:, None],
        "cover": per_node(field("internal_count", np.float64), _leaf_counts(field, n_leaves)),
        "gain": per_node(field("split_gain", np.float64)),
    }
    if field("is_linear", np.int64).any():
        return nodes, zero_splits, LINEAR_LEAVES
    return (
        nodes,
        zero_splits,
        "its trees disagree on whether 0 is missing" * bool((zero_splits & numeric_splits).any()),
    )


def _leaf_counts(field: Callable[[str, type], Any], n_leaves: Ints) -> Any:
    """Older versions write no count for a tree that is a single leaf."""
    counts = field("leaf_count", np.float64)
    if len(counts) == n_leaves.sum():
        return counts
    padded = np.zeros(n_leaves.sum())
    padded[np.repeat(n_leaves > 1, n_leaves)] = counts
    return padded


def _bind_levels(
    level_lists: list[tuple[Hashable, ...]], declared: list[bool], ensemble: Ensemble, table: Table
) -> Ensemble:
    """LightGBM stores the levels of the frame's category columns in order, but not which those were."""
    if not level_lists or not table.is_frame:
        return ensemble
    columns = [table.column(position) for position in range(len(table.names))]
    guesses = (
        [isinstance(column.dtype, pd.CategoricalDtype) for column in columns],
        [known or is_categorical(column) for known, column in zip(declared, columns, strict=False)],
    )
    matches = [guess for guess in guesses if sum(guess) == len(level_lists)]
    if not matches:
        raise InputError(
            f"The model was fitted on {len(level_lists)} category columns, and it isn't clear which of "
            "these they are. Give them the pandas category dtype."
        )
    levels = iter(level_lists)
    features = zip(ensemble.features, matches[0], strict=True)
    return replace(
        ensemble, features=tuple(replace(one, levels=next(levels)) if has else one for one, has in features)
    )
