"""A seeded colon: a closed triangle mesh around a centre line."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sim2real_ros.errors import InputError
from sim2real_ros.sim import wall
from sim2real_ros.sim.centreline import STEP, Centreline
from sim2real_ros.sim.noise import lower_envelope

_END_RINGS = 48
_MIN_RADIUS = 0.007
"""Leaves room for a tip 12 mm wide."""


@dataclass(frozen=True)
class Colon:
    """In metres. The centre line runs from the rectum to the caecum."""

    vertices: np.ndarray
    faces: np.ndarray
    """Wound so that normals point into the lumen."""
    centreline: Centreline
    clearance: np.ndarray
    """For each point of the centre line, a radius within which there is no wall."""
    polyps: np.ndarray
    """Px3, the top of each polyp."""

    @classmethod
    def generate(cls, seed: int, length: float | None = None) -> Colon:
        """The same seed gives the same colon. It is 1.2 to 1.8 m long, unless `length` says otherwise."""
        if seed < 0:
            raise InputError(f"the seed must not be negative, but is {seed}")
        if length is not None and not 0.1 <= length <= 3:
            raise InputError(f"a colon's length must be 0.1 to 3 m, not {length}")
        rng = np.random.default_rng(seed)
        line = Centreline.generate(rng, length or rng.uniform(1.2, 1.8))

        # Every vertex lies along a direction from a point of the centre line: sideways in the tube, and fanning out
        # over a dome at each end. So the wall always encloses the line.
        dome = np.linspace(0, np.pi / 2, _END_RINGS + 2)[1:-1]
        latitude = np.concatenate([-dome[::-1], np.zeros(len(line.points)), dome]).astype(np.float32)[:, None]
        ring = np.pad(np.arange(len(line.points)), _END_RINGS, "edge")
        girth = np.cos(latitude)
        local = np.stack(
            np.broadcast_arrays(girth * np.cos(wall.ANGLES), girth * np.sin(wall.ANGLES), np.sin(latitude)), axis=-1
        )
        frames, centres = line.frames[ring].astype(np.float32), line.points[ring, None].astype(np.float32)
        directions = local @ frames.transpose(0, 2, 1)

        calibre = wall.calibre(rng, line)[ring, None].astype(np.float32)
        radius = calibre * (1 + wall.section(rng, line.distance)[ring] * girth**2)
        height, lean = wall.folds(rng, np.arange(len(ring), dtype=np.float32) * STEP)
        height *= girth**8
        height[:_END_RINGS] += wall.end_folds(rng, local[:_END_RINGS] * [1, 1, -1])
        height[-_END_RINGS:] += wall.end_folds(rng, local[-_END_RINGS:])
        radius *= (1 - height) * (1 + wall.lumps(rng, centres + directions * radius[..., None]))
        polyps, places = wall.polyps(rng, centres + directions * radius[..., None])
        radius = 0.0012 * np.logaddexp((radius - polyps) / 0.0012, _MIN_RADIUS / 0.0012)

        grid = centres + directions * radius[..., None] + (lean * girth**8)[..., None] * frames[:, None, :, 2]
        nearest = np.full(len(line.points), np.inf)
        np.minimum.at(nearest, ring, radius.min(axis=1))
        return cls(*_close(grid), line, lower_envelope(nearest, round(0.02 / STEP)), grid[tuple(places.T)])


def _close(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A watertight mesh from rings of vertices, with one more vertex at each end."""
    count = grid.shape[0] * grid.shape[1]
    here = np.arange(count, dtype=np.int32).reshape(grid.shape[:2])
    beside = np.roll(here, -1, axis=1)
    corners = [
        (here[:-1], here[1:], beside[:-1]),
        (beside[:-1], here[1:], beside[1:]),
        (here[0], beside[0], np.full_like(here[0], count)),
        (beside[-1], here[-1], np.full_like(here[0], count + 1)),
    ]
    faces = np.concatenate([np.stack(triangle, axis=-1).reshape(-1, 3) for triangle in corners])
    return np.concatenate([grid.reshape(-1, 3), grid[[0, -1]].mean(axis=1)]).astype(np.float32), faces
