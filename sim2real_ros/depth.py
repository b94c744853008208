"""What counts as depth inside a colon."""

from __future__ import annotations

import numpy as np

from sim2real_ros.errors import FrameError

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
    median = float(np.partition(values, values.size // 2)[values.size // 2])
    if not PLAUSIBLE[0] <= median <= PLAUSIBLE[1]:
        raise FrameError(
            "units",
            f"a median depth of {median:.3g} m is implausible in a colon. {_guess(median, float(values.max()))} "
            "Set depth_scale to the metres that one unit stands for",
        )


def _guess(median: float, largest: float) -> str:
    if median < PLAUSIBLE[0]:
        return "It may have been scaled twice."
    if largest <= 1:
        return "It may be a z-buffer, or normalised or inverted to 0..1, rather than linear depth."
    if median < 5:
        return "It may be in centimetres (depth_scale 0.01)."
    return "It may be in millimetres (depth_scale 0.001) or, as 16UC1, C3VD's encoding (depth_scale 1.5259e-6)."
