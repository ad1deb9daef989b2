import pytest
from torch import nn

from ganbound.errors import InputError
from ganbound.methods.dtn import DTN
from ganbound.methods.settings import MethodSettings


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda images: images.detach(), "pass gradients back"),
        (nn.Conv2d(5, 1, 1), r"shape \(2, 3, 64, 64\)"),
        ("python:Sequential:0123456789ab", "not stored"),
    ],
    ids=["not-differentiable", "wrong-channels", "stored-object-name"],
)
def test_validate_domains_rejects_unusable_features(features, message, domains):
    with pytest.raises(InputError, match=message):
        DTN.validate_domains(MethodSettings(method="dtn", features=features), domains)
