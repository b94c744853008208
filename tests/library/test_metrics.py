import numpy as np
import pytest

from sim2real_ros.evaluation.metrics import score_depth


def test_scores_worked_out_by_hand():
    truth = np.array([[10, 20, 60], [np.nan, np.inf, 30]]) / 1000
    estimate = np.array([[4, 10, 80], [5, 5, np.nan]]) / 1000
    score = score_depth(estimate, truth, max_depth=0.1)
    # Scaled by 20 / 10 and clamped, the estimate is 8, 20 and 100.
    assert score.scale == pytest.approx(2)
    assert score.median_scaled.rmse_mm == pytest.approx(np.sqrt((4 + 0 + 1600) / 3))
    assert score.median_scaled.abs_rel == pytest.approx((0.2 + 0 + 40 / 60) / 3)
    assert score.metric.rmse_mm == pytest.approx(np.sqrt((36 + 100 + 400) / 3))
    assert score.missing == pytest.approx(1 / 4)


def test_nothing_to_score():
    assert score_depth(np.full((2, 2), np.nan), np.full((2, 2), 0.02)) is None
