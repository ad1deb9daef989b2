"""Method variants, and small trainers for them."""

import pytest
import torch

from ganbound.methods.catalog import BUILTIN_METHODS
from ganbound.methods.registry import build_method
from ganbound.methods.settings import MethodSettings
from ganbound.training.trainer import Trainer

GAN_METHODS = [
    name for name, spec in BUILTIN_METHODS.items() if not (spec.from_noise or spec.has_teacher)
]
# A variant is a dict of `MethodSettings` values.
GAN_VARIANTS = [
    *({"method": name} for name in GAN_METHODS),
    {"method": "distancegan", "distance": "self"},
    {"method": "discogan", "preset": "paper"},
    {"method": "distancegan", "preset": "paper", "depth": 5},
    {"method": "cyclegan", "preset": "paper", "depth": 1},
    {"method": "cut", "preset": "paper", "depth": 5},
    {"method": "fastcut", "preset": "paper", "depth": 1},
    {"method": "unit", "preset": "paper", "depth": 1},
    {"method": "dtn", "preset": "paper", "features": "edges"},
]
TRANSLATOR_VARIANTS = [
    *({"method": "transport", "task": task} for task in ("restoration", "redrawing")),
    *GAN_VARIANTS,
]
SAMPLER_VARIANTS = [
    {"method": "dcgan"},
    {"method": "dcgan", "preset": "paper", "gan_loss": "minimax"},
    {"method": "adagan"},
]
ALL_VARIANTS = TRANSLATOR_VARIANTS + SAMPLER_VARIANTS
# With `run_steps`, this many steps reach every phase of every method, including AdaGAN's.
FULL_STEP_COUNT = 7


def parametrize_variants(variants):
    """Return a decorator that runs a test for each of `variants`, as its argument `variant`."""
    return pytest.mark.parametrize(
        "variant", variants, ids=lambda variant: "-".join(map(str, variant.values()))
    )


def skip_if_unavailable(device_type):
    """Skip the current test if there is no device of `device_type`, "cuda" or "mps"."""
    if not getattr(torch, device_type).is_available():
        pytest.skip(f"no {device_type} device")


def create_settings(variant):
    return MethodSettings(**{"width": 4, "batch_size": 3} | variant)


def create_trainer(variant, domains, seed=0, device="cpu", wrap_method=None):
    """Return a trainer of `variant`. `wrap_method` maps its method to the one to train."""
    settings, device = create_settings(variant), torch.device(device)

    def build_wrapped_method():
        method = build_method(settings, domains)
        return wrap_method(method) if wrap_method else method

    return Trainer(build_wrapped_method, domains.to(device).sample_batch, seed, device)


def run_steps(trainer, step_count):
    """Train for `step_count` more steps and return `trainer`."""
    for _ in range(step_count):
        trainer.run_step(trainer.step_count / (FULL_STEP_COUNT - 2))
    return trainer


def assert_states_equal(actual, expected):
    """Assert that two dicts of tensors are bit-identical."""
    assert actual.keys() == expected.keys()
    assert [name for name in expected if not torch.equal(actual[name], expected[name])] == []
