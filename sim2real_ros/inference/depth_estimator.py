"""An endoscope image to depth."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sim2real_ros.camera import Camera
from sim2real_ros.errors import FrameError
from sim2real_ros.inference.model import Model, check_frame, resized


@dataclass(frozen=True)
class Estimate:
    depth: np.ndarray
    """HxW float32 z-depth; NaN where the lens has no ray."""
    confidence: np.ndarray | None
    """HxW float32, 0 to 1. None for a model that has none."""
    metric: bool
    """True for metres, false for relative depth."""


class DepthEstimator(Model):
    kind = "depth"

    @property
    def metric(self) -> bool:
        return self.bundle.manifest.units == "metres"

    def __call__(self, image: np.ndarray, camera: Camera, **controls: float) -> Estimate:
        """From an HxWx3 RGB uint8 image; the estimate has its size."""
        image = np.asarray(image)
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8:
            raise FrameError("encoding", f"an image must be HxWx3 RGB uint8, not {image.dtype} of shape {image.shape}")
        size = check_frame(image, camera)
        outputs = self._run(camera, controls, image=resized(np.ascontiguousarray(image), self.size)[None])
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise FrameError("model", f"{self.bundle.folder.name} gave NaN on back end {self.backend}")

        depth, confidence = outputs["depth"][0, 0], outputs.get("confidence")
        covered = camera.resized(*self.size).covered
        depth[~covered] = np.nan
        if confidence is not None:
            confidence = resized(confidence[0, 0] * covered, size)
        return Estimate(resized(depth, size), confidence, self.metric)
