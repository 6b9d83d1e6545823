"""A small version of benchmarks/coverage.py. False alarms get two standard errors of the simulation."""

import numpy as np
import pytest

from tests import objective_simulation, simulation

N_RUNS = 60


@pytest.mark.parametrize(
    ("route", "classes"), [(route, index % 2 == 0) for index, route in enumerate(simulation.ROUTES)]
)
def test_intervals_and_tests_hold_their_level(route, classes, monkeypatch):
    monkeypatch.setattr(simulation, "FRESH_ROWS", 4000)
    covered, false_alarms = simulation.simulate(route, 200, classes, N_RUNS)
    assert covered > 0.95 - 3 * np.sqrt(0.95 * 0.05 / (3 * N_RUNS))
    assert false_alarms < 0.05 + 2 * np.sqrt(0.95 * 0.05 / (5 * N_RUNS))


@pytest.mark.parametrize("metric", objective_simulation.OBJECTIVES)
def test_the_metrics_that_follow_a_model_hold_their_level(metric):
    covered, *false_alarms = objective_simulation.simulate(metric, 200, 20, n_fresh=4000)
    assert covered > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 60)
    for rate, n_tests in zip(false_alarms, (100, 40), strict=True):
        assert rate < 0.05 + 3 * np.sqrt(0.95 * 0.05 / n_tests)
