"""Images as they enter and leave a graph. Inside, they are Bx3xHxW in 0..1."""

from __future__ import annotations

import torch
from torch import Tensor


def from_bytes(image: Tensor) -> Tensor:
    """From BxHxWx3 in 0..255."""
    return image.float().permute(0, 3, 1, 2) * (1 / 255)


def to_picture(image: Tensor, valid: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
    """Bx3xHxW uint8, black where not `valid`; and the mean before rounding, which shows a NaN that bytes would hide."""
    return (image * (255 * valid) + 0.5).clamp(0.0, 255.0).to(torch.uint8), image.mean((2, 3))


def standardised(image: Tensor) -> Tensor:
    """As networks pretrained on ImageNet expect it."""
    # Plain numbers, since a CUDA graph cannot record the upload of a tensor.
    statistics = zip(image.split(1, dim=1), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), strict=True)
    return torch.cat([(channel - mean) / deviation for channel, mean, deviation in statistics], dim=1)
