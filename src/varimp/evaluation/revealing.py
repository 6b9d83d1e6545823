"""The sampler behind SAGE and sampled SHAP: reveal a row's columns in a random order, over a donor's."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.tasks.base import Response
from varimp.errors import InputError
from varimp.evaluation.predictors import ModelPredictor, Predictor

MOST_PREDICTED_PLAYERS = 1000  # Through `predict`, an order costs as many rows of as many cells.
STAGES_PER_BATCH = 2**19

type Rescale = Callable[[Floats], Floats]


class Revealer:
    """A player is a set of the model's inputs. Those that it doesn't read stay out of the orders."""

    def __init__(
        self,
        predictor: Predictor,
        players: Sequence[Sequence[int]],
        n_inputs: int,
        response: Response,
        rescale: Rescale = np.asarray,
    ) -> None:
        self.predictor, self._response, self._rescale = predictor, response, rescale
        self.places = np.flatnonzero([bool(predictor.columns_of(inputs)) for inputs in players])
        self._player_of = np.zeros(n_inputs, np.intp)
        for player, place in enumerate(self.places.tolist()):
            self._player_of[list(players[place])] = player
        if isinstance(predictor, ModelPredictor) and len(self.places) > MOST_PREDICTED_PLAYERS:
            raise InputError(
                f"Sampling orders through a model's predict takes up to {MOST_PREDICTED_PLAYERS:,} "
                "columns or "
                f"groups, not {len(self.places):,}. Use permutation."
            )
        self.n_stages = max(len(self.places), 1) + 1
        self.chains_per_batch = max(STAGES_PER_BATCH // self.n_stages, 1)

    def orders(self, n_orders: int, rng: np.random.Generator) -> Ints:
        """(orders, players): the stage at which each is revealed."""
        stages = np.arange(1, self.n_stages, dtype=np.int32)
        return rng.permuted(np.tile(stages, (n_orders, 1)), axis=1)

    @cached_property
    def own(self) -> Floats:
        return self._rescale(self.predictor.own(self._response))

    def predictions(self, places: Ints, donors: Ints, orders: Ints, n_stages: int | None = None) -> Floats:
        """(chains, stages, outputs), for the predictor's rows at `places`, which the last stage equals."""
        known_from, n_stages = orders[:, self._player_of], n_stages or self.n_stages
        return self._rescale(self.predictor.revealed(places, donors, known_from, n_stages, self._response))

    def steps(self, by_stage: Floats, orders: Ints) -> Floats:
        """(chains, players, ...): the change at each player's stage."""
        changes = np.diff(by_stage, axis=1)
        return np.asarray(changes[np.arange(len(orders))[:, None], orders[:, : len(self.places)] - 1])


def closed(values: Floats, totals: Floats, doubt: Floats) -> Floats:
    """Values (rows, players, ...) that add up to their known totals. The doubtful take the gap."""
    doubt = np.where(doubt.sum(axis=1, keepdims=True) > 0, doubt, 1.0)
    return np.asarray(
        values + (totals - values.sum(axis=1))[:, None] * doubt / doubt.sum(axis=1, keepdims=True)
    )
