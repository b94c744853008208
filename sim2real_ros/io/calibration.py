"""Calibration YAML, as ROS's camera_calibration and camera_info_manager write it."""

from __future__ import annotations

from pathlib import Path

import yaml
from pydantic import BaseModel, ValidationError

from sim2real_ros.camera import Camera
from sim2real_ros.errors import InputError, explain

_MAX_BYTES = 1 << 16


class _Matrix(BaseModel):
    data: list[float]


class _Calibration(BaseModel):
    image_width: int
    image_height: int
    camera_matrix: _Matrix
    distortion_model: str | None = None
    distortion_coefficients: _Matrix


def read_calibration(path: Path) -> Camera:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"it is larger than {_MAX_BYTES} bytes")
        file = _Calibration.model_validate(yaml.safe_load(path.read_bytes()) or {})
        if file.distortion_model is None and len(file.distortion_coefficients.data) != 5:
            raise InputError("it names no distortion_model, and only 5 coefficients imply one (plumb_bob)")
        return Camera.from_matrix(
            file.image_width,
            file.image_height,
            file.camera_matrix.data,
            (file.distortion_model or "plumb_bob").lower(),
            file.distortion_coefficients.data,
        )
    except (OSError, yaml.YAMLError, InputError, ValidationError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise InputError(f"cannot use {path} as a ROS camera calibration: {cause}") from None
