"""Why a saved model predicts what it does for one row of a file."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from varimp.analysis.levels import as_labels, with_known_levels
from varimp.analysis.model_file import SAMPLED_ROWS, offset_at_zero, opened_for
from varimp.analysis.targets import target_names
from varimp.errors import InputError, option, whole_number
from varimp.io.settings import Reading
from varimp.methods.shap import shap
from varimp.models.fitted import FittedModel
from varimp.results.contributions import Contributions

PER_UNIT, NO_OFFSET = "This is per unit of exposure.", "This is before the row's offset is added."


def explain_row(
    model: Any,
    source: Any,
    target: Any,
    event: Hashable | None,
    others: Sequence[Hashable],  # the exposure, offset and query
    row: int,
    positive: Hashable | None,
    settings: Reading,
) -> Contributions:
    if source is None:
        raise InputError(f"{option('row')} needs the table that has the row.")
    whole, header = opened_for(model, source, target, event, others, settings)
    if whole_number("row", row, 0) >= len(whole):
        raise InputError(f"There is no row {row:,}. They count from 0 to {len(whole) - 1:,}.")
    # Other rows show how the file spells the model's levels.
    rows = whole.take(near := np.union1d(np.arange(min(len(whole), SAMPLED_ROWS)), [row]))
    X, own = rows.select(rows.positions(header.names)), np.flatnonzero(near == row)
    known, imported = with_known_levels(model, X, settings, []), model.imported
    has_paths = not imported.obstacle or imported.own_shap
    values = shap(model, known.take(own), background=None if has_paths or len(known) == 1 else known)
    if target is not None and model.n_classes and not model.classes:
        labels = as_labels(
            whole.column(target_names(whole.header, target)[0], verbatim=True), model, settings
        )
        classes = FittedModel.of(model, header).labelled_by(labels.dropna(), False)[0].task.classes
        values = replace(values, classes=tuple(zip(classes, values.by_class.values(), strict=False)))
    values = replace(values, base_values=values.base_values + offset_at_zero(model, *others[:2]))
    found = values.with_cells(X.take(own)).row(0, positive)
    note = [PER_UNIT] * (others[0] is not None) + [NO_OFFSET] * (others[1] is not None)
    return replace(found, row=row, notes=(*found.notes, *note))
