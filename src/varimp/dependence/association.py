"""How well each column predicts each other, whatever their types and the shape of the relation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from varimp.arrays import Floats, Ints
from varimp.data.coding import as_numbers, factorize, is_categorical
from varimp.work import Workers, blocks

MOST_INDICATORS = 32
MOST_RANGES = 40
MOST_LEVELS = 255
TARGETS_PER_BLOCK = 96


@dataclass(frozen=True, eq=False)
class Coded:
    """One column, ready for measuring dependence. Each matrix is centred, with total variance 1."""

    cells: Ints  # its level, or its range of values
    linear: Floats  # its numbers or its common levels' indicators, and whether it is missing
    ranked: Floats  # the same with ranks for numbers, so that outliers don't decide


def code(column: Any) -> Coded:
    if is_categorical(column):
        levels = factorize(column, "a column")[0] + 1
        # Levels with one row are pooled, or two such columns would both just number the rows.
        levels = np.where(np.bincount(levels)[levels] > 1, levels, levels.max() + 1)
        by_count = np.argsort(np.argsort(-np.bincount(levels), kind="stable"))[levels]
        indicators = _unit(by_count[:, None] == np.arange(min(by_count.max() + 1, MOST_INDICATORS)))
        return Coded(np.minimum(by_count, MOST_LEVELS), indicators, indicators)
    values = as_numbers(column, "a column")
    missing, finite = np.isnan(values), values[np.isfinite(values)]
    if not len(finite):
        return code(values.astype(str).astype(object))
    values = np.nan_to_num(values, nan=np.median(finite), posinf=finite.max(), neginf=finite.min())
    ranks, distinct = rankdata(values), np.unique(values, return_inverse=True)[1]
    n_ranges = min(max(len(values) // 8, 2), MOST_RANGES)
    few = distinct.max() < max(n_ranges, min(len(values) // 8, MOST_LEVELS))
    cells = distinct if few else (ranks * n_ranges / (len(values) + 1)).astype(np.intp)
    extra = [missing] if missing.any() else []
    linear, ranked = (_unit(np.column_stack([_unit(part[:, None]) / 2, *extra])) for part in (values, ranks))
    return Coded(np.where(missing, 0, cells + 1), linear, ranked)


def _unit(matrix: Any) -> Floats:
    centred = matrix / (np.abs(matrix).max() or 1)
    centred = centred - centred.mean(axis=0)
    return np.asarray(centred / (np.sqrt(np.square(centred).mean(axis=0).sum()) or 1))


def predictability(columns: list[Coded], workers: Workers) -> Floats:
    """[j, k]: the share of column j's variance that column k's cells explain, less what chance would.

    It is the correlation ratio for numbers and Goodman and Kruskal's tau for levels. The diagonal is 0.
    """
    n_rows = len(columns[0].cells)
    # Each block of targets stays in cache while the cells of many columns are totalled over it.
    targets = [
        (
            np.hstack([column.ranked for column in columns[part]], dtype=np.float32),
            np.cumsum([0, *(column.ranked.shape[1] for column in columns[part])])[:-1],
        )
        for part in blocks(len(columns), TARGETS_PER_BLOCK)
    ]
    shares = np.empty((len(columns), len(columns)))

    def explain_by(part: slice) -> None:
        cells = [np.unique(column.cells, return_inverse=True)[1] for column in columns[part]]
        first_cell = np.cumsum([0, *(found.max() + 1 for found in cells)])
        member = np.concatenate([found + first for found, first in zip(cells, first_cell, strict=False)])
        scale = (np.bincount(member) ** -0.5).astype(np.float32)[member]
        totals = sparse.csr_array((scale, (member, np.tile(np.arange(n_rows), len(cells)))))
        explained = (
            np.hstack(
                [
                    np.add.reduceat(
                        np.add.reduceat(np.square(totals @ values), first_cell[:-1]), firsts, axis=1
                    )
                    for values, firsts in targets
                ]
            )
            / n_rows
        )
        freedom = n_rows - np.diff(first_cell)[:, None]
        # With fewer than two rows per cell, the estimate is too noisy to mean anything.
        shares[:, part] = (
            (1 - (1 - explained) * (n_rows - 1) / np.maximum(freedom, 1)) * (2 * freedom >= n_rows)
        ).T

    workers.run(explain_by, blocks(len(columns), 32), "Relating columns")
    np.fill_diagonal(shares, 0)
    return shares.clip(0, 1, out=shares)
