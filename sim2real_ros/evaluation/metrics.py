"""Errors of one depth map against the truth."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Errors:
    rmse_mm: float
    abs_rel: float


@dataclass(frozen=True)
class Score:
    metric: Errors
    """Of the estimate as it is."""
    median_scaled: Errors
    """Of the estimate times `scale`."""
    scale: float
    """median(truth) / median(estimate)."""
    missing: float
    """The share of valid pixels that got no estimate."""


def score_depth(estimate: np.ndarray, truth: np.ndarray, max_depth: float = math.inf) -> Score | None:
    """Scores at the truth's size, over its valid pixels, with the estimate clamped to `max_depth` metres.

    None where no pixel has both a truth and an estimate.
    """
    if estimate.shape != truth.shape:
        estimate = cv2.resize(estimate, truth.shape[::-1], interpolation=cv2.INTER_LINEAR)
    valid = (truth > 0) & (truth < max_depth)
    both = valid & (estimate > 0) & (estimate < math.inf)
    if not both.any():
        return None
    estimate, truth = estimate[both], truth[both]

    def errors(scale: float) -> Errors:
        difference = np.minimum(estimate * scale, max_depth) - truth
        return Errors(1000 * math.sqrt(np.square(difference).mean()), float((np.abs(difference) / truth).mean()))

    scale = float(np.median(truth) / np.median(estimate))
    return Score(errors(1), errors(scale), scale, 1 - len(truth) / int(np.count_nonzero(valid)))


def median_scale(estimate: np.ndarray, truth: np.ndarray) -> float:
    """`Score.scale` from every 16th pixel: for pictures, not for figures."""
    score = score_depth(estimate[::4, ::4], truth[::4, ::4])
    return score.scale if score else 1.0
