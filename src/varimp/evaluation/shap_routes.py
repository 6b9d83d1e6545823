"""Choose how a model's SHAP values are worked out, and say what they are values of."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from varimp.data.features import features_in
from varimp.data.table import Table
from varimp.data.tasks.base import Response
from varimp.errors import InputError, option, unknown, within
from varimp.evaluation.explainers import (
    ByPaths,
    ByPatterns,
    BySampling,
    BySubsets,
    ByTerms,
    Explainer,
    Rescaled,
)
from varimp.evaluation.folds import Fold
from varimp.evaluation.predictors import predictor_for
from varimp.evaluation.revealing import Revealer
from varimp.evaluation.shapley import own_explainer
from varimp.models.fitted import FittedModel
from varimp.models.linear import linear_form
from varimp.models.trees import ModelTrees, checked_trees
from varimp.results.shap_values import Scale
from varimp.trees.background import can_be_exact
from varimp.trees.links import UNLINKS
from varimp.work import Workers

Output = Literal["raw", "probability"]

MOST_TRIED, MOST_PREDICTIONS = 10, 2**20  # for trying every subset: of columns, and in all
EXACT = "Exact, against {:,} background rows."
RESCALED = (
    "These are the raw score's exact values, rescaled to add up to the probability. They aren't its exact "
    "Shapley values."
)
SAMPLED = "Sampled, from {:,} orders per row and their reverses, against {:,} background rows."


class Route(NamedTuple):
    explainer: Explainer
    name: str
    scale: Scale
    notes: tuple[str, ...] = ()

    @property
    def has_background(self) -> bool:
        return self.name not in ("paths", "library")


@dataclass(frozen=True)
class Asked:
    background: Table | None
    output: Output
    n_repeats: int | None
    seed: int

    def __post_init__(self) -> None:
        if self.output not in get_args(Output):
            raise unknown("output", self.output, get_args(Output))

    def route(self, model: FittedModel, workers: Workers) -> Route:
        """Where it needs a background and has none, the model's own rows serve."""
        wants_chance = self.output == "probability"
        if wants_chance and "probability" not in model.offered:
            raise InputError(
                f"{option('output', 'probability')} needs a classifier that gives probabilities."
            )
        found, imported = checked_trees(model, workers), model.imported
        trees = found if isinstance(found, ModelTrees) else None
        if self.background is None and not wants_chance:
            if trees:
                return Route(ByPaths(trees), "paths", _raw_scale(model))
            if imported and imported.own_shap and imported.ensemble is None and not model.parts.steps:
                return Route(own_explainer(model, workers), "library", _raw_scale(model))
        others = model if self.background is None else _facing(model, self.background)
        if trees and can_be_exact(trees) and isinstance(theirs := checked_trees(others, workers), ModelTrees):
            exact, notes = ByPatterns(trees, theirs, workers), (EXACT.format(len(others.inputs)),)
            if wants_chance and trees.ensemble.link != "identity":
                return Route(Rescaled(exact, trees.ensemble), "rescaled", "chance", (*notes, RESCALED))
            return Route(exact, "exact", _raw_scale(model), notes)
        route = self._without_trees(model, others, bool(trees), workers)
        why = [f"The model's own predict is used, since {found}."] if isinstance(found, str) and found else []
        return route._replace(notes=(*route.notes, *why))

    def _without_trees(
        self, model: FittedModel, others: FittedModel, has_trees: bool, workers: Workers
    ) -> Route:
        both = replace(model, inputs=model.first.prepare(model.inputs.followed_by(others.inputs)))
        n_rows, n_others, is_raw = len(model.inputs), len(others.inputs), self.output == "raw"
        if is_raw and (linear := linear_form(both)):
            return Route(
                ByTerms(linear, n_rows), "exact", _scale_of(linear.link, model), (EXACT.format(n_others),)
            )
        trees = checked_trees(both, workers) if has_trees else ""
        fold = Fold(both, np.arange(len(both.inputs)), trees if isinstance(trees, ModelTrees) else None)
        response: Response = (
            "margin" if is_raw and (fold.trees or "margin" in model.offered) else model.offered[0]
        )
        scales: dict[Response, Scale] = {"number": "prediction", "probability": "chance", "label": "chance"}
        scale, rescale = scales.get(response, "raw"), UNLINKS["identity"]
        if is_raw and fold.trees:
            scale = _raw_scale(model)
        elif is_raw and (link := _own_link(model)) in UNLINKS and response == model.task.response:
            scale, rescale = _scale_of(link, model), UNLINKS[link]
        players = list(features_in(both.inputs, None, None).values())
        revealer = Revealer(predictor_for(fold, workers), players, len(both.positions), response, rescale)
        source = np.array([players[place][0] for place in revealer.places], np.intp)
        if (
            self.n_repeats is None
            and 0 < len(source) <= MOST_TRIED
            and n_rows * n_others << len(source) <= MOST_PREDICTIONS
        ):
            return Route(BySubsets(revealer, source, n_rows), "exact", scale, (EXACT.format(n_others),))
        sampler = BySampling(revealer, source, n_rows, self.n_repeats, self.seed)
        return Route(sampler, "sampled", scale, (SAMPLED.format(sampler.n_repeats, n_others),))


def _own_link(model: FittedModel) -> str:
    """For a booster whose trees varimp can't walk, but whose library has SHAP values of the raw score."""
    imported = model.imported
    return (
        (imported.own_link or model.task.link)
        if imported and imported.own_shap and not model.parts.altered
        else ""
    )


def _facing(model: FittedModel, background: Table) -> FittedModel:
    """The same model, whose trees are read already."""
    own = model.inputs
    with within("In the background: "):
        if not model.first.names and own.is_frame and background.is_frame:
            background = background.select(background.positions(own.names))
        others = FittedModel.of(model.whole.model, background).inputs
        if others.n_steps != own.n_steps:
            raise InputError("Its rows must have the same shape as those of X.")
        if others.kind != own.kind:  # A library reads levels and zeros by the kind of table.
            both = own.take(np.arange(1)).followed_by(others)
            others = model.first.prepare(both.take(np.arange(1, len(both))))
        for position, name in enumerate(own.names if own.is_frame else ()):
            if _only_one_is_text(own.column(position), others.column(position)):
                raise InputError(
                    f"{name!r} must be of the same type as in X. It is text in only one of them."
                )
    return replace(model, inputs=others)


def _only_one_is_text(*columns: Any) -> bool:
    """By their first filled cells."""
    if all(column.dtype.kind in "biuf" for column in columns):
        return False
    return len({isinstance(cell, str) for column in columns for cell in column.dropna().head(1)}) > 1


def _raw_scale(model: FittedModel) -> Scale:
    ensemble = model.imported.ensemble if model.imported else None
    is_score = ensemble and model.task.classes and ensemble.link == "identity" and ensemble.value.min() < 0
    if model.parts.altered or is_score or (ensemble and ensemble.steepness != 1):
        return "raw"
    return _scale_of(ensemble.link if ensemble else model.task.link, model)


def _scale_of(link: str, model: FittedModel) -> Scale:
    plain: Scale = "prediction" if model.task.response == "number" else "chance"
    scales: dict[str, Scale] = {"identity": plain, "sigmoid": "log-odds", "exp": "log"}
    return scales.get(link, "raw")
