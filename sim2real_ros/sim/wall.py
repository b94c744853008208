"""The shape of the wall: how far it lies from the centre line, ring by ring and angle by angle."""

from __future__ import annotations

import numpy as np

from sim2real_ros.sim.centreline import STEP, Centreline
from sim2real_ros.sim.noise import Wave, lower_envelope

AROUND = 192
ANGLES = np.linspace(0, 2 * np.pi, AROUND, endpoint=False, dtype=np.float32)
_MAX_FOLD = 0.6


def calibre(rng: np.random.Generator, line: Centreline) -> np.ndarray:
    """The mean radius of each ring: a wide rectum, a narrow sigmoid, then widening toward the caecum."""
    along = line.distance / line.length
    trend = np.interp(along, [0, 0.08, 0.2, 0.4, 0.65, 0.9, 1], [0.021, 0.021, 0.015, 0.017, 0.021, 0.025, 0.025])
    radius = trend * rng.uniform(0.8, 1.25) * np.exp(0.13 * Wave(rng, 0.16)(line.distance))
    # The inner wall of a bend would fold through itself if the tube were as wide as the bend.
    widest = np.minimum(0.032, 0.62 / np.maximum(line.curvature, 1e-6))
    return lower_envelope(np.clip(radius, 0.011, widest), round(0.03 / STEP))


def section(rng: np.random.Generator, distance: np.ndarray) -> np.ndarray:
    """Each ring's departure from a circle, as a share of its radius: toward an ellipse and a triangle."""
    shape = np.zeros((len(distance), AROUND), dtype=np.float32)
    for lobes, most in ((2, 0.2), (3, 0.13), (4, 0.03)):
        amount = rng.uniform(0.2, 1) * most * (0.6 + 0.4 * np.tanh(Wave(rng, 0.15)(distance)))
        turn = rng.uniform(0, 2 * np.pi) + 0.6 * Wave(rng, 0.25)(distance)
        shape += amount[:, None] * np.cos(lobes * (ANGLES - turn[:, None]))
    return shape


def folds(rng: np.random.Generator, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Haustral folds and wrinkles: their height as a share of the radius, and their lean along the tube in metres."""
    height = np.zeros((len(distance), AROUND), dtype=np.float32)
    lean = np.zeros_like(height)
    spacing, tallest, thickness = 0.008 * 4.5 ** rng.random(), rng.uniform(0.2, 0.55), 0.0012 * 2.6 ** rng.random()
    rings, pouching, taenia = rng.uniform(0, 0.7), rng.uniform(0.1, 0.55), rng.uniform(0, 2 * np.pi)
    mood = Wave(rng, 0.3)

    def add(at: float, profile: np.ndarray, width: float, base: float, slant: float) -> None:
        tilt = rng.normal(0, [[0.0028], [0.001], [0.0005]]) * np.cos(
            np.outer([1, 2, 3], ANGLES) + rng.uniform(0, 2 * np.pi, (3, 1))
        )
        crest = (at + tilt.sum(axis=0)).astype(np.float32)
        reach = width * (14 if base else 4)
        rows = slice(*np.searchsorted(distance, [crest.min() - reach, crest.max() + reach]))
        offset = ((distance[rows, None] - crest) / width) ** 2
        ridge = profile * ((1 - base) * np.exp(-offset / 2) + base * np.exp(-offset / 24))
        height[rows] += ridge
        lean[rows] += slant * ridge

    def crescent(centre: float, span: float) -> np.ndarray:
        return np.exp((np.cos(ANGLES - centre) - 1) / span**2)

    at = 0.01
    while at < distance[-1]:
        tall = tallest * np.exp(0.25 * float(mood(at)))
        width = thickness * rng.uniform(0.85, 1.4)
        if rng.random() < rings:
            uneven = 1 + rng.uniform(0, 0.6) * np.cos(ANGLES + rng.uniform(0, 2 * np.pi))
            add(at, tall * rng.uniform(0.35, 0.8) * uneven, width, pouching, rng.normal(0, 0.006))
        else:
            # Crescents hang between the three bands of muscle that run along the colon.
            for third in rng.permutation(3)[: rng.integers(1, 4)]:
                profile = crescent(taenia + third * 2 * np.pi / 3 + rng.normal(0, 0.3), rng.uniform(0.55, 1.1))
                add(
                    at + rng.normal(0, 0.003),
                    tall * rng.uniform(0.4, 1) * profile,
                    width,
                    pouching,
                    rng.normal(0, 0.006),
                )
        taenia += rng.normal(0, 0.15)
        at += spacing * rng.uniform(0.6, 1.5) * np.exp(0.2 * float(mood(at + 5)))

    for at in rng.uniform(0, distance[-1], int(distance[-1] * 450 * rng.random() ** 2)):
        profile = rng.uniform(0.01, 0.055) * crescent(rng.uniform(0, 2 * np.pi), rng.uniform(0.4, 1.6))
        add(at, profile, rng.uniform(0.0009, 0.0018), 0, 0)
    return _MAX_FOLD * np.tanh(height / _MAX_FOLD), lean


def end_folds(rng: np.random.Generator, directions: np.ndarray) -> np.ndarray:
    """Ridges across a closed end, as a share of the radius, for unit directions whose z points at the end."""
    height = np.zeros(directions.shape[:-1], dtype=np.float32)
    for _ in range(rng.integers(1, 6)):
        turn = rng.uniform(0, 2 * np.pi)
        across, along = np.array([np.cos(turn), np.sin(turn), rng.normal(0, 0.3)]), [-np.sin(turn), np.cos(turn), 0]
        ridge = np.exp(-((directions @ across / rng.uniform(0.06, 0.22)) ** 2))
        height += rng.uniform(0.04, 0.22) * ridge * (0.5 + 0.5 * np.tanh(3 * directions @ along + rng.normal(0.5, 1)))
    return 0.35 * np.tanh(height / 0.35) * np.sin(np.pi / 2 * directions[..., 2]) ** 2


def lumps(rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
    """The unevenness of the wall at these points, as a share of the radius."""
    x, y, z = np.moveaxis(points, -1, 0).copy()
    coarse, middle, fine = (Wave(rng, size, 3, 9)(x, y, z) for size in (0.05, 0.018, 0.007))
    return rng.uniform(0.015, 0.06) * coarse + rng.uniform(0.003, 0.02) * middle + rng.uniform(0, 0.004) * fine


def polyps(rng: np.random.Generator, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The height of polyps on a wall, in metres, and the ring and angle index of each."""
    height = np.zeros(points.shape[:2], dtype=np.float32)
    count = 1 + rng.poisson(len(points) * STEP * 5)
    places = rng.integers([40, 0], [len(points) - 40, AROUND], (count, 2))
    for ring, angle in places:
        size, rows = 0.002 * 3.5 ** rng.random(), slice(ring - 40, ring + 40)
        away = np.linalg.norm(points[rows] - points[ring, angle], axis=-1) / size
        dome = size * rng.uniform(0.4, 1.1) * np.exp(-0.45 * away**2 - 0.6 * np.minimum(away, 3) ** 6)
        height[rows] = np.maximum(height[rows], dome)
    return height, places
