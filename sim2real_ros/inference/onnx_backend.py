"""The back ends `cpu`, `cuda` and `tensorrt`: ONNX Runtime's providers."""

from __future__ import annotations

import contextlib
import hashlib
import io
import logging
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from sim2real_ros.errors import BackendError, BundleError
from sim2real_ros.inference.bundle import Bundle
from sim2real_ros.resources import cache_folder, usable_cores

log = logging.getLogger(__name__)

_PROVIDERS = {"cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}


def cpu_session(graph: Path, threads: int = 0) -> ort.InferenceSession:
    """`threads` 0 takes the usable cores, up to 4: the graphs are too small to gain from more."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads or min(4, usable_cores())
    # Idle workers spin within a run, but not after it, when the next model or process needs their core.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])


class _Session:
    name: str

    def __init__(self, session: ort.InferenceSession) -> None:
        self._session = session
        self._outputs = [output.name for output in session.get_outputs()]

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))


class CpuBackend(_Session):
    name = "cpu"

    def __init__(self, graph: Path, threads: int) -> None:
        try:
            super().__init__(cpu_session(graph, threads))
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise BundleError(f"ONNX Runtime cannot load {graph}: {error}") from None


class GpuBackend(_Session):
    def __init__(self, bundle: Bundle, file: str, name: str) -> None:
        self.name, provider = name, _PROVIDERS[name]
        if provider not in ort.get_available_providers():
            raise BackendError(f"back end {name} needs onnxruntime-gpu in place of onnxruntime")
        gpus = _describe_gpus(name)
        providers: list[tuple[str, dict[str, Any]]] = [(_PROVIDERS["cuda"], {})]
        if name == "tensorrt":
            providers.insert(0, (provider, _tensorrt_options(bundle, file, gpus)))
        try:
            # Finds the CUDA libraries that pip installed; it prints what it misses, which the error below covers.
            with contextlib.redirect_stdout(io.StringIO()):
                ort.preload_dlls()
            session = ort.InferenceSession(str(bundle.folder / file), providers=providers, enable_fallback=0)
        except Exception as error:
            raise BackendError(f"back end {name} cannot start: {error}") from None
        # A provider whose libraries do not load is dropped with no more than a log line.
        if provider not in session.get_providers():
            raise BackendError(f"back end {name} cannot load its libraries; ONNX Runtime's log above names them")
        super().__init__(session)


def engine_key(graph_hash: str, precision: str, libraries: str, gpus: str) -> str:
    """A TensorRT engine is good for one set of weights, precision, library versions and GPU."""
    return hashlib.sha256("\n".join([graph_hash, precision, libraries, gpus]).encode()).hexdigest()[:24]


def _tensorrt_options(bundle: Bundle, file: str, gpus: str) -> dict[str, Any]:
    try:
        # The import also loads TensorRT's libraries, where ONNX Runtime then finds them.
        import tensorrt
    except ImportError as error:
        raise BackendError(f"back end tensorrt needs the package `tensorrt<11`: {error}") from None
    libraries = f"{ort.__version__} {tensorrt.__version__}"
    # A large graph's weights lie in a second file.
    hashes = "".join(digest for name, digest in sorted(bundle.manifest.files.items()) if name.startswith(file))
    precision = bundle.manifest.arguments.get("precision", "float32")
    folder = cache_folder() / "engines" / engine_key(hashes, precision, libraries, gpus)
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        log.warning("building a TensorRT engine for %s, which can take minutes, once", bundle.folder.name)
    return {
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
        "trt_fp16_enable": precision == "float16",
    }


def _describe_gpus(backend: str) -> str:
    if not shutil.which("nvidia-smi"):
        raise BackendError(f"back end {backend} needs an NVIDIA driver, and there is no nvidia-smi")
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    found = subprocess.run(query, capture_output=True, text=True, check=False)
    if found.returncode:
        raise BackendError(f"back end {backend} finds no GPU: {(found.stdout or found.stderr).strip()}")
    return found.stdout + os.environ.get("CUDA_VISIBLE_DEVICES", "")
