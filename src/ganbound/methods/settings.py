"""Settings that select a method and configure its networks."""

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Self, override

from pydantic import Field, field_serializer, model_validator

from ganbound.methods.catalog import (
    BUILTIN_METHODS,
    DEFAULT_GAN_BY_PRESET,
    DEFAULT_METHOD,
    PresetSpec,
    get_method_spec,
    get_preset_spec,
)
from ganbound.options import Options, to_path
from ganbound.storage.relative_paths import (
    MODEL_CONFIG_FILE,
    convert_features_path,
    from_stored_path,
)

# In stored settings, marks a `features` value that was a Python object.
PYTHON_OBJECT_PREFIX = "python:"
# A method with a teacher trains on thumbnails and crops of at most this side.
_MAX_TEACHER_STEP_SIZE = 128


class MethodSettings(Options):
    preset: Literal["default", "paper"] = Field(
        "default", description="Small, fast networks, or the published ones with their losses."
    )
    method: str = Field(
        description=f"{', '.join(BUILTIN_METHODS)}, or an installed plug-in. "
        "By default transport; backgan with paper witnesses, push or boost; and discogan with the "
        "paper preset."
    )
    depth: int = Field(
        ge=1, description="Number of residual blocks, or of layers in a network that has none."
    )
    halvings: int = Field(
        2, ge=2, le=6, description="Number of downsampling layers, and of upsampling layers."
    )
    width: int = Field(ge=4, le=512, description="Channels at the highest resolution.")
    batch_size: int = Field(ge=1, le=4096, description="Images per training step.")
    lr: float = Field(gt=0, description="Learning rate of the Adam optimizer.")
    distance: Literal["pair", "centred", "self"] = Field(
        "pair",
        description="distancegan compares pairs of images (paper preset), pairs without their mean "
        "colors (default preset), or each image's halves.",
    )
    tones: Literal["unknown", "same", "inverted"] = Field(
        "unknown",
        description="Whether bright regions of the source are bright in the target. "
        "If unknown, the candidate assumes so and one witness assumes the opposite.",
    )
    task: Literal["auto", "restoration", "redrawing"] = Field(
        "auto",
        description="Whether transport corrects an input's tones and detail, or draws it anew.",
    )
    features: str | Callable[..., Any] | None = Field(
        None,
        description="The feature map that dtn keeps constant: edges, resnet-50, dinov2-small, "
        "or the directory of a Hugging Face vision model.",
    )
    gan_loss: Literal["non-saturating", "minimax"] | None = Field(
        None, description="The generator's loss in dcgan and adagan. By default non-saturating."
    )
    classes: bool | None = Field(
        None, description="Condition dcgan or adagan on classes, one for each subdirectory."
    )
    components: int | None = Field(
        None, ge=2, le=32, description="Number of generators in adagan's mixture. By default 3."
    )

    @property
    def preset_spec(self) -> PresetSpec:
        return get_preset_spec(self.method, self.preset)

    @property
    def from_noise(self) -> bool:
        """Whether the method generates images from noise instead of translating them."""
        return get_method_spec(self.method).from_noise

    @property
    def has_teacher(self) -> bool:
        return get_method_spec(self.method).has_teacher

    @property
    def unsupported_settings(self) -> set[str]:
        """The names of the settings that apply only to other methods or presets."""
        return {*MethodSettings.model_fields} - {"preset", "method", *self.preset_spec.defaults}

    @property
    def min_size(self) -> int:
        """The smallest image side, in pixels, that the networks accept."""
        if self.from_noise:
            size_exponent = self.depth
        elif (self.method, self.preset) == ("unit", "paper"):
            # Instance normalization requires more than one pixel at the lowest resolution.
            size_exponent = self.halvings + 1
        elif self.preset == "paper" and self.method in ("discogan", "distancegan"):
            # The fifth layer's kernel spans 64 pixels.
            size_exponent = 6 if self.depth > 4 else 0
        else:
            size_exponent = 0
        return max(self.preset_spec.min_size, 2**size_exponent)

    def apply_overrides(self, overrides: Mapping[str, Any]) -> "MethodSettings":
        """Return a plain MethodSettings with `overrides`, ignoring keys that are not its fields.

        Settings that are at their default take the default of an overriding method or preset.
        """
        defaults = self.preset_spec.defaults | {"method": DEFAULT_GAN_BY_PRESET[self.preset]}
        field_names = MethodSettings.model_fields.keys()
        values = {
            name: getattr(self, name)
            for name in field_names - self.unsupported_settings
            if getattr(self, name) != defaults.get(name)
        }
        if overrides.get("preset") == "paper" and self.method == DEFAULT_METHOD:
            del values["method"]
        values |= {name: overrides[name] for name in field_names if name in overrides}
        return MethodSettings(**values)

    def count_activations(self, size: int) -> int:
        """Return the first layer's activations per step for images of side `size`: a cost proxy."""
        size = min(size, _MAX_TEACHER_STEP_SIZE) if self.has_teacher else size
        return self.batch_size * size**2 * self.width

    @classmethod
    def resolve_preset_spec(cls, values: Mapping[str, Any]) -> tuple[str, PresetSpec]:
        """Return the method name and the preset spec that the unvalidated `values` select."""
        preset = "paper" if values.get("preset") == "paper" else "default"
        is_gan = preset == "paper" or cls._requires_gan(values)
        method = values.get("method", DEFAULT_GAN_BY_PRESET[preset] if is_gan else DEFAULT_METHOD)
        return str(method), get_preset_spec(str(method), preset)

    @classmethod
    def _requires_gan(cls, values: Mapping[str, Any]) -> bool:
        """Whether the default method must be a GAN, which needs nothing but the two sets."""
        return True

    @classmethod
    @override
    def _resolve_config_paths(cls, values: dict[str, Any], directory: Path) -> dict[str, Any]:
        """A path relative to the file, as in `best.toml`, precedes one relative to the process."""
        resolved = convert_features_path(values, from_stored_path, directory)
        return resolved if resolved != values and Path(resolved["features"]).is_dir() else values

    @field_serializer("features")
    def _serialize_features(self, features: Any) -> str | None:
        """Store a callable as its name and a hash of its weights or code, to validate a resume."""
        if not callable(features):
            return features
        digest = hashlib.sha256()
        for weights in getattr(features, "state_dict", dict)().values():
            digest.update(weights.cpu().double().numpy().tobytes())
        if code := getattr(features, "__code__", None):
            constants = [value for value in code.co_consts if isinstance(value, int | float)]
            digest.update(repr((code.co_code, code.co_names, constants)).encode())
        name = getattr(features, "__name__", type(features).__name__)
        return f"{PYTHON_OBJECT_PREFIX}{name}:{digest.hexdigest()[:12]}"

    @model_validator(mode="before")
    @classmethod
    def _apply_preset_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = {name: value for name, value in values.items() if value is not None}
        method, preset_spec = cls.resolve_preset_spec(values)
        if isinstance(features := values.get("features"), str | os.PathLike):
            # Store an absolute path, so that the run opens from any working directory.
            directory = to_path(features)
            is_model_directory = (directory / MODEL_CONFIG_FILE).is_file()
            values["features"] = str(directory.resolve() if is_model_directory else features)
        return preset_spec.defaults | {"method": method} | values

    @model_validator(mode="after")
    def _validate_method_settings(self) -> Self:
        preset_spec = self.preset_spec
        method_label = f"method={self.method!r} with preset={self.preset!r}"
        for name in sorted(self.unsupported_settings):
            if getattr(self, name) != MethodSettings.model_fields[name].default:
                raise ValueError(
                    f"{method_label} has no setting {name}. Omit it, or use another method. "
                    f"Supported settings: {', '.join(preset_spec.defaults)}."
                )
        if self.depth > preset_spec.max_depth:
            raise ValueError(
                f"depth={self.depth} is out of range for {method_label}; "
                f"expected 1 to {preset_spec.max_depth}."
            )
        compares_pairs = self.method == "distancegan" and self.distance != "self"
        min_batch_size = max(preset_spec.min_batch_size, 2 if compares_pairs else 1)
        if self.batch_size < min_batch_size:
            raise ValueError(
                f"batch_size={self.batch_size} is too small for {method_label}, which computes "
                f"statistics over each batch. Set batch_size to {min_batch_size} or more."
            )
        if callable(self.features) and self.preset == "paper":
            raise ValueError(
                "features must be a model name or a directory with preset='paper', whose "
                "checkpoints store only the decoder. For a Python object, use preset='default'."
            )
        return self
