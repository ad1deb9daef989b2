import torch

from ganbound.tensor_dicts import add_prefix, extract_prefixed


def test_extract_prefixed_matches_whole_prefix():
    tensors = add_prefix("witness-1", {"a": torch.ones(1)})
    tensors |= add_prefix("witness-10", {"b": torch.ones(1)})
    assert [*extract_prefixed("witness-1", tensors)] == ["a"]
