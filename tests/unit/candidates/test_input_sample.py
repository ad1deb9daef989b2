import numpy as np
import pytest
import torch
from helpers.candidates import RGB_DOMAIN, SOURCE_IMAGES, create_sample
from helpers.files import write_images

from ganbound.candidates.input_sample import (
    choose_names,
    compute_max_image_count,
    describe_unusable_outputs,
)
from ganbound.candidates.translations import NO_OUTPUT, OUTPUT_NOT_FINITE, StoredOutputs
from ganbound.images.sources import open_source


@pytest.fixture(scope="module")
def sample():
    return create_sample(SOURCE_IMAGES, fit="crop")


def test_from_images_skips_unreadable_files(tmp_path):
    (write_images(tmp_path, SOURCE_IMAGES[:3]) / "01.png").write_bytes(b"truncated")
    sample = create_sample(tmp_path)
    assert sample.names == ["00.png", "02.png"]
    assert list(sample.file_counts.skipped_files) == ["01.png"]
    assert sample.fingerprint == create_sample(list(SOURCE_IMAGES[[0, 2]])).fingerprint
    assert sample.fingerprint != create_sample(list(SOURCE_IMAGES[:2])).fingerprint


def test_outputs_are_cropped_at_input_positions(sample):
    assert len(sample.frames.unique(dim=0)) > 1
    outputs = sample.collect_outputs(lambda name, read_input: read_input())
    assert torch.equal(outputs.crops, sample.crops)
    assert torch.equal(outputs.grid_features, sample.grid_features)
    crop = sample.crop_image(5, SOURCE_IMAGES[5] / np.float32(255))
    torch.testing.assert_close(crop, sample.crops[5])


def test_diversity_is_zero_for_repeated_output_despite_different_crops(sample):
    outputs = sample.collect_outputs(lambda *_: SOURCE_IMAGES[0] / np.float32(255))
    assert not torch.equal(outputs.crops[0], outputs.crops[1])
    assert outputs.diversity == 0


def test_collect_outputs_records_missing_and_non_finite_outputs(sample):
    pixels = SOURCE_IMAGES[:15] / np.float32(255)
    pixels[0, 0, 0] = np.nan
    outputs = sample.collect_outputs(StoredOutputs(open_source(pixels, "output"), RGB_DOMAIN))
    assert outputs.names == sample.names[1:15]
    assert outputs.skipped == {"000000": OUTPUT_NOT_FINITE, "000015": NO_OUTPUT}
    assert not outputs.is_finite
    assert describe_unusable_outputs(outputs.skipped) == (
        "Unusable outputs: 1. The first is for 000000: its output is not finite."
    )
    assert describe_unusable_outputs({"000015": NO_OUTPUT}) == ""


def test_select_images_reorders_every_column(sample):
    subset = sample.select_images(["000007", "000002"])
    assert subset.names == ["000007", "000002"]
    for column in ("frames", "crops", "grid_features", "novelty_features"):
        assert torch.equal(getattr(subset, column), getattr(sample, column)[[7, 2]])


def test_choose_names_prefers_names_with_outputs():
    names = list("abcdefgh")
    assert choose_names(names, 2, [{"g", "b", "c"}, {"g", "b", "h"}]) == ["b", "g"]
    assert choose_names(names, 20) == names


@pytest.mark.parametrize(("size", "expected"), [(16, 256), (256, 64), (1024, 16)])
def test_compute_max_image_count_clamps_pixel_budget(size, expected):
    assert compute_max_image_count(size) == expected
