"""XGBoost's JSON and binary JSON formats, from a live model or a file."""

import json
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from varimp.errors import InputError
from varimp.tables.coding import is_categorical
from varimp.tables.table import Table, default_names
from varimp.trees.ensemble import LEAF, NUMERIC, Ensemble, Feature
from varimp.trees.importers import ubjson
from varimp.trees.importers.base import (
    MAX_FEATURES,
    MAX_OUTPUTS,
    Imported,
    bounded,
    joined,
    labels_of,
    level_sets,
    parsing,
    starts_of,
)
from varimp.trees.importers.libraries import Once, library, try_apart
from varimp.trees.links import LINKS

DELETED = 2**31 - 1  # the feature of a node that pruning left behind

_TRIAL = """
model = xgboost.Booster(model_file=bytearray(open(given, "rb").read()))
model.predict(xgboost.DMatrix([[0.0] * model.num_features()]), validate_features=False)
"""
_LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"), "identity"),
    **dict.fromkeys(("reg:absoluteerror", "reg:quantileerror", "reg:linear", "binary:logitraw"), "identity"),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), "identity"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "sigmoid"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), "exp"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
    "binary:hinge": "step",
}
_TO_MARGIN: dict[str, Any] = {"sigmoid": logit, "exp": np.log}


def read(model: Any) -> Imported:
    """A wrapper predicts with the rounds up to its best one. A bare booster uses them all."""
    if not hasattr(model, "get_booster"):
        return _read(ubjson.decode(bytes(model.save_raw("ubj"))), lambda: model, wrapped=False)
    document = ubjson.decode(bytes(model.get_booster().save_raw("ubj")))
    imported = _read(document, model.get_booster, wrapped=True, missing=model.missing)
    classes = labels_of(model)
    if imported.ensemble and imported.ensemble.n_outputs > 1 and not imported.n_classes:
        classes = None  # several yes-or-no outputs
    return replace(imported, predict=None, classes=classes, n_classes=len(classes or ()))


def read_file(content: bytes, document: Any = None) -> Imported:
    @Once
    def booster() -> Any:
        try_apart("xgboost", _TRIAL, content)
        return library("xgboost", "Predicting with this model").Booster(model_file=bytearray(content))

    with parsing("XGBoost"):
        document = document or ubjson.decode(content)
        return _read(document, booster, wrapped="scikit_learn" in document["learner"]["attributes"])


def _read(document: Any, booster: Callable[[], Any], wrapped: bool, missing: float | None = None) -> Imported:
    learner = document["learner"]
    sizes, objective = learner["learner_model_param"], learner["objective"]["name"]
    n_features = bounded("columns", sizes["num_feature"], MAX_FEATURES)
    n_outputs = bounded("outputs", max(int(sizes["num_class"]), int(sizes.get("num_target", 1))), MAX_OUTPUTS)
    names = tuple(learner.get("feature_names") or ())
    link = _LINKS.get(objective, "identity")
    is_binary = objective.startswith("binary:") and n_outputs == 1
    described = Imported(
        n_features=n_features,
        names=names or None,
        ensemble=None,
        obstacle="" if objective in _LINKS else f"its objective {objective} is unknown",
        n_classes=2 if is_binary else int(sizes["num_class"]),
        spell=lambda name: " ".join(map(str, name)) if isinstance(name, tuple) else str(name),
        needs_category_dtype=True,
        predict=partial(_predict, booster, objective),
    )
    boosting = learner["gradient_booster"]
    if boosting["name"] == "gblinear":
        return replace(described, obstacle="it is a linear model")

    model = boosting.get("gbtree", boosting)["model"]
    n_trees = len(model["trees"])
    if n_trees != int(model["gbtree_model_param"]["num_trees"]) or len(names) not in (0, n_features):
        raise ValueError("the header doesn't match the trees")
    if wrapped and "best_iteration" in learner["attributes"]:
        n_trees = model["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    nodes = _read_nodes(model["trees"], n_trees)
    if "weight_drop" in boosting:
        nodes["value"] *= np.repeat(boosting["weight_drop"][:n_trees], np.diff(nodes["starts"]))[:, None]
    base = np.array(json.loads(sizes["base_score"]), np.float32).astype(np.float64) * np.ones(n_outputs)
    marker = None if missing is None or np.isnan(missing) else (float(np.float32(missing)),) * 2
    types = learner.get("feature_types") or ["float"] * n_features
    features = tuple(
        Feature(
            name,
            single_precision=True,
            rounds_down=kind == "c",
            missing=marker,
            absent=0 if names else np.nan,
        )
        for name, kind in zip(names or default_names(n_features), types, strict=True)
    )
    ensemble = Ensemble(
        **nodes,
        features=features,
        first_output=np.array(model["tree_info"][:n_trees], np.int64),
        base=_TO_MARGIN.get(link, np.asarray)(base),
        link=link,
        second_only=link == "softmax" and n_outputs == 2,
    )
    level_lists = [_levels(encoded) for encoded in model.get("cats", {}).get("enc", ())]
    return replace(described, ensemble=ensemble, bind=partial(_bind_levels, level_lists))


def _predict(booster: Callable[[], Any], objective: str, X: Any) -> Any:
    rows = library("xgboost", "Predicting with this model").DMatrix(X, enable_categorical=True)
    if objective == "multi:softmax":  # It would give labels.
        return LINKS["softmax"](booster().predict(rows, output_margin=True))
    return booster().predict(rows)


def _read_nodes(trees: ubjson.Records | list[Any], n_trees: int) -> dict[str, Any]:
    @cache
    def member(key: str) -> tuple[Any, Any]:
        if isinstance(trees, ubjson.Records):
            return trees.member(key, n_trees)
        parts = [tree[key] for tree in trees[:n_trees]]
        return np.array([len(part) for part in parts], np.int64), list(chain.from_iterable(parts))

    def stacked(key: str, dtype: type) -> Any:
        return np.array(member(key)[1], dtype)

    sizes = member("left_children")[0]
    feature, left, right = (
        stacked(key, np.int64) for key in ("split_indices", "left_children", "right_children")
    )
    condition = stacked("split_conditions", np.float32)
    default_left = stacked("default_left", np.int64) > 0
    is_leaf = (left < 0) | (feature == DELETED)
    if feature[~is_leaf].min(initial=0) < 0:
        raise ValueError("a split tests a negative column")
    first_tree = trees.first if isinstance(trees, ubjson.Records) else next(iter(trees), None)
    width = bounded("outputs", first_tree["tree_param"]["size_leaf_vector"], MAX_OUTPUTS) if first_tree else 1
    if width > 1:  # A leaf's right child is its row among the tree's leaf vectors.
        first_leaf = np.repeat(starts_of(member("leaf_weights")[0] // width)[:-1], sizes)
        value = stacked("leaf_weights", np.float32).reshape(-1, width)[
            np.where(is_leaf, first_leaf + right, 0)
        ]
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


def _levels(encoded: Any) -> tuple[Hashable, ...] | str:
    """A column's levels, or why they can't be known."""
    if "offsets" not in encoded:
        return tuple(np.asarray(encoded["values"]).tolist())
    letters = np.asarray(encoded["values"], np.int64).astype(np.uint8).tobytes()
    if not letters.isascii():
        return "XGBoost garbles category levels that aren't ASCII"
    return tuple(letters[start:end].decode() for start, end in pairwise(encoded["offsets"]))


def _bind_levels(level_lists: list[tuple[Hashable, ...] | str], ensemble: Ensemble, table: Table) -> Ensemble:
    """An array holds codes. A frame is matched by level or, if none are stored, by its own codes."""
    features = list(ensemble.features)
    for position, feature in enumerate(features):
        if not feature.rounds_down or not table.is_frame:
            continue
        column = table.column(position)
        levels = level_lists[position] if position < len(level_lists) else ()
        if isinstance(levels, str) or not levels:
            if column.dtype != "category" and is_categorical(column):
                cause = levels or "The model doesn't store its category levels"
                raise InputError(
                    f"{cause}. Give {feature.name!r} the category dtype that it was fitted with."
                )
            levels = tuple(column.cat.categories) if column.dtype == "category" else ()
        if levels:
            features[position] = replace(feature, levels=levels, unseen=-1)
    return ensemble if features == list(ensemble.features) else replace(ensemble, features=tuple(features))
