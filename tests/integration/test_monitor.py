import numpy as np
import pytest
import torch
from helpers.models import (
    INPUTS,
    MODEL_OUTPUTS,
    audit_models,
    compute_true_error,
    create_brightening_model,
)

import ganbound
from ganbound import InputError


@pytest.fixture(scope="module")
def audit_result(tmp_path_factory):
    return audit_models({"good": MODEL_OUTPUTS["good"]}, tmp_path_factory.mktemp("audit"))


def test_monitor_keeps_best_model(audit_result):
    monitor, gains = ganbound.Monitor(audit_result, INPUTS), [0.6, 0.8, 1.0, 0.85]
    best_names = []
    for gain in gains:
        model = create_brightening_model(gain)
        result, true_error = monitor(model, str(gain)), compute_true_error(model(INPUTS))
        assert 0.4 < result.estimate / true_error < 2
        assert result.bound > true_error
        best_names.append(monitor.best and monitor.best.name)
    # The first model is too dark to be admissible.
    assert best_names == [None, "0.8", "1.0", "1.0"]
    estimates = [result.estimate for result in monitor.history]
    assert np.argsort(estimates).tolist() == np.argsort(gains)[::-1].tolist()


def test_monitor_preserves_model_and_random_state(audit_result):
    model = torch.nn.Sequential(torch.nn.BatchNorm2d(1), torch.nn.Dropout(), torch.nn.Sigmoid())
    model[1].eval()
    rng_state = torch.get_rng_state()
    result = ganbound.Monitor(audit_result, INPUTS)(model)
    expected = ganbound.score(audit_result, INPUTS, outputs=model).estimate
    assert result.estimate == pytest.approx(expected, rel=1e-4)
    assert (model.training, model[1].training, model[0].num_batches_tracked) == (True, False, 0)
    assert torch.equal(torch.get_rng_state(), rng_state)


def test_monitor_warns_about_nonfinite_model_and_keeps_best(audit_result):
    monitor = ganbound.Monitor(audit_result, INPUTS, sample=8)
    result = monitor(create_brightening_model())
    with pytest.warns(UserWarning, match="not finite"):
        failure = monitor(lambda images: images / 0)
    assert (failure.estimate, failure.value) == (None, 2)
    assert result.value < 1 < monitor(lambda images: images).value
    assert monitor.best is result


def test_monitor_rejects_too_few_inputs(audit_result):
    with pytest.raises(InputError, match="requires 4 inputs"):
        ganbound.Monitor(audit_result, INPUTS[:3])
