"""An analysis as a report to send: the answer first, then a card per column, and the detail folded away."""

from dataclasses import replace

import numpy as np

from varimp.arrays import Ints
from varimp.data.points import FEWEST_ROWS
from varimp.results.findings import Findings, GroupReport
from varimp.results.importance import Importance
from varimp.results.meanings import INTERVAL, NOT_CAUSE, RANK, VERDICTS
from varimp.results.tables import (
    family_columns,
    gain_of,
    quality,
    ranking_columns,
    signal_of,
    summary,
    with_verdict,
)
from varimp.views.charts import Bars
from varimp.views.document import (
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
    counted,
    in_a_row,
    names,
)

N_LEADERS, N_BARS, N_CARDS, MOST_CARDS, N_FAMILIES, N_CLASS_BARS = 3, 7, 6, 30, 4, 4
LOOSE = 1.05
NEGLIGIBLE = 0.01  # of the signal
CARRYING = ("needed", "replaceable", "used")
IN_WORDS = {
    "needed": "Needed: a model built without it is worse, whatever else is kept.",
    "replaceable": "Replaceable: it can go, as long as its stand-ins stay.",
    "used": (
        "Used: it has a clear share or the model relies on it, but a model built without it may do as well."
    ),
}
SHRUNK = "Effects are that model's, and run small where columns overlap or rows are few."
PARTS = ("irreplaceable: lost without this column", "the rest: a new model makes up for it")
MODEL_TERMS = {
    "variance explained": "how much of the squared error of always guessing the average the model removes",
    "AUC": "how often it puts a row of a class ahead of another row. Guessing gives 0.5",
    "mse, brier": "the mean squared error of a number, or of a predicted chance",
    "out of bag, folds": "ways to score each row by trees or models that never saw it",
    "Spearman": "how alike two rankings are. 1 is the same order",
}


def report(analysis: Findings) -> list[Block]:
    effects, carrying = analysis.effects, with_verdict(analysis, *CARRYING)
    warnings = analysis.notes if analysis.warnings is None else analysis.warnings
    return [
        Heading(f"What predicts {analysis.target}"),
        Paragraph(f"{summary(analysis)}.", "note"),
        *(Paragraph(one, "warning") for one in warnings),
        Tiles([Card("", "", _answer(analysis, carrying)), *share_figure(analysis)]),
        _small_print(analysis),
        *_column_cards(analysis, carrying),
        *(effects.surface_cards(notable=True) if effects and len(carrying) else []),
        *_the_rest(analysis),
        *_families(analysis),
        *_classes(analysis),
        *analysis.ranking.segment_blocks(True, signal_of(analysis)),
        Folded("Every column", _full_table(analysis)),
        Folded(
            "How good the model is",
            [*map(Paragraph, quality(analysis, len(analysis.classes))), Terms(MODEL_TERMS)],
        ),
        Folded("How the methods compare", analysis.comparison.blocks(True)),
        Folded(
            "What a refit loses, with intervals",
            [Paragraph(f"In {analysis.metric}."), *analysis.reference.ranking(True)],
        ),
        Folded(
            "How the data was read",
            [*(Paragraph(one) for one in analysis.notes if one not in warnings), _read(analysis)],
        ),
        Folded("How to repeat this", [Code(analysis.command)]),
    ]


def _answer(analysis: Findings, carrying: Ints) -> list[Block]:
    ranking, signal, leaders = analysis.ranking, signal_of(analysis), carrying[:N_LEADERS]
    leaders = leaders[np.isin(leaders, [*ranking.order[:N_LEADERS], *leaders[:1]])]
    if not len(leaders):
        return [Paragraph(f"No column can be shown to predict {analysis.target} on these rows.", "lead")]
    who, one = in_a_row(ranking.labels(leaders)), "s" * (len(leaders) == 1)
    lead = f"{who} matter{one} most."
    if ranking.values[carrying].sum() < LOOSE * signal:  # Noise below 0 can leave the total far too small.
        part = min(ranking.values[leaders].sum() / signal, 1)
        lead = (
            f"Of all that the columns can tell about {analysis.target} (the signal), {who} hold{one} "
            f"{part:.0%}."
        )
    wanted = {ranking.features[place] for place in carrying}
    points = analysis.effects.clearest(wanted, N_LEADERS) if analysis.effects else []
    return [Paragraph(lead, "lead"), *(Paragraph(one, "point") for one in points)]


def _small_print(analysis: Findings) -> Paragraph:
    lines = [f"Brackets and thin lines show 95% intervals: {INTERVAL}."]
    lines += ["Points are percentage points."] * bool(analysis.effects and analysis.effects.in_points)
    if analysis.explained is not None:
        lines.append(
            f"The model explains {max(analysis.explained, 0):.0%} of the variation in {analysis.target}."
        )
    lines += [SHRUNK] * bool(analysis.effects)
    return Paragraph(" ".join([*lines, NOT_CAUSE]), "note")


def share_figure(analysis: Findings) -> list[Block]:
    chart = share_bars(analysis, N_BARS)
    return [Figure(chart)] if len(with_verdict(analysis, *CARRYING)) else []


def share_bars(analysis: Findings, top: int) -> Bars:
    """With the part that a refit can't make up, where the two are on one scale."""
    ranking, signal, gain = analysis.ranking, signal_of(analysis), gain_of(analysis)
    shown = ranking.order[:top]
    if not signal > 0:
        return ranking.bars(shown)
    bars = _percent_bars(ranking, shown, signal, "Share of the signal, in percent")
    if not gain > 0:
        return bars
    lost = np.clip(100 * analysis.reference.values[shown] / gain, 0, bars.values.clip(min=0))
    return replace(bars, parts=lost, legend=PARTS)


def _percent_bars(shares: Importance, shown: Ints, signal: float, label: str) -> Bars:
    values, low, high = (100 * one[shown] / signal for one in (shares.values, shares.low, shares.high))
    return Bars(shares.labels(shown), values, list(map(_percent, values / 100)), label, low, high)


def _percent(share: float) -> str:
    return f"{share:z.0%}" if abs(share) >= 0.0995 else f"{share:z.1%}"


def _of_signal(analysis: Findings, share: float, low: float, high: float) -> str:
    value, start, end = (_percent(one / signal_of(analysis)) for one in (share, low, high))
    return f"{value} of the signal" + f" ({start} to {end})" * bool(np.isfinite(low))


def _column_cards(analysis: Findings, carrying: Ints) -> list[Block]:
    if not (cards := [_card(analysis, place) for place in carrying[:MOST_CARDS].tolist()]):
        return []
    ranking, effects = analysis.ranking, analysis.effects
    terms = {"rank": f"{RANK}. {ranking.settled()}"} if ranking.has_ranks and len(ranking) > 1 else {}
    terms |= effects.terms if effects else {}
    if any(analysis.stand_ins.values()):
        terms["stand-ins"] = "the other columns that predict it"
    more = [Folded(f"The next {counted(len(cards) - N_CARDS, 'column')}", [Tiles(cards[N_CARDS:])])]
    return [
        Heading("The leading columns"),
        Terms(terms),
        Tiles(cards[:N_CARDS]),
        *(more if len(cards) > N_CARDS else []),
    ]


def _card(analysis: Findings, place: int) -> Block:
    ranking, effects = analysis.ranking, analysis.effects
    name, facts = ranking.features[place], []
    if signal_of(analysis) > 0:
        facts.append(_of_signal(analysis, ranking.values[place], ranking.low[place], ranking.high[place]))
    if ranking.has_ranks:
        facts.append(f"rank {ranking.rank_text(place)}")
    verdict = analysis.verdicts[name]
    return Card(
        str(name),
        verdict,
        [
            Paragraph(", ".join(facts), "note"),
            *(effects.told(name) if effects else []),
            Paragraph(IN_WORDS[verdict], "note"),
            *names("Stand-ins", analysis.stand_ins[name], True),
        ],
    )


def _the_rest(analysis: Findings) -> list[Block]:
    ranking, unproven = analysis.ranking, with_verdict(analysis, "no evidence")
    is_small = ranking.high[unproven] < NEGLIGIBLE * signal_of(analysis)
    lists = {
        "These carry signal too": with_verdict(analysis, *CARRYING)[MOST_CARDS:],
        "Borderline, since among so many columns a few look this good by chance": with_verdict(
            analysis, "borderline"
        ),
        "These can't be told from chance on these rows": unproven[~is_small],
        f"Each of these holds under {NEGLIGIBLE:.0%} of the signal": unproven[is_small],
        "A model is better without": with_verdict(analysis, "harmful"),
    }
    blocks = [block for lead, places in lists.items() for block in names(lead, ranking.labels(places), True)]
    aside = [f"{one.name} ({one.reason})" for one in analysis.columns if one.verdict == "set aside"]
    blocks += names("Set aside before the analysis", aside, True)
    advice = Paragraph("Before you drop any columns, check them together with varimp select.", "note")
    return [Heading("The other columns"), *blocks, advice] if blocks else []


def _families(analysis: Findings) -> list[Block]:
    if not (groups := analysis.groups):
        return []
    *figures, verdicts = family_columns(analysis, None)
    members = Column("family", [Names(_given_name(group), list(map(str, group.members))) for group in groups])
    proven = [group for group in groups if group.verdict != "no evidence"]
    leading = sorted(proven, key=lambda group: group.depth)[:N_FAMILIES]
    meanings = Terms({one: VERDICTS[one] for one in VERDICTS if one in verdicts.cells})
    return [
        Heading("Families of related columns"),
        Paragraph("Columns that overlap split their credit. A family is measured as one.", "note"),
        Tiles([_family_card(analysis, group) for group in leading]),
        Folded(
            "Every family, with those inside it",
            [Grid([members, verdicts, *figures]), meanings],
        ),
    ]


def _given_name(group: GroupReport) -> str:
    return "" if group.name.startswith(f"{group.members[0]} + ") else group.name


def _family_card(analysis: Findings, group: GroupReport) -> Block:
    lines, gain = [], gain_of(analysis)
    if group.share is not None and signal_of(analysis) > 0:
        share = _of_signal(analysis, group.share, group.share_low or 0, group.share_high or 0)
        lines.append(f"Together they hold {share}.")
    if group.verdict != "needed":
        lines.append("These rows can't show that a model built without them would be worse.")
    elif gain > 0:
        lines.append(
            f"A model built without them all loses {_percent(group.value / gain)} of its gain over guessing."
        )
    few = in_a_row(list(map(str, group.members))) if len(group.members) < 3 else ""
    title = _given_name(group) or few or f"The family of {group.members[0]}"
    return Card(
        title,
        group.verdict,
        [Paragraph(" ".join(lines)), *names("Columns", () if title == few else group.members, True)],
    )


def _classes(analysis: Findings) -> list[Block]:
    """Of two classes, each is only the other's mirror."""
    sizes = {one.label: one.n_rows for one in analysis.classes}
    by_class = {label: one for label, one in analysis.ranking.by_class.items() if len(sizes) > 2}
    cards: list[Block] = []
    for label in sorted(by_class, key=lambda label: -sizes.get(label, 0)):
        if (n_rows := sizes.get(label, 0)) < FEWEST_ROWS:
            continue
        shares, blocks = by_class[label], list[Block]()
        shown = shares.order[:N_CLASS_BARS]
        if signal_of(analysis) > 0 and shares.signal > 0:
            blocks.append(
                Figure(
                    _percent_bars(shares, shown, shares.signal, "Share of the signal on its rows, in percent")
                )
            )
        elif not signal_of(analysis) > 0:
            blocks.append(Figure(shares.bars(shown)))
        else:
            blocks.append(Paragraph("No column can be shown to mark this class out."))
        if analysis.effects and shares.signal > 0 and (own := analysis.effects.by_class.get(label)):
            blocks += map(Paragraph, own.clearest([shares.features[one] for one in shown], 2))
        cards.append(Card(str(label), counted(n_rows, "row"), blocks))
    more = [Folded(f"The other {counted(len(cards) - N_CARDS, 'class')}", [Tiles(cards[N_CARDS:])])]
    return (
        [Heading("What marks out each class"), Tiles(cards[:N_CARDS]), *more * (len(cards) > N_CARDS)]
        if cards
        else []
    )


def _full_table(analysis: Findings) -> list[Block]:
    ranking, stand_ins = analysis.ranking, analysis.stand_ins
    (name, *others, verdict), terms = ranking_columns(analysis, ranking.order)
    lists = [list(map(str, stand_ins[ranking.features[place]])) for place in ranking.order]
    last = [Column("stand-ins", [Names("", one) if one else "" for one in lists])] if any(lists) else []
    return [Terms(terms), Grid([name, verdict, *others, *last])]


def _read(analysis: Findings) -> Grid:
    columns = analysis.columns
    distinct, missing = [one.n_distinct for one in columns], [one.n_missing for one in columns]
    return Grid(
        [
            Column("column", [str(one.name) for one in columns]),
            Column("read as", [one.read_as for one in columns]),
            Column("distinct", [f"{count:,}" for count in distinct], distinct),
            Column("missing", [f"{count:,}" for count in missing], missing),
            Column("set aside", [one.reason * (one.verdict == "set aside") for one in columns]),
        ]
    )
