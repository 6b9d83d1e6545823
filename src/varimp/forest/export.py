"""Turn grown trees into an Ensemble, in the user's units."""

from collections.abc import Sequence

import numpy as np

from varimp.forest.binning import N_VALUE_BINS, POOLED_BIN, LevelBins
from varimp.forest.growth import Grown, Training, joined
from varimp.kernels.forest.split import N_BINS
from varimp.trees.ensemble import LEAF, NUMERIC, Ensemble, Feature


def to_ensemble(training: Training, grown: Sequence[Grown]) -> Ensemble:
    (nodes, values, left_bins), sizes = whole = joined(grown)
    starts = np.append(0, np.cumsum(sizes))
    feature = nodes["column"].copy()
    is_split = feature != LEAF
    left = np.where(is_split, nodes["child"] + np.repeat(starts[:-1], sizes), LEAF)
    by_level = is_split & training.data.columns["categorical"][feature]

    # A numeric split that sends the first b value bins left has the threshold at [column, b].
    thresholds = np.full((len(training.bins), N_VALUE_BINS + 2), np.inf)
    thresholds[:, 0] = -np.inf
    features = []
    for column, bins in enumerate(training.bins):
        if isinstance(bins, LevelBins):
            features.append(Feature(bins.name, bins.levels, unseen=POOLED_BIN))
        else:
            features.append(Feature(bins.name))
            thresholds[column, 1 : len(bins.edges) + 1] = bins.edges
    missing_left = (left_bins[:, -1] >> 63).astype(bool)
    n_left = np.bitwise_count(left_bins).sum(axis=1, dtype=np.int64) - missing_left

    values = training.in_own_units(values)
    gain_unit = training.weight_unit * training.spread**2 * training.task.impurity_scale
    return Ensemble(
        features=tuple(features),
        starts=starts,
        first_output=np.zeros(len(sizes), np.int32),
        feature=feature,
        left=left,
        right=left + 1,
        threshold=thresholds[feature, n_left],
        missing_left=missing_left,
        level_set=np.where(by_level, np.cumsum(by_level) - 1, NUMERIC),
        set_starts=np.arange(np.count_nonzero(by_level) + 1) * (N_BINS // 8),
        set_bytes=left_bins[by_level].astype("<u8").view(np.uint8).ravel(),
        value=values,
        cover=nodes["weight"] * training.weight_unit,
        gain=whole.gains * gain_unit,
        base=np.zeros(values.shape[1]),
        average=True,
    )
