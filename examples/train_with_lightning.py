"""Log the estimate in Lightning, and select checkpoints by it (extras: lightning, tensorboard)."""

import lightning
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from small_gan import (
    BATCH_SIZE,
    SOURCE_IMAGES,
    TARGET_IMAGES,
    VALIDATION_INPUTS,
    build_networks,
    build_optimizers,
    compute_true_error,
    train_step,
)
from torch.utils.data import DataLoader

import ganbound
from ganbound.integrations.lightning import EstimateCallback


class Gan(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.generator, self.discriminator = build_networks()

    def configure_optimizers(self):
        return build_optimizers([self.generator, self.discriminator])

    def training_step(self, inputs):
        train_step([self.generator, self.discriminator], self.optimizers(), inputs)

    def validation_step(self, inputs):
        self.log("true_error", compute_true_error(self.generator))  # Real tasks have none.
        return inputs, self.generator(inputs)


def train_model(metric, directory, epoch_count=20, **options):
    """Return both callbacks that select a checkpoint."""
    estimates = EstimateCallback(metric)
    checkpoints = ModelCheckpoint(monitor="ganbound/estimate", save_top_k=5)
    trainer = lightning.Trainer(
        max_epochs=epoch_count,
        logger=TensorBoardLogger(directory),
        callbacks=[estimates, checkpoints, EarlyStopping("ganbound/estimate", patience=10)],
        **options,
    )
    loaders = DataLoader(SOURCE_IMAGES, BATCH_SIZE), DataLoader(VALIDATION_INPUTS, 8)
    trainer.fit(Gan(), *loaders)
    return estimates, checkpoints


if __name__ == "__main__":
    metric = ganbound.Metric(source=SOURCE_IMAGES, target=TARGET_IMAGES)
    _, checkpoints = train_model(metric, "runs/lightning")
    print(f"The lowest estimate is that of {checkpoints.best_model_path}")
