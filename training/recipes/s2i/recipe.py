"""The cycle's training step: every term of every method."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor, nn

from sim2real_ros.inference.bundle import Bundle, Manifest
from sim2real_ros.networks.cycle import decode_depth, encode_depth
from sim2real_ros.networks.wall_texture import WallTexture
from training import losses
from training.data import appearance, clinical
from training.data.inputs import open_data
from training.data.pairs import Pairs
from training.data.tissue import draw_tile
from training.data.views import mirrored
from training.discriminators import Pool
from training.figures import depth_rmse
from training.frozen import FrozenDepth
from training.fsim import phase_loss
from training.recipe import Average, Product, Recipe, Stored
from training.recipes.s2i.aids import shaded
from training.recipes.s2i.networks import Cycle, Generators, Judges
from training.recipes.s2i.settings import PRESETS, CycleSettings, reads_depth

_WARM_START_WEIGHT = 20
_VALIDATION_VIEWS = 64


class Batch(NamedTuple):
    source: Tensor
    photo: Tensor
    """Both in -1..1."""
    depth: Tensor
    rays: Tensor


def _labelled(score: Tensor, label: float) -> Tensor:
    return losses.least_squares([score], label)


def _pairs(batch: Batch, cycle: Cycle) -> list[Tensor]:
    """(I, F(I)) and (G(Z), Z)."""
    return [torch.cat([batch.photo, cycle.fake_source], 1), torch.cat([cycle.fake_photo, batch.source], 1)]


class CycleRecipe(Recipe[CycleSettings]):
    """Structure-to-Image, or one of its ablations or baselines."""

    name = "s2i"
    data = "the --source and the --clinical frames, unpaired"
    presets = PRESETS

    def __init__(self, settings: CycleSettings, accelerator: Accelerator, out: Path) -> None:
        super().__init__(settings, accelerator, out)
        device, self._reads_depth = accelerator.device, reads_depth(settings.method)
        reader = open_data(
            settings.source, settings.source_options, settings.load_size, 2 * settings.seed, settings.wall_share
        )
        self._photos = clinical.read_frames(settings, settings.load_size, settings.source_frames)
        self._sources = Pairs(reader, settings.load_size, settings.source_frames, device, True, not self._reads_depth)
        self._frozen = FrozenDepth(settings.depth_model).to(device) if "depth" in settings.terms else None

        # Instance norm is slower with channels last.
        options: dict[str, Any] = {"channels_last": False, "betas": (0.5, 0.999), "weight_decay": 0}
        self._generators = self._exported = Generators(settings)
        self._average = Average(self._generators).to(device) if settings.short_run else None
        self._cycle = self.prepare("generators", self._generators, **options)
        self._judge = self.prepare("discriminators", Judges(settings), **options)
        self._pools = self.modules["pools"] = nn.ModuleList(Pool(settings.pool, settings.size) for _ in range(2))
        self._pools.to(device)
        if self._average:
            self.modules["average"], self._exported = self._average, self._average.network
        self.products[""] = Product(self._exported.to_photo)
        if self._reads_depth:
            self.products["depth"] = Product(self._exported.to_source)

    @classmethod
    def check(cls, settings: CycleSettings) -> None:
        if "depth" in settings.terms:
            Bundle.open(settings.depth_model, "depth")

    def schedule(self, step: int) -> float:
        """Flat for half the run, then a straight line to zero."""
        return min(1.0, 2 * (1 - step / self.settings.steps))

    def step(self, step: int) -> dict[str, Tensor]:
        settings = self.settings
        batch = self._batch(*self._sources.sample(settings.batch_size))
        cycle = self._cycle(batch.source, batch.photo)
        self.modules["discriminators"].requires_grad_(False)
        terms = self.terms(batch, cycle)
        waiting = {"phase"} if step < settings.phase_from * settings.steps else set()
        figures = {name: cycle.beyond.new_zeros(()) if name in waiting else terms[name]() for name in settings.terms}
        loss = torch.stack([weight * figures[name] for name, weight in settings.terms.items()]).sum()
        if self._reads_depth and step < settings.warm_start:
            loss = loss + _WARM_START_WEIGHT * F.l1_loss(cycle.fake_photo, shaded(batch.depth, batch.rays, batch.photo))
        self.descend("generators", loss, clip=False)
        if self._average:
            self._average.follow(self._generators, step)

        self.modules["discriminators"].requires_grad_(True)
        figures["discriminators"] = self.judges_loss(batch, Cycle(*(x.detach() for x in cycle)))
        self.descend("discriminators", figures["discriminators"], clip=False)
        return figures | {"spread": cycle.fake_photo.std((2, 3)).mean() / (batch.photo.std((2, 3)).mean() + 1e-6)}

    def _batch(self, image: Tensor, depth: Tensor, rays: Tensor) -> Batch:
        photo = clinical.sample_frames(self._photos, len(depth), depth.device)
        rays, image, depth = mirrored(rays, image, depth)
        image, depth, rays = _cropped(torch.cat([image, depth, rays], 1), self.settings.size).split([3, 1, 3], 1)
        source = encode_depth(depth, self.settings.max_depth) if self._reads_depth else 2 * image - 1
        return Batch(source, 2 * _cropped(photo, self.settings.size) - 1, depth, rays)

    def terms(self, batch: Batch, cycle: Cycle) -> dict[str, Callable[[], Tensor]]:
        """The generators' losses, each computed when it is asked for."""
        reach, judges = self.settings.max_depth, self.modules["discriminators"]
        valid, picture = ((batch.depth > 0) & (batch.depth < reach)).float(), 0.5 * cycle.fake_photo + 0.5
        shared = {
            "source_cycle": lambda: F.l1_loss(cycle.cycled_source, batch.source),
            "source_identity": lambda: F.l1_loss(cycle.same_source, batch.source),
        }
        if self._reads_depth:
            (on_cycled,), (on_photo_pair, on_source_pair) = judges([cycle.cycled_photo], _pairs(batch, cycle))
            cycled_depth = decode_depth(cycle.cycled_source, reach)
            return shared | {
                "directional": lambda: _labelled(on_photo_pair, 0) + _labelled(on_source_pair, 1),
                "cycled_gan": lambda: _labelled(on_cycled, 1),
                "extended_cycle": lambda: F.l1_loss(cycle.beyond, cycle.fake_source.detach()),
                "normals": lambda: losses.normal_loss(cycled_depth, batch.depth, batch.rays, valid),
                "phase": lambda: phase_loss(0.5 * cycle.cycled_photo + 0.5, 0.5 * batch.photo + 0.5),
            }
        (on_photo,), (on_source,) = judges([cycle.fake_photo], [cycle.fake_source])
        frozen = self._frozen
        return shared | {
            "photo_gan": lambda: _labelled(on_photo, 1),
            "source_gan": lambda: _labelled(on_source, 1),
            "photo_cycle": lambda: F.l1_loss(cycle.cycled_photo, batch.photo),
            "photo_identity": lambda: F.l1_loss(cycle.beyond, batch.photo),
            "mutual_information": lambda: (
                -losses.mutual_information(batch.depth / reach, losses.luminance(picture), valid)
            ),
            **(
                {"depth": lambda: losses.scale_invariant_loss(frozen(picture, batch.rays), batch.depth, valid)}
                if frozen
                else {}
            ),
        }

    def judges_loss(self, batch: Batch, cycle: Cycle) -> Tensor:
        """Each is halved, as in CycleGAN."""
        photos = [batch.photo, self._pools[0](cycle.fake_photo)]
        if self._reads_depth:
            photos, others = [*photos, self._pools[1](cycle.cycled_photo)], _pairs(batch, cycle)
        else:
            others = [batch.source, self._pools[1](cycle.fake_source)]
        (on_real, *on_fakes), (on_first, on_second) = self._judge(photos, others)
        on_photos = _labelled(on_real, 1) + losses.least_squares(on_fakes, 0)
        return 0.5 * (on_photos + _labelled(on_first, 1) + _labelled(on_second, 0))

    def review(self) -> tuple[dict[str, float], Tensor]:
        torch.manual_seed(0)
        batch = self._batch(*self._sources.shown())
        cycle = self._exported(batch.source, batch.photo)
        rows = [batch.source, cycle.fake_photo, cycle.cycled_source, batch.photo, cycle.fake_source, cycle.cycled_photo]
        return self._depth_figures() if self._reads_depth else {}, 0.5 * torch.stack(rows) + 0.5

    def _depth_figures(self) -> dict[str, float]:
        """F on randomised renders of the source's depth, a look that it never trains on; and a constant."""
        _, depth, rays = self._sources.shown(_VALIDATION_VIEWS)
        texture = WallTexture().to(depth.device)
        texture.tile.copy_(draw_tile(0))
        images = 255 * appearance.render(depth, rays, texture).permute(0, 2, 3, 1)
        estimate = torch.cat([self._exported.to_source(batch, rays)[0] for batch in images.split(8)])
        guesses = {"median_scaled_rmse_mm": estimate, "median_scaled_rmse_mm_of_a_constant": torch.ones_like(depth)}
        return {name: depth_rmse(guess, depth, self.settings.max_depth)[0] for name, guess in guesses.items()}

    @classmethod
    def manifest(cls, settings: CycleSettings, stored: Stored) -> Manifest:
        reads = "depth" if reads_depth(settings.method) and not stored.part else "image"
        return Manifest(
            kind="depth" if stored.part else "translator",
            architecture=f"resnet-{reads}-to-{stored.part or 'image'}",
            arguments=settings.model_dump(include={"width", "blocks", "max_depth"}),
            width=settings.size,
            height=settings.size,
            reads=reads,  # type: ignore[arg-type]
            confidence=False,
            training=stored.training,
        )


def _cropped(batch: Tensor, size: int) -> Tensor:
    corners = torch.randint(batch.shape[-1] - size + 1, (len(batch), 2)).tolist()
    return torch.stack(
        [x[:, top : top + size, left : left + size] for x, (top, left) in zip(batch, corners, strict=True)]
    )
