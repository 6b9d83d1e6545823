"""What XGBoost's files are known to hold. Anything else could change what a model predicts."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from varimp.trees.importers import ubjson

NEWEST_KNOWN = (3, 5)

OBJECTIVE_LINKS = {
    "binary:hinge": "step",
    "binary:logistic": "sigmoid",
    "binary:logitraw": "identity",
    "count:poisson": "exp",
    "multi:softmax": "softmax",
    "multi:softprob": "softmax",
    "rank:map": "identity",
    "rank:ndcg": "identity",
    "rank:pairwise": "identity",
    "reg:absoluteerror": "identity",
    "reg:expectileerror": "softplus_gaps",
    "reg:gamma": "exp",
    "reg:linear": "identity",
    "reg:logistic": "sigmoid",
    "reg:normal": "identity",  # the mean and the log of the variance
    "reg:pseudohubererror": "identity",
    "reg:quantileerror": "identity",
    "reg:squarederror": "identity",
    "reg:squaredlog1perror": "expm1",
    "reg:squaredlogerror": "identity",
    "reg:tweedie": "exp",
    "survival:aft": "exp",
    "survival:cox": "exp",
}
_BOOSTERS = ("gbtree", "dart", "gblinear")
_FEATURE_TYPES = ("float", "int", "i", "q", "c")

# The fields of each object, by its key. `attributes` is absent, since users may put anything there.
_FIELDS = {
    "": "learner version",
    "learner": "attributes feature_names feature_types gradient_booster learner_model_param objective",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "gradient_booster": "gbtree model name weight_drop",
    "gbtree": "model name",
    "model": "boosted_rounds cats gbtree_model_param iteration_indptr tree_info trees weight_drop weights",
    "gbtree_model_param": "num_parallel_tree num_trees size_leaf_vector",
    "cats": "enc feature_segments sorted_idx",
    "enc": "offsets type utf8_bytes values",
    "trees": """base_weights categories categories_nodes categories_segments categories_sizes default_left id
        leaf_child_counts leaf_weights left_children loss_changes parents right_children split_conditions
        split_indices split_type sum_hessian tree_param""",
    "tree_param": "num_deleted num_feature num_nodes size_leaf_vector",
    "objective": """aft_loss_param expectile_loss_param lambda_rank_param lambdarank_param name
        poisson_regression_param pseudo_huber_param quantile_loss_param reg_loss_param
        softmax_multiclass_param ti+ tj- tweedie_regression_param""",
    "aft_loss_param": "aft_loss_distribution aft_loss_distribution_scale",
    "expectile_loss_param": "expectile_alpha",
    "lambda_rank_param": "fix_list_weight num_pairsample",
    "lambdarank_param": """lambdarank_bias_norm lambdarank_normalization lambdarank_num_pair_per_sample
        lambdarank_pair_method lambdarank_score_normalization lambdarank_unbiased ndcg_exp_gain""",
    "poisson_regression_param": "max_delta_step",
    "pseudo_huber_param": "huber_slope",
    "quantile_loss_param": "quantile_alpha",
    "reg_loss_param": "scale_pos_weight",
    "softmax_multiclass_param": "num_class",
    "tweedie_regression_param": "tweedie_variance_power",
}
_KNOWN = {key: frozenset(fields.split()) for key, fields in _FIELDS.items()}


def decode(content: bytes) -> Any:
    """A binary file's document. Of a newer release's, which may be written otherwise, only the version."""
    document = {"version": ubjson.last_member(content, "version")}
    return document if version_of(document)[:2] > NEWEST_KNOWN else ubjson.decode(content)


def version_of(document: Any) -> tuple[int, ...]:
    return tuple(int(part) for part in document["version"])


def find_unknown(document: Any) -> str:
    """The first thing that the importer has never met, as a noun phrase. Empty if there is none."""
    major, minor = version_of(document)[:2]
    if (major, minor) > NEWEST_KNOWN:
        return f"the format of XGBoost {major}.{minor}"
    learner = document["learner"]
    if (booster := learner["gradient_booster"]["name"]) not in _BOOSTERS:
        return f"the booster {booster!r}"
    if (objective := learner["objective"]["name"]) not in OBJECTIVE_LINKS:
        return f"the objective {objective!r}"
    for kind in learner.get("feature_types", ()):
        if kind not in _FEATURE_TYPES:
            return f"the feature type {kind!r}"
    return next((f"the field {field!r}" for field in _unknown_fields("", document)), "")


def _unknown_fields(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, ubjson.Records):
        value = value.first
    if isinstance(value, list):
        for item in value:
            yield from _unknown_fields(key, item)
    elif isinstance(value, dict):
        for field, member in value.items():
            if field not in _KNOWN[key]:
                yield field
            elif field in _KNOWN:
                yield from _unknown_fields(field, member)


def model_of(document: Any) -> Any:
    """The object that holds the trees. Older releases nest DART's one level deeper."""
    booster = document["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def is_regressor(attributes: Mapping[str, str]) -> bool:
    """Whether the scikit-learn wrapper that saved a file was one."""
    return bool(json.loads(attributes.get("scikit_learn", "{}")).get("_estimator_type") == "regressor")


def best_rounds(attributes: Mapping[str, str], version: tuple[int, ...]) -> int | None:
    """A file saved by the wrapper predicts with the rounds up to its best one. None stands for all."""
    if "scikit_learn" not in attributes or "best_iteration" not in attributes:
        return None
    n_rounds = int(attributes["best_iteration"]) + 1
    if version < (1, 6):  # These don't record parallel trees, so each now counts as a round.
        settings = json.loads(attributes["scikit_learn"])
        n_rounds = int(attributes.get("best_ntree_limit") or settings.get("best_ntree_limit") or n_rounds)
    if n_rounds < 1:
        raise ValueError("its best iteration is negative")
    return n_rounds


def count_classes(learner: Any, is_regressor: bool) -> int:
    """From a document's `learner`, or from that of a booster's configuration."""
    sizes = learner["learner_model_param"]
    if learner["objective"]["name"].startswith("binary:"):
        return 0 if is_regressor or int(sizes.get("num_target", 1)) > 1 else 2
    return int(sizes["num_class"])
