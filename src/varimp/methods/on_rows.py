"""The built-in kinds that need rows: out-of-bag impurity, and the change in loss."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from varimp.arrays import Floats, frozen
from varimp.data.rows import RowStructure
from varimp.data.target import Target
from varimp.data.tasks.base import RESPONSES
from varimp.errors import InputError
from varimp.evaluation.differences import BATCH_CELLS, Scoring, loss_differences, to_importance
from varimp.evaluation.problem import Problem
from varimp.evaluation.refits.base import Predictions
from varimp.evaluation.shapley import RowShapley, membership, own_explainer
from varimp.kernels.trees.nodes import credit_paths
from varimp.models.fitted import FittedModel
from varimp.models.trees import ModelTrees, required_trees
from varimp.results.importance import Importance
from varimp.stats.estimate import Estimate, sample_of
from varimp.stats.inference import PERMUTATION_OVERLAP, infer
from varimp.stats.objectives import own_metric
from varimp.stats.scorers import read_metrics
from varimp.trees.links import LINKS
from varimp.work import blocks
from varimp.work.memory import require_memory

NO_WHOLE_GROUP = (
    "No tree left out a whole group of rows. Give the embedded forest's fit the groups, or use permutation."
)


def oob_impurity(
    problem: Problem, model: FittedModel, target: Target, trees: ModelTrees | None = None
) -> Importance:
    """MDI-oob: each tree's mean over its out-of-bag rows, averaged over trees."""
    trees = trees or required_trees(model, problem.workers, "oob_impurity")
    oob_mask = model.bags.oob_mask(trees.table, target) if model.bags else None
    if oob_mask is None:
        raise InputError(
            "oob_impurity needs a bagged model and the rows that it was trained on, in the same order."
        )
    target = target.working
    features, weight = problem.features, target.weight
    structure = problem.structure if len(target) == len(problem.target) else RowStructure()
    if structure.groups is not None:  # A tree that drew any row of a group has as good as seen them all.
        oob_mask = pd.DataFrame(oob_mask).groupby(structure.groups).transform("all").to_numpy(bool)
        if not oob_mask.any():
            raise InputError(" ".join([NO_WHOLE_GROUP, *structure.notes]))
    centred = np.ascontiguousarray(target.one_hot - target.guess)
    held_out = np.array([weight[marked].sum() for marked in oob_mask.T])
    tree_weight = np.divide(
        1 / max(int(np.count_nonzero(held_out)), 1), held_out, out=np.zeros(len(held_out)), where=held_out > 0
    )
    credit = np.zeros((len(target), len(trees.used)))
    exposure = np.zeros(len(target))
    means = trees.summary.means

    def one_block(rows: slice) -> None:
        credit_paths(
            trees.layout,
            means,
            trees.slots[rows],
            frozen(oob_mask[rows]),
            tree_weight,
            centred[rows],
            credit[rows],
        )
        exposure[rows] = oob_mask[rows] @ tree_weight

    problem.workers.run(one_block, trees.row_blocks(len(target)), "Out-of-bag impurity")
    members, share = membership(trees.source, model, features), exposure * weight
    values, variance = members @ (weight @ credit), np.zeros(len(features))
    by_column = np.ascontiguousarray(credit.T)
    for part in blocks(len(features), BATCH_CELLS // 8 // len(target)):
        influence = members[part] @ by_column * weight - values[part, None] * share
        variance[part] = Estimate(values[part], influence).clustered(structure.clusters).variance
    n_independent = structure.n_independent(np.flatnonzero(share), np.ones(len(target)))
    inference = infer(values, variance, n_independent, overlap=PERMUTATION_OVERLAP)
    return Importance.of(
        "oob_impurity", tuple(features), values, **inference._asdict(), notes=structure.notes
    )


def loss_change(
    problem: Problem, model: FittedModel, target: Target, trees: ModelTrees | None = None
) -> Importance:
    """The metric with each column's SHAP value taken out of the raw score, less the metric as it is."""
    features, parts, imported = problem.features, model.parts, model.imported
    if (
        imported
        and imported.own_loss_change
        and problem.metric is None
        and target.offset is None
        and not (parts.steps or parts.altered)
    ):
        weight = target.weight if target.weighted else None
        figures = imported.own_loss_change(model.convert(model.inputs), target.given, weight)
        totals = membership(np.arange(len(figures)), model, features) @ figures
        return Importance.of(
            "loss_change", tuple(features), totals, notes=("CatBoost's own figure, in its own loss.",)
        )
    metrics = [own_metric(target.task.training_metric, target)]
    if problem.metric is not None:
        metrics = read_metrics(problem.metric, target, model.inputs)[0]
    if imported and imported.own_labels and any(one.response == "label" for one in metrics):
        raise InputError(
            "loss_change doesn't know this model's probability threshold. Use log_loss, or permutation."
        )
    with_all = {**features, object(): model.positions}
    require_memory(
        48 * len(with_all) * target.one_hot.size,
        f"loss_change for {len(features):,} columns on {len(target):,} rows",
        "Give fewer rows, or name the columns with features.",
    )
    bare = _without_target_steps(model)
    by_output, base, _ = RowShapley(
        own_explainer(bare, problem.workers, trees), bare, with_all, problem.workers
    ).all_values()
    *values, total = by_output.transpose(1, 2, 0)
    full = _from_raw(model, raw := total + base)
    if full.shape != target.one_hot.shape:
        raise InputError(
            f"The model gives {full.shape[1]} values per row, but y calls for {target.one_hot.shape[1]}."
        )
    without = np.array([_from_raw(model, raw - one) for one in values])[:, None]
    sample = sample_of(target, np.arange(len(target)))
    fold = Predictions(sample, dict.fromkeys(RESPONSES, full), dict.fromkeys(RESPONSES, without))
    scoring, structure = Scoring(metrics, []), RowStructure(groups=target.query)
    alone = replace(problem, target=target, structure=structure, groups=problem.named_groups)
    batch = np.arange(len(features)), loss_differences(alone, scoring, list(features), [fold])
    return to_importance("loss_change", alone, scoring, [batch])


def _without_target_steps(model: FittedModel) -> FittedModel:
    """The model whose predictions the trees do give."""
    parts = model.parts
    if not parts.target_steps:
        return model
    inner = FittedModel.of(
        make_pipeline(*parts.steps, parts.final) if parts.steps else parts.final, model.inputs
    )
    return replace(inner, names=model.names, positions=model.positions)


def _from_raw(model: FittedModel, raw: Floats) -> Floats:
    assert model.imported is not None
    ensemble, link = model.imported.ensemble, model.imported.own_link or model.task.link
    prediction = ensemble.from_raw(raw) if ensemble else LINKS[link](raw)
    for step in model.parts.target_steps:
        prediction = np.asarray(step.inverse_transform(prediction)).reshape(prediction.shape)
    return prediction


ROW_KINDS: dict[Any, Callable[..., Importance]] = {"oob_impurity": oob_impurity, "loss_change": loss_change}
