"""scikit-learn's trees, forests, bagged trees and both kinds of gradient boosting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import ensemble as ensembles
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import BaseDecisionTree

from varimp.arrays import Floats, Ints
from varimp.data.table import default_names
from varimp.trees.ensemble import LEAF, NUMERIC, Ensemble, Feature
from varimp.trees.importers.base import (
    MAX_SET_BYTES,
    Categories,
    Imported,
    bounded,
    joined,
    starts_of,
)

FORESTS = (
    ensembles.RandomForestClassifier,
    ensembles.RandomForestRegressor,
    ensembles.ExtraTreesClassifier,
    ensembles.ExtraTreesRegressor,
)
BAGGING = (ensembles.BaggingClassifier, ensembles.BaggingRegressor)
BOOSTING = (ensembles.GradientBoostingClassifier, ensembles.GradientBoostingRegressor)
HISTOGRAM = (ensembles.HistGradientBoostingClassifier, ensembles.HistGradientBoostingRegressor)
ADABOOST = (ensembles.AdaBoostClassifier, ensembles.AdaBoostRegressor)
SET_SPLIT, HASHED_SPLIT = 1, 2  # values of a node's `split_kind`


def is_made_of_trees(model: Any) -> bool:
    if isinstance(model, BAGGING + ADABOOST):
        return isinstance(model.estimators_[0], BaseDecisionTree)
    return isinstance(model, (BaseDecisionTree, *FORESTS, *BOOSTING, *HISTOGRAM))


def read(model: Any) -> Imported:
    if isinstance(model, BaseDecisionTree):
        return _read_averaged(model, [model])
    if isinstance(model, FORESTS):
        return _read_averaged(model, model.estimators_)
    if isinstance(model, BOOSTING):
        return _read_boosting(model)
    if isinstance(model, HISTOGRAM):
        return _read_histogram(model)
    if isinstance(model, BAGGING) and any(map(categories_of, model.estimators_)):
        return replace(_describe(model, None), obstacle="each of its trees codes categories in its own way")
    if isinstance(model, BAGGING):
        return _read_averaged(model, model.estimators_, model.estimators_features_)
    own_figures = {"impurity": lambda: model.feature_importances_}
    return replace(
        _describe(model, None), obstacle="AdaBoost doesn't add its trees up", own_figures=own_figures
    )


def _names(model: Any) -> tuple[Any, ...] | None:
    return tuple(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None


def _describe(model: Any, ensemble: Ensemble | None) -> Imported:
    return Imported(
        n_features=model.n_features_in_,
        names=_names(model),
        ensemble=ensemble,
        default_kind="impurity",
        impurity="per_tree" if ensemble and ensemble.average else "pooled",
    )


def _exact_trees(model: Any, members: Sequence[Any], columns: Sequence[Ints] | None = None) -> dict[str, Any]:
    """Everything about the nodes but their values. `columns` maps each member's features to the model's."""
    trees = [member.tree_ for member in members]

    def stacked(attribute: str) -> Any:
        return np.concatenate([getattr(tree, attribute) for tree in trees])

    feature = stacked("feature")
    if columns is not None:
        feature = np.concatenate(
            [own[tree.feature.clip(0)] for own, tree in zip(columns, trees, strict=True)]
        )
    sizes = np.array([tree.node_count for tree in trees])
    structure = joined(sizes, feature, stacked("children_left"), stacked("children_right"))
    cover = stacked("weighted_n_node_samples")
    # The release that scikit-survival needs splits only numbers.
    kinds = stacked("split_kind") if hasattr(trees[0], "split_kind") else np.zeros(len(cover), np.intp)
    impurity = cover * stacked("impurity")
    return (
        structure
        | _category_splits(model, trees, kinds)
        | {
            "features": _features(model),
            "threshold": stacked("threshold"),
            "missing_left": stacked("missing_go_to_left").view(bool),
            "cover": cover,
            "gain": (impurity - impurity[structure["left"]] - impurity[structure["right"]])
            * (structure["feature"] != LEAF),
        }
    )


def _features(model: Any) -> tuple[Feature, ...]:
    names = _names(model) or default_names(model.n_features_in_)
    levels = categories_of(model)
    return tuple(
        Feature(name, levels.get(position), single_precision=not isinstance(model, HISTOGRAM))
        for position, name in enumerate(names)
    )


def categories_of(model: Any) -> Categories:
    """scikit-learn has no public way to these levels."""
    if getattr(model, "is_categorical_", None) is None:
        return {}
    (encoder,) = (
        part for part in model._preprocessor.named_transformers_.values() if hasattr(part, "categories_")
    )
    positions = np.flatnonzero(model.is_categorical_).tolist()
    return {
        position: tuple(pd.Index(levels))
        for position, levels in zip(positions, encoder.categories_, strict=True)
    }


def _category_splits(model: Any, trees: Sequence[Any], kinds: Ints) -> dict[str, Any]:
    """The best splitter stores a set of levels. The random one stores a seed to hash each level with."""
    if kinds.max() > HASHED_SPLIT:
        raise ValueError("it has a new kind of split")
    by_level = kinds >= SET_SPLIT
    level_set = np.where(by_level, np.cumsum(by_level) - 1, NUMERIC)
    if not by_level.any():
        return {"level_set": level_set}
    words = np.concatenate([tree._left_cat_bitset for tree in trees])[by_level].astype("<u4")
    if (kinds == HASHED_SPLIT).any():
        n_levels = max(len(levels or ()) for levels in categories_of(model).values())
        bounded("levels times random category splits", n_levels * len(words), MAX_SET_BYTES // 8)
        goes_left = _lowbias32(words[:, :1] ^ np.arange(n_levels, dtype=np.uint32)) & 1
        sets = np.packbits(goes_left.astype(bool), axis=1, bitorder="little")
    else:
        sets = words.view(np.uint8)
    return {
        "level_set": level_set,
        "set_starts": np.arange(len(sets) + 1) * sets.shape[1],
        "set_bytes": sets.ravel(),
    }


def _lowbias32(words: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Chris Wellons's integer hash."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        words = (words ^ words >> shift) * np.uint32(factor)
    return words


def _read_averaged(model: Any, members: Sequence[Any], columns: Sequence[Ints] | None = None) -> Imported:
    n_classes = np.atleast_1d(getattr(model, "n_classes_", 0))
    if columns is None or not n_classes.any():
        value = np.concatenate([member.tree_.value for member in members])
    else:
        value = np.concatenate([_all_classes(member, n_classes[0]) for member in members])
    value = value[:, :, 1] if value.shape[2] == 2 else value.reshape(len(value), -1)
    ensemble = Ensemble(
        **_exact_trees(model, members, columns),
        first_output=np.zeros(len(members), np.int32),
        value=value,
        base=np.zeros(value.shape[1]),
        average=True,
    )
    uneven = len(n_classes) > 1 and (n_classes != 2).any()
    return replace(
        _describe(model, ensemble), obstacle="it has several outputs of many classes" if uneven else ""
    )


def _all_classes(member: Any, n_classes: int) -> Floats:
    """A bagged tree may have seen only some classes."""
    value = np.zeros((member.tree_.node_count, 1, n_classes))
    value[:, :, member.classes_.astype(int)] = member.tree_.value
    return value


def _link(model: Any, n_outputs: int) -> str:
    if hasattr(model, "classes_"):
        return "softmax" if n_outputs > 1 else "sigmoid"
    return "exp" if model.loss in ("poisson", "gamma") else "identity"


def _read_boosting(model: Any) -> Imported:
    members, n_outputs = model.estimators_.ravel(), model.estimators_.shape[1]
    constant_start = model.init_ == "zero" or (
        isinstance(model.init_, DummyClassifier | DummyRegressor)
        and model.init_.strategy not in ("stratified", "uniform")
    )
    base = (
        model._raw_predict_init(np.zeros((1, model.n_features_in_)))[0]
        if constant_start
        else np.zeros(n_outputs)
    )
    ensemble = Ensemble(
        **_exact_trees(model, members),
        first_output=np.arange(len(members)) % n_outputs,
        value=np.concatenate([member.tree_.value[:, 0] for member in members]),
        base=base,
        scale=model.learning_rate,
        steepness=2 if model.loss == "exponential" else 1,
        link=_link(model, n_outputs),
    )
    return replace(
        _describe(model, ensemble), obstacle="" if constant_start else "it starts from another model"
    )


def _read_histogram(model: Any) -> Imported:
    """scikit-learn has no public way to these trees."""
    trees = [tree for one_round in model._predictors for tree in one_round]
    n_outputs = model.n_trees_per_iteration_
    nodes = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), trees[0].nodes.dtype)
    sizes = np.array([len(tree.nodes) for tree in trees])
    is_leaf = nodes["is_leaf"].astype(bool)

    # Categorical columns are encoded and moved to the front before the trees see them.
    categorical = (
        np.zeros(model.n_features_in_, bool) if model.is_categorical_ is None else model.is_categorical_
    )
    original = np.argsort(~categorical, kind="stable")
    bitsets = np.concatenate([tree.raw_left_cat_bitsets for tree in trees]).astype("<u4")
    first_set = np.repeat(starts_of([len(tree.raw_left_cat_bitsets) for tree in trees])[:-1], sizes)
    left = np.where(is_leaf, LEAF, nodes["left"].astype(np.int64))
    ensemble = Ensemble(
        **joined(sizes, original[nodes["feature_idx"]], left, nodes["right"]),
        features=_features(model),
        first_output=np.arange(len(trees)) % n_outputs,
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        level_set=np.where(nodes["is_categorical"], first_set + nodes["bitset_idx"], NUMERIC),
        set_starts=np.arange(len(bitsets) + 1) * bitsets.shape[1] * 4,
        set_bytes=bitsets.view(np.uint8).ravel(),
        value=nodes["value"][:, None],
        cover=nodes["count"],
        gain=np.where(is_leaf, 0, nodes["gain"]),
        base=model._baseline_prediction.ravel(),
        link=_link(model, n_outputs),
    )
    obstacle = "" if isinstance(model.loss, str) else "it has a custom loss"
    return replace(_describe(model, ensemble), default_kind="total_gain", obstacle=obstacle)
