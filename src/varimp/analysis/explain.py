"""Everything that can be said about a saved model, side by side."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from varimp.adapters.files import open_file
from varimp.analysis.levels import as_labels, with_known_levels
from varimp.analysis.targets import LEFT_OUT, event_name, read_outcome, target_names
from varimp.data.table import Table, as_table
from varimp.errors import InputError, listing, option
from varimp.io.settings import Reading
from varimp.io.sources import TableSource
from varimp.methods.builtin import read_kind
from varimp.methods.compare import compare
from varimp.methods.permutation.method import permutation
from varimp.methods.shap import shap
from varimp.models.fitted import FittedModel
from varimp.results.explanation import Explanation
from varimp.trees.importances import kinds_of
from varimp.work import Workers
from varimp.work.backends import chosen_backend

CHECKED_ROWS = 10_000  # of a table that only a cluster reads whole


def explain(
    path: str | PathLike[str],
    source: Any = None,
    target: Any = None,
    *,
    event: Hashable | None = None,
    exposure: Hashable | None = None,
    offset: Hashable | None = None,
    query: Hashable | None = None,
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
    if exposure is not None and model.task.link != "exp":
        raise InputError(
            f"{option('exposure')} needs a model with a log link. Give this one {option('offset')}, if it "
            "had one."
        )
    if source is not None:
        settings, others = Reading.of(Workers(n_jobs), **reading), [exposure, offset, query]
        inputs_among = partial(_inputs, model, target, event, others)
        whole = TableSource(
            source, replace(settings, verbatim=partial(_category_columns, model, target, inputs_among))
        )
        names, table = target_names(whole.header, target), inputs_among(whole.header.names)
        per_row: dict[str, Any] = {}
        if whole.parquet is not None and getattr(chosen_backend(), "client", None):
            if reading:
                raise InputError(
                    f"A cluster uses Parquet columns as stored, so {listing(reading)} can't be set."
                )
            if len(names) > 1 or any(one is not None for one in (event, *others)):
                raise InputError(
                    "A cluster takes one target column, with no event, exposure, offset or query."
                )
            rows = whole.parquet.on_workers().dropna(subset=names)
            X, y = rows[list(table.names)], rows[names[0]]
            n_left_out = len(whole) - len(y)
            notes = [LEFT_OUT.format(n_left_out)] if n_left_out else []
            head = whole.take(np.arange(min(len(whole), CHECKED_ROWS)))
            with_known_levels(model, head.select(head.positions(table.names)), settings, [])
        else:
            columns = [whole.column(name, verbatim=bool(model.n_classes)) for name in names]
            columns = [
                as_labels(column, model, settings) if model.n_classes else column for column in columns
            ]
            found = read_outcome(whole, names, columns, event, offset, exposure, 2)
            rows, y, notes = whole.take(found.rows), found.y, found.notes
            per_row = {
                "offset": found.offset,
                "query": None if query is None else rows.column(rows.position(query)),
            }
            X = with_known_levels(model, rows.select(rows.positions(table.names)), settings, notes)
        notes = [*whole.notes, *notes]
        results["permutation"] = permutation(
            model, X, y, metric=metric, n_jobs=n_jobs, random_state=random_state, **per_row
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


def _header(names: Sequence[Hashable]) -> Table:
    return as_table(pd.DataFrame(index=[0], columns=list(names)))


def _inputs(
    model: Any, target: Any, event: Hashable | None, others: Sequence[Hashable], names: Sequence[Hashable]
) -> Table:
    """A header with the model's columns, in its order and under the file's names."""
    header = _header(names)
    outcomes = {*target_names(header, target), *([] if event is None else event_name(header, event)[:1])}
    left = header.without(outcomes | (set() if model.names else set(others)))
    return left.select(FittedModel.of(model, left).positions)


def _category_columns(
    model: Any, target: Any, inputs_among: Callable[[Sequence[Hashable]], Table], names: Sequence[Hashable]
) -> list[Hashable]:
    inputs, labels = (
        inputs_among(names).names,
        target_names(_header(names), target) if model.n_classes else [],
    )
    return [*(inputs[position] for position in model.categories), *labels]
