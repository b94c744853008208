"""The path of a colon: gentle runs between sharp bends, never touching itself."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_ros.sim.noise import Wave, smoothed

STEP = 0.0008
"""Metres between samples, which is also the spacing of the mesh's rings."""
_MIN_GAP = 0.085


@dataclass(frozen=True)
class Centreline:
    points: np.ndarray
    """Nx3, `STEP` apart."""
    frames: np.ndarray
    """Nx3x3 rotations that do not twist; the last column is the tangent."""
    curvature: np.ndarray

    @property
    def distance(self) -> np.ndarray:
        return np.arange(len(self.points)) * STEP

    @property
    def length(self) -> float:
        return (len(self.points) - 1) * STEP

    @classmethod
    def generate(cls, rng: np.random.Generator, length: float) -> Centreline:
        while True:
            line = _integrate(_turn_rates(rng, round(length / STEP) + 1))
            if _keeps_apart(line):
                return line

    @classmethod
    def through(cls, points: np.ndarray) -> Centreline:
        """Along a traced line, with its jitter smoothed away."""
        points = _evenly(smoothed(_evenly(points), 0.003 / STEP))
        tangents = np.gradient(points, axis=0)
        tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
        frames, across = np.empty((len(points), 3, 3)), np.eye(3)[np.abs(tangents[0]).argmin()]
        for frame, tangent in zip(frames, tangents, strict=True):
            across = across - tangent * (across @ tangent)
            across /= np.linalg.norm(across)
            frame[:] = np.stack([across, np.cross(tangent, across), tangent], axis=1)
        return cls(points, frames, np.linalg.norm(np.gradient(tangents, STEP, axis=0), axis=1))


def _evenly(points: np.ndarray) -> np.ndarray:
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
    return np.stack([np.interp(np.arange(0, along[-1], STEP), along, axis) for axis in points.T], axis=1)


def _turn_rates(rng: np.random.Generator, count: int) -> np.ndarray:
    """Radians a metre about the frame's x and y axes."""
    distance = np.arange(count) * STEP
    rates = np.stack([Wave(rng, 0.25)(distance) for _ in range(2)], axis=1) * rng.uniform(1.5, 6)
    start = rng.uniform(0.08, 0.2)
    while True:
        radius, angle = rng.uniform(0.028, 0.039), np.radians(rng.uniform(100, 135))
        end = start + radius * angle
        if end > distance[-1] - 0.06:
            return smoothed(rates, 0.002 / STEP)
        axis = rng.uniform(0, 2 * np.pi)
        rates[(distance >= start) & (distance < end)] = np.array([np.cos(axis), np.sin(axis)]) / radius
        start = end + rng.uniform(0.1, 0.28)


def _integrate(rates: np.ndarray) -> Centreline:
    frames = np.empty((len(rates), 3, 3))
    frame = np.eye(3)
    for index, turn in enumerate(np.pad(rates * STEP, [(0, 0), (0, 1)])):
        frames[index] = frame
        frame = frame @ cv2.Rodrigues(turn)[0]
    points = np.cumsum(frames[:, :, 2] * STEP, axis=0)
    return Centreline(points - points[0], frames, np.linalg.norm(rates, axis=1))


def _keeps_apart(line: Centreline) -> bool:
    points, distance = line.points[::10], line.distance[::10]
    gaps = np.linalg.norm(points[:, None] - points, axis=-1)
    return bool((gaps[np.abs(distance[:, None] - distance) > 0.16] > _MIN_GAP).all())
