import pytest

from ganbound.errors import InputError
from ganbound.methods.settings import MethodSettings
from ganbound.schemas.search_settings import SelectSettings, TuneSettings


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"space": {"dept": [1]}}, "Did you mean 'depth'"),
        ({"space": {"depth": [1, 99]}}, "cannot have depth=99"),
        ({"space": {}}, "space is empty"),
        ({"space": {"preset": ["default", "paper"]}, "size": 16}, "expected 32 or more"),
        (
            {"space": {"method": ["backgan", "distancegan"], "batch_size": [4, 1, 2]}},
            "cannot have batch_size=1, method=distancegan. batch_size=1 is too small",
        ),
        ({"space": {"method": ["backgan", "dcgan"]}}, "cannot be compared"),
        ({"eta": 10}, "no trial would be promoted"),
        ({"push": 1}, "push=1 does not apply"),
        ({"ray": "auto", "workers": 0}, "Omit --workers or --ray"),
    ],
)
def test_tune_settings_reject_invalid_search(overrides, message):
    with pytest.raises(InputError, match=message):
        TuneSettings.from_config(None, overrides)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"space": {"lr": {"low": 0.01, "high": 0.1}}}, "cannot enumerate"),
        ({"space": {"seed": {"low": 0, "high": 2**31}}}, "combinations"),
        ({"configurations": []}, "define 0 trials"),
        ({"configurations": [3]}, "list of tables"),
        ({"configurations": [{"distance": "self"}]}, "has no setting distance"),
    ],
)
def test_select_settings_reject_invalid_search(overrides, message):
    with pytest.raises(InputError, match=message):
        SelectSettings.from_config(None, overrides)


def test_trial_with_another_preset_gets_its_defaults():
    settings = SelectSettings.from_config(None, {"depth": 3, "space": {"preset": ["paper"]}})
    [configuration] = settings.list_configurations()
    assert settings.apply_overrides(configuration) == MethodSettings(preset="paper", depth=3)


def test_explicit_setting_at_its_default_survives_another_preset():
    batch_size = SelectSettings().batch_size
    assert batch_size != MethodSettings(preset="paper").batch_size
    overrides = {"batch_size": batch_size, "configurations": [{"preset": "paper"}]}
    settings = SelectSettings.from_config(None, overrides)
    assert settings.list_configurations() == [{"batch_size": batch_size, "preset": "paper"}]
