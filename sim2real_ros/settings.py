"""Settings for input, under the same names as node parameters, command options and Python arguments."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from sim2real_ros.errors import InputError, explain

if TYPE_CHECKING:
    import numpy as np

S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    """Each field's docstring is its description."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def checked(cls: type[S], given: Mapping[str, Any]) -> S:
        """From a user's values; a bad one is an InputError."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(explain(error)) from None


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


class AnatomySettings(Settings):
    mesh: str = ""
    """Your own colon, in any format that trimesh reads, in place of a seeded one."""
    mesh_units: Literal["", "mm", "cm", "m"] = ""
    """mm, cm or m: of the mesh, its centre line and its start."""
    centreline: str = ""
    """The mesh's centre line: a CSV file of x, y and z, from where the scope enters."""
    start: str = ""
    """The tip's first pose in the mesh, as "x y z qx qy qz qw"."""
    breathing: float = Field(0.0, ge=0, le=1)
    """How strongly the colon is squeezed with each breath, from 0 to 1."""
    peristalsis: float = Field(0.0, ge=0, le=1)
    """How strongly waves of contraction run along it, from 0 to 1."""

    @model_validator(mode="after")
    def _whole_mesh(self) -> AnatomySettings:
        if self.mesh and not (self.mesh_units and (self.centreline or self.start)):
            raise ValueError("a mesh needs mesh_units, and a centreline or a start")
        if not self.mesh and (self.mesh_units or self.centreline or self.start):
            raise ValueError("mesh_units, centreline and start have no effect without a mesh")
        return self


class ScopeSettings(Settings):
    max_speed: float = Field(0.03, gt=0, le=0.3)
    """Metres a second."""
    max_turn: float = Field(math.pi / 2, gt=0, le=20)
    """Radians a second, about each axis."""

    @property
    def most(self) -> np.ndarray:
        """For advance, pitch, yaw and roll."""
        import numpy as np

        return np.array([self.max_speed, *[self.max_turn] * 3])


class GuidanceSettings(Settings):
    tip_width: float = Field(0.012, gt=0, le=0.03)
    """Metres."""
    least_confidence: float = Field(0.25, ge=0, le=1)
    """A frame whose mean confidence is lower gives no target."""


class SimulatorSettings(AnatomySettings, CameraSettings):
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


class WorldSettings(AnatomySettings, ScopeSettings):
    camera: str = "colonoscope"
    """A preset or a calibration file."""
    width: int = Field(128, ge=16, le=2048)
    """Of observations, whose height follows the camera's shape."""
    rate: float = Field(10.0, ge=1, le=1000)
    """Steps in a simulated second."""
    seconds: float = Field(180.0, gt=0, le=3600)
    """Simulated seconds after which an episode is cut off."""
    translator: str = ""
    """A bundled model's name, or a bundle's folder."""
    depth_model: str = ""
    """Likewise."""
    backend: str = "auto"
    """auto, cpu, cuda, tensorrt or torch."""
