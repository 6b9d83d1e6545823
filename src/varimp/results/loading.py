"""Read a saved result back."""

from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from varimp.errors import InputError, reading
from varimp.results.analysis import Analysis
from varimp.results.base import Result
from varimp.results.comparison import Comparison
from varimp.results.contributions import Contributions
from varimp.results.difference import Difference
from varimp.results.effects import Effects
from varimp.results.explanation import Explanation
from varimp.results.files import FORMAT_VERSION
from varimp.results.importance import Importance
from varimp.results.interactions import Interactions
from varimp.results.selection import Selection
from varimp.results.shap_values import ShapValues
from varimp.results.surrogates import Surrogates
from varimp.work.memory import require_memory

_KINDS = (
    Importance,
    Difference,
    Effects,
    Contributions,
    ShapValues,
    Surrogates,
    Interactions,
    Comparison,
    Analysis,
    Explanation,
    Selection,
)
_DAMAGE = (ValueError, TypeError, LookupError, ArithmeticError)
_TYPES: dict[str, type[Result]] = {kind.__name__: kind for kind in _KINDS}


class _Saved(msgspec.Struct):
    varimp_format: int
    type: str = ""
    result: msgspec.Raw = msgspec.Raw(b"null")


def load(path: str | PathLike[str]) -> Result:
    """Read a result that was saved as `.json`. It needs neither the model nor the data."""
    with reading(path):
        file = Path(path).expanduser()
        require_memory(4 * file.stat().st_size, f"Loading {path}", "Load it on a larger machine.")
        content = file.read_bytes()
    try:
        saved = msgspec.json.decode(content, type=_Saved)
        if saved.varimp_format > FORMAT_VERSION:
            raise InputError(f"it has format {saved.varimp_format}, which needs a newer varimp")
        if saved.type not in _TYPES:
            raise InputError(f"{saved.type!r} is not a type of result")
        result = msgspec.json.decode(saved.result, type=_TYPES[saved.type], dec_hook=_array)
        with np.errstate(all="ignore"):  # Parts that don't fit together show when they are used.
            result.document(), result.document(full=True), result.to_frame()
    except RecursionError as error:
        raise InputError(f"Can't load {path} as a varimp result: it is nested too deeply.") from error
    except _DAMAGE as error:
        raise InputError(f"Can't load {path} as a varimp result: {error}.") from error
    return result


def _array(_type: Any, numbers: Any) -> Any:
    return np.array(numbers, dtype=np.float64)
