import numpy as np
import pytest
from hypothesis import given
from scipy import stats
from sklearn import metrics as sk

from tests.support import seeds, task_for
from varimp.data.target import as_target
from varimp.stats.estimate import sample_of
from varimp.stats.inference import adjust, infer
from varimp.stats.metrics import METRICS
from varimp.stats.scorers import Scorer, read_metrics

SCORER_OF = {
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "poisson": "neg_mean_poisson_deviance",
    "gamma": "neg_mean_gamma_deviance",
    "brier": "neg_brier_score",
    "log_loss": "neg_log_loss",
    "roc_auc": "roc_auc_ovr",
}
CASES = [
    (name, n) for name, metric in METRICS.items() for n in ((0,) if metric.response == "number" else (2, 3))
]


def scored(n_classes, weight):
    rng = np.random.default_rng(0)
    if n_classes:
        y = np.arange(40) % n_classes
        prediction = rng.dirichlet(np.ones(n_classes), 10).repeat(4, axis=0)
        prediction = prediction[:, 1:] if n_classes == 2 else prediction
    else:
        y, prediction = rng.uniform(1, 3, 40), rng.uniform(1, 3, (40, 1))
    return prediction, sample_of(as_target(y, 40, task_for(n_classes), sample_weight=weight), np.arange(40))


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_metrics_equal_scikit_learns(name, n_classes):
    prediction, sample = scored(n_classes, np.linspace(0.5, 2, 40))
    metric = METRICS[name]
    theirs = Scorer(
        name,
        metric.response.replace("score", "probability"),
        True,
        False,
        sk.get_scorer(SCORER_OF.get(name, name)),
    )
    sign = 1 if metric.higher_is_better else -1
    assert sign * metric.measure(prediction, sample).value == pytest.approx(
        theirs.measure(prediction, sample).value
    )


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_influence_is_the_slope_in_a_rows_weight(name, n_classes):
    weight = np.linspace(0.5, 2, 40)
    estimate = METRICS[name].measure(*scored(n_classes, weight))
    for row in (0, 7, 20):
        nudged = METRICS[name].measure(*scored(n_classes, weight * (1 + 1e-6 * (np.arange(40) == row))))
        assert estimate.influence[row] == pytest.approx((nudged.value - estimate.value) / 1e-6, abs=1e-6)


@pytest.mark.parametrize(
    ("metric", "higher_is_better"),
    [
        (sk.mean_squared_error, False),
        (sk.median_absolute_error, False),
        (sk.make_scorer(sk.median_absolute_error), False),
        (sk.explained_variance_score, True),
        ("neg_median_absolute_error", True),
        (lambda model, X, y: np.abs(model.predict(X) - y).mean(), False),
    ],
)
def test_the_direction_of_any_metric_is_found(metric, higher_is_better):
    assert read_metrics(metric, scored(0, None)[1].target)[0][0].higher_is_better == higher_is_better


@given(seeds)
def test_without_overlap_it_is_the_t_test(seed):
    rises = np.random.default_rng(seed).normal(0.2, 1, 25)
    inference = infer(np.array([rises.mean()]), np.array([rises.var() / 25]), 25)
    assert inference.p_values[0] == pytest.approx(stats.ttest_1samp(rises, 0, alternative="greater").pvalue)
    assert (inference.low[0], inference.high[0]) == pytest.approx(
        stats.ttest_1samp(rises, 0).confidence_interval()
    )


def test_the_widened_interval_agrees_with_its_test():
    inference = infer(np.linspace(-2, 8, 201), np.ones(201), 500, overlap=1)
    np.testing.assert_array_equal(inference.low > 0, inference.p_values < 0.025)


def test_adjustments():
    p_values = np.array([0.04, np.nan, 0.01, 0.03, 0.5])
    np.testing.assert_allclose(adjust(p_values, "holm"), [0.09, np.nan, 0.04, 0.09, 0.5])
    np.testing.assert_allclose(
        adjust(p_values, "fdr")[[0, 2, 3, 4]], stats.false_discovery_control(p_values[[0, 2, 3, 4]])
    )
