"""The built-in kinds that need rows: out-of-bag impurity, and the change in loss."""

from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from varimp.arrays import Flags, Floats, frozen
from varimp.errors import InputError
from varimp.kernels.nodes import credit_paths
from varimp.methods.contrast import BATCH_CELLS, Contrast
from varimp.methods.refits.base import Predictions
from varimp.methods.shap import RowShapley, membership
from varimp.models.bagging import is_bagged, left_out
from varimp.models.fitted import Fitted
from varimp.models.trees import Trees, required_trees
from varimp.models.wrappers import target_transformers
from varimp.results.importance import Importance
from varimp.stats.estimate import sample_of
from varimp.stats.inference import PERMUTATION_OVERLAP, infer
from varimp.stats.metrics import LOG_LOSS, RMSE
from varimp.stats.scorers import read_metrics
from varimp.tables.groups import Units
from varimp.tables.target import Target
from varimp.trees.links import LINKS, usual_link
from varimp.work import Workers, blocks
from varimp.work.memory import require_memory

ROW_KINDS = ("oob_impurity", "loss_change")


def row_kind(
    kind: str, fitted: Fitted, target: Target, units: Units, metric: Any, workers: Workers
) -> Importance:
    if kind == "loss_change":
        return _loss_change(fitted, target, units, metric, workers)
    trees = required_trees(fitted, fitted.inputs, workers, kind)
    voters = left_out(fitted, trees.table, target) if is_bagged(fitted) else None
    if voters is None:
        raise InputError(
            "oob_impurity needs a bagged model and the rows that it was trained on, in the same order."
        )
    return oob_impurity(fitted, trees, voters, target, units, workers)


def oob_impurity(
    fitted: Fitted, trees: Trees, voters: Flags, target: Target, units: Units, workers: Workers
) -> Importance:
    """MDI-oob: each tree's mean over its out-of-bag rows, averaged over trees. `voters` is (rows, trees)."""
    walk, weight = trees.walk, target.weight
    centred = np.ascontiguousarray(target.ideal - np.average(target.ideal, axis=0, weights=weight))
    held_out = np.array([weight[marked].sum() for marked in voters.T])
    tree_weight = np.divide(
        1 / max(int(np.count_nonzero(held_out)), 1), held_out, out=np.zeros(len(held_out)), where=held_out > 0
    )
    credit = np.zeros((len(target), len(walk.used)))
    exposure = np.zeros(len(target))
    means = walk.summary.means

    def one_block(rows: slice) -> None:
        credit_paths(
            walk.layout,
            means,
            walk.slots[rows],
            frozen(voters[rows]),
            tree_weight,
            centred[rows],
            credit[rows],
        )
        exposure[rows] = voters[rows] @ tree_weight

    workers.run(one_block, walk.row_blocks(len(target)), "Out-of-bag impurity")
    members, share = membership(trees.source, fitted, units), exposure * weight
    values, variance = members @ (weight @ credit), np.zeros(len(units))
    for rows in blocks(len(target), BATCH_CELLS // 8 // len(units)):
        variance += np.square(members @ credit[rows].T * weight[rows] - values[:, None] * share[rows]).sum(
            axis=1
        )
    inference = infer(values, variance, int(np.count_nonzero(share)), overlap=PERMUTATION_OVERLAP)
    return Importance.of("oob_impurity", tuple(units), values, **inference._asdict())


def _loss_change(fitted: Fitted, target: Target, units: Units, metric: Any, workers: Workers) -> Importance:
    """The metric with each column's SHAP value taken out of the raw score, less the metric as it is."""
    own = fitted.imported.own_loss_change if fitted.imported else None
    if own and metric is None and not fitted.steps and not fitted.altered:
        figures = own(fitted.present(fitted.inputs), target.given, target.weight if target.weighted else None)
        totals = membership(np.arange(len(figures)), fitted, units) @ figures
        return Importance.of(
            "loss_change", tuple(units), totals, notes=("CatBoost's own figure, in its own loss.",)
        )
    metrics = read_metrics(metric, target, fitted.inputs, RMSE if target.classes is None else LOG_LOSS)
    with_all = {**units, object(): list(fitted.positions)}
    require_memory(
        48 * len(with_all) * target.ideal.size,
        f"loss_change for {len(units):,} columns on {len(target):,} rows",
        "Give fewer rows, or name the columns with features.",
    )
    inner = fitted
    if transformers := target_transformers(fitted.model):
        inner = Fitted(
            make_pipeline(*fitted.steps, fitted.final) if fitted.steps else fitted.final, fitted.inputs
        )
        inner.names, inner.positions = fitted.names, fitted.positions
    by_output, base = RowShapley(inner, with_all, workers).all_values()
    values = by_output.transpose(1, 2, 0)

    def link(raw: Floats) -> Floats:
        assert inner.imported is not None
        if inner.imported.ensemble:
            prediction = inner.imported.ensemble.from_raw(raw)
        else:
            prediction = LINKS[inner.imported.own_link or usual_link(inner.n_classes)](raw)
        for transformer in transformers:
            prediction = np.asarray(transformer.inverse_transform(prediction)).reshape(prediction.shape)
        return prediction

    raw = values[-1] + base
    full = link(raw)
    if full.shape != target.ideal.shape:
        raise InputError(
            f"The model gives {full.shape[1]} values per row, but y calls for {target.ideal.shape[1]}."
        )
    without = np.array([link(raw - one) for one in values[:-1]])[:, None]
    responses = [one.response for one in metrics]
    fold = Predictions(
        sample_of(target, np.arange(len(target))),
        dict.fromkeys(responses, full),
        dict.fromkeys(responses, without),
    )
    return Contrast("loss_change", tuple(units), metrics, "difference", target, 0).importance(
        [(np.arange(len(units)), [fold])], []
    )
