"""Call on the boosting libraries, which are optional and trust their files."""

import hashlib
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from varimp.errors import InputError

TRIAL_SECONDS = 30

# The libraries would import scikit-learn if they could, which takes most of a trial's time.
_TRIAL = """
import sys
sys.modules["sklearn"] = None
import {name}
given, refusal = sys.argv[1:]
try:
    exec({script!r})
except Exception as error:
    open(refusal, "w", encoding="utf-8").write(str(error))
    sys.exit(1)
"""
_survived: set[bytes] = set()


def is_installed(name: str) -> bool:
    return sys.modules[name] is not None if name in sys.modules else find_spec(name) is not None


def install_advice(name: str) -> str:
    return f"{name}. Install it with: pip install {name}"


def library(name: str, purpose: str) -> Any:
    """Import an optional library, or say how to get it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"{purpose} needs {install_advice(name)}") from error


def try_apart(name: str, script: str, content: bytes) -> None:
    """Let a library open a model in a process of its own, since a damaged one can crash it.

    The script finds the model in the file `given`.
    """
    digest = hashlib.sha256(content).digest()
    if digest in _survived:
        return
    with TemporaryDirectory() as folder:
        given, refusal = Path(folder, "given"), Path(folder, "refusal")
        given.write_bytes(content)
        trial = _TRIAL.format(name=name, script=script)
        command = [sys.executable, "-P", "-c", trial, str(given), str(refusal)]
        try:
            subprocess.run(
                command, capture_output=True, check=True, timeout=TRIAL_SECONDS + len(content) / 1e6
            )
        except subprocess.SubprocessError as error:
            said = refusal.read_text(encoding="utf-8").partition("\n")[0][:200] if refusal.exists() else ""
            raise InputError(
                f"The installed {name} can't open this model{f' ({said})' if said else ''}. It is cut off or "
                f"damaged, or it needs a newer release: pip install --upgrade {name}"
            ) from error
    _survived.add(digest)
