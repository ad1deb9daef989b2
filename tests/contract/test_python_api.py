"""The documented functions, their parameters, `Monitor` and `Progress`."""

import inspect
from importlib import import_module

import numpy as np
import pytest
import torch

import ganbound
from ganbound.images.shapes import draw_pairs

IMPORT_PATHS = {
    "ganbound": """train audit select tune translate generate score validate compare export demo
        Metric Monitor Progress InputError AdversarialMethod""",
    # The examples import these.
    "ganbound.images.shapes": "SIDE draw_pairs",
}
# Function -> (leading positional parameters in order, keyword parameters).
PARAMETERS = {
    "train": ("source target", "out config progress"),
    "select": ("source target", "out config progress"),
    "tune": ("source target", "out config progress"),
    "audit": (
        "source target candidates",
        "out inputs truth keep_suspect_truth watch config progress",
    ),
    "demo": ("", "out config progress"),
    "translate": ("run images", "out checkpoint max_error device progress"),
    "generate": ("run", "out checkpoint config progress"),
    "export": ("run", "out checkpoint progress"),
    "score": (
        "run images",
        "out outputs checkpoint exact curves calibration mask source target config progress",
    ),
    "validate": ("run images truth", "out checkpoint candidates mask config progress"),
    "compare": ("real generated", "out config progress"),
    "Metric": ("run", "source target value_range sample progress"),
    "Monitor": ("run inputs", "sample value_range candidate_size device"),
}
ONNX_METADATA = {
    "ganbound.side": "16",
    "ganbound.stride": "4",
    "ganbound.source_range": "0 255",
    "ganbound.target_range": "0 255",
}


@pytest.mark.parametrize("module_name", IMPORT_PATHS)
def test_module_exports_documented_names(module_name):
    module = import_module(module_name)
    assert [name for name in IMPORT_PATHS[module_name].split() if not hasattr(module, name)] == []


@pytest.mark.parametrize("function_name", PARAMETERS)
def test_function_has_documented_parameters(function_name):
    positional_names, keyword_names = (names.split() for names in PARAMETERS[function_name])
    parameters = inspect.signature(getattr(ganbound, function_name)).parameters
    actual_positional_names = [
        name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD
    ]
    assert actual_positional_names[: len(positional_names)] == positional_names
    assert set(keyword_names) <= parameters.keys()


def test_result_looks_up_candidate_by_name(audit_result):
    assert audit_result.candidate("dark").name == "dark"
    assert audit_result.candidate(audit_result.best).estimate == audit_result.estimate


def test_translate_returns_arrays_by_name_without_output_directory(train_result, images):
    outputs = ganbound.translate(train_result, images.source / "00.png").outputs
    assert {name: pixels.shape for name, pixels in outputs.items()} == {"00.png": (32, 32, 3)}


def test_generate_returns_arrays_by_name_without_output_directory(noise_result):
    outputs = ganbound.generate(noise_result, count=1, seed=1, only="second").outputs
    assert {name: pixels.shape for name, pixels in outputs.items()} == {
        "second/000000": (16, 16, 3)
    }


def test_score_returns_heatmaps_by_name_without_output_directory(train_result, images):
    heatmap = ganbound.score(train_result, images.source / "00.png").heatmaps["00.png"]
    assert (heatmap.shape[:2], heatmap.dtype) == ((32, 32), np.uint8)


@pytest.mark.usefixtures("validate_result")
def test_score_reports_coverage_of_calibration(train_result, images, output_root):
    calibration = output_root / "validate"
    result = ganbound.score(train_result, images.source / "00.png", calibration=calibration)
    assert result.coverage == 0.9


def test_export_writes_documented_tensor_names_and_metadata(train_result, tmp_path):
    onnx = pytest.importorskip("onnx")
    ganbound.export(train_result, out=tmp_path / "model.onnx")
    model = onnx.load(tmp_path / "model.onnx")
    assert [tensor.name for tensor in model.graph.input] == ["images"]
    assert [tensor.name for tensor in model.graph.output] == ["outputs"]
    assert ONNX_METADATA.items() <= {p.key: p.value for p in model.metadata_props}.items()


def test_monitor_reports_documented_attributes(train_result, images):
    monitor = ganbound.Monitor(train_result, images.source, sample=8, value_range="unit")
    result = monitor(torch.sqrt, "epoch 1")
    assert monitor.best is result
    assert (result.name, result.usable, result.flaw) == ("epoch 1", True, None)
    assert result.estimate > 0
    assert result.discrepancy > 0
    # The Optuna example of 0.1.0 multiplies the estimate by it.
    assert result.blandness >= 1


def test_monitor_warns_and_gives_no_estimate_for_failing_model(train_result, images):
    monitor = ganbound.Monitor(train_result, images.source, sample=8)
    with pytest.warns(UserWarning, match="not finite"):
        result = monitor(lambda batch: batch * torch.nan)
    assert (result.estimate, result.usable, monitor.best) == (None, False, None)


def test_progress_subclass_receives_messages_and_updates(train_result, tmp_path, capsys):
    messages, fractions = [], []

    class RecordingProgress(ganbound.Progress):
        def say(self, message):
            messages.append(message)

        def update(self, task, fraction, seconds_left=None):
            fractions.append(fraction)

    np.save(tmp_path / "valid.npy", draw_pairs(1, seed=1)[0][0])
    (tmp_path / "corrupt.png").write_bytes(b"not an image")
    ganbound.translate(train_result, tmp_path, progress=RecordingProgress())
    assert any("corrupt.png" in message for message in messages)
    assert fractions
    assert all(0 <= fraction <= 1 for fraction in fractions)
    assert capsys.readouterr() == ("", "")
