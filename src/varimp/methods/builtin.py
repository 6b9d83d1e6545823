"""Importances that are read from a model's trees."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from varimp.adapters import adapter_for
from varimp.arrays import Floats, sampled_rows
from varimp.data.features import Features, Groups, features_of
from varimp.errors import InputError, listing, unknown
from varimp.evaluation.folds import Fold, Folds, make_folds
from varimp.evaluation.halves import with_training_error
from varimp.evaluation.problem import NO_TARGET, Options, Problem, make_problem
from varimp.methods.on_rows import ROW_KINDS
from varimp.models.fitted import FittedModel
from varimp.models.lineage import owners
from varimp.models.trees import ModelTrees, checked_trees
from varimp.results.importance import Importance, across_folds
from varimp.trees.importances import KINDS, kinds_of, totals
from varimp.work import Seed, Workers

CHECKED_ROWS = 4096


def builtin(
    model: Any,
    X: Any = None,
    y: Any = None,
    kind: str | None = None,
    *,
    groups: Groups | Literal["auto"] | None = None,
    features: Iterable[Hashable] | None = None,
    metric: Any = None,
    cv: Any = None,
    cv_groups: Any = None,
    time: Any = None,
    gap: int = 0,
    sample_weight: Any = None,
    offset: Any = None,
    query: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Importance:
    """Read an importance from a model's trees. Columns in no split get 0.

    Parameters
    ----------
    model
        A tree model of scikit-learn, LightGBM, XGBoost or CatBoost, alone or in a pipeline or search; the
        path of a saved one; or a list of models fitted to folds.
    X, y : optional
        X supplies the user's own column names, and rows on which the trees are checked against the
        model's predictions. Both are needed for `cv`.
    kind : str, optional
        "split_count", "total_gain", "mean_gain", "total_cover", "mean_cover", "impurity",
        "prediction_change" or, with X and y, "oob_impurity" or "loss_change".
        By default impurity for scikit-learn's exact trees and the embedded forest,
        prediction_change for CatBoost, and otherwise total_gain.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0, 7], [1, 7], [2, 7]], [0, 1, 5])
    >>> builtin(tree, kind="split_count").to_frame()["value"].to_dict()
    {'x0': 2.0, 'x1': 0.0}
    """
    options = Options.among(locals())
    needs_rows = options.asks_for_folds or kind in ROW_KINDS
    if needs_rows and (X is None or y is None):
        raise InputError(f"{'cv' if options.asks_for_folds else kind} needs X and y.")
    if options.asks_for_folds:
        problem = make_problem(model, X, y, options, refit=True).with_splits()
        return run(problem, make_folds(replace(problem, metric=None)), kind)

    def read(one: Any) -> Importance:
        if X is None:
            return read_kind(FittedModel.of(one), kind, groups, options.features)
        problem = make_problem(one, X, y if needs_rows else NO_TARGET, options)
        assert problem.fitted is not None
        if needs_rows:
            return ROW_KINDS[str(kind)](problem, problem.fitted, problem.target)
        return read_kind(problem.fitted, kind, problem.named_groups, options.features)

    models = model if isinstance(model, list | tuple) else adapter_for(model).members or None
    if models is not None and not models:
        raise InputError("The list of models is empty.")
    return read(model) if models is None else across_folds([read(one) for one in models])


def run(problem: Problem, folds: Folds, kind: str | None) -> Importance:
    results = []
    for fold in folds.each:
        if kind not in ROW_KINDS:
            results.append(read_kind(fold.model, kind, problem.named_groups, problem.wanted, fold.trees))
        elif fold.number is None:
            results.append(ROW_KINDS[kind](problem, fold.model, problem.target, fold.trees))
        else:
            train, test = problem.splits[fold.number]
            rows = train if kind == "oob_impurity" else test
            results.append(ROW_KINDS[kind](problem, fold.model.take(rows), problem.target.take(rows)))
    if folds.scoring.sampled_by:
        return across_folds(results)
    if kind != "oob_impurity":
        return results[0]

    def on_own_rows(half: Fold) -> Floats:
        rows = half.trained_on
        return ROW_KINDS[kind](problem, half.model.take(rows), problem.target.take(rows)).values

    return with_training_error(
        results[0], [on_own_rows(one) - on_own_rows(other) for one, other in folds.halves], folds.halves_share
    )


def read_kind(
    fitted: FittedModel,
    kind: str | None,
    groups: Any = None,
    features: Iterable[Hashable] | None = None,
    checked: ModelTrees | None = None,
) -> Importance:
    """One model's importance. Its trees are checked on some of its rows, unless they are `checked`."""
    imported, model_name = fitted.imported, type(fitted.parts.final).__name__
    if imported is None:
        raise InputError(
            f"A {model_name} has no trees that varimp reads. Use permutation, which takes any model."
        )
    kind, kinds = kind or imported.default_kind, kinds_of(imported)
    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown("kind", kind, [*kinds, *ROW_KINDS])
    if kind not in kinds:
        cause = f" ({imported.obstacle})" if imported.obstacle else ""
        choices = f"It has {listing(kinds)}." if kinds else "Use permutation."
        raise InputError(f"The kind {kind!r} has no meaning for this model{cause}. {choices}")

    outputs = _outputs_by_feature(fitted, groups, features)
    overall = Importance.of(kind, tuple(outputs), _per_feature(*totals(imported, kind), outputs)[0])
    classes: Iterable[tuple[Hashable, Importance]] = ()
    labels, ensemble = fitted.adapter.task.classes, imported.ensemble
    if labels and ensemble and ensemble.value.shape[1] == 1 < ensemble.n_outputs:  # Trees belong to classes.
        per_class = _per_feature(*totals(imported, kind, by_output=True), outputs)
        classes = [
            (label, Importance.of(kind, tuple(outputs), values))
            for label, values in zip(labels, per_class, strict=True)
        ]
    return replace(overall, classes=tuple(classes), notes=_notes(fitted, checked))


def _outputs_by_feature(
    fitted: FittedModel, groups: Groups | None, features: Iterable[Hashable] | None
) -> Features:
    """What to report, and which of the trees' own features belong to each."""
    owned = owners(fitted.origins, fitted.input_names)
    only_mixed = set(fitted.input_names) - set(owned)
    owned = {name: [] for name in fitted.names if name not in only_mixed} | owned
    outputs = list(owned.values())
    wanted = features_of(list(owned), groups, features).items()
    return {name: [output for member in members for output in outputs[member]] for name, members in wanted}


def _per_feature(sums: Floats, counts: Floats | None, outputs: Features) -> Floats:
    owner = np.repeat(np.arange(len(outputs)), [len(members) for members in outputs.values()])
    members = [member for members in outputs.values() for member in members]

    def added(per_output: Floats) -> Floats:
        return np.array([np.bincount(owner, row[members], len(outputs)) for row in per_output], np.float64)

    return added(sums) if counts is None else added(sums) / np.maximum(added(counts), 1)


def _notes(fitted: FittedModel, checked: ModelTrees | None) -> tuple[str, ...]:
    assert fitted.imported is not None
    notes, obstacle, origins = [], fitted.imported.obstacle, fitted.origins
    if mixed := [origin.name for origin in origins if len(origin.inputs) > 1]:
        notes.append(
            f"Outputs that mix inputs, or can't be traced to one, keep their own names: {listing(mixed, 4)}."
        )
    elif not all(origin.certain for origin in origins):
        notes.append(
            "A transformer may mix columns. Its outputs are credited to the inputs of the same name."
        )
    elif len(fitted.inputs) and not fitted.parts.altered and not checked:
        trees = checked_trees(fitted.take(sampled_rows(len(fitted.inputs), CHECKED_ROWS)), Workers(1))
        obstacle = trees if isinstance(trees, str) else ""
    elif not len(fitted.inputs) and fitted.imported.unknown and not obstacle:
        obstacle = f"it has {fitted.imported.unknown}, which is new to varimp, and there is no X to check on"
    if obstacle:
        source = "come from the library itself" if fitted.imported.ensemble is None else "describe its splits"
        notes.append(f"varimp can't reproduce this model's predictions: {obstacle}. These figures {source}.")
    return tuple(notes)
