"""One importer per library. None of them imports its library before it is handed that library's model."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from varimp.errors import InputError, reading
from varimp.trees.importers import catboost, lightgbm, scikit_learn, xgboost
from varimp.trees.importers.base import Imported, parsing
from varimp.work.memory import require_memory

MAX_FILE_BYTES = 2**31
_BOOSTERS = {"lightgbm": lightgbm.read, "xgboost": xgboost.read, "catboost": catboost.read}


def import_model(model: Any) -> Imported | None:
    """The trees of a fitted model, or None if it isn't a tree model that varimp knows."""
    if isinstance(model, Imported):
        return model
    if hasattr(model, "imported"):
        return model.imported()  # type: ignore[no-any-return]
    for ancestor in type(model).__mro__:
        if read := _BOOSTERS.get(ancestor.__module__.partition(".")[0]):
            return read(model)
    return scikit_learn.read(model)


def import_file(path: str | PathLike[str]) -> Imported:
    """Read a model that LightGBM, XGBoost or CatBoost saved in its own format, told by its content."""
    file = Path(path).expanduser()
    with reading(path):
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is larger than {MAX_FILE_BYTES // 2**30} GB, the limit for a model file."
            )
        require_memory(6 * file.stat().st_size, f"Reading {path}", "Save a model with fewer trees.")
        content = file.read_bytes()
    if content.startswith(b"CBM1"):
        return catboost.read_file(content)
    if content.startswith(b"{L"):
        return xgboost.read_file(content)
    text = content.decode("utf-8-sig", errors="replace").lstrip()
    if text.startswith(("tree\n", "tree\r\n")):
        return lightgbm.read_text(text.replace("\r\n", "\n"))
    if text.startswith("{"):
        with parsing("saved"):
            document = json.loads(text)
        if "learner" in document:
            return xgboost.read_file(text.encode(), document)
        if "features_info" in document:
            return catboost.read_file(text.encode(), document)
    if content.startswith(b"\x80") or file.suffix.lower() in (".pkl", ".pickle", ".joblib"):
        raise InputError(
            f"{path} is a pickle. Opening one can run any code, so varimp never does. Save the model with "
            "its library's save_model, or load it yourself and pass the object."
        )
    raise InputError(
        f"{path} isn't a model that varimp reads. Use the file that save_model writes: text for LightGBM, "
        ".json or .ubj for XGBoost, .cbm or .json for CatBoost."
    )
