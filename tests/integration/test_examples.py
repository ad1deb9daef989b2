"""The scripts in examples/, at reduced training lengths."""

import numpy as np
import plain_loop
import pytest
import small_gan
import torch
import tune_with_optuna
import two_mappings
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ganbound

EPOCH_COUNT, MAX_REGRET = 4, 0.05


@pytest.fixture(scope="module")
def metric():
    sets = small_gan.SOURCE_IMAGES[:64], small_gan.TARGET_IMAGES[:64]
    with torch.random.fork_rng(devices=[]):  # The examples seed it.
        yield ganbound.Metric(source=sets[0], target=sets[1], encoder="pixels")


def test_plain_loop_selects_checkpoint_near_best(metric):
    true_errors = []

    def record_errors():
        for generator in small_gan.train_gan(EPOCH_COUNT):
            true_errors.append(small_gan.compute_true_error(generator))
            yield generator

    selected_error = small_gan.compute_true_error(
        plain_loop.select_generator(metric, record_errors())
    )
    assert selected_error <= (1 + MAX_REGRET) * min(true_errors) < max(true_errors)


@pytest.mark.slow
def test_optuna_selects_trial_near_best(metric):
    study = tune_with_optuna.run_study(metric, trial_count=3, epoch_count=2)
    true_errors = [trial.user_attrs["true_error"] for trial in study.trials]
    selected_error = study.best_trial.user_attrs["true_error"]
    assert selected_error <= (1 + MAX_REGRET) * min(true_errors) < max(true_errors)


def test_lightning_logs_and_selects_checkpoint_near_best(metric, tmp_path):
    # Importing Lightning takes seconds, which only the process that runs this test should pay.
    from train_with_lightning import Gan, train_model

    options = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
    estimates, checkpoints = train_model(metric, tmp_path, EPOCH_COUNT, **options)

    events = EventAccumulator(str(tmp_path / "lightning_logs/version_0")).Reload()
    logged = [event.value for event in events.Scalars("ganbound/estimate")]
    assert sorted(logged) == pytest.approx(sorted(map(float, checkpoints.best_k_models.values())))
    assert len(events.Scalars("ganbound/texture")) == EPOCH_COUNT
    picture = events.Images("ganbound/worst")[-1]
    assert (picture.height, picture.width) == (2 * 32, 4 * 32)
    true_errors = {
        path: small_gan.compute_true_error(
            Gan.load_from_checkpoint(path, weights_only=True).generator
        )
        for path in checkpoints.best_k_models
    }
    assert {result.name for result in estimates.ranking} == true_errors.keys()
    for result in estimates.ranking:
        assert result.name.endswith(f"step={result.step}.ckpt")
    for path in (checkpoints.best_model_path, estimates.ranking[0].name):
        assert true_errors[path] <= (1 + MAX_REGRET) * min(true_errors.values())


@pytest.fixture(scope="module")
def minimal_networks():
    """The inputs, and each admissible network's outputs."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        inputs = two_mappings.sample_source(two_mappings.SAMPLE_SIZE)
        return inputs, two_mappings.find_admissible_outputs(inputs)


@pytest.mark.slow
def test_two_mappings_admissible_networks_are_both_solutions_of_eq_5(minimal_networks):
    inputs, admissible_outputs = minimal_networks
    solutions = two_mappings.apply_first_mapping(inputs), two_mappings.apply_second_mapping(inputs)
    distances = np.array(
        [[two_mappings.compute_distance(x, y) for y in solutions] for x in admissible_outputs]
    )
    assert distances.min(1).max() < 0.02, "every admissible network is one of the two solutions"
    assert distances.min(0).max() < 0.02, "both solutions are found"


@pytest.mark.slow
def test_two_mappings_bound_is_distance_between_solutions(minimal_networks):
    _, admissible_outputs = minimal_networks
    for outputs in admissible_outputs:
        bound = two_mappings.compute_bound(outputs, admissible_outputs)
        assert bound == pytest.approx(0.5, abs=0.05)
