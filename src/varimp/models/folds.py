"""Make the folds once, for every column to share."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv

from varimp.arrays import Ints
from varimp.errors import InputError, refusing, whole_number
from varimp.tables.table import Table
from varimp.tables.target import Target


class Split(NamedTuple):
    train: Ints
    test: Ints  # distinct and rising


def make_splits(cv: Any, table: Table, target: Target, seed: int, cv_groups: Any = None) -> list[Split]:
    """A number gives shuffled folds: stratified for classes, and keeping each of `cv_groups` whole."""
    if cv_groups is not None:
        if np.shape(cv_groups) != (len(table),):
            raise InputError(f"cv_groups needs one label for each of the {len(table):,} rows.")
        cv_groups = pd.factorize(np.asarray(cv_groups), use_na_sentinel=False)[0]
    if isinstance(cv, Integral):
        n_folds = whole_number("cv", cv, 2)
        stratify = target.classes is not None and np.bincount(target.codes).max() >= n_folds
        kind = GroupKFold if cv_groups is not None else StratifiedKFold if stratify else KFold
        cv = kind(n_folds, shuffle=True, random_state=seed)
    everything = np.arange(len(table))
    with refusing("The folds can't be made: "):
        pairs = list(check_cv(cv).split(table.data, target.given, cv_groups))
    try:
        splits = [Split(everything[train], np.unique(everything[test])) for train, test in pairs]
    except IndexError as error:
        raise InputError(f"cv must give pairs of row positions below {len(table):,}: {error}.") from error
    if not splits:
        raise InputError("cv gave no folds. A generator of splits can be used only once.")
    for number, (train, test) in enumerate(splits, 1):
        if not target.weight[train].any() or not target.weight[test].any():
            raise InputError(f"Fold {number} has no training rows or no test rows that carry weight.")
        if np.isin(test, train).any():
            raise InputError(f"Fold {number} tests on rows that it trains on.")
    return splits
