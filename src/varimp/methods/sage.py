"""A fitted model's skill, split among its columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.features import Groups
from varimp.data.target import Target
from varimp.errors import InputError
from varimp.evaluation.differences import Scores, loss_differences, rows_of, to_importance
from varimp.evaluation.folds import Folds, folds_of_fitted
from varimp.evaluation.predictors import predictor_for
from varimp.evaluation.problem import Options, Problem, make_problem
from varimp.evaluation.revealing import Revealer, closed
from varimp.evaluation.soundness import guessing_score
from varimp.results.importance import Importance
from varimp.stats.estimate import Sample, sample_of
from varimp.stats.inference import PERMUTATION_OVERLAP
from varimp.stats.metrics import MeanMetric, Metric
from varimp.work import Seed, blocks

TOLERANCE, MOST_ROUNDS, ROWS_PER_CHECK = 0.01, 1000, 2048
N_SHARES, DONORS_PER_SHARE = 4, 8  # The donors come in shares, of one each for squared losses.
WEAK = 10  # For a model with little skill, the tolerance is of this many errors from the choice of rows.
HOW = "From {:,} orders of the columns, with {} donors each. Sampling adds a standard error of up to {:.2g}."
UNSETTLED = "It stopped at {:,} orders per row, short of the tolerance. The intervals allow for that."


def sage(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: Any = None,
    groups: Groups | Literal["auto"] | None = None,
    tolerance: float = TOLERANCE,
    sample_weight: Any = None,
    offset: Any = None,
    oob: bool | None = None,
    cv_groups: Any = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Importance:
    """How much the loss falls as each column becomes known, averaged over all orders of revealing them.

    Unknown columns take their values from other rows. The values add up to the model's gain over its own mean
    prediction (Covert, Lundberg and Lee, 2020).

    Parameters
    ----------
    metric : optional
        A loss that is a mean over rows. By default the model's own.
    groups : mapping or "auto", optional
        Each group is revealed as one.
    tolerance : float
        It stops once the standard error from sampling is within this share of the largest value.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))
    >>> sage(LinearRegression().fit(X, X @ [2, 1]), X, X @ [2, 1]).values.round()
    array([4., 1.])
    """
    options = Options.among(locals())
    if not isinstance(tolerance, Real) or not 0 < tolerance <= 1:
        raise InputError(f"tolerance must be a share above 0, such as 0.01, not {tolerance!r}.")
    problem = make_problem(model, X, y, replace(options, oob=oob and True), refit=False)
    assert problem.fitted is not None
    return run(problem, folds_of_fitted(problem, problem.fitted), tolerance)


def run(problem: Problem, folds: Folds, tolerance: float = TOLERANCE) -> Importance:
    (fold,), (metric, *others) = folds.each, folds.scoring.metrics
    if others or not isinstance(metric, MeanMetric) or not metric.is_plain_loss:
        raise InputError("SAGE needs one loss that is a mean over rows, such as mse, mae, brier or log_loss.")
    problem.check_disjoint("SAGE values")
    players = [fold.model.inputs_at(columns) for columns in problem.features.values()]
    revealer = Revealer(
        predictor_for(fold, problem.workers), players, len(fold.model.positions), metric.response
    )
    sampler = _Sampler(revealer, problem.target.take(fold.rows), fold.rows, metric, problem.seed)
    with problem.workers.bar("SAGE", 100) as advance:
        shown, error, goal = 0, 0.0, 0.0
        for error, scale in sampler.rounds():
            if error <= (goal := tolerance * scale):
                break
            for _ in range(shown, shown := max(int(100 * (goal / error) ** 2), shown)):
                advance()
    places, own, gains = sampler.per_row()
    found = _Gains(sample_of(problem.target, fold.rows[places]), own, gains)
    names = list(problem.features)
    batch = (
        revealer.places,
        loss_differences(problem, folds.scoring, [names[one] for one in revealer.places], [found]),
    )
    notes = [
        HOW.format(int(sampler.counts.sum()), sampler.n_donors, error),
        *[UNSETTLED.format(MOST_ROUNDS)] * (error > goal),
    ]
    guessing = guessing_score(problem, metric, found.sample.rows)
    scoring = folds.scoring._replace(notes=[*notes, *folds.scoring.notes], guessing=guessing)
    return to_importance("sage", problem, scoring, [batch], PERMUTATION_OVERLAP)


class _Sampler:
    """Each row gets an order in turn, again and again."""

    def __init__(self, revealer: Revealer, target: Target, rows: Ints, metric: MeanMetric, seed: int) -> None:
        self._revealer, self._target, self._rows, self._metric = revealer, target, rows, metric
        self._rng = np.random.default_rng(seed)
        is_squared = metric.is_squared and target.offset is None
        self.n_donors = N_SHARES * (1 if is_squared else DONORS_PER_SHARE)
        own, everyone = revealer.own, np.arange(len(rows))
        guess = np.broadcast_to(np.average(own, axis=0, weights=target.weight), own.shape)
        self._own = self._losses(own, everyone)
        self._totals = self._losses(guess, everyone) - self._own
        self.counts = np.zeros(len(rows))
        self._sums, self._squares = np.zeros((2, len(rows), len(revealer.places)))
        self._weight_below = np.cumsum(target.weight) / target.weight.sum()

    def rounds(self) -> Iterator[tuple[float, float]]:
        """After each batch: the largest error that sampling adds, and the size to judge it by."""
        size = self._revealer.chains_per_batch // (self.n_donors * self._target.one_hot.shape[1])
        for _ in range(MOST_ROUNDS if len(self._revealer.places) else 0):
            order = self._rng.permutation(len(self._rows))
            for check in blocks(len(order), max(ROWS_PER_CHECK, len(order) // 16)):
                for places in (order[check][part] for part in blocks(check.stop - check.start, size)):
                    gains = self._gains(places)
                    self.counts[places] += 1
                    self._sums[places] += gains
                    self._squares[places] += gains**2
                if self.counts.sum() >= ROWS_PER_CHECK:
                    yield self._progress()

    def _gains(self, places: Ints) -> Floats:
        """(rows, players), for one order each."""
        revealer, n_donors = self._revealer, self.n_donors
        orders = revealer.orders(len(places), self._rng)
        donors = self._rows[
            np.searchsorted(self._weight_below[:-1], self._rng.random(len(places) * n_donors))
        ]
        chains = revealer.predictions(places.repeat(n_donors), donors, orders.repeat(n_donors, axis=0))
        shares = (
            chains.reshape(len(places), N_SHARES, -1, *chains.shape[1:]).mean(axis=2).transpose(1, 2, 0, 3)
        )
        # A mean of few donors is noisy, which raises its loss. The jackknife takes that off.
        mean = shares.mean(axis=0)
        left_out = self._losses((N_SHARES * mean - shares) / (N_SHARES - 1), places).mean(axis=0)
        by_stage = N_SHARES * self._losses(mean, places) - (N_SHARES - 1) * left_out
        return -revealer.steps(by_stage.T, orders)

    def _losses(self, predictions: Floats, places: Ints) -> Floats:
        losses = self._metric.losses(self._target.finished(predictions, places), self._target.one_hot[places])
        if not np.isfinite(losses).all():
            raise InputError(
                f"{self._metric.name} isn't finite: it doesn't suit the target or the predictions."
            )
        return losses

    def _progress(self) -> tuple[float, float]:
        seen = self.counts > 0
        counts, weight = self.counts[seen, None], self._target.weight[seen] / self._target.weight[seen].sum()
        means = self._sums[seen] / counts
        values = weight @ means
        variance = weight**2 @ np.square(means - values)
        sampled = variance  # Until every row has two orders, all of it may be from sampling.
        if self.counts.min() > 1:
            sampled = weight**2 @ ((self._squares / counts - means**2).clip(min=0) / (counts - 1))
        of_rows = (variance - sampled).clip(min=0)
        # Every row's total is known, which shows if the rows seen so far lack a rare and weighty one.
        missed = abs(weight @ self._totals[seen] - np.average(self._totals, weights=self._target.weight))
        error, scale = max(np.sqrt(sampled.max()), missed / 2), np.abs(values).max()
        return float(error), float(max(scale, WEAK * np.sqrt(of_rows.max())))

    def per_row(self) -> tuple[Ints, Floats, Floats]:
        """The rows that had an order, their own losses, and their gains (players, rows)."""
        if not self.counts.any():
            return np.arange(len(self._rows)), self._own, self._sums.T
        places = np.flatnonzero(self.counts)
        means = self._sums[places] / self.counts[places, None]
        gaps = means.sum(axis=1) - self._totals[places]
        doubt = np.maximum((gaps - gaps.mean()) @ means, 0)
        return places, self._own[places], closed(means, self._totals[places], doubt[None]).T


@dataclass(frozen=True, eq=False)
class _Gains:
    """As scores: the loss as it is, and with each feature's gain given back."""

    sample: Sample
    own: Floats
    gains: Floats

    def scores(self, metric: Metric, label: int | None) -> Scores:
        assert isinstance(metric, MeanMetric)
        rows = rows_of(self.sample, label)
        sample = self.sample.take(rows)
        own, without = (metric.mean(one[..., rows], sample) for one in (self.own, self.own + self.gains))
        return Scores(metric.finish(own, sample.spread), metric.finish(without, sample.spread))
