"""CatBoost's two shapes of tree, each as a list of splits and arrays of nodes."""

from typing import Any

import numpy as np

from varimp.trees.ensemble import LEAF
from varimp.trees.importers.base import starts_of


def symmetric_shape(trees: list[Any], width: int) -> tuple[list[Any], dict[str, Any]]:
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


def nested_shape(trees: list[Any], width: int) -> tuple[list[Any], dict[str, Any]]:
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
