import pytest
from helpers.candidates import TRUE_OUTPUTS, write_visuals
from helpers.files import write_images

from ganbound.candidates.loaders import (
    get_loader,
    open_recorded_inputs,
    open_stored_outputs,
    reload_translation,
)
from ganbound.errors import CandidateError, InputError
from ganbound.schemas.candidate_spec import CandidateSpec


def test_outputs_are_opened_under_input_names(discovery, inputs, tmp_path):
    write_visuals(tmp_path, "{index:02d}_{role}.bmp", pred=TRUE_OUTPUTS[:3])
    [spec] = discovery.find_candidates({"model": tmp_path}, inputs)
    assert (spec.kind, spec.flaw) == ("outputs", None)
    outputs = open_stored_outputs(spec, inputs, discovery.context)
    assert outputs.names == inputs.names[:3]
    assert (outputs.read_image(2) == TRUE_OUTPUTS[2]).all()


def test_directory_without_images_is_broken(discovery, inputs, tmp_path):
    [spec] = discovery.find_candidates({"model": tmp_path}, inputs)
    assert spec.flaw == "broken"
    assert str(tmp_path) in spec.note


@pytest.mark.parametrize("pattern", ["{index:02d}_fake_A.png", "target{index}.png"])
def test_outputs_of_target_images_have_wrong_direction(pattern, discovery, inputs, tmp_path):
    write_visuals(tmp_path, pattern, output=TRUE_OUTPUTS[:2])
    [spec] = discovery.find_candidates({"model": tmp_path}, inputs, ["target0.png"])
    assert spec.flaw == "in the wrong direction"


def test_discovery_rejects_outputs_with_unmatched_names(discovery, inputs, tmp_path):
    write_visuals(tmp_path, "other{index}.png", output=TRUE_OUTPUTS[:2])
    with pytest.raises(InputError, match=r"other0\.png"):
        discovery.find_candidates({"model": tmp_path}, inputs)


def test_reload_translation_rejects_changed_directory(discovery, inputs, tmp_path):
    [spec] = discovery.find_candidates({"model": write_images(tmp_path, TRUE_OUTPUTS)}, inputs)
    reload_translation(spec, inputs, discovery.context)
    (tmp_path / "00.png").unlink()
    with pytest.raises(CandidateError, match="has changed"):
        reload_translation(spec, inputs, discovery.context)


def test_plain_directory_has_inputs_but_no_network(discovery, inputs):
    spec = CandidateSpec(name="inputs", kind="outputs", location=inputs.location)
    assert open_recorded_inputs(spec).names == inputs.names
    with pytest.raises(InputError, match="no stored network"):
        get_loader(spec).load_exportable(spec, discovery.context)
