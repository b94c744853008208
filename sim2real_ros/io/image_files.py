"""Image files, as RGB or as they are stored."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from sim2real_ros.errors import FrameError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


def read_stored(path: Path, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    pixels = cv2.imread(str(path), flags)
    if pixels is None:
        raise FrameError("file", f"{path} cannot be read as an image")
    return pixels


def read_image(path: Path) -> np.ndarray:
    """HxWx3 RGB uint8, whatever the file's bit depth and channels."""
    return cv2.cvtColor(read_stored(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
