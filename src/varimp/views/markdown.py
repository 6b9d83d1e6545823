"""Lay a document out as Markdown, with users' text escaped."""

import re
from collections.abc import Iterable

from varimp.views.document import Bar, Block, Code, Grid, Heading, Names, flattened
from varimp.views.text import bar_text, printable

_MARKDOWN = re.compile(r"([\\`*_\[\]<>|#$~&!@]|^[-+=]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\.)")


def as_markdown(blocks: Iterable[Block]) -> str:
    parts = []
    for position, block in enumerate(flattened(blocks)):
        if isinstance(block, Grid):
            rows = [
                [_escaped(column.title) for column in block.columns],
                ["--:" if column.numeric else "---" for column in block.columns],
            ]
            cells = (map(_cell, column.cells) for column in block.columns)
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in (*rows, *zip(*cells, strict=True))))
        elif isinstance(block, Code):
            parts.append("    " + printable(block.text))
        elif isinstance(block, Heading):
            parts.append(("## " if position else "# ") + _escaped(block.text))
        else:
            parts.append("- " * (block.style == "point") + _escaped(block.text))
    return "\n\n".join(parts) + "\n"


def _cell(cell: str | Bar | Names) -> str:
    return (
        bar_text(cell) if isinstance(cell, Bar) else _escaped(cell.text if isinstance(cell, Names) else cell)
    )


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\1", printable(text).strip())
