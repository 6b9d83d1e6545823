"""Lay a document out for a terminal."""

import io
import re
from collections.abc import Iterable
from html import escape

from rich.console import Console
from rich.table import Table
from rich.text import Text

from varimp.views.document import Bar, Block, Grid, Heading, Names, flattened

BAR_WIDTH = 8
PLAIN_WIDTH = 110
_EIGHTHS = " ▏▎▍▌▋▊▉"
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out control characters, so that a column's name can't steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escaped(text: str) -> str:
    """For HTML and SVG."""
    return escape(printable(text))


def show(blocks: Iterable[Block], console: Console) -> None:
    for position, block in enumerate(flattened(blocks)):
        if isinstance(block, Grid):
            console.print(_table(block, console.options.ascii_only))
        elif isinstance(block, Heading):
            console.print(Text(("\n" if position else "") + printable(block.text), style="bold"))
        else:
            console.print(Text(printable(block.text)))


def as_text(blocks: Iterable[Block]) -> str:
    """Plain text of a fixed width, for a pipe or a repr."""
    buffer = io.StringIO()
    show(blocks, Console(file=buffer, width=PLAIN_WIDTH, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def _table(grid: Grid, ascii_only: bool) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    crowded = sum(len(column.title) + 2 for column in grid.columns) > 75
    for column in grid.columns:
        is_bar = any(isinstance(cell, Bar) for cell in column.cells)
        table.add_column(
            Text(printable(column.title).replace(" ", "\n") if crowded else printable(column.title)),
            justify="right" if column.numeric else "left",
            no_wrap=column.numeric or is_bar,
            overflow="fold",
        )
    for row in zip(*(column.cells for column in grid.columns), strict=True):
        table.add_row(
            *(
                Text(bar_text(cell, ascii_only), style="cyan")
                if isinstance(cell, Bar)
                else Text(printable(cell.text if isinstance(cell, Names) else cell))
                for cell in row
            )
        )
    return table


def bar_text(bar: Bar, ascii_only: bool = False) -> str:
    whole, eighths = divmod(round(8 * BAR_WIDTH * min(bar.share, 1)) if bar.share > 0 else 0, 8)
    return "#" * whole if ascii_only else "█" * whole + _EIGHTHS[eighths].strip()
