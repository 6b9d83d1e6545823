"""Run the refits and the quick methods for analyze."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from varimp.analysis.default_forest import grow_enough
from varimp.analysis.verdicts import columns_of
from varimp.arrays import Flags, Floats, Ints, sampled_rows
from varimp.errors import InputError
from varimp.evaluation.folds import Folds
from varimp.evaluation.halves import with_halves
from varimp.evaluation.problem import Problem
from varimp.evaluation.refits import make_refits
from varimp.evaluation.refits.base import Refits
from varimp.evaluation.refits.forest import ForestRefits
from varimp.methods import builtin, drop_column, shap, surrogate
from varimp.methods.permutation import routes
from varimp.results.findings import REFERENCE
from varimp.results.importance import Importance
from varimp.stats.scorers import Scorer
from varimp.trees.importances import kinds_of
from varimp.views.document import counted

QUICK_TREES, HALF_TREES, SLOW_TREES, SHAP_ROWS = 100, 20, 20, 256
SURROGATE_CELLS = 20_000_000  # trees x rows x columns


class Evidence(NamedTuple):
    refits: Refits
    folds: Folds
    widening: float  # of the refits' variance, for seed error
    importances: dict[str, Importance]
    description: str
    n_trees: int | None


def collect_evidence(problem: Problem, sets: Sequence[Sequence[int]], max_trees: int | None) -> Evidence:
    """Refit without each feature, and without each of the `sets` of them."""
    refits = make_refits(
        problem, [*problem.features.values(), *(columns_of(problem, members) for members in sets)]
    )
    problem = refits.problem
    if isinstance(metric := refits.scoring.metrics[0], Scorer):
        raise InputError(f"Verdicts need intervals, and {metric.name} has none. Put another metric first.")
    if isinstance(refits, ForestRefits):
        (reference, widening), n_trees = grow_enough(refits, max_trees), refits.n_trees
        leaves = f"at least {counted(refits.min_leaf, 'row')} per leaf"
        description = f"a forest of {n_trees:,} trees with {leaves}, {refits.scored}"
        folds = refits.folds(min(QUICK_TREES, n_trees))  # The quick methods settle with fewer trees.
        small = clone(problem.model).set_params(n_estimators=HALF_TREES, random_state=problem.seed)
        folds = with_halves(replace(problem, model=small), folds)
    else:
        reference, widening, n_trees, folds = (
            drop_column.run(problem, refits),
            1.0,
            None,
            with_halves(problem, refits.folds()),
        )
        description = f"{type(problem.model).__name__}, scored on {len(problem.splits)} folds"
    return Evidence(
        refits,
        folds,
        widening,
        {REFERENCE: reference, **_quick_methods(problem, folds)},
        description,
        n_trees,
    )


def _quick_methods(problem: Problem, folds: Folds) -> dict[str, Importance]:
    """The slower ones read only part of a forest, or of the rows."""
    found = {"permutation": routes.run(problem, folds)}
    first, n_folds = folds.each[0], len(folds.each)
    if (imported := first.model.imported) is None or problem.table.n_steps:
        return found
    for kind in dict.fromkeys(("split_count", imported.default_kind)):
        if kind in kinds_of(imported) and all(
            len(one.inputs) == 1 for fold in folds.each for one in fold.model.origins
        ):
            found[kind] = builtin.run(problem, folds, kind)
    if not all(fold.trees for fold in folds.each):
        return found
    n_trees = max(SLOW_TREES // n_folds, 1)
    few = _with_trees(folds, n_trees)
    if first.oob_mask is not None:  # It has no more trees than the halves, and so all their seed noise.
        few = few._replace(halves_share=1.0)
    chosen = np.zeros(len(problem.table), bool)
    scored = np.unique(np.concatenate([fold.rows for fold in folds.each]))
    for _, marked in problem.segments or [(None, ~chosen)]:
        rows = scored[marked[scored]]
        chosen[rows[sampled_rows(len(rows), SHAP_ROWS)]] = True
    # Segments have equal samples, and the weights undo that.
    weight = problem.target.weight * _standing(problem, chosen, scored)
    found["shap"] = shap.run(
        replace(problem, target=replace(problem.target, weight=weight)), few.within(chosen)
    )
    if first.oob_mask is not None:
        found["oob_impurity"] = builtin.run(problem, folds, "oob_impurity")
    if imported.impurity == "per_tree":
        affordable = SURROGATE_CELLS // (len(problem.table) * len(problem.table.names) * n_folds)
        found["surrogate"] = surrogate.run(problem, _with_trees(few, max(affordable, 2)))
    return found


def _standing(problem: Problem, chosen: Flags, scored: Ints) -> Floats:
    """How many of the scored rows each chosen one stands for."""
    codes = problem.segments.codes if problem.segments else np.zeros(len(chosen), np.intp)
    n_scored, n_chosen = (np.bincount(codes[rows], minlength=codes.max() + 1) for rows in (scored, chosen))
    return np.asarray((n_scored / n_chosen.clip(min=1))[codes])


def _with_trees(folds: Folds, n_trees: int) -> Folds:
    """With only the first trees of a forest. A booster needs all of its own."""
    each = [
        replace(fold, trees=fold.trees.first(n_trees)) if fold.trees and fold.trees.ensemble.average else fold
        for fold in folds.each
    ]
    return folds._replace(each=each)
