import numpy as np
import pytest
import tifffile

from ganbound.formats.pixels import UnreadableImageError
from ganbound.formats.stack import OutputMetadata
from ganbound.formats.tiff import TiffStack


@pytest.mark.parametrize(
    ("options", "spacing_key"), [({"imagej": True}, "spacing"), ({"ome": True}, "PhysicalSizeZ")]
)
def test_encode_slices_preserves_axes_and_spacing(options, spacing_key, tmp_path):
    pixels = np.arange(2 * 5 * 6 * 8, dtype=np.uint16).reshape(2, 5, 6, 8)
    metadata = {"axes": "TZYX", spacing_key: 2.5}
    tifffile.imwrite(tmp_path / "a.tif", pixels, metadata=metadata, **options)
    stack = TiffStack(tmp_path / "a.tif")
    content = stack.encode_slices(stack.decode_slices(), OutputMetadata("", 0, 1, ""))
    (output_path := tmp_path / "b.tif").write_bytes(content)
    with tifffile.TiffFile(output_path) as file:
        assert file.series[0].axes == "TZYX"
        np.testing.assert_array_equal(file.asarray(), pixels)
        assert f"{spacing_key}=2.5" in file.pages.first.description.replace('"', "")


def test_tiff_stack_rejects_pages_of_different_shapes(tmp_path):
    for size in (8, 9):
        tifffile.imwrite(tmp_path / "a.tif", np.zeros((size, size), np.uint8), append=True)
    with pytest.raises(UnreadableImageError, match=r"pages differ .* \(8, 8\) .* \(9, 9\)"):
        TiffStack(tmp_path / "a.tif")
