"""Run the refits and the quick methods for analyze."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from varimp.analysis.learners import Learner
from varimp.analysis.stability import stable_importance
from varimp.errors import InputError
from varimp.forest.estimators import Forest
from varimp.methods.builtin import across_folds, read_builtin
from varimp.methods.contrast import Contrast
from varimp.methods.permutation.routes import permute
from varimp.methods.permutation.trials import Setup, on_folds, set_up
from varimp.methods.refits import Refitted, refit_importance
from varimp.methods.refits.forest import ForestRefits
from varimp.methods.refits.learner import LearnerRefits, Recipe
from varimp.models.folds import Design, Split
from varimp.results.analysis import REFERENCE
from varimp.results.importance import Importance
from varimp.stats.scorers import Scorer, read_metrics
from varimp.tables.groups import units_of
from varimp.trees.importances import kinds_of
from varimp.work import Workers, seed_from

QUICK_TREES = 250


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
    units = [*([position] for position in range(len(table.names))), *sets]

    def contrast_for(metrics: Any, overlap: float) -> Contrast:
        if isinstance(metrics[0], Scorer):
            raise InputError(
                f"Verdicts need intervals, and {metrics[0].name} has none. Put another metric first."
            )
        return Contrast(REFERENCE, table.names, metrics, "difference", target, overlap, design.clusters)

    if not isinstance(model, Forest):
        assert splits is not None
        refits = LearnerRefits(Recipe(model, table, target, splits, seed), metric, workers, len(units))
        contrast = contrast_for(refits.metrics, refits.overlap)
        refits.drop(units)
        setup = on_folds(refits.models, splits, table, target, metric, workers)
        found = {
            REFERENCE: refit_importance(refits, contrast),
            **_quick_methods(setup, design, seed, workers),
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
    found = {REFERENCE: reference, **_quick_methods(setup, design, seed, workers)}
    description = f"{learner.description} of {forests.n_trees:,} trees, scored {forests.scoring}"
    return Evidence(forests, contrast, found, description, forests.n_trees, notes)


def _quick_methods(setup: Setup, design: Design, seed: int, workers: Workers) -> dict[str, Importance]:
    names, imported = setup.fitted.names, setup.fitted.imported
    found = {"permutation": permute(setup, units_of(names), seed, "difference", design, workers)}
    for kind in dict.fromkeys(("split_count", imported.default_kind)) if imported else ():
        if imported and kind in kinds_of(imported):
            per_fold = [read_builtin(trial.fitted, None, kind, None, None) for trial in setup.trials]
            if all(result.features == names for result in per_fold):
                found[kind] = across_folds(per_fold) if len(per_fold) > 1 else per_fold[0]
    return found
