"""An analysis's figures as percents and tables, for both the screen and the page."""

import math
from collections.abc import Sequence

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.points import FEWEST_ROWS
from varimp.results.findings import SHARE, Findings
from varimp.results.meanings import VERDICTS
from varimp.views.document import Bar, Column, counted, figure, figures, first_few, intervals, percents


def summary(analysis: Findings) -> str:
    task = counted(len(analysis.classes), "class") if analysis.classes else analysis.task or "a number"
    size = f"{counted(len(analysis.reference), 'column')}, {analysis.n_rows:,} rows"
    return f"{analysis.target} ({task}) from {size}"


def signal_of(analysis: Findings) -> float:
    return analysis.ranking.signal if SHARE in analysis.importances else math.nan


def gain_of(analysis: Findings) -> float:
    """The model's own gain over guessing, where that is of the signal's size. Otherwise NaN."""
    gain, signal = abs(analysis.no_information_score - analysis.score), signal_of(analysis)
    found = signal / (signal + (analysis.ranking.baseline or 0))
    is_fair = signal > 0 and gain > 0 and (analysis.explained is None or analysis.explained > found / 2)
    return gain if is_fair else math.nan


def verdicts_of(analysis: Findings) -> list[str]:
    """In the features' order. "No evidence" would seem to contradict an interval above 0."""
    ranking, given = analysis.ranking, analysis.verdicts
    return [
        "borderline" if given[name] == "no evidence" and low > 0 else given[name]
        for name, low in zip(ranking.features, ranking.low, strict=True)
    ]


def with_verdict(analysis: Findings, *wanted: str) -> Ints:
    """The places of the columns with these verdicts, the most important first."""
    order = analysis.ranking.order
    return order[np.isin(verdicts_of(analysis), wanted)[order]]


def quality(analysis: Findings, most_classes: int) -> list[str]:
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
            f"{one.label}: {one.accuracy:.1%}"
            for one in analysis.classes
            if one.accuracy is not None and one.n_rows >= FEWEST_ROWS
        ]
        guessing, listed = analysis.no_information_accuracy or 0, first_few(by_class, most_classes)
        lines.append(f"Accuracy {analysis.accuracy:.1%}, against {guessing:.1%}. By class: {listed}.")
    if analysis.repeatability is not None:
        agreement = f"{analysis.repeatability:.2f} out of 1 (Spearman)"
        lines.append(f"On other rows, this ranking would agree at about {agreement}.")
    return lines


def ranking_columns(analysis: Findings, shown: Ints) -> tuple[list[Column], dict[str, str]]:
    """The main table, with the verdict last, and what its headings and verdicts mean."""
    ranking, verdicts = analysis.ranking, np.take(verdicts_of(analysis), shown).tolist()
    columns, terms = [Column("column", ranking.labels(shown))], {}
    if SHARE in analysis.importances:
        columns += _share_columns(analysis, ranking.values[shown], ranking.low[shown], ranking.high[shown])
        columns.append(
            Column("", [Bar(value / max(ranking.values.max(), 1e-300)) for value in ranking.values[shown]])
        )
        terms["share"] = "its part of the gain over guessing"
    terms["refit loses"] = "how much of the model's gain is lost when it is fitted again without it"
    if ranking.has_ranks and len(ranking) > 1:
        columns.append(ranking.rank_column(shown))
        terms["rank"] = f"ranges that all hold together at 95%. {ranking.settled()}"
    columns.append(_lost(analysis, analysis.reference.values[shown]))
    directions, outcome = _directions(analysis)
    cells = [
        "" if verdict in ("no evidence", "borderline") else directions[place]
        for place, verdict in zip(shown, verdicts, strict=True)
    ]
    if any(cells):
        columns.append(Column("direction", cells))
        terms["direction"] = f"what it does to {outcome}"
    terms |= {verdict: meaning for verdict, meaning in VERDICTS.items() if verdict in verdicts}
    return [*columns, Column("verdict", verdicts)], terms


def _directions(analysis: Findings) -> tuple[list[str], str]:
    """Format 1 has no effects, but its permutation has directions."""
    if effects := analysis.effects:
        known = effects.directions
        return [known.get(name, "") for name in analysis.ranking.features], effects.outcome
    reliance = analysis.importances.get("permutation", analysis.ranking)
    outcome = f"the chance of {analysis.classes[1].label}" if len(analysis.classes) == 2 else "the prediction"
    return list(map(reliance.direction_text, range(len(reliance)))), f"{outcome}, as its value rises"


def family_columns(analysis: Findings, most: int | None) -> list[Column]:
    """All but their names."""
    shown, columns = analysis.groups[:most], []
    if SHARE in analysis.importances:
        shares = np.array([(group.share, group.share_low, group.share_high) for group in shown], float)
        columns = _share_columns(analysis, *shares.T)
    verdicts = [
        "borderline" if group.verdict == "no evidence" and (group.share_low or 0) > 0 else group.verdict
        for group in shown
    ]
    return [
        *columns,
        _lost(analysis, np.array([group.value for group in shown])),
        Column("verdict", verdicts),
    ]


def _share_columns(analysis: Findings, shares: Floats, low: Floats, high: Floats) -> list[Column]:
    """As percents of the signal, if there is any."""
    signal = signal_of(analysis)

    def texts(values: Floats) -> Sequence[str]:
        return percents(values.tolist(), signal) if signal > 0 else figures(values.tolist(), shares.tolist())

    title = "share" if signal > 0 else f"share ({analysis.ranking.metric})"
    return [
        Column(title, texts(shares), shares),
        Column("95% interval", intervals(texts(low), texts(high)), low),
    ]


def _lost(analysis: Findings, drops: Floats) -> Column:
    if (gain := gain_of(analysis)) > 0:
        return Column("refit loses", percents(drops.tolist(), gain), drops)
    return Column(f"refit loses ({analysis.metric})", figures(drops.tolist()), drops)
