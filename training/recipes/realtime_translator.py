"""Trains the real-time translator against clinical frames."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar

import torch
from accelerate import Accelerator
from pydantic import Field
from torch import Tensor

from sim2real_ros.inference.bundle import Control, Manifest
from sim2real_ros.networks.realtime_translator import RealtimeTranslator
from training import losses
from training.data import appearance, clinical
from training.data.tissue import draw_tile
from training.data.views import Views, random_poses
from training.discriminators import Discriminator, FrozenFeatures
from training.recipe import Average, Method, Product, Recipe, Stored
from training.settings import ClinicalSettings, LoopSettings, Width


class TranslatorSettings(ClinicalSettings, LoopSettings):
    stand_in_frames: bool = False
    """Learn from randomised renders instead. This only tries the machinery."""
    features: str | None = "facebook/dinov2-small"
    """The discriminator's frozen DINOv2: a hub id or a folder, or None for a PatchGAN alone."""
    size: int = Field(256, ge=32, le=1024, multiple_of=32)
    views: int = Field(4096, ge=8)
    """How many depth maps to cast."""
    widths: tuple[Width, ...] = Field((16, 32, 64), min_length=2, max_length=4)
    styles: int = Field(12, ge=1)
    discriminator_width: Width = 64
    feature_weight: float = Field(1.0, ge=0)
    structure_weight: float = Field(1.3, ge=0)
    colour_weight: float = Field(3.0, ge=0)
    shift_weight: float = Field(25.0, ge=0)
    blemish_weight: float = Field(150.0, ge=0)


class TranslatorRecipe(Recipe[TranslatorSettings]):
    """Depth to a clinical-looking image, in real time."""

    name = "realtime-translator"
    data = "the simulator's depth, and the --clinical frames"
    presets: ClassVar[dict[str, Any]] = {
        "cpu": TranslatorSettings(steps=1200, learning_rate=5e-4, batch_size=4, views=1024, checkpoint_every=200),
        "smoke": TranslatorSettings(
            stand_in_frames=True,
            features=None,
            steps=12,
            batch_size=4,
            size=64,
            views=16,
            discriminator_width=8,
            mixed_precision="no",
            log_every=2,
            checkpoint_every=4,
        ),
    }

    def __init__(self, settings: TranslatorSettings, accelerator: Accelerator, out: Path) -> None:
        super().__init__(settings, accelerator, out)
        device, real = accelerator.device, settings.clinical or not settings.stand_in_frames
        frames = clinical.read_frames(settings, settings.size) if real else None
        self._features = FrozenFeatures(settings.features).to(device) if settings.features else None
        # Clinical frames look at the wall far more often than a drive down the lumen does, and have no black corners.
        self._views = Views(
            2 * settings.seed, settings.views, settings.size, wall_share=0.55, device=device, coverage=1
        )

        self._network = RealtimeTranslator(settings.widths, settings.styles).to(device)
        self._network.texture.tile.copy_(draw_tile(settings.seed))
        if frames is None:
            frames = (appearance.render(*self._views[:64], self._network.texture) * 255).byte().cpu()
        self._frames = frames
        self._network.palette.copy_(clinical.palette(frames, settings.styles))

        adam: dict[str, Any] = {"betas": (0.5, 0.99), "weight_decay": 0}
        self._translate = self.prepare("translator", Method(self._network, "translate"), **adam)
        feature_widths = [self._features.width] * len(FrozenFeatures.LAYERS) if self._features else []
        self._judge = self.prepare("discriminator", Discriminator(settings.discriminator_width, feature_widths), **adam)
        self._average = self.modules["average"] = Average(self._network)
        self.products[""] = Product(self._average.network)

    @classmethod
    def check(cls, settings: TranslatorSettings) -> None:
        if settings.features:
            FrozenFeatures(settings.features)

    def step(self, step: int) -> dict[str, Tensor]:
        settings, count = self.settings, self.settings.batch_size
        real = clinical.sample_frames(self._frames, count, self.accelerator.device)
        colour = real.mean((2, 3))
        depth, rays = self._views.sample(count)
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
        figures = {
            "pixel_gan": losses.least_squares(scores[:1], 1),
            "feature_gan": losses.least_squares(scores[1:], 1) if self._features else image.new_zeros(()),
            "structure": losses.structure_loss(image, shading[:count]),
            "colour": losses.colour_loss(fake, colour) + (image - fake.detach()).abs().mean(),
            "shift": losses.shift_loss(image[:twice], both[count:], (dy, dx)),
            "blemish": losses.blemish_loss(retouch),
        }
        weights = (
            1,
            settings.feature_weight,
            settings.structure_weight,
            settings.colour_weight,
            settings.shift_weight,
            settings.blemish_weight,
        )
        self.descend("translator", torch.stack([w * x for w, x in zip(weights, figures.values(), strict=True)]).sum())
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

    def review(self) -> tuple[dict[str, float], Tensor]:
        depth, rays = self._views[:8]
        network, ones = self._average.network, depth.new_ones(8)
        assert isinstance(network, RealtimeTranslator)
        pose, styles = torch.eye(4, device=depth.device).expand(8, 4, 4), torch.arange(8) % self.settings.styles
        plain, varied = (
            network.translate(depth, rays, pose, network.palette[s], ones, ones) for s in (0 * styles, styles)
        )
        rows = [plain.shading, plain.image, varied.image, clinical.sample_frames(self._frames, 8, depth.device)]
        return {}, torch.stack(rows)

    @classmethod
    def manifest(cls, settings: TranslatorSettings, stored: Stored) -> Manifest:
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
            architecture=cls.name,
            arguments={"widths": settings.widths, "styles": settings.styles},
            width=settings.size,
            height=settings.size,
            controls={"style": style, "specularity": amount("Wet highlights"), "vessels": amount("Vessel contrast")},
            training=stored.training,
        )
