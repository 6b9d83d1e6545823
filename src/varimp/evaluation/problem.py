"""`Problem`: the whole of one job, built once from the options that the public functions share."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from varimp.adapters import adapter_for
from varimp.arrays import Floats, Ints
from varimp.data.features import Features, features_in
from varimp.data.fit_params import FitParams
from varimp.data.rows import RowStructure, Split, among, is_given, is_name, read_structure
from varimp.data.segments import Segments, read_segments
from varimp.data.table import Table, as_table, several
from varimp.data.target import Target, as_column, as_target, as_weights
from varimp.data.tasks.base import Task
from varimp.data.tasks.ranking import Ranking
from varimp.dependence.groups import auto_groups, is_auto
from varimp.errors import InputError, option, unknown
from varimp.evaluation.noticing import noticed
from varimp.evaluation.posing import (
    NEEDS_QUERY,
    check_fittable,
    offset_for,
    posed,
    read_offset,
    read_query,
    with_offset,
)
from varimp.models.fitted import FittedModel
from varimp.models.learner import task_of
from varimp.models.wrappers import inner_learner, is_fitted
from varimp.results.importance import Form
from varimp.stats.buckets import digest_of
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
    offset: Any = None
    query: Any = None
    fit_params: Mapping[str, Any] | None = None
    segments: Any = None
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
    segments: Segments | None = None
    original: FittedModel | None = None  # that model, where it was fitted and is now refitted
    splits: Sequence[Split] = ()  # see `with_splits`
    notes: Sequence[str] = ()

    def __getstate__(self) -> dict[str, Any]:
        """A worker only fits. It needs neither the scorers nor the splitter, which may not be picklable."""
        return vars(self) | {"metric": None, "cv": None, "fitted": None, "original": None}

    @cached_property
    def named_groups(self) -> Any:
        """`groups`, with "auto" settled among the columns that the model reads."""
        if not is_auto(self.groups):
            return self.groups
        if self.table.n_steps:
            raise InputError("groups='auto' needs a table of two axes. Name the channels to group.")
        return auto_groups(
            self.table.select(self.fitted.positions) if self.fitted else self.table, self.workers
        )

    @cached_property
    def features(self) -> Features:
        return features_in(self.table, self.named_groups, self.wanted)

    @cached_property
    def rows_digest(self) -> str:
        """The same for two problems whose rows, and so whose buckets, are the same."""
        target = self.target
        telling = target.values if target.values.size else pd.factorize(self.table.column(0))[0]
        return digest_of(telling, target.weight > 0, self.structure.clusters)

    def check_disjoint(self, what: str) -> None:
        if (counts := np.bincount(np.concatenate(list(self.features.values())))).max() > 1:
            shared = self.table.shown(int(counts.argmax()))
            raise InputError(f"{what} add up, so {shared!r} can be in only one group.")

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
            segments=self.segments and self.segments.take(rows),
            original=None,
            splits=(),
        )


def make_problem(
    model: Any, X: Any, y: Any, options: Options, *, refit: bool | None = None, task: Task | None = None
) -> Problem:
    """By default the model is refitted if there is a `cv`, or if it is unfitted and the rows hang together.

    A `task` overrules what the model and y would suggest.
    """
    _check_same_order(X, y)
    whole = as_table(X)
    offset, query = read_offset(whole, options.offset), read_query(whole, options.query)
    structure, table = read_structure(whole, options.time, options.gap, options.cv_groups)
    table = table.without({name for name in (options.offset, options.query) if is_name(name)})
    if refit is None:
        is_grouped = query is not None or not structure.independent
        refit = options.cv is not None or (is_grouped and not is_fitted(model))
    structure, notes = structure.with_queries(query), list[str]()
    if refit:
        fitted, target = None, _target_to_fit(model, y, len(table), task, offset, query, options)
    else:
        fitted = FittedModel.of(model, table)
        if task is None and y is not NO_TARGET:
            fitted, notes = fitted.labelled_by(y, asks_for_classes(options.metric))
        fitted = replace(fitted, task=task or fitted.task)
        table, target = replace(table, names=fitted.names), _target_for(fitted, y, offset, query, options)
    is_bagged = fitted and fitted.bags and y is not NO_TARGET and fitted.bags.may_have_seen(len(table))
    original = as_fitted(model, table) if refit else None
    if (
        (given := fitted or original)
        and y is not NO_TARGET
        and structure.independent
        and options.cv_groups is None
    ):
        structure = RowStructure(groups=given.drawn_groups(target))
    if not options.oob and (refit or (is_bagged and options.oob is None)):
        structure = noticed(structure, table, target, options.cv, options.cv_groups, options.time)[0]
    return Problem(
        model=original.recipe() if original else model,
        fitted=fitted,
        original=original,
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
        segments=read_segments(whole, options.segments),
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


def _target_to_fit(
    model: Any,
    y: Any,
    n_rows: int,
    task: Task | None,
    offset: Floats | None,
    query: Ints | None,
    options: Options,
) -> Target:
    learner, y = None if model is None else adapter_for(inner_learner(model)[0]), as_column(y)
    takes_offset = bool(learner and learner.offset_keyword)
    settled = task or posed(task_of(model), y, offset, query is not None, takes_offset)
    target = with_offset(as_target(y, n_rows, settled, options.sample_weight), offset, learner)
    target = replace(target, query=query, fit_params=FitParams.of(options.fit_params, n_rows))
    if task is None:
        target.task.check_learnable(target.values)
    if learner:
        check_fittable(target, learner)
    return target


def _target_for(
    model: FittedModel, y: Any, offset: Floats | None, query: Ints | None, options: Options
) -> Target:
    n_rows, sample_weight = len(model.inputs), options.sample_weight
    if y is NO_TARGET:
        nothing, weight = np.zeros((n_rows, 0)), as_weights(sample_weight, n_rows)
        return Target(nothing, nothing, weight, model.task, sample_weight is not None)
    if len(model.task.classes) == 1 or n_rows < 2:
        raise InputError("Importance needs at least two rows and, for a classifier, two classes.")
    if isinstance(model.task, Ranking) and query is None and options.metric is None:
        raise InputError(NEEDS_QUERY.format(option("query")))
    y, takes_offset = as_column(y), bool(model.adapter.offset_keyword)
    task = posed(model.task, y, offset, query is not None, takes_offset)
    target = with_offset(as_target(y, n_rows, task, sample_weight), offset, model.adapter)
    return offset_for(
        model, replace(target, query=query, fit_params=FitParams.of(options.fit_params, n_rows))
    )


def as_fitted(model: Any, table: Table) -> FittedModel | None:
    """The model facing this table, if it has been fitted to such a one."""
    if model is None or isinstance(model, str) or not is_fitted(model):
        return None
    with suppress(InputError):
        return FittedModel.of(model, table)
    return None
