"""Turns a finished run into a bundle, and checks its ONNX graph against torch."""

from __future__ import annotations

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sim2real_ros import Camera, DepthEstimator, Translator
from sim2real_ros.errors import BundleError, InputError
from sim2real_ros.inference.bundle import CARD, GRAPH, MANIFEST, WEIGHTS, Manifest, Provenance, sha256
from sim2real_ros.inference.signature import OUTPUTS, blank_inputs
from sim2real_ros.io.atomic import drafted, refuse_existing
from sim2real_ros.networks.export import write_onnx
from sim2real_ros.networks.registry import load_network
from sim2real_ros.sim import Simulator
from training.recipes import RECIPES
from training.run_folder import RunFolder, steps_in

log = logging.getLogger(__name__)

_TOLERANCE = 1e-3
"""The mean difference between ONNX and torch, as a share of the mean output."""


def export(run: Path, target: Path) -> None:
    refuse_existing(target)
    folder = RunFolder(run)
    record = folder.read_record()
    if record.recipe not in RECIPES:
        raise InputError(f"{run} was trained by {record.recipe!r}, which is not among {', '.join(RECIPES)}")
    recipe = RECIPES[record.recipe]
    settings = type(recipe.presets["smoke"]).model_validate(record.settings)
    steps = steps_in(folder.weights) if folder.weights.exists() else 0
    if steps < settings.steps:
        raise InputError(f"{run} has done {steps} of {settings.steps} steps; finish it with: {record.command} --resume")
    manifest = recipe.manifest(
        settings, Provenance(command=record.command, seed=settings.seed, steps=steps, data=recipe.data)
    )
    network = load_network(manifest.architecture, manifest.arguments, folder.weights)

    with drafted(target) as draft:
        draft.mkdir()
        _write_files(draft, network, manifest, folder.weights)
        difference = _compare_with_torch(draft, manifest)
        figures = json.loads(path.read_bytes()) if (path := run / "validation.json").exists() else {}
        (draft / CARD).write_text(_card(target.name, recipe.__doc__ or "", manifest, figures), encoding="utf-8")
    log.info("wrote %s; ONNX differs from torch by %.1e of the mean output", target, difference)


def _write_files(folder: Path, network: nn.Module, manifest: Manifest, weights: Path) -> None:
    shutil.copyfile(weights, folder / WEIGHTS)
    write_onnx(network, blank_inputs(manifest), OUTPUTS[manifest.kind], folder / GRAPH)
    manifest.files = {name: sha256(folder / name) for name in (GRAPH, WEIGHTS)}
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _compare_with_torch(folder: Path, manifest: Manifest) -> float:
    frame = Simulator(0, Camera.preset("colonoscope").resized(manifest.width, manifest.height)).frame(10)
    assert frame.depth is not None
    assert frame.image is not None
    # On a GPU, TF32 would round by about as much as the tolerance.
    torch.backends.cudnn.allow_tf32 = False
    results = []
    for backend in ("cpu", "torch"):
        if manifest.kind == "translator":
            results.append([Translator.load(folder, backend)(frame.depth, frame.camera, frame.pose).astype(float)])
        else:
            estimate = DepthEstimator.load(folder, backend)(frame.image, frame.camera)
            results.append([x for x in (estimate.depth, estimate.confidence) if x is not None])
    difference = float(np.max([np.abs(a - b).mean() / np.abs(b).mean() for a, b in zip(*results, strict=True)]))
    if not difference <= _TOLERANCE:
        raise BundleError(f"the ONNX graph differs from torch by {difference:.1e} of the mean output; nothing written")
    return difference


def _card(name: str, summary: str, manifest: Manifest, figures: dict[str, float]) -> str:
    training = manifest.training
    validation = "".join(f"- Validation, on simulated views: `{key}` {value:.2f}\n" for key, value in figures.items())
    return (
        f"# {name}\n\n{summary} For research; not a medical device.\n\n"
        f"- Input: {manifest.width}x{manifest.height}\n- Data: {training.data}\n"
        f"- Trained for {training.steps} steps from seed {training.seed}\n{validation}\n"
        f"```\n{training.command}\n```\n"
    )
