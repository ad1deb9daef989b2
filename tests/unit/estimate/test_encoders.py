from unittest import mock

import pytest
import torch
from helpers.encoders import ARCHITECTURES, create_vision_model
from helpers.tensors import draw_uniform

from ganbound.estimate.encoders import GRID_SIZE, PretrainedEncoder


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_extract_tokens_equals_tokens_of_full_pass(architecture):
    encoder = PretrainedEncoder(create_vision_model(architecture), torch.device("cpu"))
    thumbnails = draw_uniform(0, 3, 1, encoder.size, encoder.size)
    tokens, embeddings = encoder.extract_features(thumbnails)
    assert (tokens.shape[:2], len(embeddings)) == ((3, GRID_SIZE**2), 3)
    torch.testing.assert_close(encoder.extract_tokens(thumbnails), tokens)


def test_extract_tokens_encodes_each_thumbnail_once():
    encoder = PretrainedEncoder(create_vision_model(next(iter(ARCHITECTURES))), torch.device("cpu"))
    thumbnails = draw_uniform(0, 3, 1, encoder.size, encoder.size)
    expected = encoder.extract_features(thumbnails).tokens
    encoder.extract_tokens(thumbnails[1:2])
    with mock.patch.object(encoder, "_run_model", wraps=encoder._run_model) as spy:
        torch.testing.assert_close(encoder.extract_tokens(thumbnails), expected)
    assert [len(call.args[1]) for call in spy.call_args_list] == [2]
