"""A text file, an archive or a workbook's sheet as UTF-8 bytes, within limits on their unpacked size."""

import json
import mmap
import re
import zipfile
from collections.abc import Callable, Iterator
from compression import bz2, gzip, lzma, zlib, zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from varimp.errors import InputError, failing, listing, option, unknown
from varimp.work.memory import require_memory

MAX_TEXT_BYTES = 2**32
MAX_SHEET_CELLS = 100_000_000
MEMORY_PER_BYTE, MEMORY_PER_CELL = 3, 100
CHUNK_BYTES, PROBED_BYTES = 2**20, 2**16
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_USE_PARQUET = "Save it as Parquet, from which only the sampled rows are read."
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d+)"[^>/]*>')

type Text = bytes | mmap.mmap


def _only_member(path: Path, mode: str) -> Any:
    archive = zipfile.ZipFile(path)
    members = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    if len(members) != 1:
        raise InputError(f"{path} must hold one table, but it holds {listing(members) or 'nothing'}.")
    _check_size(path, archive.getinfo(members[0]).file_size)
    with failing(f"Can't unpack {path}"):
        return archive.open(members[0])


_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zip": _only_member,
}


def _check_size(path: Path, n_bytes: int, n_read: int = 0) -> None:
    if n_bytes > MAX_TEXT_BYTES:
        raise InputError(f"{path} holds over {MAX_TEXT_BYTES // 2**30} GB of text. {_USE_PARQUET}")
    require_memory(MEMORY_PER_BYTE * n_bytes - n_read, f"Reading {path}", _USE_PARQUET)


def format_ending(path: Path) -> str:
    """The ending that names the format, under any that names a compression."""
    return (Path(path.stem) if path.suffix.lower() in _OPENERS else path).suffix.lower()


def require_unpacked(path: Path) -> None:
    """For the formats whose libraries open the file themselves."""
    if path.suffix.lower() in _OPENERS:
        raise InputError(f"{path} is compressed, and only text is read that way. Unpack it first.")
    require_memory(MEMORY_PER_BYTE * path.stat().st_size, f"Reading {path}", _USE_PARQUET)


def _unpacked(path: Path) -> Text:
    _check_size(path, size := path.stat().st_size)
    if size and path.is_file() and path.suffix.lower() not in _OPENERS:
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    pieces, n_read = list[bytes](), 0
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while piece := file.read(CHUNK_BYTES):
                pieces.append(piece)
                n_read += len(piece)
                _check_size(path, n_read, n_read)
    except (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, zstd.ZstdError) as error:
        raise InputError(f"{path} is damaged or cut off: {error}.") from error
    return b"".join(pieces)


@contextmanager
def text_of(path: Path, encoding: str | None) -> Iterator[Text]:
    content = _unpacked(path)
    # Python's own test for a byte order mark happens to live in the json module.
    if (marked := json.detect_encoding(content[:4])) in ("utf-8-sig", "utf-16", "utf-32"):
        encoding = marked
    text = _decoded(path, content, encoding) if encoding else content
    _refuse_binary(path, text)
    try:
        yield text
    except InputError, ValueError:
        _decoded(path, text, None)  # The parsers decode UTF-8 themselves, but don't say where it fails.
        raise


def _decoded(path: Path, content: Text, encoding: str | None) -> bytes:
    try:
        return str(content, encoding or "utf-8").encode()
    except LookupError as error:
        raise InputError(
            f"There is no encoding {encoding!r}. Common ones are windows-1252 and shift_jis."
        ) from error
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding or "utf-8", "replace")
        example = "windows-1252" if error.encoding == "utf-8" else "utf-8"
        raise InputError(
            f"{path} isn't {encoding or 'UTF-8'} text: line {len(f'{before}.'.splitlines()):,} has the byte "
            f"0x{error.object[error.start]:02X}. Name its encoding, as in {option('encoding', example)}."
        ) from error
    except UnicodeError as error:
        raise InputError(f"{path} isn't {encoding} text: {error}.") from error


def _refuse_binary(path: Path, content: Text) -> None:
    if b"\0" in content[:PROBED_BYTES]:
        raise InputError(
            f"{path} holds NUL bytes, so it isn't text, and its ending names no other format that varimp "
            f"reads. Save it as CSV or Parquet. If it is UTF-16, say {option('encoding', 'utf-16')}."
        )


def sheet_as_text(path: Path, sheet: str | None, notes: list[str]) -> bytes:
    with failing(f"Can't read {path} as a workbook"):
        _check_workbook(path)
        with pd.ExcelFile(path, engine="calamine") as book:
            names = list(map(str, book.sheet_names))
            if sheet is not None and sheet not in names:
                raise unknown("sheet", sheet, names)
            sheets = (
                (name, pd.read_excel(book, name, header=None, dtype=object, keep_default_na=False))
                for name in ([sheet] if sheet else names)
            )
            name, cells = next(
                ((name, cells) for name, cells in sheets if len(cells)), (None, pd.DataFrame())
            )
    if sheet is None and len(names) > 1:
        other = next(one for one in names if one != name)
        notes.append(
            f"Read the sheet {name!r} of {listing(names)}. For another, say {option('sheet', other)}."
        )
    return cells.to_csv(header=False, index=False).encode()


def _check_workbook(path: Path) -> None:
    """The reader makes room for every cell up to the last filled one, and aborts if it can't."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        for member in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(member) as sheet:
                n_rows, n_columns = _filled_extent(sheet)
            job = f"A sheet of {path}, with cells up to row {n_rows:,} and column {n_columns:,},"
            remedy = "Clear any stray cells, or save it as CSV."
            if n_rows * n_columns > MAX_SHEET_CELLS:
                raise InputError(f"{job} spans more than {MAX_SHEET_CELLS:,} cells. {remedy}")
            require_memory(MEMORY_PER_CELL * n_rows * n_columns, job, remedy)


def _filled_extent(sheet: Any) -> tuple[int, int]:
    """Formatting alone can stretch a sheet's stated size, so count up to the last cells with content."""
    n_columns, n_rows = 0, 0
    for chunk in iter(lambda: sheet.read(CHUNK_BYTES), b""):
        cells = _FILLED_CELL.findall(chunk)
        n_columns = max([n_columns, *map(_column_number, {letters for letters, _ in cells})])
        n_rows = int(cells[-1][1]) if cells else n_rows
    return n_rows, n_columns


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))
