"""Settings for input, under the same names as node parameters, command options and Python arguments."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator


class Settings(BaseModel):
    """Each field's docstring is its description."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class CameraSettings(Settings):
    camera: str = ""
    """A preset or a calibration file, in place of the input's own camera."""


class DepthSettings(CameraSettings):
    depth_scale: float = Field(0.0, ge=0)
    """Metres that one unit of depth stands for. 0 follows REP 118: 32FC1 in metres, 16UC1 in millimetres."""
    depth_is_range: bool = False
    """Depth is measured along each ray, not along z."""


class PoseSettings(Settings):
    pose_axes: Literal["optical", "body"] = "optical"
    """The axes of poses: optical (z forward, y down) or body (x forward, z up)."""


class ImageSettings(CameraSettings):
    whole_frame: bool = False
    """Keep all of a camera's frame, borders and any patient's name included, and not just the field of view."""


class SimulatorSettings(CameraSettings):
    seed: int = Field(0, ge=0)
    """Which colon to simulate."""
    width: int = Field(256, ge=0, le=8192)
    """The width of simulated frames, whose height follows the camera's shape. 0 is the camera's own size."""
    rate: float = Field(0.0, ge=0, le=1000)
    """Frames a second. 0 is the input's own rate, or 30 where it has none."""

    @field_validator("rate")
    @classmethod
    def _not_too_slow(cls, rate: float) -> float:
        if 0 < rate < 0.01:
            raise ValueError("it must be at least 0.01")
        return rate


class BagSettings(DepthSettings, PoseSettings):
    depth_topic: str = ""
    """The bag's topic with true depth."""
    image_topic: str = ""
    """The bag's topic with images."""
    estimate_topic: str = ""
    """The bag's topic with estimated depth, in REP 118's units."""
    camera_info_topic: str = ""
    """The bag's CameraInfo topic."""
    pose_topic: str = ""
    """The bag's PoseStamped topic."""
    slop: float = Field(0.001, ge=0, le=0.5)
    """Seconds by which the stamps of one frame's messages may differ."""


class InputSettings(BagSettings, SimulatorSettings, ImageSettings):
    split: Literal["all", "train", "test"] = "all"
    """The usual training or test sequences of C3VD or SimCol3D."""
