"""Open a table with the columns and levels that a saved model knows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from varimp.analysis.levels import as_labels, with_known_levels
from varimp.analysis.targets import LEFT_OUT, event_name, read_outcome, target_names
from varimp.arrays import Floats, Ints, sampled_rows
from varimp.data.table import Table, as_table
from varimp.errors import InputError, option
from varimp.io.settings import Reading
from varimp.io.sources import TableSource
from varimp.models.fitted import FittedModel

SAMPLED_ROWS = 20_000


def opened_for(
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


def offset_at_zero(model: Any, exposure: Hashable | None, offset: Hashable | None) -> float:
    """What an offset of 0 adds to the raw score. XGBoost drops its own intercept when it is given one."""
    if exposure is not None and model.task.link != "exp":
        raise InputError(
            f"{option('exposure')} needs a model with a log link. Give this one {option('offset')}, if it "
            "had one."
        )
    return 0.0 if exposure is None and offset is None else -float(np.ravel(model.replaced_intercept)[0])


class Rows(NamedTuple):
    X: Any
    y: Any
    offset: Floats | None = None
    query: Any = None


class Scored(NamedTuple):
    """The rows that have a target."""

    every: Rows
    sample: Rows  # the same on one machine as on a cluster, and held here
    notes: list[str]


def rows_here(
    model: Any,
    whole: TableSource,
    header: Table,
    targets: Sequence[Hashable],
    event: Hashable | None,
    others: Sequence[Hashable],
    settings: Reading,
) -> Scored:
    exposure, offset, query = others
    columns = [whole.column(name, verbatim=bool(model.n_classes)) for name in targets]
    columns = [as_labels(column, model, settings) if model.n_classes else column for column in columns]
    found = read_outcome(whole, targets, columns, event, offset, exposure, 2)
    rows, notes = whole.take(found.rows), found.notes
    X = with_known_levels(model, rows.select(rows.positions(header.names)), settings, notes)
    every = Rows(X, found.y, found.offset, None if query is None else rows.column(rows.position(query)))
    places = np.flatnonzero(np.isin(found.rows, sampled_rows(len(whole), SAMPLED_ROWS)))
    return Scored(every, Rows._make(None if one is None else _taken(one, places) for one in every), notes)


def _taken(part: Any, places: Ints) -> Any:
    return part.take(places) if isinstance(part, Table) else part.take(places, axis=0)


def rows_on_workers(
    model: Any, whole: TableSource, header: Table, target: Hashable, settings: Reading
) -> Scored:
    assert whole.parquet is not None
    rows, some = (
        whole.parquet.on_workers().dropna(subset=[target]),
        whole.take(sampled_rows(len(whole), SAMPLED_ROWS)),
    )
    some = some.take(np.flatnonzero(some.column(some.position(target)).notna()))
    X = with_known_levels(model, some.select(some.positions(header.names)), settings, [])
    n_left_out = len(whole) - len(rows[target])
    notes = [LEFT_OUT.format(n_left_out)] if n_left_out else []
    return Scored(
        Rows(rows[list(header.names)], rows[target]), Rows(X, some.column(some.position(target))), notes
    )
