"""Trace the columns that come out of transformers back to those that went in."""

import copy
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from varimp.adapters import adapter_for
from varimp.data.features import Features
from varimp.models.narrowing import selected_positions

_MARK = re.compile("\ue000([0-9]+)\ue001")  # private-use characters, which no name or level holds


@dataclass(frozen=True)
class Origin:
    """A column's name, and the positions of the inputs that it depends on."""

    name: Hashable
    inputs: frozenset[int]
    certain: bool = True  # False if only a name suggests so


def trace(steps: Sequence[Any], names: Sequence[Hashable], final: Any, n_outputs: int) -> list[Origin]:
    """The origin of each column that the `final` model gets."""
    columns = [Origin(name, frozenset([position])) for position, name in enumerate(names)]
    return _chain(steps, columns, final, n_outputs)


def owners(origins: Sequence[Origin], names: Sequence[Hashable]) -> Features:
    """Each input's outputs, then each output that mixes inputs. An input that is only mixed is left out."""
    owned: Features = {name: [] for name in names}
    mixed: Features = {}
    for position, origin in enumerate(origins):
        if len(origin.inputs) == 1:
            owned[names[min(origin.inputs)]].append(position)
        else:
            taken = origin.name in owned or origin.name in mixed
            mixed[f"{origin.name} (output {position})" if taken else origin.name] = [position]
    blended = {names[source] for origin in origins if len(origin.inputs) > 1 for source in origin.inputs}
    return {name: outputs for name, outputs in owned.items() if outputs or name not in blended} | mixed


def _chain(steps: Sequence[Any], columns: list[Origin], reader: Any, n_outputs: int | None) -> list[Origin]:
    """`reader` is the estimator after the last step. It may know what the step itself doesn't say."""
    steps = [step for step in steps if hasattr(step, "transform")]
    for step, following in zip(steps, [*steps[1:], reader], strict=False):
        is_last = following is reader
        columns = _through(
            step, columns, following, n_outputs if is_last else getattr(following, "n_features_in_", None)
        )
    return columns


def _through(step: Any, columns: list[Origin], reader: Any, n_outputs: int | None) -> list[Origin]:
    everything = frozenset[int]().union(*(column.inputs for column in columns))
    if isinstance(step, Pipeline):
        outputs = _chain([part for _, part in step.steps], columns, reader, n_outputs)
    elif isinstance(step, ColumnTransformer):
        outputs = _through_column_transformer(step, columns)
    elif isinstance(step, FeatureUnion):
        parts = [(name, part) for name, part in step.transformer_list if part != "drop"]
        outputs = [
            out for name, part in parts for out in _prefixed(step, name, _chain([part], columns, None, None))
        ]
    elif isinstance(step, FunctionTransformer) and (step.func is None or isinstance(step.func, np.ufunc)):
        outputs = columns
    else:
        outputs = _by_name(_marked_names(step, len(columns), reader), step, columns, everything)
    if n_outputs is None or len(outputs) == n_outputs:
        return outputs
    return [Origin(f"{type(step).__name__.lower()}{position}", everything) for position in range(n_outputs)]


def _through_column_transformer(step: Any, columns: list[Origin]) -> list[Origin]:
    outputs = []
    for name, part, wanted in step.transformers_:
        width = step.output_indices_[name].stop - step.output_indices_[name].start
        if width:
            chosen = selected_positions(wanted, getattr(step, "feature_names_in_", None), len(columns))
            inputs = [columns[position] for position in chosen]
            outputs += _prefixed(step, name, _chain([part], inputs, None, width))
    return outputs


def _prefixed(step: Any, name: str, outputs: list[Origin]) -> list[Origin]:
    return (
        [replace(out, name=f"{name}__{out.name}") for out in outputs]
        if step.verbose_feature_names_out
        else outputs
    )


def _marked_names(step: Any, n_inputs: int, reader: Any) -> Sequence[Any]:
    """Ask a transformer to name its outputs, with each input's name replaced by a mark of its position.

    Unlike a prefix, a mark can't be mistaken for part of another name or of a level.
    """
    nameless = copy.copy(step)
    vars(nameless).pop("feature_names_in_", None)
    try:
        return list(
            nameless.get_feature_names_out([f"\ue000{position}\ue001" for position in range(n_inputs)])
        )
    except AttributeError, TypeError, ValueError:
        return list(getattr(reader, "feature_names_in_", ()))


def _by_name(
    names: Sequence[Any], step: Any, columns: list[Origin], everything: frozenset[int]
) -> list[Origin]:
    """Outputs with marks come from those inputs. One that keeps an input's name is that input."""
    unchanged = {str(column.name): column for column in columns}
    unchanged |= dict(zip(getattr(step, "feature_names_in_", ()), columns, strict=False))
    trusted = len(columns) == 1 or adapter_for(step).keeps_columns_apart
    outputs = []
    for name in map(str, names):
        sources = [columns[int(position)] for position in _MARK.findall(name)]
        plain = _MARK.sub(lambda mark: str(columns[int(mark[1])].name), name)
        if sources:
            inputs = frozenset[int]().union(*(one.inputs for one in sources))
            certain = trusted and all(one.certain for one in sources)
        else:
            inputs = unchanged[name].inputs if name in unchanged else everything
            certain = len(columns) == 1 and columns[0].certain
        outputs.append(Origin(plain, inputs, certain))
    return outputs
