"""Images with their depth, from any input that the pipeline reads, held in memory."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor

from sim2real_ros.camera import Camera
from sim2real_ros.errors import FrameError
from sim2real_ros.inference.model import resized
from sim2real_ros.io.frame import Frame
from sim2real_ros.io.inputs import open_input
from sim2real_ros.io.reader import Stream
from sim2real_ros.offline.stream import Skips, numbered, processed


class Pairs:
    """At most `limit` frames, spread evenly. Metric estimates stand in where the input has no true depth."""

    def __init__(self, source: str, size: int, limit: int, device: torch.device) -> None:
        reader = open_input(source)
        label: Stream = (
            "estimate" if "depth" not in reader.streams and "estimate" in reader.streams and reader.metric else "depth"
        )
        reader.require(label)
        entries, total = numbered(reader, ["image", label], limit if reader.endless else None)
        stride, framing = -(-(total or 1) // limit), reader.framing()

        def shrunk(frame: Frame) -> tuple[np.ndarray, np.ndarray, Camera]:
            depth = frame.depth if label == "depth" else frame.estimate
            if frame.image is None or depth is None:
                raise FrameError("missing", "it has no depth")
            depth = cv2.resize(depth, (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
            depth = np.nan_to_num(depth, nan=0, posinf=0, neginf=0)
            return resized(frame.image, (size, size)), depth, frame.camera.resized(size, size)

        frames, skips = [], Skips()
        chosen = (pair for pair in entries if pair[0] % stride == 0)
        for item in processed(chosen, ["image", label], lambda _, frame: framing(frame), shrunk):
            if isinstance(item.value, FrameError):
                skips.note(item.entry, item.value)
            else:
                frames.append(item.value)
        if not frames:
            raise skips.nothing_usable(source)
        images, depths, cameras = zip(*frames, strict=True)
        lenses = {camera: index for index, camera in enumerate(dict.fromkeys(cameras))}
        self._images = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).to(device)
        self._depth = torch.from_numpy(np.stack(depths))[:, None].to(device)
        self._rays = torch.from_numpy(np.stack([camera.rays for camera in lenses])).permute(0, 3, 1, 2).to(device)
        self._lens = torch.tensor([lenses[camera] for camera in cameras], device=device)

    def sample(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Images in 0..1, depth (zero for no data) and rays."""
        index = torch.randint(len(self._lens), (count,), device=self._lens.device)
        return self._images[index] / 255, self._depth[index], self._rays[self._lens[index]]
