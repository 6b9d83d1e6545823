"""Everything that can be said about a saved model, side by side."""

from collections.abc import Hashable
from dataclasses import replace
from os import PathLike
from typing import Any

from varimp.analysis.targets import LEFT_OUT, labelled_rows, target_name
from varimp.errors import InputError, listing
from varimp.methods.builtin import read_builtin
from varimp.methods.compare import compare
from varimp.methods.permutation.method import permutation
from varimp.methods.shap import shap
from varimp.models.fitted import Fitted
from varimp.results.explanation import Explanation
from varimp.tables.settings import Reading
from varimp.tables.sources import Source
from varimp.trees.importances import kinds_of
from varimp.trees.importers import import_file
from varimp.work.backends import chosen_backend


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
        whole = Source(source, Reading.of(**reading))
        target, names = target_name(whole.header, target), whole.header.names
        table = Fitted(
            model, whole.header.select([j for j, name in enumerate(names) if name != target])
        ).inputs
        if whole.parquet is not None and getattr(chosen_backend(), "client", None):
            if reading:
                raise InputError(
                    f"A cluster uses Parquet columns as stored, so {listing(reading)} can't be set."
                )
            rows = whole.parquet.on_workers().dropna(subset=[target])
            X, y = rows[list(table.names)], rows[target]
            n_left_out = len(whole) - len(y)
            notes = [LEFT_OUT.format(n_left_out)] * bool(n_left_out)
        else:
            labelled, notes = labelled_rows(whole.column(target), target, 2)
            rows = whole.take(labelled)
            X, y = rows.select(rows.positions(table.names)), rows.column(rows.position(target))
        notes = [*whole.notes, *notes]
        results["permutation"] = permutation(
            model, X, y, metric=metric, n_jobs=n_jobs, random_state=random_state
        )
        if not model.obstacle or model.own_shap:
            results["shap"] = shap(model, X, n_jobs=n_jobs).plain()
    fitted = Fitted(model, table)
    for kind in sorted(kinds_of(model), key=lambda kind: kind != model.default_kind):
        results[kind] = read_builtin(fitted, None, kind, None, None)
    if not results:
        raise InputError(f"{path} has no built-in importances: {model.obstacle}. Give a table to permute.")
    first = next(iter(results.values()))
    results[first.method] = replace(first, notes=(*first.notes, *notes))
    return Explanation(importances=results, comparison=compare(results) if len(results) > 1 else None)
