"""The names and shapes that a bundle's graph takes and gives."""

from __future__ import annotations

import numpy as np

from sim2real_ros.inference.bundle import Manifest


def output_names(manifest: Manifest) -> tuple[str, ...]:
    if manifest.kind == "translator":
        return ("picture", "brightness")
    return ("depth", "confidence") if manifest.confidence else ("depth",)


def blank_inputs(manifest: Manifest) -> dict[str, np.ndarray]:
    """A valid input, in the graph's order: a wall straight ahead, or a grey image."""
    size = (manifest.height, manifest.width)
    rays = np.zeros((1, 3, *size), dtype=np.float32)
    rays[:, 2] = 1
    if manifest.kind == "translator" and manifest.reads == "depth":
        depth, pose = np.full((1, 1, *size), 0.02, dtype=np.float32), np.eye(4, dtype=np.float32)[None]
        inputs = {"depth": depth, "rays": rays, "pose": pose}
    else:
        inputs = {"image": np.full((1, *size, 3), 128, dtype=np.uint8), "rays": rays}
    return inputs | {name: np.array([c.default], dtype=np.float32) for name, c in manifest.controls.items()}
