"""Everything that can be said about a saved model, side by side."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from varimp.adapters.files import open_file
from varimp.analysis.directions import MOST_COLUMNS, N_PAIRS
from varimp.analysis.levels import as_labels, with_known_levels
from varimp.analysis.model_file import CHECKED_ROWS, offset_at_zero, opened_for
from varimp.analysis.one_row import explain_row
from varimp.analysis.targets import LEFT_OUT, read_outcome, target_names
from varimp.data.table import Table
from varimp.errors import InputError, listing
from varimp.evaluation.problem import NO_TARGET, Options, make_problem
from varimp.io.settings import Reading
from varimp.methods.builtin import read_kind
from varimp.methods.compare import compare
from varimp.methods.effects.method import Asked, of_fitted
from varimp.methods.permutation.method import permutation
from varimp.methods.sage import sage
from varimp.methods.shap import shap
from varimp.models.fitted import FittedModel
from varimp.results.contributions import Contributions
from varimp.results.effects import Effects
from varimp.results.explanation import Explanation
from varimp.results.importance import Importance
from varimp.trees.importances import kinds_of
from varimp.work import Workers
from varimp.work.backends import chosen_backend

SAGE_TOLERANCE = 0.02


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
    """Every built-in kind and, given rows, permutation, SHAP, SAGE and effects. Or just one row."""
    if row is not None:
        settings = Reading.of(Workers(n_jobs), **reading)
        return explain_row(
            open_file(path), source, target, event, [exposure, offset, query], row, positive, settings
        )
    if (source is None) != (target is None):
        raise InputError("Give both a table and its target column, or neither.")
    model, table, results, notes = open_file(path), None, {}, list[str]()
    imported, effects = model.imported, None
    assert imported is not None
    shift = offset_at_zero(model, exposure, offset)
    if source is not None:
        settings, others = Reading.of(Workers(n_jobs), **reading), [exposure, offset, query]
        whole, table = opened_for(model, source, target, event, others, settings)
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
        if isinstance(X, Table) and per_row["query"] is None:
            with suppress(InputError):  # It takes only a loss that is a mean over rows.
                results["sage"] = sage(
                    model,
                    X,
                    y,
                    metric=metric,
                    tolerance=SAGE_TOLERANCE,
                    offset=per_row["offset"],
                    n_jobs=n_jobs,
                    random_state=random_state,
                )
        if isinstance(X, Table):
            name = (
                f"{names[0]}{' per unit of exposure' * (exposure is not None)}" if len(names) == 1 else None
            )
            options = Options(n_jobs=n_jobs, random_state=random_state)
            effects = _effects(model, X, y, name, shift, results["permutation"], options)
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


def _effects(
    model: Any, X: Table, y: Any, name: Hashable | None, offset: float, reliance: Importance, options: Options
) -> Effects:
    """Of the leading columns."""
    leading = [reliance.features[place] for place in reliance.order[:MOST_COLUMNS]]
    problem = make_problem(model, X, NO_TARGET, replace(options, features=leading))
    assert problem.fitted is not None
    problem = replace(problem, fitted=problem.fitted.labelled_by(y, False)[0])
    return of_fitted(problem, Asked(pairs=N_PAIRS, positive=reliance.positive), name, offset)
