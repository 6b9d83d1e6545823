"""Which way the leading columns of an analysis act."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from varimp.analysis.dataset import Dataset
from varimp.analysis.evidence import Evidence
from varimp.methods.effects.method import Asked, run
from varimp.methods.effects.outcomes import Outcomes
from varimp.results.effects import Effects

MOST_COLUMNS, N_PAIRS = 50, 2


def leading_effects(
    dataset: Dataset,
    evidence: Evidence,
    ranking: Sequence[int],
    positive: Hashable | None,
    targets: Sequence[Hashable],
) -> Effects | None:
    """Of the fitted models, on rows that they haven't seen. A sequence has no one value to move along."""
    if dataset.sequences:
        return None
    problem, first, target = evidence.refits.problem, evidence.folds.each[0], dataset.target
    features = list(problem.features)
    problem = replace(problem, wanted=[features[place] for place in ranking[:MOST_COLUMNS]])
    name = f"{dataset.target_name} per unit of exposure" if target.is_rate else dataset.target_name
    name = f"a typical {name}" if dataset.scale.unbend else name
    names = targets if len(targets) > 1 else ()
    outcomes = Outcomes.of(
        first, problem, task=target.task, target=name, names=names, unbend=dataset.scale.unbend
    )
    return run(problem, evidence.folds, dataset.table, outcomes, Asked(pairs=N_PAIRS, positive=positive))
