"""Images in natural order. Each folder is a sequence."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from sim2real_ros.errors import InputError
from sim2real_ros.io.frame import Frame
from sim2real_ros.io.image_files import IMAGE_SUFFIXES, find_images, read_image
from sim2real_ros.io.reader import Entry, Reader, Stream
from sim2real_ros.settings import InputSettings


class ImageFolderReader(Reader):
    description = "a folder of images"

    def __init__(self, name: str, settings: InputSettings) -> None:
        super().__init__(name, settings)
        self._paths = find_images(Path(name)) if Path(name).is_dir() else [Path(name)]
        if not self._paths:
            raise InputError(f"{name} holds no bag, no dataset and no images ({', '.join(IMAGE_SUFFIXES)})")

    def count(self, lead: Stream) -> int:
        return len(self._paths)

    def entries(self, lead: Stream, others: Collection[Stream] = ()) -> Iterator[Entry]:
        camera = self.lens

        def load(path: Path, streams: Collection[Stream]) -> Frame:
            return Frame(camera, image=read_image(path))

        for index, path in enumerate(self._paths):
            yield Entry(
                str(path.parent.relative_to(Path(self.name).parent)),
                path.name,
                self.stamp(index, lead),
                partial(load, path),
            )
