"""The ways to a row's SHAP values: from trees or coefficients, or through its predictions.

Those that need no trees take a model that faces the rows and then the background.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import comb

from varimp.arrays import Floats, Ints
from varimp.evaluation.revealing import Revealer, closed
from varimp.models.fitted import FittedModel
from varimp.models.linear import Linear
from varimp.models.trees import ModelTrees
from varimp.trees.background import BackgroundShapley
from varimp.trees.ensemble import Ensemble
from varimp.trees.shapley import Shapley, quadrature
from varimp.work import Workers, blocks

# The default number of orders spends the first of these, within the others.
SAMPLED_STAGES, FEWEST_REPEATS, MOST_REPEATS = 2**22, 32, 512
MOST_DONORS, N_PILOTS = 2**15, 4
N_STARTS, SLOPE_POINTS, NUDGE = 16, 4, 1e-5


class Explained(NamedTuple):
    values: Floats  # (outputs, players, rows)
    base: Floats  # (outputs,)
    variance: Floats | None = None  # of sampled values


class Explainer(Protocol):
    @property
    def source(self) -> Ints:
        """Each player's input, or the first of them."""

    @property
    def n_rows(self) -> int: ...

    def explain(self, rows: slice, workers: Workers) -> Explained: ...


class ByPaths:
    """Without background rows, the trees' own covers stand in for them."""

    def __init__(self, trees: ModelTrees) -> None:
        self.source, self.n_rows, self._shapley = trees.source, len(trees.slots), Shapley(trees)

    def explain(self, rows: slice, workers: Workers) -> Explained:
        return Explained(self._shapley.values(workers, rows=rows), self._shapley.base)


class ByLibrary:
    def __init__(self, fitted: FittedModel, own_shap: Any) -> None:
        self.source, self.n_rows = np.arange(len(fitted.positions)), len(fitted.inputs)
        self._fitted, self._own_shap = fitted, own_shap

    def explain(self, rows: slice, workers: Workers) -> Explained:
        own = self._own_shap(self._fitted.convert(self._fitted.inputs.take(rows)))
        by_input = own.reshape(len(own), -1, own.shape[-1]).transpose(1, 2, 0)
        return Explained(by_input[:, :-1], by_input[:, -1, 0])


class ByPatterns:
    """Exact against a background. An input is one player, however many of the trees' columns come from it."""

    def __init__(self, trees: ModelTrees, background: ModelTrees, workers: Workers) -> None:
        self.source, player_of = np.unique(trees.source, return_inverse=True)
        self.n_rows, self._shapley = (
            len(trees.slots),
            BackgroundShapley(trees, background, player_of, workers),
        )
        self.background_raw = self._shapley.raw

    def explain(self, rows: slice, workers: Workers) -> Explained:
        return Explained(self._shapley.values(workers, rows), self.background_raw.mean(axis=0))


class ByTerms:
    """A linear model's values are its terms, less their means."""

    def __init__(self, linear: Linear, n_rows: int) -> None:
        self.source, self.n_rows, self._linear = np.array(list(linear.terms), np.intp), n_rows, linear

    def explain(self, rows: slice, workers: Workers) -> Explained:
        background, raw = slice(self.n_rows, None), self._linear.raw
        values = [term[rows] - term[background].mean(axis=0) for term in self._linear.terms.values()]
        by_player = np.reshape(values, (len(values), *raw[rows].shape))
        return Explained(by_player.transpose(2, 0, 1), raw[background].mean(axis=0))


class BySubsets:
    """Exact through `predict`, where there are so few columns and rows that every subset can be tried."""

    def __init__(self, revealer: Revealer, source: Ints, n_rows: int) -> None:
        self._revealer, self.source, self.n_rows = revealer, source, n_rows

    def explain(self, rows: slice, workers: Workers) -> Explained:
        revealer, n_players = self._revealer, len(self.source)
        places, donors = np.arange(self.n_rows)[rows], np.arange(self.n_rows, len(revealer.own))
        is_known = np.arange(2**n_players)[:, None] >> np.arange(n_players) & 1
        pairs = places.repeat(len(donors)), np.tile(donors, len(places))

        def worth(known: Ints) -> Floats:
            found = revealer.predictions(*pairs, np.tile(1 - known, (len(pairs[0]), 1)), 2)
            return np.asarray(found[:, 0].reshape(len(places), len(donors), -1).mean(axis=1))

        by_subset = np.array(list(replace(workers, n_jobs=1).map(worth, list(is_known), "SHAP")))
        n_others = is_known.sum(axis=1, keepdims=True) - is_known
        weights = (2 * is_known - 1) / (n_players * comb(n_players - 1, n_others))
        return Explained(
            np.einsum("sp,sro->opr", weights, by_subset), revealer.own[self.n_rows :].mean(axis=0)
        )


class BySampling:
    """Each row meets some donors. Each donor gets two or more orders, and each order is also run backward.

    A row's donors may all lack a rare value. So a few pilot rows meet every donor, and how each donor differs
    from the average for them is taken off its steps for all rows: a control variate.
    """

    def __init__(
        self, revealer: Revealer, source: Ints, n_rows: int, n_repeats: int | None, seed: int
    ) -> None:
        self._revealer, self.source, self.n_rows = revealer, source, n_rows
        self._seed, self._own, self._base = seed, revealer.own, revealer.own[n_rows:].mean(axis=0)
        affordable = SAMPLED_STAGES // (2 * n_rows * self._revealer.n_stages)
        n_repeats = n_repeats or min(max(affordable, FEWEST_REPEATS), MOST_REPEATS)
        self._n_background = len(self._own) - n_rows
        self._pool = n_rows + np.random.default_rng(seed).permutation(self._n_background)[:MOST_DONORS]
        self._n_donors = min(n_repeats // 2, len(self._pool))
        self._n_orders = n_repeats // self._n_donors
        self.n_repeats = self._n_donors * self._n_orders

    @property
    def distances(self) -> Floats:
        """How far each row's prediction is from the background's mean."""
        return np.asarray(np.abs(self._own[: self.n_rows] - self._base).sum(axis=1))

    def explain(self, rows: slice, workers: Workers) -> Explained:
        places, base = np.arange(self.n_rows)[rows], self._base
        parts = blocks(len(places), self._revealer.chains_per_batch // (2 * self.n_repeats * len(base)))
        found = replace(workers, n_jobs=1).map(
            lambda part: self._sampled(places[part]), parts, "Sampling SHAP"
        )
        values, variance = map(np.concatenate, zip(*found, strict=True))
        return Explained(closed(values, self._own[places] - base, variance).T, base, variance.T)

    def _sampled(self, places: Ints) -> tuple[Floats, Floats]:
        """Means and their variances, as (rows, players, outputs)."""
        revealer, rng = self._revealer, np.random.default_rng([self._seed, places[0]])
        n_donors, n_orders = self._n_donors, self._n_orders
        # Neighbouring rows take the background in turn, so that all of it is used alike.
        turns = (places[:, None] * n_donors + np.arange(n_donors)) % len(self._pool)
        orders = revealer.orders(len(places) * self.n_repeats, rng)
        steps = self._both_ways(places.repeat(self.n_repeats), self._pool[turns].repeat(n_orders), orders)
        steps = steps.reshape(len(places), n_donors, n_orders, *steps.shape[1:])
        by_donor, met = steps.mean(axis=2), n_donors / self._n_background
        variance = met * steps.var(axis=2, ddof=1).mean(axis=1) / self.n_repeats
        if met < 1:
            by_donor -= self._oddness[turns]
            variance += (1 - met) * by_donor.var(axis=1, ddof=1) / n_donors
        return by_donor.mean(axis=1), variance

    def _both_ways(self, places: Ints, donors: Ints, forward: Ints) -> Floats:
        """(chains, players, outputs): the mean of each order's steps and its reverse's."""
        revealer = self._revealer
        orders = np.concatenate([forward, revealer.n_stages - forward])
        steps = revealer.steps(revealer.predictions(np.tile(places, 2), np.tile(donors, 2), orders), orders)
        return np.asarray((steps[: len(places)] + steps[len(places) :]) / 2)

    @cached_property
    def _oddness(self) -> Floats:
        """(donors, players, outputs): the pilots' steps from each donor, less their mean over the donors."""
        rng, n_outputs = np.random.default_rng([self._seed, 1, 1]), self._own.shape[1]
        pilots, orders = rng.choice(self.n_rows, N_PILOTS), self._revealer.orders(N_PILOTS, rng)

        def of_donors(donors: Ints) -> Floats:
            chains = pilots.repeat(len(donors)), np.tile(donors, N_PILOTS), orders.repeat(len(donors), axis=0)
            return np.asarray(np.mean(np.split(self._both_ways(*chains), N_PILOTS), axis=0))

        parts = blocks(len(self._pool), self._revealer.chains_per_batch // (2 * N_PILOTS * n_outputs))
        steps = np.concatenate([of_donors(self._pool[part]) for part in parts])
        return np.asarray(steps - steps.mean(axis=0))


class Rescaled:
    """Raw values times the link's mean slope on the ways from the background's raw scores to the row's.

    What they then lack of the row's probability is shared out by the values' sizes.
    """

    def __init__(self, raw: ByPatterns, ensemble: Ensemble) -> None:
        self.source, self.n_rows, self._raw, self._link = raw.source, raw.n_rows, raw, ensemble.from_raw
        others = raw.background_raw
        typical = ((np.arange(N_STARTS) + 0.5) * len(others) / N_STARTS).astype(np.intp)
        self._starts = others[np.lexsort([others.max(axis=1), others.argmax(axis=1)])[typical]]
        self._base = self._link(others).mean(axis=0)

    def explain(self, rows: slice, workers: Workers) -> Explained:
        found, link = self._raw.explain(rows, workers), self._link
        values, base = found.values.T, self._base
        own, rule = found.base + values.sum(axis=1), quadrature(np.array([SLOPE_POINTS]))
        nudges, slopes = NUDGE * np.eye(own.shape[1]), np.zeros((*own.shape, len(base)))
        for start in self._starts:
            for point, weight in zip(rule.points[-1], rule.weights[-1], strict=True):
                here = (start + point * (own - start))[:, None]
                slopes += weight * (link(here + nudges) - link(here - nudges)) / (2 * NUDGE * N_STARTS)
        sizes = np.abs(values).sum(axis=2, keepdims=True)
        return Explained(closed(values @ slopes, link(own) - base, sizes).T, base)
