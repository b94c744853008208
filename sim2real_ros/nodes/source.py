"""Publishes the simulator, or a dataset over and over, on sim/*."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial

from pydantic import Field
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from sim2real_ros.camera import MAX_SIDE, Camera, find_camera
from sim2real_ros.io.datasets import open_dataset
from sim2real_ros.io.frame import Frame
from sim2real_ros.nodes.base import PipelineNode, Settings
from sim2real_ros.nodes.outlets import CAMERA_FRAME, Outlet, PoseOutlet, camera_message, image_message
from sim2real_ros.sim import Simulator


class SourceSettings(Settings):
    source: str = "sim"
    """sim, or a C3VD or SimCol3D folder."""
    rate: float = Field(30.0, ge=0.01, le=1000)
    """Frames a second."""
    seed: int = Field(0, ge=0)
    """Which colon to simulate."""
    camera: str = ""
    """A preset or a calibration file. Empty is colonoscope for the simulator, and a dataset's own."""
    width: int = Field(256, ge=0, le=MAX_SIDE)
    """The width of simulated frames, whose height follows the camera's shape. 0 is the camera's own size."""


class SourceNode(PipelineNode[SourceSettings]):
    def __init__(self) -> None:
        super().__init__("source", SourceSettings)
        camera = find_camera(self.settings.camera) if self.settings.camera else None
        self._readers = self._simulated(camera) if self.settings.source == "sim" else self._recorded(camera)
        self._depth, self._image = Outlet(self, "sim/depth", Image), Outlet(self, "sim/image", Image)
        self._info, self._pose = Outlet(self, "sim/camera_info", CameraInfo), PoseOutlet(self)
        self.create_timer(1 / self.settings.rate, self._publish)

    def _simulated(self, camera: Camera | None) -> Iterator[Callable[[bool], Frame]]:
        camera = camera or Camera.preset("colonoscope")
        width = self.settings.width or camera.width
        # Casting through the lens that CameraInfo carries makes the two agree exactly.
        simulator = Simulator(
            self.settings.seed, camera.resized(width, round(width * camera.height / camera.width)).for_ros()
        )
        return (partial(simulator.frame, index / self.settings.rate) for index in itertools.count())

    def _recorded(self, camera: Camera | None) -> Iterator[Callable[[bool], Frame]]:
        sequences = open_dataset(self.settings.source, camera)
        return itertools.cycle(partial(sequence.frame, number) for sequence in sequences for number in sequence.numbers)

    def _publish(self) -> None:
        with self.skipping_bad_frames():
            frame = next(self._readers)(self._image.wanted)
            assert frame.depth is not None
            header = Header(stamp=self.get_clock().now().to_msg(), frame_id=CAMERA_FRAME)
            # Depth goes last, so that what belongs with it is there when it arrives.
            info = camera_message(frame.camera, header)
            self._info.publish(info)
            if frame.pose is not None:
                self._pose.publish(frame.pose, header.stamp)
            if frame.image is not None:
                self._image.publish(image_message(frame.image, header))
            self._depth.publish(image_message(frame.depth, header))
            self.finished(info)

    def silence(self) -> str:
        if self.get_parameter("use_sim_time").value and not self.count_publishers("/clock"):
            return "use_sim_time is true, but nobody publishes /clock"
        return ""
