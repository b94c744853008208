"""Makes anyone's depth fit for taking normals: at the model's size, without stair steps or pinholes."""

from __future__ import annotations

import cv2
import numpy as np

FAR = 1.0
"""Metres. Depth from here on, infinity included, is beyond range."""
_MAX_STEP = 0.002
_PINHOLE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))


def repaired(depth: np.ndarray, width: int, height: int) -> np.ndarray:
    """Float32 depth of the given size, zero where too much is missing to fill in."""
    step = stair_step(depth)
    beyond, farthest = None, 0
    # Most frames lie wholly within range, and then nothing is copied at their full size.
    if np.fmax.reduce(depth, axis=None) >= FAR or np.fmin.reduce(depth, axis=None) <= 0:
        beyond = depth >= FAR
        farthest = depth.max(where=depth < FAR, initial=0) if beyond.any() else 0
        depth = np.minimum(depth, np.float32(farthest or FAR))
        # Interpolation spreads NaN, so no pixel is a blend of depth and no data.
        depth[depth <= 0] = np.nan
    depth = cv2.resize(depth, (width, height), interpolation=cv2.INTER_LINEAR)
    missing = np.isnan(depth)
    holes = missing.any()
    if holes:
        depth = _filled(depth, missing)
    if step:
        depth = _without_steps(depth, step)
    if beyond is not None and farthest:
        # The wall goes on where the range ends, so it recedes from there; a jump would show as a black patch.
        beyond = cv2.resize(beyond.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        inward = cv2.distanceTransform(beyond, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) / (0.15 * width)
        depth = np.minimum(depth * (1 + cv2.GaussianBlur(np.square(np.minimum(inward, 99)), (0, 0), 2)), FAR)
    if holes:
        depth[cv2.morphologyEx(missing.view(np.uint8), cv2.MORPH_OPEN, _PINHOLE).view(bool)] = 0
    return depth


def stair_step(depth: np.ndarray) -> float:
    """The spacing of the levels that depth was rounded to, or zero where it shows no plateaus."""
    rows = depth[:: max(1, len(depth) // 48)]
    middle = rows[:, 1:-1]
    flat = middle[(middle == rows[:, :-2]) & (middle == rows[:, 2:])]
    levels = np.unique(flat[(flat > 0) & (flat < FAR)])
    if len(levels) < 2:
        return 0.0
    step = float(np.percentile(np.diff(levels), 30))
    return step if 1e-5 < step <= _MAX_STEP else 0.0


def _filled(depth: np.ndarray, missing: np.ndarray) -> np.ndarray:
    known = (~missing).astype(np.float32)
    depth = np.where(missing, np.float32(0), depth)
    weight = cv2.GaussianBlur(known, (5, 5), 0.8)
    nearby = cv2.GaussianBlur(depth, (5, 5), 0.8)
    # What no neighbour reaches is taken from ever coarser copies.
    coarse: np.ndarray | float = FAR
    if min(depth.shape) > 2 and not weight.all():
        half_weight = cv2.pyrDown(known)
        half = _filled(cv2.pyrDown(depth) / np.maximum(half_weight, 1e-9), half_weight == 0)
        coarse = cv2.resize(half, depth.shape[::-1], interpolation=cv2.INTER_LINEAR)
    depth = np.where(missing, (nearby + 1e-9 * coarse) / (weight + 1e-9), depth)
    # Relaxing toward the neighbours' mean continues a slope through a hole, where a blur would leave a dent.
    for _ in range(6):
        np.copyto(depth, cv2.blur(depth, (3, 3)), where=missing)
    return depth


def _without_steps(depth: np.ndarray, step: float) -> np.ndarray:
    """Evens out bends in the surface that are small enough to come from rounding, from wide to narrow.

    Second differences leave slopes alone. At an edge they are large and so ignored, but one of the four directions
    always runs nearly along the edge and smooths the steps beside it.
    """
    unit, margin = np.float32(1.2 * step), 6
    level = np.pad(depth, margin, "edge") / unit
    height, width = level.shape
    for reach in (8, 4, 2, 1):
        for dy, dx in ((0, reach), (reach, 0), (reach, reach), (reach, -reach)):
            before, here, after = (
                level[dy + i * dy : height - dy + i * dy, abs(dx) + i * dx : width - abs(dx) + i * dx]
                for i in (-1, 0, 1)
            )
            bend = before + after - 2 * here
            here += 0.27 * bend / (1 + np.square(np.square(bend)))
    return level[margin:-margin, margin:-margin] * unit
