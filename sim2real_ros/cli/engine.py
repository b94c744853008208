"""sim2real engine: builds a bundle's TensorRT engine ahead, and checks it against the CPU."""

from __future__ import annotations

import argparse
import shutil

from sim2real_ros.errors import BackendError, FrameError
from sim2real_ros.inference import agreement
from sim2real_ros.inference.backends import open_backend
from sim2real_ros.inference.bundle import Bundle
from sim2real_ros.inference.gpu_backend import engine_folder


def main(options: argparse.Namespace) -> None:
    bundle = Bundle.open(options.bundle)
    engine = open_backend(bundle, "tensorrt")
    expected = agreement.results(bundle, open_backend(bundle, "cpu"))
    try:
        difference = agreement.difference(agreement.results(bundle, engine), expected)
    except FrameError:
        difference = float("nan")
    finding = f"differs from the CPU by {difference:.2%} of the mean output"
    if not difference <= agreement.ROUNDED:
        shutil.rmtree(engine_folder(bundle))
        raise BackendError(f"the engine {finding}, so it was removed; use back end cuda or torch")
    print(f"the engine is in {engine_folder(bundle)}, and {finding}")
