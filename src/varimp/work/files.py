"""Write files so that a reader finds either the whole of one or nothing."""

import hashlib
import secrets
from pathlib import Path

from varimp.errors import InputError

_SEAL_BYTES = 32


def write_whole(path: Path, content: bytes) -> None:
    """Write beside the file and rename, so that a failure leaves any earlier file as it was."""
    destination = path.resolve()
    partial = destination.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        try:
            with partial.open("xb") as file:
                if destination.exists():
                    partial.chmod(destination.stat().st_mode)
                file.write(content)
            partial.replace(destination)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}.") from error


def write_sealed(path: Path, content: bytes) -> None:
    write_whole(path, _seal(path, content) + content)


def read_sealed(path: Path) -> bytes | None:
    """None if the file is missing, damaged, or was written under another name."""
    try:
        sealed = path.read_bytes()
    except OSError:
        return None
    content = sealed[_SEAL_BYTES:]
    return content if sealed[:_SEAL_BYTES] == _seal(path, content) else None


def _seal(path: Path, content: bytes) -> bytes:
    digest = hashlib.sha256(path.name.encode())
    digest.update(content)
    return digest.digest()
