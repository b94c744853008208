"""Times our models and the papers' side by side."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from sim2real_ros.camera import Camera
from sim2real_ros.errors import Sim2RealError
from sim2real_ros.inference.depth_estimator import DepthEstimator
from sim2real_ros.inference.onnx_backend import cpu_session
from sim2real_ros.inference.translator import Translator
from sim2real_ros.resources import cache_folder
from sim2real_ros.sim import Simulator

log = logging.getLogger(__name__)

SIZES = ((256, 256), (640, 480), (1920, 1080))
_BASELINES = {
    "ResNet-9 generator, width 64, 256 px": ("resnet9", 256),
    "Depth Anything V2 Small, 518 px": ("depth-anything-small", 518),
}
_TURN_SECONDS = 0.3

Job = Callable[[], object]


def our_job(translator: Translator, estimator: DepthEstimator, size: tuple[int, int]) -> Job:
    """The whole of both Python calls, checks and resizing included, on changing frames."""
    simulator = Simulator(7, Camera.preset("colonoscope").resized(*size))
    frames = itertools.cycle([simulator.frame(seconds, render=translator.reads_image) for seconds in (5, 25, 45, 65)])

    def job() -> object:
        frame = next(frames)
        assert frame.depth is not None
        return estimator(translator(frame.depth, frame.camera, frame.pose, frame.image), frame.camera)

    return job


def baseline_jobs(threads: int) -> dict[str, Job]:
    """The bare graphs, with no pre- or post-processing."""
    jobs: dict[str, Job] = {}
    for title, (name, size) in _BASELINES.items():
        path = cache_folder() / "baselines" / f"{name}-{size}.onnx"
        if not path.exists():
            log.info("exporting %s, once", title)
            try:
                from sim2real_ros.networks.baselines import write_baseline

                write_baseline(name, size, path)
            except ImportError as error:
                raise Sim2RealError(
                    f"the papers' models need the `bench` extra ({error}); or use --no-baselines"
                ) from None
        pixels = np.random.default_rng(0).uniform(-1, 1, (1, 3, size, size)).astype(np.float32)
        jobs[title] = partial(cpu_session(path, threads).run, None, {"pixels": pixels})
    return jobs


def time_jobs(jobs: Mapping[str, Job], rounds: int) -> dict[str, np.ndarray]:
    """Milliseconds for each call. Jobs take turns, so that a change in the machine's load falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for job in jobs.values():
        job()
    for _, (name, job) in itertools.product(range(rounds), jobs.items()):
        end = time.perf_counter() + _TURN_SECONDS
        while (start := time.perf_counter()) < end:
            job()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: np.array(values) for name, values in times.items()}
