"""An analysis in words and tables: one screen for a terminal, and a whole report to send."""

from collections.abc import Sequence

from varimp.results.findings import Findings
from varimp.views.document import (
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
)

MOST_RELATED = 5
MEANINGS = {
    "replaceable": "others stand in for it, but they can't all go",
    "needed": "a refit without it is worse",
    "harmful": "a refit without it is better",
    "used": "the model relies on it, but a refit may not miss it",
    "no evidence": "these rows can't show that it matters, given how many columns were tested",
}


def screen(analysis: Findings) -> list[Block]:
    aside = [
        f"{column.name} ({column.reason})" for column in analysis.columns if column.verdict == "set aside"
    ]
    stand_ins = _stand_ins(analysis)
    related = []
    for group in analysis.groups[:MOST_RELATED]:
        value, low, high = figures([group.value, group.low, group.high])
        related.append(f"Without {group.name}: {value} ({low} to {high}), {group.verdict}")
    if stand_ins:
        related.append(f"Replaceable: {first_few(stand_ins, MOST_RELATED)}.")
    blocks: list[Block] = [_title(analysis), *map(Paragraph, [*analysis.notes, *_quality(analysis)])]
    blocks += _ranking(analysis, full=False)
    if aside:
        blocks.append(Paragraph(f"Set aside: {first_few(aside)}."))
    if related:
        blocks += [Heading("Related columns"), *map(Paragraph, related)]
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
        *_ranking(analysis, full=True),
        *_groups(analysis),
        *analysis.comparison.summary_blocks(),
        Paragraph("1 is full agreement with the refits, and the ceiling is the most to expect."),
        Heading("How the data was read"),
        Grid(read),
        Heading("How to repeat this"),
        Code(analysis.command),
    ]


def _title(analysis: Findings) -> Heading:
    task = counted(len(analysis.classes), "class") if analysis.classes else "a number"
    size = f"{counted(len(analysis.reference), 'column')}, {analysis.n_rows:,} rows"
    return Heading(f"{analysis.target} ({task}) from {size}")


def _named(analysis: Findings, *verdicts: str) -> list[str]:
    """The most important first."""
    reference, given = analysis.reference, analysis.verdicts
    return [
        reference.label(position)
        for position in reference.order.tolist()
        if given[reference.features[position]] in verdicts
    ]


def _stand_ins(analysis: Findings) -> list[str]:
    replaceable = (one for one in analysis.columns if one.verdict == "replaceable")
    return [f"{one.name} (by {first_few(list(map(str, one.stand_ins)), 3)})" for one in replaceable]


def _answer(analysis: Findings) -> list[str]:
    needed = _named(analysis, "needed")
    used = _named(analysis, "used")
    spare = _named(analysis, "harmful", "no evidence")
    groups = [
        " + ".join(map(str, group.members)) if len(group.members) < 9 else group.name
        for group in analysis.groups
        if group.verdict == "needed"
    ]
    stand_ins = _stand_ins(analysis)
    sentences: Sequence[tuple[list[str], str]] = (
        (
            needed,
            f"What matters: predictions of {analysis.target} get worse without {{}}, whatever else is kept.",
        ),
        (groups, "These matter as a group: {}."),
        (stand_ins, "Others can stand in for these, so each can go only if its stand-ins stay: {}."),
        (used, "The model also relies on {}, but these rows can't show that it would miss them."),
        (
            spare,
            "What may go: nothing shows that {} helps. To drop several, check with varimp select.",
        ),
    )
    nothing = [] if needed else ["No single column can be shown to be needed on these rows."]
    return nothing + [first_few(names).join(text.rsplit("{}", 1)) for names, text in sentences if names]


def _trust(analysis: Findings) -> list[str]:
    reliability = analysis.comparison.reliability
    lines = [
        *_quality(analysis),
        "Intervals show how much a value could differ on other rows from the same source. "
        "Where two overlap, their order is open.",
    ]
    if reliability is not None:
        lines.append(f"With another random seed the ranking would agree at about {reliability:.2f} out of 1.")
    return [
        *lines,
        "This is about prediction. It doesn't show that changing a column would change the outcome.",
    ]


def _quality(analysis: Findings) -> list[str]:
    score, guessing = figure(analysis.score), figure(analysis.no_information_score)
    lines = [
        f"Model: {analysis.model}.",
        f"{analysis.metric} {score}, against {guessing} for guessing.",
    ]
    if analysis.accuracy is not None:
        lines[-1] += (
            f" Accuracy {analysis.accuracy:.1%}, against {analysis.no_information_accuracy or 0:.1%}."
        )
        shares = [f"{one.label}: {one.accuracy:.1%}" for one in analysis.classes if one.accuracy is not None]
        lines.append(f"Accuracy by class: {first_few(shares)}.")
    return lines


def _ranking(analysis: Findings, full: bool) -> list[Block]:
    reference, given = analysis.reference, analysis.verdicts
    labels = {"verdict": tuple(given[name] for name in reference.features)}
    reliance = analysis.importances.get("permutation")
    directions = {"direction": reliance.directions} if full and reliance and any(reliance.directions) else {}
    outcome = f"the chance of {analysis.classes[1].label}" if len(analysis.classes) == 2 else "the prediction"
    meanings = [
        f"  {verdict}: {meaning}" for verdict, meaning in MEANINGS.items() if verdict in given.values()
    ]
    if directions:
        meanings.append(f"  direction: what a higher value, or the later of two labels, does to {outcome}")
    heading = Heading(f"What a refit loses without each column ({analysis.metric})")
    return [heading, *reference.ranking(full, **labels, **directions), *map(Paragraph, meanings)]


def _groups(analysis: Findings) -> list[Block]:
    groups = analysis.groups
    values = [group.value for group in groups]
    low = figures([group.low for group in groups], values)
    high = figures([group.high for group in groups], values)
    columns = [
        Column("columns", [", ".join(map(str, group.members)) for group in groups]),
        Column("value", figures(values), numeric=True),
        Column(
            "95% interval", [f"{start} to {end}" for start, end in zip(low, high, strict=True)], numeric=True
        ),
        Column("verdict", [group.verdict for group in groups]),
    ]
    return [Heading("What a refit loses without a whole group"), Grid(columns)] if groups else []
