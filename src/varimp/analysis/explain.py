"""Everything that can be said about a saved model, side by side."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from varimp.adapters.files import open_file
from varimp.analysis.levels import as_labels, with_known_levels
from varimp.analysis.targets import LEFT_OUT, labelled_rows, target_name
from varimp.data.table import Table, as_table
from varimp.errors import InputError, listing
from varimp.evaluation.problem import Options, Problem, make_problem
from varimp.io.settings import Reading
from varimp.io.sources import TableSource
from varimp.methods.builtin import read_kind
from varimp.methods.compare import compare
from varimp.methods.permutation.method import permutation
from varimp.methods.shap import shap
from varimp.models.fitted import FittedModel
from varimp.partitions import is_partitioned
from varimp.results.explanation import Explanation
from varimp.results.importance import Importance
from varimp.stats.estimate import sample_of
from varimp.stats.scorers import read_metrics
from varimp.trees.importances import kinds_of
from varimp.work import Workers
from varimp.work.backends import chosen_backend

CHECKED_ROWS = 10_000  # of a table that only a cluster reads whole
WORSE = (
    "On these rows the model is no better than guessing. Check that the target's labels, the columns' units "
    "and any marker of missing values are those that it was trained on."
)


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
    model, table, results, notes = open_file(path), None, {}, list[str]()
    imported = model.imported
    assert imported is not None
    if source is not None:
        settings = Reading.of(Workers(n_jobs), **reading)
        whole = TableSource(source, replace(settings, verbatim=partial(_category_columns, model, target)))
        target, table = target_name(whole.header, target), _inputs(model, target, whole.header.names)
        if whole.parquet is not None and getattr(chosen_backend(), "client", None):
            if reading:
                raise InputError(
                    f"A cluster uses Parquet columns as stored, so {listing(reading)} can't be set."
                )
            rows = whole.parquet.on_workers().dropna(subset=[target])
            X, y = rows[list(table.names)], rows[target]
            n_left_out = len(whole) - len(y)
            notes = [LEFT_OUT.format(n_left_out)] if n_left_out else []
            head = whole.take(np.arange(min(len(whole), CHECKED_ROWS)))
            with_known_levels(model, head.select(head.positions(table.names)), settings, [])
        else:
            y = whole.column(target, verbatim=bool(model.n_classes))
            y = as_labels(y, model, settings) if model.n_classes else y
            labelled, notes = labelled_rows(y, target, 2)
            rows, y = whole.take(labelled), y.take(labelled)
            X = with_known_levels(model, rows.select(rows.positions(table.names)), settings, notes)
        notes = [*whole.notes, *notes]
        results["permutation"] = permutation(
            model, X, y, metric=metric, n_jobs=n_jobs, random_state=random_state
        )
        if not is_partitioned(X) and not _beats_guessing(
            make_problem(model, X, y, Options(metric=metric)), results["permutation"]
        ):
            results["permutation"] = replace(
                results["permutation"], notes=(WORSE, *results["permutation"].notes)
            )
        if results["permutation"].route != "model shuffles" or imported.own_shap:
            results["shap"] = shap(model, X, n_jobs=n_jobs).plain()
    fitted = FittedModel.of(model, table)
    fitted = fitted.take(np.arange(0))  # The header has no real row to check the trees on.
    for kind in sorted(kinds_of(imported), key=lambda kind: kind != imported.default_kind):
        results[kind] = read_kind(fitted, kind)
    if not results:
        raise InputError(f"{path} has no built-in importances: {imported.obstacle}. Give a table to permute.")
    first = next(iter(results.values()))
    results[first.method] = replace(first, notes=(*first.notes, *notes))
    return Explanation(importances=results, comparison=compare(results) if len(results) > 1 else None)


def _inputs(model: Any, target: Hashable, names: Sequence[Hashable]) -> Table:
    """A header with the model's columns, in its order and under the file's names."""
    header = as_table(pd.DataFrame(index=[0], columns=list(names)))
    target = target_name(header, target)
    others = header.select([position for position, name in enumerate(names) if name != target])
    return others.select(FittedModel.of(model, others).positions)


def _category_columns(model: Any, target: Hashable, names: Sequence[Hashable]) -> list[Hashable]:
    inputs = _inputs(model, target, names).names
    labels = (
        [target_name(as_table(pd.DataFrame(index=[0], columns=list(names))), target)]
        if model.n_classes
        else []
    )
    return [*(inputs[position] for position in model.categories), *labels]


def _beats_guessing(problem: Problem, result: Importance) -> bool:
    target = problem.target
    metric = read_metrics(problem.metric, target, problem.table)[0][0]
    guesses = np.broadcast_to(target.mean, target.one_hot.shape)
    guessing = metric.measure(guesses, sample_of(target, np.arange(len(target)))).value
    return bool(metric.shortfall(result.baseline) < metric.shortfall(guessing))
