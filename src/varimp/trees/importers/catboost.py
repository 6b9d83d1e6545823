"""CatBoost's JSON export, from a live model or a file."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from varimp.data.table import default_names
from varimp.errors import InputError, failing
from varimp.trees.ensemble import LEAF, NUMERIC, Ensemble, Feature
from varimp.trees.importers.base import MAX_OUTPUTS, Imported, bounded, joined, parsing
from varimp.trees.importers.catboost_format import classifies, entry, link_of, loss_of, unknowns
from varimp.trees.importers.catboost_levels import bind_levels
from varimp.trees.importers.catboost_shapes import nested_shape, symmetric_shape
from varimp.trees.importers.libraries import install_advice, library

_OUR_LOSSES = ("RMSE", "Logloss", "MultiClass")  # the ones that loss_change uses by default


def read(document: Any) -> Imported:
    """A model that has something unknown is read as far as it can be, and is never called damaged."""
    with parsing("CatBoost"):
        unknown = next(unknowns(document), "")
    try:
        with parsing("CatBoost"):
            return replace(_read(document), unknown=unknown)
    except InputError:
        if not unknown:
            raise
    obstacle = f"it has {unknown}, which varimp doesn't know"
    return Imported(n_features=0, names=None, ensemble=None, obstacle=obstacle, unknown=unknown)


def completed(imported: Imported, metadata: Mapping[str, Any], model: Any) -> Imported:
    """With what the training settings tell, and the figures that the live `model` gives, if there is one."""
    loss = loss_of(metadata)
    class_weights = entry(metadata, "params").get("data_processing_options", {}).get("class_weights")
    loss_is_ours = imported.ensemble is not None and loss in _OUR_LOSSES and not class_weights
    loss_is_users = loss.startswith("PythonUserDefined")  # The model doesn't keep its code.
    threshold = float(metadata.get("binclass_probability_threshold", 0.5))
    return replace(
        imported,
        default_kind="prediction_change",
        own_figures={
            "prediction_change": partial(_own_figure, model, "PredictionValuesChange"),
            "interaction": partial(_own_figure, model, "Interaction"),
        },
        own_link=link_of(loss, imported.n_classes),
        own_shap=partial(_own_figure, model, "ShapValues"),
        own_loss_change=(
            None if loss_is_ours or loss_is_users else partial(_own_figure, model, "LossFunctionChange")
        ),
        own_labels=imported.n_classes == 2 and threshold != 0.5,
    )


def _own_figure(model: Any, kind: str, X: Any = None, y: Any = None, weight: Any = None) -> Any:
    if model is None:
        raise InputError(f"This model's {kind} needs {install_advice('catboost')}")
    with failing(f"CatBoost failed to give its {kind}"):
        if X is None:
            return model.get_feature_importance(type=kind)
        pool = library("catboost", kind).Pool(
            X,
            y,
            weight=weight,
            cat_features=model.get_cat_feature_indices(),
            text_features=model.get_text_feature_indices() or None,
            embedding_features=model.get_embedding_feature_indices() or None,
        )
        return model.get_feature_importance(pool, type=kind)


def _read(document: Any) -> Imported:
    info, metadata = document["features_info"], document.get("model_info", {})
    categories = info.get("categorical_features", [])
    columns = sorted(
        [*info.get("float_features", []), *categories], key=lambda one: one["flat_feature_index"]
    )
    names = tuple(column.get("feature_id", "") for column in columns)
    loss, labels = loss_of(metadata), _labels(metadata)
    n_outputs = np.size(document["scale_and_bias"][1])
    n_classes = max(len(labels), n_outputs, 2) if classifies(loss, bool(labels)) else 0
    imported = Imported(
        n_features=len(names),
        names=names if all(names) else None,
        ensemble=None,
        n_classes=n_classes,
        classes=labels if n_classes and labels else None,
        categories=dict.fromkeys(column["flat_feature_index"] for column in categories),
    )
    if info.get("ctrs"):
        return replace(imported, obstacle="it splits on target statistics of categories (CTRs)")
    imported = _with_trees(imported, document, link_of(loss, n_classes))
    if n_classes > max(n_outputs, 2):
        return replace(imported, obstacle="some of its classes weren't among its training rows")
    return imported


def _labels(metadata: Mapping[str, Any]) -> tuple[Hashable, ...]:
    """In the model's own order. Classes that were given as 0, 1, 2 and so on may have no names."""
    stored = entry(metadata, "class_params")
    settings = entry(metadata, "params").get("data_processing_options", {})
    numbered = range(bounded("classes", stored.get("classes_count", 0), MAX_OUTPUTS))
    names = stored.get("class_names") or settings.get("class_names")
    return tuple(names or numbered or stored.get("class_to_label", ()))


def _with_trees(imported: Imported, document: Any, link: str) -> Imported:
    numbers = document["features_info"].get("float_features", [])
    categories = document["features_info"].get("categorical_features", [])
    scale, bias = document["scale_and_bias"]
    base = np.atleast_1d(np.array(bias, np.float64))
    symmetric = "oblivious_trees" in document
    if symmetric:
        splits, nodes = symmetric_shape(document["oblivious_trees"], len(base))
    else:
        splits, nodes = nested_shape(document["trees"], len(base))
    split_of, sizes, left, right = (nodes.pop(key) for key in ("split_of", "sizes", "left", "right"))

    def per_node(at_splits: list[Any], at_leaves: Any) -> Any:
        return np.array([*at_splits, at_leaves])[split_of]  # It is -1 at the leaves.

    tested = [
        numbers[split["float_feature_index"]] if "border" in split else categories[split["cat_feature_index"]]
        for split in splits
    ]
    feature = per_node([column["flat_feature_index"] for column in tested], LEAF)
    by_level = per_node(["border" not in split for split in splits], False)
    missing_left = [column.get("nan_value_treatment") in ("AsIs", "AsFalse") for column in tested]
    hashes = np.array([split.get("value", 0) for split in splits], np.int64).astype(np.uint32)
    names = imported.names or default_names(imported.n_features)
    ensemble = Ensemble(
        # A level that matches sets the bit, which is CatBoost's right and our left.
        **joined(sizes, feature, np.where(by_level, right, left), np.where(by_level, left, right)),
        **nodes,
        features=tuple(Feature(name, single_precision=True) for name in names),
        first_output=np.zeros(len(sizes), np.int32),
        threshold=per_node([split.get("border", 0) for split in splits], 0).astype(np.float32),
        missing_left=per_node(missing_left, False),
        level_set=np.where(by_level, split_of, NUMERIC),
        set_starts=np.zeros(len(splits) + 1, np.int64),
        gain=None,
        base=base,
        scale=float(scale),
        link=link,
        second_only=imported.n_classes == len(base) == 2,
        symmetric=symmetric,
    )
    return replace(imported, ensemble=ensemble, bind=partial(bind_levels, hashes))
