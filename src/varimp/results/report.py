"""An analysis in words and tables: one screen for a terminal, and a whole report to send."""

import math
from collections.abc import Sequence

from varimp.data.tasks.survival import Survival
from varimp.results.findings import SHARE, Findings
from varimp.views.document import (
    Bar,
    Block,
    Code,
    Column,
    Grid,
    Heading,
    Paragraph,
    counted,
    figure,
    figures,
    first_few,
    percents,
    rest_note,
)

MOST_COLUMNS, MOST_FAMILIES, MOST_REPLACEABLE = 20, 6, 3  # on one screen
NEGLIGIBLE = 0.01  # of the signal
RISK = Survival().description
MEANINGS = {
    "replaceable": "others stand in for it, but they can't all go",
    "needed": "a refit without it is worse",
    "harmful": "a refit without it is better",
    "used": "it carries signal or the model relies on it, but a refit may not miss it",
    "no evidence": "these rows can't show that it matters, given how many columns were tested",
}


def screen(analysis: Findings) -> list[Block]:
    aside = [f"{one.name} ({one.reason})" for one in analysis.columns if one.verdict == "set aside"]
    blocks: list[Block] = [_title(analysis), *map(Paragraph, [*analysis.notes, *_quality(analysis)])]
    blocks += _ranking(analysis, MOST_COLUMNS)
    if aside:
        blocks.append(Paragraph(f"Set aside: {first_few(aside)}."))
    blocks += _families(analysis, MOST_FAMILIES)
    blocks += analysis.ranking.segment_blocks(False, _signal(analysis))
    if stand_ins := _stand_ins(analysis):
        blocks.append(Paragraph(f"Replaceable: {first_few(stand_ins, MOST_REPLACEABLE)}."))
    return [*blocks, *analysis.comparison.summary_blocks()]


def report(analysis: Findings) -> list[Block]:
    columns = analysis.columns
    read = [
        Column("column", [str(one.name) for one in columns]),
        Column("read as", [one.read_as for one in columns]),
        Column("distinct", [f"{one.n_distinct:,}" for one in columns], numeric=True),
        Column("missing", [f"{one.n_missing:,}" for one in columns], numeric=True),
        Column(
            "note", [("set aside: " if one.verdict == "set aside" else "") + one.reason for one in columns]
        ),
    ]
    return [
        _title(analysis),
        *map(Paragraph, [*analysis.notes, *_answer(analysis)]),
        Heading("How far to trust it"),
        *map(Paragraph, _trust(analysis)),
        *_ranking(analysis, None),
        *_families(analysis, None),
        *analysis.ranking.segment_blocks(True, _signal(analysis)),
        Heading(f"What a refit loses without each column ({analysis.metric})"),
        *analysis.reference.ranking(full=True),
        *analysis.comparison.summary_blocks(),
        Paragraph("1 is full agreement with the refits, and the ceiling is the most to expect."),
        Heading("How the data was read"),
        Grid(read),
        Heading("How to repeat this"),
        Code(analysis.command),
    ]


def _title(analysis: Findings) -> Heading:
    task = counted(len(analysis.classes), "class") if analysis.classes else analysis.task or "a number"
    size = f"{counted(len(analysis.reference), 'column')}, {analysis.n_rows:,} rows"
    return Heading(f"{analysis.target} ({task}) from {size}")


def _signal(analysis: Findings) -> float:
    return analysis.ranking.signal if SHARE in analysis.importances else math.nan


def _ranked(analysis: Findings, *verdicts: str) -> list[int]:
    """The places of the columns with these verdicts, the most important first."""
    ranking, given = analysis.ranking, analysis.verdicts
    return [place for place in ranking.order.tolist() if given[ranking.features[place]] in verdicts]


def _stand_ins(analysis: Findings) -> list[str]:
    names, stand_ins = analysis.ranking.features, analysis.stand_ins
    return [
        f"{names[place]} (by {first_few(list(map(str, stand_ins[names[place]])), 3)})"
        for place in _ranked(analysis, "replaceable")
    ]


def _answer(analysis: Findings) -> list[str]:
    ranking, signal = analysis.ranking, _signal(analysis)
    carrying = _ranked(analysis, "needed", "replaceable", "used") if signal > 0 else []
    needed, unproven = _ranked(analysis, "needed"), _ranked(analysis, "no evidence")
    negligible = [place for place in unproven if ranking.high[place] < NEGLIGIBLE * signal]
    lists = {
        f"What carries the signal for {analysis.target}": [
            f"{ranking.label(place)} ({ranking.values[place] / signal:z.0%})" for place in carrying
        ],
        "Predictions get worse without these, whatever else is kept": list(map(ranking.label, needed)),
        "Others can stand in for these, so each can go only if its stand-ins stay": _stand_ins(analysis),
        "A refit is better without these": list(map(ranking.label, _ranked(analysis, "harmful"))),
        f"Each of these carries under {NEGLIGIBLE:.0%} of the signal": list(map(ranking.label, negligible)),
        "These rows are too few to tell for": [
            ranking.label(one) for one in unproven if one not in negligible
        ],
    }
    lines = [f"{lead}: {first_few(names)}." for lead, names in lists.items() if names]
    if not needed:
        lines.append("No single column can be shown to be needed on these rows.")
    return [*lines, "Before you drop any columns, check them together with varimp select."]


def _trust(analysis: Findings) -> list[str]:
    return [
        *_quality(analysis),
        "Intervals show how much a value could differ on other rows from the same source. "
        "Where two overlap, their order is open.",
        "This is about prediction. It doesn't show that changing a column would change the outcome.",
    ]


def _quality(analysis: Findings) -> list[str]:
    plain = []
    if analysis.explained is not None:
        plain.append(f"It explains {max(analysis.explained, 0):.0%} of the variance")
    if analysis.auc is not None and analysis.metric != "roc_auc":
        plain.append(f"AUC {analysis.auc:.2f}")
    guessed = figure(analysis.no_information_score)
    plain.append(f"{analysis.metric} {figure(analysis.score)}, against {guessed} for guessing")
    lines = [f"Model: {analysis.model}.", "; ".join(plain) + "."]
    if analysis.accuracy is not None:
        by_class = [
            f"{one.label}: {one.accuracy:.1%}" for one in analysis.classes if one.accuracy is not None
        ]
        guessing = analysis.no_information_accuracy or 0
        lines.append(
            f"Accuracy {analysis.accuracy:.1%}, against {guessing:.1%}. By class: {first_few(by_class)}."
        )
    if analysis.repeatability is not None:
        agreement = f"{analysis.repeatability:.2f} out of 1 (Spearman)"
        lines.append(f"On other rows, this ranking would agree at about {agreement}.")
    return lines


def _share_columns(
    analysis: Findings, shares: Sequence[float], low: Sequence[float], high: Sequence[float]
) -> list[Column]:
    """As percents of the signal, if there is any."""
    signal = _signal(analysis)
    values, starts, ends = (
        percents(one, signal) if signal > 0 else figures(one, shares) for one in (shares, low, high)
    )
    intervals = [f"{start} to {end:>{max(map(len, ends))}}" for start, end in zip(starts, ends, strict=True)]
    title = "share" if signal > 0 else f"share ({analysis.ranking.metric})"
    return [Column(title, values, numeric=True), Column("95% interval", intervals, numeric=True)]


def _lost(analysis: Findings, drops: Sequence[float]) -> Column:
    """As percents of the model's own gain over guessing, where that is of the signal's size."""
    gain, signal = abs(analysis.no_information_score - analysis.score), _signal(analysis)
    found = signal / (signal + (analysis.ranking.baseline or 0))
    is_percent = signal > 0 and gain > 0 and (analysis.explained is None or analysis.explained > found / 2)
    if is_percent:
        return Column("refit loses", percents(drops, gain), numeric=True)
    return Column(f"refit loses ({analysis.metric})", figures(drops), numeric=True)


def _ranking(analysis: Findings, most: int | None) -> list[Block]:
    ranking, given = analysis.ranking, analysis.verdicts
    shown = ranking.order[:most]
    verdicts = [given[ranking.features[place]] for place in shown]
    columns = [Column("column", [ranking.label(place) for place in shown.tolist()])]
    legend = []
    if SHARE in analysis.importances:
        columns += _share_columns(
            analysis, *(one[shown].tolist() for one in (ranking.values, ranking.low, ranking.high))
        )
        columns.append(
            Column("", [Bar(value / max(ranking.values.max(), 1e-300)) for value in ranking.values[shown]])
        )
        legend.append(
            "share: its part of the gain over guessing. refit loses: the model's gain lost without it"
        )
    is_ranked = ranking.has_ranks and len(ranking) > 1
    if is_ranked:
        columns.append(Column("rank", list(map(ranking.rank_text, shown.tolist())), numeric=True))
        legend.append(f"rank: ranges that all hold together at 95%. {ranking.settled()}")
    columns.append(_lost(analysis, analysis.reference.values[shown].tolist()))
    reliance = analysis.importances.get("permutation", ranking)
    directions = [
        reliance.directions[place] if given[ranking.features[place]] != "no evidence" else None
        for place in shown
    ]
    if any(directions):
        columns.append(Column("direction", [one or "" for one in directions]))
        outcome = (
            f"the chance of {analysis.classes[1].label}"
            if len(analysis.classes) == 2
            else "the predicted risk"
            if analysis.task == RISK
            else "the prediction"
        )
        legend.append(f"direction: what a higher value, or the later of two labels, does to {outcome}")
    legend += [f"{verdict}: {meaning}" for verdict, meaning in MEANINGS.items() if verdict in verdicts]
    return [
        Heading("Which columns matter"),
        Grid([*columns, Column("verdict", verdicts)]),
        *rest_note(len(ranking) - len(shown)),
        *(Paragraph(f"  {line}") for line in legend),
    ]


def _families(analysis: Findings, most: int | None) -> list[Block]:
    shown = analysis.groups[:most]
    if not shown:
        return []
    columns = [Column("family", ["· " * group.depth + group.name for group in shown])]
    if SHARE in analysis.importances:
        figures_of = [(group.share or 0, group.share_low or 0, group.share_high or 0) for group in shown]
        columns += _share_columns(analysis, *zip(*figures_of, strict=True))
    columns += [
        _lost(analysis, [group.value for group in shown]),
        Column("verdict", [group.verdict for group in shown]),
    ]
    if most is None:
        columns.append(Column("columns", [", ".join(map(str, group.members)) for group in shown]))
    blocks: list[Block] = [Heading("Related columns, together"), Grid(columns)]
    if n_hidden := len(analysis.groups) - len(shown):
        blocks.append(Paragraph(f"... and {n_hidden:,} more. A saved file has them all."))
    return blocks
