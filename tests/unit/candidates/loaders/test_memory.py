import pytest
import torch
from helpers.candidates import TRUE_OUTPUTS, create_discovery

from ganbound.candidates.loaders import open_stored_outputs, reload_translation
from ganbound.errors import CandidateError, InputError


def test_outputs_are_matched_to_inputs_by_order(discovery, inputs):
    [spec] = discovery.find_candidates({"array": TRUE_OUTPUTS}, inputs)
    assert open_stored_outputs(spec, inputs, discovery.context).names == inputs.names
    with pytest.raises(InputError, match="15 outputs for 16 inputs"):
        discovery.find_candidates({"array": TRUE_OUTPUTS[1:]}, inputs)


@pytest.mark.parametrize(
    ("function", "value_range", "is_signed", "note_count"),
    [
        (torch.neg, "auto", True, 1),
        (torch.neg, "unit", False, 0),
        (torch.abs, "auto", False, 1),
        (torch.abs, "signed", True, 0),
        (lambda batch: 1 / 0, "auto", False, 0),
    ],
)
def test_value_range_is_inferred_unless_set(function, value_range, is_signed, note_count, inputs):
    discovery = create_discovery(value_range=value_range)
    [spec] = discovery.find_candidates({"model": function}, inputs)
    assert (spec.signed, len(discovery.notes)) == (is_signed, note_count)


def test_cache_key_changes_with_each_discovery(discovery, inputs):
    [first], [second] = (discovery.find_candidates({"model": torch.abs}, inputs) for _ in range(2))
    assert first.key != second.key


def test_reload_translation_requires_object(discovery, inputs):
    [spec] = discovery.find_candidates({"model": torch.abs}, inputs)
    assert reload_translation(spec, inputs, discovery.context).model is torch.abs
    with pytest.raises(CandidateError, match="was in memory"):
        reload_translation(spec, inputs, create_discovery().context)
