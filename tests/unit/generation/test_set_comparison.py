import numpy as np
import pytest

from ganbound.errors import InputError
from ganbound.generation.set_comparison import compare_image_sets
from ganbound.images.shapes import draw_pairs
from ganbound.images.sources import open_source
from ganbound.progress import Progress
from ganbound.schemas.command_settings import CompareSettings


@pytest.fixture(scope="module")
def real_images():
    return draw_pairs(60, seed=1)[0]


@pytest.fixture(scope="module")
def other_images():
    return draw_pairs(60, seed=2)[0]


def compare_arrays(real, generated, **settings):
    sources = open_source(real, "real"), open_source(generated, "generated")
    return compare_image_sets(*sources, CompareSettings(**settings), Progress())


def test_compare_image_sets_gives_ideal_metrics_for_identical_sets(real_images):
    metrics = compare_arrays(real_images, real_images).metrics["pixels"]
    assert (metrics.precision, metrics.recall, metrics.classifier_accuracy) == (1, 1, 0.5)
    assert metrics.frechet_distance == pytest.approx(0, abs=1e-6)


def test_compare_image_sets_ignores_bit_depth_and_channel_count(real_images, other_images):
    real, generated = real_images[..., 0], other_images[..., 0] // 2
    expected = compare_arrays(real, generated)
    actual = compare_arrays(real[..., None].repeat(3, 3), generated.astype(np.uint16) * 257)
    assert actual.discrepancy == pytest.approx(expected.discrepancy, rel=1e-3)
    assert actual.metrics["pixels"].kid == pytest.approx(expected.metrics["pixels"].kid, rel=1e-3)


@pytest.mark.parametrize(
    ("convert_real", "convert_generated"),
    [
        (lambda x: x / 255, lambda x: x / 127.5 - 1),
        (lambda x: x * 1.0, lambda x: x / 255),
        (lambda x: x.astype(np.uint16) * 257, lambda x: x.astype(np.uint16) * 16),
    ],
)
def test_compare_image_sets_rejects_different_value_ranges(
    real_images, other_images, convert_real, convert_generated
):
    with pytest.raises(InputError, match="one scale"):
        compare_arrays(convert_real(real_images[:20]), convert_generated(other_images[:20]))


def test_compare_image_sets_requires_enough_unique_images(real_images, other_images):
    with pytest.raises(InputError, match="3, and a comparison needs 8"):
        compare_arrays(real_images, other_images[:3])
    with pytest.raises(InputError, match="without duplicates"):
        compare_arrays(real_images[:5].repeat(2, 0), other_images)
