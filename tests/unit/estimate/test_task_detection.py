import pytest

from ganbound.estimate.encoders import PixelEncoder
from ganbound.estimate.task_detection import ThumbnailSet, detect_redrawing
from ganbound.images.conversion import to_tensor
from ganbound.images.shapes import draw_pairs
from ganbound.nets.layers import make_thumbnails


@pytest.mark.parametrize(
    ("source_count", "target_count", "expected"), [(24, 24, True), (1, 24, False), (24, 1, False)]
)
def test_redrawing_is_detected_only_from_several_images(source_count, target_count, expected):
    source, target = (
        ThumbnailSet(make_thumbnails(to_tensor(images / 255).float(), PixelEncoder.size))
        for images in (draw_pairs(source_count, seed=1)[0], draw_pairs(target_count, seed=2)[1])
    )
    assert detect_redrawing(source, target, PixelEncoder(), False) == expected
