"""Line a table's columns up with those that a model was fitted on."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from varimp.adapters.escaping import escaped, needs_escaping
from varimp.data.table import Table
from varimp.errors import InputError, listing, nearest


def match_columns(
    table: Table,
    names: Sequence[Hashable] | None,
    n_features: int | None,
    spell: Callable[[Hashable], Hashable] = str,
) -> list[int]:
    """The table's position of each of the model's columns: by name where both have names, else in order."""
    n_columns = len(table.names)
    if names is None or not table.is_frame:
        if n_features not in (None, n_columns):
            raise InputError(
                f"The model was fitted on {n_features:,} columns, but the table has {n_columns:,}."
            )
        return list(range(n_columns))
    if needs_escaping(table.names) and tuple(names) == tuple(map(escaped, table.names)):  # varimp fitted it.
        return list(range(n_columns))
    spellings = Counter(map(spell, table.names))
    if alike := [
        name
        for name in table.names
        if spellings[spell(name)] > 1 and spell(name) in names and spell is not str
    ]:
        raise InputError(
            f"The model's library spells {listing(alike)} alike, so it isn't clear which it was fitted on."
        )
    positions = {spell(name): position for position, name in enumerate(table.names)}
    # A file's header is trimmed when it is read, and the model may have seen it with its spaces.
    trimmed = {name: str(name).strip(str(spell(" "))) for name in names}
    positions = {
        name: positions[short] for name, short in trimmed.items() if short in positions and short not in names
    } | positions
    positions |= {name: position for position, name in enumerate(table.names)}
    if missing := [name for name in names if name not in positions]:
        spare = [name for name in table.names if name not in names and spell(name) not in names]
        hint = "".join(f" It has {name!r}." for name in nearest(missing[0], spare))
        raise InputError(f"The model needs {listing(missing)}, which the table lacks.{hint}")
    return [positions[name] for name in names]
