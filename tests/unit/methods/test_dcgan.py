from types import SimpleNamespace

import pytest
import torch
from torch import nn

from ganbound.errors import InputError
from ganbound.methods.dcgan import DCGAN, get_class_labels
from ganbound.methods.registry import build_method
from ganbound.methods.settings import MethodSettings


def test_minimax_loss_saturates_against_confident_discriminator(domains):
    def compute_gradient_norm(gan_loss):
        torch.manual_seed(0)
        method = build_method(MethodSettings(method="dcgan", gan_loss=gan_loss, width=4), domains)
        nn.init.constant_(method.discriminators[0].head.bias, -10)
        *_, update = method.compute_updates(domains.sample_batch(0, 0, batch_size=4), step=0)
        return torch.autograd.grad(update.loss, method.sampler.parts[0].project.weight)[0].norm()

    assert compute_gradient_norm("minimax") < 1e-3 * compute_gradient_norm("non-saturating")


@pytest.mark.parametrize(("classes", "expected"), [(True, [0, 0, 1]), (False, [0, 0, 0])])
def test_get_class_labels_uses_subdirectories_only_if_classes_is_set(classes, expected):
    settings = MethodSettings(method="dcgan", classes=classes)
    assert get_class_labels(["a/0.png", "a/1.png", "b/0.png"], settings).tolist() == expected


@pytest.mark.parametrize(
    ("image_counts", "message"),
    [
        ({"a/": 8, "b/": 8, "": 1}, "0.png is not in a subdirectory"),
        ({"a/": 16}, "number of subdirectories is 1"),
        ({"a/": 8, "b/": 3}, "b has only 3"),
    ],
)
def test_validate_domains_rejects_invalid_class_layout(image_counts, message):
    names = [f"{prefix}{i}.png" for prefix, count in image_counts.items() for i in range(count)]
    domains = SimpleNamespace(source=SimpleNamespace(names=names, label="source"))
    with pytest.raises(InputError, match=message):
        DCGAN.validate_domains(MethodSettings(method="dcgan", classes=True), domains)
