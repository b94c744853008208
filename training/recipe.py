"""What a recipe gives the training loop and the exporter."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from sim2real_ros.inference.bundle import Manifest, Provenance
from training.settings import LoopSettings

S = TypeVar("S", bound=LoopSettings)


class Recipe(ABC, Generic[S]):
    """A recipe takes all randomness in `step` from torch, which the loop seeds anew each step."""

    name: ClassVar[str]
    presets: ClassVar[dict[str, Any]]
    """Settings by name; the first is the default."""
    data: ClassVar[str]
    """What it learns from, for the model card."""

    product: nn.Module
    """The network that gets exported."""

    def __init__(self, settings: S, accelerator: Accelerator) -> None:
        self.settings = settings
        self.accelerator = accelerator
        self.modules: dict[str, nn.Module] = {}
        self.optimizers: dict[str, torch.optim.Optimizer] = {}

    @abstractmethod
    def step(self, step: int) -> dict[str, Tensor]:
        """One update. Returns its figures, with `spread`: how much the output varies, where 1 is as it should."""

    @abstractmethod
    def review(self) -> tuple[dict[str, float], Tensor]:
        """Validation figures and sample pictures (rows x columns x 3 x H x W, 0 to 1) of `product`."""

    @classmethod
    @abstractmethod
    def manifest(cls, settings: S, training: Provenance) -> Manifest:
        """Describes `product` as a bundle."""

    def reseed(self, number: int, purpose: int = 0) -> None:
        """Seeding by step makes a resumed run the same as an unbroken one, with no generator state to store."""
        seeds = np.random.SeedSequence([self.settings.seed, number, self.accelerator.process_index, purpose])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

    def prepare(self, name: str, module: nn.Module, **adamw: Any) -> nn.Module:
        """Gives `module` an optimiser and a place in checkpoints. Returns what to call for its own update."""
        module.to(self.accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimizer = torch.optim.AdamW(module.parameters(), fused=True, **{"lr": self.settings.learning_rate, **adamw})
        optimizer.param_groups[0]["peak_lr"] = optimizer.param_groups[0]["lr"]
        prepared, self.optimizers[name] = self.accelerator.prepare(module, optimizer)
        self.modules[name] = module
        return prepared

    def descend(self, name: str, loss: Tensor) -> None:
        optimizer = self.optimizers[name]
        optimizer.zero_grad()
        self.accelerator.backward(loss)
        self.accelerator.clip_grad_norm_(self.modules[name].parameters(), 1.0)
        optimizer.step()


class Method(nn.Module):
    """Makes one of a network's methods its `forward`, which is what Accelerate wraps."""

    def __init__(self, network: nn.Module, method: str) -> None:
        super().__init__()
        self.network, self.method = network, method

    def forward(self, *inputs: Tensor) -> Any:
        return getattr(self.network, self.method)(*inputs)


class Average(nn.Module):
    """A running average of a network's weights, which is steadier than the last step's."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).eval().requires_grad_(False)

    @torch.no_grad()
    def follow(self, network: nn.Module, step: int) -> None:
        ours, theirs = (
            [t for t in (*n.parameters(), *n.buffers()) if t.is_floating_point()] for n in (self.network, network)
        )
        torch._foreach_lerp_(ours, theirs, max(0.002, 10 / (10 + step)))
