"""The public function, and the same for models that varimp has fitted."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, get_args

import numpy as np

from varimp.data.points import Detail, Points, points_of
from varimp.data.positive import positive_place
from varimp.data.table import Table
from varimp.errors import InputError, option, unknown, whole_number
from varimp.evaluation.differences import Scoring
from varimp.evaluation.folds import Fold, Folds
from varimp.evaluation.predictors import predictor_for
from varimp.evaluation.problem import NO_TARGET, Options, Problem, make_problem
from varimp.methods.effects.curves import Moved, Mover, as_effect
from varimp.methods.effects.moves import Kind, moves_along
from varimp.methods.effects.outcomes import Outcomes
from varimp.methods.effects.surfaces import Pair, joint_effects, strongest_pairs
from varimp.models.trees import checked_trees
from varimp.results.effect import Surface
from varimp.results.effects import Effects
from varimp.work import Seed

N_POINTS, MOST_POINTS, N_LEVELS, SURFACE_POINTS = 20, 200, 50, 8
IN_REPORTS, SURFACES_IN_REPORTS = Detail(N_POINTS, N_POINTS, private=True), Detail(5, 5, False, private=True)
ONE_MODEL = "The bands are about this one fitted model. Another fit, to other rows, would differ by more."
REFITS = "The bands allow for other training rows too."


def effects(
    model: Any,
    X: Any,
    kind: Kind = "ale",
    *,
    features: Iterable[Hashable] | None = None,
    pairs: int | Iterable[Pair] = 0,
    positive: Hashable | None = None,
    n_points: int = N_POINTS,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Effects:
    """How the prediction moves with each column: in percentage points for a class, or in the target's units.

    Parameters
    ----------
    kind : "ale" or "partial"
        Accumulated local effects move each row only a little, so they suit related columns. Partial
        dependence gives every row every value.
    pairs : int, or pairs of column names
        Also the joint effects of this many of the strongest interactions, or of these pairs.
    positive : label, optional
        The class that the effects are on. By default yes, true or 1, and otherwise the rarest.
    n_points : int
        About how many points a curve has. Long tables get up to four more, in the tails.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.arange(60.0).reshape(-1, 1) % 3
    >>> effects(LinearRegression().fit(X, 10 * X[:, 0]), X)["x0"][["value", "effect", "rows"]].round() + 0
       value  effect  rows
    0    0.0   -10.0    20
    1    1.0     0.0    20
    2    2.0    10.0    20
    """
    if kind not in get_args(Kind):
        raise unknown("kind", kind, get_args(Kind))
    if whole_number("n_points", n_points, 2) > MOST_POINTS:
        raise InputError(f"n_points can be up to {MOST_POINTS}, not {n_points:,}.")
    problem = make_problem(model, X, NO_TARGET, Options.among(locals()))
    n_across = min(n_points, SURFACE_POINTS)
    asked = Asked(
        kind,
        pairs,
        positive,
        Detail(n_points, max(n_points, N_LEVELS)),
        Detail(n_across, n_across, tails=False),
    )
    return of_fitted(problem, asked)


@dataclass(frozen=True)
class Asked:
    kind: Kind = "ale"
    pairs: int | Iterable[Pair] = 0
    positive: Hashable | None = None
    along: Detail = IN_REPORTS
    across: Detail = SURFACES_IN_REPORTS


def of_fitted(problem: Problem, asked: Asked, target: Hashable | None = None, offset: float = 0.0) -> Effects:
    """`target` is its name, and `offset` is added to every raw score."""
    model = problem.fitted
    assert model is not None
    if problem.table.n_steps:
        raise InputError("An effect needs one value per row, and a sequence has many. Use permutation.")
    if not problem.target.weight.all():
        rows = np.flatnonzero(problem.target.weight)
        problem, model = problem.take(rows), model.take(rows)
    response = model.offered[0]
    trees = checked_trees(model, problem.workers) if response == model.task.response else ""
    fold = Fold(model, np.arange(len(problem.table)), None if isinstance(trees, str) else trees)
    shifted = partial(model.task.shifted, offset=np.array(offset)) if offset else None
    outcomes = Outcomes.of(fold, problem, target=target, unbend=shifted)
    return run(problem, Folds([fold], Scoring([], [])), problem.table, outcomes, asked)


def run(problem: Problem, folds: Folds, table: Table, outcomes: Outcomes, asked: Asked) -> Effects:
    """`table` has the features' columns as the user knows them."""
    first, labels = folds.each[0], outcomes.labels
    categories = {first.model.input_names[place] for place in first.model.first.categories}
    sizes = np.ones(len(labels))
    if labels and asked.positive is None:
        own = predictor_for(first, problem.workers).own(outcomes.response)
        sizes = outcomes.sizes(np.average(own, axis=0, weights=problem.target.weight[first.rows])) * len(
            table
        )
    chosen = positive_place(labels, sizes, asked.positive) if labels or asked.positive is not None else 0

    def points(name: Hashable, detail: Detail) -> Points:
        return points_of(table.column(table.position(name)), name, detail, name in categories)

    moved = {}
    for name, columns in problem.features.items():
        along = points(name, asked.along)
        moved[name] = Moved(along, moves_along(along, asked.kind), columns)
    fitted, surfaces = Mover(problem, outcomes, moved).fitted(folds), []
    for pair in _pairs(problem, first, outcomes, asked.pairs):
        axes = {name: points(name, asked.across) for name in pair}
        surfaces.append((axes, *joint_effects(problem, first, outcomes, axes, asked.kind)))

    def of_label(place: int) -> Effects:
        output, sign = outcomes.output(place)
        return Effects(
            kind=asked.kind,
            outcome=outcomes.words(place),
            in_points=outcomes.is_chance,
            positive=labels[place] if labels else None,
            curves=tuple(
                as_effect(
                    name, moved[name].points, sign * one.effects[output], one.covariance[output], one.rounding
                )
                for name, one in fitted.items()
            ),
            surfaces=tuple(
                Surface(
                    tuple(axes),
                    tuple(tuple(one.values) for one in axes.values()),
                    tuple(map(tuple, rows.tolist())),
                    tuple(map(tuple, (sign * joint[output]).tolist())),
                )
                for axes, joint, rows in surfaces
            ),
            n_rows=len(table),
            notes=(REFITS if folds.halves else ONE_MODEL,),
        )

    classes = [(label, of_label(place)) for place, label in enumerate(labels) if outcomes.n_outputs > 1]
    return replace(of_label(chosen), classes=tuple(classes))


def _pairs(problem: Problem, fold: Fold, outcomes: Outcomes, asked: Any) -> Sequence[Pair]:
    names = list(problem.features)
    if isinstance(asked, Integral):
        n_pairs = whole_number("pairs", asked, 0)
        return strongest_pairs(problem, fold, outcomes, names, n_pairs) if n_pairs else []
    pairs = list(asked) if isinstance(asked, Iterable) else [asked]
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[0] == pair[1]:
            raise InputError(f"{option('pairs')} is a number, or a list such as [('a', 'b')], not {asked!r}.")
        for name in pair:
            if name not in names:
                raise unknown("column among the features", name, names)
    return pairs
