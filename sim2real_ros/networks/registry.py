"""The architectures that a bundle can name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from sim2real_ros.errors import BundleError
from sim2real_ros.networks.realtime_depth import RealtimeDepth
from sim2real_ros.networks.realtime_translator import RealtimeTranslator

ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    "realtime-depth": RealtimeDepth,
    "realtime-translator": RealtimeTranslator,
}


def load_network(architecture: str, arguments: Mapping[str, Any], weights: Path) -> nn.Module:
    """A frozen network on the CPU."""
    if architecture not in ARCHITECTURES:
        raise BundleError(f"unknown architecture {architecture!r}; this release has {', '.join(ARCHITECTURES)}")
    try:
        network = ARCHITECTURES[architecture](**arguments)
        network.load_state_dict(load_file(weights))
    except (TypeError, ValueError, RuntimeError, OSError, SafetensorError) as error:
        raise BundleError(f"{weights} does not hold the weights of {architecture}: {error}") from None
    return network.eval().requires_grad_(False)
