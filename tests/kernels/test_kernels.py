import numpy as np
import pytest

import varimp
from tests.support import awkward_table, plain_table
from varimp.data.table import as_table
from varimp.data.target import as_target
from varimp.data.tasks.regression import Regression
from varimp.forest.growth import grow_forest, prepare, tree_seeds
from varimp.kernels.forest import worlds
from varimp.kernels.permutation import jumps, masks, pieces, tally
from varimp.kernels.trees import layout, predict
from varimp.work import Workers

pytestmark = pytest.mark.kernels


def test_each_kernel_compiles_once_whatever_the_input(monkeypatch):
    X, y = plain_table()
    for table, target in (
        (X, y),
        (X.to_numpy(np.float32)[:, :1], y),
        awkward_table(0, n_classes=3),
        (X[:2], y[:2]),
    ):
        for cost in (0, 1e12):
            monkeypatch.setattr("varimp.trees.curves.LEVEL_COST", cost)
            varimp.permutation(varimp.ForestRegressor(3).fit(table, target), table, target, oob=False)
    varimp.permutation(varimp.ForestRegressor(3).fit(X, y), X, y, oob=False, metric="mae")
    kernels = (
        worlds.grow_trees,
        masks.mark_rows,
        masks.sum_terms,
        tally.tally_step_losses,
        tally.tally_step_squares,
        tally.tally_terms,
        layout.lay_out,
        layout.bisect,
        predict.sum_leaves,
        pieces.trace_curves,
        jumps.find_jumps,
        tally.tally_losses,
    )
    assert [len(kernel.signatures) for kernel in kernels] == [1] * len(kernels)


def test_an_interrupt_tells_running_trees_to_stop(monkeypatch):
    flags = []

    def interrupted(seeds, data, leaders, rules, worlds, work, *buffers):
        flags.append(work.stop)
        raise KeyboardInterrupt

    X, y = plain_table()
    table = as_table(X)
    training = prepare(table, as_target(y, len(y), Regression()), Workers())
    monkeypatch.setattr("varimp.forest.growth.grow_trees", interrupted)
    with pytest.raises(KeyboardInterrupt):
        grow_forest(training, varimp.ForestRegressor().rules(*X.shape), tree_seeds(0, 5000), Workers(1))
    assert flags[0][0]
    assert len(flags) <= 3
