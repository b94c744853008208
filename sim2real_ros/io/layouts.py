"""Finds C3VD and SimCol3D sequences on disk. Standard library only, since the launch file uses it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from sim2real_ros.errors import InputError

_MAX_LEVELS = 4


@dataclass(frozen=True)
class Layout:
    name: str
    depth_files: str
    """Relative to a sequence's folder; the group is the frame's number."""
    image_files: str
    max_depth: float
    """Metres: the dataset's range."""


C3VD = Layout("c3vd", r"(\d+)_depth\.tiff?", r"(\d+)_color\.png", 0.1)
C3VD_V2 = Layout("c3vd_v2", r"depth/(\d+)_depth\.tiff?", r"rgb/(\d+)\.png", 0.1)
SIMCOL3D = Layout("simcol3d", r"Depth_(\d+)\.png", r"FrameBuffer_(\d+)\.png", 0.2)


@dataclass(frozen=True)
class SequenceFiles:
    layout: Layout
    folder: Path
    depths: dict[int, Path]
    images: dict[int, Path]


def natural_order(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part.casefold() for part in re.split(r"(\d+)", name)]


def find_sequences(root: Path) -> list[SequenceFiles]:
    """The sequence in `root`, or all those below it."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    found = _search(root, _MAX_LEVELS)
    if not found:
        raise InputError(f"{root} holds no C3VD (0000_depth.tiff) or SimCol3D (Depth_0000.png) sequence")
    return found


def _search(folder: Path, levels: int) -> list[SequenceFiles]:
    names = [name for name in os.listdir(folder) if not name.startswith(".")]
    files = names + [
        f"{sub}/{name}" for sub in ("depth", "rgb") if (folder / sub).is_dir() for name in os.listdir(folder / sub)
    ]
    for layout in (C3VD, C3VD_V2, SIMCOL3D):
        if depths := _numbered(folder, files, layout.depth_files):
            return [SequenceFiles(layout, folder, depths, _numbered(folder, files, layout.image_files))]
    below = [folder / name for name in sorted(names, key=natural_order) if levels and (folder / name).is_dir()]
    return [sequence for child in below for sequence in _search(child, levels - 1)]


def _numbered(folder: Path, names: list[str], pattern: str) -> dict[int, Path]:
    matches = filter(None, (re.fullmatch(pattern, name, re.IGNORECASE) for name in names))
    return dict(sorted((int(match[1]), folder / match[0]) for match in matches))
