"""CART's importance, which also credits the columns that a slightly better one masks."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np
from scipy import sparse

from varimp.arrays import Flags, Floats
from varimp.errors import InputError, unknown, whole_number
from varimp.evaluation.folds import Fold, Folds
from varimp.evaluation.problem import Options, Problem, make_problem
from varimp.models.learner import seeded_clone
from varimp.models.training import fit
from varimp.models.trees import required_trees
from varimp.models.wrappers import is_fitted
from varimp.results.importance import Importance, across_folds
from varimp.results.surrogates import Mask, SplitRow, Surrogates
from varimp.trees.surrogates import SurrogateFinder, TreeSurrogates
from varimp.work import Seed, Workers

Rule = Literal["cart", "rpart"]

RPART_SURROGATES = 5
LARGE_TABLE = 2_000_000  # cells
LISTED_PER_NODE, LISTED_NODES, MASKS_PER_COLUMN = 5, 2000, 3


def surrogate(
    model: Any,
    X: Any,
    y: Any,
    rule: Rule = "cart",
    *,
    max_surrogates: int | None = None,
    sample_weight: Any = None,
    tree: int = 0,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Surrogates:
    """Credit each column at every node, through its split that best agrees with the node's own.

    The top column has 100. The result also has the tables `splits` and `masks`.

    Parameters
    ----------
    model
        A single tree or a forest. If it isn't fitted, a copy is fitted to X and y.
    X, y
        Its training rows.
    rule : "cart" or "rpart"
        CART credits a surrogate with its own improvement. rpart credits it with the node's improvement
        times its adjusted agreement.
    max_surrogates : int, optional
        Credit only this many per node, by agreement. By default all for "cart" and 5 for "rpart".
    tree : int
        Which of a forest's trees `splits` lists.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X = np.column_stack([range(8), [0, 1, 2, 4, 3, 5, 6, 7]])
    >>> surrogate(DecisionTreeClassifier(), X, X[:, 0] > 3).values.round()
    array([100.,  60.])
    """
    if rule not in get_args(Rule):
        raise unknown("rule", rule, get_args(Rule))
    options = Options.among(locals())
    if not is_fitted(model):
        unfitted = make_problem(model, X, y, options, refit=True)
        model = fit(
            seeded_clone(model, options.seed, one_thread=False),
            unfitted.table,
            unfitted.target,
            unfitted.structure,
            "to X",
        )
    problem = make_problem(model, X, y, options)
    assert problem.fitted is not None
    fitted, trees = problem.fitted, required_trees(problem.fitted, problem.workers, "surrogate")
    if not (fitted.imported and fitted.imported.impurity == "per_tree"):
        raise InputError(
            "surrogate takes a single tree or a forest. A booster's trees each fit the errors left by the "
            "earlier ones, so a split's improvement on y says nothing about them."
        )
    if whole_number("tree", tree, 0) >= trees.n_trees:
        raise InputError(f"tree must be below {trees.n_trees}, the number of trees, not {tree}.")
    oob_mask = fitted.bags.oob_mask(trees.table, problem.target) if fitted.bags else None
    most = max_surrogates if max_surrogates is None else whole_number("max_surrogates", max_surrogates, 0)
    return _of_fold(problem, Fold(fitted, np.arange(len(problem.table)), trees, oob_mask), rule, most, tree)


def run(problem: Problem, folds: Folds) -> Importance:
    """By CART's rule. A feature of several columns gets the credit of its best one."""
    results = []
    for fold in folds.each:
        per_column = _of_fold(problem, fold, "cart", None, None).values
        values = np.array([per_column[columns].max() for columns in problem.features.values()])
        results.append(Importance.of("surrogate", tuple(problem.features), values))
    return across_folds(results) if len(results) > 1 else results[0]


def _of_fold(problem: Problem, fold: Fold, rule: Rule, most: int | None, listed: int | None) -> Surrogates:
    """Each tree sees the rows that it was trained on: its bootstrap sample, if the fold is out of bag."""
    fitted, trees, target, workers = fold.model, fold.trees, problem.target.working, problem.workers
    assert trees is not None
    if fold.number is not None:
        target = replace(target, weight=target.weight * np.isin(np.arange(len(target)), fold.trained_on))
    bags, weight = None if fold.oob_mask is None else fitted.bags, fitted.adapter.row_weights(target)
    is_rpart = rule == "rpart"
    most = RPART_SURROGATES if most is None and is_rpart else most
    owner = np.array([fitted.positions[min(origin.inputs)] for origin in fitted.origins])
    n_columns = len(fitted.names)
    single = trees.n_trees == 1 or len(target) * n_columns > LARGE_TABLE  # Threads share columns, not trees.
    scaled = target.task.impurity_scale**0.5 * target.one_hot
    finder = SurrogateFinder(
        trees, trees.table, scaled, 2 if is_rpart else 1, Workers(workers.n_jobs if single else 1)
    )

    def one_tree(tree: int) -> tuple[Floats, Any, list[SplitRow]]:
        """Each column's credit; its credit behind each other column; and the splits, if listed."""
        found = finder.of_tree(tree, bags.tree_weights(tree, target) if bags else weight)
        earned = found.adjusted * found.gain if is_rpart else found.found["gain"]
        credit = np.where(_counted(found, is_rpart, most), earned, 0)
        own = np.bincount(owner[found.feature], found.gain, n_columns)
        behind = sparse.csr_array((n_columns, n_columns))
        if listed is not None:
            column, split = np.nonzero((credit > 0) & (found.adjusted > 0))
            behind = sparse.csr_array(
                (credit[column, split], (owner[column], owner[found.feature[split]])), behind.shape
            )
        names = [fitted.names[position] for position in owner] if tree == listed else []
        splits = list(_splits(finder, tree, found, credit, names)) if names else []
        return (
            np.add(own, np.bincount(owner, credit.sum(axis=1), n_columns), dtype=np.float64),
            behind,
            splits,
        )

    totals = np.zeros(n_columns)
    masked = sparse.csr_array((n_columns, n_columns))
    splits = list[SplitRow]()
    for credit, behind, rows in (replace(workers, n_jobs=1) if single else workers).map(
        one_tree, range(trees.n_trees), "Surrogates"
    ):
        totals, masked, splits = totals + credit, masked + behind, splits or rows
    scale = 100 / (totals.max() or 1)
    masks = _masks(scale * masked, fitted.names)
    notes = []
    if fitted.bags and not bags:
        notes.append("These aren't the forest's training rows, so every tree sees all of them.")
    return Surrogates.of(
        "surrogate",
        fitted.names,
        scale * totals,
        route=rule,
        notes=notes,
        split_rows=tuple(splits),
        mask_rows=tuple(masks),
    )


def _masks(behind: Any, names: Sequence[Hashable]) -> list[Mask]:
    """For each column, the winners behind which it earned the most. The largest credit comes first."""
    masks = []
    for column, (start, end) in enumerate(pairwise(behind.indptr)):
        winners, credit = behind.indices[start:end], behind.data[start:end]
        for place in np.argsort(-credit, kind="stable")[:MASKS_PER_COLUMN]:
            if winners[place] != column:
                masks.append(
                    (-credit[place], Mask(names[column], names[winners[place]], float(credit[place])))
                )
    return [mask for _, mask in sorted(masks, key=lambda one: one[0])]


def _counted(found: TreeSurrogates, is_rpart: bool, most: int | None) -> Flags:
    """(features, splits): the surrogates that earn credit. Ties go to the earlier column."""
    counted = found.adjusted > 1e-10 if is_rpart else found.found["agreeing"] >= 0
    counted[found.feature, np.arange(len(found.feature))] = False
    if most is not None:
        order = np.argsort(np.where(counted, -found.found["agreeing"], np.inf), axis=0, kind="stable")
        np.put_along_axis(counted, order[most:], False, axis=0)
    return counted


def _splits(
    finder: SurrogateFinder, tree: int, found: TreeSurrogates, credit: Floats, names: list[Any]
) -> Iterator[SplitRow]:
    """The splits nearest the root, each followed by its best surrogates."""
    depths = finder.trees.summary.places["depth"][finder.trees.layout.roots[tree] + found.nodes]
    for place in np.argsort(depths, kind="stable")[:LISTED_NODES].tolist():
        own = found.feature[place]
        weight = found.weight[place] or 1
        column = found.found[:, place]
        shared = (int(found.nodes[place]), int(depths[place]), float(found.weight[place]))
        rule = finder.describe(own, column[own]) if column[own]["agreeing"] >= 0 else "missing or not"
        yield SplitRow(*shared, names[own], "split", rule, 1.0, 1.0, float(found.gain[place] / weight))
        best = [
            other
            for other in np.argsort(-column["agreeing"], kind="stable").tolist()
            if credit[other, place] > 0
        ]
        for other in best[:LISTED_PER_NODE]:
            agreement = float(column[other]["agreeing"] / weight)
            adjusted = float(found.adjusted[other, place])
            yield SplitRow(
                *shared,
                names[other],
                "surrogate",
                finder.describe(other, column[other]),
                agreement,
                adjusted,
                float(column[other]["gain"] / weight),
            )
