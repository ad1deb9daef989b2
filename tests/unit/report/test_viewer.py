import base64
import io
from itertools import count
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

from ganbound.errors import CandidateError
from ganbound.estimate.sampling import sample_pixels
from ganbound.report import viewer_pictures
from ganbound.report.viewer import LEADING_CANDIDATE_COUNT, Viewer, ViewerImage
from ganbound.report.viewer_images import MAX_WINDOW_SIDE, choose_window, prioritize_inputs
from ganbound.report.viewer_pictures import OutputEncoder, OutputSource, encode_window

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)


def create_image(name="a", shape=(16, 24), window=(0, 0, 16, 24), **fields):
    return ViewerImage(name=name, disagreement=None, shape=shape, window=window, **fields)


def decode_uri(uri):
    return np.array(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))))


def test_window_keeps_native_pixels_of_any_resolution():
    image = create_image(shape=(8, 12), window=(2, 3, 4, 5))
    assert np.array_equal(decode_uri(encode_window(PIXELS / 255, image)), PIXELS[4:12, 6:16])


def test_window_of_large_image_contains_disagreement():
    differences = torch.zeros(1, 900, 1500)
    differences[:, 700:850, 1100:1250] = 1
    top, left, height, width = choose_window((900, 1500), sample_pixels(differences, 512)[:, 0])
    assert (height, width) == (MAX_WINDOW_SIDE, MAX_WINDOW_SIDE)
    assert differences[0, top : top + height, left : left + width].sum() > 0.8 * differences.sum()


def test_labeled_inputs_alternate_with_greatest_disagreement():
    disagreement = {name: torch.tensor([float(value)]) for value, name in enumerate("abcd", 1)}
    assert prioritize_inputs(disagreement, ["outside", "a"]) == ["d", "a", "c", "outside", "b"]


@pytest.mark.parametrize(("is_stored", "expected_count"), [(False, 2), (True, 5)])
def test_timeout_applies_only_to_models_beyond_min_count(is_stored, expected_count):
    source = OutputSource("key", None, lambda: lambda *_: PIXELS / 255, is_stored)
    with mock.patch.object(viewer_pictures, "time", mock.Mock(monotonic=count().__next__)):
        encoder = OutputEncoder(source, {}, seconds=0.5, min_count=2)
        pictures = [encoder.encode_output(create_image(name), None) for name in "abcde"]
    assert sum(map(bool, pictures)) == expected_count


def test_candidate_that_cannot_be_loaded_keeps_previous_pictures():
    load_translation = mock.Mock(side_effect=CandidateError)
    previous = {"b": create_image("b", outputs={"key": "stored"})}
    encoder = OutputEncoder(OutputSource("key", None, load_translation), previous, 10, 2)
    assert [encoder.encode_output(create_image(name), None) for name in "abc"] == ["", "stored", ""]
    assert load_translation.call_count == 1


@pytest.mark.parametrize(
    ("byte_count", "expected"), [(0, [7, 7]), (1, [7, 6]), (4, [5, 5]), (5, [5]), (14, [])]
)
def test_drop_pictures_keeps_leading_candidates_longest(byte_count, expected):
    keys = {str(index): str(index) for index in range(LEADING_CANDIDATE_COUNT + 2)}
    images = [create_image(name, outputs=keys) for name in "ab"]
    smaller = Viewer(images=images, keys_by_name=keys).drop_pictures(byte_count)
    assert [len(image.outputs) for image in smaller.images] == expected
