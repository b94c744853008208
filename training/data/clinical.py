"""A folder of clinical frames, held in memory."""

from __future__ import annotations

import logging
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from sim2real_ros.errors import InputError
from sim2real_ros.io.image_files import IMAGE_SUFFIXES, find_images, read_image

log = logging.getLogger(__name__)

MAX_FRAMES = 20_000


def read_frames(folder: Path, size: int) -> Tensor:
    """Nx3xSxS uint8: the central square of every image under `folder`, or of `MAX_FRAMES` spread evenly among them."""
    paths = find_images(folder.expanduser())
    if len(paths) > MAX_FRAMES:
        log.warning("using %d of the %d images in %s", MAX_FRAMES, len(paths), folder)
        paths = [paths[index * len(paths) // MAX_FRAMES] for index in range(MAX_FRAMES)]
    frames = []
    for path in paths:
        try:
            image = read_image(path)
        except InputError as error:
            log.warning("skipped: %s", error)
            continue
        side = min(image.shape[:2])
        top, left = ((length - side) // 2 for length in image.shape[:2])
        frames.append(
            cv2.resize(image[top : top + side, left : left + side], (size, size), interpolation=cv2.INTER_AREA)
        )
    if not frames:
        raise InputError(f"--clinical {folder} is not a folder with readable images ({', '.join(IMAGE_SUFFIXES)})")
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)


def sample_frames(frames: Tensor, count: int) -> Tensor:
    """Random frames in 0..1."""
    return turned(frames[torch.randint(len(frames), (count,), device=frames.device)].float() / 255)


def turned(batch: Tensor) -> Tensor:
    """Each square image turned and mirrored at random."""
    for mirrored in (lambda x: x.flip(-1), lambda x: x.flip(-2), lambda x: x.transpose(-1, -2)):
        batch = torch.where(torch.rand(len(batch), 1, 1, 1, device=batch.device) < 0.5, mirrored(batch), batch)
    return batch


def palette(frames: Tensor, count: int) -> Tensor:
    """`count` typical mean colours, the commonest first."""
    colours = np.stack([frame.float().mean((1, 2)).cpu().numpy() / 255 for frame in frames])
    colours = np.resize(colours, (max(count, len(colours)), 3))
    cv2.setRNGSeed(0)
    _, labels, centres = cv2.kmeans(
        colours, count, np.empty(0), (cv2.TERM_CRITERIA_MAX_ITER, 50, 0), 5, cv2.KMEANS_PP_CENTERS
    )
    return torch.from_numpy(centres[np.argsort(-np.bincount(labels.ravel(), minlength=count), kind="stable")])
