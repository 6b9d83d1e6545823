"""Everything that can be said about a saved model, side by side."""

from collections.abc import Hashable
from dataclasses import replace
from os import PathLike
from typing import Any

from varimp.analysis.problem import labelled_rows, target_name
from varimp.errors import InputError
from varimp.methods.builtin import read_builtin
from varimp.methods.compare import compare
from varimp.methods.permutation.method import permutation
from varimp.methods.shap import shap
from varimp.models.dependence import sampled_rows
from varimp.models.fitted import Fitted
from varimp.results.explanation import Explanation
from varimp.tables.reading import read_source
from varimp.tables.settings import Reading
from varimp.trees.importances import kinds_of
from varimp.trees.importers import import_file


def explain(
    path: str | PathLike[str],
    source: Any = None,
    target: Hashable | None = None,
    *,
    metric: Any = None,
    n_jobs: int | None = None,
    random_state: int | None = None,
    **reading: Any,
) -> Explanation:
    """Every built-in kind that the model has and, given rows, permutation and SHAP."""
    if (source is None) != (target is None):
        raise InputError("Give both a table and its target column, or neither.")
    model, table, results, notes = import_file(path), None, {}, list[str]()
    if source is not None:
        whole, notes = read_source(source, Reading.of(**reading))
        target = target_name(whole, target)
        rows, left_out = labelled_rows(whole, target, 2)
        notes += left_out
        whole, place = whole.take(rows), whole.position(target)
        table = Fitted(model, whole.select([j for j in range(len(whole.names)) if j != place])).inputs
        results["permutation"] = permutation(
            model, table, whole.column(place), metric=metric, n_jobs=n_jobs, random_state=random_state
        )
        if not model.obstacle or model.own_shap:
            results["shap"] = shap(model, table.take(sampled_rows(len(table))), n_jobs=n_jobs).plain()
    fitted = Fitted(model, table)
    for kind in sorted(kinds_of(model), key=lambda kind: kind != model.default_kind):
        results[kind] = read_builtin(fitted, None, kind, None, None)
    if not results:
        raise InputError(f"{path} has no built-in importances: {model.obstacle}. Give a table to permute.")
    first = next(iter(results.values()))
    results[first.method] = replace(first, notes=(*first.notes, *notes))
    return Explanation(importances=results, comparison=compare(results) if len(results) > 1 else None)
