"""Writing that never overwrites unasked, and leaves a result either whole or absent."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sim2real_ros.errors import InputError


def refuse_existing(path: Path) -> None:
    """An empty folder is no loss."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} exists already; choose another name, or remove it first")


def write_whole(path: Path, content: bytes, durable: bool = True) -> None:
    """`durable` also survives a power cut, at the cost of waiting for the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def drafted(target: Path) -> Iterator[Path]:
    """A place to build a file or folder, which becomes `target` if all goes well."""
    refuse_existing(target)
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".draft-") as scratch:
        draft = Path(scratch) / target.name
        yield draft
        refuse_existing(target)
        draft.rename(target)
