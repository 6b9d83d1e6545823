"""Call on the boosting libraries, which are optional and trust their files."""

import subprocess
import sys
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from varimp.errors import InputError

TRIAL_SECONDS = 30


def library(name: str, purpose: str) -> Any:
    """Import an optional library, or say how to get it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"{purpose} needs {name}. Install it with: pip install {name}") from error


def try_apart(name: str, script: str, content: bytes) -> bytes:
    """Let a library open a model in a process of its own, since a damaged one can crash it.

    The script finds the model in the file `given`. Whatever it writes to the file `made` is returned.
    """
    if find_spec(name) is None:
        library(name, "Opening this model")
    with TemporaryDirectory() as folder:
        given, made = Path(folder, "given"), Path(folder, "made")
        given.write_bytes(content)
        command = [
            sys.executable,
            "-P",
            "-c",
            f"import sys, {name}; given, made = sys.argv[1:]\n{script}",
            str(given),
            str(made),
        ]
        try:
            subprocess.run(
                command, capture_output=True, check=True, timeout=TRIAL_SECONDS + len(content) / 1e6
            )
        except subprocess.SubprocessError as error:
            raise InputError(f"The model is damaged or cut off: {name} can't open it.") from error
        return made.read_bytes() if made.exists() else b""


class Once[Made]:
    """Calls a function on first use. Unlike `functools.cache`, it can be sent to another process."""

    def __init__(self, make: Callable[[], Made]) -> None:
        self._make = make

    @cached_property
    def _made(self) -> Made:
        return self._make()

    def __call__(self) -> Made:
        return self._made

    def __reduce__(self) -> tuple[Any, ...]:
        return Once, (self._make,)
