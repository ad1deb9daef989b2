import threading
from unittest import mock

import pytest

from ganbound.images import reader
from ganbound.images.sources import ImageSource
from ganbound.progress import Progress


@pytest.mark.usefixtures("two_threads")
def test_map_images_preserves_order_and_limits_prefetch_of_slow_images(monkeypatch, tmp_path):
    image_count, first_slow_index = 600, 300
    clock, started_indices = threading.local(), []

    def get_time():
        return getattr(clock, "seconds", 0)

    def process_image(index):
        started_indices.append(index)
        clock.seconds = get_time() + (index >= first_slow_index)
        return index

    monkeypatch.setattr(reader, "time", mock.Mock(perf_counter=get_time))
    source = ImageSource("", [*map(str, range(image_count))], None, tmp_path)
    results = reader.ImageReader(source, Progress()).map_images("", process_image)
    for expected_index, (name, index) in zip(range(image_count), results, strict=True):
        assert index == int(name) == expected_index
        assert sum(i >= max(index, first_slow_index) for i in started_indices) <= 6
