"""Losses. Images are Bx3xHxW in 0..1; maps and masks are Bx1xHxW."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from sim2real_ros.networks.shading import masked_mean
from training.data.draws import blurred


def aligned_error(log_estimate: Tensor, log_truth: Tensor, weight: Tensor) -> Tensor:
    """The error that remains when each frame's scale is set right."""
    error = log_estimate - log_truth
    return error - masked_mean(error, weight)


def weighted_l1(error: Tensor, weight: Tensor) -> Tensor:
    return (error.abs() * weight).sum() / (weight.sum() + 1e-6)


def gradient_loss(error: Tensor, weight: Tensor, scales: Sequence[int] = (1, 2, 4, 8)) -> Tensor:
    """How much the error changes between neighbours, at several spacings: it asks for edges in the right places."""
    total = error.new_zeros(())
    for scale in scales:
        e, w = error[..., ::scale, ::scale], weight[..., ::scale, ::scale]
        total = total + weighted_l1(e.diff(dim=-1), torch.minimum(w[..., 1:], w[..., :-1]))
        total = total + weighted_l1(e.diff(dim=-2), torch.minimum(w[..., 1:, :], w[..., :-1, :]))
    return total


def uncertainty_loss(log_expected: Tensor, error: Tensor) -> Tensor:
    """A Laplace distribution's negative log-likelihood; least where the expected error is the real one."""
    return (log_expected + (error.detach().abs() + 1e-3) * torch.exp(-log_expected)).mean()


def structure_loss(image: Tensor, shading: Tensor) -> Tensor:
    """Holds an image's light and dark to the shading's, at scales above the texture's."""
    seen, lit = (F.avg_pool2d(x.mean(1, keepdim=True), 4).clamp(min=0).add(0.05).log() for x in (image, shading))
    return gradient_loss(seen - lit, torch.ones_like(lit), (1, 2, 4))


def blemish_loss(retouch: Tensor, allowance: float = 0.04) -> Tensor:
    """Charges for small, strong marks, with which a generator would otherwise fool frozen features cheaply."""
    return F.relu((retouch - blurred(retouch, 4)).abs() - allowance).mean()


def colour_loss(image: Tensor, colour: Tensor) -> Tensor:
    """Holds an image's mean colour to `colour` (Bx3)."""
    return F.l1_loss(image.mean((2, 3)), colour)


def shift_loss(image: Tensor, of_shifted_input: Tensor, shift: tuple[int, int], margin: int = 12) -> Tensor:
    """A shifted input should give the shifted image; a pattern tied to the pixel grid would slide over the wall."""
    difference = image.roll(shift, (2, 3)) - of_shifted_input
    return difference[..., margin:-margin, margin:-margin].abs().mean()


def least_squares(scores: Sequence[Tensor], target: float) -> Tensor:
    """The least-squares GAN loss, averaged over a discriminator's outputs."""
    return torch.stack([(score.float() - target).square().mean() for score in scores]).mean()
