import json
import shutil

import cv2
import numpy as np
import pytest
import torch
import transformers
from helpers.files import write_images

import ganbound
from ganbound import InputError
from ganbound.images.shapes import draw_pairs
from ganbound.nets import model_hub

DEFECTS = "blurry or noisy", "drops modes"


@pytest.fixture(scope="module")
def real_images():
    return draw_pairs(150, seed=1)[0]


@pytest.fixture(scope="module")
def held_out_images():
    return draw_pairs(300, seed=2)[0]


@pytest.fixture(scope="module")
def held_out_result(real_images, held_out_images):
    return ganbound.compare(real_images, held_out_images)


def blur_images(images):
    return np.stack([cv2.GaussianBlur(image, (0, 0), 1.2) for image in images])


def add_noise(images):
    noise = np.random.default_rng(0).normal(0, 25, images.shape)
    return (images + noise).clip(0, 255).astype(np.uint8)


def select_darkest_quarter(images):
    return images[np.argsort(images.mean((1, 2, 3)))[: len(images) // 4]]


@pytest.mark.parametrize(
    ("degrade_images", "expected_defects"),
    [
        (blur_images, ["blurry or noisy"]),
        (add_noise, ["blurry or noisy"]),
        (select_darkest_quarter, ["drops modes"]),
        (lambda images: images[:30].repeat(5, 0), ["drops modes"]),
        (lambda images: np.full_like(images, 128), [*DEFECTS]),
    ],
)
def test_compare_names_defect_and_reports_greater_distances(
    real_images, held_out_images, held_out_result, degrade_images, expected_defects
):
    result = ganbound.compare(real_images, degrade_images(held_out_images))
    assert result.faults == expected_defects
    assert [defect for defect in DEFECTS if defect in result.headline] == expected_defects
    metrics, baseline = result.features["pixels"], held_out_result.features["pixels"]
    assert metrics.frechet_distance > baseline.frechet_distance and metrics.mmd > baseline.mmd


def test_compare_finds_no_difference_to_held_out_real_images(held_out_result):
    result, metrics = held_out_result, held_out_result.features["pixels"]
    assert (result.differ, result.faults, result.headline) == (False, [], "No difference was found")
    assert result.discrepancy < 0.1 and abs(metrics.classifier_accuracy - 0.5) < 0.1
    assert metrics.inception_style_score > 5


def test_compare_excludes_duplicate_real_images(real_images, held_out_images):
    result = ganbound.compare(real_images[:100].repeat(4, 0), held_out_images)
    assert not result.differ and any("300 real images" in note for note in result.notes)


def test_compare_distinguishes_class_directories_from_subject_directories(real_images, tmp_path):
    def tint_images(images, label):
        tint = np.array([label % 2, label // 2 % 2, label // 4]) * 150
        return (images * 0.4 + tint).astype(np.uint8)

    for label in range(8):
        write_images(tmp_path / "real" / f"{label}", tint_images(real_images[label::8], label))
    for label in range(3):
        images = tint_images(draw_pairs(40, seed=10 + label)[0], label)
        write_images(tmp_path / "same-names" / f"{label}", images)
        write_images(tmp_path / "other-names" / f"other-{label}", images)
    result = ganbound.compare(tmp_path / "real", tmp_path / "other-names")
    assert (result.differ, result.faults) == (True, []) and "drops modes" in result.explanation
    for name, groups in (("same-names", True), ("other-names", False)):
        result = ganbound.compare(tmp_path / "real", tmp_path / name, groups=groups)
        assert result.faults == ["drops modes"]


def test_compare_detects_color_against_grayscale_set(real_images):
    tinted = (real_images[..., :1] + np.array([60, -30, 0])).clip(0, 255).astype(np.uint8)
    assert ganbound.compare(real_images[..., 0], tinted).differ


def test_compare_writes_report_and_counts_corrupt_file(real_images, held_out_images, tmp_path):
    real = write_images(tmp_path / "real", real_images[:20])
    generated, out = write_images(tmp_path / "generated", held_out_images[:20]), tmp_path / "out"
    (generated / "<b>.png").write_bytes(b"no image")
    ganbound.compare(real, generated, out=out)
    assert {path.name for path in out.iterdir()} == {"result.json", "report.html"}
    stored = json.loads((out / "result.json").read_bytes())
    assert (stored["format"], stored["status"], stored["best"]) == (2, "ok", None)
    counts = stored["files"]["generated"]
    assert (counts["found"], counts["used"], counts["skipped"]) == (21, 20, 1)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;.png" in page and "only 20 images" in page
    with pytest.raises(InputError, match="is not empty"):
        ganbound.compare(real, generated, out=out)
    with pytest.raises(InputError, match="inside the input directory"):
        ganbound.compare(real, generated, out=generated / "out")


def test_compare_leaves_no_output_directory_after_failure(real_images, tmp_path):
    with pytest.raises(InputError, match="Too few images"):
        ganbound.compare(real_images, real_images[:3], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", list(model_hub.MODELS))
def test_compare_adds_pretrained_features_under_their_name(
    real_images, held_out_images, name, tmp_path, monkeypatch
):
    torch.manual_seed(0)
    if name == "resnet-50":
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        model = transformers.ResNetForImageClassification(config)
    else:
        config = transformers.Dinov2Config(
            hidden_size=12, num_hidden_layers=1, num_attention_heads=2
        )
        model = transformers.Dinov2Model(config)
    model.save_pretrained(tmp_path)
    monkeypatch.setitem(model_hub.MODELS, name, str(tmp_path))
    similar, darkened = (
        ganbound.compare(real_images[:24], generated, features=name).features
        for generated in (held_out_images[:24], held_out_images[:24] // 4)
    )
    assert list(similar) == ["pixels", name]
    assert darkened[name].frechet_distance > 2 * similar[name].frechet_distance


def test_compare_suggests_pixel_features_for_missing_model(real_images, tmp_path, monkeypatch):
    monkeypatch.setitem(model_hub.MODELS, "dinov2-small", str(tmp_path))
    with pytest.raises(InputError, match="--features pixels"):
        ganbound.compare(real_images, real_images, features="dinov2-small")


def test_compare_counts_near_duplicate_outputs_once_for_recall(real_images, held_out_images):
    distinct = held_out_images[:60]
    offsets = np.random.default_rng(0).normal(0, 2, (600, 1, 1, 3))
    styles = (distinct.repeat(10, 0) + offsets).clip(0, 255).astype(np.uint8)
    result, expected = (ganbound.compare(real_images, images) for images in (styles, distinct))
    recall = result.features["pixels"].recall
    assert recall == pytest.approx(expected.features["pixels"].recall, abs=0.05)
    assert "drops modes" not in result.faults and "Recall counts each once" in result.notes[0]


def test_compare_names_jpeg_format_of_one_set(real_images, tmp_path):
    png = write_images(tmp_path / "png", real_images[:50])
    jpeg = write_images(tmp_path / "jpeg", real_images[50:100], ".jpg")
    assert "only the generated set is JPEG" in ganbound.compare(png, jpeg).headline
    assert "Only the real set is JPEG" in ganbound.compare(jpeg, png).notes[0]
    assert not any("JPEG" in note for note in ganbound.compare(jpeg, jpeg).notes)


def test_compare_rejects_concatenated_images_but_accepts_square_outputs(real_images):
    squares, elongated = real_images[:16], np.tile(real_images[:16], (1, 7, 1, 1))
    with pytest.raises(InputError, match=r"aspect ratio 1:7 .* 1:1\."):
        ganbound.compare(squares, elongated)
    assert "stretched to a square" in ganbound.compare(elongated, squares).notes[0]


@pytest.mark.parametrize(("domain_index", "role"), [(0, "fake_A"), (1, "fake_B")])
def test_compare_reads_only_outputs_of_results_directory(domain_index, role, tmp_path):
    source, target = draw_pairs(20, seed=3)
    for name in ("real", "fake", "rec"):
        write_images(tmp_path / "latest", source, f"_{name}_A.png")
        write_images(tmp_path / "latest", target, f"_{name}_B.png")
    real = draw_pairs(20, seed=4)[domain_index]
    result = ganbound.compare(real, tmp_path / "latest")
    assert result.files["generated"].used == 20 and f"the role {role}" in result.notes[0]
    assert result.faults == []
    shutil.copytree(tmp_path / "latest", tmp_path / "epoch_5")
    with pytest.raises(InputError, match="2 results directories: epoch_5, latest"):
        ganbound.compare(real, tmp_path)
