"""Image set edge cases that require a complete command."""

from helpers.files import write_images

import ganbound


def test_translate_writes_separate_outputs_for_equal_names_in_subdirectories(
    train_result, source_images, tmp_path
):
    write_images(tmp_path / "in" / "a", source_images[:2])
    write_images(tmp_path / "in" / "b" / "c", source_images[2:4])
    output_paths = ganbound.translate(train_result, tmp_path / "in", out=tmp_path / "out").outputs
    assert [*output_paths] == ["a/00.png", "a/01.png", "b/c/00.png", "b/c/01.png"]
    assert len({path.read_bytes() for path in output_paths.values()}) == 4
