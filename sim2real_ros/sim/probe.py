"""Feels for the wall all around a point, with rays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sim2real_ros.sim.raycast import RayCaster

TIP_RADIUS = 0.006


def _all_around(count: int) -> np.ndarray:
    z, turn = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z], 1).astype(np.float32)


_DIRECTIONS = _all_around(400)
"""Ten degrees apart: 1 mm on the tip's surface, which is finer than the thinnest fold."""


class Probe(NamedTuple):
    distances: np.ndarray

    @classmethod
    def at(cls, caster: RayCaster, point: np.ndarray) -> Probe:
        return cls(np.abs(caster.trace(point, _DIRECTIONS).distance))

    @property
    def nearest(self) -> float:
        return float(self.distances.min())

    @property
    def toward_wall(self) -> np.ndarray:
        """The mean direction of the nearest rays, which is truer than any one's."""
        mean = np.exp((self.nearest - self.distances) / 0.00005) @ _DIRECTIONS
        return mean / (np.linalg.norm(mean) + 1e-9)

    @property
    def enclosed(self) -> bool:
        """A scanned colon has holes, so a few rays may escape."""
        return bool(np.isinf(self.distances).mean() < 0.25)
