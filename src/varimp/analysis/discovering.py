"""Discovery on a whole table, read and screened as analyze does it."""

from dataclasses import replace
from typing import Any

import numpy as np

from varimp.analysis.dataset import Dataset, dataset_for_command
from varimp.analysis.learners import share_problem
from varimp.arrays import Flags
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
    dataset = dataset_for_command(source, target, None, given)
    result = discover.run(share_problem(dataset), fdr)
    aside = [f"{name} ({objection})" for name, objection in dataset.set_aside.items()]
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
