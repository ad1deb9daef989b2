"""Pretrained vision models, loaded through transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.errors import InputError, is_out_of_memory
from ganbound.nets.model_hub import CONFIG_FILE, MODELS, fetch_model

INPUT_SIZE = 224

_IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
_IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
_SAFE_LOAD_OPTIONS = {
    # Other weight formats are pickles, which can execute code.
    "use_safetensors": True,
    "trust_remote_code": False,
    # transformers would download and run kernels: by default, and if config.json names one.
    "use_kernels": False,
    "attn_implementation": None,
}
# Modules that a valid checkpoint may lack. The output of a base model's pooler is not used, and the
# others are normalization layers that only a backbone has, whose initial weights are constants.
_OPTIONAL_MODULES = {"pooler", "hidden_states_norms"}


class PretrainedEncoder:
    """Computes one feature vector per image.

    Args:
        name: A key of `MODELS`.
        device: The device that runs the model.
        input_size: The side of the square that images are resized to, in pixels.
    """

    def __init__(self, name: str, device: torch.device, input_size: int = INPUT_SIZE) -> None:
        self._has_classifier = name == "resnet-50"
        self._device, self._input_size = device, input_size
        with _guard_model_loading(name, "--features pixels") as transformers:
            model_class = (
                transformers.AutoModelForImageClassification
                if self._has_classifier
                else transformers.AutoModel
            )
            self._model = _load_model(model_class, fetch_model(name)).to(device).eval()

    @torch.no_grad()
    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """Encode grayscale or RGB `images` (N, C, H, W) in 0..1.

        Returns:
            Features (N, D) and, if the model is a classifier, logits (N, K), both on the CPU.
        """
        images = functional.interpolate(images, self._input_size, mode="bicubic", antialias=True)
        images = normalize_images(images.clamp(0, 1)).to(self._device)
        features = self._model.base_model(images).pooler_output
        logits = self._model.classifier(features).float().cpu() if self._has_classifier else None
        return features.flatten(1).float().cpu(), logits


class Backbone(nn.Module):
    """Returns the feature maps of a vision model's middle stage, differentiably in the images.

    Args:
        name: A key of `MODELS`, or the directory of a Hugging Face vision model.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        if name not in MODELS and not (Path(name) / CONFIG_FILE).is_file():
            raise InputError(
                f"Cannot use features={name!r}; expected edges, {', '.join(MODELS)}, or a "
                "directory with the config.json and safetensors of a Hugging Face vision model."
            )
        with _guard_model_loading(name, "--features edges") as transformers:
            directory = fetch_model(name)
            config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)
            # AutoBackbone would query the Hub, even for a local directory.
            model_class = transformers.MODEL_FOR_BACKBONE_MAPPING.get(type(config), None)
            if model_class is None:
                raise ValueError(f"model_type={config.model_type!r} has no feature maps")
            stage_index = len(config.stage_names) // 2
            self.model = _load_model(model_class, directory, out_indices=[stage_index])
        self._patch_size = getattr(config, "patch_size", 1)

    def forward(self, images: Tensor) -> Tensor:
        if self._patch_size > 1:
            shape = [length + -length % self._patch_size for length in images.shape[2:]]
            images = functional.interpolate(images, shape, mode="bilinear")
        return self.model(normalize_images(images)).feature_maps[0]


def normalize_images(images: Tensor) -> Tensor:
    """Standardize grayscale or RGB `images` (N, C, H, W) in 0..1 to three ImageNet channels."""
    return (images - _IMAGENET_MEAN.to(images)) / _IMAGENET_STD.to(images)


def load_vision_model(directory: Path) -> nn.Module:
    """Load the base model in `directory` in float32, without any task head."""
    with _guard_model_loading(str(directory), "--encoder pixels") as transformers:
        model = _load_model(transformers.AutoModel, directory)
        if model.main_input_name != "pixel_values":
            raise ValueError(f"model_type={model.config.model_type!r} is not a vision model")
    return model.eval().requires_grad_(False)


def _load_model(model_class: Any, directory: Path, **config_overrides: Any) -> Any:
    """Load `directory` in float32. Raise ValueError if a weight would be left random."""
    model, loading_info = model_class.from_pretrained(
        directory,
        dtype=torch.float32,
        output_loading_info=True,
        # The error of transformers refers to its silenced log, so they are reported below.
        ignore_mismatched_sizes=True,
        **_SAFE_LOAD_OPTIONS,
        **config_overrides,
    )
    invalid_keys = [key for key, *_ in loading_info["mismatched_keys"]] + [
        key for key in loading_info["missing_keys"] if _OPTIONAL_MODULES.isdisjoint(key.split("."))
    ]
    if invalid_keys:
        raise ValueError(
            f"{len(invalid_keys)} weights that {CONFIG_FILE} describes are missing or have another "
            f"shape, such as {min(invalid_keys)}"
        )
    return model


@contextmanager
def _guard_model_loading(name: str, fallback_option: str) -> Iterator[Any]:
    """Yield the silenced transformers module, and re-raise loading errors as `InputError`."""
    import transformers

    # transformers would log each weight that it loads, and each that a backbone omits.
    logging = transformers.utils.logging
    verbosity, had_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    except Exception as error:  # Errors of invalid model files share no base class.
        if is_out_of_memory(error):
            raise
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".:")
        raise InputError(
            f"Cannot load {name}: {cause}. Download or save the model again, or use "
            f"{fallback_option}, which requires no model."
        ) from None
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
