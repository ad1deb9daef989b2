from types import SimpleNamespace
from unittest import mock

import torch

from ganbound.integrations.image_logging import draw_pairs, log_image
from ganbound.integrations.image_pairs import ImagePair


def test_draw_pairs_scales_each_output_to_its_input():
    pair = ImagePair(torch.zeros(1, 8, 12), torch.ones(3, 16, 24))
    picture = draw_pairs([pair, pair])
    assert picture.shape == (16, 24, 3)
    assert (picture[:8].max(), picture[8:].min()) == (0, 255)


def test_log_image_uses_each_loggers_own_method():
    wandb = SimpleNamespace(log_image=mock.Mock())
    mlflow = SimpleNamespace(run_id="id", experiment=SimpleNamespace(log_image=mock.Mock()))
    for logger in (wandb, mlflow, SimpleNamespace(experiment=object())):
        log_image(logger, "worst", "pixels", 7)
    wandb.log_image.assert_called_once_with("worst", ["pixels"], step=7)
    mlflow.experiment.log_image.assert_called_once_with("id", "pixels", "worst/step-0000007.png")
