"""Lay a document out as HTML, with users' text escaped."""

import base64
import hashlib
import math
from collections.abc import Iterable, Sequence
from importlib.resources import files

from varimp.views.document import (
    Bar,
    Block,
    Card,
    Code,
    Column,
    Figure,
    Folded,
    Grid,
    Heading,
    Names,
    Paragraph,
    Terms,
    Tiles,
)
from varimp.views.svg import as_figure
from varimp.views.text import escaped

MOST_NAMES, MOST_NARROW_COLUMNS, MOST_NARROW_LETTERS = 8, 3, 30
MOST_LABELLED_ROWS = 100  # In a longer table the page's script labels the cells, which keeps the file small.
NOTEBOOK_LEVEL = 3  # of the first heading, below the notebook's own


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def as_page(blocks: Sequence[Block]) -> str:
    """One file that needs nothing else, and may load nothing else."""
    title = next((block.text for block in blocks if isinstance(block, Heading)), "varimp")
    script = _asset("report.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{digest}'">
<link rel="icon" href="data:,">
<title>{escaped(title)}</title>
<body style="margin: 0 auto; padding: 1rem; max-width: 66rem; font: 16px/1.45 system-ui, sans-serif">
<main>{as_fragment(blocks, 1)}</main>
<script>{script}</script>
</html>
"""


def as_fragment(blocks: Sequence[Block], level: int = NOTEBOOK_LEVEL) -> str:
    """Every style rule is confined to this fragment, so a notebook around it keeps its own."""
    classes = "varimp tex2jax_ignore mathjax_ignore"  # A notebook would typeset text between dollar signs.
    body = _blocks(blocks[:1], level) + _blocks(blocks[1:], level + 1)
    return f'<div class="{classes}"><style>{_asset("report.css")}</style>\n{body}</div>'


def _blocks(blocks: Iterable[Block], level: int) -> str:
    return "".join(_block(block, level) + "\n" for block in blocks)


def _block(block: Block, level: int) -> str:
    match block:
        case Heading(text):
            return _heading(text, level)
        case Paragraph(text, style):
            return f'<p class="{style}">{escaped(text)}</p>'
        case Code(text):
            return f"<pre>{escaped(text)}</pre>"
        case Names():
            return _names(block)
        case Terms(meanings):
            pairs = (
                f"<div><dt>{escaped(term)}</dt> <dd>{escaped(text)}</dd></div>"
                for term, text in meanings.items()
            )
            return f"<dl>{''.join(pairs)}</dl>"
        case Grid():
            return _table(block)
        case Figure(chart):
            return as_figure(chart)
        case Card("", _, inner):
            return f"<div>{_blocks(inner, level)}</div>"
        case Card(title, badge, inner):
            label = f'<span class="badge">{escaped(badge)}</span>' * bool(badge)
            header = f"<header>{_heading(title, level + 1)}{label}</header>"
            return f'<section class="card">{header}{_blocks(inner, level + 2)}</section>'
        case Tiles(inner):
            return f'<div class="tiles">{_blocks(inner, level)}</div>'
        case Folded(title, inner):
            summary = f"<summary>{escaped(title)}</summary>"
            return f'<details class="folded">{summary}{_blocks(inner, level)}</details>'


def _heading(text: str, level: int) -> str:
    return f"<h{min(level, 6)}>{escaped(text)}</h{min(level, 6)}>"


def _names(names: Names) -> str:
    lead = f"<b>{escaped(names.lead)}:</b> " * bool(names.lead)
    if len(names.items) <= MOST_NAMES + 2:
        return f'<div class="names">{lead}{escaped(", ".join(names.items))}</div>'
    first, rest = (escaped(", ".join(part)) for part in (names.items[:MOST_NAMES], names.items[MOST_NAMES:]))
    more = f"<summary>and {len(names.items) - MOST_NAMES:,} more</summary>"
    return f'<div class="names">{lead}{first} <details>{more} {rest}</details></div>'


def _table(grid: Grid) -> str:
    """On a narrow screen, each row of a wide table becomes a few lines, and the cells say what they are."""
    longest = (
        max((len(cell) for cell in column.cells if isinstance(cell, str)), default=0)
        for column in grid.columns
    )
    is_wide = len(grid.columns) > MOST_NARROW_COLUMNS or sum(longest) > MOST_NARROW_LETTERS
    titles = "".join(
        f"<th{' class=number' * column.numeric}>{escaped(column.title)}</th>" if column.title else "<td></td>"
        for column in grid.columns
    )
    cells = [
        _cells(column, is_wide and place > 0 and len(column.cells) <= MOST_LABELLED_ROWS)
        for place, column in enumerate(grid.columns)
    ]
    body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True))
    table = f"<table{' class=wide' * is_wide}><thead><tr>{titles}</tr></thead><tbody>\n{body}</tbody></table>"
    return f'<div class="scroll">{table}</div>'


def _cells(column: Column, is_labelled: bool) -> list[str]:
    start = "<td" + " class=number" * column.numeric + f' data-label="{escaped(column.title)}"' * is_labelled
    numbers = [math.nan] * len(column.cells) if column.numbers is None else column.numbers
    return [
        start + ("" if math.isnan(number) else f" data-value={number:.9g}") + f">{_cell(cell)}</td>"
        for cell, number in zip(column.cells, numbers, strict=True)
    ]


def _cell(cell: str | Bar | Names) -> str:
    if isinstance(cell, Bar):
        return f'<span class="bar" style="--share: {min(max(cell.share, 0), 1):.1%}"></span>'
    return _names(cell) if isinstance(cell, Names) else escaped(cell)
