import pytest
from helpers.candidates import create_discovery, write_onnx_model

from ganbound.candidates.loaders import get_loader, load_translation
from ganbound.errors import InputError

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")


@pytest.mark.parametrize(("operator", "is_signed"), [("Identity", False), ("Neg", True)])
def test_value_range_is_inferred_from_outputs(operator, is_signed, discovery, inputs, tmp_path):
    path = write_onnx_model(tmp_path / "model.ONNX", operator=operator)
    [spec] = discovery.find_candidates({"model": path}, inputs)
    assert (spec.kind, spec.signed) == ("onnx", is_signed)


@pytest.mark.parametrize(("shape", "expected"), [("N,3,H,W", (24, 24)), ("1,3,8,12", (8, 12))])
def test_candidate_size_applies_only_to_dynamic_shape(shape, expected, inputs, tmp_path):
    discovery = create_discovery(candidate_size=24)
    path = write_onnx_model(tmp_path / "model.onnx", shape)
    [spec] = discovery.find_candidates({"model": path}, inputs)
    assert load_translation(spec, inputs, discovery.context).input_spec.shape == expected


def test_load_exportable_rejects_onnx_file(discovery, inputs, tmp_path):
    [spec] = discovery.find_candidates({"model": write_onnx_model(tmp_path / "m.onnx")}, inputs)
    with pytest.raises(InputError, match="ONNX file already"):
        get_loader(spec).load_exportable(spec, discovery.context)
