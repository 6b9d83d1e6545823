"""Importances that are read from a model's trees."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from varimp.arrays import Floats
from varimp.errors import InputError, listing, unknown
from varimp.methods.on_rows import ROW_KINDS, row_kind
from varimp.models.fitted import Fitted
from varimp.models.folds import read_design
from varimp.models.grouping import settle_groups
from varimp.models.lineage import owners
from varimp.models.refitting import Recipe, fit_folds, target_for
from varimp.models.trees import origins_of, trees_over
from varimp.results.importance import Importance
from varimp.tables.groups import Groups, Units, units_of
from varimp.tables.table import Table, as_table, several
from varimp.trees.importances import KINDS, kinds_of, totals
from varimp.work import Seed, Workers, seed_from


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
    table, workers = None if X is None else as_table(X), Workers(n_jobs, progress)
    models = model.boosters if type(model).__name__ == "CVBooster" else model  # what lightgbm.cv returns
    splits, features = None, None if features is None else several(features)
    uses_folds = cv is not None or time is not None or cv_groups is not None
    if (uses_folds or kind in ROW_KINDS) and (table is None or y is None):
        raise InputError(f"{'cv' if uses_folds else kind} needs X and y.")
    if uses_folds and table is not None:
        design, table = read_design(table, time, gap, cv_groups)
        target = target_for(model, y, len(table), sample_weight)
        seed = seed_from(random_state)
        splits = design.splits(cv, table, target, seed)
        models = fit_folds(Recipe(model, table, target, splits, seed), workers)
    settled = settle_groups(groups, table, table.names if table else (), workers)

    def read(one: Any, fold: int = 0) -> Importance:
        fitted = Fitted(one, table)
        if kind not in ROW_KINDS or table is None:
            return read_builtin(fitted, table, kind, settled, features)
        target = fitted.read_target(y, sample_weight, False)[0]
        if splits:
            rows = splits[fold].train if kind == "oob_impurity" else splits[fold].test
            fitted.inputs, target = fitted.inputs.take(rows), target.take(rows)
        return row_kind(str(kind), fitted, target, units_of(fitted.names, settled, features), metric, workers)

    if not isinstance(models, list | tuple):
        return read(models)
    if not models:
        raise InputError("The list of models is empty.")
    return across_folds([read(one, fold) for fold, one in enumerate(models)])


def read_builtin(
    fitted: Fitted,
    table: Table | None,
    kind: str | None,
    groups: Groups | None,
    features: Iterable[Hashable] | None,
) -> Importance:
    """One model's importance. With a table, its trees are first checked against its predictions."""
    imported, model_name = fitted.imported, type(fitted.final).__name__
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

    units = _units(fitted, groups, features)
    overall = Importance.of(kind, tuple(units), _per_unit(*totals(imported, kind), units)[0])
    classes: Iterable[tuple[Hashable, Importance]] = ()
    if (
        imported.ensemble
        and imported.n_classes > imported.ensemble.value.shape[1] == 1 < imported.ensemble.n_outputs
    ):
        per_class = _per_unit(*totals(imported, kind, by_output=True), units)
        labels = imported.classes or range(imported.n_classes)
        classes = [
            (label, Importance.of(kind, tuple(units), values))
            for label, values in zip(labels, per_class, strict=True)
        ]
    return replace(overall, classes=tuple(classes), notes=_notes(fitted, table))


def _units(fitted: Fitted, groups: Groups | None, features: Iterable[Hashable] | None) -> Units:
    """What to report, and which of the trees' own features belong to each."""
    owned = owners(origins_of(fitted), fitted.input_names)
    only_mixed = set(fitted.input_names) - set(owned)
    owned = {name: [] for name in fitted.names if name not in only_mixed} | owned
    outputs = list(owned.values())
    units = units_of(list(owned), groups, features)
    return {
        name: [output for member in members for output in outputs[member]] for name, members in units.items()
    }


def _per_unit(sums: Floats, counts: Floats | None, units: Units) -> Floats:
    unit = np.repeat(np.arange(len(units)), [len(members) for members in units.values()])
    members = [member for members in units.values() for member in members]

    def added(per_feature: Floats) -> Floats:
        return np.array([np.bincount(unit, row[members], len(units)) for row in per_feature], np.float64)

    return added(sums) if counts is None else added(sums) / np.maximum(added(counts), 1)


def _notes(fitted: Fitted, table: Table | None) -> tuple[str, ...]:
    assert fitted.imported is not None
    notes, obstacle, origins = [], fitted.imported.obstacle, origins_of(fitted)
    if mixed := [origin.name for origin in origins if len(origin.inputs) > 1]:
        notes.append(
            f"Outputs that mix inputs, or can't be traced to one, keep their own names: {listing(mixed, 4)}."
        )
    elif not all(origin.certain for origin in origins):
        notes.append(
            "A transformer may mix columns. Its outputs are credited to the inputs of the same name."
        )
    elif table is not None and not fitted.altered:
        checked = trees_over(fitted, fitted.inputs, Workers(1))
        obstacle = checked if isinstance(checked, str) else ""
    elif table is None and fitted.imported.unknown and not obstacle:
        obstacle = f"it has {fitted.imported.unknown}, which is new to varimp, and there is no X to check on"
    if obstacle:
        source = "come from the library itself" if fitted.imported.ensemble is None else "describe its splits"
        notes.append(f"varimp can't reproduce this model's predictions: {obstacle}. These figures {source}.")
    return tuple(notes)


def across_folds(results: Sequence[Importance]) -> Importance:
    first = results[0]
    if len(methods := {result.method for result in results}) > 1:
        raise InputError(
            f"These models have different default kinds, {listing(sorted(methods))}. Choose a kind."
        )
    for result in results:
        if unshared := set(result.features) ^ set(first.features):
            raise InputError(
                f"The fold models must have the same columns, but only some have {listing(unshared)}."
            )
    by_name = [dict(zip(result.features, result.values, strict=True)) for result in results]
    samples = np.array([[values[name] for values in by_name] for name in first.features])
    labels = [label for label in first.by_class if all(label in result.by_class for result in results)]
    return Importance.of(
        first.method,
        first.features,
        samples.mean(axis=1),
        samples=samples,
        sampled_by="fold",
        classes=tuple(
            (label, across_folds([result.by_class[label] for result in results])) for label in labels
        ),
        notes=tuple(dict.fromkeys(note for result in results for note in result.notes)),
    )
