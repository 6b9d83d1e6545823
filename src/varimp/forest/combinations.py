"""Several labels as one column of classes, which is what the forest's kernels take."""

import numpy as np

from varimp.arrays import Floats
from varimp.data.target import Target, as_target
from varimp.data.tasks.classification import Classification

MOST_COMBINATIONS = 64


def as_combinations(target: Target) -> tuple[Target, Floats]:
    """Each row's nearest common combination of labels, and each of those classes' mean labels."""
    distinct, members, counts = np.unique(target.values, axis=0, return_inverse=True, return_counts=True)
    common = distinct[np.argsort(-counts, kind="stable")[:MOST_COMBINATIONS]]
    classes = (distinct @ (1 - common).T + (1 - distinct) @ common.T).argmin(axis=1)[members.ravel()]
    means = (
        np.column_stack([np.bincount(classes, label) for label in target.values.T])
        / np.bincount(classes)[:, None]
    )
    # Fewer than three classes would have only one output.
    task = Classification(tuple(range(max(len(common), 3))))
    return as_target(classes, len(classes), task, target.weight), np.pad(
        means, ((0, len(task.classes) - len(means)), (0, 0))
    )
