"""LightGBM's text format, from a live model or a file."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from varimp.arrays import Ints
from varimp.data.table import Table, default_names
from varimp.errors import InputError
from varimp.trees.ensemble import LEAF, NUMERIC, Ensemble, Feature
from varimp.trees.importers.base import Imported, parsing, starts_of
from varimp.trees.importers.lightgbm_header import Header, header_fields, read_header, spell

type Lines = dict[str, list[str]]  # each field's text in every tree that has it

ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0.
CATEGORICAL_BIT, DEFAULT_LEFT_BIT = 1, 2
MISSING_NONE, MISSING_ZERO = 0, 1
N_DECISION_TYPES = 12  # those two bits, with each of three ways to treat missing values
LINEAR_LEAVES = "its leaves are linear models"

LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "sigmoid"),
    "multiclass": "softmax",
    "cross_entropy_lambda": "softplus",
}
_VERSIONS = {"v2", "v3", "v4"}
_OBJECTIVE_SETTINGS = {"num_class", "sigmoid", "sqrt"}
_HEADER_FIELDS = {
    *("tree", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx"),
    *("objective", "average_output", "feature_names", "monotone_constraints", "feature_infos", "tree_sizes"),
}
_TREE_FIELDS = {
    *("Tree", "num_leaves", "num_cat", "shrinkage", "cat_boundaries", "cat_threshold"),
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("leaf_value", "leaf_weight", "leaf_count", "internal_value", "internal_weight", "internal_count"),
    *("is_linear", "leaf_const", "num_features", "leaf_features", "leaf_coeff"),
}


def read_text(text: str) -> Imported:
    """A model that has something unknown is read as far as it can be, and is never called damaged."""
    fields = header_fields(text)
    body, found_end, tail = text.partition("\nend of trees")
    lines = _tree_lines(body)
    version = fields.get("version")
    if version and version not in _VERSIONS:
        unknown = f"the format version {version}"
    elif not found_end or ("\npandas_categorical:" not in tail and "\nend of parameters" not in tail):
        raise InputError("The LightGBM model is cut off.")
    else:
        unknown = next(_unknowns(fields, lines), "")
    try:
        with parsing("LightGBM"):
            return replace(_read(read_header(text), fields, lines), unknown=unknown)
    except InputError:
        if not unknown:
            raise
    obstacle = f"it has {unknown}, which varimp doesn't know"
    return Imported(n_features=0, names=None, ensemble=None, obstacle=obstacle, unknown=unknown)


def _tree_lines(body: str) -> Lines:
    lines: Lines = {}
    for key, numbers in re.findall(r"\n([^=\n]+)=?(.*)", body.partition("\nTree=")[2]):
        lines.setdefault(key, []).append(numbers)
    return lines


def _objective(fields: dict[str, str]) -> tuple[str, dict[str, str]]:
    """Its name and its settings."""
    name, *settings = fields.get("objective", "").split() or ["custom"]
    return name, dict(setting.partition(":")[::2] for setting in settings)


def _unknowns(fields: dict[str, str], lines: Lines) -> Iterator[str]:
    objective, settings = _objective(fields)
    if objective not in LINKS:
        yield f"the objective {objective!r}"
    for setting in sorted(settings.keys() - _OBJECTIVE_SETTINGS):
        yield f"the objective's setting {setting!r}"
    for key in sorted((fields.keys() - _HEADER_FIELDS) | (lines.keys() - _TREE_FIELDS)):
        yield f"the field {key[:40]!r}"
    decisions = set(" ".join(lines.get("decision_type", ())).split())
    for decision in sorted(decisions - set(map(str, range(N_DECISION_TYPES)))):
        yield f"the decision type {decision[:40]}"


def _read(header: Header, fields: dict[str, str], lines: Lines) -> Imported:
    n_features = len(header.feature_names)
    objective, settings = _objective(fields)
    nodes, zero_is_missing, obstacle = _read_nodes(lines, n_features)
    n_trees = len(nodes["starts"]) - 1
    if n_trees != len(fields["tree_sizes"].split()):
        raise ValueError("the header doesn't match the trees")
    overflows = not np.isfinite(nodes["gain"]).all()  # LightGBM keeps gains in single precision.
    if overflows:
        nodes["gain"], obstacle = None, "varimp can't read its trees (their gains overflow)"
    names = header.names or default_names(n_features)
    ensemble = Ensemble(
        **nodes,
        features=tuple(
            Feature(name, missing=(-ZERO, ZERO) if zero else None)
            for name, zero in zip(names, zero_is_missing, strict=True)
        ),
        first_output=np.arange(n_trees) % header.n_outputs,
        base=np.zeros(header.n_outputs),
        steepness=float(settings.get("sigmoid", 1)),
        average="average_output" in fields,
        link="signed_square" if "sqrt" in settings else LINKS.get(objective, "identity"),
        second_only=header.n_outputs == 2,
    )
    return Imported(
        n_features=n_features,
        names=header.names,
        ensemble=None if overflows else ensemble,
        obstacle=obstacle,
        constant_leaves=obstacle != LINEAR_LEAVES,
        n_classes=header.n_classes,
        spell=spell,
        bind=partial(_bind_levels, header),
        categories=header.categories,
    )


def _numbers(lines: Lines, key: str, dtype: type) -> Any:
    """One field's numbers from all trees, end to end. Arrow parses them several times faster than NumPy."""
    words = pc.ascii_split_whitespace(" ".join(filter(None, lines.get(key, ()))).strip()).values
    return np.asarray(words.filter(pc.not_equal(words, "")).cast(np.dtype(dtype).name))


def _read_nodes(lines: Lines, n_features: int) -> tuple[dict[str, Any], Ints, str]:
    """Node arrays with each tree's leaves after its splits, where 0 is missing, and any obstacle."""
    field = partial(_numbers, lines)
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
    if (zero_splits & numeric_splits).any():
        return nodes, zero_splits, "its trees disagree on whether 0 is missing"
    return nodes, zero_splits, ""


def _leaf_counts(field: Callable[[str, type], Any], n_leaves: Ints) -> Any:
    """Older versions write no count for a tree that is a single leaf."""
    counts = field("leaf_count", np.float64)
    if len(counts) == n_leaves.sum():
        return counts
    padded = np.zeros(n_leaves.sum())
    padded[np.repeat(n_leaves > 1, n_leaves)] = counts
    return padded


def _bind_levels(header: Header, ensemble: Ensemble, table: Table) -> Ensemble:
    categories = header.categories_in(table)
    if not categories:
        return ensemble
    features = [replace(one, levels=categories.get(at)) for at, one in enumerate(ensemble.features)]
    return replace(ensemble, features=tuple(features))
