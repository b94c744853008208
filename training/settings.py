"""Settings that every recipe has."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Width = Annotated[int, Field(ge=1, le=1024)]


class LoopSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    seed: int = Field(0, ge=0)
    steps: int = Field(1000, ge=1)
    batch_size: int = Field(32, ge=2)
    """For each process."""
    learning_rate: float = Field(1e-3, gt=0)
    """The peak, after a short warm-up. It then falls along a cosine."""
    mixed_precision: Literal["no", "bf16"] = "bf16"
    log_every: int = Field(50, ge=1)
    """Steps between figures for TensorBoard, and between checks for NaN and collapse."""
    checkpoint_every: int = Field(1000, ge=1)
    """Steps between checkpoints, validation and sample pictures."""


RESUMABLE_CHANGES = {"log_every", "checkpoint_every"}
"""What may differ when a run is resumed, since it leaves the weights as they would have been."""
