"""Open a saved model with its library's adapter."""

import json
from os import PathLike
from pathlib import Path

from varimp.adapters import catboost, lightgbm, xgboost
from varimp.adapters.base import ModelAdapter
from varimp.errors import InputError, reading
from varimp.trees.importers.base import parsing
from varimp.work.memory import require_memory

MAX_FILE_BYTES = 2**31


def open_file(path: str | PathLike[str]) -> ModelAdapter:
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
        return catboost.open_file(content)
    if content.startswith(b"{L"):
        return xgboost.open_file(content)
    text = content.decode("utf-8-sig", errors="replace").lstrip()
    if text.startswith(("tree\n", "tree\r\n")):
        return lightgbm.open_file(text.replace("\r\n", "\n").encode())
    if text.startswith("{"):
        with parsing("saved"):
            document = json.loads(text)
        if "learner" in document:
            return xgboost.open_file(text.encode(), document)
        if "features_info" in document:
            return catboost.open_file(text.encode(), document)
    if content.startswith(b"\x80") or file.suffix.lower() in (".pkl", ".pickle", ".joblib"):
        raise InputError(
            f"{path} is a pickle. Opening one can run any code, so varimp never does. Save the model with "
            "its library's save_model, or load it yourself and pass the object."
        )
    raise InputError(
        f"{path} isn't a model that varimp reads. Use the file that save_model writes: text for LightGBM, "
        ".json or .ubj for XGBoost, .cbm or .json for CatBoost."
    )
