"""Which columns can go, checked jointly."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np

from varimp.analysis.choices import Method
from varimp.analysis.select_check import check
from varimp.analysis.select_search import search
from varimp.analysis.skill import NO_SKILL
from varimp.arrays import Floats
from varimp.data.features import Groups
from varimp.dependence.relations import RELATED, Dependence
from varimp.errors import InputError, listing, unknown
from varimp.evaluation.problem import Options, Problem, make_problem
from varimp.results.base import feature_index
from varimp.results.selection import Family, Selection
from varimp.work import Seed
from varimp.work.cache import Folder


def select(
    model: Any,
    X: Any,
    y: Any,
    tolerance: float = 0.01,
    *,
    method: Method = "drop_column",
    metric: Any = None,
    groups: Groups | Literal["auto"] | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    query: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    cv: Any = None,
    cv_groups: Any = None,
    time: Any = None,
    gap: int = 0,
    cache: Folder = None,
    cache_key: str | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Selection:
    """Remove the least important columns while a refit without all of them stays within `tolerance`.

    The search flatters its own choice, so it is repeated without each quarter of the rows and scored on
    that quarter. Columns are put back until those scores show that the cost is within `tolerance`. Few
    rows can show little, so more columns then stay.

    Parameters
    ----------
    tolerance : float
        The loss that may be added, as a share of the full model's.
    method : "drop_column" or "permutation"
        What ranks the columns after each removal. Removals are always checked by a refit.
    cv : int or splitter, optional
        The folds within each search.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    >>> select(LinearRegression(), np.column_stack([a, b]), a + noise).keep
    ('x0',)
    """
    return run(make_problem(model, X, y, Options.among(locals()), refit=True), tolerance, method)


def run(problem: Problem, tolerance: float, method: Method, parts: Groups | None = None) -> Selection:
    """`parts` has the columns that the user knows by one name."""
    if method not in get_args(Method):
        raise unknown("method", method, get_args(Method))
    if not isinstance(tolerance, int | float | np.number) or not 0 <= tolerance < np.inf:
        raise InputError(f"tolerance must be a share of the loss, 0 or more, not {tolerance!r}.")
    found = search(problem, float(tolerance), method)
    checked = check(found, float(tolerance), method)

    owners = {part: name for name, members in (parts or {}).items() for part in members}
    shown_as = [
        owners.get(name, problem.table.shown(place)) for place, name in enumerate(problem.table.names)
    ]
    # A column's first part stands for all of them.
    columns = set(np.flatnonzero(~feature_index(shown_as).duplicated()).tolist())
    kept = sorted(columns.difference(found.dropped(checked.size)))
    gone = sorted(columns.difference(kept))
    choices = [columns.difference(repeat.dropped(repeat.size)) for repeat in checked.repeats]
    dependence = Dependence.sampled(problem.table, problem.workers)
    families = [sorted(columns.intersection(family)) for family in dependence.families]

    def firmness(members: Sequence[int]) -> float:
        return sum(not chosen.isdisjoint(members) for chosen in choices) / len(choices)

    def named(positions: Iterable[int]) -> tuple[Hashable, ...]:
        return tuple(shown_as[position] for position in sorted(positions))

    cost, skill = checked.cost, checked.skill
    return Selection(
        keep=named(kept),
        drop=named(gone),
        why=_reasons(dependence.pairwise, kept, gone, shown_as),
        steps=tuple(found.steps_to(checked.size)),
        method=method,
        metric=checked.scoring.metrics[0].name,
        tolerance=float(tolerance),
        cost=cost.value,
        cost_low=None if np.isnan(cost.low) else cost.low,
        cost_high=None if np.isnan(cost.high) else cost.high,
        score=skill.score,
        full_score=cost.found.baseline,
        no_information_score=skill.no_information_score,
        n_rows_choosing=len(problem.table),
        n_rows_checking=cost.found.n_rows,
        notes=(
            *(() if skill.beats_guessing else (NO_SKILL,)),
            *checked.scoring.warnings,
            *problem.structure.notes,
        ),
        full_loss=checked.full_loss,
        put_back=named(set(kept).intersection(found.dropped(found.size))),
        n_resamples=len(choices),
        kept_in=tuple(firmness([position]) for position in (*kept, *gone)),
        families=tuple(Family(named(family), firmness(family)) for family in families if len(family) > 1),
    )


def _reasons(
    alone: Floats, kept: Sequence[int], gone: Sequence[int], shown_as: Sequence[Hashable]
) -> tuple[str, ...]:
    reasons = []
    for position in gone:
        stand_ins = sorted(
            (other for other in kept if alone[position, other] >= RELATED), key=lambda k: -alone[position, k]
        )
        named = listing(shown_as[other] for other in stand_ins[:3])
        reasons.append(f"replaceable by {named}" if named else "adds too little to the columns that stay")
    return tuple(reasons)
