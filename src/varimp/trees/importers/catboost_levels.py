"""Match a table's levels with the hashes that CatBoost keeps in their place."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from varimp.arrays import Ints
from varimp.data.coding import factorize, level_text
from varimp.data.table import Table
from varimp.trees.ensemble import Ensemble
from varimp.trees.importers.base import level_sets
from varimp.trees.importers.catboost_format import export
from varimp.trees.importers.libraries import library


def bind_levels(hashes: Ints, ensemble: Ensemble, table: Table) -> Ensemble:
    """Splits hold only the hash of a level, so find the table's levels that have it."""
    positions = np.flatnonzero(ensemble.categorical_counts).tolist()
    if not positions:
        return ensemble
    levels = {position: factorize(table.column(position), table.names[position])[1] for position in positions}
    hash_of = _hash_levels({_hashed_text(level) for found in levels.values() for level in found})
    features, owners, codes = list(ensemble.features), [], []
    for position, found in levels.items():
        features[position] = replace(features[position], levels=tuple(found))
        sets = np.unique(ensemble.level_set[ensemble.feature == position])
        found_hashes = np.array([hash_of[_hashed_text(level)] for level in found], np.uint32)
        owner, code = np.nonzero(hashes[sets, None] == found_hashes)
        owners.append(sets[owner])
        codes.append(code)
    sets_found = level_sets(np.concatenate(owners), np.concatenate(codes), len(hashes))
    return replace(ensemble, features=tuple(features), **sets_found)


def _hashed_text(level: Hashable) -> str:
    """What CatBoost hashes for a level."""
    if isinstance(level, bool | np.bool_):
        return str(int(level))
    return level.decode() if isinstance(level, bytes) else level_text(level)


def _hash_levels(levels: set[str]) -> dict[str, int]:
    """CatBoost shows its hashes only in the export of a model, so fit the smallest one on these levels."""
    catboost = library("catboost", "Matching this model's category levels")
    rows = [[level, side] for level in sorted(levels | {""}) for side in (0, 1)]
    pool = catboost.Pool(rows, [side for _, side in rows], cat_features=[0], thread_count=1)
    settings = {"iterations": 1, "depth": 1, "thread_count": 1, "allow_writing_files": False, "silent": True}
    document = export(catboost.CatBoostRegressor(**settings).fit(pool), pool)
    return {entry["value"]: entry["hash"] for entry in document["features_info"]["cat_features_hash"]}
