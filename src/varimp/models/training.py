"""Fit a fresh learner as its user would: with weights, offsets, queries and rows to stop on."""

import copy
import inspect
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from varimp.adapters import adapter_for
from varimp.adapters.base import ModelAdapter
from varimp.adapters.forest import ForestAdapter
from varimp.data.coding import is_categorical
from varimp.data.fit_params import last_part
from varimp.data.presenting import Converter, as_given
from varimp.data.rows import RowStructure, Split
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.errors import InputError, failing, listing
from varimp.models.learner import seeded_clone
from varimp.models.wrappers import inner_learner, is_search

STOPPING_FOLDS = 5  # One of this many is kept back to stop on.


def fit(learner: Any, table: Table, target: Target, structure: RowStructure, occasion: str) -> Any:
    """`occasion` says which fit this is, should it fail."""
    try:
        with failing(f"Fitting {type(learner).__name__} {occasion} failed"):
            try:
                _fit(learner, table, target, structure, adapter_for(learner).training_data)
            except Exception:
                if not table.is_frame or table.kind == "pandas":
                    raise
                _fit(
                    learner, table, target, structure, as_given
                )  # It may know only the user's kind of frame.
    except InputError as error:
        if text := _refused_text(table, str(error)):
            raise InputError(
                f"{error}. There is text in {listing(text)}. Encode it in a pipeline, or leave it out."
            ) from error.__cause__
        raise
    return learner


def _fit(learner: Any, table: Table, target: Target, structure: RowStructure, convert: Converter) -> None:
    inner = adapter_for(inner_learner(learner)[0])
    if not inner.knows(target):
        target = target.working if isinstance(inner, ForestAdapter) else target.for_regressors
    stopping, own = None, {last_part(key): value for key, value in target.fit_params.shared.items()}
    if inner.stops_early(own):
        train, stop = _stopping_split(structure, table, target)
        stopping = _by_query(table.take(stop), target.take(stop))
        table, target, structure = table.take(train), target.take(train), structure.take(train)
    table, target = _by_query(table, target)
    data, arguments = convert(table), inner.fit_arguments(target)
    y = arguments.pop("y")
    if stopping:
        seen = _as_inner_sees(learner, data, y, convert(stopping[0]))
        columns = {key: value for key, value in own.items() if key.endswith("_features")}
        arguments |= inner.stopping_arguments(seen, stopping[1], inner.fit_arguments(stopping[1]) | columns)
    # A callback keeps the state of one fit, and fits run side by side.
    given = {
        key: copy.deepcopy(value) if last_part(key) == "callbacks" else value
        for key, value in target.fit_params.keywords.items()
    }
    if is_search(learner) and "Group" in type(learner.cv).__name__ and target.query is None:
        given = {"groups": structure.groups} | given
    adapter_for(learner).fit(data, y, _routed(learner, inner, arguments) | given)


def _stopping_split(structure: RowStructure, table: Table, target: Target) -> Split:
    """It respects as much of the structure as so few groups or periods allow."""
    for kept, n_folds in product((structure, RowStructure(groups=structure.groups)), (STOPPING_FOLDS, 2)):
        with suppress(InputError):
            return kept.splits(n_folds, table, target, 0)[-1]
    return RowStructure().splits(STOPPING_FOLDS, table, target, 0)[-1]


def _by_query(table: Table, target: Target) -> tuple[Table, Target]:
    if target.query is None:
        return table, target
    order = np.argsort(target.query, kind="stable")
    return table.take(order), target.take(order)


def _as_inner_sees(learner: Any, data: Any, y: Any, rows: Any) -> Any:
    """A pipeline doesn't transform the rows to stop on. So a copy of its steps is fitted for that."""
    learner = learner.estimator if is_search(learner) else learner
    if not isinstance(learner, Pipeline):
        return rows
    *steps, (name, final) = learner.steps
    head = seeded_clone(type(learner)([*steps, (name, "passthrough")]), 0).fit(data, y)
    return _as_inner_sees(final, head.transform(data), y, head.transform(rows))


def _routed(learner: Any, inner: ModelAdapter, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The inner learner's arguments, under the names that reach it."""
    arguments = {key: value for key, value in arguments.items() if value is not None}
    if get_config()["enable_metadata_routing"]:
        _request(learner, inner.model, arguments)
        return arguments
    prefix = inner_learner(learner)[1]
    return {
        _weight_keyword(learner) if key == "sample_weight" else prefix + key: value
        for key, value in arguments.items()
    }


def _request(learner: Any, inner: Any, keys: Iterable[str]) -> None:
    """Where the user hasn't said who wants an argument, the inner learner does and no other part."""
    for part in learner.get_params().values():
        if hasattr(part, "set_fit_request") and not isinstance(part, type):
            requests = getattr(getattr(get_routing_for_object(part), "fit", None), "requests", {})
            unsaid = [key for key in keys if requests.get(key, False) is None]
            part.set_fit_request(**dict.fromkeys(unsaid, part is inner or hasattr(part, "predict")))


def _refused_text(table: Table, message: str) -> list[Hashable]:
    """The text columns whose first value, or name, a library's message quotes."""
    columns = (
        (name, table.column(position)) for position, name in enumerate(table.names if table.is_frame else ())
    )
    return [
        name
        for name, column in columns
        if is_categorical(column) and (f"'{column.iloc[0]}'" in message or f"{name}: " in message)
    ]


def takes_weights(learner: Any) -> bool:
    try:
        return bool(_weight_keyword(learner))
    except InputError:
        return False


def _weight_keyword(learner: Any) -> str:
    if isinstance(learner, Pipeline):
        name, final = learner.steps[-1]
        return f"{name}__{_weight_keyword(final)}"
    if has_fit_parameter(learner, "sample_weight"):
        return "sample_weight"
    inner = getattr(learner, "estimator", getattr(learner, "regressor", None))
    if inner is None and inspect.getfullargspec(inspect.unwrap(learner.fit)).varkw:
        return "sample_weight"
    if inner is None:
        raise InputError(f"{type(learner).__name__} takes no sample_weight when it is fitted.")
    return _weight_keyword(inner)
