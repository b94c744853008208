"""Writes video files."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from sim2real_ros.errors import InputError

_CODECS = {".mp4": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
_LONGEST_GAP = 1.0


class VideoWriter:
    """Places frames by their time, so the video runs as fast as the stream did. It has its first frame's size."""

    def __init__(self, path: Path, rate: float = 30) -> None:
        if path.suffix.lower() not in _CODECS:
            raise InputError(f"the video's name must end in {', '.join(_CODECS)}: {path}")
        if path.exists():
            raise InputError(f"{path} exists already; choose another name, or remove it first")
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.frames, self._rate = path, 0, rate
        self._writer: cv2.VideoWriter | None = None
        self._due = 0.0

    def write(self, image: np.ndarray, seconds: float) -> None:
        if self._writer is None:
            self._size = (image.shape[1] // 2 * 2, image.shape[0] // 2 * 2)
            codec = cv2.VideoWriter.fourcc(*_CODECS[self.path.suffix.lower()])
            self._writer = cv2.VideoWriter(str(self.path.absolute()), codec, self._rate, self._size)
            if not self._writer.isOpened():
                raise InputError(f"cannot write {self.path}")
        if not self.frames or abs(seconds - self._due) > _LONGEST_GAP:
            self._due = seconds
        picture = cv2.cvtColor(cv2.resize(image, self._size), cv2.COLOR_RGB2BGR)
        while self._due < seconds + 0.5 / self._rate:
            self._writer.write(picture)
            self.frames += 1
            self._due += 1 / self._rate

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
