import pytest

from ganbound.errors import InputError
from ganbound.options import Options, to_path


class ExampleSettings(Options):
    size: int = 1
    depth: int = 1
    minutes: float = 1


def test_from_config_prefers_overrides_to_file_to_defaults(tmp_path):
    (config := tmp_path / "config.toml").write_text("size = 3\ndepth = 3")
    overrides = {"size": 4, "depth": None}
    settings = ExampleSettings.from_config(config, overrides, size=2, depth=2, minutes=2)
    assert settings == ExampleSettings(size=4, depth=3, minutes=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"sise = 3", "Unknown setting 'sise'. Did you mean 'size'"),
        (b"minutes = nan", "Invalid setting minutes=nan"),
        (b"size: 3", "not valid TOML"),
        (b"size = 3\n# \xff", "Line 2 .* not UTF-8"),
        (rb'size = "C:\new"', "Line 1 .* backslash"),
    ],
)
def test_from_config_rejects_invalid_file(content, message, tmp_path):
    (config := tmp_path / "config.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        ExampleSettings.from_config(config, {})


def test_to_path_rejects_empty_string():
    with pytest.raises(InputError, match="path is empty"):
        to_path("")
