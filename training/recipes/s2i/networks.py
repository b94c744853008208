"""G makes a photo from the source, which is depth or the simulator's picture; F goes back; two judges look on."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sim2real_ros.networks.cycle import DepthToImage, ImageToDepth, ImageToImage
from training.discriminators import initialised, patch_gan
from training.recipes.s2i.aids import jittered, start_smooth
from training.recipes.s2i.settings import CycleSettings, reads_depth


class Cycle(NamedTuple):
    """With Z for the source and I for the photo."""

    fake_photo: Tensor
    """G(Z)"""
    cycled_source: Tensor
    """F(G(Z))"""
    fake_source: Tensor
    """F(I)"""
    cycled_photo: Tensor
    """G(F(I))"""
    same_source: Tensor
    """F(Z)"""
    beyond: Tensor
    """F(G(F(I))) where the source is depth, else G(I)."""


class Generators(nn.Module):
    def __init__(self, settings: CycleSettings) -> None:
        super().__init__()
        self.reads_depth, shape = reads_depth(settings.method), (settings.width, settings.blocks, settings.max_depth)
        self.to_photo = initialised((DepthToImage if self.reads_depth else ImageToImage)(*shape))
        self.to_source = initialised((ImageToDepth if self.reads_depth else ImageToImage)(*shape))
        self._spoiled = jittered if settings.short_run else lambda photo: photo
        if settings.short_run:
            start_smooth(self)

    def forward(self, source: Tensor, photo: Tensor) -> Cycle:
        def each(network: nn.Module, *batches: Tensor) -> tuple[Tensor, ...]:
            # Instance norm keeps images apart, so several batches can go through at once.
            return network(torch.cat(batches).contiguous()).chunk(len(batches))

        g, f = self.to_photo.generator, self.to_source.generator
        fake_source, same_source = each(f, photo, source)
        if self.reads_depth:
            fake_photo, cycled_photo = each(g, source, fake_source)
            cycled_source, beyond = each(f, self._spoiled(fake_photo), self._spoiled(cycled_photo))
        else:
            fake_photo, cycled_photo, beyond = each(g, source, fake_source, photo)
            (cycled_source,) = each(f, fake_photo)
        return Cycle(fake_photo, cycled_source, fake_source, cycled_photo, same_source, beyond)


class Judges(nn.Module):
    """One for photos, and one for (photo, depth) pairs or, where the source is a picture, for those."""

    def __init__(self, settings: CycleSettings) -> None:
        super().__init__()
        directional = reads_depth(settings.method)
        self.photos = patch_gan(3, settings.discriminator_width)
        self.other = patch_gan(6 if directional else 3, settings.discriminator_width, directional)

    def forward(self, photos: list[Tensor], others: list[Tensor]) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        return self.photos(torch.cat(photos)).chunk(len(photos)), self.other(torch.cat(others)).chunk(len(others))
