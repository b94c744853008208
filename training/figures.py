"""Quick figures for a recipe's validation."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor


def psnr(image: Tensor, reference: Tensor) -> float:
    """The mean over the batch, in dB."""
    return float(-10 * torch.log10((image - reference).square().mean((1, 2, 3)) + 1e-10).mean())


def correlation(a: Tensor, b: Tensor) -> float:
    """Pearson's, between each pair of maps; the mean over the batch."""
    a, b = ((x - x.mean((2, 3), keepdim=True)).flatten(1) for x in (a, b))
    return float(F.cosine_similarity(a, b).mean())
