"""Turns a finished run, or pretrained weights, into a bundle, and checks its ONNX graph against torch."""

from __future__ import annotations

import gc
import json
import logging
import shlex
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from sim2real_ros import Camera, DepthEstimator, Translator
from sim2real_ros.errors import BundleError, InputError
from sim2real_ros.inference.backends import open_backend
from sim2real_ros.inference.bundle import CARD, MANIFEST, WEIGHTS, Bundle, Manifest, Provenance, sha256
from sim2real_ros.inference.signature import graphs_of
from sim2real_ros.io.atomic import drafted, refuse_existing
from sim2real_ros.networks.export import Method, write_onnx
from sim2real_ros.networks.registry import network_of
from sim2real_ros.offline.stream import translated
from sim2real_ros.sim import Simulator
from training.pretrained import depth_anything_from
from training.recipe import Stored
from training.recipes import RECIPES
from training.run_folder import RunFolder, arguments_in, steps_in, store_tensors

log = logging.getLogger(__name__)

_TOLERANCE, _HALF_TOLERANCE = 1e-3, 2e-2
"""The mean difference between ONNX and torch in float32, as a share of the mean output."""


def export(run: Path, target: Path, part: str = "", precision: str = "float32") -> None:
    refuse_existing(target)
    folder = RunFolder(run)
    record = folder.read_record()
    if record.recipe not in RECIPES:
        raise InputError(f"{run} was trained by {record.recipe!r}, which is not among {', '.join(RECIPES)}")
    recipe = RECIPES[record.recipe]
    settings = type(recipe.presets["smoke"]).model_validate(record.settings)
    if part and folder.weights().exists() and part not in folder.parts():
        raise InputError(f"{run} has no --part {part}; it has: {', '.join(folder.parts()) or 'only its main model'}")
    weights = folder.weights(part)
    steps = steps_in(weights) if weights.exists() else 0
    if not settings.steps:
        raise InputError(f"{run} ended before its last stage, as --steps 0 asks; it serves as another run's --base")
    if steps < settings.steps:
        raise InputError(f"{run} has done {steps} of {settings.steps} steps; finish it with: {record.command} --resume")
    training = Provenance(command=record.command, seed=settings.seed, steps=steps, data=recipe.data)
    manifest = recipe.manifest(settings, Stored(part, arguments_in(weights), training))
    figures = json.loads(path.read_bytes()) if (path := run / "validation.json").exists() else {}
    card = _card(target.name, recipe.__doc__ or "", manifest, figures)
    if precision == "float32":
        _write_bundle(target, manifest, card, lambda path: shutil.copyfile(weights, path))
        return
    if not manifest.diffusion:
        raise InputError(f"--precision {precision} is for diffusion models; {record.recipe} exports in float32")
    # Rounding is judged against the run's own float32 weights.
    exact = partial(_in_torch, Bundle(run, manifest.model_copy(deep=True)))
    manifest.arguments["precision"] = precision
    _write_bundle(
        target,
        manifest,
        card,
        lambda path: store_tensors(path, {k: t.half() for k, t in load_file(weights).items()}),
        exact,
    )


def export_pretrained(name: str, target: Path) -> None:
    """Depth Anything as its makers trained it. Even their metric models know no colon's size, so it is relative."""
    refuse_existing(target)
    network, config = depth_anything_from(name, "export --pretrained", None)
    command = shlex.join(["python", "-m", "training", "export", "--pretrained", name, target.name])
    manifest = Manifest(
        kind="depth",
        architecture="depth-anything",
        arguments={"config": config},
        width=518,
        height=518,
        units="relative",
        confidence=False,
        training=Provenance(command=command, seed=0, steps=0, data="its makers', whose licence holds for this bundle"),
    )
    card = _card(target.name, "Pretrained Depth Anything. It gives relative depth, not metres.", manifest, {})
    _write_bundle(target, manifest, card, lambda path: store_tensors(path, network.state_dict()))


def _write_bundle(
    target: Path,
    manifest: Manifest,
    card: str,
    write_weights: Callable[[Path], object],
    exact: Callable[[], list[np.ndarray]] | None = None,
) -> None:
    with drafted(target) as draft:
        draft.mkdir()
        write_weights(draft / WEIGHTS)
        bundle = Bundle(draft, manifest)
        _write_graphs(bundle)
        manifest.files = {path.name: sha256(path) for path in sorted(draft.iterdir())}
        (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        results = zip(_results(bundle, "cpu"), exact() if exact else _in_torch(bundle), strict=True)
        difference = float(np.max([np.abs(ours - theirs).mean() / np.abs(theirs).mean() for ours, theirs in results]))
        if not difference <= (_HALF_TOLERANCE if exact else _TOLERANCE):
            raise BundleError(
                f"the ONNX graph differs from torch by {difference:.1e} of the mean output; nothing written"
            )
        (draft / CARD).write_text(card, encoding="utf-8")
    log.info("wrote %s; ONNX differs from torch by %.1e of the mean output", target, difference)


def _write_graphs(bundle: Bundle) -> None:
    network = network_of(bundle)
    for graph in graphs_of(bundle.manifest):
        write_onnx(Method(network, graph.method), graph.inputs, graph.outputs, bundle.folder / graph.file)


def _in_torch(bundle: Bundle) -> list[np.ndarray]:
    # On a GPU, TF32 would round by about as much as the tolerance.
    torch.backends.cudnn.allow_tf32 = False
    return _results(bundle, "torch")


def _results(bundle: Bundle, backend: str) -> list[np.ndarray]:
    """Of one simulated frame."""
    # The exporter's garbage holds the weights, which may be gigabytes.
    gc.collect()
    manifest, opened = bundle.manifest, open_backend(bundle, backend)
    frame = Simulator(0, Camera.preset("colonoscope").resized(manifest.width, manifest.height)).frame(10)
    assert frame.image is not None
    if manifest.kind == "translator":
        controls = {"steps": 2} if "steps" in manifest.controls else {}
        return [np.array(translated(frame, Translator(bundle, opened), controls).image, float)]
    estimate = DepthEstimator(bundle, opened)(frame.image, frame.camera)
    return [x for x in (estimate.depth, estimate.confidence) if x is not None]


def _card(name: str, summary: str, manifest: Manifest, figures: dict[str, float]) -> str:
    training = manifest.training
    validation = "".join(f"- Validation: `{key}` {value:.3g}\n" for key, value in figures.items())
    return (
        f"# {name}\n\n{summary} For research; not a medical device.\n\n"
        f"- Network: `{manifest.architecture}`\n- Input: {manifest.width}x{manifest.height}\n- Data: {training.data}\n"
        f"- Trained for {training.steps} steps from seed {training.seed}\n{validation}\n"
        f"```\n{training.command}\n```\n"
    )
