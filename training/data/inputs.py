"""Turns any input that the pipeline reads into training tensors."""

from __future__ import annotations

import itertools
import logging
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sim2real_ros.errors import FrameError, InputError
from sim2real_ros.io.frame import Frame
from sim2real_ros.io.inputs import open_input
from sim2real_ros.io.reader import Entry, Reader, Stream
from sim2real_ros.io.simulated import SimulatedReader
from sim2real_ros.offline.stream import Skips, numbered, processed
from sim2real_ros.settings import AnatomySettings, InputSettings
from training.data.views import VIEWS_A_COLON, View, views_of_colon

log = logging.getLogger(__name__)

WALL_SHARE = 0.35


class _ManyColons(SimulatedReader):
    """Random views of ever new colons, since one examination's frames are too much alike to learn from."""

    def __init__(self, settings: InputSettings, wall_share: float) -> None:
        super().__init__("sim", settings)
        self._wall_share = wall_share

    def entries(self, lead: Stream, others: Collection[Stream] = ()) -> Iterator[Entry]:
        camera = self.simulated_camera

        def load(view: View, streams: Collection[Stream]) -> Frame:
            return Frame(
                camera, view.hits.depth, view.caster.render(view.hits) if "image" in streams else None, view.pose
            )

        for colon in itertools.count():
            views = itertools.islice(
                views_of_colon(self.settings.seed, colon, [camera], self._wall_share), VIEWS_A_COLON
            )
            for index, view in enumerate(views, colon * VIEWS_A_COLON):
                yield Entry(f"colon {colon}", str(index), self.stamp(index, lead), partial(load, view))


def open_data(
    name: str, options: Sequence[str] = (), size: int = 256, pool: int = 0, wall_share: float = WALL_SHARE
) -> Reader:
    """`options` are input settings as name=value. The rest are the simulator's width, seed and share of wall views."""
    if odd := [option for option in options if "=" not in option]:
        raise InputError(f"write the options of {name} as name=value, not {odd[0]!r}")
    given = dict(option.replace(":=", "=", 1).split("=", 1) for option in options)
    if name == "sim":
        reader = open_input(name, **{"width": size, "seed": pool} | given)
        own_anatomy = given.keys() & AnatomySettings.model_fields.keys()
        return reader if own_anatomy else _ManyColons(reader.settings, wall_share)
    return open_input(name, **given)


def affordable(reader: Reader, limit: int) -> int:
    """A limit that is meant for a dataset would have the simulator cast views for many minutes."""
    return min(limit, 4096) if reader.endless else limit


def spread(reader: Reader, streams: list[Stream], limit: int) -> Iterator[tuple[int, Entry]]:
    """At most `limit` entries, from all over the input."""
    entries, total = numbered(reader, streams, limit if reader.endless else None)
    if total is None:
        total = sum(1 for _ in numbered(reader, streams, None)[0])
    return itertools.islice((pair for pair in entries if pair[0] * limit % max(total, 1) < limit), limit)


def stacked(
    reader: Reader,
    streams: list[Stream],
    limit: int,
    arrays: Callable[[Frame], Sequence[np.ndarray]],
    framing: Callable[[Frame], Frame],
) -> list[Tensor]:
    """Each of a frame's `arrays`, stacked over the frames. They lie in temporary files, so they may outgrow memory."""
    count, skips = 0, Skips()
    with ExitStack() as stack:
        for item in processed(spread(reader, streams, limit), streams, lambda _, frame: framing(frame), arrays):
            if isinstance(item.value, FrameError):
                log.warning("skipped frame %s: %s", item.entry.name, item.value)
                skips[item.value.cause] += 1
                continue
            if not count:
                stores = [(stack.enter_context(tempfile.TemporaryFile()), array) for array in item.value]
            for (file, _), array in zip(stores, item.value, strict=True):
                file.write(array.tobytes())
                file.flush()
            count += 1
        if not count:
            raise skips.nothing_usable(reader.name)
        log.info("took %d frames of %s", count, reader.name)
        return [torch.from_numpy(np.memmap(file, like.dtype, "c", shape=(count, *like.shape))) for file, like in stores]
