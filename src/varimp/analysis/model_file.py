"""Open a table with the columns and levels that a saved model knows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from varimp.analysis.targets import event_name, target_names
from varimp.data.table import Table, as_table
from varimp.errors import InputError, option
from varimp.io.settings import Reading
from varimp.io.sources import TableSource
from varimp.models.fitted import FittedModel

CHECKED_ROWS = 10_000  # of a table that isn't read whole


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
