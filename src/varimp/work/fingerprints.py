"""A digest of data and settings that differs if anything in them does.

Objects are described as pickle would store them. A library's classes and functions are known by their name
and its version. What any other code does can't be known from outside, so it is only reported.
"""

import hashlib
import pickle
import sys
from functools import cache, partial, reduce
from pathlib import Path
from types import MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse

from varimp.errors import failing

LIBRARIES = {"sklearn", "lightgbm", "xgboost", "catboost", "numpy", "scipy", "pandas", "varimp"}
_PACKAGE = Path(__file__).parents[1]


class Fingerprint(NamedTuple):
    digest: str
    own_code: list[str]  # the names of classes, functions and files that the digest knows only by name


def fingerprint(*parts: Any) -> Fingerprint:
    digest = hashlib.sha256()
    describer = _Describer(SimpleNamespace(write=digest.update), protocol=5)
    describer.fast = True  # Otherwise equal parts count as different unless they are one object.
    describer.own_code = []
    with failing("cache can't tell this model from another"):
        describer.dump(parts)
    return Fingerprint(digest.hexdigest(), describer.own_code)


@cache
def sources_digest(folder: Path = _PACKAGE) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))).hexdigest()


class _Describer(pickle.Pickler):
    own_code: list[str]

    def persistent_id(self, part: Any) -> Any:
        """What stands for a part whose pickle would say too little, or depend on its layout in memory."""
        if isinstance(part, pd.DataFrame):
            return part.index.to_numpy(), [
                (name, part.iloc[:, place]) for place, name in enumerate(part.columns)
            ]
        if isinstance(part, pd.Series):
            levels = part.cat.categories.tolist() if part.dtype == "category" else None
            return (
                repr(part.dtype),
                levels,
                part.to_numpy() if isinstance(part.dtype, np.dtype) else part.tolist(),
            )
        if isinstance(part, sparse.spmatrix | sparse.sparray):
            rows = cast(Any, part).tocsr()
            return rows.shape, rows.indptr, rows.indices, rows.data
        if isinstance(part, np.ndarray):
            return repr(part.dtype), part.shape, part.tolist() if part.dtype.hasobject else part.tobytes()
        if isinstance(part, dict):  # Settings may name a file that the library reads.
            self.own_code += [
                one for key, one in part.items() if "filename" in str(key) and isinstance(one, str)
            ]
        if isinstance(part, ModuleType):
            self.own_code.append(part.__name__)
            return part.__name__
        is_code = (
            callable(part) and hasattr(part, "__qualname__") and not isinstance(part, MethodType | partial)
        )
        return self._named(part) if is_code else None

    def _named(self, code: Any) -> tuple[str, str, str]:
        home, name = str(getattr(code, "__module__", "")), code.__qualname__
        package = home.partition(".")[0]
        found = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(home))
        if found is not code or package not in LIBRARIES | sys.stdlib_module_names:
            self.own_code.append(name)
        return home, name, str(getattr(sys.modules.get(package), "__version__", sys.version))
