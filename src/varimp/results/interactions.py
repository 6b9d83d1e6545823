"""An importance whose features are pairs of columns."""

from collections.abc import Hashable
from dataclasses import dataclass

from varimp.results.importance import Importance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Interactions(Importance):
    """`result["a", "b"]` gives a pair's value, in either order."""

    def __getitem__(self, name: Hashable) -> float:
        is_reversed = isinstance(name, tuple) and name not in self.features
        return super().__getitem__(name[::-1] if isinstance(name, tuple) and is_reversed else name)

    def label(self, position: int) -> str:
        return " x ".join(map(str, self.features[position]))
