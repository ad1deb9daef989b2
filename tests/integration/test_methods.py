"""Method settings and witness repulsion, through `ganbound.train`."""

import pytest
from helpers.settings import TINY_TRAINING

import ganbound


@pytest.mark.slow
def test_train_push_increases_distance_to_paper_witness(image_directories, tmp_path):
    settings = TINY_TRAINING | {"witnesses": "paper", "checkpoints": 1}
    unpushed, pushed = (
        ganbound.train(*image_directories, out=tmp_path / str(push), push=push, **settings)
        for push in (0, 100)
    )
    assert pushed.candidates[-1].estimate > 2 * unpushed.candidates[-1].estimate


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "os:system"}, "Unknown method"),
        ({"method": "cut", "distance": "self"}, "no setting distance"),
        ({"method": "dcgan", "push": 1}, "push"),
        ({"method": "dcgan", "depth": 7}, "128"),
        ({"method": "unit", "preset": "paper", "halvings": 6}, "128"),
        ({"boost": 1, "witnesses": "paper"}, "boost"),
    ],
)
def test_train_rejects_unsupported_settings(settings, message, image_directories, tmp_path):
    directories = image_directories[:1] if settings.get("method") == "dcgan" else image_directories
    with pytest.raises(ganbound.InputError, match=message):
        ganbound.train(*directories, out=tmp_path / "run", size=64, epochs=1, **settings)
    assert not (tmp_path / "run").exists()
