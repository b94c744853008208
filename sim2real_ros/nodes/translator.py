"""sim/depth to translated/image."""

from __future__ import annotations

from typing import Literal

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, Image

from sim2real_ros.geometry import BODY_TO_OPTICAL, pose_from_quaternion
from sim2real_ros.inference.translator import Translator
from sim2real_ros.io.messages import stamp_of
from sim2real_ros.nodes.inlet import Inlet
from sim2real_ros.nodes.inputs import DepthInput, DepthSettings
from sim2real_ros.nodes.model_node import ModelNode, ModelSettings
from sim2real_ros.nodes.outlets import Outlet, camera_message, image_message
from sim2real_ros.pairing import PoseHistory

_POSE_PATIENCE = 0.02


class TranslatorSettings(ModelSettings, DepthSettings):
    pose_axes: Literal["optical", "body"] = "optical"
    """The axes of sim/pose: optical (z forward, y down) or body (x forward, z up)."""


class TranslatorNode(ModelNode[TranslatorSettings, Translator]):
    def __init__(self) -> None:
        super().__init__("translator", TranslatorSettings, Translator)
        self._depth = DepthInput(self, self.settings, with_camera=True)
        self.camera = self._depth.camera
        self._poses, self._unpaired = PoseHistory(), 0
        self._pose_inlet = Inlet(self, "sim/pose", PoseStamped, self._receive_pose, depth=100)
        self._image = Outlet(self, "translated/image", Image)
        self._info = Outlet(self, "translated/camera_info", CameraInfo)
        self.listen("sim/depth")

    def _receive_pose(self, message: PoseStamped) -> None:
        p, q = message.pose.position, message.pose.orientation
        with self.skipping_bad_frames():
            pose = pose_from_quaternion((p.x, p.y, p.z), (q.x, q.y, q.z, q.w))
            self._poses.add(stamp_of(message), pose @ BODY_TO_OPTICAL if self.settings.pose_axes == "body" else pose)

    def patience(self, message: Image) -> float:
        return _POSE_PATIENCE if self._pose_inlet.connected and not self._poses.covers(stamp_of(message)) else 0.0

    def process(self, message: Image) -> None:
        depth = self._depth.decode(message)
        camera = self.camera.of(depth)
        image = self.model(depth, camera, self._poses.at(stamp_of(message)), **self.controls)
        self._unpaired += not self._poses.covers(stamp_of(message))
        self._info.publish(camera_message(camera, message.header))
        self._image.publish(image_message(image, message.header))

    def figures(self) -> dict[str, object]:
        return super().figures() | {"without_pose": self._unpaired}
