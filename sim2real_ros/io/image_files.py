"""Image files, as RGB or as they are stored."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from sim2real_ros.camera import MAX_SIDE, check_size
from sim2real_ros.errors import FrameError
from sim2real_ros.io.layouts import natural_order

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


def read_stored(path: Path, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    try:
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except (OSError, cv2.error):
        pixels = None
    if pixels is None:
        raise FrameError("file", f"{path} cannot be read as an image of at most {MAX_SIDE} pixels a side")
    check_size(pixels.shape[1], len(pixels))
    return pixels


def read_image(path: Path) -> np.ndarray:
    """HxWx3 RGB uint8, whatever the file's bit depth and channels."""
    return cv2.cvtColor(read_stored(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def find_images(folder: Path) -> list[Path]:
    """Every image under `folder` that is not hidden, in natural order."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    shown = (name for name in names if not any(part.startswith(".") for part in name.parts))
    return [
        folder / name for name in sorted(shown, key=lambda n: (natural_order(str(n.parent)), natural_order(n.name)))
    ]
