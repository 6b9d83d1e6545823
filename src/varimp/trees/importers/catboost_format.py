"""CatBoost's JSON form: how to get it, and the losses and fields that varimp knows in it."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from varimp.trees.links import usual_link

CLASS_LINKS = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll"), "sigmoid"),
    "MultiClass": "softmax",
}
_RAW_LOSSES = (
    *("RMSE", "MAE", "MAPE", "RMSPE", "Lq", "Huber", "LogCosh", "Expectile", "Cox", "SurvivalAft"),
    *("Quantile", "MultiQuantile", "LogLinQuantile", "MultiRMSE", "MultiRMSEWithMissingValues"),
    *("PairLogit", "PairLogitPairwise", "YetiRank", "YetiRankPairwise", "LambdaMart", "GroupQuantile"),
    *("QueryRMSE", "QuerySoftMax", "StochasticFilter", "StochasticRank"),
)
LINKS = {
    **CLASS_LINKS,
    **dict.fromkeys(_RAW_LOSSES, "identity"),
    **dict.fromkeys(("MultiLogloss", "MultiCrossEntropy"), "sigmoid"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
    "RMSEWithUncertainty": "mean_and_variance",
}
# The user's own loss, or none on record.
UNNAMED_LOSSES = ("PythonUserDefinedPerObject", "PythonUserDefinedMultiTarget", "")

_MODEL_FIELDS = {"model_info", "features_info", "oblivious_trees", "trees", "scale_and_bias", "ctr_data"}
_FEATURES_FIELDS = {"float_features", "categorical_features", "ctrs", "cat_features_hash"}
_COLUMN_FIELDS = {
    *("feature_id", "feature_index", "flat_feature_index"),
    *("borders", "has_nans", "nan_value_treatment", "values"),
}
_TREE_FIELDS = {"splits", "leaf_values", "leaf_weights"}
_NODE_FIELDS = {"split", "left", "right", "value", "weight"}
_SPLIT_FIELDS = {
    *("split_type", "split_index", "float_feature_index", "border"),
    *("cat_feature_index", "value", "ctr_target_border_idx"),
}
_SPLIT_TYPES = {"FloatFeature", "OneHotFeature", "OnlineCtr"}
_NAN_TREATMENTS = {"AsIs", "AsFalse", "AsTrue"}


def export(model: Any, pool: Any = None) -> Any:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return msgspec.json.decode(path.read_bytes())


def entry(metadata: Mapping[str, Any], key: str) -> Any:
    """One of a model's JSON entries. A live model holds them all as text, and its export only some."""
    value = metadata.get(key) or {}
    return msgspec.json.decode(value) if isinstance(value, str) else value


def loss_entry(metadata: Mapping[str, Any]) -> Any:
    """A sum of models has no training settings, and names its loss apart."""
    return entry(metadata, "loss_function") or entry(metadata, "params").get("loss_function", {})


def loss_of(metadata: Mapping[str, Any]) -> str:
    return str(loss_entry(metadata).get("type", ""))


def classifies(loss: str, has_labels: bool) -> bool:
    """Whether it picks one class per row. Some other losses store labels too."""
    return loss in CLASS_LINKS if loss in LINKS else has_labels


def link_of(loss: str, n_classes: int) -> str:
    return LINKS.get(loss) or usual_link(n_classes)


def unknowns(document: Any) -> Iterator[str]:
    """Whatever may change a model's meaning and is new to varimp. The format has no version.

    Outer parts come first, so that nothing unknown is opened by a caller who stops at one.
    """
    yield from _new("field", document, _MODEL_FIELDS)
    yield from _new("loss", [loss_of(document.get("model_info", {}))], {*LINKS, *UNNAMED_LOSSES})
    info = document["features_info"]
    yield from _new("field", info, _FEATURES_FIELDS)
    columns = [*info.get("float_features", ()), *info.get("categorical_features", ())]
    yield from _new("field", set().union(*columns), _COLUMN_FIELDS)
    treatments = (column.get("nan_value_treatment", "AsIs") for column in columns)
    yield from _new("treatment of missing values", treatments, _NAN_TREATMENTS)

    trees, nodes = document.get("oblivious_trees", ()), list(document.get("trees", ()))
    for node in nodes:
        if "left" in node and "right" in node:
            nodes += [node["left"], node["right"]]
    yield from _new("field", set().union(*trees), _TREE_FIELDS)
    yield from _new("field", set().union(*nodes), _NODE_FIELDS)
    splits = [split for tree in trees for split in tree["splits"] or ()]
    splits += [node["split"] for node in nodes if "split" in node]
    yield from _new("kind of split", (split["split_type"] for split in splits), _SPLIT_TYPES)
    yield from _new("field", set().union(*splits), _SPLIT_FIELDS)


def _new(what: str, found: Iterable[str], known: set[str]) -> list[str]:
    return [f"the {what} {name[:40]!r}" for name in sorted(set(found) - known)]
