import pytest
import torch

from ganbound.estimate.consistency import CcaConsistencyModel

INPUTS, NOISE = torch.randn(2, 8, 16, 32, 32, generator=torch.Generator().manual_seed(0))
NAMES = [str(index) for index in range(len(INPUTS))]


def test_fit_scores_each_group_without_training_on_it():
    # The two groups follow opposite rules, so neither can be predicted from the other.
    outputs = torch.cat([INPUTS[:4], -INPUTS[4:]]) + 0.1 * NOISE
    grouped_names = [f"{index // 4}/{index}" for index in range(8)]
    _, grouped_mismatch = CcaConsistencyModel.fit(grouped_names, INPUTS, outputs)
    _, single_group_mismatch = CcaConsistencyModel.fit(NAMES[:4], INPUTS[:4], outputs[:4])
    assert single_group_mismatch.max() < 0.1
    assert grouped_mismatch.min() > 0.9


def test_compute_mismatch_repeats_mismatch_of_fit_and_detects_swapped_outputs():
    outputs = INPUTS + 0.1 * NOISE
    model, mismatch = CcaConsistencyModel.fit(NAMES, INPUTS, outputs)
    single_score = model.compute_mismatch(NAMES[3:4], INPUTS[3:4], outputs[3:4])
    assert float(single_score) == pytest.approx(float(mismatch[3]), rel=1e-4)
    assert model.compute_mismatch(NAMES, INPUTS, outputs.roll(1, 0)).min() > 0.8
