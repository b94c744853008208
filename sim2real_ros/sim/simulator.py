"""A colon, a camera and a moving scope, as a source of frames."""

from __future__ import annotations

from sim2real_ros.camera import Camera
from sim2real_ros.io.frame import Frame
from sim2real_ros.sim.colon import Colon
from sim2real_ros.sim.raycast import RayCaster
from sim2real_ros.sim.scope import Examination


class Simulator:
    def __init__(self, seed: int = 0, camera: Camera | None = None) -> None:
        self.camera = camera or Camera.preset("colonoscope")
        self.colon = Colon.generate(seed)
        self._caster = RayCaster(self.colon.vertices, self.colon.faces)
        self._examination = Examination(self.colon, seed)

    def frame(self, seconds: float, render: bool = True) -> Frame:
        """The view at a time in the examination: depth, pose and, with `render`, a plain image."""
        pose = self._examination.pose(seconds)
        hits = self._caster.cast(self.camera, pose)
        return Frame(self.camera, hits.depth, self._caster.render(hits) if render else None, pose)
