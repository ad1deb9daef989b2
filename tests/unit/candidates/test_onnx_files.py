import pytest
import torch
from helpers.candidates import create_generator, write_onnx_model

from ganbound.candidates.onnx_files import export_onnx, load_onnx
from ganbound.candidates.translations import ModelInputSpec
from ganbound.errors import CandidateError

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")


@pytest.mark.parametrize("shape", ["1,3,8,12", "N,8,12,3"])
def test_load_onnx_reads_fixed_shape_and_channel_order(shape, tmp_path):
    model, input_spec = load_onnx(write_onnx_model(tmp_path / "model.onnx", shape, "Neg"))
    assert input_spec == ModelInputSpec(channels=3, shape=(8, 12))
    batch = torch.rand(1, 3, 8, 12)
    assert torch.equal(model(batch), -batch)


def test_load_onnx_rejects_input_that_is_not_image_batch(tmp_path):
    with pytest.raises(CandidateError, match="must have one input"):
        load_onnx(write_onnx_model(tmp_path / "model.onnx", "N,8"))


def test_load_onnx_rejects_corrupt_file(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"truncated")
    with pytest.raises(CandidateError, match="cannot be loaded as ONNX"):
        load_onnx(tmp_path / "model.onnx")


def test_export_onnx_preserves_outputs_and_metadata(tmp_path):
    generator, path = create_generator().requires_grad_(False), tmp_path / "model.onnx"
    path.write_bytes(export_onnx(generator, 3, {"side": "64"}))
    model, input_spec = load_onnx(path)
    assert input_spec == ModelInputSpec(
        channels=3, max_short_side=64, stride=4, has_unit_range=True
    )
    batch = torch.rand(3, 3, 20, 28)
    torch.testing.assert_close(model(batch), generator(batch), atol=1e-4, rtol=0)
