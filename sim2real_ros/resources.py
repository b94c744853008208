"""What the package finds on this machine: its own files, a cache and cores."""

from __future__ import annotations

import os
from pathlib import Path

from sim2real_ros.errors import Sim2RealError


def resource(name: str) -> Path:
    """`models` or `launch`, which lie beside the package in a checkout and under `share/` once installed."""
    root = Path(__file__).resolve().parents[1]
    if (root / "package.xml").is_file():
        return root / name
    for prefix in (root, *root.parents):
        if (folder := prefix / "share" / "sim2real_ros" / name).is_dir():
            return folder
    raise Sim2RealError(f"no share/sim2real_ros/{name} above {root}; install the package again")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sim2real_ros"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
