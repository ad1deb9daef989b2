"""The trainer, and the contract that every built-in method satisfies under it."""

from unittest import mock

import pytest
import torch
from helpers.methods import (
    ALL_VARIANTS,
    FULL_STEP_COUNT,
    GAN_VARIANTS,
    SAMPLER_VARIANTS,
    TRANSLATOR_VARIANTS,
    assert_states_equal,
    create_trainer,
    parametrize_variants,
    run_steps,
    skip_if_unavailable,
)

from ganbound.storage.tensors import load_tensors, save_tensors
from ganbound.training import trainer as trainer_module


def translate_batch(network, images):
    device = next(network.parameters()).device
    return network(images.to(device, memory_format=torch.channels_last)).clamp(0, 1).cpu()


@pytest.fixture
def images(domains):
    return domains.sample_batch(seed=0, step=0, batch_size=4).source


@parametrize_variants(ALL_VARIANTS)
def test_load_state_dict_resumes_exactly(variant, domains, tmp_path):
    original = run_steps(create_trainer(variant, domains), 4)
    save_tensors(tmp_path / "state", original.state_dict())
    resumed = create_trainer(variant, domains)
    resumed.load_state_dict(load_tensors(tmp_path / "state")[0])
    for trainer in (original, resumed):
        run_steps(trainer, FULL_STEP_COUNT - 4)
    assert_states_equal(resumed.state_dict(), original.state_dict())


@parametrize_variants(ALL_VARIANTS)
def test_training_updates_every_weight_and_preserves_global_rng_state(variant, domains):
    rng_state = torch.get_rng_state()
    trainer = create_trainer(variant, domains)
    initial_weights = {name: p.detach().clone() for name, p in trainer.method.named_parameters()}
    run_steps(trainer, FULL_STEP_COUNT)
    unchanged_names = [
        name
        for name, parameter in trainer.method.named_parameters()
        # A bias before instance normalization has no effect.
        if torch.equal(parameter, initial_weights[name]) and not name.endswith("bias")
    ]
    assert unchanged_names == []
    assert torch.equal(torch.get_rng_state(), rng_state)


@parametrize_variants(TRANSLATOR_VARIANTS)
def test_translator_output_is_independent_of_batch(variant, domains, images):
    translator = run_steps(create_trainer(variant, domains), 3).translator
    torch.testing.assert_close(
        translate_batch(translator, images)[:1], translate_batch(translator, images[:1])
    )


@parametrize_variants(TRANSLATOR_VARIANTS)
def test_translator_preserves_arbitrary_input_size(variant, domains):
    translator = create_trainer(variant, domains).translator
    assert translate_batch(translator, torch.rand(1, 3, 67, 90)).shape == (1, 1, 67, 90)


def test_run_step_applies_cyclegan_learning_rate_decay(domains):
    trainer = create_trainer({"method": "cyclegan", "preset": "paper", "depth": 1}, domains)
    weight = trainer.method.translator.model[1].weight
    step_sizes = []
    for progress in (0.5, 0.75, 1):
        # Without optimizer state, an Adam step moves every weight by the learning rate.
        trainer.load_weights(
            {name: t for name, t in trainer.get_weights().items() if "optimiser" not in name}
        )
        previous_weight = weight.detach().clone()
        trainer.run_step(progress)
        step_sizes.append(float((weight.detach() - previous_weight).abs().median()))
    assert step_sizes == pytest.approx([2e-4, 1e-4, 2e-6], rel=0.01)


@pytest.mark.parametrize(("learning_rate", "message"), [(1e30, "was not finite"), (1e4, "reached")])
def test_divergence_is_reported_until_weights_are_reloaded(learning_rate, message, domains):
    trainer = run_steps(create_trainer({"lr": learning_rate}, domains), 2)
    assert f"loss {message}" in trainer.divergence
    trainer.load_weights(create_trainer({}, domains).get_weights())
    assert trainer.divergence is None


def test_pop_mean_losses_averages_steps_since_previous_call(domains):
    trainer = create_trainer({}, domains)
    first_losses, second_losses = (run_steps(trainer, 1).pop_mean_losses() for _ in range(2))
    expected = {name: (first_losses[name] + second_losses[name]) / 2 for name in first_losses}
    assert run_steps(create_trainer({}, domains), 2).pop_mean_losses() == pytest.approx(expected)
    assert trainer.pop_mean_losses() == {}


@pytest.mark.slow
@parametrize_variants(GAN_VARIANTS + SAMPLER_VARIANTS)
def test_mixed_precision_losses_are_close_to_float32(variant, domains):
    with (
        mock.patch.object(trainer_module, "_supports_bfloat16", return_value=True),
        mock.patch.object(trainer_module, "check_mixed_precision", return_value=True),
    ):
        trainer = run_steps(create_trainer(variant, domains), 2)
    losses = trainer.pop_mean_losses()
    float32_losses = run_steps(create_trainer(variant, domains), 2).pop_mean_losses()
    assert losses != float32_losses
    assert losses == pytest.approx(float32_losses, rel=0.2, abs=0.02)
    assert {parameter.dtype for parameter in trainer.method.parameters()} == {torch.float32}


@pytest.mark.parametrize("device", ["cuda", "mps"])
@parametrize_variants(TRANSLATOR_VARIANTS)
def test_gpu_training_matches_cpu(variant, domains, images, device):
    skip_if_unavailable(device)
    gpu_outputs, cpu_outputs = (
        translate_batch(run_steps(create_trainer(variant, domains, device=d), 3).translator, images)
        for d in (device, "cpu")
    )
    assert (gpu_outputs - cpu_outputs).abs().mean() < 0.03  # CUDA trains in mixed precision.


@parametrize_variants([variant for variant in ALL_VARIANTS if variant["method"] != "adagan"])
def test_cuda_steps_do_not_synchronize(variant, domains):
    skip_if_unavailable("cuda")
    trainer = run_steps(create_trainer(variant, domains, device="cuda"), 16)
    torch.cuda.set_sync_debug_mode("error")
    try:
        run_steps(trainer, 8)
    finally:
        torch.cuda.set_sync_debug_mode("default")
