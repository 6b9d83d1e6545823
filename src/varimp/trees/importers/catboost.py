"""CatBoost's JSON export, from a live model or a file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np

from varimp.arrays import Ints
from varimp.tables.coding import factorize, level_text
from varimp.tables.table import Table, default_names
from varimp.trees.ensemble import LEAF, NUMERIC, Ensemble, Feature
from varimp.trees.importers.base import Imported, joined, level_sets, parsing, starts_of
from varimp.trees.importers.libraries import Once, library, try_apart

_CLASS_LINKS = {
    "Logloss": "sigmoid",
    "CrossEntropy": "sigmoid",
    "MultiClass": "softmax",
    "MultiClassOneVsAll": "sigmoid",
}
_LINKS = {
    **_CLASS_LINKS,
    **dict.fromkeys(("MultiLogloss", "MultiCrossEntropy"), "sigmoid"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
    "RMSEWithUncertainty": "mean_and_variance",
}
_PREDICTION_TYPES = {
    "sigmoid": "Probability",
    "softmax": "Probability",
    "exp": "Exponent",
    "mean_and_variance": "RMSEWithUncertainty",
}

_TRIAL = """
model = catboost.CatBoost().load_model(given, format="{}")
model.predict([["0"] * len(model.feature_names_)])
model.get_feature_importance(type="PredictionValuesChange")
if not model.get_text_feature_indices() and not model.get_embedding_feature_indices():
    model.save_model(made, format="json")
"""


def read(model: Any) -> Imported:
    imported = _read(_export(model), lambda: model)
    if (
        imported.n_classes == 2
        and hasattr(model, "predict_proba")
        and model.get_probability_threshold() != 0.5
    ):
        imported = replace(imported, obstacle="it has its own probability threshold")
    return imported if type(model).__name__ == "CatBoost" else replace(imported, predict=None)


def read_file(content: bytes, document: Any = None) -> Imported:
    """`document` is the content of a JSON file. A binary file can be opened only by CatBoost itself."""
    file_format = "json" if document else "cbm"

    @Once
    def trial() -> Any:
        exported = try_apart("catboost", _TRIAL.format(file_format), content)
        return msgspec.json.decode(exported) if exported else None

    @Once
    def model() -> Any:
        trial()
        with TemporaryDirectory() as folder:  # A worker on another machine has the content but not the path.
            Path(folder, "given").write_bytes(content)
            return (
                library("catboost", "Opening this model")
                .CatBoost()
                .load_model(f"{folder}/given", file_format)
            )

    with parsing("CatBoost"):
        return _read(document or trial(), model)


def _export(model: Any, pool: Any = None) -> Any:
    """None for a model with text or embedding columns, which has no JSON form."""
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        return None
    with TemporaryDirectory() as folder:
        model.save_model(str(Path(folder, "model.json")), format="json", pool=pool)
        return msgspec.json.decode(Path(folder, "model.json").read_bytes())


def _read(document: Any, model: Callable[[], Any]) -> Imported:
    if document is None:
        labels = model().classes_.tolist()
        loss = model().get_all_params()["loss_function"].partition(":")[0]
        return _describe(model().feature_names_, labels, loss, model, "it has text or embedding columns")
    info, settings = document["features_info"], document.get("model_info", {})
    numbers = info.get("float_features", [])
    categories = info.get("categorical_features", [])
    columns = sorted([*numbers, *categories], key=lambda column: column["flat_feature_index"])
    names = [column.get("feature_id", "") for column in columns]
    loss = settings.get("params", {}).get("loss_function", {}).get("type", "RMSE")
    class_settings = settings.get("class_params", {})
    labels = class_settings.get("class_names", [])
    if info.get("ctrs"):
        described = _describe(
            names, labels, loss, model, "it splits on target statistics of categories (CTRs)"
        )
        return replace(described, hashed=tuple(column["flat_feature_index"] for column in categories))

    described = _describe(names, labels, loss, model, "")
    symmetric = "oblivious_trees" in document
    scale, bias = document["scale_and_bias"]
    base = np.atleast_1d(np.array(bias, np.float64))
    shape = _symmetric_shape if symmetric else _nested_shape
    splits, nodes = shape(document["oblivious_trees" if symmetric else "trees"], len(base))
    split_of, sizes, left, right = (nodes.pop(key) for key in ("split_of", "sizes", "left", "right"))

    # One more entry stands for the leaves, whose `split_of` is -1.
    tested = [
        numbers[s["float_feature_index"]] if "border" in s else categories[s["cat_feature_index"]]
        for s in splits
    ]
    feature = np.array([*(column["flat_feature_index"] for column in tested), LEAF])[split_of]
    by_level = np.array([*("border" not in split for split in splits), False])[split_of]
    hashes = np.array([split.get("value", 0) for split in splits], np.int64).astype(np.uint32)
    ensemble = Ensemble(
        # A level that matches sets the bit, which is CatBoost's right and our left.
        **joined(sizes, feature, np.where(by_level, right, left), np.where(by_level, left, right)),
        **nodes,
        features=tuple(
            Feature(name, single_precision=True) for name in described.names or default_names(len(names))
        ),
        first_output=np.zeros(len(sizes), np.int32),
        threshold=np.array([*(split.get("border", 0) for split in splits), 0], np.float32)[split_of],
        missing_left=np.array(
            [*(c.get("nan_value_treatment") in ("AsIs", "AsFalse") for c in tested), False]
        )[split_of],
        level_set=np.where(by_level, split_of, NUMERIC),
        set_starts=np.zeros(len(splits) + 1, np.int64),
        gain=None,
        base=base,
        scale=float(scale),
        link=_LINKS.get(loss, "identity"),
        second_only=loss in _CLASS_LINKS and len(base) == 2,
        symmetric=symmetric,
    )
    weighs_classes = settings.get("params", {}).get("data_processing_options", {}).get("class_weights")
    if loss in ("RMSE", "Logloss", "MultiClass") and not weighs_classes:
        described = replace(described, own_loss_change=None)
    n_classes = max(len(base), 2) if loss in _CLASS_LINKS else 0
    return replace(described, ensemble=ensemble, n_classes=n_classes, bind=partial(_bind_levels, hashes))


def _describe(
    names: list[str], labels: list[Any], loss: str, model: Callable[[], Any], obstacle: str
) -> Imported:
    prediction_type = _PREDICTION_TYPES.get(_LINKS.get(loss, ""), "RawFormulaVal")
    return Imported(
        n_features=len(names),
        names=tuple(names) if all(names) else None,
        ensemble=None,
        obstacle=obstacle,
        n_classes=max(len(labels), 2) if loss in _CLASS_LINKS else 0,
        classes=tuple(labels) if labels and loss in _CLASS_LINKS else None,
        default_kind="prediction_change",
        own_figures={
            "prediction_change": lambda: model().get_feature_importance(type="PredictionValuesChange"),
            "interaction": lambda: model().get_feature_importance(type="Interaction"),
        },
        own_shap=partial(_on_pool, model, "ShapValues"),
        own_loss_change=partial(_on_pool, model, "LossFunctionChange"),
        predict=lambda X: model().predict(X, prediction_type=prediction_type),
    )


def _on_pool(model: Callable[[], Any], kind: str, X: Any, y: Any = None, weight: Any = None) -> Any:
    kinds = {
        "cat_features": model().get_cat_feature_indices(),
        "text_features": model().get_text_feature_indices() or None,
    }
    return model().get_feature_importance(
        library("catboost", kind).Pool(X, y, weight=weight, **kinds), type=kind
    )


def _symmetric_shape(trees: list[Any], width: int) -> tuple[list[Any], dict[str, Any]]:
    """Spell each tree out in full. Its last split is the root, so that its leaves keep their order."""
    splits = [split for tree in trees for split in reversed(tree["splits"] or ())]
    depths = np.array([len(tree["splits"] or ()) for tree in trees], np.int64)
    weights = np.array([weight for tree in trees for weight in tree["leaf_weights"]], np.float64)
    if depths.max(initial=0) > 24 or (2**depths).sum() != len(weights):
        raise ValueError("the leaves don't match the depth")
    sizes = 2 ** (depths + 1) - 1
    tree = np.repeat(np.arange(len(trees)), sizes)
    place = np.arange(sizes.sum()) - starts_of(sizes)[tree]
    level = np.frexp(place + 1)[1] - 1
    is_leaf = level == depths[tree]
    value, cover = np.zeros((len(place), width)), np.zeros(len(place))
    value[is_leaf] = np.array([number for one in trees for number in one["leaf_values"]]).reshape(
        len(weights), width
    )
    cover[is_leaf] = weights
    for depth in range(depths.max(initial=0) - 1, -1, -1):
        nodes = np.flatnonzero((level == depth) & ~is_leaf)
        cover[nodes] = cover[nodes + place[nodes] + 1] + cover[nodes + place[nodes] + 2]
    return splits, {
        "sizes": sizes,
        "split_of": np.where(is_leaf, -1, starts_of(depths)[tree] + level),
        "left": np.where(is_leaf, LEAF, 2 * place + 1),
        "right": 2 * place + 2,
        "value": value,
        "cover": cover,
    }


def _nested_shape(trees: list[Any], width: int) -> tuple[list[Any], dict[str, Any]]:
    """Number each tree's nodes level by level."""
    splits: list[Any] = []
    sizes, split_of, left, values, cover = [], [], [], [], []
    for root in trees:
        nodes = [root]
        for node in nodes:
            is_split = "split" in node
            split_of.append(len(splits) if is_split else -1)
            left.append(len(nodes) if is_split else LEAF)
            values.append([0] * width if is_split else node["value"] if width > 1 else [node["value"]])
            if is_split:
                splits.append(node["split"])
                nodes += [node["left"], node["right"]]
        for node in reversed(nodes):
            if "split" in node:
                node["weight"] = node["left"]["weight"] + node["right"]["weight"]
        sizes.append(len(nodes))
        cover += [node["weight"] for node in nodes]
    columns = {"sizes": sizes, "split_of": split_of, "left": left, "right": [child + 1 for child in left]}
    arrays = {key: np.array(numbers, np.int64) for key, numbers in columns.items()}
    return splits, arrays | {
        "value": np.array(values, np.float64).reshape(-1, width),
        "cover": np.array(cover, float),
    }


def _bind_levels(hashes: Ints, ensemble: Ensemble, table: Table) -> Ensemble:
    """Splits hold only the hash of a level, so find the table's levels that have it."""
    positions = np.flatnonzero(ensemble.categorical_counts).tolist()
    if not positions:
        return ensemble
    levels = {position: factorize(table.column(position), table.names[position])[1] for position in positions}
    hash_of = _hash_levels({level_text(level) for found in levels.values() for level in found})
    features, owners, codes = list(ensemble.features), [], []
    for position, found in levels.items():
        features[position] = replace(features[position], levels=tuple(found))
        sets = np.unique(ensemble.level_set[ensemble.feature == position])
        found_hashes = np.array([hash_of[level_text(level)] for level in found], np.uint32)
        owner, code = np.nonzero(hashes[sets, None] == found_hashes)
        owners.append(sets[owner])
        codes.append(code)
    sets_found = level_sets(np.concatenate(owners), np.concatenate(codes), len(hashes))
    return replace(ensemble, features=tuple(features), **sets_found)


def _hash_levels(levels: set[str]) -> dict[str, int]:
    """CatBoost shows its hashes only in the export of a model, so fit the smallest one on these levels."""
    catboost = library("catboost", "Matching this model's category levels")
    rows = [[level, side] for level in sorted(levels | {""}) for side in (0, 1)]
    pool = catboost.Pool(rows, [side for _, side in rows], cat_features=[0])
    settings = {"iterations": 1, "depth": 1, "thread_count": 1, "allow_writing_files": False, "silent": True}
    document = _export(catboost.CatBoostRegressor(**settings).fit(pool), pool)
    return {entry["value"]: entry["hash"] for entry in document["features_info"]["cat_features_hash"]}
