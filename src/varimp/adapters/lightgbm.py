"""LightGBM's models and files."""

from typing import Any

from varimp.adapters.base import ModelAdapter


class LightGBMAdapter(ModelAdapter):
    pass


def open_file(content: bytes, document: Any = None) -> ModelAdapter:
    raise NotImplementedError
