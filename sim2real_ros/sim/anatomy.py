"""The colon to simulate: a seeded one, or a user's own mesh."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim2real_ros.errors import InputError
from sim2real_ros.geometry import make_pose, pose_from_quaternion
from sim2real_ros.settings import AnatomySettings
from sim2real_ros.sim.centreline import STEP, Centreline
from sim2real_ros.sim.colon import Colon
from sim2real_ros.sim.noise import lower_envelope
from sim2real_ros.sim.probe import TIP_RADIUS, Probe
from sim2real_ros.sim.raycast import RayCaster

MAX_MESH_BYTES, MAX_FACES, MAX_LINE_BYTES, MAX_LINE_LENGTH = 256 << 20, 4_000_000, 8 << 20, 10.0
_METRES = {"mm": 0.001, "cm": 0.01, "m": 1.0}
_SPAN = (0.02, 3.0)
_FINE_EDGE = 0.002
_START = 0.015


@dataclass(frozen=True)
class Anatomy:
    vertices: np.ndarray
    faces: np.ndarray
    caster: RayCaster
    start: np.ndarray
    """The tip's first pose."""
    colon: Colon | None
    """None for a mesh without a centre line."""

    @classmethod
    def of(cls, settings: AnatomySettings, seed: int) -> Anatomy:
        if not settings.mesh:
            made = Colon.generate(seed)
            return cls(made.vertices, made.faces, RayCaster(made.vertices, made.faces), _start_of(made), made)
        unit = _METRES[settings.mesh_units]
        points = read_centreline(Path(settings.centreline).expanduser()) * unit if settings.centreline else None
        vertices, faces = read_mesh(Path(settings.mesh).expanduser(), unit)
        caster = RayCaster(vertices, faces)
        colon = None if points is None else _around(points, vertices, faces, caster)
        start = _start_of(colon) if colon and not settings.start else _given_start(settings.start, unit, caster)
        return cls(vertices, faces, caster, start, colon)


def read_mesh(path: Path, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """In metres, and smoothed until its facets do not show."""
    import trimesh

    if not path.is_file():
        raise InputError(f"there is no such mesh as {path}")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise InputError(f"{path} is larger than {MAX_MESH_BYTES >> 20} MB; decimate it")
    try:
        loaded = trimesh.load_mesh(path, process=False, skip_materials=True)
    except Exception as error:  # Each of trimesh's formats has errors of its own.
        raise InputError(f"cannot read {path} as a mesh: {error!r}") from None
    if not 4 <= len(loaded.faces) <= MAX_FACES:
        raise InputError(f"{path} has {len(loaded.faces)} triangles; a mesh needs 4 to {MAX_FACES:,}")
    if not (
        np.isfinite(loaded.vertices).all() and 0 <= loaded.faces.min() <= loaded.faces.max() < len(loaded.vertices)
    ):
        raise InputError(f"{path} is damaged: it has a vertex that is missing or not finite")
    if not _SPAN[0] <= (span := loaded.extents.max() * unit) <= _SPAN[1]:
        raise InputError(f"{path} would be {span:.3g} m across, which is no colon; check mesh_units")
    # Building it anew joins the corners that STL files and texture seams keep apart.
    mesh = trimesh.Trimesh(loaded.vertices * unit, loaded.faces)
    mesh.remove_unreferenced_vertices()
    while True:
        trimesh.smoothing.filter_taubin(mesh, nu=0.53, iterations=16)
        if np.median(mesh.edges_unique_length) < _FINE_EDGE or 4 * len(mesh.faces) > MAX_FACES // 2:
            return np.asarray(mesh.vertices, np.float32), np.asarray(mesh.faces, np.int32)
        mesh = mesh.subdivide()


def read_centreline(path: Path) -> np.ndarray:
    """Rows of x, y and z, with or without a heading."""
    if not path.is_file():
        raise InputError(f"there is no such centre line as {path}")
    if path.stat().st_size > MAX_LINE_BYTES:
        raise InputError(f"{path} is larger than {MAX_LINE_BYTES >> 20} MB")
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    rows = [(number, line) for number, line in enumerate(lines, 1) if re.match(r"[\s,;]*[^\s,;#]", line)]
    if rows and not re.search(r"\d", rows[0][1]):
        names = [name for name in re.findall(r"[a-z]+", rows.pop(0)[1].lower()) if name in ("x", "y", "z")]
        if names != sorted(names):
            raise InputError(f"{path} must have its columns in the order x, y, z")
    points = [_numbers(line, 3, f"line {number} of {path}", "x, y and z") for number, line in rows]
    if len(points) < 2:
        raise InputError(f"{path} must have at least two rows of x, y and z")
    return np.array(points)


def _numbers(text: str, count: int, place: str, meaning: str) -> list[float]:
    try:
        numbers = [float(word) for word in re.findall(r"[^\s,;\"]+", text)]
    except ValueError:
        numbers = []
    if len(numbers) != count or not np.isfinite(numbers).all():
        raise InputError(f"{place} must be {meaning}, in UTF-8 and with decimal points, not {text[:60]!r}")
    return numbers


def _around(points: np.ndarray, vertices: np.ndarray, faces: np.ndarray, caster: RayCaster) -> Colon:
    """The line is cut to where the tip has room, since a traced line often starts and ends in the wall."""
    if not 0.05 <= (length := np.linalg.norm(np.diff(points, axis=0), axis=1).sum()) <= MAX_LINE_LENGTH:
        raise InputError(f"the centre line would be {length:.3g} m long; it must be in the mesh's units")
    line = Centreline.through(points)
    probes = [Probe.at(caster, point) for point in line.points[::4]]
    roomy = np.flatnonzero([probe.enclosed and probe.nearest > TIP_RADIUS + 0.001 for probe in probes])
    if len(roomy) < max(16, len(probes) / 2):
        raise InputError("most of the centre line lies outside the mesh, or where a tip of 12 mm has no room")
    kept = slice(4 * roomy[0], 4 * roomy[-1] + 1)
    clearance = lower_envelope(np.repeat([probe.nearest for probe in probes], 4)[kept], round(0.02 / STEP))
    line = Centreline(line.points[kept], line.frames[kept], line.curvature[kept])
    return Colon(vertices, faces, line, clearance, np.empty((0, 3)))


def _start_of(colon: Colon) -> np.ndarray:
    index = round(_START / STEP)
    return make_pose(colon.centreline.frames[index], colon.centreline.points[index])


def _given_start(text: str, unit: float, caster: RayCaster) -> np.ndarray:
    numbers = np.array(_numbers(text, 7, "start", "x y z qx qy qz qw"))
    pose = pose_from_quaternion(numbers[:3] * unit, numbers[3:])
    probe = Probe.at(caster, pose[:3, 3])
    if not probe.enclosed or probe.nearest < TIP_RADIUS:
        raise InputError(f"start {text!r} lies outside the mesh, or within {1000 * TIP_RADIUS:g} mm of its wall")
    return pose
