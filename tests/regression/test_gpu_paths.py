"""Mixed precision, cached images and the MPS memory format, simulated on a CPU.

Faulty CUDA graphs are in `unit/training/test_cuda_graphs.py`.
"""

from contextlib import contextmanager
from unittest import mock

import pytest
import torch
from helpers.methods import assert_states_equal, create_trainer, parametrize_variants, run_steps
from torch import nn

from ganbound.images.batches import Domains
from ganbound.images.proxies import DeviceImageSet
from ganbound.nets import feature_maps
from ganbound.nets.memory_format import select_memory_format
from ganbound.training import trainer as trainer_module
from ganbound.training.fast_path import create_batch_source

pytestmark = pytest.mark.filterwarnings("error:Training continues without")

CPU = torch.device("cpu")


@pytest.fixture
def bfloat16_support(monkeypatch):
    monkeypatch.setattr(trainer_module, "_supports_bfloat16", lambda _: True)


def inject_autocast_fault(fault):
    """Return a `wrap_method` whose translator has `fault` under autocast only."""

    def corrupt_outputs(module, inputs, outputs):
        if not torch.is_autocast_enabled("cpu"):
            return outputs
        if fault == "raises":
            raise RuntimeError("not implemented for BFloat16")
        if fault == "reversed gradient":
            return 2 * outputs.detach() - outputs
        return outputs * torch.nan

    def wrap_method(method):
        for generator in method.generators:
            generator.register_forward_hook(corrupt_outputs)
        return method

    return wrap_method


@parametrize_variants([{"method": name} for name in ("cut", "dcgan", "adagan")])
def test_precision_check_does_not_change_training(variant, domains, bfloat16_support):
    rng_state = torch.get_rng_state()
    state = run_steps(create_trainer(variant, domains), 2).state_dict()
    assert torch.equal(torch.get_rng_state(), rng_state)
    with mock.patch.object(trainer_module, "check_mixed_precision", return_value=True):
        assert_states_equal(state, run_steps(create_trainer(variant, domains), 2).state_dict())


@pytest.mark.parametrize("fault", ["raises", "reversed gradient", "NaN"])
def test_faulty_mixed_precision_falls_back_also_after_resume(fault, domains):
    expected = run_steps(create_trainer({}, domains), 3).state_dict()
    state = None
    for step_count in (2, 1):
        with (
            mock.patch.object(trainer_module, "_supports_bfloat16", return_value=True),
            pytest.warns(match="without mixed precision"),
        ):
            trainer = create_trainer({}, domains, wrap_method=inject_autocast_fault(fault))
        if state:
            trainer.load_state_dict(state)
        state = run_steps(trainer, step_count).state_dict()
    assert_states_equal(state, expected)


@contextmanager
def cache_images(domains):
    cached = Domains(*(DeviceImageSet(s, CPU, 2**30) for s in (domains.source, domains.target)))
    with mock.patch.object(Domains, "to", return_value=cached):
        yield cached


def assert_batches_equal_host(sample_batch, domains):
    for step in range(5):
        actual, expected = sample_batch(0, step, 3, None), domains.sample_batch(0, step, 3)
        assert torch.equal(actual.source, expected.source)
        assert torch.equal(actual.target, expected.target)


def test_batch_source_uses_valid_cached_images(domains):
    with cache_images(domains) as cached:
        assert_batches_equal_host(create_batch_source(domains, CPU), domains)
    assert len(cached.source._cached_images) == 15


def test_batch_source_falls_back_if_cached_images_differ(domains):
    with cache_images(domains) as cached, pytest.warns(match="without images cached") as warnings:
        cached.target.sample_crops = lambda *_: torch.zeros(3, 1, 64, 64)
        assert_batches_equal_host(create_batch_source(domains, CPU), domains)
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("device", "expected"),
    [("mps", torch.contiguous_format), ("cuda", torch.channels_last), ("cpu", torch.channels_last)],
)
def test_memory_format_is_contiguous_only_on_mps(device, expected):
    assert select_memory_format(torch.device(device)) == expected


@parametrize_variants(
    [
        {"method": "discogan", "preset": "paper"},
        {"method": "dcgan", "preset": "paper"},
        {"method": "dtn", "features": nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.BatchNorm2d(4))},
    ]
)
def test_batch_norm_inputs_are_contiguous_in_mps_format(variant, domains, monkeypatch):
    for module in (trainer_module, feature_maps):
        monkeypatch.setattr(module, "select_memory_format", lambda _: torch.contiguous_format)
    with mock.patch.object(nn.functional, "batch_norm", wraps=nn.functional.batch_norm) as spy:
        run_steps(create_trainer(variant, domains), 2)
    # The calls without running statistics are those of instance normalization, on a CPU only.
    inputs = [call.args[0] for call in spy.call_args_list if call.args[1] is not None]
    assert inputs
    assert all(features.is_contiguous() for features in inputs)
