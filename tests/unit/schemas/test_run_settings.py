import pytest

from ganbound.errors import InputError
from ganbound.schemas.run_settings import AuditSettings


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, "none"),
        ({"minutes": 3}, "none"),
        ({"epochs": 1}, "pool"),
        ({"push": 0.0}, "pool"),
        ({"witnesses": "paper"}, "paper"),
    ],
)
def test_audit_trains_witnesses_only_on_request(overrides, expected):
    assert AuditSettings.from_config(None, overrides).witness_mode == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"witnesses": "none", "epochs": 1}, "trains nothing"), ({"method": "dcgan"}, "from noise")],
)
def test_audit_settings_reject_contradictory_values(overrides, message):
    with pytest.raises(InputError, match=message):
        AuditSettings.from_config(None, overrides)


def test_encoder_repository_is_stored_under_short_name():
    assert AuditSettings(encoder="facebook/dinov2-small").encoder == "dinov2-small"
