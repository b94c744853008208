"""What every source of frames yields."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sim2real_ros.camera import Camera


@dataclass(frozen=True)
class Frame:
    camera: Camera
    depth: np.ndarray | None = None
    """HxW float32 z-depth in metres: NaN for no data, infinite beyond range."""
    image: np.ndarray | None = None
    """HxWx3 RGB uint8."""
    pose: np.ndarray | None = None
    """Camera-to-world, 4x4."""
