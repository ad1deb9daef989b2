import numpy as np
import pytest
import torch
from helpers.models import INPUTS, TRUE_OUTPUTS, add_noise, darken_images

from ganbound.errors import InputError
from ganbound.estimate.config import ESTIMATOR_VERSION
from ganbound.evaluation import run_estimator as run_estimator_module
from ganbound.evaluation.run_estimator import RunEstimator


@pytest.fixture(scope="module")
def estimator_path(evaluation, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "estimator.safetensors"
    evaluation.run_estimator.write_file(path)
    return path


def test_stored_estimator_predicts_same_outputs(evaluation, estimator_path, pixel_encoder):
    fitted = evaluation.run_estimator
    restored = RunEstimator.from_file(estimator_path, fitted.preprocessor, pixel_encoder)
    inputs = [fitted.scale_input(image) for image in INPUTS[:2]]
    torch.testing.assert_close(
        restored.predict_outputs(inputs).outputs, fitted.predict_outputs(inputs).outputs
    )


def test_from_file_rejects_other_version(evaluation, estimator_path, pixel_encoder, monkeypatch):
    monkeypatch.setattr(run_estimator_module, "ESTIMATOR_VERSION", ESTIMATOR_VERSION + 1)
    with pytest.raises(InputError, match=f"estimator version {ESTIMATOR_VERSION}"):
        RunEstimator.from_file(estimator_path, evaluation.run_estimator.preprocessor, pixel_encoder)


def test_adapt_admissibility_allows_for_inputs_with_more_detail_than_source(evaluation):
    def to_crops(images):
        return torch.from_numpy(np.moveaxis(images, 3, 1))

    detailed_outputs = add_noise(TRUE_OUTPUTS, 0.08, seed=1)
    run_estimator = evaluation.run_estimator
    adapted_check = run_estimator.adapt_admissibility(to_crops(darken_images(detailed_outputs)))
    assert not run_estimator.admissibility.check_outputs(to_crops(detailed_outputs)).admissible
    assert adapted_check.check_outputs(to_crops(detailed_outputs)).admissible
    assert adapted_check.check_outputs(to_crops(TRUE_OUTPUTS)).admissible
    assert not adapted_check.check_outputs(to_crops(0.4 + 0.2 * TRUE_OUTPUTS)).admissible
