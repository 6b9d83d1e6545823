"""An analysis on one screen of a terminal."""

from varimp.results.findings import Findings
from varimp.results.report import share_figure
from varimp.results.tables import family_columns, quality, ranking_columns, signal_of, summary, with_verdict
from varimp.views.document import Block, Column, Grid, Heading, Paragraph, Terms, first_few, names, rest_note

MOST_COLUMNS, MOST_FAMILIES, MOST_REPLACEABLE, MOST_CLASSES = 20, 6, 3, 8


def screen(analysis: Findings) -> list[Block]:
    ranking, stand_ins = analysis.ranking, analysis.stand_ins
    columns, terms = ranking_columns(analysis, shown := ranking.order[:MOST_COLUMNS])
    aside = [f"{one.name} ({one.reason})" for one in analysis.columns if one.verdict == "set aside"]
    replaceable = [
        f"{name} (by {first_few(list(map(str, stand_ins[name])), 3)})"
        for name in (ranking.features[place] for place in with_verdict(analysis, "replaceable"))
    ]
    return [
        Heading(summary(analysis)),
        *map(Paragraph, [*analysis.notes, *quality(analysis, MOST_CLASSES)]),
        Heading("Which columns matter"),
        *share_figure(analysis),
        Grid(columns),
        *rest_note(len(ranking) - len(shown)),
        Terms(terms),
        *names("Set aside", aside, False),
        *_families(analysis),
        *ranking.segment_blocks(False, signal_of(analysis)),
        *names("Replaceable", replaceable, False, MOST_REPLACEABLE),
        *analysis.comparison.summary_blocks(),
    ]


def _families(analysis: Findings) -> list[Block]:
    if not (shown := analysis.groups[:MOST_FAMILIES]):
        return []
    titles = Column("family", ["· " * group.depth + group.name for group in shown])
    blocks: list[Block] = [
        Heading("Related columns, together"),
        Grid([titles, *family_columns(analysis, len(shown))]),
    ]
    if n_hidden := len(analysis.groups) - len(shown):
        blocks.append(Paragraph(f"... and {n_hidden:,} more. A saved file has them all."))
    return blocks
