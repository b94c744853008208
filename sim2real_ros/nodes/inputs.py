"""The inputs that several nodes share: a stream's camera, and depth in the user's own units."""

from __future__ import annotations

from typing import Any

import numpy as np
from pydantic import Field
from sensor_msgs.msg import CameraInfo

from sim2real_ros.camera import Camera, find_camera
from sim2real_ros.depth import check_plausible
from sim2real_ros.errors import FrameError
from sim2real_ros.io.messages import decode_camera, decode_depth
from sim2real_ros.nodes.base import PipelineNode, Settings
from sim2real_ros.nodes.inlet import Inlet

IMAGE_TOPICS = {"translated": "translated/image", "camera": "camera/image_raw", "sim": "sim/image"}


class CameraSettings(Settings):
    camera: str = ""
    """A preset or a calibration file, in place of the camera_info topic."""


class DepthSettings(CameraSettings):
    depth_scale: float = Field(0.0, ge=0)
    """Metres that one unit of sim/depth stands for. 0 follows REP 118: 32FC1 in metres, 16UC1 in millimetres."""
    depth_is_range: bool = False
    """sim/depth is measured along each ray, not along z."""


class CameraInput:
    """The `camera` parameter, or else the latest CameraInfo, whatever its stamp."""

    def __init__(self, node: PipelineNode[Any], topic: str, settings: CameraSettings) -> None:
        self._fixed = find_camera(settings.camera) if settings.camera else None
        self._info: CameraInfo | None = None
        if not self._fixed:
            self._inlet = Inlet(node, topic, CameraInfo, self._receive).also_at_once()

    def _receive(self, info: CameraInfo) -> None:
        self._info = info

    @property
    def known(self) -> bool:
        return bool(self._fixed or self._info)

    def of(self, pixels: np.ndarray) -> Camera:
        height, width = pixels.shape[:2]
        if self._fixed:
            return self._fixed.resized(width, height)
        if self._info is None:
            raise FrameError(
                "intrinsics",
                f"no intrinsics: nothing has come on {self._inlet.topic}. Publish a CameraInfo there, or set the "
                "`camera` argument to a calibration file or a preset such as colonoscope",
            )
        return decode_camera(self._info, width, height)


class DepthInput:
    """Turns `sim/depth` messages into z-depth in metres."""

    def __init__(self, node: PipelineNode[Any], settings: DepthSettings, with_camera: bool = False) -> None:
        self._settings = settings
        if with_camera or settings.depth_is_range:
            self.camera = CameraInput(node, "sim/camera_info", settings)

    def decode(self, message: Any) -> np.ndarray:
        depth = decode_depth(message, self._settings.depth_scale)
        check_plausible(depth)
        if self._settings.depth_is_range:
            depth *= self.camera.of(depth).rays[..., 2]
        return depth
