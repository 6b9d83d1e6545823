"""The main job."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from varimp.analysis.choices import TaskName
from varimp.analysis.dataset import Dataset, load_dataset
from varimp.analysis.directions import leading_effects
from varimp.analysis.discovering import discovered_if_wide
from varimp.analysis.evidence import collect_evidence
from varimp.analysis.families import family_labels, group_reports
from varimp.analysis.leaks import find_leak
from varimp.analysis.learners import problem_for, share_problem
from varimp.analysis.sampling import MaxRows
from varimp.analysis.skill import NO_SKILL, ONLY_SHARES, measure_skill
from varimp.analysis.targets import as_list
from varimp.analysis.verdicts import find_relatives, give_verdicts, joint_excess
from varimp.data.features import Groups, features_of
from varimp.data.target import Target
from varimp.dependence.dates import clocks
from varimp.dependence.groups import is_auto
from varimp.dependence.relations import Dependence
from varimp.errors import listing, whole_number
from varimp.evaluation.problem import Options
from varimp.methods import share
from varimp.methods.compare import compare
from varimp.methods.permutation.directions import higher_levels, toward
from varimp.results.analysis import Analysis
from varimp.results.findings import REFERENCE, SHARE, ColumnReport, Verdict
from varimp.stats.inference import LEVEL
from varimp.work import Seed
from varimp.work.cache import Folder

MAPPED_COLUMNS, UNEVEN = 40, 0.2
TOO_FEW = "One or two rows or groups hold nearly all the weight, so nothing can be tested."


def analyze(
    table: Any,
    target: Any,
    model: Any = None,
    *,
    task: TaskName | None = None,
    event: Hashable | None = None,
    exposure: Any = None,
    keep: Iterable[Hashable] = (),
    ignore: Iterable[Hashable] = (),
    groups: Groups | Literal["auto"] | None = None,
    metric: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    query: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    segments: Any = None,
    positive: Hashable | None = None,
    cv: Any = None,
    cv_groups: Any = None,
    time: Any = None,
    gap: int = 0,
    max_rows: MaxRows = "auto",
    max_trees: int | None = None,
    cache: Folder = None,
    cache_key: str | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
    **reading: Any,
) -> Analysis:
    """Rank a table's columns by their share of the signal, and say what a refit loses without each.

    Parameters
    ----------
    table : frame or path
        A pandas, polars or Arrow table, or a file. With an array of (rows, steps, channels), `target` is y.
    target : column name, or a list of them for several yes-or-no labels
        Rows in which it is missing are left out and counted.
    event : column name or "column=value", optional
        Where the target is a time: which rows had their event then. The others are censored.
    exposure : column name or array, optional
        What each row's count or amount is in proportion to. Its log is the `offset`.
    model : "forest", "lightgbm", "xgboost", "catboost", "hgb" or an estimator, optional
        By default the embedded forest, whose size is chosen for you.
    task : "classification" or "regression", optional
        By default labels and two values are classes, and so are up to 10 whole numbers that act like codes.
    keep, ignore : column names
        Columns to analyse although they look like identifiers, constants or free text; and to leave out.
    time : column name, array or False, optional
        What orders the rows. By default a plain time order is noticed and used; False turns that off.
    cv_groups : column name, array or False, optional
        What groups the rows. By default copies and one subject's rows are noticed; False turns that off.
    positive : label, optional
        The class that directions and effects are about. By default yes, true or 1, and otherwise the rarest.
    groups : mapping, optional
        Named families of columns, beside those that are found. Each gets its joint share and joint drop.
    **reading
        sheet, encoding, separator, header, decimal, dates, missing and categorical.
    max_rows : int, "auto" or None
        A longer table is sampled down to about this. By default that is a million cells; None uses all.
    max_trees : int, optional
        Add trees until drop-column's ranking is stable, but not past this. By default there are 50 to 300.
    cache : path, optional
        A folder that keeps finished refits, so that a stopped run resumes. A model with code of your own
        also needs a `cache_key`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> result = analyze(load_diabetes(as_frame=True).frame, "target")
    >>> sorted(result.to_frame().index[:2])
    ['bmi', 's5']
    """
    options = Options.among(locals())
    max_trees = max_trees if max_trees is None else whole_number("max_trees", max_trees, 20)
    choices: dict[str, Any] = {"task": task, "keep": keep, "ignore": ignore, "max_rows": max_rows, **reading}
    choices |= {"event": event, "exposure": exposure}
    dataset = load_dataset(table, target, model, options, **choices)
    targets = as_list(target) if not dataset.sequences else []
    about = positive if len(targets) > 1 else dataset.target.positive(positive)
    problem, names, workers = problem_for(dataset, model), dataset.table.names, options.workers
    asked = _asked_groups(dataset, None if is_auto(groups) else groups)
    dependence = Dependence.sampled(dataset.table, workers, dataset.in_order)
    relatives = find_relatives(
        dependence, list(asked.values()), clocks(dataset.table, problem.structure.time)
    )
    evidence = collect_evidence(problem, relatives.sets, max_trees)
    refits, metric_used = evidence.refits, evidence.refits.scoring.metrics[0]
    shares = share.run(share_problem(dataset), family_labels(dependence, asked.values()))
    classes = dataset.target.task.classes
    labels = None if problem.target.task.classes == classes else classes  # Some models are fitted to codes.
    importances = {method: one.renamed(names, labels) for method, one in evidence.importances.items()}
    importances[SHARE] = shares.importance().renamed(names)
    higher = higher_levels(
        dataset.table, ([place] for place in range(len(names)))
    )  # A booster saw only codes.
    importances["permutation"] = replace(toward(importances["permutation"], about), higher_levels=higher)
    reference, ranking = importances[REFERENCE], importances[SHARE].order.tolist()
    joint, excess_p = joint_excess(refits, relatives.sets, evidence.widening)
    loss = metric_used.shortfall(reference.baseline or 0)
    # A model is noisy where rows are light, and shuffling a column that goes with the weights spreads that.
    weight = dataset.target.working.weight
    reliance = None if weight.std() > UNEVEN * weight.mean() else importances["permutation"]
    discovered, on_discovery = discovered_if_wide(dataset)
    verdicts = give_verdicts(
        importances[SHARE], reference, loss, reliance, relatives, joint, excess_p, discovered
    )
    labelled = (
        replace(refits.problem, target=dataset.target) if dataset.target.task.classes else refits.problem
    )
    skill = measure_skill(labelled, refits.full(), metric_used)

    warnings = []
    if np.isnan(reference.errors).all():
        warnings.append(TOO_FEW)
    if not skill.beats_guessing:
        warnings.append(ONLY_SHARES if (importances[SHARE].adjusted() < LEVEL).any() else NO_SKILL)
    if leak := find_leak(
        dataset.table, dataset.target.working, importances["permutation"].order.tolist(), workers
    ):
        culprits = listing(names[position] for position in leak)
        verb = "together all but give" if len(leak) > 1 else "all but gives"
        warnings.append(
            f"Probable leak: {culprits} {verb} the target away. Ignore what isn't known in advance."
        )
    grouped = [
        position for members in sorted(dependence.clusters, key=len, reverse=True) for position in members
    ]
    mapped = list(dict.fromkeys([*grouped, *ranking]))[:MAPPED_COLUMNS]
    reported = [relatives.sets[place] for place in relatives.clusters]
    titles = {tuple(members): str(name) for name, members in asked.items()}
    return Analysis(
        target=dataset.target_name,
        task=_task_in_words(dataset.target),
        model=evidence.description,
        n_rows=len(problem.table),
        n_rows_without_target=dataset.n_rows_without_target,
        n_trees=evidence.n_trees,
        seed=problem.seed,
        metric=metric_used.name,
        score=skill.score,
        no_information_score=skill.no_information_score,
        explained=skill.explained,
        auc=skill.auc,
        repeatability=shares.repeatability,
        accuracy=skill.accuracy,
        no_information_accuracy=skill.no_information_accuracy,
        classes=skill.classes,
        columns=_column_reports(dataset, verdicts, dependence),
        groups=group_reports(reported, titles, shares, refits, evidence.widening, discovered),
        importances=importances,
        comparison=compare(importances, REFERENCE),
        mapped=tuple(names[position] for position in mapped),
        dependence=dependence.pairwise[np.ix_(mapped, mapped)].round(3),
        command=_as_call(
            targets if len(targets) > 1 else dataset.target_name,
            model=model,
            event=event,
            exposure=exposure,
            offset=offset,
            query=query,
            segments=segments,
            positive=positive,
            fit_params=fit_params and list(fit_params),
            task=task,
            keep=keep,
            ignore=ignore,
            groups=groups,
            metric=metric,
            gap=gap,
            random_state=problem.seed,
            max_rows=max_rows,
            max_trees=max_trees,
            sample_weight=sample_weight,
            cv=cv,
            cv_groups=cv_groups,
            time=time,
            **reading,
        ),
        scale=dataset.scale.name,
        effects=leading_effects(dataset, evidence, ranking, about, targets),
        warnings=(*warnings, *refits.scoring.warnings, *dataset.warnings, *shares.notes, *on_discovery),
        notes=(*warnings, *refits.scoring.warnings, *dataset.notes, *shares.notes, *on_discovery),
    )


def _task_in_words(target: Target) -> str:
    return "per unit of exposure" if target.is_rate else target.task.description


def _asked_groups(dataset: Dataset, groups: Any) -> dict[Hashable, list[int]]:
    """The user's groups as positions among the analysed columns. Those set aside drop out."""
    offered, names = dataset.offered.names, dataset.table.names
    asked = {
        name: members for name, members in features_of(offered, groups).items() if name in (groups or ())
    }
    kept = {
        name: [names.index(offered[one]) for one in members if offered[one] in names]
        for name, members in asked.items()
    }
    return {name: members for name, members in kept.items() if members}


def _as_call(target: Any, **options: Any) -> str:
    """The call in Python. Arrays and models stand as their option's name, so that no data gets in."""
    plain = (str, int, float, dict, type(None))
    shown = {
        name: repr(value)
        if isinstance(value, plain) or name in ("keep", "ignore", "missing", "categorical")
        else name
        for name, value in options.items()
        if (value != "auto" if name == "max_rows" else value is not None)
    }
    arguments = ", ".join(f"{name}={text}" for name, text in shown.items() if text != "()")
    return f"varimp.analyze(table, {target!r}, {arguments})"


def _column_reports(
    dataset: Dataset, verdicts: Sequence[Verdict], dependence: Dependence
) -> tuple[ColumnReport, ...]:
    names = dataset.table.names
    reports = {
        name: ColumnReport(name, seen.read_as, seen.n_distinct, seen.n_missing, "set aside", seen.objection)
        for name, seen in dataset.profiles.items()
    }
    for name, verdict, found in zip(names, verdicts, dependence.stand_ins, strict=True):
        stand_ins = tuple(names[position] for position in found.columns)
        reason = f"{found.share:.0%} predictable from {listing(stand_ins, 4)}" if stand_ins else ""
        reports[name] = replace(reports[name], verdict=verdict, reason=reason, stand_ins=stand_ins)
    return tuple(reports.values())
