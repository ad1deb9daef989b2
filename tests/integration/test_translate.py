import json
import math

import numpy as np
import pytest
from helpers.files import read_csv, snapshot_directory, write_images
from helpers.settings import TINY_TRAINING
from PIL import Image

import ganbound
from ganbound import InputError
from ganbound.formats.codec import decode_image


def test_output_has_stem_and_size_of_input(train_result, source_images, tmp_path):
    inputs, out = tmp_path / "in", tmp_path / "out"
    (inputs / "nested").mkdir(parents=True)
    Image.fromarray(source_images[0]).resize((75, 21)).save(inputs / "a.b c.JPG")
    Image.fromarray(source_images[1]).convert("L").save(inputs / "nested" / "ü.png")
    (inputs / "broken.png").touch()
    ganbound.translate(train_result.run, inputs, out=out)
    assert decode_image(out / "a.b c.png").shape == (21, 75, 3)
    assert decode_image(out / "nested" / "ü.png").shape == (32, 32, 3)
    stored = json.loads((out / "result.json").read_text())
    assert (stored["checkpoint"], stored["files"]["inputs"]["skipped"]) == (train_result.best, 1)


def test_files_and_arrays_give_same_output(
    train_result, image_directories, source_images, tmp_path
):
    path = ganbound.translate(train_result, image_directories[0], out=tmp_path).outputs["03.png"]
    expected = ganbound.translate(train_result, source_images).outputs["000003"]
    assert np.array_equal(decode_image(path), expected)


def test_translate_uses_named_checkpoint(train_result, source_images):
    name = next(c.name for c in train_result.candidates if c.name != train_result.best)
    best_output, other_output = (
        ganbound.translate(train_result, source_images[:1], checkpoint=checkpoint).outputs["000000"]
        for checkpoint in (None, name)
    )
    assert not np.array_equal(best_output, other_output)


@pytest.mark.parametrize("fit", ["scale", "crop"])
def test_output_has_bit_depth_and_channels_of_target(fit, source_images, target_images, tmp_path):
    target = write_images(tmp_path / "target", target_images[..., 0].astype(np.uint16) * 257)
    settings = TINY_TRAINING | {"fit": fit, "checkpoints": 1}
    run = ganbound.train(source_images, target, out=tmp_path / "run", **settings)
    result = ganbound.translate(run, source_images[:1], out=tmp_path / "out")
    output = decode_image(result.outputs["000000"])
    assert (output.shape, output.dtype) == ((32, 32, 1), np.uint16)
    assert output.mean() > 30_000


def test_translate_refuses_to_overwrite_files(train_result, source_images, tmp_path):
    inputs = write_images(tmp_path / "in", source_images[:2])
    nonempty_directory = write_images(tmp_path / "nonempty", source_images[2:4])
    for suffix in (".png", ".jpg"):
        same_stems = write_images(tmp_path / "same stems", source_images[:1], suffix)
    files = snapshot_directory(tmp_path)
    for images, out, message in [
        (inputs, inputs / "out", "is inside the input directory"),
        (inputs, nonempty_directory, "is not empty"),
        (same_stems, tmp_path / "out", "00.jpg and 00.png would have the same output"),
    ]:
        with pytest.raises(InputError, match=message):
            ganbound.translate(train_result, images, out=out)
    assert snapshot_directory(tmp_path) == files


def test_translate_rejects_other_bit_depth_than_in_training(train_result, source_images):
    with pytest.raises(InputError, match=r"uint16 .*; expected uint8 from 0 to 255"):
        ganbound.translate(train_result, source_images.astype(np.uint16))


def test_unknown_checkpoint_error_lists_known_checkpoints(train_result, source_images):
    with pytest.raises(InputError, match=train_result.best):
        ganbound.translate(train_result, source_images, checkpoint="../run")


def test_max_error_separates_and_lists_doubtful_outputs(train_result, image_directories, tmp_path):
    estimates = {image.image: image.estimate for image in train_result.images}
    max_error = float(np.median([*estimates.values()]))
    result = ganbound.translate(
        train_result, image_directories[0], out=tmp_path, max_error=max_error
    )
    assert result.doubtful == sorted(estimates, key=estimates.get, reverse=True)[:8]
    assert [row["image"] for row in read_csv(tmp_path / "doubtful.csv")] == result.doubtful
    assert {path.name for path in (tmp_path / "doubtful").iterdir()} == {*result.doubtful}
    assert {path.name for path in tmp_path.glob("*.png")} == estimates.keys() - result.doubtful
    for name, pixels in ganbound.translate(train_result, image_directories[0]).outputs.items():
        assert np.array_equal(decode_image(result.outputs[name]), pixels)


@pytest.mark.parametrize("max_error", [math.nan, -0.1, math.inf])
def test_translate_rejects_out_of_range_max_error(train_result, source_images, max_error):
    with pytest.raises(InputError, match=f"max_error={max_error} is out of range"):
        ganbound.translate(train_result, source_images, max_error=max_error)


def test_max_error_rejects_input_in_reserved_directory(train_result, source_images, tmp_path):
    write_images(tmp_path / "doubtful", source_images[:1])
    with pytest.raises(InputError, match="reserved directory 'doubtful/'"):
        ganbound.translate(train_result, tmp_path, max_error=0.5)
