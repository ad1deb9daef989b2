"""The settings of `train` and `audit`, and those that every run has."""

import os
from collections.abc import Mapping
from typing import Any, Literal, Self, override

from pydantic import Field, field_validator, model_validator

from ganbound.images.settings import ImageSettings
from ganbound.methods.settings import MethodSettings
from ganbound.nets.model_hub import MODELS
from ganbound.options import Options, to_path
from ganbound.training.settings import TrainingSettings

# The λ of the authors' code.
PAPER_PUSH = 1.0
DEFAULT_MINUTES = 5.0
PIXEL_ENCODER = "pixels"
DEMO_DIRECTORY = "runs/demo"

# A generator from noise has no input, so these do not apply to it.
_TRANSLATION_SETTINGS = (
    *("pool_size", "push", "loss", "encoder"),
    *("witnesses", "witness_epochs", "boost", "patience"),
)


class EstimateSettings(Options):
    pool_size: int = Field(2, ge=2, le=32, description="Unpushed witnesses in the pool.")
    push: float | None = Field(
        None,
        ge=0,
        description="λ. By default a pool is not pushed, and a paper witness has 1.",
    )
    threshold: float = Field(
        0.6, gt=0, description="Largest admissible discrepancy: real is 0, a constant image 1."
    )
    loss: Literal["l1", "l2"] = Field("l1", description="Absolute or squared differences.")
    encoder: str | None = Field(
        None,
        description="A Hugging Face model's name or directory, or pixels for none. "
        "By default dinov2-small, or pixels if that cannot be downloaded.",
    )

    @field_validator("encoder", mode="before")
    @classmethod
    def _normalize_encoder(cls, encoder: Any) -> Any:
        """Store one spelling, which later commands find from any working directory."""
        if encoder in MODELS.values():
            return next(name for name, repository in MODELS.items() if repository == encoder)
        is_path = isinstance(encoder, str | os.PathLike) and encoder != PIXEL_ENCODER
        return str(to_path(encoder).resolve()) if is_path and to_path(encoder).is_dir() else encoder


class CandidateSettings(Options):
    """How models that were trained elsewhere are run."""

    direction: Literal["auto", "AtoB", "BtoA"] = Field(
        "auto", description="Which half of a CycleGAN goes from SOURCE to TARGET."
    )
    candidate_size: int | None = Field(
        None,
        ge=8,
        le=8192,
        description="Scale inputs to this square for generator files, ONNX files and functions.",
    )
    value_range: Literal["auto", "unit", "signed"] = Field(
        "auto", description="Networks from elsewhere work from 0 to 1 (unit) or -1 to 1 (signed)."
    )
    upsampling: Literal["auto", "nearest", "bilinear"] = Field(
        "auto", description="The interpolation of generators without transposed convolutions."
    )
    output_range: Literal["auto", "unit", "signed", "byte", "target"] = Field(
        "auto",
        description="Stored outputs go from 0 to 1 (unit), -1 to 1 (signed) or 0 to 255 (byte), "
        "or have the target's values.",
    )
    numbered_outputs: Literal["auto", "samples", "candidates"] = Field(
        "auto",
        description="Sets in one directory whose names differ in a number are one model's "
        "samples, or separate candidates.",
    )


class RunSettings(EstimateSettings, MethodSettings, TrainingSettings, ImageSettings):
    tensorboard: bool = Field(False, description="Also write the curves to RUN/tensorboard.")

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        self._check_trained_method(self)
        fields = type(self).model_fields
        for name in _TRANSLATION_SETTINGS if self.from_noise else ():
            if name in fields and (value := getattr(self, name)) != fields[name].default:
                raise ValueError(
                    f"{name}={value!r} does not apply to method={self.method!r}, which draws "
                    f"images from noise. Omit {name}."
                )
        return self

    @property
    def unused_settings(self) -> set[str]:
        return self.unsupported_settings | {*(_TRANSLATION_SETTINGS if self.from_noise else ())}

    @property
    def has_only_teacher_methods(self) -> bool:
        return all(method.has_teacher for method in self.list_methods())

    def list_methods(self) -> list[MethodSettings]:
        """Return the settings of every method that the run may train."""
        return [self]

    @classmethod
    @override
    def _requires_gan(cls, values: Mapping[str, Any]) -> bool:
        return any(values.get(name) for name in ("push", "boost")) or (
            values.get("witnesses") == "paper"
        )

    def _check_trained_method(self, method: MethodSettings) -> None:
        if method.has_teacher and RunSettings._requires_gan(dict(self)):
            raise ValueError(
                f"method={method.method!r} does not support paper witnesses, push or boost, which "
                "require a GAN. Omit them, or use --method backgan."
            )
        if self.size < method.min_size:
            raise ValueError(
                f"size={self.size} is too small for method={method.method!r} with these settings; "
                f"expected {method.min_size} or more."
            )


class TrainSettings(RunSettings):
    witnesses: Literal["pool", "paper"] = Field(
        "pool", description="A shared pool, or Algorithm 1 as printed."
    )
    witness_epochs: int = Field(
        1, ge=1, description="T2: with paper witnesses, their epochs for each of the candidate's."
    )
    boost: float = Field(
        0.0,
        ge=-4,
        le=4,
        description="Draw source images in proportion to their estimated error, to this power.",
    )
    checkpoints: int = Field(24, ge=1, le=1000, description="Most checkpoints, with a pool.")
    patience: int = Field(
        10, ge=0, description="With a pool, stop after this many checkpoints with no gain; 0 never."
    )

    @model_validator(mode="after")
    def _check_boost(self) -> Self:
        if self.boost and self.witnesses == "paper":
            raise ValueError(
                f"boost={self.boost:g} is not part of Algorithm 1. Omit --boost or --witnesses."
            )
        if self.boost and self.checkpoints == 1:
            raise ValueError(
                f"boost={self.boost:g} reweights the images at each checkpoint, so it requires "
                "checkpoints of 2 or more."
            )
        return self


class AuditSettings(CandidateSettings, RunSettings):
    witnesses: Literal["auto", "none", "pool", "paper"] = Field(
        "auto",
        description="Trained witnesses: a shared pool, or one pushed witness for each candidate "
        "as in the paper. auto trains a pool with --epochs or --push and, if the task redraws "
        "its images, with --minutes above 5.",
    )
    sample: int | None = Field(
        None,
        ge=4,
        le=4096,
        description="Inputs on which candidates are compared. By default 256, or as time allows.",
    )

    @property
    def unused_settings(self) -> set[str]:
        training = {*MethodSettings.model_fields, "pool_size", "seed"} - {"tones"}
        return training if self.witness_mode == "none" else super().unused_settings

    @property
    def witness_mode(self) -> str:
        """`witnesses`, with `auto` resolved."""
        if self.witnesses != "auto":
            return self.witnesses
        has_extra_time = (self.minutes or 0) > DEFAULT_MINUTES
        return "pool" if self.requests_training or has_extra_time else "none"

    @property
    def requests_training(self) -> bool:
        return self.witnesses in ("pool", "paper") or (self.epochs, self.push) != (None, None)

    @model_validator(mode="after")
    def _check_witnesses(self) -> Self:
        if self.from_noise:
            raise ValueError(
                f"method={self.method!r} draws images from noise, and a witness must translate. "
                "Use another --method."
            )
        if self.witnesses == "none" and self.requests_training:
            raise ValueError("witnesses='none' trains nothing. Omit --epochs and --push.")
        return self
