"""What helps the cycle to a good start, beyond the paper. Images are in -1..1."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from sim2real_ros.networks.shading import masked_mean, surface
from training.data.draws import Draws, blurred


def shaded(depth: Tensor, rays: Tensor, photos: Tensor) -> Tensor:
    """The depth, lit from the camera, in the photos' mean colour."""
    wall = surface(depth, rays)
    light = wall.pps**0.4
    light = 2.2 * torch.tanh(0.5 * light / (masked_mean(light, wall.valid) + 1e-9))
    return (light * (photos.mean((0, 2, 3), keepdim=True) + 1) - 1).clamp(max=1)


def jittered(photo: Tensor) -> Tensor:
    """Spoils hue and fine pattern, in which G could hide depth that no real photo shows."""
    draw, image = Draws(photo), (0.5 * photo + 0.5).clamp(1e-3, 1)
    grey = image.mean(1, keepdim=True)
    image = torch.lerp(
        image, grey * image.mean((2, 3), keepdim=True) / grey.mean((2, 3), keepdim=True), draw.chance(0.6)
    )
    image = torch.lerp(image, blurred(image, 1), draw.uniform(0, 1)) ** torch.exp(draw.uniform(-0.4, 0.4))
    return 2 * (image + draw.uniform(0, 0.03) * torch.randn_like(image)) - 1


@torch.no_grad()
def start_smooth(network: nn.Module) -> None:
    """A random transposed convolution draws a chequerboard, which takes thousands of steps to unlearn."""
    ramp = torch.tensor([0.5, 1, 0.5])
    for layer in network.modules():
        if isinstance(layer, nn.ConvTranspose2d):
            layer.weight.copy_(3 * layer.weight[..., 1:2, 1:2] * torch.outer(ramp, ramp))
