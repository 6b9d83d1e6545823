"""The class that directions and effects are about."""

from collections.abc import Hashable, Sequence

import numpy as np

from varimp.arrays import Floats
from varimp.data.coding import level_text
from varimp.data.points import FEWEST_ROWS
from varimp.errors import InputError, option, unknown

LONG_LABEL = 12  # A longer one speaks for itself.
YES = {"yes", "y", "true", "1"}


def positive_place(classes: Sequence[Hashable], sizes: Floats, wanted: Hashable | None) -> int:
    """By default yes, true or 1 of two classes, and otherwise the rarest.

    `sizes` count rows, and a class needs a few to be the default. A label may be given as text.
    """
    texts = [_plain(label) for label in classes]
    if wanted is None:
        marked = [place for place, text in enumerate(texts) if text in YES and len(classes) == 2]
        present = np.where(sizes >= min(FEWEST_ROWS, sizes.max(initial=0)), sizes, np.inf)
        return marked[0] if marked else len(classes) - 1 - int(np.argmin(present[::-1]))
    if not classes:
        raise InputError(f"{option('positive')} names a class, and this target has none.")
    if wanted in classes:
        return classes.index(wanted)
    if texts.count(_plain(wanted)) == 1:
        return texts.index(_plain(wanted))
    raise unknown("class", wanted, classes)


def chance_of(label: Hashable, n_classes: int, target: Hashable | None = None) -> str:
    """For a sentence. A bare yes says nothing without the target's name."""
    text = level_text(label)
    if target is None or len(text) > LONG_LABEL:
        return f"the chance of {'class ' * (not isinstance(label, str))}{text}"
    if n_classes == 2 and _plain(label) in YES:
        return f"the chance of {target}"
    return f"the chance that {target} is {text}"


def _plain(label: Hashable) -> str:
    return level_text(label).strip().casefold()
