import pytest

from ganbound.errors import InputError
from ganbound.methods import catalog
from ganbound.methods.registry import build_method, load_method_class
from ganbound.methods.settings import MethodSettings


@pytest.mark.parametrize(
    ("import_path", "message"),
    [("json:loads", "json:loads is not a method class"), ("json:Missing", "from json:Missing")],
)
def test_load_method_class_rejects_invalid_entry_point(import_path, message, monkeypatch):
    monkeypatch.setattr(catalog, "_discover_plugins", lambda: {"plugin": import_path})
    with pytest.raises(InputError, match=message):
        load_method_class(MethodSettings(method="plugin"))


@pytest.mark.parametrize(
    ("tones", "invert_tones", "expected_polarity"),
    [("unknown", False, 1), ("unknown", True, -1), ("same", True, 1), ("inverted", False, -1)],
)
def test_build_method_applies_invert_tones_only_if_tones_are_unknown(
    tones, invert_tones, expected_polarity, domains
):
    method = build_method(MethodSettings(tones=tones, width=4), domains, invert_tones)
    assert method.preset.polarity == expected_polarity


def test_build_translator_rejects_method_from_noise():
    settings = MethodSettings(method="dcgan")
    with pytest.raises(InputError, match="generates images from noise"):
        load_method_class(settings).build_translator(settings, None, None, {})
