"""`ModelAdapter`: all that varimp needs to know about one library's models."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

from varimp.errors import InputError
from varimp.stats.metrics import Response
from varimp.tables.presenting import Form, as_array, as_frame, as_given
from varimp.tables.table import Table
from varimp.trees.importers.base import Categories, Imported, labels_of

METHODS: Mapping[Response, tuple[str, ...]] = {
    "number": ("predict",),
    "label": ("predict",),
    "probability": ("predict_proba",),
    "score": ("predict_proba", "decision_function"),
    "margin": ("decision_function",),
}


class ModelAdapter:
    """A model that follows scikit-learn's conventions. A subclass overrides what its library does otherwise.

    Only `read_trees` may look into a model's insides. The rest comes from the library's public interface, so
    a model whose trees can't be read can still predict.
    """

    can_predict = True

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        """The columns that it was fitted on, as it stores them. None if they had no names."""
        names = getattr(self.model, "feature_names_in_", None)
        return None if names is None else tuple(names)

    @property
    def n_features(self) -> int:
        """0 if it doesn't say."""
        return int(getattr(self.model, "n_features_in_", 0))

    def spell(self, name: Hashable) -> Hashable:
        """A column's name as the library would store it."""
        return str(name)

    @property
    def categories(self) -> Categories:
        return {}

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        """None for numbers, for several outputs, and if it stores no labels."""
        return labels_of(self.model)

    @property
    def n_classes(self) -> int:
        return len(self.classes or ())

    def prepare(self, table: Table) -> Table:
        """Its columns, in any dtypes that make many predictions quicker. Their values stay the same."""
        return table

    def forms(self, table: Table) -> list[Form]:
        """The ways in which it may want rows of this table. They are tried in turn."""
        if self.names is not None:
            return [as_frame(self.names, {}), as_given]
        if self.n_features and table.kind != "sparse":
            return [as_array, as_given]
        return [as_given, as_array, as_frame(None, {})]

    @property
    def is_bare(self) -> bool:
        """Whether `predict` gives its numbers or class probabilities, whichever response is asked for."""
        return False

    def offers(self, response: Response) -> bool:
        if self.is_bare:
            return response != "margin"
        return any(hasattr(self.model, name) for name in METHODS[response])

    def predict(self, data: Any, response: Response, threads: int) -> Any:
        """`data` comes from one of `forms`."""
        return self._method(response)(data)

    def _method(self, response: Response) -> Any:
        return next(getattr(self.model, name) for name in METHODS[response] if hasattr(self.model, name))

    @property
    def has_trees(self) -> bool:
        """Whether it is a kind of model that `read_trees` takes. This doesn't read them."""
        return False

    def read_trees(self) -> Imported:
        raise NotImplementedError

    @cached_property
    def imported(self) -> Imported | None:
        """Its trees, read on first use. If that fails they have no ensemble, and `obstacle` says why."""
        if not self.has_trees:
            return None
        try:
            return self.read_trees()
        except MemoryError:
            raise
        except Exception as error:  # noqa: BLE001  A new release may have changed anything.
            cause = str(error).removeprefix("The model is damaged: ").rstrip(".")
            cause = cause if isinstance(error, InputError) else f"{type(error).__name__}: {cause}"
            obstacle = f"varimp can't read its trees ({cause})"
            return Imported(n_features=self.n_features, names=self.names, ensemble=None, obstacle=obstacle)
