"""What every importer returns, and the steps that they share."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.table import Table
from varimp.errors import InputError
from varimp.trees.ensemble import LEAF, Ensemble

MAX_FEATURES = 10_000_000
MAX_OUTPUTS = 10_000
MAX_SET_BYTES = 2**30

# The levels that a model knows for each category column, by its position. None if it keeps only hashes.
type Categories = Mapping[int, tuple[Hashable, ...] | None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Imported:
    """A tree model as varimp sees it."""

    n_features: int
    names: tuple[Hashable, ...] | None  # None if it was fitted without any
    ensemble: Ensemble | None  # None if even its splits don't fit an Ensemble
    obstacle: str = ""  # why the ensemble can't give the model's predictions
    constant_leaves: bool = True
    n_classes: int = 0
    classes: tuple[Hashable, ...] | None = None
    default_kind: str = "total_gain"
    impurity: Literal["per_tree", "pooled"] | None = None  # how gains become MDI, if they are impurities
    own_figures: Mapping[str, Callable[[], Floats]] = field(default_factory=dict)  # from the library
    own_link: str | None = None  # from its raw score to its predictions, where there is no ensemble to say
    own_shap: Callable[[Any], Floats] | None = None  # (rows, [outputs,] features and then the base)
    own_loss_change: Callable[[Any, Any, Any], Floats] | None = None  # where its loss isn't one of ours
    spell: Callable[[Hashable], Hashable] = str  # how the library rewrites a column's name
    bind: Callable[[Ensemble, Table], Ensemble] | None = None  # settles what depends on the table
    categories: Categories = field(default_factory=dict)
    unknown: str = ""  # a version, field or objective that the importer has never met, as a noun phrase
    own_labels: bool = False  # whether it picks labels by another rule than the highest probability

    def __post_init__(self) -> None:
        if self.names is not None and len(set(self.names)) != self.n_features:
            raise InputError("The model is damaged: its columns don't each have a name of their own.")

    def ensemble_for(self, table: Table) -> Ensemble:
        assert self.ensemble is not None
        return self.bind(self.ensemble, table) if self.bind else self.ensemble


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Turn any stumble over a malformed model into a refusal."""
    try:
        with np.errstate(all="ignore"):  # What isn't finite is refused when the Ensemble is built.
            yield
    except InputError:
        raise
    except RecursionError as error:
        raise InputError(f"The {what} model is damaged: it is nested too deeply.") from error
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise InputError(
            f"The {what} model is damaged or cut off ({type(error).__name__}: {error})."
        ) from error


def bounded(what: str, count: Any, limit: int) -> int:
    """A count from a model file, checked before anything that large is allocated."""
    if not 0 <= int(count) <= limit:
        raise InputError(f"The model has {int(count):,} {what}, and varimp reads up to {limit:,}.")
    return int(count)


def starts_of(sizes: Any) -> Ints:
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def joined(sizes: Ints, feature: Ints, left: Ints, right: Ints) -> dict[str, Any]:
    """An Ensemble's structure, from trees end to end whose children count from their own roots."""
    starts = starts_of(sizes)
    if starts[-1] != len(feature):
        raise ValueError("the trees' sizes don't match their nodes")
    offsets, is_leaf = np.repeat(starts[:-1], sizes), left < 0
    return {
        "starts": starts,
        "feature": np.where(is_leaf, LEAF, feature),
        "left": np.where(is_leaf, LEAF, left + offsets),
        "right": np.where(is_leaf, LEAF, right + offsets),
    }


def level_sets(owner: Ints, codes: Ints, n_sets: int) -> dict[str, Any]:
    """An Ensemble's level sets, from pairs of a set's number and one of its codes."""
    if codes.min(initial=0) < 0:
        raise ValueError("a category has a negative code")
    sizes = np.zeros(n_sets, np.int64)
    np.maximum.at(sizes, owner, codes // 8 + 1)
    starts = starts_of(sizes)
    packed = np.zeros(bounded("bytes of category sets", starts[-1], MAX_SET_BYTES), np.uint8)
    np.bitwise_or.at(packed, starts[owner] + codes // 8, (1 << (codes % 8)).astype(np.uint8))
    return {"set_starts": starts, "set_bytes": packed}


def labels_of(model: Any) -> tuple[Hashable, ...] | None:
    """A classifier's labels. None for a regressor, and for a classifier with several outputs."""
    classes = getattr(model, "classes_", None)
    if classes is None or not len(classes) or np.ndim(classes[0]):
        return None
    return tuple(np.asarray(classes).tolist())
