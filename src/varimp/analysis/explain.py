"""Everything that can be said about a saved model, side by side."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from varimp.adapters.files import open_file
from varimp.analysis.directions import MOST_COLUMNS, N_PAIRS
from varimp.analysis.model_file import (
    SAMPLED_ROWS,
    Rows,
    Scored,
    offset_at_zero,
    opened_for,
    rows_here,
    rows_on_workers,
)
from varimp.analysis.one_row import explain_row
from varimp.analysis.targets import target_names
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

SAGE_TOLERANCE = 0.04  # Looser than its default, or it would take most of the time.
ON_A_SAMPLE = "SAGE and the effects are from a sample of {:,} rows."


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
    settings, others = Reading.of(Workers(n_jobs), **reading), [exposure, offset, query]
    if row is not None:
        return explain_row(open_file(path), source, target, event, others, row, positive, settings)
    if (source is None) != (target is None):
        raise InputError("Give both a table and its target column, or neither.")
    model, header, results, effects, notes = open_file(path), None, {}, None, list[str]()
    imported, shift = model.imported, offset_at_zero(model, exposure, offset)
    assert imported is not None
    if source is not None:
        whole, header = opened_for(model, source, target, event, others, settings)
        targets = target_names(whole.header, target)
        if whole.parquet is None or not getattr(chosen_backend(), "client", None):
            scored = rows_here(model, whole, header, targets, event, others, settings)
        elif reading:
            raise InputError(f"A cluster uses Parquet columns as stored, so {listing(reading)} can't be set.")
        elif len(targets) > 1 or any(one is not None for one in (event, *others)):
            raise InputError("A cluster takes one target column, with no event, exposure, offset or query.")
        else:
            scored = rows_on_workers(model, whole, header, targets[0], settings)
        options, notes = (
            Options(metric=metric, n_jobs=n_jobs, random_state=random_state),
            [*whole.notes, *scored.notes],
        )
        results = _on_rows(model, scored, positive, options)
        name = (
            f"{targets[0]}{' per unit of exposure' * (exposure is not None)}" if len(targets) == 1 else None
        )
        if len(scored.sample.X):
            effects = _effects(model, scored.sample, name, shift, results["permutation"], options)
        notes += [ON_A_SAMPLE.format(len(scored.sample.X))] * (len(whole) > SAMPLED_ROWS)
    fitted = FittedModel.of(model, header).take(
        np.arange(0)
    )  # The header has no real row to check the trees on.
    for kind in sorted(kinds_of(imported), key=lambda kind: kind != imported.default_kind):
        results[kind] = read_kind(fitted, kind)
    if not results:
        raise InputError(f"{path} has no built-in importances: {imported.obstacle}. Give a table to permute.")
    first = next(iter(results.values()))
    results[first.method] = replace(first, notes=(*first.notes, *notes))
    return Explanation(
        importances=results, comparison=compare(results) if len(results) > 1 else None, effects=effects
    )


def _on_rows(
    model: Any, scored: Scored, positive: Hashable | None, options: Options
) -> dict[str, Importance]:
    (X, y, offset, query), sample = scored.every, scored.sample
    shared: dict[str, Any] = {
        "metric": options.metric,
        "n_jobs": options.n_jobs,
        "random_state": options.seed,
    }
    results = {
        "permutation": permutation(model, X, y, offset=offset, query=query, positive=positive, **shared)
    }
    if results["permutation"].route != "model shuffles" or model.imported.own_shap:
        results["shap"] = shap(model, X, n_jobs=options.n_jobs).plain()
    if query is None:
        with suppress(InputError):  # It takes only a loss that is a mean over rows.
            results["sage"] = sage(
                model, sample.X, sample.y, tolerance=SAGE_TOLERANCE, offset=sample.offset, **shared
            )
    return results


def _effects(
    model: Any, rows: Rows, name: Hashable | None, offset: float, reliance: Importance, options: Options
) -> Effects:
    """Of the leading columns."""
    leading = [reliance.features[place] for place in reliance.order[:MOST_COLUMNS]]
    problem = make_problem(model, rows.X, NO_TARGET, replace(options, features=leading))
    assert problem.fitted is not None
    problem = replace(problem, fitted=problem.fitted.labelled_by(rows.y, False)[0])
    return of_fitted(problem, Asked(pairs=N_PAIRS, positive=reliance.positive), name, offset)
