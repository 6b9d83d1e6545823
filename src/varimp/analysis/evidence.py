"""Run the quick methods for analyze. The slower ones read only part of a forest, or of the rows."""

from dataclasses import replace

from varimp.arrays import sampled_rows
from varimp.evaluation.folds import Folds
from varimp.evaluation.problem import Problem
from varimp.methods import builtin, shap, surrogate
from varimp.methods.permutation import routes
from varimp.results.importance import Importance
from varimp.trees.importances import kinds_of

QUICK_TREES, SLOW_TREES, SHAP_ROWS = 250, 40, 512
SURROGATE_CELLS = 40_000_000  # trees x rows x columns


def quick_methods(problem: Problem, folds: Folds) -> dict[str, Importance]:
    found = {"permutation": routes.run(problem, folds)}
    first, n_folds = folds.each[0], len(folds.each)
    if (imported := first.model.imported) is None:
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
    sampled = [
        replace(one, rows=one.rows[sampled_rows(len(one.rows), SHAP_ROWS // n_folds + 1)]) for one in few.each
    ]
    found["shap"] = shap.run(problem, few._replace(each=sampled))
    if first.oob_mask is not None:
        found["oob_impurity"] = builtin.run(problem, folds, "oob_impurity")
    if imported.impurity == "per_tree":
        affordable = SURROGATE_CELLS // (len(problem.table) * len(problem.table.names) * n_folds)
        found["surrogate"] = surrogate.run(problem, _with_trees(few, max(affordable, 2)))
    return found


def _with_trees(folds: Folds, n_trees: int) -> Folds:
    """With only the first trees of a forest. A booster needs all of its own."""
    each = [
        replace(fold, trees=fold.trees.first(n_trees)) if fold.trees and fold.trees.ensemble.average else fold
        for fold in folds.each
    ]
    return folds._replace(each=each)
