import subprocess
import sys

import pytest

from ganbound.methods import catalog


@pytest.mark.parametrize(
    ("name", "message"), [("cyclgan", "Did you mean 'cyclegan'"), ("os:system", "Unknown method")]
)
def test_get_method_spec_rejects_unknown_name(name, message):
    with pytest.raises(catalog.UnknownMethodError, match=message):
        catalog.get_method_spec(name)


def test_get_method_spec_gives_plugin_only_default_preset(monkeypatch):
    monkeypatch.setattr(catalog, "_discover_plugins", lambda: {"gcgan": "gcgan:GcGAN"})
    spec = catalog.get_method_spec("gcgan")
    assert spec.import_path == "gcgan:GcGAN"
    assert spec.preset_specs == {"default": catalog.get_preset_spec("backgan", "default")}


def test_get_preset_spec_rejects_missing_preset():
    with pytest.raises(ValueError, match="'backgan' has no paper preset"):
        catalog.get_preset_spec("backgan", "paper")


def test_catalog_does_not_import_torch():
    code = "import sys, ganbound.methods.catalog; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
