"""A generated low-light task, with good and faulty models whose true errors are known.

Audits of these models run at default settings, except for `encoder="pixels"`, which needs no
download. Arrays are float32 (N, IMAGE_SIZE, IMAGE_SIZE, 1) in 0..1.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest

import ganbound
from helpers.files import write_images

IMAGE_SIZE = 48

_DARKENING_GAIN, _DARKENING_GAMMA = 0.4, 1.5


def draw_photos(count, seed):
    """Return gray images with smooth shading, sharp rectangles and fine texture."""
    rng, images = np.random.default_rng(seed), []
    for _ in range(count):
        image = cv2.resize(rng.uniform(0.3, 0.7, (3, 3)), (IMAGE_SIZE, IMAGE_SIZE))
        for top, left, height, width in rng.integers(4, IMAGE_SIZE - 12, (5, 4)):
            image[top : top + height, left : left + width] = rng.uniform(0.15, 0.85)
        images.append(image + rng.normal(0, 0.01, image.shape))
    return np.stack(images)[..., None].clip(0, 1).astype(np.float32)


def blur_images(images, sigma):
    return np.stack([cv2.GaussianBlur(image, (0, 0), sigma) for image in images])[..., None]


def add_noise(images, deviation, seed):
    noise = np.random.default_rng(seed).normal(0, deviation, images.shape)
    return (images + noise).clip(0, 1).astype(np.float32)


def darken_images(images):
    return add_noise(_DARKENING_GAIN * images**_DARKENING_GAMMA, 0.01, seed=0)


def to_uint8(images):
    """Return (N, H, W), which `write_images` stores as gray files."""
    return (images[..., 0] * 255).round().astype(np.uint8)


TRUE_OUTPUTS, TARGET = draw_photos(16, seed=1), draw_photos(32, seed=2)
INPUTS, SOURCE = darken_images(TRUE_OUTPUTS), darken_images(draw_photos(32, seed=3))
# By model name, its outputs for INPUTS. "good" has the lowest true error by a factor of about 3.
MODEL_OUTPUTS = {
    "good": add_noise(TRUE_OUTPUTS * 0.98, 0.01, seed=4),
    "dim": TRUE_OUTPUTS * 0.8,
    "noisy": add_noise(TRUE_OUTPUTS, 0.08, seed=5),
    "dark": TRUE_OUTPUTS * 0.6,
    "blurred": blur_images(TRUE_OUTPUTS, 3),
}


class TaskDirectories(NamedTuple):
    """The task as 8-bit files."""

    source: Path
    target: Path
    inputs: Path
    truth: Path


def write_task(root):
    """Write as many images of each set as INPUTS has. Smaller sets make an audit quicker."""
    image_sets = zip(TaskDirectories._fields, (SOURCE, TARGET, INPUTS, TRUE_OUTPUTS), strict=True)
    return TaskDirectories(
        *(write_images(root / name, to_uint8(images[: len(INPUTS)])) for name, images in image_sets)
    )


def compute_true_error(outputs):
    """Return the mean absolute error of `outputs` for INPUTS."""
    return float(abs(outputs - TRUE_OUTPUTS).mean())


def create_brightening_model(gain=1.0):
    """Return the inverse of `darken_images` times `gain`, for arrays or tensors in 0..1."""
    return lambda images: (gain * (images / _DARKENING_GAIN) ** (1 / _DARKENING_GAMMA)).clip(0, 1)


def write_brightening_model(path, gain=1.0):
    """Write `create_brightening_model(gain)` as an ONNX file, which a stored audit can run."""
    pytest.importorskip("onnxruntime")
    onnx = pytest.importorskip("onnx")
    exponent = 1 / _DARKENING_GAMMA
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17]>
        graph (float[N,1,H,W] x) => (float[N,1,H,W] y) {{
            exponent = Constant <value_float: float = {exponent}> ()
            factor = Constant <value_float: float = {gain / _DARKENING_GAIN**exponent}> ()
            one = Constant <value_float: float = 1.0> ()
            power = Pow(x, exponent)
            scaled = Mul(power, factor)
            y = Min(scaled, one)
        }}""")
    onnx.save(model, path)
    return path


def audit_models(candidates, out, source=SOURCE, target=TARGET, inputs=INPUTS, **settings):
    """Run `audit` at default settings, with the pixel encoder."""
    settings = {"encoder": "pixels"} | settings
    return ganbound.audit(source, target, candidates, inputs=inputs, out=out, **settings)
