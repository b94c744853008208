"""What a study compares, and on which data."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, field_validator

from training.settings import ClinicalSettings, SourceSettings
from training.study.methods import NONE, PPS_METHODS, REALTIME, ROWS, UPPER_BOUND

RESUMABLE_CHANGES = {"methods", "launcher"}


class StudySettings(SourceSettings, ClinicalSettings):
    methods: tuple[str, ...] = ()
    """The translators to train. No translation and the real-time translator are always added."""
    translated_frames: int = Field(50_000, ge=2, le=1_000_000)
    """At most this many of the source's frames are translated."""
    reference: str | None = None
    """Other frames of the target domain, for FID and KID. By default, the --clinical frames."""
    reference_options: tuple[str, ...] = ()
    test: str | None = None
    """Images with true depth, on which depth is scored. Without them, only the images are."""
    test_options: tuple[str, ...] = ()
    alone_test_options: tuple[str, ...] | None = None
    """For the table of F alone, where they differ."""
    alone_on_source: bool = False
    """Also train F with the source's own images as photos, as the paper's rows without -C."""
    upper_bound: str | None = None
    """Images with depth from the test domain, to fine-tune on directly."""
    upper_bound_options: tuple[str, ...] = ()
    second_source: str | None = None
    """With --second-clinical, a second direction of translation, of which only the images are scored."""
    second_source_options: tuple[str, ...] = ()
    second_clinical: str | None = None
    second_methods: tuple[str, ...] = ()
    through_predicted_depth: bool = True
    """Give G the depth that F reads from the source's image, as the paper does. Otherwise, smoothed true depth."""
    features: str = "inception"
    """For FID, KID and IS: inception, inception-768, or a hub id or folder."""
    s2i: str = "paper"
    """This and the next: a recipe's preset and any further settings, such as "paper --steps 50000"."""
    pps_ctrl: str = "paper"
    depth_anything: str = "paper"
    realtime_translator: str = "cpu"
    realtime_bundle: str | None = None
    """A finished real-time translator, to use instead of training one on the --clinical frames."""
    mixed_precision: Literal["no", "bf16"] = "bf16"
    launcher: str = ""
    """What starts each training run, such as "accelerate launch --multi_gpu". By default, this process runs them."""

    @field_validator("methods", "second_methods")
    @classmethod
    def _known(cls, methods: tuple[str, ...]) -> tuple[str, ...]:
        known = [name for name in ROWS if name != UPPER_BOUND]
        if unknown := [name for name in methods if name not in known]:
            raise ValueError(f"there is no method {unknown[0]}; there are: {', '.join(known)}")
        return methods

    @property
    def rows(self) -> list[str]:
        """In the tables' order."""
        wanted = {NONE, REALTIME, *self.methods, *([UPPER_BOUND] if self.upper_bound and self.test else [])}
        return [name for name in ROWS if name in wanted]

    @property
    def second_direction(self) -> StudySettings | None:
        if not (self.second_source or self.second_clinical):
            return None
        kept = self.model_dump(exclude={name for name in type(self).model_fields if name.startswith(_OF_ONE_DIRECTION)})
        return StudySettings(
            **kept,
            methods=self.second_methods,
            source=self.second_source or self.source,
            source_options=self.second_source_options,
            clinical=self.second_clinical,
            source_frames=self.source_frames,
        )


_OF_ONE_DIRECTION = (
    "methods",
    "source",
    "clinical",
    "reference",
    "test",
    "alone",
    "upper",
    "second",
    "realtime_bundle",
)

PRESETS = {
    "s2i": StudySettings(
        methods=("xdcyclegan", "mi-cyclegan", "sim2real", "s2i-no-phase", "s2i-no-normals", "s2i"),
        source_frames=3800,
        alone_on_source=True,
        alone_test_options=("split=test",),
    ),
    "pps-ctrl": StudySettings(
        methods=("mi-cyclegan", *PPS_METHODS),
        second_methods=("mi-cyclegan", "pps-ctrl"),
        source_frames=40_000,
        features="inception-768",
    ),
    "small": StudySettings(
        methods=("xdcyclegan", "s2i"),
        source_frames=1024,
        translated_frames=512,
        s2i="small",
        pps_ctrl="small",
        depth_anything="small",
        realtime_bundle="realtime-translator",
    ),
    "smoke": StudySettings(
        methods=("s2i",),
        source_options=("width=64",),
        source_frames=8,
        translated_frames=8,
        clinical="sim",
        test="sim",
        s2i="smoke",
        pps_ctrl="smoke",
        depth_anything="smoke",
        realtime_translator="smoke",
        realtime_bundle="realtime-translator",
        features="microsoft/resnet-50",
        mixed_precision="no",
    ),
}
