import base64
import io

import numpy as np
import pytest
import torch
from helpers.reports import create_image_result, create_scored_image
from PIL import Image

from ganbound.report import gallery as gallery_module
from ganbound.report.gallery import TILE_SIZE, GalleryBuilder, encode_crops, encode_image_row


def decode_picture(data_uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data_uri.partition(",")[2]))))


def build_gallery(results, include_pictures=True, **options):
    builder = GalleryBuilder(include_pictures)
    for result in results:
        builder.add_image(create_scored_image(result, **options))
    return builder.build_gallery()


@pytest.mark.parametrize(("names", "expected"), [("", ""), ("ba", "ba"), ("abcdefgh", "abcdef")])
def test_gallery_has_one_tile_per_reference_name(names, expected):
    gallery = build_gallery([create_image_result("a.png")], reference_names=names)
    assert gallery.reference_names == list(expected)
    picture = decode_picture(gallery.pictures["a.png"])
    assert picture.shape == (TILE_SIZE, TILE_SIZE * (3 + len(expected)), 3)


def test_gallery_without_pictures_sorts_rows_by_name():
    gallery = build_gallery(map(create_image_result, "cab"), include_pictures=False)
    assert [image.image for image in gallery.images] == ["a", "b", "c"]
    assert gallery.pictures == {}


def test_gallery_size_limit_retains_first_image_of_each_order(monkeypatch):
    results = [
        create_image_result("typical", estimate=0.2, bound=0.4, mismatch=0.2),
        create_image_result("worst", estimate=0.9, bound=0.9, novelty=2),
        create_image_result("unrelated", estimate=0.2, mismatch=0.9),
        create_image_result("best", estimate=0.01),
    ]
    picture_size = len(build_gallery(results).pictures["best"])
    monkeypatch.setattr(gallery_module, "_MAX_TOTAL_PICTURE_BYTES", 3 * picture_size)
    assert build_gallery(results).pictures.keys() == {"worst", "unrelated", "best"}


def test_encode_crops_spans_whole_set():
    crops = torch.linspace(0, 1, 15)[:, None, None, None].expand(15, 1, 4, 4)
    tile_centers = decode_picture(encode_crops(crops))[TILE_SIZE // 2, TILE_SIZE // 2 :: TILE_SIZE]
    assert tile_centers[:, 0] == pytest.approx(np.linspace(0, 255, 8), abs=3)


def test_encode_image_row_averages_channels_and_blackens_nan():
    five_channels = np.broadcast_to(np.linspace(0, 1, 5, dtype=np.float32), (4, 8, 5)).copy()
    picture = decode_picture(encode_image_row(five_channels, np.full((4, 4, 1), np.nan, "f4")))
    assert picture.shape == (TILE_SIZE // 2, 2 * TILE_SIZE, 3)
    assert picture[8, TILE_SIZE // 2 :: TILE_SIZE, 0] == pytest.approx([128, 0], abs=3)
