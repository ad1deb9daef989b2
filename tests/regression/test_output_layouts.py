"""The ways in which other projects name, group and encode their outputs."""

import numpy as np
import pytest
from helpers.candidates import RGB_DOMAIN, create_discovery, write_visuals
from helpers.models import draw_photos, to_uint8
from PIL import Image

from ganbound.candidates.loaders import load_translation, open_recorded_inputs
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.errors import InputError
from ganbound.generation.output_selection import select_outputs
from ganbound.images.matching import match_paired_images
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import ImageSource, open_source

COUNT = 12
# uint8 (COUNT, 48, 48, 3). Input `index` is the file {index + 1}.png.
TRUTH, OTHERS = (to_uint8(draw_photos(COUNT, seed))[..., None].repeat(3, 3) for seed in (1, 2))
INPUTS = TRUTH // 3
ALPHABETICAL_ORDER = sorted(range(COUNT), key=lambda index: f"{index + 1}.png")
SHUFFLED_ORDER = np.random.default_rng(0).permutation(COUNT)


def write_files(directory, pattern, images, start=1):
    """Write `images` at `pattern`, formatted with their numbers from `start`."""
    for number, pixels in enumerate(images, start):
        path = directory / pattern.format(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, pixels) if path.suffix == ".npy" else Image.fromarray(pixels).save(path)
    return directory


def read_outputs(spec, inputs, discovery):
    """Return the outputs for the inputs 1.png, 2.png and so on, from 0 to 255."""
    translation = load_translation(spec, inputs, discovery.context)
    return 255 * np.stack([translation(f"{index + 1}.png", None) for index in range(COUNT)])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return open_source(write_files(tmp_path_factory.mktemp("inputs"), "{}.png", INPUTS), "input")


@pytest.fixture(scope="module")
def shared_discovery():
    return create_discovery()


@pytest.fixture
def discovery(shared_discovery):
    shared_discovery.notes.clear()
    return shared_discovery


@pytest.mark.parametrize(
    ("pattern", "order", "start", "expected_note"),
    [
        ("{:04d}.png", ALPHABETICAL_ORDER, 1, "alphabetical order"),
        ("{}.png", ALPHABETICAL_ORDER, 0, "alphabetical order"),
        ("{}.png", ALPHABETICAL_ORDER, 1, "alphabetical order"),
        ("sample_{}.png", ALPHABETICAL_ORDER, 0, "alphabetical order"),
        ("frame{:03d}.png", range(COUNT), 0, "numeric order"),
        ("out_{}.png", SHUFFLED_ORDER, 0, "clearly show"),
        ("AtoB_{}.png", range(COUNT), 1, "AtoB_{input}"),
        ("{0}/{0}_trans.png", range(COUNT), 1, "{input}/{input}_trans"),
        ("{0}_psnr{0}9.png", range(COUNT), 1, "{input}_psnr{number}"),
    ],
)
def test_outputs_are_paired_by_pattern_or_content(
    pattern, order, start, expected_note, inputs, discovery, tmp_path
):
    write_files(tmp_path, pattern, TRUTH[[*order]], start)
    [spec] = discovery.find_candidates({"model": tmp_path}, inputs)
    assert expected_note in spec.note
    np.testing.assert_allclose(read_outputs(spec, inputs, discovery), TRUTH, atol=0.01)


@pytest.mark.parametrize("outputs", [OTHERS, TRUTH[[0] * COUNT], 0 * TRUTH])
def test_numbered_outputs_without_clear_match_are_refused(outputs, inputs, discovery, tmp_path):
    write_files(tmp_path, "sample_{}.png", outputs, start=0)
    with pytest.raises(InputError, match=r"sample_0\.png.*1\.png.*do not clearly pair"):
        discovery.find_candidates({"model": tmp_path}, inputs)


def test_shuffled_outputs_of_duplicate_inputs_are_refused(discovery, tmp_path):
    indices = np.arange(COUNT) // 2
    inputs = open_source(write_files(tmp_path / "in", "{}.png", INPUTS[indices]), "input")
    write_files(tmp_path / "out", "x{:03d}.png", TRUTH[indices[SHUFFLED_ORDER]])
    with pytest.raises(InputError, match="do not clearly pair"):
        discovery.find_candidates({"model": tmp_path / "out"}, inputs)


def test_numbered_directories_form_series_without_other_direction(inputs, discovery, tmp_path):
    for step, outputs in {501: TRUTH // 2, 1001: TRUTH, 1501: 0 * TRUTH}.items():
        write_files(tmp_path / f"fid-{step}/samples_a2b", "{}.png", outputs[ALPHABETICAL_ORDER], 0)
        write_files(tmp_path / f"fid-{step}/samples_b2a", "{}.png", OTHERS, 0)
    specs = sorted(discovery.find_candidates({"run": tmp_path}, inputs), key=lambda s: s.step)
    assert [(spec.name, spec.series, spec.flaw) for spec in specs] == [
        (f"run/fid-{step}/samples_a2b", "run/fid-N/samples_a2b", flaw)
        for step, flaw in [(501, None), (1001, None), (1501, "unrelated to its input")]
    ]
    assert "samples_b2a" in discovery.notes[0]
    np.testing.assert_allclose(read_outputs(specs[1], inputs, discovery), TRUTH, atol=0.01)


def test_separate_directories_with_steps_form_series(inputs, discovery, tmp_path):
    names = [f"fid-{step}/out" for step in (501, 1001)]
    named = {name: write_files(tmp_path / name, "{}.png", TRUTH) for name in names}
    specs = discovery.find_candidates(named, inputs)
    assert [(spec.series, spec.step) for spec in specs] == [("fid-N/out", 501), ("fid-N/out", 1001)]


def test_results_directory_with_numbered_files_is_paired_by_stored_inputs(
    inputs, discovery, tmp_path
):
    roles = {"real_a": INPUTS, "fake_b": TRUTH, "reco_a": INPUTS, "real_b": OTHERS}
    roles = {role: images[ALPHABETICAL_ORDER] for role, images in roles.items()}
    write_visuals(tmp_path, "{role}/sample_{index}.png", **roles)
    [spec] = discovery.find_candidates({"model": tmp_path}, inputs)
    np.testing.assert_allclose(read_outputs(spec, inputs, discovery), TRUTH, atol=0.01)


def test_step_directories_are_candidates_with_stored_inputs(discovery, tmp_path):
    write_visuals(tmp_path, "{role}/{index}.png", real=INPUTS, fake_1=TRUTH // 2, fake_2=TRUTH)
    named = {"model": tmp_path}
    inputs = open_recorded_inputs(discovery.find_bundled_inputs(named, lambda _: 0))
    assert (inputs.read_stored_image(0) == INPUTS[0]).all()
    specs = discovery.find_candidates(named, inputs)
    assert [spec.name for spec in specs] == ["model/fake_2", "model/fake_1"]
    last = load_translation(specs[0], inputs, discovery.context)
    np.testing.assert_allclose(255 * last("3.png", None), TRUTH[3], atol=0.01)


def test_comparison_reads_one_step_directory(tmp_path):
    write_visuals(tmp_path, "{role}/{index}.png", real=INPUTS, fake_1=TRUTH)
    selected, _ = select_outputs(open_source(tmp_path, "generated"), None, None)
    assert {name.partition("/")[0] for name in selected.names} == {"fake_1"}


def test_auxiliary_images_beside_outputs_are_ignored(inputs, discovery, tmp_path):
    for role, images in {"input_label": INPUTS, "result": TRUTH, "gt": OTHERS}.items():
        write_files(tmp_path, "{}-" + f"{role}.png", images)
    [spec] = discovery.find_candidates({"model": tmp_path}, inputs)
    assert spec.name == "model/result"
    assert "{input}-gt, {input}-input_label" in discovery.notes[0]


@pytest.mark.parametrize(
    ("pattern", "numbered_outputs", "expected_count"),
    [
        ("{{}}_{}.png", "auto", 1),
        ("{{}}/{}.png", "auto", 1),
        ("seed_4{}/{{}}.png", "auto", 1),
        ("{{:04d}}_{:02d}.png", "auto", 1),
        ("outputs_0{}/{{}}.png", "samples", 1),
        ("outputs_0{}/{{}}.png", "auto", 2),
        ("{{}}_epoch{}.png", "auto", 2),
        ("{{}}_{}.png", "candidates", 2),
    ],
)
def test_samples_are_one_candidate_with_mean_error_and_spread(
    pattern, numbered_outputs, expected_count, inputs, tmp_path
):
    for sample, offset in enumerate((5, 25)):
        write_files(tmp_path, pattern.format(sample), TRUTH + offset)
    discovery = create_discovery(numbered_outputs=numbered_outputs)
    specs = discovery.find_candidates({"model": tmp_path}, inputs)
    assert len(specs) == expected_count
    errors = [abs(read_outputs(spec, inputs, discovery) - TRUTH).mean() for spec in specs]
    assert errors == pytest.approx([15] if expected_count == 1 else [5, 25], abs=0.1)
    expected_spread = pytest.approx(20 / 255, abs=1e-3) if expected_count == 1 else None
    assert specs[0].sample_spread == expected_spread


def test_three_images_in_one_file_require_stated_layout(inputs, discovery, tmp_path):
    write_files(tmp_path, "{}.png", np.concatenate([INPUTS, TRUTH, INPUTS], 2))
    [spec] = discovery.find_candidates({"model": tmp_path}, inputs)
    assert spec.flaw == "broken"
    assert ":2of3" in spec.note
    [spec] = discovery.find_candidates({"model": f"{tmp_path}:2of3"}, inputs)
    np.testing.assert_allclose(read_outputs(spec, inputs, discovery), TRUTH, atol=0.01)


def test_paired_images_match_by_inferred_pattern(tmp_path):
    def create_source(*names):
        return ImageSource("set", [*names], None, tmp_path)

    inputs, notes = create_source("0_A.jpg", "1_A.jpg"), []
    matches = match_paired_images(
        inputs, create_source("1_B.jpg", "0_B.jpg"), "mask", report=notes.append
    )
    assert matches == {"0_A.jpg": "0_B.jpg", "1_A.jpg": "1_B.jpg"}
    assert "{input}_B" in notes[0]
    with pytest.raises(InputError, match="several files for an input"):
        match_paired_images(inputs, create_source("0_B.jpg", "1_B.jpg", "0_C.jpg", "1_C.jpg"), "")
    with pytest.raises(InputError, match="matches an input name"):
        match_paired_images(inputs, create_source("x0.jpg", "x1.jpg", "x2.jpg"), "mask")


# One dark image, which fits every range by itself.
DARK_TRUTH = np.concatenate([TRUTH[:1] // 200, TRUTH[1:]])
GRAY = {"channels": 1, "mean": (0.5,)}
DECIBELS = GRAY | {"dtype": "float32", "low": -40, "high": 40}


@pytest.mark.parametrize(
    ("outputs", "domain_changes", "output_range", "expected_note"),
    [
        (DARK_TRUTH.transpose(0, 3, 1, 2) / 127.5 - 1, {}, "auto", "as -1 to 1"),
        (DARK_TRUTH.astype("f4"), {}, "auto", "as 0 to 255"),
        (DARK_TRUTH.transpose(0, 3, 1, 2)[:, None] / 255, {}, "auto", "(batch, channels, height,"),
        (DARK_TRUTH[..., 0] / 127.5 - 1, DECIBELS, "auto", "as -1 to 1"),
        (DARK_TRUTH[..., 0] / 255 * 80 - 40, DECIBELS, "auto", "as -40 to 40"),
        (DARK_TRUTH, GRAY | {"dtype": "uint16", "high": 4095}, "auto", "target's 0 to 4095"),
        (DARK_TRUTH[..., 0] / 255, GRAY | {"dtype": "float32", "low": -1, "high": 1}, "unit", ""),
    ],
)
def test_value_range_is_inferred_for_whole_set(
    outputs, domain_changes, output_range, expected_note, inputs, tmp_path
):
    target = RGB_DOMAIN.model_copy(update=domain_changes)
    preprocessor = Preprocessor(ImageSettings(size=16), RGB_DOMAIN, target)
    discovery = create_discovery(preprocessor, output_range=output_range)
    write_files(tmp_path, "{}.npy", outputs)
    [spec] = discovery.find_candidates({"model": tmp_path}, inputs)
    assert expected_note in spec.note
    expected = DARK_TRUTH[..., : target.channels]
    np.testing.assert_allclose(read_outputs(spec, inputs, discovery), expected, atol=0.01)


def test_outputs_on_black_get_alpha_of_transparent_inputs(discovery, tmp_path):
    alpha = np.zeros((COUNT, 48, 48, 1), np.uint8)
    alpha[:, 12:36, 12:36] = 1
    cutouts = np.concatenate([INPUTS * alpha, 255 * alpha], 3)
    inputs = open_source(write_files(tmp_path / "in", "{}.png", cutouts), "input")
    outputs = TRUTH * alpha
    outputs[0, :4, :4] = 200  # Invented content must stay visible.
    [spec] = discovery.find_candidates(
        {"m": write_files(tmp_path / "m", "{}.png", outputs)}, inputs
    )
    assert "alpha channel" in spec.note
    expected = np.where(alpha, outputs, 255 - outputs)
    np.testing.assert_allclose(read_outputs(spec, inputs, discovery), expected, atol=0.01)
