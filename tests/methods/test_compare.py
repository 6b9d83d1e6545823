import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import stats

import varimp
from tests.support import seeds
from tests.tables import REAL_FOLDER
from varimp import Importance, InputError

PUBLISHED = REAL_FOLDER.parent / "reference" / "published-titanic-comparison.csv"


@pytest.mark.skipif(not PUBLISHED.exists(), reason=f"there is no {PUBLISHED}")
def test_reproduces_the_published_titanic_comparison():
    figures = pd.read_csv(PUBLISHED, index_col="feature")
    methods = ["drop_column", "split_count", "impurity", "permutation", "true_permutation"]
    result = varimp.compare(
        {method: figures[method].to_dict() for method in methods}, reference="drop_column"
    )
    assert result.summary["spearman"].round(2).tolist() == [0.49, 0.41, 0.45, 0.43]
    for method, sign_errors in (("impurity", 4), ("true_permutation", 17)):
        untied = figures[
            ~(figures[method].duplicated(keep=False) | figures["drop_column"].duplicated(keep=False))
        ]
        assert len(untied) == 27
        assert (
            result.table(method).loc[untied.index, "shift"].tolist()
            == untied[f"{method}_printed_shift"].tolist()
        )
        assert result.summary.loc[method, "sign_errors"] == sign_errors


def test_a_worked_example():
    result = varimp.compare(
        {"drop": {"a": 3, "b": 2, "c": 0, "d": -1}, "gain": {"d": 9, "c": 0, "b": 1, "a": 5}}, top=2
    )
    assert result.table("gain").to_dict("list") == {
        "reference_rank": [1, 2, 3, 4],
        "rank": [2, 3, 4, 1],
        "shift": [1, 1, 1, -3],
        "same_sign": [True, True, True, False],
    }
    assert result.summary.loc["gain"].tolist() == pytest.approx([-0.2, 0, 0.5, 1])
    assert result.reliability is None


@given(seeds)
def test_spearman_matches_scipy_and_ignores_the_order_of_tied_columns(seed):
    first, second = np.random.default_rng(seed).integers(-3, 4, (2, 15)).tolist()
    summary = varimp.compare({"a": dict(enumerate(first)), "b": dict(enumerate(second))}).summary
    backwards = varimp.compare(
        {"a": dict(enumerate(first[::-1])), "b": dict(enumerate(second[::-1]))}
    ).summary
    assert summary.loc["b", "spearman"] == pytest.approx(stats.spearmanr(first, second).statistic)
    pd.testing.assert_frame_equal(summary, backwards)


def test_reliability_from_halves_and_the_sign_of_a_ratio():
    names = tuple("abcd")
    reference = Importance.of(
        "drop", names, np.array([4.0, 3, 2, -1]), halves=np.array([[4, 4], [3, 2], [2, 3], [1, 1]])
    )
    ratio = Importance.of("ratio", names, np.array([1.4, 1.3, 0.9, 0.8]), form="ratio")
    result = varimp.compare({"drop": reference, "ratio": ratio})
    assert result.reliability == pytest.approx(2 * 0.8 / 1.8)
    assert result.ceiling == pytest.approx(result.reliability**0.5)
    assert result.summary.loc["ratio", "sign_errors"] == 1


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"a": 1}, "only one has 'b'"),
        ({"a": 1, "b": np.nan}, "no finite value for 'b'"),
        ([1, 2], "map each feature"),
    ],
)
def test_refusals(other, message):
    with pytest.raises(InputError, match=message):
        varimp.compare({"first": {"a": 1, "b": 2}, "other": other})
