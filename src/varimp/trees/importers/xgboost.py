"""The trees of an XGBoost model, from its JSON or binary JSON document."""

import json
from collections.abc import Hashable
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.table import Table, default_names
from varimp.errors import InputError
from varimp.trees.ensemble import LEAF, NUMERIC, Ensemble, Feature
from varimp.trees.importers import ubjson
from varimp.trees.importers.base import (
    MAX_FEATURES,
    MAX_OUTPUTS,
    Imported,
    bounded,
    joined,
    level_sets,
    starts_of,
)
from varimp.trees.importers.xgboost_format import (
    OBJECTIVE_LINKS,
    best_rounds,
    count_classes,
    find_unknown,
    is_regressor,
    model_of,
    version_of,
)
from varimp.trees.importers.xgboost_levels import StoredLevels, known_categories, levels_in, read_levels
from varimp.trees.links import SMALLEST_GAP

DELETED = 2**31 - 1  # the feature of a node that pruning left behind
EPSILON = np.float32(1e-6)  # how far XGBoost keeps a base score from where its link is infinite


def spell(name: Hashable) -> Hashable:
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def read_file(document: Any) -> Imported:
    """A file with anything unknown isn't read further, since its trees may mean something else."""
    if unknown := find_unknown(document):
        return Imported(n_features=0, names=None, ensemble=None, unknown=unknown)
    n_rounds = best_rounds(document["learner"]["attributes"], version_of(document))
    return read(document, read_levels(document), n_rounds)


def read(document: Any, levels: StoredLevels, n_rounds: int | None, missing: float | None = None) -> Imported:
    """Its first `n_rounds`, or all. The number `missing` means missing, as NaN does."""
    learner = document["learner"]
    n_classes = count_classes(learner, is_regressor(learner["attributes"]))
    described = Imported(
        n_features=bounded("columns", learner["learner_model_param"]["num_feature"], MAX_FEATURES),
        names=tuple(learner.get("feature_names", ())) or None,
        ensemble=None,
        n_classes=bounded("classes", n_classes, MAX_OUTPUTS),
        spell=spell,
        categories=known_categories(levels),
        unknown=find_unknown(document),
    )
    if learner["gradient_booster"]["name"] == "gblinear":
        return replace(described, obstacle="it is a linear model")
    ensemble = Ensemble(**_read_parts(document, n_rounds, missing))
    return replace(described, ensemble=ensemble, bind=partial(_bind_levels, levels))


def check_splits(document: Any) -> None:
    """Refuse trees that would send XGBoost outside its arrays. Their numbers may be anything."""
    if document["learner"]["gradient_booster"]["name"] != "gblinear":
        parts = _read_parts(document, None, None)
        Ensemble(**parts | {key: np.zeros_like(parts[key]) for key in ("value", "cover", "gain", "base")})


def _read_parts(document: Any, n_rounds: int | None, missing: float | None) -> dict[str, Any]:
    learner, model = document["learner"], model_of(document)
    sizes = learner["learner_model_param"]
    n_outputs = bounded("outputs", max(int(sizes["num_class"]), int(sizes.get("num_target", 1))), MAX_OUTPUTS)
    n_trees = _count_trees(model, n_rounds, n_outputs)
    nodes = _read_nodes(model["trees"], n_trees)

    # DART's weights moved into the model when it stopped being a booster of its own.
    weights = model.get("weight_drop", learner["gradient_booster"].get("weight_drop", ()))
    if len(weights):
        nodes["value"] *= np.repeat(weights[:n_trees], np.diff(nodes["starts"]))[:, None]

    link = _link(learner["objective"])
    base_score = np.array(json.loads(sizes["base_score"]), np.float32)
    return nodes | {
        "features": _features(learner, missing),
        "first_output": np.array(model["tree_info"][:n_trees], np.int64),
        "base": _to_margin(np.broadcast_to(base_score, n_outputs), link),
        "link": link,
        "second_only": link == "softmax" and n_outputs == 2,
    }


def _count_trees(model: Any, n_rounds: int | None, n_outputs: int) -> int:
    sizes, n_trees = model["gbtree_model_param"], len(model["trees"])
    if n_trees != int(sizes["num_trees"]):
        raise ValueError("the header doesn't match the trees")
    if n_rounds is None:
        return n_trees
    if "iteration_indptr" in model:
        return int(model["iteration_indptr"][n_rounds])
    return n_rounds * n_outputs * int(sizes.get("num_parallel_tree", 1))


def _features(learner: Any, missing: float | None) -> tuple[Feature, ...]:
    n_features = bounded("columns", learner["learner_model_param"]["num_feature"], MAX_FEATURES)
    names = learner.get("feature_names") or default_names(n_features)
    types = learner.get("feature_types") or ["float"] * n_features
    if len(names) != n_features:
        raise ValueError("its names don't match its columns")
    marker = None
    if missing is not None and not np.isnan(missing):
        marker = (float(np.float32(missing)), float(np.float32(missing)))
    return tuple(
        Feature(name, single_precision=True, rounds_down=kind == "c", missing=marker, absent=np.nan)
        for name, kind in zip(names, types, strict=True)
    )


def _link(objective: Any) -> str:
    if objective["name"] == "reg:quantileerror":
        # Older releases also took quantiles out of order, and sorting would swap those outputs.
        alphas = objective["quantile_loss_param"]["quantile_alpha"].strip("[]()").split(",")
        if len(alphas) > 1 and (np.diff(np.array(alphas, np.float64)) >= 0).all():
            return "sorted"
    return OBJECTIVE_LINKS.get(objective["name"], "identity")


def _to_margin(score: Any, link: str) -> Floats:
    """The base score on the scale of the leaves. Near its limits, XGBoost's single precision shows."""
    match link:
        case "sigmoid":
            margin = -np.log(1 / np.clip(score, EPSILON, 1 - EPSILON) - 1)
        case "exp":
            margin = np.log(np.maximum(score, EPSILON))
        case "expm1":
            margin = np.log1p(score)
        case "softplus_gaps":
            gaps = np.maximum(np.diff(score) - SMALLEST_GAP, EPSILON)
            margin = np.append(score[0], gaps + np.log(-np.expm1(-gaps)))
        case _:
            margin = score
    return np.array(margin, np.float64)


def _leaf_width(trees: ubjson.Records | list[Any]) -> int:
    samples = [trees.first] if isinstance(trees, ubjson.Records) else trees
    widths = {max(int(tree["tree_param"]["size_leaf_vector"]), 1) for tree in samples}
    if len(widths) > 1:
        raise InputError("The model mixes trees for one output with trees for several.")
    width = bounded("outputs", max(widths, default=1), MAX_OUTPUTS)
    if width > 1 and "leaf_weights" not in samples[0]:
        raise InputError(
            "The model's vector leaves are in a form that XGBoost has dropped since 3.2. Fit it again with "
            "the latest release."
        )
    return width


def _read_nodes(trees: ubjson.Records | list[Any], n_trees: int) -> dict[str, Any]:
    @cache
    def member(key: str) -> tuple[Any, Any]:
        if isinstance(trees, ubjson.Records):
            return trees.member(key, n_trees)
        if key.startswith("categories"):  # The earliest releases have none.
            parts = [tree.get(key, ()) for tree in trees[:n_trees]]
        else:
            parts = [tree[key] for tree in trees[:n_trees]]
        return np.array([len(part) for part in parts], np.int64), list(chain.from_iterable(parts))

    def stacked(key: str, dtype: type) -> Any:
        return np.array(member(key)[1], dtype)

    width = _leaf_width(trees)
    sizes = member("left_children")[0]
    feature, left, right = (
        stacked(key, np.int64) for key in ("split_indices", "left_children", "right_children")
    )
    condition = stacked("split_conditions", np.float32)
    default_left = stacked("default_left", np.int64) > 0
    is_leaf = (left < 0) | (feature == DELETED)
    if feature[~is_leaf].min(initial=0) < 0:
        raise ValueError("a split tests a negative column")
    if width > 1:  # A leaf's right child is its row among the tree's leaf vectors.
        first_leaf = np.repeat(starts_of(member("leaf_weights")[0] // width)[:-1], sizes)
        vectors = stacked("leaf_weights", np.float32).reshape(-1, width)
        value = vectors[np.where(is_leaf, first_leaf + right, 0)]
    else:
        value = np.where(is_leaf, condition, 0)[:, None]

    # XGBoost sends a set's members right, so the two sides change places.
    n_sets = member("categories_nodes")[0]
    by_level = stacked("categories_nodes", np.int64) + np.repeat(starts_of(sizes)[:-1], n_sets)
    level_set = np.full(len(left), NUMERIC)
    level_set[by_level] = np.arange(len(by_level))
    swap = (level_set != NUMERIC) & ~is_leaf
    codes = stacked("categories", np.int64)
    set_sizes = stacked("categories_sizes", np.int64)
    if set_sizes.max(initial=0) > len(codes):
        raise ValueError("a category set is longer than all its codes")
    first = np.where(is_leaf, LEAF, np.where(swap, right, left))
    second = np.where(swap, left, right)
    return {
        **joined(sizes, feature, first, second),
        **level_sets(np.repeat(np.arange(len(by_level)), set_sizes), codes, len(by_level)),
        "threshold": np.where(is_leaf | swap, 0, np.nextafter(condition, np.float32(-np.inf))),  # x < t
        "missing_left": default_left ^ swap,
        "level_set": level_set,
        "value": value.astype(np.float64),
        "cover": stacked("sum_hessian", np.float32),
        "gain": stacked("loss_changes", np.float32),
    }


def _bind_levels(stored: StoredLevels, ensemble: Ensemble, table: Table) -> Ensemble:
    features = list(ensemble.features)
    for position, levels in levels_in(table, stored).items():
        if stored[position] is None and _highest_code(ensemble, position) >= len(levels):
            raise InputError(
                f"The model doesn't store its category levels, and {table.names[position]!r} has fewer than "
                "it was fitted with. Give it the same category dtype as then."
            )
        features[position] = replace(features[position], levels=tuple(levels.tolist()))
    return ensemble if features == list(ensemble.features) else replace(ensemble, features=tuple(features))


def _highest_code(ensemble: Ensemble, position: int) -> int:
    """Among those that a column's splits name. -1 if there are none."""
    sets = ensemble.level_set[(ensemble.feature == position) & (ensemble.level_set != NUMERIC)]
    starts, ends = ensemble.set_starts[sets], ensemble.set_starts[sets + 1]
    filled = ends > starts
    last_bytes = ensemble.set_bytes[ends[filled] - 1]  # never 0, since a set ends with its highest code
    codes = 8 * (ends - starts - 1)[filled] + np.log2(last_bytes.astype(np.float64)).astype(np.int64)
    return int(codes.max(initial=-1))
