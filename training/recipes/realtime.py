"""How the real-time translator is trained, whether on clinical frames or on a teacher's."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import Accelerator
from pydantic import Field
from torch import Tensor

from sim2real_ros.inference.bundle import Control, Manifest
from sim2real_ros.networks.export import Method
from sim2real_ros.networks.realtime_translator import RealtimeTranslator, Translation
from training import losses
from training.data import clinical
from training.data.tissue import draw_tile
from training.data.views import random_poses
from training.discriminators import Discriminator, FrozenFeatures
from training.recipe import Average, Product, Recipe, Stored
from training.settings import LoopSettings, Width


class RealtimeSettings(LoopSettings):
    features: str | None = "facebook/dinov2-small"
    """The discriminator's frozen DINOv2: a hub id or a folder, or None for a PatchGAN alone."""
    size: int = Field(256, ge=32, le=1024, multiple_of=32)
    widths: tuple[Width, ...] = Field((16, 32, 64), min_length=2, max_length=4)
    styles: int = Field(12, ge=1)
    discriminator_width: Width = 64
    feature_weight: float = Field(1.0, ge=0)
    structure_weight: float = Field(1.3, ge=0)
    colour_weight: float = Field(3.0, ge=0)
    shift_weight: float = Field(25.0, ge=0)
    blemish_weight: float = Field(150.0, ge=0)


S = TypeVar("S", bound=RealtimeSettings)
SMOKE: dict[str, Any] = {
    "features": None,
    "steps": 12,
    "batch_size": 4,
    "size": 64,
    "discriminator_width": 8,
    "mixed_precision": "no",
    "log_every": 2,
    "checkpoint_every": 4,
}


class RealtimeRecipe(Recipe[S]):
    """Trains the real-time translator to pass for some images."""

    @abstractmethod
    def load_data(self) -> Tensor:
        """Returns each style's colour."""

    @abstractmethod
    def batch(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Images to pass for, depth and rays."""

    def own_terms(self, image: Tensor, real: Tensor) -> dict[str, tuple[float, Tensor]]:
        """Further losses, with their weights."""
        return {}

    def __init__(self, settings: S, accelerator: Accelerator, out: Path) -> None:
        super().__init__(settings, accelerator, out)
        self._features = FrozenFeatures(settings.features).to(accelerator.device) if settings.features else None
        self._network = RealtimeTranslator(settings.widths, settings.styles).to(accelerator.device)
        self._network.texture.tile.copy_(draw_tile(settings.seed))
        self._network.palette.copy_(self.load_data())

        adam: dict[str, Any] = {"betas": (0.5, 0.99), "weight_decay": 0}
        self._translate = self.prepare("translator", Method(self._network, "translate"), **adam)
        feature_widths = [self._features.width] * len(FrozenFeatures.LAYERS) if self._features else []
        self._judge = self.prepare("discriminator", Discriminator(settings.discriminator_width, feature_widths), **adam)
        self._average = self.modules["average"] = Average(self._network)
        self.products[""] = Product(self._average.network)

    @classmethod
    def check(cls, settings: S) -> None:
        if settings.features:
            FrozenFeatures(settings.features)

    def step(self, step: int) -> dict[str, Tensor]:
        settings, count = self.settings, self.settings.batch_size
        real, depth, rays = self.batch(count)
        colour = real.mean((2, 3))
        specularity, vessels = (1 + 0.3 * torch.randn(2, count, device=real.device)).clamp(0, 2)
        rest = (random_poses(count, real.device), colour, specularity, vessels)

        # Half the inputs go through a second time, shifted.
        twice = max(1, count // 2)
        dy, dx = torch.randint(1, 8, (2,)).tolist()
        maps = [torch.cat([x, x[:twice].roll((dy, dx), (2, 3))]) for x in (depth, rays)]
        both, shading, retouch, _ = self._translate(*maps, *(torch.cat([x, x[:twice]]) for x in rest))
        image = both[:count]
        # The discriminator sees the clipped image, but clipped pixels still get a gradient that brings them back.
        fake = image + (image.clamp(0, 1) - image).detach()

        fake_view = self._view(clinical.turned(fake))
        with torch.no_grad():
            real_view = self._view(real)
        judge = self.modules["discriminator"].requires_grad_(False)
        scores = judge(*fake_view)
        on_features = losses.least_squares(scores[1:], 1) if self._features else image.new_zeros(())
        terms = {
            "pixel_gan": (1, losses.least_squares(scores[:1], 1)),
            "feature_gan": (settings.feature_weight, on_features),
            "structure": (settings.structure_weight, losses.structure_loss(image, shading[:count])),
            "colour": (settings.colour_weight, losses.colour_loss(fake, colour) + (image - fake.detach()).abs().mean()),
            "shift": (settings.shift_weight, losses.shift_loss(image[:twice], both[count:], (dy, dx))),
            "blemish": (settings.blemish_weight, losses.blemish_loss(retouch)),
            **self.own_terms(fake, real),
        }
        figures = {name: loss for name, (_, loss) in terms.items()}
        self.descend("translator", torch.stack([weight * loss for weight, loss in terms.values()]).sum())
        self._average.follow(self._network, step)

        judge.requires_grad_(True)
        layers = [torch.cat([a, b.detach()]) for a, b in zip(real_view[1], fake_view[1], strict=True)]
        scores = self._judge(torch.cat([real_view[0], fake_view[0].detach()]), layers)
        on_real, on_fake = zip(*(score.chunk(2) for score in scores), strict=True)
        figures["discriminator"] = losses.least_squares(on_real, 1) + losses.least_squares(on_fake, 0)
        self.descend("discriminator", figures["discriminator"])
        return figures | {"spread": fake.std((2, 3)).mean() / (real.std((2, 3)).mean() + 1e-6)}

    def _view(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A random crop, so that the discriminator's grid falls differently each time, and its features."""
        side = self.settings.size * 7 // 8
        top, left = torch.randint(self.settings.size - side + 1, (2,)).tolist()
        crop = image[..., top : top + side, left : left + side]
        with self.accelerator.autocast():
            return crop, self._features(crop) if self._features else []

    def shown(self, depth: Tensor, rays: Tensor, styles: Tensor) -> Translation:
        network, ones = self._average.network, depth.new_ones(len(depth))
        pose = torch.eye(4, device=depth.device).expand(len(depth), 4, 4)
        return network.translate(depth, rays, pose, network.palette[styles], ones, ones)

    @classmethod
    def manifest(cls, settings: S, stored: Stored) -> Manifest:
        def amount(description: str) -> Control:
            return Control(description=f"{description}; 1 is as in training", default=1, minimum=0, maximum=2)

        style = Control(
            description="A patient's colour and texture",
            default=0,
            minimum=0,
            maximum=settings.styles - 1,
            integer=True,
        )
        return Manifest(
            kind="translator",
            architecture="realtime-translator",
            arguments={"widths": settings.widths, "styles": settings.styles},
            width=settings.size,
            height=settings.size,
            controls={"style": style, "specularity": amount("Wet highlights"), "vessels": amount("Vessel contrast")},
            training=stored.training,
        )
