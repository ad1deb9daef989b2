import numpy as np
import pytest
import torch
from helpers.settings import TINY_AUDIT, TINY_TRAINING
from helpers.small_runs import train_small_run

import ganbound
from ganbound import InputError
from ganbound.nets.cyclegan import Architecture, ResnetGenerator

pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

# In 8-bit levels. `translate` rounds its outputs.
TOLERANCE = 0.6


def run_onnx_model(path, images):
    """Map uint8 `images` (N, H, W, C) to outputs of that layout in 0..255."""
    batch = images.transpose(0, 3, 1, 2).astype(np.float32) / 255
    outputs = onnxruntime.InferenceSession(path).run(None, {"images": batch})[0]
    return outputs.transpose(0, 2, 3, 1) * 255


def assert_matches_translate(path, run, images, checkpoint=None):
    outputs = ganbound.translate(run, images, checkpoint=checkpoint, device="cpu").outputs
    expected = np.stack([*outputs.values()])
    np.testing.assert_allclose(run_onnx_model(path, images), expected, atol=TOLERANCE)


@pytest.fixture(scope="module")
def export_result(train_result, tmp_path_factory):
    return ganbound.export(train_result, out=tmp_path_factory.mktemp("export") / "model.onnx")


@pytest.mark.parametrize(("image_count", "width"), [(1, 16), (3, 28)])
def test_export_matches_translate(export_result, train_result, source_images, image_count, width):
    images = source_images[:image_count, :16, :width]
    assert_matches_translate(export_result.file, train_result, images)


def test_export_describes_input_and_stores_no_local_path(export_result, train_result):
    assert export_result.checkpoint == train_result.best
    assert (export_result.channels, export_result.side) == (3, 16)
    assert b"site-packages" not in export_result.file.read_bytes()


def test_exported_file_is_audited_like_its_checkpoint(
    export_result, train_result, image_directories, tmp_path
):
    candidates = export_result.file, train_result.run
    result = ganbound.audit(*image_directories, *candidates, out=tmp_path, **TINY_AUDIT)
    checkpoint = result.candidate(f"{train_result.run.name}/{train_result.best}")
    assert result.candidate("model.onnx").distance == pytest.approx(checkpoint.distance, rel=1e-3)
    with pytest.raises(InputError, match="is an ONNX file already"):
        ganbound.export(result, out=tmp_path / "copy.onnx", checkpoint="model.onnx")


def test_export_rejects_existing_file_and_other_suffix(export_result, train_result, tmp_path):
    for path in (export_result.file, tmp_path / "model.pth"):
        with pytest.raises(InputError, match="a new file"):
            ganbound.export(train_result, out=path)


@pytest.mark.slow
def test_export_supports_audited_generator(image_directories, source_images, tmp_path):
    torch.manual_seed(0)
    generator = ResnetGenerator(Architecture(3, 3, 4, 1, "instance"))
    torch.save(generator.state_dict(), tmp_path / "g.pth")
    run = ganbound.audit(*image_directories, tmp_path / "g.pth", out=tmp_path / "run", **TINY_AUDIT)
    path = ganbound.export(run, out=tmp_path / "g.onnx", checkpoint="g.pth").file
    assert_matches_translate(path, run, source_images[:1], "g.pth")


@pytest.mark.slow
def test_export_supports_paper_preset(source_images, target_images, tmp_path):
    settings = TINY_TRAINING | {"method": "discogan", "preset": "paper", "size": 64}
    settings |= {"epochs": 1, "checkpoints": 1}
    run = ganbound.train(source_images, target_images, out=tmp_path / "run", **settings)
    path = ganbound.export(run, out=tmp_path / "g.onnx", checkpoint=run.scored).file
    assert_matches_translate(path, run, np.tile(source_images[:1], (1, 2, 2, 1)), run.scored)


@pytest.mark.parametrize("task", ["restoration", "redrawing"])
def test_export_supports_default_method(task, source_images, tmp_path):
    run = train_small_run(tmp_path / "run", method=None, task=task)
    path = ganbound.export(run, out=tmp_path / "model.onnx", checkpoint=run.scored).file
    assert_matches_translate(path, run, source_images[:3, :16, :28], run.scored)
