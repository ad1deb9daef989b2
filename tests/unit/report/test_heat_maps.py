import numpy as np
from helpers.reports import create_image_result, create_scored_image
from PIL import Image

from ganbound.report.heat_maps import write_heat_map


def test_write_heat_map_mirrors_input_path_and_size(tmp_path):
    pixels = np.full((6, 10, 3), 0.2, np.float32)
    path = write_heat_map(tmp_path, create_scored_image(create_image_result("p1/a.jpg"), pixels))
    assert path == tmp_path / "p1" / "a.png"
    with Image.open(path) as heat_map:
        assert np.array_equal(heat_map, np.full((6, 10), 51))
