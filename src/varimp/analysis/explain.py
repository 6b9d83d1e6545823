"""Everything that can be said about a saved model, side by side."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from varimp.adapters.files import open_file
from varimp.analysis.directions import MOST_COLUMNS, N_PAIRS
from varimp.analysis.levels import as_labels, with_known_levels
from varimp.analysis.targets import LEFT_OUT, event_name, read_outcome, target_names
from varimp.data.table import Table, as_table
from varimp.errors import InputError, listing, option, whole_number
from varimp.evaluation.problem import NO_TARGET, Options, make_problem
from varimp.io.settings import Reading
from varimp.io.sources import TableSource
from varimp.methods.builtin import read_kind
from varimp.methods.compare import compare
from varimp.methods.effects.method import Asked, of_fitted
from varimp.methods.permutation.method import permutation
from varimp.methods.shap import shap
from varimp.models.fitted import FittedModel
from varimp.results.contributions import Contributions
from varimp.results.effects import Effects
from varimp.results.explanation import Explanation
from varimp.results.importance import Importance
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
    row: int | None = None,
    positive: Hashable | None = None,
    metric: Any = None,
    n_jobs: int | None = None,
    random_state: int | None = None,
    **reading: Any,
) -> Explanation | Contributions:
    """Every built-in kind and, given rows, permutation, SHAP and effects. Or else just one row."""
    if row is not None:
        others = [exposure, offset, query]
        return _one_row(
            open_file(path),
            source,
            target,
            event,
            others,
            row,
            positive,
            Reading.of(Workers(n_jobs), **reading),
        )
    if (source is None) != (target is None):
        raise InputError("Give both a table and its target column, or neither.")
    model, table, results, notes = open_file(path), None, {}, list[str]()
    imported, effects = model.imported, None
    assert imported is not None
    if exposure is not None and model.task.link != "exp":
        raise InputError(
            f"{option('exposure')} needs a model with a log link. Give this one {option('offset')}, if it "
            "had one."
        )
    if source is not None:
        settings, others = Reading.of(Workers(n_jobs), **reading), [exposure, offset, query]
        whole, table = _opened(model, source, target, event, others, settings)
        names = target_names(whole.header, target)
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
            model, X, y, positive=positive, metric=metric, n_jobs=n_jobs, random_state=random_state, **per_row
        )
        if results["permutation"].route != "model shuffles" or imported.own_shap:
            results["shap"] = shap(model, X, n_jobs=n_jobs).plain()
        if isinstance(X, Table):
            effects = _effects(
                model, X, y, names, results["permutation"], Options(n_jobs=n_jobs, random_state=random_state)
            )
    fitted = FittedModel.of(model, table)
    fitted = fitted.take(np.arange(0))  # The header has no real row to check the trees on.
    for kind in sorted(kinds_of(imported), key=lambda kind: kind != imported.default_kind):
        results[kind] = read_kind(fitted, kind)
    if not results:
        raise InputError(f"{path} has no built-in importances: {imported.obstacle}. Give a table to permute.")
    first = next(iter(results.values()))
    results[first.method] = replace(first, notes=(*first.notes, *notes))
    return Explanation(
        importances=results, comparison=compare(results) if len(results) > 1 else None, effects=effects
    )


def _opened(
    model: Any,
    source: Any,
    target: Any,
    event: Hashable | None,
    others: Sequence[Hashable],
    settings: Reading,
) -> tuple[TableSource, Table]:
    """The file, and a header with the model's columns."""
    inputs_among = partial(_inputs, model, target, event, others)
    whole = TableSource(
        source, replace(settings, verbatim=partial(_category_columns, model, target, inputs_among))
    )
    return whole, inputs_among(whole.header.names)


def _one_row(
    model: Any,
    source: Any,
    target: Any,
    event: Hashable | None,
    others: Sequence[Hashable],
    row: int,
    positive: Hashable | None,
    settings: Reading,
) -> Contributions:
    if source is None:
        raise InputError(f"{option('row')} needs the table that has the row.")
    whole, header = _opened(model, source, target, event, others, settings)
    if whole_number("row", row, 0) >= len(whole):
        raise InputError(f"There is no row {row:,}. They count from 0 to {len(whole) - 1:,}.")
    # Other rows show how the file spells the model's levels.
    rows = whole.take(near := np.union1d(np.arange(min(len(whole), CHECKED_ROWS)), [row]))
    X, own = rows.select(rows.positions(header.names)), np.flatnonzero(near == row)
    values = shap(model, with_known_levels(model, X, settings, []).take(own))
    if target is not None and model.n_classes and not model.classes:
        labels = as_labels(
            whole.column(target_names(whole.header, target)[0], verbatim=True), model, settings
        )
        classes = FittedModel.of(model, header).labelled_by(labels.dropna(), False)[0].task.classes
        values = replace(values, classes=tuple(zip(classes, values.by_class.values(), strict=False)))
    return replace(values.with_cells(X.take(own)).row(0, positive), row=row)


def _effects(
    model: Any, X: Table, y: Any, targets: Sequence[Hashable], reliance: Importance, options: Options
) -> Effects:
    """Of the leading columns."""
    leading = [reliance.features[place] for place in reliance.order[:MOST_COLUMNS]]
    problem = make_problem(model, X, NO_TARGET, replace(options, features=leading))
    assert problem.fitted is not None
    problem = replace(problem, fitted=problem.fitted.labelled_by(y, False)[0])
    name = targets[0] if len(targets) == 1 else None
    return of_fitted(problem, Asked(pairs=N_PAIRS, positive=reliance.positive), name)


def _header(names: Sequence[Hashable]) -> Table:
    return as_table(pd.DataFrame(index=[0], columns=list(names)))


def _inputs(
    model: Any, target: Any, event: Hashable | None, others: Sequence[Hashable], names: Sequence[Hashable]
) -> Table:
    """A header with the model's columns, in its order and under the file's names."""
    header = _header(names)
    outcomes = {
        *([] if target is None else target_names(header, target)),
        *([] if event is None else event_name(header, event)[:1]),
    }
    left = header.without(outcomes | (set() if model.names else set(others)))
    return left.select(FittedModel.of(model, left).positions)


def _category_columns(
    model: Any, target: Any, inputs_among: Callable[[Sequence[Hashable]], Table], names: Sequence[Hashable]
) -> list[Hashable]:
    inputs, labels = (
        inputs_among(names).names,
        target_names(_header(names), target) if model.n_classes and target is not None else [],
    )
    return [*(inputs[position] for position in model.categories), *labels]
