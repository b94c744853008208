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
        # They mostly miss the cache, so the three fine layers share one float, a byte each; blotches need no enlarging.
        size, tile = 2 * self.tile.shape[-1], self.tile.float()
        enlarged = F.interpolate(tile, size=(size, size), mode="bilinear").round()[0]
        fine_table, coarse_table = (
            (enlarged[0] + enlarged[1] / 256 + enlarged[3] / 65536).flatten(),
            tile[0, 2].flatten(),
        )

        texels, weights = [], []
        for row in pose[:, :3, :, None, None, None].unbind(1):
            axis: Vector = (row[:, 0], row[:, 1], row[:, 2])
            turns = (dot(wall.points, axis) + row[:, 3]) * (1 / PERIOD)
            texels.append(((turns - turns.floor()) * size).floor().clamp(0, size - 1))
            weight = dot(wall.normals, axis)
            for _ in range(3):
                weight = weight * weight
            weights.append(weight)
        total = (weights[0] + weights[1] + weights[2] + 1e-9) * 255

        planes = []
        halves = [(texel * 0.5).floor() for texel in texels]
        for index, weight in enumerate(weights):
            packed = _look_up(fine_table, texels[index - 1] * size + texels[index - 2])
            rest = (packed - (first := packed.floor())) * 256
            blotch = _look_up(coarse_table, halves[index - 1] * (size // 2) + halves[index - 2])
            second, share = rest.floor(), weight / total
            planes.append([layer * share for layer in (first, second, blotch, rest - second)])
        vessels, capillaries, blotches, grain = (x + y + z for x, y, z in zip(*planes, strict=True))

        # Detail finer than a pixel would shimmer, so it fades to its mean with distance and slant.
        footprint = wall.distance / (wall.facing + 0.25)
        footprint = footprint * footprint
        coarse, fine = 0.01 / (0.01 + footprint), 0.002 / (0.002 + footprint)
        return Texture(vessels * coarse, capillaries * fine, blotches * 4 - 2, (grain * 1024 - 2) * coarse)


def _look_up(table: Tensor, index: Tensor) -> Tensor:
    return table.gather(0, index.flatten().long()).view_as(index)
