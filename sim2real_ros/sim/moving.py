"""A wall that breathes and contracts, without rebuilding its whole mesh for each frame."""

from __future__ import annotations

import math

import numpy as np

from sim2real_ros.errors import InputError
from sim2real_ros.sim.anatomy import Anatomy
from sim2real_ros.sim.centreline import STEP
from sim2real_ros.sim.probe import TIP_RADIUS
from sim2real_ros.sim.raycast import RayCaster, Trace

_BREATH_SECONDS, _BREATH_SQUEEZE = 4.0, 0.12
_BREATH_AXIS = np.array([0.6, 0.8, 0], np.float32)
_WAVE_SPEED, _WAVE_SPACING, _WAVE_REACH, _WAVE_DEPTH = 0.008, 0.4, 0.018, 0.7
_LEFT_OPEN = TIP_RADIUS + 0.002


class Wall:
    """Hands out the wall as it is at a moment."""

    def __init__(self, anatomy: Anatomy, breathing: float, peristalsis: float) -> None:
        self._anatomy, self._breathing, self._peristalsis = anatomy, breathing, peristalsis
        if not peristalsis:
            return
        if anatomy.colon is None:
            raise InputError("peristalsis travels along the centre line, so it needs `centreline`")
        from scipy.spatial import KDTree

        self._points = anatomy.colon.centreline.points
        nearest = KDTree(self._points).query(anatomy.vertices)[1]
        self._along, self._outward = nearest * STEP, (anatomy.vertices - self._points[nearest]).astype(np.float32)
        self._face_along = self._along[anatomy.faces[:, 0]]

    def at(self, seconds: float, tip: np.ndarray) -> RayCaster:
        if not (self._breathing or self._peristalsis):
            return self._anatomy.caster
        squeeze = self._breathing * _BREATH_SQUEEZE * math.sin(2 * math.pi * seconds / _BREATH_SECONDS)
        return _Moment(self._anatomy.caster, squeeze, *self._contraction(seconds, tip))

    def _contraction(self, seconds: float, tip: np.ndarray) -> tuple[RayCaster | None, np.ndarray]:
        """The wave nearest the tip, as a ring that stands inside the resting wall and so hides it."""
        if not self._peristalsis:
            return None, np.empty(0)
        here = STEP * np.linalg.norm(self._points - tip, axis=1).argmin()
        crest = here + (0.1 - _WAVE_SPEED * seconds - here + _WAVE_SPACING / 4) % _WAVE_SPACING - _WAVE_SPACING / 4
        faces = np.flatnonzero(np.abs(self._face_along - crest) < _WAVE_REACH)
        if not len(faces):
            return None, faces
        used, corners = np.unique(self._anatomy.faces[faces], return_inverse=True)
        outward = self._outward[used]
        spare = np.maximum(1 - _LEFT_OPEN / np.linalg.norm(outward, axis=1), 0)
        bell = np.cos(np.pi / 2 * np.clip((self._along[used] - crest) / (0.9 * _WAVE_REACH), -1, 1)) ** 2
        moved = self._anatomy.vertices[used] - outward * (self._peristalsis * _WAVE_DEPTH * spare * bell)[:, None]
        return RayCaster(moved, corners.reshape(-1, 3)), faces


class _Moment(RayCaster):
    def __init__(self, resting: RayCaster, squeeze: float, ring: RayCaster | None, ring_faces: np.ndarray) -> None:
        self.__dict__.update(resting.__dict__)
        self._squeeze, self._ring, self._ring_faces = squeeze, ring, ring_faces

    def trace(self, origin: np.ndarray, directions: np.ndarray) -> Trace:
        # Squeezing space about the tip keeps rays straight, so it bends the rays and leaves the mesh alone.
        resting = directions + np.outer(directions @ _BREATH_AXIS, _BREATH_AXIS) * np.float32(self._squeeze)
        stretch = np.linalg.norm(resting, axis=1)
        resting /= stretch[:, None]
        found = super().trace(origin, resting)
        if self._ring:
            ring = self._ring.trace(origin, resting)
            ring = ring._replace(faces=self._ring_faces[ring.faces])
            found = Trace(*(np.where(ring.distance < found.distance, a, b) for a, b in zip(ring, found, strict=True)))
        return found._replace(distance=found.distance / stretch)
