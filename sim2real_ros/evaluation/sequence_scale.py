"""Errors under one scale for a whole sequence. It is known only at the end, so frames leave sums, not pixels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sim2real_ros.evaluation.metrics import DELTAS, Errors

_SHIFT = 12
"""A float32's top bits rise with it, so they bin ratios on a log scale: here 2048 bins to a factor of two."""


class FrameSums(NamedTuple):
    """Means over one frame's pixels, of its estimate e and its truth t."""

    moments: np.ndarray
    """e, t, e², e t, t², and e² / t."""
    first_bin: int
    bins: np.ndarray
    """For each bin of e / t, the share of the pixels and of the mean t."""

    @classmethod
    def of(cls, estimate: np.ndarray, truth: np.ndarray) -> FrameSums:
        ratio = np.clip((estimate / truth).astype(np.float32, copy=False), 1e-9, 1e9)
        index = (ratio.view(np.int32) >> _SHIFT).astype(np.intp)
        first = int(index.min())
        index -= first
        e, t = estimate.astype(float), truth.astype(float)
        products = [np.einsum("i,i", a, b) for a, b in ((e, e), (e, t), (t, t), (e, ratio))]
        bins = np.stack([np.bincount(index), np.bincount(index, t)])
        return cls(np.array([e.sum(), t.sum(), *products]) / len(e), first, bins / len(e))


class SequenceSums:
    def __init__(self) -> None:
        self._moments: list[np.ndarray] = []
        self._first, self._bins = 0, np.zeros((2, 0))

    def add(self, frame: FrameSums) -> None:
        if not self._moments:
            self._first = frame.first_bin
        self._moments.append(frame.moments)
        start = frame.first_bin - self._first
        grow = (max(0, -start), max(0, start + frame.bins.shape[1] - self._bins.shape[1]))
        if any(grow):
            self._first, self._bins, start = self._first - grow[0], np.pad(self._bins, [(0, 0), grow]), start + grow[0]
        self._bins[:, start : start + frame.bins.shape[1]] += frame.bins

    def finish(self) -> tuple[np.ndarray, Errors]:
        """Each frame's RMSE in millimetres, and the sequence's mean errors.

        The scale fits the frames' mean depths by least squares, as SimCol3D's scoring does.
        """
        e, t, ee, et, tt, ee_by_t = np.transpose(self._moments)
        scale = e @ t / (e @ e)
        rmse = 1000 * np.sqrt(np.maximum(scale**2 * ee - 2 * scale * et + tt, 0))
        share, truth = self._bins / len(e)
        centres = (np.arange(self._first, self._first + len(share), dtype=np.int32) << _SHIFT) + (1 << _SHIFT - 1)
        ratio = scale * centres.view(np.float32).astype(float)
        return rmse, Errors(
            float(rmse.mean()),
            1000 * float(np.abs(ratio - 1) @ truth),
            float(np.abs(ratio - 1) @ share),
            1000 * float(np.maximum(scale**2 * ee_by_t - 2 * scale * e + t, 0).mean()),
            *(float(share[np.maximum(ratio, 1 / ratio) < delta].sum()) for delta in DELTAS),
        )
