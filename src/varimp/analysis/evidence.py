"""Run the refits and the quick methods for analyze."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from varimp.analysis.learners import Learner
from varimp.analysis.stability import stable_importance
from varimp.errors import InputError
from varimp.forest.estimators import Forest
from varimp.methods.builtin import across_folds, read_builtin
from varimp.methods.contrast import Contrast
from varimp.methods.on_rows import oob_impurity
from varimp.methods.permutation.routes import permute
from varimp.methods.permutation.trials import Setup, Trial, on_folds, set_up
from varimp.methods.refits import Refitted, refit_importance
from varimp.methods.refits.forest import ForestRefits
from varimp.methods.refits.learner import LearnerRefits, Recipe
from varimp.methods.shap import mean_magnitude, tree_shap
from varimp.methods.surrogate import surrogate_importance
from varimp.models.dependence import sampled_rows
from varimp.models.folds import Design, Split
from varimp.results.analysis import REFERENCE
from varimp.results.importance import Importance
from varimp.stats.scorers import Scorer, read_metrics
from varimp.tables.groups import Units
from varimp.trees.importances import kinds_of
from varimp.work import Workers, seed_from

QUICK_TREES, SLOW_TREES, SHAP_ROWS = 250, 40, 512


@dataclass(frozen=True, eq=False)
class Evidence:
    refitted: Refitted
    contrast: Contrast
    importances: dict[str, Importance]
    description: str
    n_trees: int | None
    notes: list[str]


def gather(
    learner: Learner,
    sets: Sequence[Sequence[int]],
    splits: Sequence[Split] | None,
    design: Design,
    metric: Any,
    max_trees: int,
    seed: int,
    workers: Workers,
) -> Evidence:
    """Refit without each column and then each of `sets`. Only the embedded forest can do without `splits`."""
    model, table, target = learner.model, learner.table, learner.target
    named = {table.names[part[0]]: part for part in learner.parts}
    units = [
        *learner.parts,
        *([part for column in members for part in learner.parts[column]] for members in sets),
    ]

    def contrast_for(metrics: Any, overlap: float) -> Contrast:
        if isinstance(metrics[0], Scorer):
            raise InputError(
                f"Verdicts need intervals, and {metrics[0].name} has none. Put another metric first."
            )
        return Contrast(REFERENCE, tuple(named), metrics, "difference", target, overlap, design.clusters)

    if not isinstance(model, Forest):
        assert splits is not None
        refits = LearnerRefits(Recipe(model, table, target, splits, seed), metric, workers, len(units))
        contrast = contrast_for(refits.metrics, refits.overlap)
        refits.drop(units)
        setup = on_folds(refits.models, splits, table, target, metric, workers)
        found = {
            REFERENCE: refit_importance(refits, contrast),
            **_quick_methods(setup, named, design, seed, workers),
        }
        return Evidence(
            refits, contrast, found, f"{learner.description}, scored on {len(splits)} folds", None, []
        )

    seed = seed if model.random_state is None else seed_from(model.random_state)
    forests = ForestRefits(model, table, target, units, splits, seed, workers)
    contrast = contrast_for(read_metrics(metric, target, table), forests.overlap)
    reference, notes = stable_importance(forests, contrast, max_trees)

    # The quick methods settle with far fewer trees, so only the first of the same forest's are kept.
    settings = model.get_params() | {"n_estimators": min(QUICK_TREES, forests.n_trees), "random_state": seed}
    if splits is None:
        whole, weights = (
            type(model)(**settings).grow(table, target, workers),
            target.weight if target.weighted else None,
        )
        setup = set_up(whole, table, target.given, metric, weights, None, design, True, seed, workers)
    else:
        models = [
            type(model)(**settings).grow(table.take(train), target.take(train), workers)
            for train, _ in splits
        ]
        setup = on_folds(models, splits, table, target, metric, workers)
    found = {REFERENCE: reference, **_quick_methods(setup, named, design, seed, workers)}
    description = f"{learner.description} of {forests.n_trees:,} trees, scored {forests.scoring}"
    return Evidence(forests, contrast, found, description, forests.n_trees, notes)


def _quick_methods(
    setup: Setup, units: Units, design: Design, seed: int, workers: Workers
) -> dict[str, Importance]:
    names, imported = tuple(units), setup.fitted.imported
    groups = {
        name: [setup.fitted.names[part] for part in parts] for name, parts in units.items() if len(parts) > 1
    }
    found = {"permutation": permute(setup, units, seed, "difference", design, workers)}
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
    sampled = replace(few, walk=replace(few.walk, slots=few.walk.slots[rows]))
    found["shap"] = mean_magnitude(
        fitted, units, [tree_shap(sampled, fitted, units, workers)], target.weight[rows]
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
        per_part = surrogate_importance(fitted, few, training, in_bag, "cart", None, None, workers).values
        found["surrogate"] = Importance.of(
            "surrogate", tuple(units), np.array([per_part[parts].max() for parts in units.values()])
        )
    return found
