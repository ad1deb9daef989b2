"""`EstimateCallback`, with a model whose quality is set at each step. See also the examples."""

from pathlib import Path

import pytest
import torch
from helpers import models
from torch.utils.data import DataLoader

import ganbound
from ganbound import InputError
from ganbound.images.conversion import to_tensor

# By step. The model diverges at the last one.
GAINS = [0.5, 0.7, 1.0, 0.8, torch.nan]


@pytest.fixture(scope="module")
def fit_model():
    # Importing Lightning takes seconds, which only a process that runs these tests should pay.
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint

    from ganbound.integrations.lightning import EstimateCallback

    class Brightener(lightning.LightningModule):
        def __init__(self, pack_outputs):
            super().__init__()
            self.weight, self.pack_outputs = torch.nn.Parameter(torch.ones(())), pack_outputs

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

        def training_step(self, _):
            return self.weight.square()

        def validation_step(self, inputs):
            model = models.create_brightening_model(GAINS[self.global_step])
            return self.pack_outputs(inputs, model(inputs))

    metric = ganbound.Metric(source=models.SOURCE[:12], target=models.TARGET[:12], encoder="pixels")

    def run_trainer(pack_outputs, directory, **checkpoint_options):
        callback = EstimateCallback(metric)
        trainer = lightning.Trainer(
            accelerator="cpu",
            precision="bf16-mixed",
            max_epochs=len(GAINS) - 1,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            callbacks=[callback, ModelCheckpoint(directory, "{step}", **checkpoint_options)],
        )
        loaders = DataLoader([0]), DataLoader(to_tensor(models.INPUTS[:8]), 4)
        trainer.fit(Brightener(pack_outputs), *loaders)
        return callback, trainer

    return run_trainer


def test_callback_ranks_checkpoints_that_no_metric_selected(fit_model, tmp_path):
    callback, trainer = fit_model(
        lambda inputs, outputs: {"inputs": inputs, "outputs": outputs},
        tmp_path,
        save_top_k=-1,
        save_weights_only=True,
        save_last=True,
    )
    names = [Path(result.name).name for result in callback.ranking]
    assert names == ["step=2.ckpt", "step=3.ckpt", "step=1.ckpt"]
    assert callback.best_model_path == str(tmp_path / "step=2.ckpt")
    assert trainer.callback_metrics["ganbound/estimate"] == 2


def test_callback_rejects_validation_step_without_inputs(fit_model, tmp_path):
    with pytest.raises(InputError, match="validation_step returned Tensor"):
        fit_model(lambda inputs, outputs: outputs, tmp_path)
