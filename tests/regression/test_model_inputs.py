"""A model that was trained elsewhere gets the inputs that its own project would give it."""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.candidates import (
    CPU,
    RGB_DOMAIN,
    create_discovery,
    create_generator,
    create_preprocessor,
    create_sample,
    write_onnx_model,
)
from helpers.files import write_images
from helpers.models import TARGET, TRUE_OUTPUTS, audit_models, to_uint8
from PIL import Image
from torch import nn

import ganbound
from ganbound import InputError
from ganbound.candidates.discovery import CandidateDiscovery
from ganbound.candidates.loaders import compute_fingerprint, load_translation
from ganbound.candidates.naming import name_candidates
from ganbound.candidates.onnx_files import load_onnx
from ganbound.estimate.admissibility import AdmissibilityCheck
from ganbound.images.sources import open_source
from ganbound.nets.cyclegan import Architecture, UnetGenerator
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.run_settings import CandidateSettings
from ganbound.storage.files import compute_digest, compute_file_digest

# uint8 (50, 75, 3).
IMAGE = np.random.default_rng(0).integers(0, 256, (50, 75, 3), np.uint8)


def to_rgb(images):
    return to_uint8(images)[..., None].repeat(3, 3)


# The true mapping is 2.5 x from 0 to 1, and 2.5 x + 1.5 from -1 to 1.
DARK_INPUTS, BRIGHT_INPUTS = to_rgb(0.4 * TRUE_OUTPUTS), to_rgb(TRUE_OUTPUTS)


def discover_candidates(named, inputs=DARK_INPUTS, target=TARGET, **settings):
    """Return the specs and the `CandidateDiscovery`. `target` is gray, in 0..1."""
    admissibility = AdmissibilityCheck.fit(create_sample(to_rgb(target)).crops, threshold=0.6)
    discovery = CandidateDiscovery(
        CandidateSettings(**settings), create_preprocessor(), admissibility, CPU
    )
    return discovery.find_candidates(named, open_source(inputs, "input")), discovery


def write_options(directory, file_name="train_opt.txt", **options):
    (directory / file_name).write_text("".join(f"{k:>25}: {v}\n" for k, v in options.items()))


def write_pointwise_generator(path, gain, bias):
    """Write a U-Net whose last activation receives gain * x + bias."""
    weights = UnetGenerator(Architecture(3, 3, 24, 2, "none")).state_dict()
    weights = {key: torch.zeros_like(tensor) for key, tensor in weights.items()}
    for index, (sign_index, channel, row, column) in enumerate(np.ndindex(2, 3, 2, 2)):
        sign, position = (-1) ** sign_index, (index, channel, row + 1, column + 1)
        weights["model.model.0.weight"][position] = sign
        weights["model.model.3.weight"][position] = sign * gain
    weights["model.model.3.bias"].fill_(bias)
    path.parent.mkdir(exist_ok=True)
    torch.save(weights, path)


def run_generator_file(path, image=IMAGE, preprocessor=None, **settings):
    """Return the output (H, W, C) for the integer `image`, and the discovery's notes."""
    discovery, inputs = create_discovery(preprocessor, **settings), open_source([image], "input")
    [spec] = discovery.find_candidates({"model": path}, inputs)
    normalized = discovery.preprocessor.source.to_unit_range(image)
    return load_translation(spec, inputs, discovery.context)(
        "", lambda: normalized
    ), discovery.notes


def run_reference(generator, sizes=(), image=IMAGE):
    """Resize `image` to each (width, height) of `sizes` with Pillow, and run from -1 to 1."""
    resized = Image.fromarray(image)
    for size in sizes:
        resized = resized.resize(size, Image.Resampling.BICUBIC)
    batch = torch.tensor(np.array(resized)).permute(2, 0, 1)[None] / 127.5 - 1
    with torch.no_grad():
        output = (generator.model(batch)[0].permute(1, 2, 0) + 1) / 2
    return output[: resized.height, : resized.width].numpy()


@pytest.mark.parametrize(
    ("preprocess", "load_size", "crop_size", "model", "sizes"),
    [
        ("resize_and_crop", 36, 32, "cycle_gan", [(32, 32)]),
        ("resize_and_crop", 64, 32, "cycle_gan", [(64, 64)]),
        ("resize", 36, 32, "cycle_gan", [(36, 36)]),
        ("scale_width_and_crop", 64, 32, "cycle_gan", [(64, 42)]),
        ("scale_width_and_crop", 64, 32, "cut", [(64, 42), (64, 40)]),
        ("scale_width", 48, 40, "cycle_gan", [(48, 40)]),
        ("scale_shortside_and_crop", 60, 32, "cut", [(90, 60), (88, 60)]),
        ("scale_shortside_and_crop", 40, 32, "cut", [(76, 48)]),
        ("crop", 286, 32, "cycle_gan", [(76, 48)]),
        ("none", 286, 256, "cycle_gan", [(76, 48)]),
    ],
)
def test_generator_input_follows_training_options(
    preprocess, load_size, crop_size, model, sizes, tmp_path
):
    torch.save((generator := create_generator()).state_dict(), tmp_path / "g.pth")
    write_options(
        tmp_path, preprocess=preprocess, load_size=load_size, crop_size=crop_size, model=model
    )
    output, [note] = run_generator_file(tmp_path / "g.pth")
    np.testing.assert_allclose(output, run_reference(generator, sizes), atol=1e-4)
    assert "at {}x{} px for an input of 75x50".format(*sizes[-1]) in note


def test_generator_rejects_unknown_scaling_unless_size_is_given(tmp_path):
    torch.save((generator := create_generator()).state_dict(), tmp_path / "g.pth")
    write_options(tmp_path, preprocess="scale_height", load_size=64)
    with pytest.raises(InputError, match="--candidate-size"):
        run_generator_file(tmp_path / "g.pth")
    output, _ = run_generator_file(tmp_path / "g.pth", candidate_size=24)
    np.testing.assert_allclose(output, run_reference(generator, [(24, 24)]), atol=1e-4)


def test_generator_gets_high_byte_of_16_bit_rgb(tmp_path):
    torch.save((generator := create_generator()).state_dict(), tmp_path / "g.pth")
    domain = RGB_DOMAIN.model_copy(update={"dtype": "uint16", "high": 65535})
    image = IMAGE.astype(np.uint16) * 256 + IMAGE[::-1]
    preprocessor = replace(create_preprocessor(), source=domain)
    output, _ = run_generator_file(tmp_path / "g.pth", image, preprocessor, candidate_size=24)
    np.testing.assert_allclose(output, run_reference(generator, [(24, 24)]), atol=1e-4)


def test_generator_requires_value_range_for_16_bit_grayscale(tmp_path):
    write_pointwise_generator(tmp_path / "g.pth", 1, 0)
    update = {"dtype": "uint16", "high": 4095, "channels": 1, "mean": (0.5,)}
    preprocessor = replace(create_preprocessor(), source=RGB_DOMAIN.model_copy(update=update))
    image = np.arange(4096, dtype=np.uint16).reshape(64, 64, 1)
    with pytest.raises(InputError, match=r"uint16 from 0 to 4095.*--value-range signed"):
        run_generator_file(tmp_path / "g.pth", image, preprocessor)
    output, _ = run_generator_file(tmp_path / "g.pth", image, preprocessor, value_range="signed")
    np.testing.assert_allclose(output[..., :1], (np.tanh(image / 4095 * 2 - 1) + 1) / 2, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"generator_class": UnetGenerator, "depth": 4}])
@pytest.mark.parametrize("is_eval", [False, True])
def test_batch_norm_uses_image_statistics_unless_tested_with_eval(options, is_eval, tmp_path):
    generator = create_generator(norm="batch", **options)
    for layer in generator.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.uniform_(layer.bias, -0.5, 0.5)
    torch.save(generator.state_dict(), tmp_path / "g.pth")
    if is_eval:
        write_options(tmp_path, "test_opt.txt", eval=True)
    output, [note] = run_generator_file(tmp_path / "g.pth", candidate_size=32)
    expected = run_reference(generator.train(not is_eval), [(32, 32)])
    np.testing.assert_allclose(output, expected, atol=1e-4)
    assert ("stored batch norm" if is_eval else "own batch norm") in note


@pytest.mark.parametrize(("activation", "gain", "bias"), [("sigmoid", 11, -2.2), ("tanh", 2.8, 0)])
def test_generator_honors_unit_value_range(activation, gain, bias, tmp_path):
    write_pointwise_generator(tmp_path / "latest_net_G.pth", gain, bias)
    [spec], discovery = discover_candidates({"run": tmp_path}, value_range="unit")
    image = DARK_INPUTS[0] / np.float32(255)
    output = load_translation(spec, None, discovery.context)("", lambda: image)
    expected = getattr(torch, activation)(gain * torch.tensor(image) + bias)
    np.testing.assert_allclose(output, expected, atol=1e-5)
    assert f"from 0 to 1 with a final {activation}" in discovery.notes[0]


@pytest.mark.parametrize("directory_names", [("testA", "testB"), ("dark", "bright")])
def test_generator_trained_from_b_to_a_requires_b_as_source(directory_names, tmp_path):
    write_pointwise_generator(tmp_path / "run" / "latest_net_G.pth", 0.45, -0.7)
    write_options(tmp_path / "run", direction="BtoA")
    named = {"run": tmp_path / "run"}
    dark_directory = write_images(tmp_path / directory_names[0], DARK_INPUTS)
    [spec], _ = discover_candidates(named, dark_directory)
    assert spec.flaw == "in the wrong direction"
    assert "Swap SOURCE and TARGET" in spec.note
    bright_directory = write_images(tmp_path / directory_names[1], BRIGHT_INPUTS)
    [spec], _ = discover_candidates(named, bright_directory, 0.4 * TARGET)
    assert spec.flaw is None


@pytest.mark.parametrize("exchanged_labels", [[], ["latest"], [5], [15], [20, "latest"]])
@pytest.mark.parametrize("domains", ["AB", "BA"])
def test_direction_is_checked_for_each_generator_file(exchanged_labels, domains, tmp_path):
    expected_names = []
    for label, bias in {5: 1.3, 10: 1.45, 15: 1.5, 20: 1.65, "latest": 1.55}.items():
        forward, backward = domains[::-1] if label in exchanged_labels else domains
        write_pointwise_generator(tmp_path / f"{label}_net_G_{forward}.pth", 2.75, bias)
        write_pointwise_generator(tmp_path / f"{label}_net_G_{backward}.pth", 0.6, -0.7)
        expected_names.append(f"run/{label}_net_G_{forward}")
    specs, discovery = discover_candidates({"run": tmp_path})
    assert [spec.name for spec in specs] == expected_names
    assert len(discovery.notes) == 2 + bool(exchanged_labels)


@pytest.mark.parametrize("collapsed_bias", [-9, float("nan")])
def test_collapsed_generator_is_not_replaced_by_its_counterpart(collapsed_bias, tmp_path):
    for label, bias in {5: 1.5, 10: 1.65, 15: collapsed_bias}.items():
        write_pointwise_generator(tmp_path / f"{label}_net_G_A.pth", 2.75, bias)
        write_pointwise_generator(tmp_path / f"{label}_net_G_B.pth", 0.6, -0.7)
    specs, _ = discover_candidates({"run": tmp_path})
    assert [spec.name for spec in specs] == [f"run/{label}_net_G_A" for label in (5, 10, 15)]


@pytest.mark.parametrize(
    ("function", "inputs", "is_signed"),
    [
        (lambda x: torch.tanh(1.5 * x), BRIGHT_INPUTS, True),
        (lambda x: torch.tanh(1.5 * x), DARK_INPUTS[::-1] // 4, True),
        (lambda x: torch.tanh(0.3 * x + 1), DARK_INPUTS, True),
        (lambda x: torch.tanh(2.75 * x + 1.65), DARK_INPUTS, True),
        (lambda x: 2.5 * x + 1.5, DARK_INPUTS, True),
        (lambda x: torch.tanh(2.8 * x), DARK_INPUTS, False),
        (lambda x: torch.sigmoid(11 * x - 4), DARK_INPUTS, False),
        (lambda x: (1.5 * x).clamp(0, 1), DARK_INPUTS, False),
        (lambda x: x.sqrt(), DARK_INPUTS, False),
        (lambda x: 2.5 * x, DARK_INPUTS, False),
        (lambda x: x, BRIGHT_INPUTS, False),
        (lambda x: x + 0.1, BRIGHT_INPUTS, False),
        (lambda x: 0.8 * x, BRIGHT_INPUTS, False),
        (lambda x: 0.6 * x, BRIGHT_INPUTS, False),
    ],
)
def test_value_range_of_function_is_probed_and_reported(function, inputs, is_signed):
    specs, discovery = discover_candidates({f"epoch_{n}": function for n in (1, 2)}, inputs)
    assert [spec.signed for spec in specs] == [is_signed] * 2
    [note] = discovery.notes
    assert f"are run from {-1 if is_signed else 0} to 1" in note


def write_scaling_model(path, gain, **save_options):
    """Write tanh(gain * x) as an ONNX file, with `gain` as an initializer."""
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        graph (float[N,3,H,W] x) => (float[N,3,H,W] y) {
            scaled = Mul(x, gain)
            y = Tanh(scaled)
        }""")
    gains = np.full((1, 3, 1, 1), gain, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(gains, "gain"))
    onnx.save(model, path, **save_options)
    return path


def test_value_range_of_onnx_model_is_probed(tmp_path):
    path = write_scaling_model(tmp_path / "model.onnx", 1.5)
    [spec], discovery = discover_candidates({"model": path}, BRIGHT_INPUTS)
    assert spec.signed
    assert "model is run from -1 to 1" in discovery.notes[0]


def test_onnx_fingerprint_covers_external_data(tmp_path):
    path = write_scaling_model(tmp_path / "model.onnx", 1.5)
    spec = CandidateSpec(name="model", kind="onnx", location=str(path))
    assert compute_fingerprint(spec) == compute_file_digest(path)
    fingerprints = []
    for gain in (1.5, 1.5, 2):
        (tmp_path / "weights.bin").unlink(missing_ok=True)
        options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
        write_scaling_model(path, gain, **options)
        fingerprints.append(compute_fingerprint(spec))
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_load_onnx_disables_telemetry(monkeypatch, tmp_path):
    pytest.importorskip("onnx")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    load_onnx(write_onnx_model(tmp_path / "model.onnx"))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_default_generator_options_do_not_change_key():
    spec = CandidateSpec(name="g", kind="generator", location="g.pth", side=64, fingerprint="f")
    assert spec.key == compute_digest([["g.pth", ""], 64, False, "f"])
    changed = spec.model_copy(deep=True)
    changed.options.uses_image_statistics = True
    assert changed.key != spec.key


def test_series_has_one_parent_directory(tmp_path):
    def find_specs(paths, existing_specs=()):
        for path in paths:
            write_images(tmp_path / path, BRIGHT_INPUTS)
        named = name_candidates([tmp_path / path for path in paths], existing_specs)
        return discover_candidates(named, tmp_path / paths[0])[0]

    specs = find_specs(["cyclegan/epoch_100", "cyclegan/epoch_200", "cut/epoch_400"])
    assert [spec.series for spec in specs] == ["cyclegan/epoch_N"] * 2 + ["cut/epoch_N"]
    assert find_specs(["cut/epoch_500"], specs)[0].series == "cut/epoch_N"

    specs = find_specs(["cyclegan/epoch_100", "cyclegan/epoch_200"])
    specs += find_specs(["cut/epoch_400"], specs)
    specs += find_specs(["cyclegan/epoch_300"], specs)
    assert [spec.series for spec in specs] == ["epoch_N", "epoch_N", "cut/epoch_N", "epoch_N"]

    named = {"epoch_200": tmp_path / "cyclegan/epoch_200", "epoch_400": tmp_path / "cut/epoch_400"}
    first, second = discover_candidates(named, named["epoch_200"])[0]
    assert first.series != second.series


def test_module_gets_stored_channels_of_grayscale_files(tmp_path):
    modules = {
        channel_count: nn.Conv2d(channel_count, channel_count, 1) for channel_count in (3, 1)
    }
    for channel_count, module in modules.items():
        nn.init.constant_(module.weight, 2.5 / channel_count)
        nn.init.zeros_(module.bias)
    images = {
        "source": to_rgb(0.4 * TARGET[:16]),
        "target": to_rgb(TARGET[16:]),
        "inputs": DARK_INPUTS,
    }
    directories = {role: write_images(tmp_path / role, pixels) for role, pixels in images.items()}
    result = audit_models({"rgb": modules[3], "gray": modules[1]}, tmp_path / "run", **directories)
    assert [(c.flaw, c.admissible) for c in result.candidates] == [(None, True)] * 2
    assert ganbound.Monitor(result, directories["inputs"])(modules[3]).usable
