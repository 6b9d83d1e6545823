"""Run the refits and the quick methods for analyze."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from varimp.analysis.learners import Learner
from varimp.analysis.stability import stable_importance
from varimp.arrays import sampled_rows
from varimp.errors import InputError
from varimp.methods.builtin import across_folds, read_builtin
from varimp.methods.contrast import Contrast
from varimp.methods.on_rows import oob_impurity
from varimp.methods.permutation.routes import Plan
from varimp.methods.permutation.trials import Setup, Trial
from varimp.methods.refits import recipe_for, refits_of
from varimp.methods.refits.base import Refits
from varimp.methods.refits.forest import ForestRefits
from varimp.methods.shap import RowShapley, mean_magnitude
from varimp.methods.surrogate import surrogate_importance
from varimp.models.folds import Design
from varimp.results.analysis import REFERENCE
from varimp.results.importance import Importance
from varimp.stats.scorers import Scorer
from varimp.tables.groups import Units
from varimp.trees.importances import kinds_of
from varimp.work import Workers

QUICK_TREES, SLOW_TREES, SHAP_ROWS = 250, 40, 512
SURROGATE_CELLS = 40_000_000  # trees x rows x columns


@dataclass(frozen=True, eq=False)
class Evidence:
    refitted: Refits
    contrast: Contrast
    importances: dict[str, Importance]
    description: str
    n_trees: int | None
    notes: list[str]


def gather(
    learner: Learner,
    sets: Sequence[Sequence[int]],
    design: Design,
    cv: Any,
    metric: Any,
    max_trees: int | None,
    seed: int,
    workers: Workers,
) -> Evidence:
    """Refit without each column and then each of `sets`."""
    named = {learner.table.names[part[0]]: part for part in learner.parts}
    units = [
        *learner.parts,
        *([part for column in members for part in learner.parts[column]] for members in sets),
    ]
    recipe = recipe_for(learner.model, learner.table, learner.target, design, cv, seed)
    refits = refits_of(recipe, metric, workers, len(units))
    if isinstance(first := refits.metrics[0], Scorer):
        raise InputError(f"Verdicts need intervals, and {first.name} has none. Put another metric first.")
    contrast = refits.contrast(REFERENCE, named, "difference", design)

    if isinstance(refits, ForestRefits):
        refits.plant(units)
        reference, contrast, notes = stable_importance(refits, contrast, max_trees)
        n_trees = refits.n_trees
        how = f" of {refits.n_trees:,} trees, scored {refits.scoring}"
        # The quick methods settle with far fewer trees, so only the first of the same forest's are kept.
        setup = refits.full_models(min(QUICK_TREES, refits.n_trees))
    else:
        refits.drop(units)
        reference, notes, setup = refits.importance(contrast), [], refits.full_models()
        n_trees, how = None, f", scored on {len(recipe.splits)} folds"
    found = {REFERENCE: reference, **_quick_methods(setup, named, design, seed, workers)}
    return Evidence(refits, contrast, found, learner.description + how, n_trees, notes)


def _quick_methods(
    setup: Setup, units: Units, design: Design, seed: int, workers: Workers
) -> dict[str, Importance]:
    names, imported = tuple(units), setup.fitted.imported
    groups = {
        name: [setup.fitted.names[part] for part in parts] for name, parts in units.items() if len(parts) > 1
    }
    found = {"permutation": Plan(setup, units, "difference", design, workers).run(seed)}
    for kind in dict.fromkeys(("split_count", imported.default_kind)) if imported else ():
        if imported and kind in kinds_of(imported):
            per_fold = [read_builtin(trial.fitted, None, kind, groups, None) for trial in setup.trials]
            if all(result.features == names for result in per_fold):
                found[kind] = _mean(per_fold)
    if all(trial.trees for trial in setup.trials):
        per_trial = [_tree_methods(trial, setup, units, workers) for trial in setup.trials]
        found |= {method: _mean([each[method] for each in per_trial]) for method in per_trial[0]}
    return found


def _mean(per_fold: Sequence[Importance]) -> Importance:
    return across_folds(per_fold) if len(per_fold) > 1 else per_fold[0]


def _tree_methods(trial: Trial, setup: Setup, units: Units, workers: Workers) -> dict[str, Importance]:
    """The slower ones read only part of a forest, and SHAP only a sample of the rows."""
    fitted, trees, target = trial.fitted, trial.trees, setup.target
    assert trees is not None
    found, is_forest = {}, trees.walk.ensemble.average
    few = (
        replace(trees, walk=trees.walk.first(max(SLOW_TREES // len(setup.trials), 1))) if is_forest else trees
    )
    rows = trial.rows[sampled_rows(len(trial.rows), SHAP_ROWS // len(setup.trials) + 1)]
    sampled = replace(few, walk=few.walk.over(rows))
    found["shap"] = mean_magnitude(
        fitted, units, RowShapley(fitted, units, workers, sampled).magnitudes(target.weight[rows])
    )
    if trial.voters is not None:
        voters = np.zeros((len(target), trees.walk.n_trees), bool)
        voters[trial.rows] = trial.voters
        found["oob_impurity"] = oob_impurity(fitted, trees, voters, target, units, workers)
    if fitted.imported and fitted.imported.impurity == "per_tree":
        in_bag = trial.voters is not None
        training = (
            target
            if in_bag
            else replace(target, weight=target.weight * ~np.isin(np.arange(len(target)), trial.rows))
        )
        affordable = SURROGATE_CELLS // (len(target) * len(fitted.names) * len(setup.trials))
        few = replace(few, walk=few.walk.first(max(affordable, 2)))
        per_part = surrogate_importance(fitted, few, training, in_bag, "cart", None, None, workers).values
        found["surrogate"] = Importance.of(
            "surrogate", tuple(units), np.array([per_part[parts].max() for parts in units.values()])
        )
    return found
