"""Pictures for people: depth and error in colour, side by side."""

from __future__ import annotations

import cv2
import numpy as np

_NEAR, _FAR = 0.003, 0.15
_LARGEST_ERROR = 0.01


def _coloured(share: np.ndarray, colour_map: int) -> np.ndarray:
    known = ~np.isnan(share)
    levels = (np.fmax(np.minimum(share, 1), 0) * 255).astype(np.uint8)
    picture = cv2.cvtColor(cv2.applyColorMap(levels, colour_map), cv2.COLOR_BGR2RGB)
    return cv2.bitwise_and(picture, picture, mask=known.view(np.uint8))


def depth_picture(depth: np.ndarray) -> np.ndarray:
    """Red at 3 mm to blue at 150 mm, on a log scale; black for no data."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return _coloured(np.log(_FAR / depth) / np.float32(np.log(_FAR / _NEAR)), cv2.COLORMAP_TURBO)


def error_picture(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Black for none to yellow at 10 mm."""
    with np.errstate(invalid="ignore"):
        error = np.where(np.isinf(truth), np.nan, np.abs(estimate - truth))
    return _coloured(error / _LARGEST_ERROR, cv2.COLORMAP_INFERNO)


def side_by_side(panels: dict[str, np.ndarray]) -> np.ndarray:
    """Pictures of one size, each under its caption."""
    sheet = np.hstack(list(panels.values()))
    for index, caption in enumerate(panels):
        corner = (index * sheet.shape[1] // len(panels) + 6, 16)
        for shift, colour in ((1, (0, 0, 0)), (0, (255, 255, 255))):
            place = (corner[0] + shift, corner[1] + shift)
            cv2.putText(sheet, caption, place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)
    return sheet
