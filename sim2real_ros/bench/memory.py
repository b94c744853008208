"""Other processes' memory, in MB, as Linux reports it."""

from __future__ import annotations

import re
from pathlib import Path


def _field(pid: int | str, file: str, name: str) -> float:
    found = re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE)
    return int(found[1]) * 1024 / 1e6 if found else 0.0


def peak_mb(pid: int) -> float:
    return _field(pid, "status", "VmHWM")


def family_mb(pid: int) -> float:
    """Of a process and its children, with what they share counted once (PSS)."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(_field(member, "smaps_rollup", "Pss") for member in (str(pid), *children))
