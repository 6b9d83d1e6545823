"""Lay a document out as HTML or Markdown. Users' text is escaped in both."""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from varimp.views.document import Bar, Block, Code, Column, Grid, Heading
from varimp.views.text import bar_text, printable

_MARKDOWN = re.compile(r"([\\`*_\[\]<>|#$~&!@]|^[-+=]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\.)")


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
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{digest}'">
<link rel="icon" href="data:,">
<title>{_html(title)}</title>
<body style="margin: 0 auto; padding: 1rem; max-width: 66rem; font: 16px/1.5 system-ui, sans-serif">
{as_fragment(blocks, page=True)}
<script>{script}</script>
</html>
"""


def as_fragment(blocks: Iterable[Block], page: bool = False) -> str:
    """Every style rule is confined to this fragment, so a notebook around it keeps its own."""
    parts = []
    for position, block in enumerate(blocks):
        if isinstance(block, Grid):
            parts.append(_html_table(block))
        else:
            heading = "h4" if not page else "h2" if position else "h1"
            tag = heading if isinstance(block, Heading) else "pre" if isinstance(block, Code) else "p"
            parts.append(f"<{tag}>{_html(block.text)}</{tag}>")
    classes = "varimp tex2jax_ignore mathjax_ignore"  # A notebook would typeset text between dollar signs.
    return f'<div class="{classes}"><style>{_asset("report.css")}</style>\n' + "\n".join(parts) + "</div>"


def _html(text: str) -> str:
    return escape(printable(text))


def _html_table(grid: Grid) -> str:
    def styled(tag: str, column: Column, content: str) -> str:
        return f"<{tag}{' class=number' * column.numeric}>{content}</{tag}>"

    titles = "".join(styled("th", column, _html(column.title)) for column in grid.columns)
    cells = [
        [
            styled("td", column, _html_bar(cell) if isinstance(cell, Bar) else _html(cell))
            for cell in column.cells
        ]
        for column in grid.columns
    ]
    body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True))
    table = f"<table><thead><tr>{titles}</tr></thead><tbody>\n{body}</tbody></table>"
    return f'<div class="scroll">{table}</div>'


def _html_bar(bar: Bar) -> str:
    return f'<span class="bar"><span style="width: {min(max(bar.share, 0), 1):.1%}"></span></span>'


def as_markdown(blocks: Iterable[Block]) -> str:
    parts = []
    for position, block in enumerate(blocks):
        if isinstance(block, Grid):
            rows = [
                [_markdown(column.title) for column in block.columns],
                ["--:" if column.numeric else "---" for column in block.columns],
            ]
            cells = (
                [bar_text(cell) if isinstance(cell, Bar) else _markdown(cell) for cell in column.cells]
                for column in block.columns
            )
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in (*rows, *zip(*cells, strict=True))))
        elif isinstance(block, Code):
            parts.append("    " + printable(block.text))
        else:
            parts.append(("## " if position else "# ") * isinstance(block, Heading) + _markdown(block.text))
    return "\n\n".join(parts) + "\n"


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\1", printable(text).strip())
