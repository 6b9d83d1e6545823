"""The one error that varimp raises for bad input, and the words for its messages."""

import difflib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from os import PathLike
from pathlib import Path


class InputError(ValueError):
    """The input was refused. The message names the cause and, where there is one, the remedy."""


def _as_keyword(name: str, value: object) -> str:
    return name if value is ... else f"{name}={value!r}"


_spelling: Callable[[str, object], str] = _as_keyword


def option(name: str, value: object = ...) -> str:
    """An option as the caller would type it: a keyword in Python, a flag in the command.

    >>> option("dates", "dmy")
    "dates='dmy'"
    """
    return _spelling(name, value)


@contextmanager
def spelling_options(spelling: Callable[[str, object], str]) -> Iterator[None]:
    """For the command. It holds for the whole process, since messages are also worded on threads."""
    global _spelling
    before, _spelling = _spelling, spelling
    try:
        yield
    finally:
        _spelling = before


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def nearest(wanted: object, names: Iterable[object]) -> list[object]:
    """The name most like `wanted`, or nothing if none is close."""
    by_text = {str(name).casefold(): name for name in names}
    return [by_text[text] for text in difflib.get_close_matches(str(wanted).casefold(), by_text, n=1)]


def unknown(what: str, wanted: object, choices: Iterable[object]) -> InputError:
    """The error for a name that isn't among the choices."""
    choices = list(choices)
    hint = "".join(f" Did you mean {name!r}?" for name in nearest(wanted, choices))
    return InputError(f"There is no {what} {wanted!r}.{hint} The choices are {listing(choices)}.")


def needs_package(path: PathLike[str], package: str) -> InputError:
    return InputError(f"Reading {path} needs another package: pip install {package}")


def whole_number(name: str, value: object, least: int) -> int:
    """Check an option that counts something."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option(name)} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


@contextmanager
def refusing(context: str = "") -> Iterator[None]:
    """Pass on another library's refusal of the input as our own."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{context}{error}") from error


@contextmanager
def within(context: str) -> Iterator[None]:
    """Say which input a refusal is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{context}{error}") from error


@contextmanager
def failing(what: str) -> Iterator[None]:
    """Report whatever a user's model raises, saying what it was doing."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{what}: {error}") from error


@contextmanager
def reading(path: str | PathLike[str]) -> Iterator[None]:
    """Explain why a file can't be opened."""
    try:
        yield
    except FileNotFoundError as error:
        wanted = Path(path)
        siblings = [entry.name for entry in wanted.parent.glob("*")]
        hint = "".join(
            f" Did you mean {wanted.parent / str(name)}?" for name in nearest(wanted.name, siblings)
        )
        raise InputError(f"There is no file {path}.{hint}") from error
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror or error}.") from error
