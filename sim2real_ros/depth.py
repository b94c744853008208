"""What counts as depth inside a colon."""

from __future__ import annotations

import numpy as np

from sim2real_ros.errors import FrameError
from sim2real_ros.evaluation.metrics import median

PLAUSIBLE = (0.0005, 0.5)
"""Metres; the limits of a frame's median depth."""


def check_plausible(depth: np.ndarray) -> None:
    """Refuses HxW metres that are empty or in other units, and says what they probably are."""
    sample = depth[:: max(1, depth.shape[0] // 40), :: max(1, depth.shape[1] // 40)]
    values = sample[(sample > 0) & (sample < np.inf)]
    if not values.size:
        if (sample < 0).any():
            cause = "it is negative: z must point forward"
        else:
            cause = "it is all zero" if (sample == 0).all() else "it is all NaN, infinite or zero"
        raise FrameError("empty", f"the depth frame holds no depth: {cause}")
    typical = median(values)
    if not PLAUSIBLE[0] <= typical <= PLAUSIBLE[1]:
        raise FrameError(
            "units",
            f"a median depth of {typical:.3g} m is implausible in a colon. {_guess(typical, float(values.max()))} "
            "Set depth_scale to the metres that one unit stands for",
        )


def _guess(typical: float, largest: float) -> str:
    if typical < PLAUSIBLE[0]:
        return "It may have been scaled twice."
    if largest <= 1:
        return "It may be a z-buffer, or normalised or inverted to 0..1, rather than linear depth."
    if typical < 5:
        return "It may be in centimetres (depth_scale 0.01)."
    return "It may be in millimetres (depth_scale 0.001) or, as 16UC1, C3VD's encoding (depth_scale 1.5259e-6)."
