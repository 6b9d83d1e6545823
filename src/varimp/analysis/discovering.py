"""Discovery on a whole table, read and screened as analyze does it."""

from dataclasses import replace
from typing import Any

import numpy as np

from varimp.analysis.dataset import Dataset, load_dataset
from varimp.analysis.learners import share_problem
from varimp.arrays import Flags
from varimp.evaluation.problem import Options
from varimp.methods import discover
from varimp.results.discovery import Discovery
from varimp.stats.inference import LEVEL
from varimp.views.document import counted

WIDE = 100  # columns. From about here, a test of each one's loss misses plain causes.
DISCOVERED = (
    "The table is wide, so discover was run too. It finds {} at a false-discovery rate of {:.0%}, which "
    "count as carrying signal even where a share's interval includes 0."
)


def discover_in_table(source: Any, target: Any, fdr: float, **given: Any) -> Discovery:
    """It takes the options of `analyze`. A note names the columns that were set aside."""
    options = Options.among(given | {"progress": True})
    others = {name: value for name, value in given.items() if not hasattr(options, name)}
    dataset = load_dataset(source, target, None, options, **others)
    result = discover.run(share_problem(dataset), fdr)
    aside = [
        f"{name} ({seen.objection})"
        for name, seen in dataset.profiles.items()
        if name not in dataset.table.names
    ]
    on_aside = [f"Set aside: {', '.join(aside)}."] if aside else []
    return replace(result, notes=(*dataset.notes, *result.notes, *on_aside))


def discovered_if_wide(dataset: Dataset) -> tuple[Flags, list[str]]:
    """Whether each analysed column is discovered, at the level of the verdicts, and a note if any is."""
    if len(dataset.table.names) < WIDE:
        return np.zeros(len(dataset.table.names), bool), []
    result = discover.run(share_problem(dataset), LEVEL)
    names = list(map(str, result.found))
    note = DISCOVERED.format(counted(len(names), "column"), LEVEL)
    return result.support, [note] if names else []
