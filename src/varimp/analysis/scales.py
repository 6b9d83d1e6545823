"""Choose the scale on which a numeric target is analysed, from how well each can be predicted."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.stats import rankdata

from varimp.arrays import Flags, Floats
from varimp.data.coding import level_text
from varimp.data.tasks.regression import Regression
from varimp.errors import option
from varimp.evaluation.task_choice import CHANCE
from varimp.evaluation.trials import Trials, explained
from varimp.views.document import counted

TAIL, TAILS_HOLD = 0.05, 0.5  # Another scale is tried only if this share of the rows holds so much variance.
FENCE = 3  # times the range of the middle 90%
GAP, MUCH_BETTER = 2, 1.3
FEWEST_EXPLAINED = 10  # Fewer wild rows than this are often predicted by luck.


class Scale(NamedTuple):
    values: Floats
    description: str = ""
    unbend: Callable[[Floats], Any] | None = None  # back to the target's own units
    name: Literal["plain", "logarithm", "ranks"] = "plain"


def on_best_scale(y: Floats, name: Hashable, trials: Trials, may_bend: bool) -> Scale:
    """Large values that the columns explain stay as they are. Without `may_bend`, so do all but wild ones."""
    squares = np.sort((y - y.mean()) ** 2)
    if squares[-max(int(TAIL * len(y)), 1) :].sum() < TAILS_HOLD * squares.sum():
        return Scale(y)
    trial = trials(y)

    def skill(values: Floats) -> float:
        return explained(target := trial.target(values, Regression()), trial.predict(target))

    is_wild = _wild(y)
    if is_wild.sum() >= FEWEST_EXPLAINED and skill(is_wild.astype(float)) > 2 * CHANCE / len(trial.rows):
        return Scale(y, f"{_naming(is_wild, name)}. The columns help to explain them, so they stay.")
    chosen, plain = None, skill(y)
    best = plain
    for scale in _other_scales(y, is_wild, name, may_bend):
        if (found := skill(scale.values)) > max(MUCH_BETTER * best, CHANCE / len(trial.rows)):
            chosen, best = scale, found
    if chosen is None:
        return Scale(y)
    return chosen._replace(
        description=f"{chosen.description}. A quick model then explains {best:.0%} of it, against "
        f"{plain:.0%}. To leave it as it is, say {option('metric', 'mse')}."
    )


def _wild(y: Floats) -> Flags:
    """Values that lie far out, beyond a gap. A long tail has no gap before its largest values."""
    (low, high), away = np.quantile(y, [TAIL, 1 - TAIL]), np.abs(y - np.median(y))
    is_far = (y < low - FENCE * (high - low)) | (y > high + FENCE * (high - low))
    has_gap = high > low and is_far.any() and away[is_far].min() > GAP * away[~is_far].max()
    return np.asarray(is_far & has_gap)


def _naming(is_wild: Flags, name: Hashable) -> str:
    return f"{name} has wild values in {counted(int(is_wild.sum()), 'row')}"


def _other_scales(y: Floats, is_wild: Flags, name: Hashable, may_bend: bool) -> Iterator[Scale]:
    """The least change comes first."""
    if is_wild.any():
        # No column explains these, so they are slips or codes, which the user must be able to find.
        farthest = level_text(float(f"{y[np.abs(y - np.median(y)).argmax()]:.6g}"))
        yield Scale(
            np.where(is_wild, np.median(y), y),
            f"{_naming(is_wild, name)}, such as {farthest}, which count as the median",
        )
    if not may_bend:
        return
    if y.min() > 0:
        yield Scale(np.log(y), f"{name} is skewed, so its logarithm is analysed", np.exp, "logarithm")
    ranks, order = rankdata(y) / len(y), np.argsort(y)
    unbend = partial(np.interp, xp=ranks[order], fp=y[order])
    yield Scale(
        ranks, f"A few values dominate {name}, so its ranks are analysed, from 0 to 1", unbend, "ranks"
    )
