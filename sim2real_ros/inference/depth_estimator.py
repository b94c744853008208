"""An endoscope image to depth."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_ros.camera import Camera
from sim2real_ros.errors import FrameError
from sim2real_ros.field_of_view import FieldOfView
from sim2real_ros.inference.model import Model, check_frame, checked_image
from sim2real_ros.pixels import resized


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

    def __call__(
        self, image: np.ndarray, camera: Camera, view: FieldOfView | None = None, **controls: float
    ) -> Estimate:
        """From an HxWx3 RGB uint8 image; the estimate has its size. With `view`, it is NaN outside that."""
        image = checked_image(image)
        size = check_frame(image, camera)
        if view is None or view.whole:
            return self._estimate(image, camera, controls)
        if view.mask.shape != image.shape[:2]:
            raise FrameError("size", f"the field of view is for {view.mask.shape}, but the image is {image.shape[:2]}")
        left, top, width, height = view.box
        depth, confidence = np.full(size[::-1], np.nan, np.float32), np.zeros(size[::-1], np.float32)
        if min(width, height) < 2:
            return Estimate(depth, confidence if self.bundle.manifest.confidence else None, self.metric)
        box = (slice(top, top + height), slice(left, left + width))
        inside = self._estimate(image[box], camera.resized(*size).cropped(*view.box), controls)
        cv2.copyTo(inside.depth, view.mask[box], depth[box])
        if inside.confidence is None:
            return Estimate(depth, None, self.metric)
        cv2.copyTo(inside.confidence, view.mask[box], confidence[box])
        return Estimate(depth, confidence, self.metric)

    def _estimate(self, image: np.ndarray, camera: Camera, controls: Mapping[str, float]) -> Estimate:
        size = (image.shape[1], len(image))
        outputs = self._run(camera, controls, image=self._graph_image(image))
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise FrameError("model", f"{self.bundle.folder.name} gave NaN on back end {self.backend}")

        depth = resized(outputs["depth"][0, 0], size)
        confidence = resized(outputs["confidence"][0, 0], size) if "confidence" in outputs else None
        # Most lenses cover the frame, and then its rays are not needed at full size.
        if not camera.resized(*self.size).covered.all():
            covered = camera.resized(*size).covered & (depth > 0)
            depth[~covered] = np.nan
            confidence = None if confidence is None else confidence * covered
        return Estimate(depth, confidence, self.metric)
