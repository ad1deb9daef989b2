import pytest
import torch

from ganbound.estimate.admissibility import AdmissibilityCheck
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.witnesses.tones import check_witness_outputs, compute_tone_distance


def draw_lines(seed):
    """Return white images (16, 1, 32, 32) with a few black rows and columns."""
    rng = torch.Generator().manual_seed(seed)
    rows, columns = torch.rand(2, 16, 1, 32, generator=rng) > 0.04
    return (rows[..., None] & columns[..., None, :]).float()


def test_compute_tone_distance_ignores_positions_and_measures_offset():
    images = torch.rand(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    assert compute_tone_distance(images.flip(0, 3), images) == 0
    assert compute_tone_distance(images + 0.25, images) == pytest.approx(0.25)


def test_check_witness_outputs_rejects_gray_background_that_discrepancy_accepts():
    targets, outputs = draw_lines(0), draw_lines(1)
    sample = DomainSample([], targets, targets, AdmissibilityCheck.fit(targets, 0.6))
    assert check_witness_outputs(sample, outputs).is_usable
    assert sample.admissibility.check_outputs(0.85 * outputs).is_usable
    assert not check_witness_outputs(sample, 0.85 * outputs).is_usable
