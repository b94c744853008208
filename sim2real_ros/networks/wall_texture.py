"""Texture that stays on the wall: one tile, projected along the world's three axes and blended by the normal."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sim2real_ros.networks.shading import Surface, Vector, dot

PERIOD = 0.04
"""Metres across the tile."""


class Texture(NamedTuple):
    """Each Bx1xHxW."""

    vessels: Tensor
    """0 to 1."""
    capillaries: Tensor
    """0 to 1."""
    blotches: Tensor
    """About -1 to 1."""
    grain: Tensor
    """About -1 to 1."""


class WallTexture(nn.Module):
    tile: Tensor

    def __init__(self, size: int = 512) -> None:
        super().__init__()
        self.register_buffer("tile", torch.zeros(1, len(Texture._fields), size, size, dtype=torch.uint8))

    def forward(self, wall: Surface, pose: Tensor) -> Texture:
        """`pose` is Bx4x4, camera-to-world."""
        # Nearest look-ups in an enlarged tile cost a tenth of GridSample. A runtime enlarges it once, at load.
        size = 2 * self.tile.shape[-1]
        enlarged = F.interpolate(self.tile.float() / 255, size=(size, size), mode="bilinear")
        table = enlarged.flatten(2)[0].T.contiguous().half()

        texels, weights = [], []
        for row in pose[:, :3, :, None, None, None].unbind(1):
            axis: Vector = (row[:, 0], row[:, 1], row[:, 2])
            turns = (dot(wall.points, axis) + row[:, 3]) * (1 / PERIOD)
            texels.append(((turns - turns.floor()) * size).floor().clamp(0, size - 1))
            weight = dot(wall.normals, axis)
            for _ in range(3):
                weight = weight * weight
            weights.append(weight)
        total = weights[0] + weights[1] + weights[2] + 1e-9

        planes = []
        for axis_index, weight in enumerate(weights):
            index = (texels[axis_index - 1] * size + texels[axis_index - 2]).int()
            found = F.embedding(index.flatten(1), table).float().transpose(1, 2)
            planes.append(found.unflatten(2, weight.shape[2:]) * (weight / total))
        vessels, capillaries, blotches, grain = (planes[0] + planes[1] + planes[2]).split(1, dim=1)

        # Detail finer than a pixel would shimmer, so it fades to its mean with distance and slant.
        footprint = wall.distance / (wall.facing + 0.25)
        footprint = footprint * footprint
        coarse, fine = 0.01 / (0.01 + footprint), 0.002 / (0.002 + footprint)
        return Texture(vessels * coarse, capillaries * fine, blotches * 4 - 2, (grain * 4 - 2) * coarse)
