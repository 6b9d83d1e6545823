"""Tell `NA` that means an unknown target from `NA` that means North America."""

import re
from collections.abc import Hashable
from typing import Any

import pandas as pd

from varimp.errors import listing, option

# "None" and "-" aren't among them, since they are often real classes.
_GAP_WORDS = ("na", "<na>", "n/a", "n.a.", "#n/a", "nan", "null", "?", "\\n")
_PEER_OF_NA = re.compile(r"(?!(YES|NO)$)[A-Z]{2,3}|EMEA|APAC|LATAM|(?i:europe|asia|africa|oceania).*")


def with_gaps(target: Any, name: Hashable, notes: list[str]) -> Any:
    if not isinstance(target.dtype, pd.StringDtype):
        return target
    labels = target.dropna().unique().tolist()
    gaps = [label for label in labels if label.lower() in _GAP_WORDS]
    if "NA" in gaps and any(_PEER_OF_NA.fullmatch(label) for label in labels if label not in gaps):
        gaps.remove("NA")
    if not gaps or len(labels) - len(gaps) < 2:
        return target
    notes.append(
        f"In the target, {listing(gaps)} counts as missing. If it is a class, say "
        f"{option('categorical', name)}."
    )
    return target.mask(target.isin(gaps))
