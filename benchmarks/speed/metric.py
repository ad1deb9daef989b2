"""One evaluation of `ganbound.Metric`, alone and in Lightning, against KID on the same encoder."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

import ganbound
from benchmarks.speed import timing
from benchmarks.speed.workspace import Workspace
from ganbound.estimate.sampling import make_thumbnail
from ganbound.evaluation.encoder_loading import load_encoder
from ganbound.images.conversion import to_tensor
from ganbound.images.resizing import resize_batch
from ganbound.images.shapes import draw_pairs
from ganbound.integrations.lightning import EstimateCallback
from ganbound.metrics.set_distances import compute_kid
from ganbound.progress import Progress

COLUMNS = {"evaluation": "{}", **timing.SPEEDUP_COLUMNS}
_IMAGE_COUNT, _SIDE, _BATCH_SIZE = 64, 256, 8


def run_benchmark(workspace: Workspace) -> Iterator[dict]:
    count, device = max(4, workspace.scale_count(_IMAGE_COUNT)), torch.device(workspace.device)
    inputs, outputs = _draw_images(count, seed=1)
    other_inputs, target = _draw_images(count, seed=2)
    name, encoder, _ = load_encoder(workspace.encoder, device, Progress())
    metric = ganbound.Metric(source=inputs, target=target, encoder=name).to(device)

    def embed_images(images: Tensor) -> Tensor:
        thumbnails = torch.stack([make_thumbnail(image, encoder.size) for image in images])
        return encoder.extract_features(thumbnails).embeddings

    def evaluate_metric(images: Tensor) -> None:
        metric.reset()
        for batches in zip(images.split(_BATCH_SIZE), outputs.split(_BATCH_SIZE), strict=True):
            metric.update(*batches)
        metric.compute()

    real = embed_images(target)
    evaluate_metric(inputs)
    alternating_inputs = cycle([other_inputs, inputs])
    cases = {
        "a later epoch": (
            lambda: compute_kid(real, embed_images(outputs)),
            lambda: evaluate_metric(inputs),
        ),
        "a later epoch, in Lightning": (
            lambda: compute_kid(real, embed_images(outputs)),
            _create_lightning_validation(metric, inputs, outputs),
        ),
        # KID then encodes the real images too, as `Metric` does its inputs.
        "the first epoch": (
            lambda: compute_kid(embed_images(target), embed_images(outputs)),
            lambda: evaluate_metric(next(alternating_inputs)),
        ),
    }
    for label, functions in cases.items():
        timers = [partial(timing.measure_seconds, f, device=device) for f in functions]
        speedup = timing.compute_speedup(*timing.measure_medians(timers, workspace.repeat_count))
        yield {"evaluation": label, **speedup}


def _create_lightning_validation(
    metric: ganbound.Metric, inputs: Tensor, outputs: Tensor
) -> Callable[[], object]:
    """Return a function that runs one validation with `EstimateCallback`, and no network."""

    class StoredOutputs(lightning.LightningModule):
        def validation_step(self, batch: list[Tensor]) -> list[Tensor]:
            return batch

    trainer = lightning.Trainer(
        accelerator=metric.device.type,
        devices=1,
        logger=False,
        enable_progress_bar=False,
        callbacks=[EstimateCallback(metric)],
    )
    loader = DataLoader(TensorDataset(inputs, outputs), _BATCH_SIZE)
    return partial(trainer.validate, StoredOutputs(), loader, verbose=False)


def _draw_images(count: int, seed: int) -> list[Tensor]:
    batches = (to_tensor(images) / 255 for images in draw_pairs(count, seed))
    return [resize_batch(batch, _SIDE, _SIDE).clamp(0, 1).contiguous() for batch in batches]
