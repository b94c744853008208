"""Input, translation, depth and error side by side, on preview. It listens only while someone watches."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import Field
from sensor_msgs.msg import Image

from sim2real_ros import panels
from sim2real_ros.evaluation.metrics import median_scale
from sim2real_ros.inference.model import resized
from sim2real_ros.io.messages import decode_depth, decode_image, stamp_of
from sim2real_ros.nodes.base import PipelineNode
from sim2real_ros.nodes.inlet import Inlet
from sim2real_ros.nodes.inputs import IMAGE_TOPICS, DepthInput, DepthSettings
from sim2real_ros.nodes.outlets import Outlet, image_message
from sim2real_ros.pairing import Matcher

_TYPICAL_DEPTH = 0.02


class PreviewSettings(DepthSettings):
    input: Literal["translated", "camera", "sim"] = "translated"
    """Which images to show. With camera there is no true depth, and so no first or last panel."""
    height: int = Field(256, ge=32, le=2160)
    """Pixels."""


class PreviewNode(PipelineNode[PreviewSettings]):
    def __init__(self) -> None:
        super().__init__("preview", PreviewSettings)
        self._preview = Outlet(self, "preview", Image)
        self._truth = DepthInput(self, self.settings)
        streams = {"image": IMAGE_TOPICS[self.settings.input]}
        if self.settings.input != "camera":
            streams["truth"] = "sim/depth"
        self._matcher = Matcher([*streams, "estimate"])
        inlet = partial(Inlet, self, kind=Image, wanted=lambda: self._preview.wanted)
        self._inlets = [inlet(topic, callback=partial(self._receive, name), depth=4) for name, topic in streams.items()]
        self._inlets[0].also_compressed()
        self._metric, self._relative = (
            inlet(f"estimate/{name}", callback=partial(self._receive, "estimate"), counted=True)
            for name in ("depth", "relative_depth")
        )

    def _receive(self, stream: str, message: Any) -> None:
        if found := self._matcher.add(stream, stamp_of(message), message):
            with self.skipping_bad_frames():
                self._preview.publish(image_message(self._draw(found), found["estimate"].header))
                self.finished(message)

    def _draw(self, found: dict[str, Any]) -> np.ndarray:
        image, height = decode_image(found["image"]), self.settings.height
        size = (min(max(2, round(height * image.shape[1] / image.shape[0])), 4 * height), height)
        image = resized(image, size)
        estimate = cv2.resize(decode_depth(found["estimate"]), size, interpolation=cv2.INTER_NEAREST)
        caption, shown = "estimate", estimate
        if self._relative.connected:
            caption, shown = "relative depth", estimate * median_scale(estimate, np.full_like(estimate, _TYPICAL_DEPTH))
        if "truth" not in found:
            return panels.side_by_side({"input": image, caption: panels.depth_picture(shown)})
        truth = cv2.resize(self._truth.decode(found["truth"]), size, interpolation=cv2.INTER_NEAREST)
        return panels.side_by_side(
            {
                "input depth": panels.depth_picture(truth),
                f"{self.settings.input} image": image,
                caption: panels.depth_picture(shown),
                "error, median-scaled": panels.error_picture(estimate * median_scale(estimate, truth), truth),
            }
        )

    def silence(self) -> str:
        inlets = [*self._inlets, self._relative if self._relative.connected else self._metric]
        return next((inlet.silence() for inlet in inlets if not inlet.connected), "") if self._preview.wanted else ""
