"""Finished refits, kept in a folder so that a stopped run can resume."""

import io
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from varimp.errors import InputError
from varimp.work.files import read_sealed, write_sealed
from varimp.work.fingerprints import fingerprint, sources_digest

type Folder = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Cache:
    """Each entry is a few named arrays. Without a folder nothing is kept, and nothing is hashed."""

    folder: Path | None = None
    subject: str = ""
    has_key: bool = False  # whether the user answers for changes to their own code

    @classmethod
    def at(cls, folder: Folder, key: str | None = None) -> Cache:
        if folder is None:
            return cls()
        if not isinstance(folder, str | os.PathLike) or folder == "":
            raise InputError(f"cache must be the path of a folder, not {folder!r}.")
        path = Path(folder).expanduser()
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)  # Predictions say much about the data.
        except OSError as error:
            raise InputError(f"Can't use {folder} as the cache folder: {error.strerror}.") from error
        if not os.access(path, os.W_OK):
            raise InputError(f"Can't use {folder} as the cache folder: permission denied.")
        return cls(path, f"{sources_digest()} {key!r}", key is not None)

    def about(self, *parts: Any) -> Cache:
        """The entries that depend on these things too."""
        if not self.folder:
            return self
        subject, own_code = fingerprint(self.subject, *parts)
        if own_code and not self.has_key:
            logging.getLogger("varimp").warning(
                "Nothing is cached, since varimp can't tell when %s changes. Give a cache_key, such as a "
                "version number, and change it whenever that code or anything that it uses does.",
                own_code[0],
            )
            return Cache()
        return replace(self, subject=subject)

    def load(self) -> dict[Any, Any] | None:
        content = read_sealed(self.folder / f"{self.subject}.refit") if self.folder else None
        return None if content is None else dict(np.load(io.BytesIO(content), allow_pickle=False))

    def save(self, arrays: Mapping[Any, Any]) -> None:
        if self.folder:
            np.savez(content := io.BytesIO(), **arrays)
            write_sealed(self.folder / f"{self.subject}.refit", content.getvalue())
