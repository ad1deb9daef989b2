import numpy as np
import pytest
import torch
from helpers.files import write_images
from helpers.images import create_image_set, get_all_views
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ganbound.errors import InputError


def load_crops(images, **options):
    with create_image_set(images, **options) as image_set:
        return get_all_views(image_set)


def test_image_set_accepts_grayscale_among_color_images(source_images):
    assert load_crops([source_images[0, ..., 0], *source_images[1:]]).shape == (16, 3, 16, 16)


def test_image_set_loads_arrays_tensors_and_datasets_identically(source_images):
    tensor = torch.from_numpy(source_images).permute(0, 3, 1, 2) / 255
    dataset = torch.utils.data.TensorDataset(tensor, torch.zeros(len(tensor)))
    for images in (tensor, dataset):
        torch.testing.assert_close(load_crops(images), load_crops(source_images))


def test_image_set_splits_side_by_side_files(source_images, target_images, tmp_path):
    write_images(tmp_path, np.concatenate([source_images, target_images], 2))
    assert torch.equal(load_crops(f"{tmp_path}:left"), load_crops(source_images))
    assert torch.equal(load_crops(f"{tmp_path}:right"), load_crops(target_images))


@pytest.mark.usefixtures("two_threads")
def test_image_set_skips_corrupt_files_and_ignores_hidden_files_and_link_cycles(
    source_images, tmp_path
):
    directory = write_images(tmp_path / "outer" / "inner", source_images)
    (directory / "partial.png").write_bytes((directory / "00.png").read_bytes()[:200])
    (directory / "empty.jpg").touch()
    (directory / "._00.png").write_text("resource fork")
    (directory / "cycle").symlink_to(tmp_path)
    pages = [Image.fromarray(pixels) for pixels in (source_images[0], source_images[1, :20])]
    pages[0].save(directory / "stack.tif", save_all=True, append_images=pages[1:])
    with create_image_set(tmp_path) as image_set:
        counts = image_set.file_counts
    assert (counts.found, counts.used, counts.skipped) == (19, 16, 3)
    assert "pages differ" in counts.skipped_files["outer/inner/stack.tif"]
    assert "truncated" in counts.skipped_files["outer/inner/partial.png"]


def test_image_set_rejects_too_few_images(source_images):
    with pytest.raises(InputError, match="7 can be read, and training requires at least 8"):
        create_image_set(source_images[:7])


@pytest.mark.parametrize("fit", ["scale", "crop"])
def test_image_set_returns_same_pixels_from_temporary_file(source_images, fit):
    with create_image_set(source_images, fit=fit, max_memory_bytes=2000) as image_set:
        assert image_set._pixel_file._rolled
        assert torch.equal(get_all_views(image_set), load_crops(source_images, fit=fit))


def test_sample_crops_returns_unscaled_regions_with_fit_crop(source_images):
    crop = (load_crops(source_images, fit="crop")[0].permute(1, 2, 0) * 255).round().numpy()
    windows = np.lib.stride_tricks.sliding_window_view(source_images[0], (16, 16, 3))
    assert (windows == crop).all((2, 3, 4, 5)).any()


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.tuples(st.integers(4, 70), st.integers(4, 70)), min_size=8, max_size=8))
def test_sample_crops_returns_squares_for_any_image_shapes(shapes):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 256, shape, np.uint8) for shape in shapes]
    assert load_crops(images).shape == load_crops(images, fit="crop").shape == (8, 1, 16, 16)
