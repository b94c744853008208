"""Images with their depth, from any input that the pipeline reads."""

from __future__ import annotations

import threading
from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from sim2real_ros.camera import Camera
from sim2real_ros.depth import check_plausible
from sim2real_ros.errors import FrameError
from sim2real_ros.inference.repair import repaired
from sim2real_ros.io.frame import Frame
from sim2real_ros.io.reader import Reader, Stream
from sim2real_ros.pixels import resized
from training.data.inputs import stacked


class Pairs:
    """At most `limit` frames, spread evenly. Metric estimates stand in where the input has no true depth.

    With `smooth`, depth is as a translator gets it: without stair steps or pinholes. Without `images`, they are black.
    `paint` gives each frame another image.
    """

    def __init__(
        self,
        reader: Reader,
        size: int,
        limit: int,
        device: torch.device,
        smooth: bool = False,
        images: bool = True,
        paint: Callable[[Frame], Frame] | None = None,
    ) -> None:
        label: Stream = (
            "estimate" if "depth" not in reader.streams and "estimate" in reader.streams and reader.metric else "depth"
        )
        reader.require(label)
        lenses: dict[Camera, int] = {}
        lock = threading.Lock()

        def shrunk(frame: Frame) -> list[np.ndarray]:
            depth, camera = frame.depth if label == "depth" else frame.estimate, frame.camera.resized(size, size)
            if depth is None:
                raise FrameError("missing", "it has no depth")
            if images and frame.image is None:
                raise FrameError("missing", "it has no image")
            check_plausible(depth)
            frame = paint(frame) if paint else frame
            if smooth:
                depth = repaired(depth, size, size) * camera.covered
            else:
                depth = cv2.resize(depth, (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
                depth = np.nan_to_num(depth, nan=0, posinf=0, neginf=0)
            with lock:
                lens = lenses.setdefault(camera, len(lenses))
            image = (
                resized(frame.image, (size, size))
                if frame.image is not None and (images or paint)
                else np.zeros((1, 1, 3))
            )
            return [image.astype(np.uint8), depth[None], np.array(lens)]

        streams: list[Stream] = ["image", label] if images else [label]
        self._images, self._depth, self._lens = stacked(reader, streams, limit, shrunk, reader.framing())
        self._rays = torch.from_numpy(np.stack([camera.rays for camera in lenses])).permute(0, 3, 1, 2).to(device)

    def __len__(self) -> int:
        return len(self._lens)

    def __getitem__(self, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Images in 0..1, depth (zero for no data) and rays."""
        images, depth, lens = (x[index].to(self._rays.device) for x in (self._images, self._depth, self._lens))
        return (images.permute(0, 3, 1, 2) / 255).expand(-1, -1, *depth.shape[2:]), depth, self._rays[lens]

    def sample(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        return self[torch.randint(len(self), (count,))]

    def shown(self, count: int = 8) -> tuple[Tensor, Tensor, Tensor]:
        """The same few each time, from all over the input."""
        return self[torch.linspace(0, len(self) - 1, count).long()]
