"""Stored outputs are paired and aligned with their inputs by content."""

import os
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers.candidates import create_discovery, write_visuals
from helpers.files import write_images
from helpers.models import INPUTS, TRUE_OUTPUTS, audit_models, draw_photos, to_uint8, write_task
from PIL import ExifTags, Image, ImageOps

import ganbound
from ganbound.candidates.alignment import verification
from ganbound.candidates.alignment.orientation import choose_orientations
from ganbound.candidates.loaders import load_translation, open_recorded_inputs, open_stored_outputs
from ganbound.errors import CandidateError
from ganbound.images.sources import open_source

CYCLEGAN_PATTERN = "{index:02d}_{role}.png"
# Each is uint8 (24, 48, 48). The outputs have inverted tones.
OUTPUTS = to_uint8(draw_photos(24, seed=7))
SOURCES = (255 - OUTPUTS) // 3


def resize_images(images, width, height):
    return [cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA) for image in images]


def write_numbered(directory, images, start):
    directory.mkdir()
    for number, pixels in enumerate(images, start):
        Image.fromarray(pixels).save(directory / f"frame{number:03d}.png")
    return directory


def write_tagged(directory, images, orientations):
    """Write `images` with EXIF `orientations`, and return them as a viewer shows them."""
    directory.mkdir(exist_ok=True)
    displayed = []
    for index, (pixels, orientation) in enumerate(zip(images, orientations, strict=True)):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        Image.fromarray(pixels).save(directory / f"{index:02d}.png", exif=exif)
        with Image.open(directory / f"{index:02d}.png") as image:
            displayed.append(np.asarray(ImageOps.exif_transpose(image)))
    return displayed


def read_outputs(spec, inputs, discovery):
    outputs = open_stored_outputs(spec, inputs, discovery.context)
    return [outputs.read_image(index)[..., 0] for index in range(len(outputs.names))]


def pair_outputs(input_directory, output_directory):
    """Return the spec of the only candidate, and its outputs in the order of their inputs."""
    discovery, inputs = create_discovery(), open_source(input_directory, "input")
    [spec] = discovery.find_candidates({"model": output_directory}, inputs)
    return spec, [] if spec.flaw else read_outputs(spec, inputs, discovery)


def assert_images_equal(actual, expected):
    assert len(actual) == len(expected)
    assert [i for i in range(len(actual)) if not np.array_equal(actual[i], expected[i])] == []


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("inputs"), SOURCES)


@pytest.mark.parametrize("orientations", [[6, 1, 1, 1] * 6, [*range(1, 9)] * 3, [2] * 24])
@pytest.mark.parametrize("output_size", [(72, 48), (64, 64)])
@pytest.mark.parametrize("is_results_directory", [False, True])
def test_outputs_that_ignore_exif_tags_are_aligned(
    orientations, output_size, is_results_directory, tmp_path
):
    write_tagged(tmp_path / "inputs", resize_images(SOURCES, 72, 48), orientations)
    roles = {"fake_B": resize_images(OUTPUTS, *output_size)}
    if is_results_directory:
        roles["real_A"] = resize_images(SOURCES, *output_size)
    write_visuals(tmp_path / "outputs", CYCLEGAN_PATTERN, **roles)
    spec, outputs = pair_outputs(tmp_path / "inputs", tmp_path / "outputs")
    assert_images_equal(outputs, write_tagged(tmp_path / "expected", roles["fake_B"], orientations))
    assert f"{24 - orientations.count(1)} of 24 outputs had another orientation" in spec.note


def test_mirrored_training_samples_are_aligned(tmp_path):
    stored = [image[:, ::-1] if index % 2 else image for index, image in enumerate(OUTPUTS)]
    write_visuals(tmp_path, "web/images/epoch{index:03d}_{role}.png", real_A=SOURCES, fake_B=stored)
    discovery, named = create_discovery(), {"fastcut": tmp_path}
    inputs = open_recorded_inputs(discovery.find_bundled_inputs(named, lambda sample: 0.0))
    [spec] = discovery.find_candidates(named, inputs)
    assert_images_equal(read_outputs(spec, inputs, discovery), OUTPUTS)
    assert "12 mirrored left to right" in spec.note


def test_model_that_mirrors_every_output_keeps_its_error(input_directory, tmp_path):
    spec, outputs = pair_outputs(input_directory, write_images(tmp_path, OUTPUTS[:, :, ::-1]))
    assert_images_equal(outputs, OUTPUTS[:, :, ::-1])
    assert "All of its outputs are mirrored" in spec.note


@pytest.mark.parametrize("rotated_indices", [[0], [1], [2], [3], range(0, 24, 2)])
def test_outputs_outside_sample_are_aligned(
    rotated_indices, input_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(verification, "_SAMPLE_SIZE", 8)
    stored = [np.rot90(x) if i in rotated_indices else x for i, x in enumerate(OUTPUTS)]
    discovery, inputs = create_discovery(), open_source(input_directory, "input")
    [spec] = discovery.find_candidates({"model": write_images(tmp_path, stored)}, inputs)
    translation = load_translation(spec, inputs, discovery.context)
    for name, source, expected in zip(inputs.names, SOURCES, OUTPUTS, strict=True):
        output = translation(name, lambda source=source: source[..., None] / np.float32(255))
        np.testing.assert_allclose(output[..., 0], expected / 255, atol=1e-6)
    assert f"{len(rotated_indices)} of 24 outputs" in " ".join([spec.note, *discovery.notes])


@pytest.mark.parametrize(("input_start", "output_start"), [(0, 1), (1, 0), (5, 0), (0, 0)])
def test_frames_of_slow_pan_are_paired_by_content(input_start, output_start, tmp_path):
    [scene] = resize_images([np.hstack(OUTPUTS[:2])], 384, 192)
    frames = [scene[:, left : left + 192] for left in range(20)]
    sources = [(255 - frame) // 3 for frame in frames]
    spec, outputs = pair_outputs(
        write_numbered(tmp_path / "inputs", sources, input_start),
        write_numbered(tmp_path / "outputs", frames, output_start),
    )
    assert_images_equal(outputs, frames)
    offset = output_start - input_start
    assert f"shifted by {offset:+d}" in spec.note if offset else spec.note == ""


def test_shifted_numbers_of_identical_frames_are_refused(tmp_path):
    spec, _ = pair_outputs(
        write_numbered(tmp_path / "inputs", [SOURCES[0]] * 12, 0),
        write_numbered(tmp_path / "outputs", [OUTPUTS[0]] * 12, 1),
    )
    assert spec.flaw == "broken"
    assert "numbered from frame001.png and the inputs from frame000.png" in spec.note


@pytest.mark.parametrize(
    "order", [[1, 0, *range(2, 24)], [*range(1, 24), 0]], ids=["exchanged", "rotated"]
)
def test_permuted_outputs_keep_their_error_and_are_named(order, input_directory, tmp_path):
    spec, outputs = pair_outputs(input_directory, write_images(tmp_path, OUTPUTS[order]))
    assert_images_equal(outputs, OUTPUTS[order])
    assert "named after (00.png, 01.png" in spec.note


def test_outputs_after_dropped_frame_are_paired_by_content(input_directory, tmp_path):
    order = [*range(12), *range(13, 24)]
    spec, outputs = pair_outputs(input_directory, write_images(tmp_path, OUTPUTS[order]))
    assert_images_equal(outputs, OUTPUTS[order])
    assert "show another input" in spec.note


def test_outputs_without_input_are_named(input_directory, tmp_path):
    spec, outputs = pair_outputs(input_directory, write_images(tmp_path, [*OUTPUTS, OUTPUTS[3]]))
    assert_images_equal(outputs, OUTPUTS)
    assert spec.note == "1 of 25 outputs match no input, and are ignored (24.png)."


@pytest.mark.parametrize(
    "stored",
    [OUTPUTS, to_uint8(draw_photos(24, seed=8)), OUTPUTS[[0] * 24], np.zeros_like(OUTPUTS)],
    ids=["correct", "unrelated", "collapsed", "black"],
)
def test_outputs_without_pairing_fault_are_unchanged(stored, input_directory, tmp_path):
    spec, outputs = pair_outputs(input_directory, write_images(tmp_path, stored))
    assert_images_equal(outputs, stored)
    assert spec.note == ""


@pytest.mark.parametrize(("typical_similarity", "expected"), [(0.7, {3: 6}), (0.15, {})])
def test_one_output_is_rotated_only_if_typical_pair_aligns(typical_similarity, expected):
    """A rotation can move a displaced symmetric shape back onto its input by coincidence."""
    similarities = np.zeros((12, 12, 8), np.float32)
    similarities[..., 0] = typical_similarity * np.eye(12)
    similarities[3, 3, [0, 5]] = 0.1, 0.6
    assert choose_orientations(similarities, lambda index: 1).corrections == expected


def test_symmetric_images_are_not_mirrored(tmp_path):
    symmetric = OUTPUTS // 2 + OUTPUTS[:, :, ::-1] // 2
    noise = np.random.default_rng(0).integers(0, 24, (2, *OUTPUTS.shape), np.uint8)
    spec, outputs = pair_outputs(
        write_images(tmp_path / "inputs", symmetric // 2 + noise[0]),
        write_images(tmp_path / "outputs", symmetric + noise[1]),
    )
    assert_images_equal(outputs, symmetric + noise[1])
    assert spec.note == ""


@pytest.mark.parametrize("left", [0, 12, 24])
def test_cropped_outputs_are_refused_with_both_shapes(left, tmp_path):
    inputs = open_source(write_images(tmp_path / "inputs", resize_images(SOURCES, 72, 48)), "input")
    crops = [image[:, left : left + 48] for image in resize_images(OUTPUTS, 72, 48)]
    discovery = create_discovery()
    [spec] = discovery.find_candidates({"model": write_images(tmp_path / "crops", crops)}, inputs)
    assert spec.flaw == "broken"
    assert "72x48 px, and its output 48x48 px" in spec.note
    with pytest.raises(CandidateError, match="only a part"):
        load_translation(spec, inputs, discovery.context)


def test_padded_outputs_are_refused(input_directory, tmp_path):
    padded = np.pad(OUTPUTS, ((0, 0), (0, 0), (0, 16)))
    spec, _ = pair_outputs(input_directory, write_images(tmp_path, padded))
    assert spec.flaw == "broken"
    assert "padded" in spec.note


@pytest.mark.parametrize(("width", "height"), [(16, 16), (32, 48)])
def test_small_outputs_are_used_and_both_sizes_named(width, height, input_directory, tmp_path):
    small = resize_images(OUTPUTS, width, height)
    spec, outputs = pair_outputs(input_directory, write_images(tmp_path, small))
    assert_images_equal(outputs, small)
    assert f"48x48 px, and its output {width}x{height} px" in spec.note


@pytest.mark.parametrize("pattern", [CYCLEGAN_PATTERN, "{role}/{index:02d}.png"])
def test_outputs_that_results_page_omits_are_excluded(pattern, input_directory, tmp_path):
    write_visuals(tmp_path / "images", pattern, real_A=SOURCES, fake_B=OUTPUTS)
    links = [pattern.format(index=index, role="fake_B") for index in range(16)]
    (tmp_path / "index.html").write_text("".join(f'<img src="images/{link}">' for link in links))
    spec, outputs = pair_outputs(input_directory, tmp_path)
    assert_images_equal(outputs, OUTPUTS[:16])
    assert "8 of 24 outputs are leftovers" in spec.note
    (tmp_path / "index.html").unlink()
    complete_spec, outputs = pair_outputs(input_directory, tmp_path)
    assert (len(outputs), complete_spec.note) == (24, "")
    assert complete_spec.key != spec.key


def test_outputs_written_long_before_others_are_named(input_directory, tmp_path):
    for path in sorted(write_images(tmp_path, OUTPUTS).iterdir())[22:]:
        os.utime(path, (0, path.stat().st_mtime - 7200))
    spec, _ = pair_outputs(input_directory, tmp_path)
    assert "written 2.0 hours before the others (22.png, 23.png)" in spec.note


@pytest.mark.parametrize("input_roles", [("real", "real_A"), ()])
def test_two_sets_in_one_directory_are_two_candidates(input_roles, input_directory, tmp_path):
    expected = {"fake": OUTPUTS, "fake_B": OUTPUTS // 2}
    write_visuals(tmp_path, CYCLEGAN_PATTERN, **expected, **dict.fromkeys(input_roles, SOURCES))
    discovery, inputs = create_discovery(), open_source(input_directory, "input")
    specs = {spec.name: spec for spec in discovery.find_candidates({"model": tmp_path}, inputs)}
    assert specs.keys() == {"model/fake", "model/fake_B"}
    for role, images in expected.items():
        assert_images_equal(read_outputs(specs[f"model/{role}"], inputs, discovery), images)


def test_verification_decodes_each_input_once(input_directory, tmp_path):
    files, indices = open_source(input_directory, "input"), []
    inputs = replace(files, load_pixels=lambda i: indices.append(i) or files.load_pixels(i))
    discovery = create_discovery()
    named = {name: write_images(tmp_path / name, OUTPUTS) for name in "ab"}
    for spec in discovery.find_candidates(named, inputs):
        load_translation(spec, inputs, discovery.context)
    assert sorted(indices) == [*range(24)]


def test_audit_score_and_validate_use_aligned_outputs(tmp_path):
    task = write_task(tmp_path)
    stored = [np.rot90(x) if i % 4 == 0 else x for i, x in enumerate(to_uint8(TRUE_OUTPUTS))]
    rotated = write_images(tmp_path / "rotated", stored)
    dim = write_images(tmp_path / "dim", to_uint8(0.8 * TRUE_OUTPUTS))
    run = tmp_path / "run"
    result = audit_models([rotated, dim], run, task.source, task.target, task.inputs)
    assert result.best == "rotated"
    assert f"4 of {len(INPUTS)} outputs had another orientation" in result.candidate("rotated").note
    actual, expected = (ganbound.score(run, task.inputs, outputs=x) for x in (rotated, task.truth))
    assert actual.estimate == pytest.approx(expected.estimate)
    validation = ganbound.validate(run, task.inputs, task.truth)
    assert max(image.true_error for image in validation.images) == pytest.approx(0, abs=1e-6)


def test_few_shuffled_outputs_are_unrelated_despite_low_mismatch(tmp_path, monkeypatch):
    monkeypatch.setattr("ganbound.evaluation.inspection.MAX_RELATED_MISMATCH", 1.0)
    task, truth = write_task(tmp_path), to_uint8(TRUE_OUTPUTS[:8])
    inputs = write_images(tmp_path / "few inputs", to_uint8(INPUTS[:8]))
    orders = {"shuffled": [3, 0, 5, 7, 1, 2, 4, 6], "exchanged": [1, 0, *range(2, 8)]}
    candidates = [write_images(tmp_path / name, truth[order]) for name, order in orders.items()]
    result = audit_models(candidates, tmp_path / "run", task.source, task.target, inputs)
    assert [c.flaw for c in result.candidates] == ["unrelated to its input", None]
    scores = ganbound.score(result, inputs, outputs=candidates[0])
    assert scores.status == "no_admissible_candidate"
