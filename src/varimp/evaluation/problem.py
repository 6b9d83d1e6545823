"""`Problem`: the whole of one job, built once from the options that the public functions share."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from varimp.adapters.function import FunctionAdapter
from varimp.arrays import Ints
from varimp.data.features import Features, features_of
from varimp.data.rows import RowStructure, Split, among, is_given, read_structure
from varimp.data.table import Table, as_table, several
from varimp.data.target import Target, as_target, as_weights
from varimp.data.tasks.base import Task
from varimp.dependence.groups import auto_groups, is_auto
from varimp.errors import InputError, unknown
from varimp.evaluation.noticing import noticed
from varimp.models.fitted import FittedModel
from varimp.models.learner import task_of
from varimp.models.wrappers import is_fitted
from varimp.results.importance import Form
from varimp.stats.scorers import asks_for_classes
from varimp.work import Seed, Workers, seed_from
from varimp.work.cache import Cache, Folder

type Oob = bool | Literal["per_tree"] | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The shared keywords, as the user gave them. `docs/options.md` says what they mean."""

    metric: Any = None
    groups: Any = None
    features: Any = None
    form: Form = "difference"
    sample_weight: Any = None
    oob: Oob = None
    cv: Any = None
    cv_groups: Any = None
    time: Any = None
    gap: int = 0
    cache: Folder = None
    cache_key: str | None = None
    n_jobs: int | None = None
    random_state: Seed = None
    progress: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Options:
        """Those among a public function's arguments."""
        return cls(**{one.name: arguments[one.name] for one in fields(cls) if one.name in arguments})

    def __post_init__(self) -> None:
        if self.form not in get_args(Form):
            raise unknown("form", self.form, get_args(Form))
        if self.oob not in (None, True, False, "per_tree"):
            raise InputError(f"oob must be None, True, False or 'per_tree', not {self.oob!r}.")
        # A generator, of names, splits or random numbers, must be asked only once.
        vars(self)["random_state"] = seed_from(self.random_state)
        vars(self)["cv"] = list(self.cv) if isinstance(self.cv, Iterator) else self.cv
        vars(self)["features"] = None if self.features is None else several(self.features)

    @property
    def seed(self) -> int:
        return seed_from(self.random_state)

    @property
    def asks_for_folds(self) -> bool:
        return any(map(is_given, (self.cv, self.cv_groups, self.time)))

    @property
    def workers(self) -> Workers:
        return Workers(self.n_jobs, self.progress, Cache.at(self.cache, self.cache_key))


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    model: Any  # as the user gave it
    fitted: FittedModel | None  # that model, where it is used as it is and not refitted
    table: Table
    target: Target
    structure: RowStructure
    groups: Any
    wanted: Sequence[Hashable] | None  # the `features` option
    metric: Any
    form: Form
    oob: Oob
    cv: Any
    seed: int
    workers: Workers
    splits: Sequence[Split] = ()  # see `with_splits`
    notes: Sequence[str] = ()

    def __getstate__(self) -> dict[str, Any]:
        """A worker only fits. It needs neither the scorers nor the splitter, which may not be picklable."""
        return vars(self) | {"metric": None, "cv": None, "fitted": None}

    @cached_property
    def named_groups(self) -> Any:
        """`groups`, with "auto" settled among the columns that the model reads."""
        if not is_auto(self.groups):
            return self.groups
        return auto_groups(
            self.table.select(self.fitted.positions) if self.fitted else self.table, self.workers
        )

    @cached_property
    def features(self) -> Features:
        return features_of(self.table.names, self.named_groups, self.wanted)

    def with_splits(self) -> Problem:
        """Folds are made once, and every column and method shares them."""
        splits = self.splits or self.structure.splits(self.cv, self.table, self.target, self.seed)
        return replace(self, splits=splits)

    def take(self, rows: Ints) -> Problem:
        """The problem of refitting on some of the rows."""
        return replace(
            self,
            table=self.table.take(rows),
            target=self.target.take(rows),
            structure=self.structure.take(rows),
            cv=among(self.cv, rows, len(self.table)),
            splits=(),
        )


def make_problem(
    model: Any, X: Any, y: Any, options: Options, *, refit: bool | None = None, task: Task | None = None
) -> Problem:
    """By default the model is refitted if there is a `cv`, or if it is unfitted and the rows hang together.

    A `task` overrules what the model and y would suggest.
    """
    _check_same_order(X, y)
    structure, table = read_structure(as_table(X), options.time, options.gap, options.cv_groups)
    if refit is None:
        refit = options.cv is not None or not (structure.independent or is_fitted(model))
    if refit:
        fitted, notes = None, list[str]()
        target = as_target(y, len(table), task or task_of(model), options.sample_weight)
        if task is None:
            target.task.check_learnable(target.values)
    else:
        fitted = FittedModel.of(model, table)
        if task is None and y is not NO_TARGET:
            fitted, notes = fitted.labelled_by(y, asks_for_classes(options.metric))
        else:
            fitted, notes = replace(fitted, task=task or fitted.task), []
        table, target = replace(table, names=fitted.names), _target_for(fitted, y, options.sample_weight)
    is_bagged = fitted and fitted.bags and y is not NO_TARGET and fitted.bags.may_have_seen(len(table))
    if fitted and is_bagged and structure.independent and options.cv_groups is None:
        structure = RowStructure(groups=fitted.drawn_groups(target))
    if not options.oob and (refit or (is_bagged and options.oob is None)):
        structure = noticed(structure, table, target, options.cv, options.cv_groups, options.time)[0]
    return Problem(
        model=model,
        fitted=fitted,
        table=table,
        target=target,
        structure=structure,
        groups=options.groups,
        wanted=options.features,
        metric=options.metric,
        form=options.form,
        oob=options.oob,
        cv=options.cv,
        seed=options.seed,
        workers=options.workers,
        notes=notes,
    )


def _check_same_order(X: Any, y: Any) -> None:
    """Rows are paired by position, which pandas' users don't expect."""
    if not isinstance(X, pd.DataFrame) or not isinstance(y, pd.Series | pd.DataFrame) or len(X) != len(y):
        return
    if (
        not X.index.equals(y.index)
        and X.index.is_unique
        and y.index.is_unique
        and X.index.isin(y.index).all()
    ):
        raise InputError(
            "X and y have the same row labels in different orders. Pass y.loc[X.index] to pair the rows by "
            "label, or y.to_numpy() to pair them by position."
        )


NO_TARGET = object()  # for the methods that only weigh the rows


def _target_for(model: FittedModel, y: Any, sample_weight: Any) -> Target:
    n_rows = len(model.inputs)
    if y is NO_TARGET:
        nothing, weight = np.zeros((n_rows, 0)), as_weights(sample_weight, n_rows)
        return Target(nothing, nothing, weight, model.task, sample_weight is not None)
    if len(model.task.classes) == 1 or n_rows < 2:
        raise InputError("Importance needs at least two rows and, for a classifier, two classes.")
    target = as_target(y, n_rows, model.task, sample_weight)
    has_several_labels = model.task.response == "number" and hasattr(model.parts.final, "predict_proba")
    if (
        has_several_labels
        and not isinstance(model.whole, FunctionAdapter)
        and not np.isin(target.values, (0, 1)).all()
    ):
        raise InputError("A classifier with several outputs can be scored only if each holds 0 and 1.")
    return target
