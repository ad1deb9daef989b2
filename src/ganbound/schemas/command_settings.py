"""The settings of the commands that create no run."""

from typing import Literal

from pydantic import Field

from ganbound.schemas.run_settings import PAPER_PUSH, CandidateSettings
from ganbound.training.settings import DeviceSettings, TrainingSettings

# Of `score`. Each of these images is scored a second time.
MAX_OVERLAY_COUNT = 1000


class ScoreSettings(CandidateSettings, TrainingSettings):
    max_error: float | None = Field(
        None, ge=0, le=1, description="Also flag the outputs whose estimate is above this."
    )
    flag_fraction: float | None = Field(
        None, ge=0, le=1, description="Flag this fraction of the outputs, worst first."
    )
    anomaly_threshold: float | None = Field(
        None, description="The anomaly score above which to flag. By default, from the run."
    )
    epochs: int | None = Field(
        None,
        ge=1,
        description="With --exact, the length of the shared witness. By default, the pool's.",
    )
    minutes: float | None = Field(None, gt=0, description="With --exact, a budget for all images.")
    push: float = Field(PAPER_PUSH, ge=0, description="With --exact, λ.")
    size: int | None = Field(None, description="The run's own. Another is refused.")


class ValidateSettings(DeviceSettings):
    coverage: float = Field(
        0.9,
        ge=0.5,
        le=0.999,
        description="The fraction of images that the calibrated bound holds for.",
    )
    groups: bool = Field(
        True, description="Keep the images of each directory together, in intervals and splits."
    )
    sample: int = Field(
        256, ge=8, le=4096, description="Most pairs that candidates are compared on."
    )


class GenerateSettings(DeviceSettings):
    count: int = Field(64, ge=1, le=10**6, description="Images to draw.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of the noise.")
    only: str | None = Field(None, description="The one class to draw. By default, all in turn.")


class CompareSettings(DeviceSettings):
    features: Literal["pixels", "dinov2-small", "resnet-50"] = Field(
        "pixels", description="A pretrained network, whose metrics are added to those on pixels."
    )
    size: int | None = Field(
        None,
        ge=16,
        le=1024,
        description="Side for pixel features: 128, or the real images' if less.",
    )
    mri: Literal["auto", "both", "neither"] = Field(
        "auto", description="Whether the sets are MRI, and so are normalised for each volume."
    )
    pages: Literal["slices", "channels"] = Field(
        "slices", description="What the pages of a TIFF file without a channel axis are."
    )
    groups: bool = Field(True, description="The real set's directories may be patients or scenes.")
    sample: int = Field(5000, ge=8, le=50_000, description="Most images that are read of each set.")
