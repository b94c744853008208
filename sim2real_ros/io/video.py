"""Video files, through PyAV."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from sim2real_ros.camera import check_size
from sim2real_ros.errors import FrameError, InputError
from sim2real_ros.io.atomic import refuse_existing
from sim2real_ros.io.frame import Frame
from sim2real_ros.io.reader import Entry, Reader, Stream
from sim2real_ros.settings import InputSettings

VIDEO_SUFFIXES = (".mp4", ".mkv")


def _open(path: Path) -> InputContainer:
    try:
        # A playlist in a file's clothes must not reach the network.
        container = av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="replace")
    except av.FFmpegError as error:
        raise InputError(f"{path} is no bag, image or video that can be read: {error.strerror}") from None
    if not container.streams.video or container.format.name == "tty":
        container.close()
        raise InputError(f"{path} holds no video")
    return container


class VideoReader(Reader):
    description = "a video"

    def __init__(self, name: str, settings: InputSettings) -> None:
        super().__init__(name, settings)
        with _open(Path(name)) as container:
            stream = container.streams.video[0]
            check_size(stream.width, stream.height)
            self._count, self._rate = stream.frames, stream.average_rate or stream.guessed_rate

    def count(self, lead: Stream) -> int | None:
        return self._count or None

    def own_rate(self, lead: Stream) -> float | None:
        return float(self._rate) if self._rate and self._rate <= 1000 else None

    def entries(self, lead: Stream, others: Collection[Stream] = ()) -> Iterator[Entry]:
        camera, converter, lock = self.lens, VideoReformatter(), threading.Lock()

        def load(picture: av.VideoFrame | None, streams: Collection[Stream]) -> Frame:
            if picture is None:
                raise FrameError("file", f"a frame of {self.name} is damaged")
            with lock:
                return Frame(camera, image=converter.reformat(picture, format="rgb24").to_ndarray())

        for index, picture in enumerate(self._pictures()):
            timed = picture is not None and picture.time is not None and not self.settings.rate
            stamp = max(0, round(picture.time * 1e9)) if picture and timed else self.stamp(index, lead)
            yield Entry(Path(self.name).name, str(index), stamp, partial(load, picture))

    def _pictures(self) -> Iterator[av.VideoFrame | None]:
        with _open(Path(self.name)) as container:
            stream = container.streams.video[0]
            try:
                for packet in container.demux(stream):
                    try:
                        yield from stream.decode(packet)
                    except av.InvalidDataError:
                        yield None
            except av.FFmpegError:  # The file is cut off.
                yield None


class VideoWriter:
    """H.264 at the size of its first frame."""

    def __init__(self, path: Path, rate: float = 30) -> None:
        if path.suffix.lower() not in VIDEO_SUFFIXES:
            raise InputError(f"a video's name must end in {' or '.join(VIDEO_SUFFIXES)}: {path}")
        refuse_existing(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.frames, self._rate = path, 0, Fraction(rate).limit_denominator(1001)
        # The file itself appears with the first frame.
        self._container = av.open(str(path.absolute()), "w")
        self._stream: av.VideoStream | None = None
        self._next, self._start = 0, 0.0

    def write(self, image: np.ndarray, seconds: float | None = None) -> None:
        """With `seconds`, a frame is placed by its time, so that the video runs as fast as the stream did."""
        if self._stream is None:
            height, width = image.shape[:2]
            # Without B-frames, packets are in order and videos can be joined as they are.
            options = {"preset": "veryfast", "crf": "17", "bf": "0", "colorspace": "smpte170m"}
            self._stream = self._container.add_stream("libx264", self._rate, options)
            self._stream.width, self._stream.height = width + width % 2, height + height % 2
        if seconds is not None:
            due = round((seconds - self._start) * self._rate)
            if not self.frames or abs(due - self._next) > self._rate:
                self._start, due = seconds - float(self._next / self._rate), self._next
            if due < self._next - 1:
                return
            self._next = max(due, self._next)
        picture = av.VideoFrame.from_ndarray(cv2.resize(image, (self._stream.width, self._stream.height)), "rgb24")
        picture.pts = self._next
        self._container.mux(self._stream.encode(picture))
        self.frames, self._next = self.frames + 1, self._next + 1

    def append(self, part: Path) -> None:
        """Adds the frames of another video that this class wrote, without encoding them again."""
        with _open(part) as container:
            source = container.streams.video[0]
            if not self._container.streams:
                self._container.add_stream_from_template(source)
            for packet in container.demux(source):
                if packet.size:
                    packet.stream, packet.time_base = self._container.streams.video[0], 1 / self._rate
                    packet.pts, packet.dts, packet.duration = self.frames, self.frames, 1
                    self._container.mux(packet)
                    self.frames += 1

    def close(self) -> None:
        if self._stream is not None:
            self._container.mux(self._stream.encode())
        self._container.close()
