import pytest

from ganbound.errors import InputError
from ganbound.methods.settings import MethodSettings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"method": "cyclgan"}, "Did you mean 'cyclegan'"),
        ({"method": "backgan", "preset": "paper"}, "no paper preset"),
        ({"method": "cut", "distance": "self"}, "no setting distance"),
        ({"method": "unit", "features": "edges"}, "no setting features"),
        ({"method": "cyclegan", "preset": "paper", "halvings": 3}, "no setting halvings"),
        ({"gan_loss": "minimax"}, "no setting gan_loss"),
        ({"classes": True}, "no setting classes"),
        ({"method": "dcgan", "components": 2}, "no setting components"),
        ({"method": "dcgan", "tones": "same"}, "no setting tones"),
        ({"method": "discogan", "preset": "paper", "depth": 9}, "depth=9 .* expected 1 to 8"),
        ({"method": "distancegan", "batch_size": 1}, "batch_size to 2 or more"),
        ({"method": "dtn", "preset": "paper", "features": abs}, "a model name or a directory"),
    ],
)
def test_method_settings_reject_unsupported_values(values, message):
    with pytest.raises(InputError, match=message):
        MethodSettings.from_config(None, values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"method": "unit", "halvings": 6}, 16),
        ({"method": "unit", "preset": "paper", "halvings": 6}, 128),
        ({"method": "dcgan", "depth": 7}, 128),
        ({"preset": "paper"}, 32),
        ({"preset": "paper", "depth": 5}, 64),
    ],
)
def test_min_size_depends_on_architecture(values, expected):
    assert MethodSettings(**values).min_size == expected


def test_apply_overrides_uses_defaults_of_new_method_and_keeps_explicit_values():
    original = MethodSettings(method="dtn", width=8)
    settings = original.apply_overrides({"method": "cut", "preset": "paper"})
    assert (settings.width, settings.depth, settings.features) == (8, 9, None)


def test_serialization_distinguishes_feature_functions_with_same_name():
    functions = lambda x: x * 2, lambda x: x * 3, lambda x: x.abs()
    serialized = {MethodSettings(method="dtn", features=f).model_dump_json() for f in functions}
    assert len(serialized) == 3
