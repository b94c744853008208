"""Networks that tell clinical frames from translated ones."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from sim2real_ros.errors import InputError


def _stack(widths: Sequence[int], kernel: int, stride: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [spectral_norm(nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2)), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(widths[-1], 1, 1))


class FrozenFeatures(nn.Module):
    """Patch features from several depths of DINOv2."""

    LAYERS = (2, 5, 8)
    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str) -> None:
        from transformers import Dinov2Model

        super().__init__()
        try:
            self.backbone = Dinov2Model.from_pretrained(name, use_safetensors=True)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load --features {name}; give a hub id, a folder or None. {error}") from None
        del self.backbone.encoder.layer[max(self.LAYERS) :]
        self._patch = self.backbone.embeddings.patch_embeddings.projection.stride
        self.width = self.backbone.config.hidden_size
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1))
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        grid = [side // patch for side, patch in zip(image.shape[-2:], self._patch, strict=True)]
        states = self.backbone((image - self.mean) / self.deviation, output_hidden_states=True).hidden_states
        return [F.layer_norm(states[i][:, 1:], [self.width]).transpose(1, 2).unflatten(2, grid) for i in self.LAYERS]


class Discriminator(nn.Module):
    """A spectral-norm PatchGAN on the pixels, and a small head on each layer of frozen features."""

    def __init__(self, width: int, feature_widths: Sequence[int]) -> None:
        super().__init__()
        self.pixels = _stack([3, width, 2 * width, 4 * width], 4, 2)
        self.heads = nn.ModuleList(_stack([inputs, 2 * width, 2 * width], 1, 1) for inputs in feature_widths)

    def forward(self, image: Tensor, features: Sequence[Tensor]) -> list[Tensor]:
        # Spectral norm bounds the gain, and tissue's texture is faint, so the input is amplified.
        scores = [self.pixels(8 * (image - 0.5))]
        return scores + [head(layer) for head, layer in zip(self.heads, features, strict=True)]
