"""How much of the wall has been seen."""

from __future__ import annotations

import numpy as np

from sim2real_ros.sim.raycast import Hits

_PATCH, _SIGHT = 0.003, 0.06
"""Metres. From farther off, a ray would stand for more than a patch."""


class Coverage:
    """The wall in patches, since triangles can be smaller than pixels. The two sides of a fold are different ones."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        a, b, c = (vertices.take(corner, axis=0) for corner in faces.T)
        normals = np.cross(b - a, c - a)
        axis = np.abs(normals).argmax(1)
        side = 2 * axis + (np.take_along_axis(normals, axis[:, None], 1)[:, 0] > 0)
        cells = ((a + b + c - 3 * vertices.min(0)) / (3 * _PATCH)).astype(np.int64)
        self._patch_of = np.unique(cells @ [6 << 32, 6 << 16, 6] + side, return_inverse=True)[1]
        areas = np.bincount(self._patch_of, np.linalg.norm(normals, axis=1))
        self._shares, self._seen = areas / areas.sum(), np.zeros(len(areas), bool)

    def add(self, hits: Hits) -> None:
        self._seen[self._patch_of[hits.faces[(hits.distance < _SIGHT) & ~np.isnan(hits.depth.ravel())]]] = True

    def clear(self) -> None:
        self._seen[:] = False

    @property
    def share(self) -> float:
        # A dot product would wake BLAS's threads, which then spin on the cores that the translator needs.
        return float(self._shares.sum(where=self._seen))
