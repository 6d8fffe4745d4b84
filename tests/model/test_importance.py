import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

from tilewright_model import importance


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_correlations_are_spearmans_within_each_shape(seed):
    rng = np.random.default_rng(seed)
    groups = np.sort(rng.integers(0, 6, 60))
    values, times = rng.integers(0, 3, 60).astype(float), rng.integers(1, 9, 60).astype(float)
    values[rng.random(60) < seed % 3 / 10] = np.nan
    expected = []
    for group in range(6):
        x, y = (array[(groups == group) & np.isfinite(values)] for array in (values, times))
        if len(x) >= importance.MIN_FOR_CORRELATION and len(set(x)) > 1 and len(set(y)) > 1:
            expected.append(spearmanr(x, y).statistic)
    found = importance.correlations(values, groups, importance.ranks(times, groups))
    assert found.tolist() == pytest.approx(expected)


def test_a_parameter_matters_though_its_best_value_differs_by_shape():
    rng = np.random.default_rng(0)
    groups, configs = np.repeat([0, 1], 150), rng.integers(0, 4, (300, 3))
    times = np.where(groups, configs[:, 1], -configs[:, 1]) + 50 * groups + rng.normal(0, 0.1, 300)
    shapes = np.array([[0], [1]])
    found = importance.importance(configs, shapes, groups, times)
    assert found.shares[1] > 0.9 and found.explained > 0.9
    assert importance.importance(configs, shapes, groups, rng.normal(size=300)).explained < 0.1
    assert importance.importance(configs, shapes, groups, groups * 1.0) is None
